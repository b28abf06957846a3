"""Keep text in a CSV file from running as a formula, and read such text back unchanged."""

import pandas as pd

# Apostrophes that a label already has are counted in, so that taking one off always restores it.
_FORMULA = r"'*[ \t\r\n]*[=+\-@]"
_NUMBER = r"\s*[+-]?(?:\d[\d.,]*|[.,]\d+)(?:[eE][+-]?\d+)?%?\s*"


def escape_formulas(text: pd.Series) -> pd.Series:
    """Put an apostrophe before any text, other than a number, that a spreadsheet would compute."""
    text = text.astype("string").fillna("")
    return text.mask(text.str.match(_FORMULA) & ~text.str.fullmatch(_NUMBER), "'" + text)


def unescape_formulas(text: pd.Series) -> pd.Series:
    """Take off the apostrophe that keeps a spreadsheet from computing a text."""
    return text.str.replace(f"^'({_FORMULA})", r"\1", regex=True) if text.str.startswith("'").any() else text
