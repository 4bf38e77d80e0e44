"""Errors that say what to write instead: of PyTorch's spellings, and of inputs NumPy rejects."""

from typing import Any, NoReturn

import numpy as np

BACKWARD_KEYWORDS = {
    "gradient": "write grad=",
    "retain_graph": "leave it out, since a graph lives as long as its output does",
    "create_graph": "write tg.gradients(y, [x, w]), whose results can be differentiated again",
    "inputs": "write tg.gradients(y, [x, w]), which returns the gradients of those alone",
}


def restated(error: Exception, name: str, args: tuple[Any, ...], remedy: str) -> Exception:
    """NumPy's complaint, with the operation, the shapes of its inputs and the remedy."""
    shown = " and ".join(f"{np.result_type(arg)} {np.shape(arg)}" for arg in args[:4])
    kinds = (np.linalg.LinAlgError, np.exceptions.AxisError, ValueError, IndexError, TypeError)
    kind = next(kind for kind in kinds if isinstance(error, kind))  # callers catch by kind
    return kind(f"{name} of {shown}: {str(error).strip(' .')}. {remedy}")


def refuse_backward_keywords(kwargs: dict[str, Any]) -> NoReturn:
    complaints = [
        f"{name}= is PyTorch's; {BACKWARD_KEYWORDS[name]}"
        if name in BACKWARD_KEYWORDS
        else f"there is no {name}=; the one argument is grad="
        for name in kwargs
    ]
    raise TypeError(f"backward: {'. '.join(complaints)}")


def _pytorch_spelling(name: str, ours: str) -> property:
    # Properties, because a `__getattr__` would slow every attribute of every Value.
    def refuse(self: object) -> NoReturn:
        raise AttributeError(f".{name} is PyTorch's spelling; write {ours}")

    return property(refuse)


class PyTorchSpellings:
    """Attributes that only tell their spelling here."""

    __slots__ = ()

    dim = _pytorch_spelling("dim()", ".ndim")
    numel = _pytorch_spelling("numel()", ".size")
    view = _pytorch_spelling("view", ".reshape")
    permute = _pytorch_spelling("permute", ".transpose")
    unsqueeze = _pytorch_spelling("unsqueeze", "np.expand_dims(v, axis)")
    clamp = _pytorch_spelling("clamp", ".clip")
    clone = _pytorch_spelling("clone()", ".copy()")
    contiguous = _pytorch_spelling("contiguous()", "nothing, since any layout can be reshaped")
    masked_fill = _pytorch_spelling("masked_fill", "np.where(mask, fill, v)")
    pow = _pytorch_spelling("pow", "v ** p")
    t = _pytorch_spelling("t()", ".T")
    to = _pytorch_spelling("to", ".astype(dtype)")
    float = _pytorch_spelling("float()", ".astype(np.float32)")
    double = _pytorch_spelling("double()", ".astype(np.float64)")
    long = _pytorch_spelling("long()", ".astype(int)")
    requires_grad_ = _pytorch_spelling("requires_grad_()", "v.requires_grad = True")
