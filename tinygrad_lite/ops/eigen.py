"""Eigenvalues and eigenvectors of symmetric matrices, and singular values."""

from typing import Any, NamedTuple

import numpy as np

from tinygrad_lite.ops.linalg import SQUARE, onto_lower_triangle
from tinygrad_lite.ops.logic import require
from tinygrad_lite.ops.registry import declare
from tinygrad_lite.ops.sorting import share_ties
from tinygrad_lite.protocol.convert import Array
from tinygrad_lite.protocol.dispatch import implements

REPEATED = (
    "eigh: an eigenvalue is repeated, so its eigenvectors are arbitrary and have no derivative. "
    "Use only the eigenvalues (to first order), or np.linalg.solve, slogdet or cholesky instead."
)

# Just `x`, but with a NaN slope wherever `mask` is true.
without_slope = declare(
    "without_slope", lambda x, mask: x, lambda grad, out, x, mask: np.where(mask, np.nan, grad)
)


def _eigh(a: Array) -> Array:
    values, vectors = np.linalg.eigh(a)  # a primitive has one result: the values go on top
    return np.concatenate([values[..., None, :], vectors], axis=-2)


def _eigh_rule(grad: Array, out: Array, a: Array) -> Array:
    """V (diag(∂w) + Vᵀ∂V / gaps) Vᵀ, for eigenvalues w and eigenvectors V."""
    values, vectors = out[..., :1, :], out[..., 1:, :]
    values_grad, vectors_grad = grad[..., :1, :], grad[..., 1:, :]
    gaps = values - values.mT
    # Dividing by a gap that is mostly rounding error would give a plausible, wrong number.
    resolution = float(np.finfo(a.dtype).eps) ** 0.75 * abs(values).max(axis=-1, keepdims=True)
    tied = abs(gaps) <= resolution
    repeated = tied.sum(axis=-2, keepdims=True) > 1
    require(~repeated | (vectors_grad == 0), complaint=lambda: REPEATED)

    turning = np.where(tied, 0, vectors.mT @ vectors_grad / gaps)
    stretching = share_ties(without_slope(values_grad, repeated), values)
    return onto_lower_triangle((vectors * stretching + vectors @ turning) @ vectors.mT)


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


@implements(np.linalg.svdvals)
def _svdvals(x: Array) -> Any:
    # The symmetric matrix [[0, Xᵀ], [X, 0]] has eigenvalues ±σ.
    *batch, rows, columns = x.shape
    corner = np.pad(x, [*[(0, 0)] * len(batch), (columns, 0), (0, rows)])
    return abs(eigh(corner)[..., 0, : -min(rows, columns) - 1 : -1])
