"""Solving, inverting and factoring. Each function takes a matrix or a stack of them."""

import functools
from collections import namedtuple
from typing import Any

import numpy as np

from tinygrad_lite.core import Array, Primitive, as_operand, implements
from tinygrad_lite.ops.masking import by_matrix
from tinygrad_lite.ops.registry import declare
from tinygrad_lite.ops.scans import prod

SlogdetResult = namedtuple("SlogdetResult", ["sign", "logabsdet"])

MATRIX = "The last two axes must hold a finite matrix."
SQUARE = "The last two axes must hold a square matrix."
INVERTIBLE = "The last two axes must hold a square matrix that has an inverse."

on_matrices = functools.partial(declare, masking=by_matrix)

inv = on_matrices(
    "inv", np.linalg.inv, lambda grad, out, a: -out.mT @ grad @ out.mT, remedy=INVERTIBLE
)
implements(np.linalg.inv)(lambda a: inv(a))

solve: Primitive = on_matrices(
    "solve",
    np.linalg.solve,
    lambda grad, out, a, b: -solve(a.mT, grad) @ out.mT,
    lambda grad, out, a, b: solve(a.mT, grad),
    remedy=f"{INVERTIBLE} The right side needs as many rows.",
)


@implements(np.linalg.solve)
def _solve(a: Array, b: Array) -> Any:
    b = as_operand(b, "solve")
    return solve(a, b[:, None])[..., 0] if b.ndim == 1 else solve(a, b)


@implements(np.linalg.matrix_power)
def _matrix_power(a: Array, n: int) -> Any:
    if a.ndim < 2 or a.shape[-2] != a.shape[-1]:
        raise np.linalg.LinAlgError(f"matrix_power of shape {a.shape}: {SQUARE}")
    if not n:
        return np.where(True, np.eye(a.shape[-1], dtype=a.dtype), a)
    result = a = inv(a) if n < 0 else a
    for digit in f"{abs(n):b}"[1:]:  # square and multiply
        result = result @ result @ a if digit == "1" else result @ result
    return result


def _cofactors(a: Array) -> Array:
    """det(A)·A⁻ᵀ, which exists even where the inverse does not."""
    stack, n = a.astype(np.float64), a.shape[-1]
    determinants = np.asarray(np.linalg.det(stack))
    regular = np.isfinite(determinants) & (abs(determinants) >= np.finfo(float).tiny)
    if regular.all():  # as nearly always. Picking them out would double the time of a small one.
        return (determinants[..., None, None] * np.linalg.inv(stack).mT).astype(a.dtype, copy=False)
    singular = ~regular & np.isfinite(stack).all(axis=(-2, -1))
    result = np.full(a.shape, np.nan)
    result[regular] = determinants[regular, None, None] * np.linalg.inv(stack[regular]).mT
    if singular.any():
        # The cofactors of a diagonal matrix are the products of its other elements.
        u, values, vt = np.linalg.svd(stack[singular])
        others = prod(np.where(np.eye(n), 1, values[:, None, :]))
        result[singular] = np.linalg.det(u @ vt)[:, None, None] * (u * others[:, None, :]) @ vt
    return result.astype(a.dtype)


def _cofactors_rule(grad: Array, out: Array, a: Array) -> Array:
    # A determinant is linear in each column, so its slope toward `grad` is a sum of determinants,
    # each with one column from `grad`. A formula with A⁻¹ would cancel to noise near singular.
    column = np.eye(a.shape[-1], dtype=bool)[:, None, :]
    each = cofactors(np.where(column, grad[..., None, :, :], a[..., None, :, :]))
    return np.where(column, 0, each).sum(axis=-3)


cofactors = on_matrices("cofactors", _cofactors, _cofactors_rule)
det = on_matrices(
    "det", np.linalg.det, lambda grad, out, a: grad[..., None, None] * cofactors(a), remedy=SQUARE
)
implements(np.linalg.det)(lambda a: det(a))


def _slogdet_rule(grad: Array, out: Array, a: Array, *saved: Array, output: int) -> Array:
    return grad[..., None, None] * (inv(a).mT if output else np.zeros_like(a))  # the sign is flat


slogdet = on_matrices(
    "slogdet", lambda a: tuple(np.linalg.slogdet(a)), _slogdet_rule, outputs=2, remedy=SQUARE
)
implements(np.linalg.slogdet)(lambda a: SlogdetResult(*slogdet(a)))


def _lower_half(a: Array) -> Array:
    """The lower triangle, with half of the diagonal."""
    weights = np.tri(a.shape[-1], dtype=a.dtype)
    np.fill_diagonal(weights, 0.5)
    return a * weights


def onto_lower_triangle(grad: Array) -> Array:
    """NumPy reads a symmetric matrix from below the diagonal, so each element there acts twice."""
    return _lower_half(grad + grad.mT)


def _inv_lower(a: Array) -> Array:
    """By halves, in an eighth of the work of `inv`. The recursion is log₂ n deep."""
    if a.shape[-1] <= 32:
        # Rows are swapped by size, which only in an upper triangle leaves its zeros as they are.
        return np.linalg.inv(a.mT).mT
    half, inverse = a.shape[-1] // 2, np.zeros_like(a)
    first = inverse[..., :half, :half] = _inv_lower(a[..., :half, :half])
    last = inverse[..., half:, half:] = _inv_lower(a[..., half:, half:])
    inverse[..., half:, :half] = -last @ (a[..., half:, :half] @ first)
    return inverse


# The inverse of the lower triangle, for which NumPy has no function.
inv_lower = on_matrices(
    "inv_lower",
    lambda a: _inv_lower(np.tril(a)),
    lambda grad, out, a: np.tril(-out.mT @ grad @ out.mT),
    symbol="inv",
)


def _cholesky_rule(grad: Array, out: Array, a: Array) -> Array:
    inverse = inv_lower(out)
    return onto_lower_triangle(inverse.mT @ _lower_half(out.mT @ grad) @ inverse)


cholesky = on_matrices(
    "cholesky",
    np.linalg.cholesky,
    _cholesky_rule,
    remedy="It must be square and positive definite; a small multiple of np.eye(n) added may help.",
)
implements(np.linalg.cholesky)(
    lambda a, *, upper=False: cholesky(a.mT).mT if upper else cholesky(a)
)
