"""PyTorch's spellings, each with what to write here."""

from collections.abc import Callable, Iterable
from typing import Any, NoReturn, TypeVar

Class = TypeVar("Class", bound=type)

KEYWORDS = {
    "dim": "axis=",
    "keepdim": "keepdims=",
    "unbiased": "ddof=",
    "gradient": "grad=",
    "retain_graph": "nothing: leave it out, since a graph lives as long as its output does",
    "create_graph": "tg.gradients(y, [x, w]), whose results can be differentiated again",
    "inputs": "tg.gradients(y, [x, w]), which returns the gradients of those alone",
}
FUNCTIONS = dict.fromkeys(["tensor", "Tensor", "from_numpy"], "tg.Value(data)")
FUNCTIONS["manual_seed"] = "tg.seed(n)"
TENSOR_METHODS = {
    "dim": ".ndim",
    "numel": ".size",
    "view": ".reshape",
    "permute": ".transpose",
    "unsqueeze": "np.expand_dims(v, axis)",
    "clamp": ".clip",
    "clone": ".copy()",
    "contiguous": "nothing, since any layout can be reshaped",
    "masked_fill": "np.where(mask, fill, v)",
    "pow": "v ** p",
    "t": ".T",
    "to": ".astype(dtype)",
    "float": ".astype(np.float32)",
    "double": ".astype(np.float64)",
    "long": ".astype(int)",
    "requires_grad_": "v.requires_grad = True",
}


def refuse_keywords(function: str, keywords: Iterable[str]) -> None:
    """Raise for keywords that `function` does not take, with our spelling if they are PyTorch's."""
    for keyword in keywords:
        if keyword in KEYWORDS:
            complaint = f"{keyword}= is PyTorch's spelling; write {KEYWORDS[keyword]}"
            raise TypeError(f"{function}: {complaint}") from None
        raise TypeError(f"{function} has no {keyword}=")


def refusing(spellings: dict[str, str]) -> Callable[[Class], Class]:
    """Give a class attributes that only say what to write, and that no editor offers.

    They are properties, because a `__getattr__` would slow every other attribute down.
    """

    def refusal(theirs: str) -> property:
        def refuse(self: object) -> NoReturn:
            raise AttributeError(f".{theirs} is PyTorch's spelling; write {spellings[theirs]}")

        return property(refuse)

    def decorate(kind: Any) -> Any:
        for theirs in spellings:
            setattr(kind, theirs, refusal(theirs))
        kind.__dir__ = lambda self: set(object.__dir__(self)) - set(spellings)
        return kind

    return decorate


def refuse_tensor(caller: str, item: object) -> None:
    if type(item).__module__.partition(".")[0] == "torch":
        raise TypeError(
            f"{caller}: this is a PyTorch tensor, whose graph only PyTorch can read. Compute it "
            "here instead, from tg.Value(tensor.detach().numpy())."
        )
