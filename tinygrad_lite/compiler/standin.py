"""What a traced function gets in place of an array or a number."""

from __future__ import annotations

import sys
from collections.abc import Callable
from operator import attrgetter
from typing import Any, NoReturn

import numpy as np

from tinygrad_lite.compiler.program import JitError, Variable
from tinygrad_lite.core import Array, Operand, Value
from tinygrad_lite.core.convert import PYTHON_NUMBERS
from tinygrad_lite.trees import flatten, unflatten

_BRANCH = (
    "Choose with np.where in place of `if`, or np.maximum in place of max(), and loop a fixed "
    "number of times."
)
_INDEX = (
    "Index a Value, as in tg.Value(table, requires_grad=False)[y], or pass the table as an "
    "argument. For a size or a count, pass a Python int."
)
_FILL = "To build an array, use tg.array or fill tg.zeros."
_LOOK = (
    "Return it and look at it outside. Inside, keep to the supported NumPy functions, and update "
    "weights with an optimiser or `p.data = p.detach() - lr * p.grad`."
)


def _refusal(what: str, remedy: str) -> Callable[..., NoReturn]:
    def refuse(self: StandIn, *args: Any, **kwargs: Any) -> NoReturn:
        raise self.tracer.refusal(
            f"{what} would freeze numbers that change from call to call (they come from an "
            f"argument, a Value or a random draw). {remedy}"
        )

    return refuse


class StandIn(Operand):
    """Acts as the plain array or number in `sample`, but never gives its numbers away."""

    __slots__ = ("node", "sample", "tracer")

    def __init__(self, tracer: Any, node: Variable, sample: Array) -> None:
        self.tracer, self.node, self.sample = tracer, node, sample

    # Getters in C, which the profile hook does not hear of. With this `__class__`,
    # `isinstance(x, np.ndarray)` takes the eager branch.
    __class__: Any = property(attrgetter("node.kind"))
    shape: Any = property(attrgetter("node.shape"))
    dtype: Any = property(attrgetter("node.dtype"))
    size: Any = property(attrgetter("node.size"))

    __bool__ = _refusal("`if`, `while`, max(), min() or bool()", _BRANCH)
    __index__ = __int__ = _refusal("int(), or use as an index or a size,", _INDEX)
    __float__ = __round__ = _refusal(
        "float(), round(), a math function or storing into a plain array", f"{_LOOK} {_FILL}"
    )
    __hash__ = _refusal("use as a key, or in a set,", "Pass a Python int or a string.")
    __format__ = __repr__ = _refusal("printing or formatting", _LOOK)
    __reduce_ex__ = _refusal("copying or pickling", "Write x.copy().")
    item = tolist = tobytes = _refusal(".item() or .tolist()", _LOOK)
    __array__ = _refusal(
        ".item(), .numpy(), .data, np.asarray, an unsupported NumPy function or indexing a plain "
        "array",
        f"{_LOOK} {_INDEX} {_FILL}",
    )

    def __getattr__(self, name: str) -> NoReturn:
        if not name.startswith("_") and hasattr(self.node.kind, name):
            raise self.tracer.refusal(f".{name} of an array or number cannot be traced. {_LOOK}")
        raise AttributeError(f"{self.node.kind.__name__!r} object has no attribute {name!r}")

    def __setitem__(self, *ignored: Any) -> NoReturn:
        raise self.tracer.refusal(
            "a plain array cannot be changed in place. Write `x = x + u` for `x += u`, or work "
            "on a copy that is a Value: `x = tg.array(x)`."
        )

    def _is_assumed(self) -> bool:
        """May the trace go on as if this truth value always held? See `Tracer.assume`."""
        return bool(self.tracer.assume(self))

    def _has_aliases(self) -> bool:
        if self.shape:
            self.__setitem__()
        return False

    def __invert__(self) -> Any:
        return -1 - self if self.node.weak else np.invert(self)  # to Python, ~True is -2

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        """Eager code would call NumPy's own function, which may widen where ours does not."""
        if function in (np.array, np.zeros, np.ones, np.empty):  # with `like=` a plain array
            return function(*args, **kwargs)
        result = super().__array_function__(function, types, args, kwargs)
        leaves, structure = flatten((args, kwargs))
        if type(result) is not StandIn or any(isinstance(leaf, Value) for leaf in leaves):
            return result
        samples = [leaf.sample if type(leaf) is StandIn else leaf for leaf in leaves]
        args, kwargs = unflatten(structure, samples)
        dtype = np.result_type(function(*args, **kwargs))
        if result.dtype != dtype:
            wide = [leaf.astype(dtype) if type(leaf) is StandIn else leaf for leaf in leaves]
            result = super().__array_function__(function, types, *unflatten(structure, wide))
        return result.astype(dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        if all(arg.__class__ in PYTHON_NUMBERS for arg in args):
            # Unlike an operator, a ufunc turns Python numbers into NumPy's.
            args = tuple(arg.astype(arg.dtype) if arg is self else arg for arg in args)
        return super().__array_ufunc__(ufunc, method, *args, **kwargs)


def unwatched(function: Callable[..., Any], *args: Any) -> Any:
    """Call it with the profile hook off."""
    hook = sys.getprofile()
    if hook is None:
        return function(*args)
    sys.setprofile(None)
    try:
        return function(*args)
    finally:
        sys.setprofile(hook)


_PLAIN = {StandIn, np.ndarray, np.float32, np.float64, np.bool_, *PYTHON_NUMBERS}


def _only_while_tracing(method: Callable[..., Any]) -> Callable[..., Any]:
    def checked(self: StandIn, *args: Any, **kwargs: Any) -> Any:
        self.tracer.require_active()
        if not kwargs and len(args) == 1 and type(args[0]) in _PLAIN:
            return unwatched(method, self, *args)  # no user's code runs, and the hook is slow
        return method(self, *args, **kwargs)

    return checked


# With no tracer to catch it, an operation on a stand-in would dispatch to itself for ever.
for _name, _method in list(vars(Operand).items()):
    if _name.startswith("__") and callable(_method) and _name != "__hash__":
        setattr(StandIn, _name, _only_while_tracing(getattr(StandIn, _name)))


def escaped() -> JitError:
    return JitError(
        "jit: a traced array outlived its call, or went to another thread. A compiled function "
        "cannot store results in attributes, lists or globals: return them."
    )
