"""A float32 vector type for Numba, as wide as the processor's registers.

Numba's own vectoriser gives up on exponentials, on reductions and on keeping a tile in registers.
These few operations emit LLVM's portable vector instructions, which become AVX-512, AVX2 or NEON.
Arrays are flat and C-contiguous, and nothing here checks bounds.

Numba's cache watches only the text of the file that holds an `entry`. An edit to what that calls,
here or elsewhere, takes effect once that file is edited too.
"""

import math
import operator
from typing import Any

import numpy as np
import torch
from llvmlite import ir
from numba import extending, njit, types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import lower_builtin, models, register_model, type_callable
from numpy.typing import NDArray

from relevance_gpu.ops.compiling import give_numba_a_folder

give_numba_a_folder()
entry = njit(cache=True, nogil=True, error_model="numpy")
_NO_WRAPPERS: dict[str, Any] = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
inner = njit(error_model="numpy", forceinline=True, **_NO_WRAPPERS)
# For a large function with one caller. An `inner` one is compiled alone and again in each caller.
pasted = njit(error_model="numpy", inline="always")

# Numba supplies an intrinsic's first argument itself, which its own type hints overlook.
intrinsic: Any = extending.intrinsic

# The processor's features are also part of the key of Numba's cache.
_FEATURES = cpu_target.target_context.codegen().magic_tuple()[2].split(",")
_AVX512 = "+avx512dq" in _FEATURES
LANES = 16 if _AVX512 else 8
BYTE_PRODUCTS = ("+avx512vnni" if _AVX512 else "+avxvnni") in _FEATURES
"""Whether one instruction adds four products of bytes to each lane (VNNI)."""
# A tile of `multiply_tile`. Its sums, a row of weights and one input fill the registers.
TILE_ROWS, TILE_COLUMNS = 6, LANES * (4 if _AVX512 else 2)

# `exp2` holds between these. Below, it returns 2^EXP2_MIN, since denormals are slow on many
# processors; above, at least 2^EXP2_MAX.
EXP2_MIN, EXP2_MAX = -125.0, 96.0
# Minimax for 2ʳ on [0, 1], exact at both ends, lowest power first. Relative errors: 1e-7 and 1e-4.
_EXP2 = (1.0, 0.6931517, 0.24015927, 0.055818677, 0.008991003, 0.0018793344)
_ROUGH_EXP2 = (1.0, 0.695424, 0.226307, 0.078269)
# log₂((1 + s) / (1 − s)) / s as a series in s², for |s| < 0.172.
_LOG2 = tuple(2 / math.log(2) / power for power in (1, 3, 5, 7))

_ROUNDER = 1.5 * 2**23  # added to a small float, it leaves the nearest integer in the lowest bits

_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_SUFFIX = f"v{LANES}f32"
_WORD = ir.IntType(32)
_INTEGERS = ir.VectorType(_WORD, LANES)


Floats = NDArray[np.float32]


def aligned(*shape: int) -> Floats:
    """Allocate on a cache line, as torch does and NumPy does not."""
    return torch.empty(shape, dtype=torch.float32, device="cpu").numpy()


class _Vector(types.Type):
    def __init__(self) -> None:
        super().__init__(name=f"float32x{LANES}")


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: _Vector) -> None:
        super().__init__(manager, numba_type, _FLOATS)


_VECTOR = _Vector()


def _floats(value: float) -> ir.Constant:
    return ir.Constant(_FLOATS, [value] * LANES)


def _integers(value: int) -> ir.Constant:
    return ir.Constant(_INTEGERS, [value] * LANES)


def _call(builder: Any, name: str, result: ir.Type, *values: Any, **flags: Any) -> Any:
    signature = ir.FunctionType(result, [value.type for value in values])
    function = cgutils.get_or_insert_function(builder.module, signature, name)
    return builder.call(function, values, **flags)


def _multiply_add(builder: Any, a: Any, b: Any, c: Any) -> Any:
    return _call(builder, f"llvm.fmuladd.{_SUFFIX}", _FLOATS, a, b, c)


