"""What a mapped function computes on in place of one example's array."""

from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from tinygrad_lite.core import Array, Operand, current
from tinygrad_lite.core.graph import holds_nan
from tinygrad_lite.ops.views import scopes


def _refusal(what: str, remedy: str) -> Callable[..., NoReturn]:
    def refuse(self: "Batched", *args: Any, **kwargs: Any) -> NoReturn:
        raise self.tracer.refusal(
            f"{what} needs one example's numbers, but the function runs once for all. {remedy}"
        )

    return refuse


class Batched(Operand):
    """Has the shape of one example, and holds all of them along the first axis of `examples`.

    Those may be stand-ins in turn, of `jit` or of an outer `vmap`.
    """

    __slots__ = ("dtype", "examples", "shape", "tracer")
    shape: tuple[int, ...]

    def __init__(self, tracer: Any, examples: Array) -> None:
        self.tracer, self.examples = tracer, examples
        self.shape, self.dtype = examples.shape[1:], examples.dtype

    @property
    def size(self) -> int:
        return int(self.examples.size // self.tracer.size)

    def _holds_nan(self) -> bool:
        return holds_nan(self.examples)

    __bool__ = _refusal(
        "`if`, `while`, max(), min() or bool()",
        "Choose with np.where or np.maximum, and loop a fixed number of times.",
    )
    __index__ = __int__ = _refusal(
        "int(), or use as an index or a size,",
        "Index a Value, as in tg.array(table)[i]. Pass a size with in_axes=None.",
    )
    __array__ = __float__ = __round__ = __format__ = __reduce_ex__ = item = tolist = _refusal(
        "printing, float(), .item(), .numpy(), .data, np.asarray, an unsupported function, or "
        "indexing or filling a plain array",
        "Return it and look at it outside. Build and index arrays with tg.array, fill tg.zeros, "
        "and wrap other code in tg.primitive, which is looped.",
    )

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        kwargs.pop("order", None)  # one example has no layout of its own
        return super().__array_ufunc__(ufunc, method, *args, **kwargs)

    def __setitem__(self, *ignored: Any) -> NoReturn:
        raise self.tracer.refusal(
            "this array cannot change in place. Take `x = tg.array(x)` first."
        )


def _only_inside(method: Callable[..., Any]) -> Callable[..., Any]:
    """With no interpreter to catch it, an operation would dispatch to itself for ever."""

    def checked(self: Batched, *args: Any, **kwargs: Any) -> Any:
        if current() is not self.tracer and self.tracer not in scopes():
            raise self.tracer.refusal(
                "a batched array outlived its call, or went to another thread. Return it, in "
                "place of storing it in a list, an attribute or a global."
            )
        return method(self, *args, **kwargs)

    return checked


for _name, _method in vars(Operand).items():
    if _name.startswith("__") and callable(_method) and _name != "__hash__":
        setattr(Batched, _name, _only_inside(getattr(Batched, _name)))
