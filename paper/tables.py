"""Each experiment's numbers as Markdown tables."""

import pandas as pd

from .accuracy import ESTIMATED
from .methods import SELF_NORMALISED
from .real import MAILING
from .summaries import fixed_against_best, gains, slopes, summary


def _table(
    title: str, found: pd.DataFrame, keys: tuple[str, ...] = ("method", "radius"), form: str = ".4f"
) -> str:
    text = [f"{mean:{form}} ± {half:{form}}" for mean, half in zip(found["mean"], found["half"], strict=True)]
    wide = found.assign(text=text).pivot(index=list(keys), columns="measure", values="text")
    wide = wide[found["measure"].unique()].fillna("").reset_index()
    lines = [wide.columns, ["---"] * wide.shape[1], *wide.to_numpy()]
    return "\n".join([f"## {title}\n", *(f"| {' | '.join(map(str, line))} |" for line in lines)]) + "\n\n"


def rewards(numbers: pd.DataFrame) -> str:
    """Rewards, and paired gains over both forms of importance sampling."""
    paired = numbers[numbers["measure"] != "test error"]
    return (
        _table("Mean reward", summary(numbers))
        + _table("Gain over importance sampling", summary(gains(paired)))
        + _table("Gain over self-normalised importance sampling", summary(gains(paired, SELF_NORMALISED)))
    )


def bernoulli(numbers: pd.DataFrame) -> str:
    """Figure 1a, and then all that it was chosen from."""
    return _table("Figure 1a", fixed_against_best(numbers)) + rewards(numbers)


def mailing(numbers: pd.DataFrame) -> str:
    """Levels, and changes from the table that expects no shift of the population."""
    return _table("Held-out turnout and share mailed", summary(numbers, bootstrap=True)) + _table(
        "Change from radius 0", summary(gains(numbers, MAILING), bootstrap=True)
    )


def convergence(numbers: pd.DataFrame) -> str:
    """Slopes, and the errors behind them."""
    return _table(
        "Slope on log axes, unless the error vanishes", slopes(numbers), ("radius",), ".2f"
    ) + _table("Mean error", summary(numbers), ("radius", "rows"), ".1e")


def taylor(numbers: pd.DataFrame) -> str:
    """The errors in Q."""
    found = summary(numbers)
    is_estimated = found["measure"] == ESTIMATED
    return _table("Estimated", found[is_estimated]) + _table(
        "Exact moments", found[~is_estimated], form=".2g"
    )
