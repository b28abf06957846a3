"""The limit on a policy's mean of a second outcome."""

from copy import copy
from dataclasses import KW_ONLY, dataclass, field
from typing import ClassVar, Self

from .._core.checks import number
from .._data.log import LogData
from .._policies.constraints.base import Limit, Mean, Setting
from .._policies.constraints.outcome import carried_outcome, mean_outcomes, on_same_contexts
from .log import BanditLog, log_data


@dataclass(frozen=True, repr=False)
class OutcomeBound(Limit):
    """Bounds on the policy's mean of a second outcome, with no shift. A fit reports that as ``mean_outcome``.

    The outcome is estimated from each pair's own rows if the main reward is, and otherwise by the built-in
    model. Like a fit's ``value``, its mean is measured on the rows that the policy was learned from.

    Parameters
    ----------
    log
        A log of the same rows as the one to learn from, whose reward is the second outcome. For
        :func:`cross_validate` and :func:`backtest`, the rows must also be in the same order.
    lower, upper
        The least and the greatest mean, in the outcome's own units and sign. Give either or both.

    Examples
    --------
    >>> import fdro_cvx as fd, pandas as pd
    >>> frame = pd.DataFrame({"sent": ["sale", "news"], "spend": [3, 2], "visits": [0.2, 0.6], "n": 50})
    >>> spend, visits = (
    ...     fd.BanditLog(frame, context=[], action="sent", reward=name, count="n") for name in ("spend", "visits")
    ... )
    >>> limits = [fd.OutcomeBound(visits, lower=0.5)]
    >>> fit = fd.learn_policy(spend, fd.Table(), context_set=fd.KLBall(0), reward_set=fd.KLBall(0), constraints=limits)
    >>> round(fit.value.item(), 4), round(fit.mean_outcome.item(), 4)
    (2.25, 0.5)
    """

    log: BanditLog
    _: KW_ONLY
    lower: float | None = None
    upper: float | None = None
    # The column of the rows' own outcomes that stands in for the log, if any does.
    _column: int | None = field(default=None, init=False)

    _dim: ClassVar = "outcome_bound"
    _variables: ClassVar = {"nominal": "mean_outcome"}
    _long_names: ClassVar = {"mean_outcome": "policy's mean of the second outcome, with no shift"}

    def __post_init__(self) -> None:
        log_data(self.log)
        for name, level in self._levels.items():
            object.__setattr__(self, name, number(level, name))
        if not self._levels:
            raise ValueError("An OutcomeBound needs lower=, upper= or both.")
        if self.lower is not None and self.upper is not None and self.lower > self.upper:
            raise ValueError(f"lower is {self.lower:g}, which is above upper, {self.upper:g}. Swap them.")

    @property
    def _levels(self) -> dict[str, float]:
        levels = {"lower": self.lower, "upper": self.upper}
        return {name: level for name, level in levels.items() if level is not None}

    def __repr__(self) -> str:
        levels = ", ".join(f"{name}={level}" for name, level in self._levels.items())
        return f"OutcomeBound({self.log.reward!r}, {levels})"

    def _means(self, setting: Setting) -> list[Mean]:
        if setting.log is None:
            raise ValueError(
                f"{self!r} needs the rows of both outcomes. Pass the log, and not a reward table."
            )
        if self._column is None:
            second = on_same_contexts(setting.log, log_data(self.log), repr(self))
        else:
            second = carried_outcome(setting.log, self._column, log_data(self.log))
        amounts = mean_outcomes(second, setting.layout.contexts, setting.pools_contexts)
        directions = {"lower": -1, "upper": 1}
        return [
            Mean(f"mean of {self.log.reward!r}", amounts[directions[name]], level, directions[name])
            for name, level in self._levels.items()
        ]

    def _outcome(self) -> LogData:
        return log_data(self.log)

    def _carried_in(self, column: int) -> Self:
        carried = copy(self)
        object.__setattr__(carried, "_column", column)
        return carried
