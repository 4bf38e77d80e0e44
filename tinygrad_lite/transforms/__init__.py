"""Derivatives as functions, the backward pass on Values that lets them nest, and `vmap`."""

from tinygrad_lite.transforms.flattening import flatten
from tinygrad_lite.transforms.functions import grad, hessian, hvp, jacobian, jvp, value_and_grad
from tinygrad_lite.transforms.gradients import gradients
from tinygrad_lite.transforms.mapping import vmap

__all__ = [
    "flatten", "grad", "gradients", "hessian", "hvp", "jacobian", "jvp", "value_and_grad", "vmap",
]  # fmt: skip
