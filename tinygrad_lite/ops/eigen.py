"""The eigendecomposition of a symmetric matrix, and the singular value decomposition.

A primitive has one result, so each of these stacks its row of values on top of its vectors.
"""

from typing import Any, NamedTuple

import numpy as np

from tinygrad_lite.ops.linalg import SQUARE, onto_lower_triangle
from tinygrad_lite.ops.logic import require
from tinygrad_lite.ops.registry import declare
from tinygrad_lite.ops.sorting import share_ties
from tinygrad_lite.protocol.convert import Array
from tinygrad_lite.protocol.dispatch import implements

REPEATED = (
    "An eigenvalue or singular value is repeated, or a singular value is 0, so its vectors are "
    "arbitrary and have no derivative. Use only the values, to first order, or use "
    "np.linalg.solve, slogdet or cholesky instead."
)

# Just `x`, but with a NaN slope wherever `mask` is true.
without_slope = declare(
    "without_slope", lambda x, mask: x, lambda grad, out, x, mask: np.where(mask, np.nan, grad)
)


def _resolution(values: Array) -> Array:
    """Dividing by less than this, which is mostly rounding, would give a plausible wrong number."""
    return float(np.finfo(values.dtype).eps) ** 0.75 * abs(values).max(axis=-1, keepdims=True)


def _guarded(grad: Array, arbitrary: Array) -> Array:
    """`grad`, once it is sure that no arbitrary vector has been used."""
    require(~arbitrary | (grad[..., 1:, :] == 0), complaint=lambda: REPEATED)
    return without_slope(grad, arbitrary)  # that it is 0 here says nothing of a higher derivative


def _eigh(a: Array) -> Array:
    values, vectors = np.linalg.eigh(a)
    return np.concatenate([values[..., None, :], vectors], axis=-2)


def _eigh_rule(grad: Array, out: Array, a: Array) -> Array:
    """V (diag(∂w) + Vᵀ∂V / gaps) Vᵀ, for eigenvalues w and eigenvectors V."""
    w, v = out[..., :1, :], out[..., 1:, :]
    gaps = w - w.mT
    tied = abs(gaps) <= _resolution(w)
    grad = _guarded(grad, tied.sum(axis=-2, keepdims=True) > 1)
    stretching = share_ties(grad[..., :1, :], w)
    turning = np.where(tied, 0, v.mT @ grad[..., 1:, :] / gaps)
    return onto_lower_triangle((v * stretching + v @ turning) @ v.mT)


eigh = declare("eigh", _eigh, _eigh_rule, remedy=SQUARE)


class EighResult(NamedTuple):
    eigenvalues: Any
    eigenvectors: Any


@implements(np.linalg.eigh)
def _values_and_vectors(a: Array, UPLO: str = "L") -> EighResult:
    if UPLO.upper() not in ("L", "U"):
        raise ValueError(f"eigh: UPLO is 'L' or 'U', the triangle to read, not {UPLO!r}")
    both = eigh(a if UPLO.upper() == "L" else a.mT)
    return EighResult(both[..., 0, :], both[..., 1:, :])


implements(np.linalg.eigvalsh)(lambda a, UPLO="L": _values_and_vectors(a, UPLO).eigenvalues)


def _svd(a: Array) -> Array:
    u, s, vt = np.linalg.svd(a, full_matrices=False)
    return np.concatenate([s[..., None, :], u, vt.mT], axis=-2)


def _unstacked(stacked: Array, a: Array) -> list[Array]:
    return np.split(stacked, [1, 1 + a.shape[-2]], -2)


def _svd_rule(grad: Array, out: Array, a: Array) -> Array:
    s, u, v = _unstacked(out, a)
    gaps, lost = s - s.mT, s <= _resolution(s)
    tied = abs(gaps) <= _resolution(s)
    grad = _guarded(grad, lost | (tied.sum(axis=-2, keepdims=True) > 1))
    s_grad, u_grad, v_grad = _unstacked(grad, a)
    stretching = share_ties(s_grad, s) * (s != 0)

    # The vectors can turn among themselves, and those on the longer side out of their span too.
    left, right = u.mT @ u_grad, v.mT @ v_grad
    together = np.where(tied, 0, (left - left.mT + right - right.mT) / gaps)
    opposed = np.where(lost & lost.mT, 0, (left - left.mT - right + right.mT) / (s + s.mT))
    u_out, v_out = (np.where(lost, 0, x / s) for x in (u_grad - u @ left, v_grad - v @ right))
    return (u * stretching + u @ (together + opposed) / 2 + u_out) @ v.mT + u @ v_out.mT


svd = declare("svd", _svd, _svd_rule, remedy="The last two axes must hold a finite matrix.")
implements(np.linalg.svdvals)(lambda x: svd(x)[..., 0, :])


class SVDResult(NamedTuple):
    U: Any
    S: Any
    Vh: Any


@implements(np.linalg.svd)
def _factors(a: Array, full_matrices: bool = True, compute_uv: bool = True) -> Any:
    s, u, v = _unstacked(svd(a), a)
    if compute_uv and full_matrices and u.shape != v.shape:
        raise TypeError("svd: the extra vectors have no derivative; pass full_matrices=False")
    return SVDResult(u, s[..., 0, :], v.mT) if compute_uv else s[..., 0, :]
