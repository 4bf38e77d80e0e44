"""Derivatives as functions: give a function written in NumPy, get one for its derivative.

functions.py  grad, value_and_grad, jacobian, hessian, jvp and hvp
call.py       one recorded call of the user's function
linear.py     multiplying by its Jacobian, from either side
"""

from tinygrad_lite.transforms.functions import grad, hessian, hvp, jacobian, jvp, value_and_grad

__all__ = ["grad", "hessian", "hvp", "jacobian", "jvp", "value_and_grad"]
