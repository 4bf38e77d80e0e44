"""Python's operators and NumPy's methods, for anything that stands in for an array."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from tinygrad_lite.protocol.dispatch import IMPLEMENTATIONS, call_numpy, dispatch
from tinygrad_lite.protocol.refusals import PyTorchSpellings

if TYPE_CHECKING:
    from tinygrad_lite.core.value import Value

    Operator = Callable[[Any, Any], Value]


def _method(function: Any) -> Callable[..., Value]:
    def method(*args: Any, **kwargs: Any) -> Any:
        return dispatch(function, args, kwargs)

    return method


def _operator(ufunc: np.ufunc) -> Operator:
    def method(self: Operand, other: Any) -> Any:
        if other is None or getattr(other, "__array_ufunc__", True) is None:
            return NotImplemented
        return IMPLEMENTATIONS[ufunc](self, other)

    return method


def _equality(ufunc: np.ufunc) -> Any:
    compare = _operator(ufunc)  # text is simply unequal, as in `if start == "auto"`
    return lambda self, other: NotImplemented if isinstance(other, str) else compare(self, other)


def _operators(ufunc: np.ufunc, sign: str) -> tuple[Operator, Operator, Operator]:
    """The three methods behind `v + u`, `2 + v` and `v += u`."""

    def reflected(self: Operand, other: Any) -> Any:
        return IMPLEMENTATIONS[ufunc](other, self)

    def augmented(self: Operand, other: Any) -> Any:
        if self._has_aliases():
            raise TypeError(
                f"`{sign}=` would not change this Value in place, as NumPy code or a training loop "
                f"expects. Write `v = v {sign} u` for a new Value, or `p.data -= step` to update "
                "a parameter."
            )
        return NotImplemented  # Python then rebinds the name to `self + other`

    return _operator(ufunc), reflected, augmented


class Operand(PyTorchSpellings):
    """The base of `Value`, and of the stand-ins that `jit` traces with."""

    __slots__ = ()
    __hash__ = object.__hash__  # `==` is elementwise, so sets and dicts go by identity
    __pandas_priority__ = 5000  # `series * v` is ours to compute

    if TYPE_CHECKING:

        @property
        def shape(self) -> tuple[int, ...]: ...

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def _has_aliases(self) -> bool:
        """Would someone expect `self += x` to change this object, not only rebind a name?"""
        return self.shape != ()

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return dispatch(function, args, kwargs)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        if method == "at" and isinstance(args[0], Operand):
            args[0][args[1]] = None  # `np.add.at` is an assignment, and is refused as one
        if method != "__call__":
            return dispatch(getattr(ufunc, method), args, kwargs)
        if not kwargs:
            return dispatch(ufunc, args, kwargs)
        why = f"does not support {'=, '.join(kwargs)}= with a tracked Value"
        if "out" in kwargs:
            why += " (for `array += v`, write `array = array + v`)"
        return call_numpy(ufunc, args, kwargs, why)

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
    __eq__, __ne__ = _equality(np.equal), _equality(np.not_equal)
    __neg__, __pos__ = _method(np.negative), _method(np.positive)
    __abs__, __invert__ = _method(np.absolute), _method(np.invert)

    def __divmod__(self, other: Any) -> tuple[Value, Value]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple[Value, Value]:
        return other // self, other % self

    def __getitem__(self, key: Any) -> Value:
        element: Value = IMPLEMENTATIONS["index"](self, key)
        return element

    def __setitem__(self, key: Any, new: Any) -> NoReturn:
        raise TypeError(
            "`v[i] = u` would change a Value that a graph may hold. Build a new one with np.where, "
            "np.stack or np.concatenate, or change a leaf's numbers with `v.data[i] = c`."
        )

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a scalar Value has no length and cannot be iterated; use it as it is")
        return self.shape[0]

    def __iter__(self) -> Iterator[Value]:
        return map(self.__getitem__, range(len(self)))

    def reshape(self, *shape: Any, **kwargs: Any) -> Value:
        lengths = shape[0] if len(shape) == 1 else shape
        reshaped: Value = dispatch(np.reshape, (self, lengths), kwargs)
        return reshaped

    def transpose(self, *axes: Any) -> Value:
        if len(axes) == 2 and (self.ndim != 2 or axes in ((0, 1), (0, -1), (-2, 1), (-2, -1))):
            raise TypeError(
                f"transpose{axes} is PyTorch's way to swap two axes; NumPy's lists all the axes in "
                f"their new order. Write .T or .swapaxes{axes}."
            )
        order = axes[0] if len(axes) == 1 else axes or None
        transposed: Value = IMPLEMENTATIONS[np.transpose](self, order)
        return transposed

    @property
    def T(self) -> Value:
        return self.transpose()

    @property
    def mT(self) -> Value:
        return self.swapaxes(-1, -2)

    abs, exp, log, sqrt = _method(np.absolute), _method(np.exp), _method(np.log), _method(np.sqrt)
    sin, cos, tan, tanh = _method(np.sin), _method(np.cos), _method(np.tan), _method(np.tanh)
    sum, mean, max, min = _method(np.sum), _method(np.mean), _method(np.max), _method(np.min)
    prod, var, std = _method(np.prod), _method(np.var), _method(np.std)
    cumsum, cumprod = _method(np.cumsum), _method(np.cumprod)
    argmax, argmin, argsort = _method(np.argmax), _method(np.argmin), _method(np.argsort)
    all, any, clip, round = _method(np.all), _method(np.any), _method(np.clip), _method(np.round)
    ravel, flatten, squeeze = _method(np.ravel), _method(np.ravel), _method(np.squeeze)
    swapaxes, repeat, take = _method(np.swapaxes), _method(np.repeat), _method(np.take)
    dot, diagonal, trace = _method(np.dot), _method(np.diagonal), _method(np.trace)
    astype, copy = _method(np.astype), _method(np.copy)
    sigmoid, relu, leaky_relu = _method("sigmoid"), _method("relu"), _method("leaky_relu")
    silu, gelu, softplus = _method("silu"), _method("gelu"), _method("softplus")
    softmax, log_softmax = _method("softmax"), _method("log_softmax")
    logsumexp = _method("logsumexp")
