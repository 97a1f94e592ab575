"""Explicit vectors for numba.

numba's own vectoriser needs the width as a constant to do well on rows of 70 floats, which means one compilation per
width. With these, a kernel is compiled once, and the ragged end of a row is a masked load:

    for start in range(0, width, LANES):
        cols = columns(start, width, LANES)
        store(out, row, cols, 2.0 * load(x, row, cols) + 1.0)

A vector may span several registers: any constant multiple of `LANES` will do.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils, codegen, config
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

Vector = Any  # these two exist only inside compiled code
Columns = Any

_FEATURES = codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
_AVX512, _AVX, _BFLOAT16 = (f"+{name}" in _FEATURES for name in ("avx512f", "avx", "avx512bf16"))
LANES = 16 if _AVX512 else 8 if _AVX else 4
WIDE = 4 * LANES
REGISTERS = 16 if _AVX and not _AVX512 else 32
MATRIX = types.float32[:, ::1]
HASH_ROUNDS = ((0x9E3779B1, 16), (0x21F0AAAD, 15), (0x735A2D97, 8))  # multiply, then fold the high bits down

_F32, _I32, _I64 = ir.FloatType(), ir.IntType(32), ir.IntType(64)
_FLOATS, _INTS = ir.VectorType(_F32, LANES), ir.VectorType(_I32, LANES)
_MASKED = f"llvm.masked.%s.v{LANES}f32.p0"


class _Registers(types.Type):
    def __init__(self, count: int) -> None:
        self.count = count
        super().__init__(f"{type(self).__name__}{count}")


class _Vector(_Registers):
    """Consecutive float32 values of one row."""


class _Columns(_Registers):
    """Consecutive columns: the first, and how many from there on exist."""


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Vector) -> None:
        super().__init__(manager, kind, ir.ArrayType(_FLOATS, kind.count))


@register_model(_Columns)
class _ColumnsModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Columns) -> None:
        super().__init__(manager, kind, ir.LiteralStructType([_I64, _I64]))


def call_external(builder: Any, name: str, returns: Any, *args: Any) -> Any:
    kind = ir.FunctionType(returns, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)


def _splat(builder: Any, value: Any) -> Any:
    value = builder.trunc(value, _I32) if value.type == _I64 else value
    vector = builder.insert_element(ir.VectorType(value.type, LANES)(None), value, _I32(0))
    return builder.shuffle_vector(vector, vector, _INTS(None))


def _lane_numbers(register: int) -> Any:
    return _INTS(list(range(register * LANES, (register + 1) * LANES)))


def _lanewise(arity: int, *names: Any) -> Callable[[Callable[..., Any]], Any]:
    """Make `emit(builder, *registers)` a function on vectors; a number among the arguments fills every lane."""

    def result(*kinds: Any) -> Any:
        vectors = {kind for kind in kinds if isinstance(kind, _Vector)}
        return vectors.pop() if len(vectors) == 1 else None

    def decorate(emit: Callable[..., Any]) -> Any:
        def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            count = signature.return_type.count
            spread = [
                cgutils.unpack_tuple(builder, arg, count)
                if isinstance(kind, _Vector)
                else [_splat(builder, context.cast(builder, arg, kind, types.float32))] * count
                for arg, kind in zip(args, signature.args, strict=True)
            ]
            return cgutils.pack_array(builder, [emit(builder, *each) for each in zip(*spread, strict=True)])

        typer = (lambda a: result(a), lambda a, b: result(a, b), lambda a, b, c: result(a, b, c))[arity - 1]
        for name in names or (emit,):
            type_callable(name)(lambda _: typer)
            lower_builtin(name, _Vector, *[types.Any] * (arity - 1))(lower)
            if arity == 2:
                lower_builtin(name, types.Number, _Vector)(lower)
        return emit

    return decorate


_lanewise(2, operator.add, operator.iadd)(lambda builder, a, b: builder.fadd(a, b, flags=["contract"]))
_lanewise(2, operator.sub, operator.isub)(lambda builder, a, b: builder.fsub(a, b, flags=["contract"]))
_lanewise(2, operator.mul, operator.imul)(lambda builder, a, b: builder.fmul(a, b, flags=["contract"]))
_lanewise(2, operator.truediv)(lambda builder, a, b: builder.fdiv(a, b))


@_lanewise(3)
def where_positive(builder: Any, test: Any, a: Any, b: Any) -> Any:
    """`a` in the lanes where `test` is above 0, or NaN so that ReLU does not hide one; `b` in the others."""
    return builder.select(builder.fcmp_unordered(">", test, _FLOATS(None)), a, b)


def _all(value: int) -> Any:
    return _INTS([value] * LANES)


@_lanewise(2)
def paired(builder: Any, low: Any, high: Any) -> Any:
    """Both rounded to the nearest bfloat16, ties to even, and stored in the two halves of one float32's bits."""

    def rounded(x: Any) -> Any:
        bits = builder.bitcast(x, _INTS)
        return builder.add(builder.add(bits, _all(0x7FFF)), builder.and_(builder.lshr(bits, _all(16)), _all(1)))

    both = builder.or_(builder.lshr(rounded(low), _all(16)), builder.and_(rounded(high), _all(-0x10000)))
    return builder.bitcast(both, _FLOATS)


