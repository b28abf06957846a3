"""Plain text and JSON on standard output, and messages on standard error."""

import json
import math
import sys
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

from .._core.descriptions import INTERNAL_ATTRS


def escaped(text: str) -> str:
    """Text with its control characters spelled out, so that a label cannot steer the terminal."""
    return "".join(repr(sign)[1:-1] if unicodedata.category(sign) in ("Cc", "Cf") else sign for sign in text)


def say(lines: Iterable[str]) -> None:
    """Print lines of the result."""
    print("\n".join(map(escaped, lines)))


def tell(kind: str, message: object) -> None:
    """Print an error, a warning or a note."""
    print(f"{kind}: {escaped(' '.join(str(message).splitlines()))}", file=sys.stderr)


def section(title: str, rows: Iterable[Sequence[str] | str]) -> list[str]:
    """The lines of a titled section, or none if it has no rows. A row is a sentence, or cells that are lined up."""
    rows = [row if isinstance(row, str) else [escaped(cell) for cell in row] for row in rows]
    table = [row for row in rows if not isinstance(row, str)]
    widths = [
        max(len(row[k]) for row in table if k < len(row)) for k in range(max(map(len, table), default=0))
    ]
    body = [row if isinstance(row, str) else "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    return ["", title, *(f"  {line}" for line in body)] if body else []


def _plain(value: Any) -> Any:
    """A value in the types that JSON holds, with None for a number that is not finite."""
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if hasattr(value, "tolist"):
        return _plain(value.tolist())
    return None if isinstance(value, float) and not math.isfinite(value) else value


def scalars(result: Any) -> dict[str, Any]:
    """A result's scalar variables."""
    return {str(name): variable.item() for name, variable in result.data_vars.items() if not variable.ndim}


def summary_of(result: Any) -> dict[str, Any]:
    """A result's public attributes and scalar variables. An attribute that holds several things becomes a list."""
    content = {name: value for name, value in result.attrs.items() if name not in INTERNAL_ATTRS}
    content |= scalars(result)
    content |= {name: content.get(name, "").splitlines() for name in ("warnings", "notes")}
    if "in_words" in content:
        content["in_words"] = content["in_words"].splitlines()
    if "policy_columns" in content:
        content["policy_columns"] = json.loads(content["policy_columns"])
    return content


def say_json(content: dict[str, Any]) -> None:
    """Print one object, with null for what is infinite or unknown."""
    print(json.dumps(_plain(content), indent=2, default=str))
