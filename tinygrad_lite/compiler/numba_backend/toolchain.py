"""Everything that touches Numba: compiling one kernel, and the driver that calls them all."""

import contextlib
import ctypes
import functools
import math
import sys
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from llvmlite.binding import llvm_version_info
from numba import types
from numba.extending import get_cython_function_address, intrinsic

from tinygrad_lite.compiler.program import JitError

import scipy.linalg.cython_blas  # noqa: F401  # isort: skip

MAX_OPERANDS = 24

# The driver's table starts with a flag, then the address of each region of memory.
FAILED, ABSOLUTE, TABLE, SCRATCH, OLD, NEW, FIRST_BORROWED = range(7)


def _select(context: Any, condition: Any, chosen: Any, other: Any) -> Any:
    """`chosen if condition else other` with no branch, which compiles faster and vectorises."""
    signature = chosen(types.boolean, chosen, chosen)
    return signature, lambda context, builder, signature, args: builder.select(*args)


def _add(context: Any, total: Any, term: Any) -> Any:
    """An addition that may be reordered. Unlike `fastmath`, this keeps NaN and infinity."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        is_float = isinstance(total, types.Float)
        return builder.fadd(*args, flags=["reassoc"]) if is_float else builder.add(*args)

    return total(total, total), build


def _maximum(context: Any, total: Any, term: Any) -> Any:
    """The larger, or NaN if either is. A loop of these vectorises, which one of `select` cannot."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        old, new = args
        if llvm_version_info < (17,):  # which lacks the instruction on x86
            wins = builder.fcmp_ordered(">", new, old), builder.fcmp_unordered("uno", new, new)
            return builder.select(builder.or_(*wins), new, old)
        kind = ir.FunctionType(old.type, [old.type] * 2)
        instruction = builder.module.declare_intrinsic("llvm.maximum", [old.type], kind)
        return builder.call(instruction, args)

    return total(total, total), build


def _no_overlap(context: Any) -> Any:
    """No array that a kernel writes overlaps another. LLVM vectorises better for knowing it."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        for parameter in builder.function.args:
            if isinstance(parameter.type, ir.PointerType):
                parameter.add_attribute("noalias")
        return context.get_dummy_value()

    return types.none(), build


def _call(context: Any, address: Any, operands: Any) -> Any:
    """Call a C function with MAX_OPERANDS words. C's convention lets it ignore the spare ones."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        word = ir.IntType(64)
        first = context.make_array(operands)(context, builder, args[1]).data
        words = [builder.load(builder.gep(first, [word(at)])) for at in range(MAX_OPERANDS)]
        kind = ir.FunctionType(ir.VoidType(), [word] * MAX_OPERANDS)
        builder.call(builder.inttoptr(args[0], kind.as_pointer()), words)
        return context.get_dummy_value()

    return types.none(types.int64, operands), build


select, add, maximum = map(intrinsic, (_select, _add, _maximum))
no_overlap, call = map(intrinsic, (_no_overlap, _call))


def _drive(table: Any, start: int, stop: int, old: int, new: int) -> bool:
    """Make the calls in `table[start:stop]`: a function, a count, then (region, offset) pairs."""
    table[FAILED], table[OLD], table[NEW] = 0, old, new
    operands = table[len(table) - MAX_OPERANDS :]
    while start < stop and not table[FAILED]:
        count = table[start + 1]
        for at in range(count):
            pair = start + 2 + 2 * at
            operands[at] = table[table[pair]] + table[pair + 1]
        call(table[start], operands)
        start += 2 + 2 * count
    return bool(table[FAILED])


@functools.cache
def driver() -> Callable[..., bool]:
    words = (types.int64[::1], *[types.int64] * 4)
    drive: Callable[..., bool] = numba.njit(words, nogil=True)(_drive)
    if not _passes_words(drive):
        raise JitError(
            "jit: the Numba back end cannot call native code on this machine. Use the default one."
        )
    return drive


def _call_once(drive: Callable[..., bool], function: int, words: list[int]) -> None:
    pairs = [part for word in words for part in (ABSOLUTE, word)]
    table = [*[0] * FIRST_BORROWED, function, len(words), *pairs]
    drive(np.array(table + [0] * MAX_OPERANDS, np.int64), FIRST_BORROWED, len(table), 0, 0)


def _passes_words(drive: Callable[..., bool]) -> bool:
    """Do addresses reach a function as the 64-bit words of a table, though it takes fewer?"""
    if ctypes.sizeof(ctypes.c_void_p) != 8 or sys.byteorder != "little":
        return False
    sent, received = [2**40 + at for at in range(MAX_OPERANDS - 1)], list[int]()
    kind = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * len(sent))
    receive = kind(lambda *words: received.extend(words))
    _call_once(drive, _address(receive), sent)
    return received == sent


