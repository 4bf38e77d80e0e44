"""Everything that touches Numba: compiling one kernel, and the driver that calls them all."""

import ctypes
import functools
import math
import sys
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import compiler, types
from numba.extending import get_cython_function_address, intrinsic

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


select, add, call = intrinsic(_select), intrinsic(_add), intrinsic(_call)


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
    # The overload itself skips Numba's dispatch on types, which only we ever choose.
    return numba.njit(words, nogil=True)(_drive).get_overload(words)  # type: ignore[no-any-return]


@functools.cache
def gemm_address(dtype: np.dtype[Any]) -> int:
    """NumPy's own product, if its wheel shows it. Otherwise SciPy's.

    The two wheels each bring a BLAS whose idle threads spin, so using both in turn can make a
    step 80 times slower.
    """
    name = "sgemm" if dtype == np.float32 else "dgemm"
    core = ctypes.CDLL(sys.modules["numpy._core._multiarray_umath"].__file__)
    if own := getattr(core, f"scipy_{name}_64_", None):
        return ctypes.cast(own, ctypes.c_void_p).value or 0
    return int(get_cython_function_address("scipy.linalg.cython_blas", name))


def _exponentials(real: Any, integer: Any, terms: int) -> dict[str, Any]:
    """exp and tanh as plain arithmetic. The C library's versions stop a loop from vectorising."""
    inline = numba.njit(
        error_model="numpy",
        fastmath={"contract"},
        forceinline=True,
        no_cpython_wrapper=True,
        no_cfunc_wrapper=True,
    )
    info = np.finfo(real)
    bias, bits, limit = info.maxexp - 1, info.nmant, real(1.2 * math.log(info.max))
    # ln 2 in two parts, the first so short that its product with k is exact.
    ln2_high, ln2_low, log2_e = (
        real(0.693359375),
        real(-2.1219444005469057e-4),
        real(1 / math.log(2)),
    )
    series = tuple(real(1 / math.factorial(n)) for n in range(terms, 0, -1))
    one, two, saturated = real(1), real(2), real(20)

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
        # In two steps, so that overflow and underflow happen in the product and not the exponent.
        return select(x != x, x, (one + rest) * two_to(k >> 1) * two_to(k - (k >> 1)))

    def tanh(x: Any) -> Any:
        k, rest = split(two * select(abs(x) < saturated, abs(x), saturated))
        expm1 = rest * two_to(k) + (two_to(k) - one)
        return select(x != x, x, np.copysign(expm1 / (expm1 + two), x))

    return {f"exp_{real.__name__}": inline(exp), f"tanh_{real.__name__}": inline(tanh)}


_SCOPE = {
    **{
        name: getattr(types, name)
        for name in ("boolean", "uint8", "uint32", "int32", "int64", "float32", "float64")
    },
    **_exponentials(np.float32, np.int32, terms=7),
    **_exponentials(np.float64, np.int64, terms=13),
    **{"np": np, "math": math, "nan": math.nan, "inf": math.inf, "select": select, "add": add},
}


class _NoOverlap(compiler.Compiler):  # type: ignore[misc]
    """No array that a kernel writes overlaps another. LLVM vectorises better for knowing it."""

    def define_pipelines(self) -> Any:
        self.state.flags.noalias = True
        return super().define_pipelines()


@functools.cache
def compile_kernel(source: str, pointers: tuple[str, ...]) -> Any:
    """Compile `def kernel(n, ...)`, whose other parameters point at elements of these types."""
    scope = dict(_SCOPE)
    exec(source, scope)
    signature = types.void(types.int64, *[numba.types.CPointer(_SCOPE[name]) for name in pointers])
    return numba.cfunc(signature, error_model="numpy", pipeline_class=_NoOverlap)(scope["kernel"])
