"""A vector of floats for compiled code, on which arithmetic reads as it does on one float.

It stays in registers, and LLVM splits it into whatever vectors the processor has. A number that meets
a vector is repeated in every lane. A comparison gives a mask, for ``where`` and ``any_lane``.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import lower_constant
from numba.core.typeconv import Conversion
from numba.extending import intrinsic, lower_builtin, lower_cast, models, register_model, type_callable

LANES = 16
# How many entries of each lane's row ``copy_columns`` reads at once.
COLUMNS = 4
CACHE_LINE = 64  # bytes

Vector = Any

_FLOATS = ir.VectorType(ir.DoubleType(), LANES)
_INDEX = ir.IntType(32)


class _VectorType(types.Type):
    def can_convert_from(self, _: Any, other: Any) -> Any:
        return Conversion.safe if isinstance(other, types.Number) else None

    def unify(self, _: Any, other: Any) -> Any:
        return self if isinstance(other, types.Number) else None


class _MaskType(types.Type):
    pass


_VECTOR = _VectorType("fdro_vector")
_MASK = _MaskType("fdro_mask")
register_model(_VectorType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))
register_model(_MaskType)(
    lambda manager, kind: models.PrimitiveModel(manager, kind, ir.VectorType(ir.IntType(1), LANES))
)


def _shuffled(builder: Any, left: Any, right: Any, places: Any) -> Any:
    """The entries at these places of two vectors laid end to end."""
    return builder.shuffle_vector(left, right, ir.VectorType(_INDEX, len(places))(list(places)))


@lower_cast(types.Number, _VectorType)
def _repeat(context: Any, builder: Any, kind: Any, _: Any, number: Any) -> Any:
    number = context.cast(builder, number, kind, types.float64)
    first = builder.insert_element(_FLOATS(None), number, _INDEX(0))
    return _shuffled(builder, first, first, [0] * LANES)


@lower_constant(_VectorType)
def _repeat_constant(_: Any, __: Any, ___: Any, number: float) -> Any:
    return _FLOATS(float(number))


def _define(function: Any, signature: Any, generate: Callable[..., Any]) -> None:
    """Give a function of one or two arguments a meaning for vectors or masks."""
    kind = signature.args[0]

    def typed(*given: Any) -> Any:
        fits = all(each == kind or (kind == _VECTOR and isinstance(each, types.Number)) for each in given)
        return signature if kind in given and fits else None

    typer = (lambda x: typed(x)) if len(signature.args) == 1 else (lambda x, y: typed(x, y))
    type_callable(function)(lambda _: typer)
    lower_builtin(function, *signature.args)(lambda _, builder, __, given: generate(builder, *given))


def _llvm_function(name: str) -> Callable[..., Any]:
    def generate(builder: Any, vector: Any) -> Any:
        kind = ir.FunctionType(_FLOATS, [_FLOATS])
        return builder.call(
            cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{LANES}f64"), [vector]
        )

    return generate


def _comparison(symbol: str) -> Callable[..., Any]:
    return lambda builder, left, right: builder.fcmp_ordered(symbol, left, right)


_define(operator.add, _VECTOR(_VECTOR, _VECTOR), ir.IRBuilder.fadd)
_define(operator.iadd, _VECTOR(_VECTOR, _VECTOR), ir.IRBuilder.fadd)
_define(operator.sub, _VECTOR(_VECTOR, _VECTOR), ir.IRBuilder.fsub)
_define(operator.mul, _VECTOR(_VECTOR, _VECTOR), ir.IRBuilder.fmul)
_define(operator.truediv, _VECTOR(_VECTOR, _VECTOR), ir.IRBuilder.fdiv)
_define(operator.neg, _VECTOR(_VECTOR), ir.IRBuilder.fneg)
_define(abs, _VECTOR(_VECTOR), _llvm_function("fabs"))
_define(math.sqrt, _VECTOR(_VECTOR), _llvm_function("sqrt"))
_define(operator.lt, _MASK(_VECTOR, _VECTOR), _comparison("<"))
_define(operator.le, _MASK(_VECTOR, _VECTOR), _comparison("<="))
_define(operator.gt, _MASK(_VECTOR, _VECTOR), _comparison(">"))
_define(operator.and_, _MASK(_MASK, _MASK), ir.IRBuilder.and_)
_define(operator.xor, _MASK(_MASK, _MASK), ir.IRBuilder.xor)


def bits_of(builder: Any, number: Any) -> Any:
    """In an intrinsic, the bits of a float or of a vector as integers."""
    integer = ir.IntType(64)
    return builder.bitcast(number, ir.VectorType(integer, LANES) if number.type == _FLOATS else integer)


@intrinsic
def where(_: Any, condition: Any, chosen: Any, other: Any) -> Any:
    """``chosen if condition else other``, for floats or in each lane."""
    kind = _VECTOR if condition == _MASK else types.float64
    return kind(condition, kind, kind), lambda _, builder, __, given: builder.select(*given)


@intrinsic
def any_lane(_: Any, mask: Any) -> Any:
    """Whether the mask is true in some lane."""

    def generate(_: Any, builder: Any, __: Any, given: Any) -> Any:
        bits = builder.bitcast(given[0], ir.IntType(LANES))
        return builder.icmp_unsigned("!=", bits, bits.type(0))

    return types.boolean(_MASK), generate


def _pointer(context: Any, builder: Any, kind: Any, array: Any, start: Any, count: int) -> Any:
    """The address of ``count`` entries of a contiguous array, as one vector. No bound is checked."""
    first = builder.gep(context.make_array(kind)(context, builder, array).data, [start])
    return builder.bitcast(first, ir.VectorType(context.get_data_type(kind.dtype), count).as_pointer())


@intrinsic
def load(_: Any, array: Any, start: Any) -> Any:
    """``array[start : start + LANES]`` as a vector, from floats or integers."""

    def generate(context: Any, builder: Any, _: Any, given: Any) -> Any:
        found = builder.load(_pointer(context, builder, array, given[0], given[1], LANES), align=8)
        return found if found.type == _FLOATS else builder.sitofp(found, _FLOATS)

    return _VECTOR(array, types.intp), generate


@intrinsic
def store(_: Any, array: Any, start: Any, vector: Any) -> Any:
    """Write a vector to ``array[start : start + LANES]``."""

    def generate(context: Any, builder: Any, _: Any, given: Any) -> None:
        builder.store(given[2], _pointer(context, builder, array, given[0], given[1], LANES), align=8)

    return types.none(array, types.intp, _VECTOR), generate


@intrinsic
def prefetch(_: Any, array: Any, start: Any) -> Any:
    """Start to bring ``array[start : start + LANES]`` into the cache. A place beyond the array does no harm."""

    def generate(context: Any, builder: Any, _: Any, given: Any) -> None:
        first = builder.bitcast(
            _pointer(context, builder, array, given[0], given[1], LANES), cgutils.voidptr_t
        )
        kind = ir.FunctionType(ir.VoidType(), [first.type, _INDEX, _INDEX, _INDEX])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        for line in range(0, 8 * LANES, CACHE_LINE):
            # The constants ask for reading, for the second level of the cache, and for data.
            builder.call(function, [builder.gep(first, [_INDEX(line)]), _INDEX(0), _INDEX(2), _INDEX(1)])

    return types.none(array, types.intp), generate


@intrinsic
def copy_columns(_: Any, source: Any, starts: Any, column: Any, out: Any) -> Any:
    """Set ``out[j × LANES + lane]`` to ``source[starts[lane] + j]``, for ``COLUMNS`` values of j from ``column``."""

    def generate(context: Any, builder: Any, _: Any, given: Any) -> None:
        own_source, own_starts, first, own_out = given
        places = context.make_array(starts)(context, builder, own_starts).data
        parts = []
        for lane in range(LANES):
            start = builder.add(builder.load(builder.gep(places, [_INDEX(lane)])), first)
            parts.append(
                builder.load(_pointer(context, builder, source, own_source, start, COLUMNS), align=8)
            )
        while len(parts) > COLUMNS:
            parts = _in_pairs(builder, parts, range(2 * parts[0].type.count))
        # Parting the even entries from the odd ones, once for each bit of a column's number, transposes.
        for _ in range(COLUMNS.bit_length() - 1):
            even, odd = (_in_pairs(builder, parts, range(side, 2 * LANES, 2)) for side in (0, 1))
            parts = even + odd
        for j, vector in enumerate(parts):
            start = builder.mul(builder.add(first, first.type(j)), first.type(LANES))
            builder.store(vector, _pointer(context, builder, out, own_out, start, LANES), align=8)

    return types.none(source, starts, types.intp, out), generate


def _in_pairs(builder: Any, vectors: list[Any], places: range) -> list[Any]:
    return [_shuffled(builder, vectors[i], vectors[i + 1], places) for i in range(0, len(vectors), 2)]