def _address(function: Any) -> int:
    return ctypes.cast(function, ctypes.c_void_p).value or 0


def _numpys_routine(name: str) -> int:
    """NumPy has no public way to its BLAS. Its wheels call the routines by these names."""
    core = ctypes.CDLL(sys.modules["numpy._core._multiarray_umath"].__file__)
    return _address(getattr(core, f"scipy_{name}_64_"))


@functools.cache
def blas_address(routine: str, dtype: np.dtype[Any]) -> int:
    """NumPy's own routine, if it is there and its product is right. Otherwise SciPy's.

    The two wheels each bring a BLAS whose idle threads spin, so using both in turn can make a
    step 80 times slower.
    """
    letter = "s" if dtype == np.float32 else "d"
    with contextlib.suppress(AttributeError, KeyError, OSError):
        if _multiplies(_numpys_routine(f"{letter}gemm"), dtype):
            return _numpys_routine(letter + routine)
    return int(get_cython_function_address("scipy.linalg.cython_blas", letter + routine))


def _multiplies(gemm: int, dtype: np.dtype[Any]) -> bool:
    a, b, out = np.arange(12, dtype=dtype).reshape(3, 2, 2)
    plain, two, one, zero = np.array([ord("N")]), np.array([2]), *np.array([[1], [0]], dtype)
    operands = plain, plain, two, two, two, one, b, two, a, two, zero, out, two
    _call_once(driver(), gemm, [operand.ctypes.data for operand in operands])
    return np.array_equal(out, a @ b)


def _exponentials(real: Any, integer: Any, terms: int) -> dict[str, Any]:
    """exp and tanh as plain arithmetic. The C library's versions stop a loop from vectorising."""
    inline = numba.njit(error_model="numpy", fastmath={"contract"}, forceinline=True)
    info = np.finfo(real)
    bias, bits, limit = info.maxexp - 1, info.nmant, real(1.2 * math.log(info.max))
    # ln 2 in two parts, the first so short that its product with k is exact.
    ln2_high, ln2_low = real(0.693359375), real(-2.1219444005469057e-4)
    zero, one, two, saturated, log2_e = map(real, (0, 1, 2, 20, 1 / math.log(2)))
    series = tuple(real(1 / math.factorial(n)) for n in range(terms, 0, -1))

    def split(x: Any) -> Any:
        """k and eʳ − 1, where x = k·ln 2 + r."""
        k = np.rint(x * log2_e)
        r = x - k * ln2_high - k * ln2_low
        total = real(0)
        for coefficient in series:
            total = (total + coefficient) * r
        return np.int32(k), total

    def two_to(k: Any) -> Any:
        return integer(integer(k + bias) << bits).view(real)

    split, two_to = inline(split), inline(two_to)

    def exp(x: Any) -> Any:
        k, rest = split(select(x > -limit, select(x < limit, x, limit), -limit))
        fraction = select(x > -limit, one + rest, zero)  # a product that underflows is slow
        # In two steps, so that overflow and underflow happen in the product and not the exponent.
        return select(x != x, x, fraction * two_to(k >> 1) * two_to(k - (k >> 1)))

    def tanh(x: Any) -> Any:
        k, rest = split(two * select(abs(x) < saturated, abs(x), saturated))
        expm1 = rest * two_to(k) + (two_to(k) - one)
        return select(x != x, x, np.copysign(expm1 / (expm1 + two), x))

    return {f"exp_{real.__name__}": inline(exp), f"tanh_{real.__name__}": inline(tanh)}


_TYPES = ("boolean", "uint8", "uint32", "int32", "int64", "float32", "float64")
_SCOPE = {
    **{name: getattr(types, name) for name in _TYPES},
    **_exponentials(np.float32, np.int32, terms=7),
    **_exponentials(np.float64, np.int64, terms=13),
    **{"np": np, "math": math, "nan": math.nan, "inf": math.inf},
    **{"select": select, "add": add, "maximum": maximum, "no_overlap": no_overlap},
}


@functools.cache
def compile_kernel(source: str, pointers: tuple[str, ...]) -> Any:
    """Compile `def kernel(n, m, ...)`, whose other parameters point at elements of these types."""
    scope = dict(_SCOPE)
    exec(source, scope)
    signature = types.void(types.int64, types.int64, *[types.CPointer(_SCOPE[x]) for x in pointers])
    return numba.cfunc(signature, error_model="numpy")(scope["kernel"])
