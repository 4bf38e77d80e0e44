"""Derivatives as functions, and the backward pass on Values that lets them nest."""

from tinygrad_lite.transforms.flattening import flatten
from tinygrad_lite.transforms.functions import grad, hessian, hvp, jacobian, jvp, value_and_grad
from tinygrad_lite.transforms.gradients import gradients

__all__ = ["flatten", "grad", "gradients", "hessian", "hvp", "jacobian", "jvp", "value_and_grad"]