def _polynomial(builder: Any, coefficients: tuple[float, ...], x: Any) -> Any:
    value = _floats(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        value = _multiply_add(builder, value, x, _floats(coefficient))
    return value


def _pick(builder: Any, comparison: str, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(comparison, a, b), a, b)


def _splat(builder: Any, scalar: Any) -> Any:
    first = builder.insert_element(ir.VectorType(scalar.type, LANES)(None), scalar, _WORD(0))
    return builder.shuffle_vector(first, first, _integers(0))


def _address(context: Any, builder: Any, kind: types.Array, array: Any, index: Any) -> Any:
    return builder.gep(context.make_array(kind)(context, builder, array).data, [index])


def _load(builder: Any, address: Any) -> Any:
    return builder.load(builder.bitcast(address, _FLOATS.as_pointer()), align=4)


def _store(builder: Any, address: Any, vector: Any) -> None:
    builder.store(vector, builder.bitcast(address, _FLOATS.as_pointer()), align=4)


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """Return array[index : index + LANES]."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return _load(builder, _address(context, builder, array, *values))

    return _VECTOR(array, types.intp), emit


@intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """Set array[index : index + LANES]."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        _store(builder, _address(context, builder, array, *values[:2]), values[2])

    return types.void(array, types.intp, _VECTOR), emit


@intrinsic
def splat(_: Any, scalar: Any) -> Any:
    """Return `scalar`, as float32, in every lane."""
    return _VECTOR(types.float32), lambda _c, builder, _s, values: _splat(builder, *values)


@intrinsic
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    """Return a · b + c, fused where the processor can."""
    signature = _VECTOR(_VECTOR, _VECTOR, _VECTOR)
    return signature, lambda _c, builder, _s, values: _multiply_add(builder, *values)


@intrinsic
def maximum(_: Any, a: Any, b: Any) -> Any:
    """Return the larger of a and b in each lane."""
    return _VECTOR(_VECTOR, _VECTOR), lambda _c, builder, _s, values: _pick(builder, ">", *values)


@intrinsic
def lane_sum(_: Any, vector: Any) -> Any:
    """Return the sum of the lanes."""

    def emit(_c: Any, builder: Any, _s: Any, values: Any) -> Any:
        zero, name = ir.FloatType()(-0.0), f"llvm.vector.reduce.fadd.{_SUFFIX}"
        return _call(builder, name, zero.type, zero, *values, fastmath=("reassoc",))

    return types.float32(_VECTOR), emit


@intrinsic
def lane_max(_: Any, vector: Any) -> Any:
    """Return the largest lane."""

    def emit(_c: Any, builder: Any, _s: Any, values: Any) -> Any:
        name = f"llvm.vector.reduce.fmax.{_SUFFIX}"
        return _call(builder, name, ir.FloatType(), *values, fastmath=("nnan",))

    return types.float32(_VECTOR), emit


def _exp2_portable(builder: Any, x: Any, series: tuple[float, ...]) -> Any:
    x = _pick(builder, "<", x, _floats(EXP2_MAX))
    whole = _call(builder, f"llvm.floor.{_SUFFIX}", _FLOATS, x)
    power = builder.bitcast(_polynomial(builder, series, builder.fsub(x, whole)), _INTEGERS)
    exponent = builder.shl(builder.fptosi(whole, _INTEGERS), _integers(23))
    return builder.bitcast(builder.add(power, exponent), _FLOATS)


def _exp2_avx512(builder: Any, x: Any, series: tuple[float, ...]) -> Any:
    """One instruction takes x − ⌊x⌋ and another multiplies by 2^⌊x⌋, which halves the time."""
    round_down = ir.IntType(32)(9)
    unmasked = (x, ir.IntType(16)(-1), ir.IntType(32)(4))
    part = _call(builder, "llvm.x86.avx512.mask.reduce.ps.512", _FLOATS, x, round_down, *unmasked)
    power = _polynomial(builder, series, part)
    return _call(builder, "llvm.x86.avx512.mask.scalef.ps.512", _FLOATS, power, x, *unmasked)


def _exponential(series: tuple[float, ...]) -> Any:
    """An intrinsic for 2ˣ: a polynomial in x − ⌊x⌋, with ⌊x⌋ added to its exponent bits."""

    @intrinsic
    def power(_: Any, vector: Any) -> Any:
        def emit(_c: Any, builder: Any, _s: Any, values: Any) -> Any:
            x = _pick(builder, ">", values[0], _floats(EXP2_MIN))
            return (_exp2_avx512 if _AVX512 else _exp2_portable)(builder, x, series)

        return _VECTOR(_VECTOR), emit

    return power


exp2, rough_exp2 = _exponential(_EXP2), _exponential(_ROUGH_EXP2)


@intrinsic
def log2(_: Any, vector: Any) -> Any:
    """Return log₂ x for normal, positive x = 2ⁿ · m, with m between √½ and √2."""

    def emit(_c: Any, builder: Any, _s: Any, values: Any) -> Any:
        bits, root_half = builder.bitcast(values[0], _INTEGERS), _integers(0x3F3504F3)
        n = builder.ashr(builder.sub(bits, root_half), _integers(23))
        m = builder.bitcast(builder.sub(bits, builder.shl(n, _integers(23))), _FLOATS)
        s = builder.fdiv(builder.fsub(m, _floats(1.0)), builder.fadd(m, _floats(1.0)))
        series = _polynomial(builder, _LOG2, builder.fmul(s, s))
        return _multiply_add(builder, s, series, builder.sitofp(n, _FLOATS))

    return _VECTOR(_VECTOR), emit


def _add_pairs(builder: Any, total: Any, a: Any, b: Any) -> Any:
    """Add a₀b₀ + a₁b₁ to each lane, where a lane of a or b holds two int16."""
    halves, wide = (ir.VectorType(ir.IntType(bits), 2 * LANES) for bits in (16, 32))
    if BYTE_PRODUCTS:
        return _call(builder, f"llvm.x86.avx512.vpdpwssd.{32 * LANES}", _INTEGERS, total, a, b)
    a, b = builder.bitcast(a, halves), builder.bitcast(b, halves)
    if _AVX512 or "+avx2" in _FEATURES:
        name = "avx512.pmaddw.d.512" if _AVX512 else "avx2.pmadd.wd"
        return builder.add(total, _call(builder, f"llvm.x86.{name}", _INTEGERS, a, b))
    products = builder.mul(builder.sext(a, wide), builder.sext(b, wide))
    for first in (0, 1):
        picked = ir.Constant(_INTEGERS, list(range(first, 2 * LANES, 2)))
        total = builder.add(total, builder.shuffle_vector(products, products, picked))
    return total


def _add_fours(builder: Any, total: Any, a: Any, b: Any) -> Any:
    """Add four products to each lane, where a lane holds four uint8 of a, or four int8 of b."""
    return _call(builder, f"llvm.x86.avx512.vpdpbusd.{32 * LANES}", _INTEGERS, total, a, b)


def _load_words(builder: Any, array: Any, index: Any, kind: ir.Type) -> Any:
    """Read `kind` from an array of any type, at an index that counts 32-bit words."""
    address = builder.gep(builder.bitcast(array.data, _WORD.as_pointer()), [index])
    return builder.load(builder.bitcast(address, kind.as_pointer()), align=4)


def _prefetch(builder: Any, array: Any, index: Any) -> None:
    """Fetch a word into the second-level cache. Beyond the array, this does no harm."""
    address = builder.gep(builder.bitcast(array.data, _WORD.as_pointer()), [index])
    _call(builder, "llvm.prefetch.p0", ir.VoidType(), address, _WORD(0), _WORD(2), _WORD(1))


def _panel_product(step: Any, finish: Any) -> Any:
    """An intrinsic that writes panels[x].T @ panels[y] to out[at + row · stride + column].

    `panels` is [P, K, LANES]. The whole LANES × LANES product stays in registers until it is
    complete. `step` adds one of the K terms to a row of it, and `finish` makes float32 of the sum.
    """

    @intrinsic
    def multiply(_: Any, panels: Any, x: Any, y: Any, out: Any, at: Any, stride: Any) -> Any:
        def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
            source = context.make_array(panels)(context, builder, values[0])
            depth = builder.extract_value(source.shape, 1)
            rows = [cgutils.alloca_once_value(builder, _integers(0)) for _ in range(LANES)]
            with cgutils.for_range(builder, depth) as loop:
                lines = (builder.add(builder.mul(p, depth), loop.index) for p in values[1:3])
                left, right = (builder.mul(line, depth.type(LANES)) for line in lines)
                columns = _load_words(builder, source, right, _INTEGERS)
                for lane, row in enumerate(rows):
                    word = _load_words(builder, source, builder.add(left, depth.type(lane)), _WORD)
                    total = step(builder, builder.load(row), _splat(builder, word), columns)
                    builder.store(total, row)
            address = _address(context, builder, out, *values[3:5])
            for row in rows:
                _store(builder, address, finish(builder, builder.load(row), _FLOATS))
                address = builder.gep(address, [values[5]])

        return types.void(panels, types.intp, types.intp, out, types.intp, types.intp), emit

    return multiply


def _add_floats(builder: Any, total: Any, a: Any, b: Any) -> Any:
    """Add ab to each lane, where every lane holds the bits of a float32."""
    floats = (builder.bitcast(vector, _FLOATS) for vector in (a, b, total))
    return builder.bitcast(_multiply_add(builder, *floats), _INTEGERS)


multiply_panels = _panel_product(_add_floats, ir.IRBuilder.bitcast)
multiply_pair_panels = _panel_product(_add_pairs, ir.IRBuilder.sitofp)


@intrinsic
def store_pairs(_: Any, words: Any, index: Any, a: Any, b: Any) -> Any:
    """Round a and b to int16, and put a lane of each in each of words[index : index + LANES]."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        low, high = (
            builder.bitcast(builder.fadd(vector, _floats(_ROUNDER)), _INTEGERS)
            for vector in values[2:]
        )
        both = builder.or_(builder.and_(low, _integers(0xFFFF)), builder.shl(high, _integers(16)))
        address = _address(context, builder, words, *values[:2])
        _store(builder, address, builder.bitcast(both, _FLOATS))

    return types.void(words, types.intp, _VECTOR, _VECTOR), emit


@intrinsic
def multiply_tile(
    _: Any, inputs: Any, row: Any, weights: Any, panel: Any, out: Any, column: Any, fetch: Any
) -> Any:
    """Write inputs[row : row + TILE_ROWS] times a panel to out[:TILE_ROWS, column:], in float32.

    `inputs` is [M, K] and `weights` [P, K, TILE_COLUMNS], counted in 32-bit words. A word holds
    two int16 or, if `inputs` is of bytes, which needs `BYTE_PRODUCTS`, four. The sums are exact.
    `fetch` is None, or the word of `weights` from which to fill the cache and the words a step.
    """
    add = _add_fours if inputs.dtype.bitwidth == 8 else _add_pairs

    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        left, right, result = (
            context.make_array(kind)(context, builder, values[place])
            for kind, place in ((inputs, 0), (weights, 2), (out, 4))
        )
        depth, width = (builder.extract_value(array.shape, 1) for array in (right, result))
        number, columns = depth.type, range(0, TILE_COLUMNS, LANES)
        sums = [
            [cgutils.alloca_once_value(builder, _integers(0)) for _ in columns]
            for _ in range(TILE_ROWS)
        ]
        with cgutils.for_range(builder, depth) as loop:
            line = builder.add(builder.mul(values[3], depth), loop.index)
            line = builder.mul(line, number(TILE_COLUMNS))
            vectors = [
                _load_words(builder, right, builder.add(line, number(j)), _INTEGERS)
                for j in columns
            ]
            if fetch != types.none:
                ahead, pace = cgutils.unpack_tuple(builder, values[6])
                _prefetch(builder, right, builder.add(ahead, builder.mul(loop.index, pace)))
            for i, row_sums in enumerate(sums):
                at = builder.add(builder.mul(builder.add(values[1], number(i)), depth), loop.index)
                factor = _splat(builder, _load_words(builder, left, at, _WORD))
                for total, vector in zip(row_sums, vectors, strict=True):
                    builder.store(add(builder, builder.load(total), factor, vector), total)
        for i, row_sums in enumerate(sums):
            first = builder.add(builder.mul(width, number(i)), values[5])
            for j, total in zip(columns, row_sums, strict=True):
                address = builder.gep(result.data, [builder.add(first, number(j))])
                _store(builder, address, builder.sitofp(builder.load(total), _FLOATS))

    return types.void(inputs, types.intp, weights, types.intp, out, types.intp, fetch), emit


def _define_operator(function: Any, instruction: str) -> None:
    @type_callable(function)
    def _type(_: Any) -> Any:
        return lambda a, b: _VECTOR if a == b == _VECTOR else None

    @lower_builtin(function, _Vector, _Vector)
    def _emit(_c: Any, builder: Any, _s: Any, values: Any) -> Any:
        return getattr(builder, instruction)(*values)


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")
