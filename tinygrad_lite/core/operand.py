"""Python's operators and NumPy's methods, for anything that stands in for an array.

Each finds its primitive in the table, so `a * b`, `np.multiply(a, b)` and `a.sum()` end up in the
declarations under `ops/`.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Literal, Never, Protocol, Self, TypedDict, Unpack

import numpy as np

from tinygrad_lite.core import hooks
from tinygrad_lite.core.dispatch import FAMILIAR, IMPLEMENTATIONS
from tinygrad_lite.spellings import TENSOR_METHODS, refusing

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

    from tinygrad_lite.core.value import Value

    Operator = Callable[[Any, "Numbers"], Value]
    DType = DTypeLike | None


class HasArray(Protocol):
    def __array__(self) -> Any: ...


class Subset(TypedDict, total=False):
    initial: float
    where: Numbers


Numbers = float | HasArray | list[Any] | tuple[Any, ...]
Axis = int | tuple[int, ...] | None


def _operator(ufunc: np.ufunc) -> Operator:
    def method(self: Operand, other: Numbers) -> Any:
        try:
            if type(other) in FAMILIAR:
                return IMPLEMENTATIONS[ufunc](self, other)
            return hooks.call(ufunc, self, other)
        except TypeError:
            is_text = isinstance(other, str) and ufunc in (np.equal, np.not_equal)  # `v == "auto"`
            if is_text or other is None or getattr(other, "__array_ufunc__", True) is None:
                return NotImplemented
            raise

    method.__doc__ = f"`np.{ufunc.__name__}` as an operator."
    return method


def _operators(ufunc: np.ufunc, sign: str) -> tuple[Operator, Operator, Operator]:
    """The three methods behind `v + u`, `2 + v` and `v += u`."""

    def reflected(self: Operand, other: Numbers) -> Any:
        if type(other) in FAMILIAR:
            return IMPLEMENTATIONS[ufunc](other, self)
        return hooks.call(ufunc, other, self)

    def augmented(self: Operand, other: Numbers) -> Any:
        if self._has_aliases():
            return IMPLEMENTATIONS[operator.iadd](self, _operator(ufunc), sign, other)
        return NotImplemented  # Python then rebinds the name to `self + other`

    return _operator(ufunc), reflected, augmented


@refusing(TENSOR_METHODS)
class Operand:
    """The mixin of `Value`, and of the stand-ins that `jit` and `explain` run rules on."""

    __slots__ = ()
    __hash__ = object.__hash__  # `==` is elementwise, so sets and dicts go by identity
    __is_familiar__ = True  # though it overrides NumPy's dispatch
    __pandas_priority__ = 5000  # `series * v` is ours to compute

    if TYPE_CHECKING:

        @property
        def shape(self) -> tuple[int, ...]: ...

    def _has_aliases(self) -> bool:
        """Would someone expect `self += x` to change this object, not only rebind a name?"""
        return self.shape != ()

    def _holds_nan(self) -> bool:
        """False if its numbers are not known, as most stand-ins' are not."""
        return False

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return hooks.call(function, *args, **kwargs)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        function = ufunc if method == "__call__" else getattr(ufunc, method)
        return hooks.call(function, *args, **kwargs)

    # From here on, the list of NumPy's operators and methods.

    __add__, __radd__, __iadd__ = _operators(np.add, "+")
    __sub__, __rsub__, __isub__ = _operators(np.subtract, "-")
    __mul__, __rmul__, __imul__ = _operators(np.multiply, "*")
    __truediv__, __rtruediv__, __itruediv__ = _operators(np.divide, "/")
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators(np.floor_divide, "//")
    __mod__, __rmod__, __imod__ = _operators(np.remainder, "%")
    __pow__, __rpow__, __ipow__ = _operators(np.power, "**")
    __matmul__, __rmatmul__, __imatmul__ = _operators(np.matmul, "@")
    __and__, __rand__, __iand__ = _operators(np.bitwise_and, "&")
    __or__, __ror__, __ior__ = _operators(np.bitwise_or, "|")
    __xor__, __rxor__, __ixor__ = _operators(np.bitwise_xor, "^")
    __lt__, __le__ = _operator(np.less), _operator(np.less_equal)
    __gt__, __ge__ = _operator(np.greater), _operator(np.greater_equal)
    __eq__, __ne__ = _operator(np.equal), _operator(np.not_equal)  # type: ignore[assignment]

    def __neg__(self) -> Value:
        return IMPLEMENTATIONS[np.negative](self)

    def __pos__(self) -> Value:
        return IMPLEMENTATIONS[np.positive](self)

    def __invert__(self) -> Value:
        return IMPLEMENTATIONS[np.invert](self)

    def __divmod__(self, other: Numbers) -> tuple[Value, Value]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple[Value, Value]:
        return other // self, other % self

    def __getitem__(self, key: Any) -> Value:
        return IMPLEMENTATIONS[operator.getitem](self, key)

    def __setitem__(self, key: Any, new: Numbers) -> None:
        IMPLEMENTATIONS[operator.setitem](self, key, new)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a scalar Value has no length and cannot be iterated; use it as it is")
        return self.shape[0]

    def __iter__(self) -> Iterator[Value]:
        return map(self.__getitem__, range(len(self)))

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def T(self) -> Value:
        """The axes in reverse order."""
        return self.transpose()

    @property
    def mT(self) -> Value:
        """Each matrix transposed: the last two axes swapped."""
        return self.swapaxes(-1, -2)

    def reshape(self, *shape: int | Sequence[int], order: Literal["C", "F"] = "C") -> Value:
        """The same elements in another shape, one of whose lengths may be -1."""
        return IMPLEMENTATIONS[np.reshape](self, shape[0] if len(shape) == 1 else shape, order)

    def transpose(self, *axes: int | Sequence[int] | None) -> Value:
        """The axes in the order given, or else reversed."""
        if len(axes) == 2 and (self.ndim != 2 or axes in ((0, 1), (0, -1), (-2, 1), (-2, -1))):
            raise TypeError(
                f"transpose{axes} is PyTorch's way to swap two axes; NumPy's lists all the axes in "
                f"their new order. Write .T or .swapaxes{axes}."
            )
        return IMPLEMENTATIONS[np.transpose](self, axes[0] if len(axes) == 1 else axes or None)

    def swapaxes(self, axis1: int, axis2: int) -> Value:
        """Two axes exchanged."""
        return hooks.call(np.swapaxes, self, axis1, axis2)

    def ravel(self, order: Literal["C", "F"] = "C") -> Value:
        """All the elements as one vector."""
        return hooks.call(np.ravel, self, order)

    def flatten(self, order: Literal["C", "F"] = "C") -> Value:
        """A copy of all the elements, as one vector."""
        return IMPLEMENTATIONS[Operand.flatten](self, order)

    def squeeze(self, axis: Axis = None, **unknown: Never) -> Value:
        """Without axes of length 1: those given, or all."""
        return hooks.call(np.squeeze, self, axis, **unknown)

    def repeat(self, repeats: Numbers, axis: int | None = None) -> Value:
        """Each element several times in a row."""
        return hooks.call(np.repeat, self, repeats, axis)

    def take(self, indices: Numbers, axis: int | None = None, *, mode: str = "raise") -> Value:
        """The elements at `indices` along an axis."""
        return hooks.call(np.take, self, indices, axis, mode=mode)

    def diagonal(self, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Value:
        """The elements on a diagonal."""
        return hooks.call(np.diagonal, self, offset, axis1, axis2)

    def trace(self, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: DType = None) -> Value:
        """The sum along a diagonal."""
        return hooks.call(np.trace, self, offset, axis1, axis2, dtype)

    def dot(self, b: Numbers) -> Value:
        """The dot product, as `np.dot`."""
        return hooks.call(np.dot, self, b)

    def astype(self, dtype: DTypeLike, *, copy: bool = True) -> Value:
        """Converted to `dtype`. The gradient flows on if that is a float type."""
        return hooks.call(np.astype, self, dtype, copy=copy)

    def copy(self) -> Value:
        """The same numbers as a new Value, through which the gradient flows."""
        return IMPLEMENTATIONS[Operand.copy](self)

    def sum(
        self, axis: Axis = None, dtype: DType = None, out: None = None, keepdims: bool = False,
        **subset: Unpack[Subset],
    ) -> Value:  # fmt: skip
        """The sum over `axis`, or of all the elements."""
        return hooks.call(np.sum, self, axis, dtype, out, keepdims, **subset)

    def prod(
        self, axis: Axis = None, dtype: DType = None, out: None = None, keepdims: bool = False,
        **subset: Unpack[Subset],
    ) -> Value:  # fmt: skip
        """The product over `axis`, or of all the elements."""
        return hooks.call(np.prod, self, axis, dtype, out, keepdims, **subset)

    def mean(
        self, axis: Axis = None, dtype: DType = None, out: None = None, keepdims: bool = False,
        *, where: Numbers = True, **unknown: Never,
    ) -> Value:  # fmt: skip
        """The mean over `axis`, or of all the elements."""
        return hooks.call(np.mean, self, axis, dtype, out, keepdims, where=where, **unknown)

    def var(
        self, axis: Axis = None, dtype: DType = None, out: None = None, ddof: float = 0,
        keepdims: bool = False, **unknown: Never,
    ) -> Value:  # fmt: skip
        """The variance, dividing by n − `ddof`."""
        return hooks.call(np.var, self, axis, dtype, out, ddof, keepdims, **unknown)

    def std(
        self, axis: Axis = None, dtype: DType = None, out: None = None, ddof: float = 0,
        keepdims: bool = False, **unknown: Never,
    ) -> Value:  # fmt: skip
        """The standard deviation, dividing by n − `ddof`."""
        return hooks.call(np.std, self, axis, dtype, out, ddof, keepdims, **unknown)

    def max(
        self, axis: Axis = None, out: None = None, keepdims: bool = False, **unknown: Never
    ) -> Value:
        """The largest element. Those that tie for it share the gradient."""
        return hooks.call(np.max, self, axis, out, keepdims, **unknown)

    def min(
        self, axis: Axis = None, out: None = None, keepdims: bool = False, **unknown: Never
    ) -> Value:
        """The smallest element. Those that tie for it share the gradient."""
        return hooks.call(np.min, self, axis, out, keepdims, **unknown)

    def all(self, axis: Axis = None, *, keepdims: bool = False, **unknown: Never) -> Value:
        """Whether every element is true."""
        return hooks.call(np.all, self, axis, keepdims=keepdims, **unknown)

    def any(self, axis: Axis = None, *, keepdims: bool = False, **unknown: Never) -> Value:
        """Whether some element is true."""
        return hooks.call(np.any, self, axis, keepdims=keepdims, **unknown)

    def argmax(self, axis: int | None = None, *, keepdims: bool = False, **unknown: Never) -> Value:
        """The index of the largest element."""
        return hooks.call(np.argmax, self, axis, keepdims=keepdims, **unknown)

    def argmin(self, axis: int | None = None, *, keepdims: bool = False, **unknown: Never) -> Value:
        """The index of the smallest element."""
        return hooks.call(np.argmin, self, axis, keepdims=keepdims, **unknown)

    def argsort(
        self, axis: int | None = -1, kind: str | None = None, *, stable: bool | None = None,
        **unknown: Never,
    ) -> Value:  # fmt: skip
        """The indices that would sort the elements."""
        return hooks.call(np.argsort, self, axis, kind, stable=stable, **unknown)

    def cumsum(self, axis: int | None = None, dtype: DType = None, **unknown: Never) -> Value:
        """The running sums."""
        return hooks.call(np.cumsum, self, axis, dtype, **unknown)

    def cumprod(self, axis: int | None = None, dtype: DType = None, **unknown: Never) -> Value:
        """The running products."""
        return hooks.call(np.cumprod, self, axis, dtype, **unknown)

    def clip(self, min: Numbers | None = None, max: Numbers | None = None) -> Value:
        """Each element kept between two bounds. At a bound, it gets no gradient."""
        return hooks.call(np.clip, self, min, max)

    def round(self, decimals: int = 0) -> Value:
        """Each element rounded, with a slope of 0."""
        return hooks.call(np.round, self, decimals)

    def abs(self) -> Value:
        """|x|, with slope 0 at 0."""
        return IMPLEMENTATIONS[np.absolute](self)

    def exp(self) -> Value:
        """eˣ."""
        return IMPLEMENTATIONS[np.exp](self)

    def log(self) -> Value:
        """The natural logarithm."""
        return IMPLEMENTATIONS[np.log](self)

    def sqrt(self) -> Value:
        """The square root."""
        return IMPLEMENTATIONS[np.sqrt](self)

    def sin(self) -> Value:
        """The sine, of radians."""
        return IMPLEMENTATIONS[np.sin](self)

    def cos(self) -> Value:
        """The cosine, of radians."""
        return IMPLEMENTATIONS[np.cos](self)

    def tan(self) -> Value:
        """The tangent, of radians."""
        return IMPLEMENTATIONS[np.tan](self)

    def tanh(self) -> Value:
        """The hyperbolic tangent."""
        return IMPLEMENTATIONS[np.tanh](self)

    def sigmoid(self) -> Value:
        """1 / (1 + e⁻ˣ)."""
        return IMPLEMENTATIONS[Operand.sigmoid](self)

    def relu(self) -> Value:
        """max(x, 0), with slope 0 at 0."""
        return IMPLEMENTATIONS[Operand.relu](self)

    def leaky_relu(self, negative_slope: Numbers = 0.01) -> Value:
        """x where it is positive, otherwise `negative_slope * x`."""
        return IMPLEMENTATIONS[Operand.leaky_relu](self, negative_slope)

    def silu(self) -> Value:
        """x · sigmoid(x)."""
        return IMPLEMENTATIONS[Operand.silu](self)

    def gelu(self, approximate: str = "none") -> Value:
        """x · Φ(x), with Φ the normal distribution function."""
        return IMPLEMENTATIONS[Operand.gelu](self, approximate)

    def softplus(self) -> Value:
        """log(1 + eˣ)."""
        return IMPLEMENTATIONS[Operand.softplus](self)

    def softmax(self, axis: Axis = -1, **unknown: Never) -> Value:
        """Probabilities along `axis`."""
        return IMPLEMENTATIONS[Operand.softmax](self, axis, **unknown)

    def log_softmax(self, axis: Axis = -1, **unknown: Never) -> Value:
        """log(softmax(x)), accurate where the probability itself would round to 0."""
        return IMPLEMENTATIONS[Operand.log_softmax](self, axis, **unknown)

    def logsumexp(self, axis: Axis = None, keepdims: bool = False, **unknown: Never) -> Value:
        """log(sum(exp(x))), a smooth maximum."""
        return IMPLEMENTATIONS[Operand.logsumexp](self, axis, keepdims, **unknown)

    def conj(self) -> Self:
        """This same Value, since every Value is real."""
        return self

    @property
    def real(self) -> Self:
        """This same Value. xarray takes an object for an array only if it has this and `imag`."""
        return self

    @property
    def imag(self) -> Value:
        """Zeros, since every Value is real."""
        return hooks.call(np.where, False, self, 0)

    __abs__, conjugate = abs, conj
