"""The public call that writes a policy as SQL."""

from typing import Any

import xarray as xr

from ..._core.checks import column_name
from ..._policies.constraints.eligibility import NO, YES, Eligibility
from ..._policies.rule import rule_of
from ..._rewards.layout import action_places
from .answers import Action, Answer, Probability
from .columns import Column, columns_of
from .dialects import dialect_named
from .syntax import Sql, any_of, call, provided, size
from .writer import SqlWriter

# An expression with more nodes is for no human reader, and is written on one line.
_LARGEST_INDENTED = 2_000


def _eligibility(
    eligibility: Eligibility, columns: dict[str, Column], actions: int
) -> tuple[list[Sql], list[Sql]]:
    """Each action's test of who may get it, or None if all may, and the tests that a row must pass to get any."""
    allowed = [columns[name].says(YES) if name else None for name in eligibility.columns or [""] * actions]
    conditions = [columns[name].says(YES + NO) for name in eligibility.names]
    if all(test is not None for test in allowed):
        conditions.append(any_of(allowed))
    return allowed, conditions


def to_sql(
    fit: xr.Dataset,
    *,
    action: Any = None,
    draw: str | None = None,
    dialect: str | None = None,
    fallback: Any = None,
) -> str:
    """One SQL expression for the action that a policy takes for a row, or for one action's probability.

    It reads the policy's columns under their names, with the types that they had in the log. A gap is
    NULL. The expression is itself NULL for a row with a label, a gap or a stray value that the policy never saw.

    Parameters
    ----------
    fit
        A result of :func:`~fdro_cvx.learn_policy`, or one read by :func:`~fdro_cvx.load`.
    action
        The action whose probability is wanted. By default the expression is the action itself.
    draw
        A stored column of uniform numbers in [0, 1), from which a randomised policy draws its action:
        the first at which the cumulative probability passes the number. A probability needs none.
    dialect
        SQLGlot's name for the database, such as ``"postgres"``, ``"duckdb"`` or ``"sqlite"``. By
        default, standard SQL.
    fallback
        The action for the rows that the policy cannot decide, in place of NULL. A row that may not
        get it under :class:`~fdro_cvx.Allowed` stays NULL.

    Examples
    --------
    >>> import fdro_cvx as fd, pandas as pd, sqlite3
    >>> frame = pd.DataFrame({"area": list("aabb"), "sent": ["mail", "call"] * 2, "voted": [1, 0, 0, 1], "n": 9})
    >>> log = fd.BanditLog(frame, context=["area"], action="sent", reward="voted", count="n")
    >>> fit = fd.learn_policy(log, fd.Tree(), context_set=fd.KLBall(0.1), reward_set=fd.KLBall(0))
    >>> sql = fd.interop.to_sql(fit, dialect="sqlite")
    >>> database = sqlite3.connect(":memory:")
    >>> database.execute(f"SELECT {sql} FROM (SELECT 'b' AS area UNION ALL SELECT 'new')").fetchall()
    [('call',), (None,)]
    >>> database.close()
    """
    rule = rule_of(fit)
    actions = fit["action"].values
    target = dialect_named(dialect)
    taken = list(rule.columns)
    if draw is not None:
        if column_name(draw, "draw").casefold() in map(str.casefold, taken):
            raise ValueError(
                f"draw must be a column of random numbers, but the policy itself reads {draw!r}."
            )
        taken.append(draw)
    answer: Answer
    if action is None:
        answer = Action(actions, draw, target)
    else:
        answer = Probability(int(action_places(actions, [action], "action")[0]))
    columns = columns_of(fit, rule.columns, target)
    allowed, conditions = _eligibility(rule.eligibility, columns, len(actions))
    writer = SqlWriter(answer, columns, target, allowed, taken)
    expression = rule.write(writer)
    if fallback is not None:
        place = int(action_places(actions, [fallback], "fallback")[0])
        expression = call("COALESCE", expression, writer.first_allowed([place]))
    expression = answer.finished(provided(conditions, expression))
    return str(
        expression.sql(target.sqlglot, pretty=target.may_indent and size(expression) <= _LARGEST_INDENTED)
    )