@_lanewise(3)
def add_pair_products(builder: Any, total: Any, a: Any, b: Any) -> Any:
    """`total + a.low * b.low + a.high * b.high`, for `paired` values."""
    a, b = builder.bitcast(a, _INTS), builder.bitcast(b, _INTS)
    if _BFLOAT16:  # llvmlite has no bfloat type, and LLVM upgrades this older signature
        return call_external(builder, "llvm.x86.avx512bf16.dpbf16ps.512", _FLOATS, total, a, b)
    for take, by in ((builder.and_, -0x10000), (builder.shl, 16)):  # the high halves, then the low
        product = builder.fmul(*(builder.bitcast(take(x, _all(by)), _FLOATS) for x in (a, b)), flags=["contract"])
        total = builder.fadd(total, product, flags=["contract"])
    return total


@_lanewise(1)
def sqrt(builder: Any, x: Any) -> Any:
    return call_external(builder, f"llvm.sqrt.v{LANES}f32", _FLOATS, x)


@_lanewise(1)
def exp(builder: Any, x: Any) -> Any:
    """e ** x to about three units in the last place, with x clamped to where the result is a normal number."""

    def constant(value: float) -> Any:
        return _FLOATS([value] * LANES)

    for test, bound in (("<", -80.0), (">", 80.0)):
        x = builder.select(builder.fcmp_ordered(test, x, constant(bound)), constant(bound), x)
    x = builder.fmul(x, constant(1.4426950408889634))
    # Adding 1.5 * 2**23 rounds, and leaves the whole part (with the exponent's bias) in the low bits.
    magic = constant(12582912.0 + 127)
    rounded = builder.fadd(x, magic)
    rest, series = builder.fsub(x, builder.fsub(rounded, magic)), constant(1.5403530e-4)
    for term in (1.3333558e-3, 9.6181291e-3, 5.5504109e-2, 2.4022651e-1, 6.9314718e-1, 1.0):  # ln(2) ** k / k!
        series = builder.fadd(builder.fmul(series, rest, flags=["contract"]), constant(term), flags=["contract"])
    return builder.fmul(series, builder.bitcast(builder.shl(builder.bitcast(rounded, _INTS), _all(23)), _FLOATS))


