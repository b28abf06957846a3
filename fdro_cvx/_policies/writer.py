"""The steps from which a rule writes itself down in another language, such as SQL."""

from collections.abc import Sequence
from typing import Any, Protocol, TypeVar

from .._core.arrays import Floats
from .._data.contexts import Contexts
from .._data.encoding import Feature

Written = TypeVar("Written")


class Writer(Protocol[Written]):
    """Each method writes one way to decide a row. A row that a step has no answer for is left undecided.

    A writer knows the rule's eligibility.
    """

    def fixed(self, probabilities: Floats) -> Written:
        """The same probability of each action for every row."""

    def first_allowed(self, places: Sequence[int]) -> Written:
        """The first of the actions at these places that the row may get."""

    def by_label(self, column: str, branches: Sequence[tuple[Sequence[Any], Written]]) -> Written:
        """The step of the branch whose list holds the row's label."""

    def by_threshold(
        self, column: str, at_most: float | None, missing: bool | None, yes: Written, no: Written
    ) -> Written:
        """``yes`` for numbers up to ``at_most``, if there is one, and else ``no``. ``missing`` answers for a gap."""

    def lookup(self, levels: Contexts, table: Floats) -> Written:
        """The row of a (level, action) table that belongs to the level with the same values."""

    def softmax(self, features: Sequence[Feature], coefficient: Floats, intercept: Floats) -> Written:
        """Probabilities in proportion to exp(intercept + features · coefficient), among the allowed actions."""
