"""The eigendecomposition of a symmetric matrix, and the singular value decomposition."""

from collections import namedtuple
from typing import Any

import numpy as np

from tinygrad_lite.core import Array, Primitive, implements
from tinygrad_lite.ops.linalg import MATRIX, SQUARE, on_matrices, onto_lower_triangle
from tinygrad_lite.ops.logic import require, unknown
from tinygrad_lite.ops.sorting import share_ties

EighResult = namedtuple("EighResult", ["eigenvalues", "eigenvectors"])
SVDResult = namedtuple("SVDResult", ["U", "S", "Vh"])

REPEATED = (
    "An eigenvalue or singular value is repeated, or a singular value is 0, so its vectors are "
    "arbitrary and have no derivative. Use only the values, to first order, or use "
    "np.linalg.solve, slogdet or cholesky instead."
)


def resolution(values: Array) -> Array:
    """Dividing by less than this, which is mostly rounding, would give a plausible wrong number."""
    return float(np.finfo(values.dtype).eps) ** 0.75 * abs(values).max(axis=-1, keepdims=True)


def _guarded(grad: Array, arbitrary: Array) -> Array:
    """The gradient of some vectors, once it is sure that no arbitrary one has been used."""
    require(~arbitrary | (grad == 0), complaint=lambda: REPEATED)
    return grad + unknown(grad, arbitrary, order=1)  # that it is 0 says nothing of its own slope


def _stretching(grad: Array, values: Array, u: Array, v: Array, arbitrary: Array) -> Array:
    """U·diag(∂w)·Vᵀ. Ties share evenly, which makes this the same for any choice of vectors."""
    grad = grad[..., None, :]
    return (u * share_ties(grad + unknown(grad, arbitrary, order=1), values)) @ v.mT


def _eigh_rule(grad: Array, out: Array, a: Array, *saved: Array, UPLO: str, output: int) -> Array:
    """V (diag(∂w) + Vᵀ∂V / gaps) Vᵀ, for eigenvalues w and eigenvectors V."""
    w, v = saved or eigh(a, UPLO=UPLO)
    w = w[..., None, :]
    gaps = w - w.mT
    tied = abs(gaps) <= resolution(w)
    arbitrary = tied.sum(axis=-2, keepdims=True) > 1
    if output:
        share = v @ np.where(tied, 0, v.mT @ _guarded(grad, arbitrary) / gaps) @ v.mT
    else:
        share = _stretching(grad, w, v, v, arbitrary)
    return onto_lower_triangle(share) if UPLO == "L" else onto_lower_triangle(share).mT


eigh: Primitive = on_matrices(
    "eigh", lambda a, UPLO: tuple(np.linalg.eigh(a, UPLO)), _eigh_rule, outputs=2, remedy=SQUARE
)


@implements(np.linalg.eigh)
def _values_and_vectors(a: Array, UPLO: str = "L") -> EighResult:
    if UPLO.upper() not in ("L", "U"):
        raise ValueError(f"eigh: UPLO is 'L' or 'U', the triangle to read, not {UPLO!r}")
    return EighResult(*eigh(a, UPLO=UPLO.upper()))


implements(np.linalg.eigvalsh)(lambda a, UPLO="L": _values_and_vectors(a, UPLO).eigenvalues)


def _svd_rule(grad: Array, out: Array, a: Array, *saved: Array, output: int) -> Array:
    u, s, vt = saved or svd(a)
    s, v = s[..., None, :], vt.mT
    gaps, lost = s - s.mT, s <= resolution(s)
    tied = abs(gaps) <= resolution(s)
    arbitrary = lost | (tied.sum(axis=-2, keepdims=True) > 1)
    if output == 1:
        return _stretching(grad, s, u * (s != 0), v, arbitrary)
    if output == 2:  # V is to the transposed matrix what U is to this one
        u, v, grad = v, u, grad.mT

    # The vectors can turn among themselves, and those on the longer side out of their span too.
    grad = _guarded(grad, arbitrary)
    inside = u.mT @ grad
    turning = inside - inside.mT
    turning = np.where(tied, 0, turning / gaps) + np.where(lost & lost.mT, 0, turning / (s + s.mT))
    share = (u @ turning / 2 + np.where(lost, 0, (grad - u @ inside) / s)) @ v.mT
    return share.mT if output == 2 else share


svd: Primitive = on_matrices(
    "svd", lambda a: tuple(np.linalg.svd(a, False)), _svd_rule, outputs=3, remedy=MATRIX
)
implements(np.linalg.svdvals)(lambda x: svd(x)[1])


@implements(np.linalg.svd)
def _factors(a: Array, full_matrices: bool = True, compute_uv: bool = True) -> Any:
    factors = SVDResult(*svd(a))
    if compute_uv and full_matrices and factors.U.shape != factors.Vh.shape:
        raise TypeError("svd: the extra vectors have no derivative; pass full_matrices=False")
    return factors if compute_uv else factors.S