@intrinsic(prefer_literal=True)
def columns(_: Any, start: Any, stop: Any, lanes: Any) -> Any:
    """`lanes` columns from `start`, of which those from `stop` on are neither read nor written."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return cgutils.make_anonymous_struct(builder, [args[0], builder.sub(args[1], args[0])])

    return _Columns(lanes.literal_value // LANES)(types.int64, types.int64, lanes), emit


@intrinsic
def leading(_: Any, cols: Any) -> Any:
    """As many columns as `cols` has lanes, from column 0."""
    return cols(cols), lambda *_: ir.Constant.literal_struct([_I64(0), _I64(cols.count * LANES)])


@intrinsic
def total_of(_: Any, vector: Any) -> Any:
    """The sum of the lanes of one register."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        total = call_external(
            builder, f"llvm.vector.reduce.fadd.v{LANES}f32", _F32, _F32(-0.0), builder.extract_value(args[0], 0)
        )
        total.fastmath.add("reassoc")
        return total

    return types.float32(_Vector(1)), emit


@intrinsic
def within(_: Any, vector: Any, cols: Any) -> Any:
    """One register, with zeros for the columns that do not exist."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        exists = builder.icmp_signed("<", _lane_numbers(0), _splat(builder, builder.extract_value(args[1], 1)))
        return cgutils.pack_array(builder, [builder.select(exists, builder.extract_value(args[0], 0), _FLOATS(None))])

    return _Vector(1)(_Vector(1), _Columns(1)), emit


@intrinsic
def zeros(_: Any, cols: Any) -> Any:
    return _Vector(cols.count)(cols), lambda *_: ir.ArrayType(_FLOATS, cols.count)(None)


def _address(context: Any, builder: Any, kind: Any, array: Any, *index: Any) -> Any:
    return cgutils.get_item_pointer(context, builder, kind, context.make_array(kind)(context, builder, array), index)


def _access(context: Any, builder: Any, signature: Any, args: Any, move: Callable[[int, Any, Any], Any]) -> None:
    """Call `move(register, address, mask)` for each register of `array[row, cols]`; the mask may be None."""
    registers = signature.args[2].count
    start, count = cgutils.unpack_tuple(builder, args[2], 2)
    count = builder.select(builder.icmp_signed("<", count, _I64(2**30)), count, _I64(2**30))  # lanes count in 32 bits
    first = builder.bitcast(
        _address(context, builder, signature.args[0], args[0], args[1], start), _FLOATS.as_pointer()
    )

    def move_all(masked: bool) -> None:
        for register in range(registers):
            mask = builder.icmp_signed("<", _lane_numbers(register), _splat(builder, count)) if masked else None
            move(register, builder.gep(first, [_I32(register)]), mask)

    if _AVX512:  # masks cost nothing here; elsewhere they are worth a branch
        move_all(masked=True)
        return
    with builder.if_else(builder.icmp_signed(">=", count, _I64(registers * LANES)), likely=True) as (whole, ragged):
        with whole:
            move_all(masked=False)
        with ragged:
            move_all(masked=True)


def _load(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    results = [cgutils.alloca_once(builder, _FLOATS) for _ in range(signature.args[2].count)]

    def move(register: int, at: Any, mask: Any) -> None:
        if mask is None:
            value = builder.load(at, align=4)
        else:
            value = call_external(builder, _MASKED % "load", _FLOATS, at, _I32(4), mask, _FLOATS(None))
        builder.store(value, results[register])

    _access(context, builder, signature, args, move)
    return cgutils.pack_array(builder, [builder.load(result) for result in results])


@intrinsic
def load(_: Any, array: Any, row: Any, cols: Any) -> Any:
    """`array[row, cols]`, with zeros for the columns that do not exist."""
    return _Vector(cols.count)(array, types.int64, cols), _load


@intrinsic
def store(_: Any, array: Any, row: Any, cols: Any, value: Any) -> Any:
    """`array[row, cols] = value`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        def move(register: int, at: Any, mask: Any) -> None:
            part = builder.extract_value(args[3], register)
            if mask is None:
                builder.store(part, at, align=4)
            else:
                call_external(builder, _MASKED % "store", ir.VoidType(), part, at, _I32(4), mask)

        _access(context, builder, signature, args, move)

    return types.void(array, types.int64, cols, value), emit


