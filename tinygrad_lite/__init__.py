"""A small reverse-mode autograd engine on NumPy that shows why a gradient has its value."""

import importlib
from typing import TYPE_CHECKING

from tinygrad_lite import nn, ops, optim
from tinygrad_lite.core import Value
from tinygrad_lite.ops.activations import (
    gelu,
    leaky_relu,
    log_softmax,
    logsumexp,
    relu,
    sigmoid,
    silu,
    softmax,
    softplus,
)
from tinygrad_lite.ops.creation import array, ones, zeros
from tinygrad_lite.ops.custom import primitive
from tinygrad_lite.ops.random import seed
from tinygrad_lite.recording import no_grad
from tinygrad_lite.spellings import FUNCTIONS

__version__ = "0.2.0.dev0"

# The tools on top of the engine load on first use, which keeps the import as quick as NumPy's.
_TOOLS = {
    "render": ["draw", "explain"],
    "check": ["GradcheckError", "compare_gradients", "gradcheck", "trace_nan"],
    "compiler": ["JitError", "jit"],
    "training": ["batches", "fit", "load", "plot_decision_boundary", "save", "split"],
    "transforms": [
        "flatten", "grad", "gradients", "hessian", "hvp", "jacobian", "jvp", "value_and_grad",
        "vmap",
    ],
}  # fmt: skip

if TYPE_CHECKING:
    from tinygrad_lite.check import GradcheckError, compare_gradients, gradcheck, trace_nan
    from tinygrad_lite.compiler import JitError, jit
    from tinygrad_lite.render import draw, explain
    from tinygrad_lite.training import batches, fit, load, plot_decision_boundary, save, split
    from tinygrad_lite.transforms import (
        flatten,
        grad,
        gradients,
        hessian,
        hvp,
        jacobian,
        jvp,
        value_and_grad,
        vmap,
    )

__all__ = [
    "GradcheckError", "JitError", "Value", "array", "batches", "compare_gradients", "draw",
    "explain", "fit", "flatten", "gelu", "grad", "gradcheck", "gradients", "hessian", "hvp",
    "jacobian", "jit", "jvp", "leaky_relu", "load", "log_softmax", "logsumexp", "nn", "no_grad",
    "ones", "ops", "optim", "plot_decision_boundary", "primitive", "relu", "save", "seed",
    "sigmoid", "silu", "softmax", "softplus", "split", "trace_nan", "value_and_grad", "vmap",
    "zeros",
]  # fmt: skip


if not TYPE_CHECKING:  # or a type checker would accept any name

    def __getattr__(name):
        for module, names in _TOOLS.items():
            if name in names:
                globals()[name] = getattr(importlib.import_module(f"{__name__}.{module}"), name)
                return globals()[name]
        if name in FUNCTIONS:
            raise AttributeError(f"tg.{name} is PyTorch's spelling; write {FUNCTIONS[name]}")
        raise AttributeError(
            f"tinygrad_lite has no {name!r}. NumPy's own functions, such as np.exp, work on Values."
        )


def __dir__() -> list[str]:
    return __all__
