"""Short names for SQLGlot's expressions, and ways to keep a long expression shallow.

One expression may stand in several places. SQLGlot copies the whole before it writes it.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from fractions import Fraction
from functools import cache, reduce
from typing import Any, TypeAlias

from sqlglot import exp

# SQLGlot's base class has changed its name between releases.
Sql: TypeAlias = Any

# A sum of n terms is a tree of depth n, and SQLite and DuckDB refuse a depth over 1000. SQLite also refuses
# a function with over 127 arguments. So long lists are joined in groups of this many.
_GROUP = 32


def real(value: float) -> Sql:
    """A float with all of its digits. The exponent keeps a database from reading an integer or a decimal."""
    size = abs(float(value))
    digits = repr(size)
    # SQLite rounds twice, so it misreads a decimal that lies almost halfway between two floats.
    if abs(Fraction(digits) - Fraction(size)) > Fraction(math.ulp(size)) * Fraction(49, 100):
        digits = f"{size:.18e}"
    literal = exp.Literal(this=digits if "e" in digits else f"{digits.removesuffix('.0')}e0", is_string=False)
    return exp.Neg(this=literal) if value < 0 else literal


def whole(value: int) -> Sql:
    """An integer of any size."""
    literal = exp.Literal(this=str(abs(value)), is_string=False)
    return exp.Neg(this=literal) if value < 0 else literal


def call(name: str, *arguments: Sql) -> Sql:
    """A function under exactly this name, which SQLGlot does not translate."""
    return exp.Anonymous(this=name, expressions=list(arguments))


@cache
def _data_type(kind: str) -> Sql:
    return exp.DataType.build(kind)


def cast(value: Sql, kind: str) -> Sql:
    """A value as one of SQLGlot's types, which it translates for each dialect."""
    to = _data_type(kind)
    return value if isinstance(value, exp.Cast) and value.to == to else exp.Cast(this=value, to=to)


def _operand(value: Sql) -> Sql:
    return exp.Paren(this=value) if isinstance(value, exp.Binary) else value


def minus(left: Sql, right: Sql) -> Sql:
    if isinstance(right, exp.Neg):
        return exp.Add(this=left, expression=right.this)
    return exp.Sub(this=left, expression=_operand(right))


def times(left: Sql, right: Sql) -> Sql:
    return exp.Mul(this=_operand(left), expression=_operand(right))


def over(left: Sql, right: Sql) -> Sql:
    """The quotient of two floats."""
    return exp.Div(this=_operand(left), expression=_operand(right), typed=True)


def below(left: Sql, right: Sql) -> Sql:
    return exp.LT(this=left, expression=right)


def at_most(left: Sql, right: Sql) -> Sql:
    return exp.LTE(this=left, expression=right)


def is_null(value: Sql) -> Sql:
    return exp.Is(this=value, expression=exp.Null())


def one_of(value: Sql, options: Sequence[Sql]) -> Sql:
    """The test whether a value equals one of at least one option."""
    if len(options) == 1:
        return exp.EQ(this=value, expression=options[0])
    return exp.In(this=value, expressions=list(options))


def case(branches: Iterable[tuple[Sql, Sql]], otherwise: Sql = None, key: Sql = None) -> Sql:
    """The result of the first branch whose test holds, or whose value equals ``key``. By default it is else NULL."""
    ifs = [exp.If(this=test, true=result) for test, result in branches]
    if not ifs:
        return exp.Null() if otherwise is None else otherwise
    return exp.Case(this=key, ifs=ifs, default=otherwise)


def grouped(items: Sequence[Sql], join: Callable[[Sequence[Sql]], Sql]) -> Sql:
    """One or more items, joined in groups and then in groups of groups. ``join`` gets at least two."""
    while len(items) > 1:
        groups = [items[first : first + _GROUP] for first in range(0, len(items), _GROUP)]
        items = [join(group) if len(group) > 1 else group[0] for group in groups]
    return items[0]


def _chained(operator: type[Sql], items: Sequence[Sql]) -> Sql:
    def join(group: Sequence[Sql]) -> Sql:
        operands = (
            exp.Paren(this=item) if isinstance(item, exp.Add | exp.Connector) else item for item in group
        )
        return reduce(lambda left, right: operator(this=left, expression=right), operands)

    return grouped(items, join)


def total(terms: Sequence[Sql]) -> Sql:
    return _chained(exp.Add, terms)


def all_of(tests: Sequence[Sql]) -> Sql:
    return _chained(exp.And, tests)


def any_of(tests: Sequence[Sql]) -> Sql:
    return _chained(exp.Or, tests)


def provided(tests: Sequence[Sql], result: Sql) -> Sql:
    """The result where all of the tests hold, and else NULL."""
    return case([(all_of(tests), result)]) if tests else result


def size(expression: Sql) -> int:
    """The number of nodes that an expression has once it is written out."""
    sizes: dict[int, int] = {}

    def count(node: Sql) -> int:
        if id(node) not in sizes:
            sizes[id(node)] = 1 + sum(map(count, node.iter_expressions()))
        return sizes[id(node)]

    return count(expression)