@intrinsic
def transpose_tile(_: Any, source: Any, top: Any, cols: Any, out: Any, row: Any, col: Any) -> Any:
    """`out[row:, col:] = source[top : top + LANES, cols].T`, for one register of `cols`.

    Each row of `out` gets `LANES` values, whatever its length: a short source repeats its last row.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        count = builder.extract_value(args[2], 1)
        last = builder.sub(
            builder.extract_value(context.make_array(source)(context, builder, args[0]).shape, 0), _I64(1)
        )
        reading = types.void(source, types.int64, cols)
        rows = []
        for offset in range(LANES):
            wanted = builder.add(args[1], _I64(offset))
            there = builder.select(builder.icmp_signed("<", wanted, last), wanted, last)
            rows.append(builder.extract_value(_load(context, builder, reading, [args[0], there, args[2]]), 0))
        half = LANES // 2
        zips = [_INTS([first + lane // 2 + lane % 2 * LANES for lane in range(LANES)]) for first in (0, half)]
        for _ in range(half.bit_length()):
            rows = [
                builder.shuffle_vector(rows[index], rows[index + half], order)
                for index in range(half)
                for order in zips
            ]
        for offset, values in enumerate(rows):
            with builder.if_then(builder.icmp_signed("<", _I64(offset), count), likely=True):
                at = _address(context, builder, out, args[3], builder.add(args[4], _I64(offset)), args[5])
                builder.store(values, builder.bitcast(at, _FLOATS.as_pointer()), align=4)

    return types.void(source, types.int64, _Columns(1), out, types.int64, types.int64), emit


@intrinsic
def item(_: Any, array: Any, row: Any, col: Any) -> Any:
    """`array[row, col]` without the test for negative indices."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, array, *args))

    return array.dtype(array, types.int64, types.int64), emit


def make_array(context: Any, builder: Any, kind: Any, memory: Any, shape: Any) -> Any:
    """A contiguous vector or matrix in memory that someone else owns."""
    array, size = context.make_array(kind)(context, builder), _I64(kind.dtype.bitwidth // 8)
    strides = [*(builder.mul(cols, size) for cols in shape[1:]), size]
    context.populate_array(array, data=memory, shape=shape, strides=strides, itemsize=size, meminfo=None)
    return array._getvalue()


@intrinsic(prefer_literal=True)
def scratch(_: Any, rows: Any, cols: Any) -> Any:
    """An aligned matrix of constant shape on this thread's stack."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        memory = cgutils.alloca_once(builder, _F32, size=rows.literal_value * cols.literal_value)
        memory.align = 64
        return make_array(context, builder, MATRIX, memory, args)

    return MATRIX(rows, cols), emit


@intrinsic
def as_matrix(_: Any, array: Any, row: Any, col: Any, rows: Any, cols: Any) -> Any:
    """The values from `array[row, col]` on, seen as a matrix of shape (rows, cols)."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return make_array(context, builder, MATRIX, _address(context, builder, array, *args[:3]), args[3:])

    return MATRIX(array, *[types.int64] * 4), emit


@intrinsic
def hashed(_: Any, key: Any, offset: Any, cols: Any) -> Any:
    """For each counter `offset + column`, a whole number below 2**24 that looks random. See `ops.random.hashed`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first = _splat(builder, builder.add(args[1], builder.extract_value(args[2], 0)))
        keys = [_splat(builder, part) for part in (args[0], builder.lshr(args[0], _I64(32)), _I32(0))]
        results = []
        for register in range(cols.count):
            state = builder.add(first, _lane_numbers(register))
            for part, (factor, shift) in zip(keys, HASH_ROUNDS, strict=True):
                state = builder.mul(builder.xor(state, part), _all(factor))
                folded = builder.lshr(state, _all(shift))
                state = builder.xor(state, folded)
            results.append(builder.sitofp(folded, _FLOATS))
        return cgutils.pack_array(builder, results)

    return _Vector(cols.count)(types.int64, types.int64, cols), emit
