"""What the text of a column means, given the column's role in a log."""

from functools import partial

from ..roles import QUANTITIES, Roles
from .text import Parser, infer_type, quantity


def quantity_parsers(roles: Roles) -> dict[str, Parser]:
    """Choose a parser for each column that must hold numbers. A reward may also be yes or no."""
    return {
        name: partial(quantity, words=role == "reward")
        for role, name in roles.single.items()
        if role in QUANTITIES
    }


def column_parsers(roles: Roles, marked: set[str]) -> dict[str, Parser]:
    """Choose a parser for each column of a log, of which those in ``marked`` are categorical.

    Only an unmarked context column can be a measurement. An action named NA or None is not missing.
    """
    inferred: dict[str, Parser] = {
        name: partial(
            infer_type,
            labels=name in marked or name not in roles.context,
            gap_words=name != roles.single["action"],
        )
        for name in roles.names
    }
    return inferred | quantity_parsers(roles)
