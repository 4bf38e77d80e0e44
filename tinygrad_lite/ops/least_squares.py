"""The pseudo-inverse, least squares, and the QR factorisation."""

from collections import namedtuple
from typing import Any

import numpy as np

from tinygrad_lite.core import Array, Operand, Primitive, implements, unwrapped
from tinygrad_lite.ops.arithmetic import as_float
from tinygrad_lite.ops.eigen import resolution, svd
from tinygrad_lite.ops.linalg import MATRIX, on_matrices, solve
from tinygrad_lite.ops.logic import require

QRResult = namedtuple("QRResult", ["Q", "R"])

# The pseudo-inverse jumps where the rank changes, and its rule cannot know whether the rank will.
DEFICIENT = (
    "pinv and lstsq have no derivative in a matrix that lacks full rank, or of which rcond drops a "
    "part. Remove the dependent columns, or add a ridge: "
    "np.linalg.solve(a.T @ a + ridge * np.eye(n), a.T @ b)."
)
RESIDUALS = (
    "lstsq: the matrix lacks full rank, which would change the shape of the residuals in compiled "
    "code. Write np.linalg.pinv(a) @ b."
)
DEPENDENT = (
    "qr has no derivative where a column depends on those before it, since Q is arbitrary there. "
    "Remove that column."
)


def _pinv_rule(grad: Array, out: Array, a: Array, rcond: float) -> Array:
    if a.size:
        values = svd(a)[1]
        least = np.maximum(resolution(values), rcond * values[..., :1])
        require(values > least, complaint=lambda: DEFICIENT)
    is_wide = a.shape[-2] < a.shape[-1]
    if is_wide:
        grad, out, a = grad.mT, out.mT, a.mT
    share = -out.mT @ (grad @ out.mT)  # as for an inverse
    if a.shape[-2] > a.shape[-1]:  # the columns can also turn out of their span
        share = share + (grad.mT - a @ (out @ grad.mT)) @ (out @ out.mT)
    return share.mT if is_wide else share


pinv = on_matrices("pinv", np.linalg.pinv, _pinv_rule, remedy=MATRIX)


@implements(np.linalg.pinv)
def _pinv(a: Array, rcond: float | None = None, *, rtol: float | None = 1e-15) -> Any:
    a = as_float(a, "pinv")
    if rtol is None:
        rtol = max(a.shape[-2:]) * float(np.finfo(a.dtype).eps)
    return pinv(a, rcond=float(rtol if rcond is None else rcond))


@implements(np.linalg.lstsq)
def _lstsq(a: Array, b: Array, rcond: float | None = None) -> Any:
    a, b = as_float(a, "lstsq"), as_float(b, "lstsq")
    if a.ndim != 2 or b.ndim not in (1, 2) or len(a) != len(b):
        raise np.linalg.LinAlgError(
            f"lstsq needs a matrix, and a vector or matrix with as many rows, but got shapes "
            f"{a.shape} and {b.shape}. For a single column, pass a[:, None]."
        )
    dtype, (rows, columns), eps = np.result_type(a, b), a.shape, float(np.finfo(float).eps)
    a, b = a.astype(np.float64), b.astype(np.float64)  # as NumPy does
    rcond = eps * max(rows, columns) if rcond is None else float(rcond)
    rcond = rcond if 0 < rcond < 1 else eps / 2  # as LAPACK does

    inverse, values = pinv(a, rcond=rcond), svd(a)[1]
    x = inverse @ b
    x = x + inverse @ (b - a @ x)  # wins back the digits that an explicit inverse loses
    rank = (values > rcond * values[:1]).sum(dtype=np.int32)
    squares = np.atleast_1d(((b - a @ x) ** 2).sum(0))
    if rows > columns and isinstance(unwrapped(rank), Operand):  # every call needs one shape
        require(rank == columns, complaint=lambda: RESIDUALS)
    elif rows <= columns or rank < columns:
        squares = squares[:0]
    return x.astype(dtype), squares.astype(dtype), rank, values.astype(dtype)


def _qr_rule(grad: Array, out: Array, a: Array, *saved: Array, output: int) -> Array:
    """From dA·R⁻¹ = dQ + Q·dR·R⁻¹, in which Qᵀ·dQ is antisymmetric and dR·R⁻¹ is triangular."""
    q, r = saved or qr(a)
    if a.size:
        pivots = abs(r.diagonal(0, -2, -1))[..., None]
        require(~(pivots <= resolution(r.mT)), complaint=lambda: DEPENDENT)
    below = np.tri(a.shape[-1], k=-1, dtype=bool)
    if output:
        middle = grad @ r.mT
        share = q @ np.where(below, middle.mT, middle)
    else:
        inside = q.mT @ grad
        share = q @ np.where(below, inside - inside.mT, 0)
        if a.shape[-2] > a.shape[-1]:  # the columns can also turn out of their span
            share = share + grad - q @ inside
    return solve(r, share.mT).mT


# For a matrix with no more columns than rows.
qr: Primitive = on_matrices(
    "qr", lambda a: tuple(np.linalg.qr(a)), _qr_rule, outputs=2, remedy=MATRIX
)


@implements(np.linalg.qr)
def _qr(a: Array, mode: str = "reduced") -> Any:
    is_wide = a.ndim > 1 and a.shape[-2] < a.shape[-1]
    q, r = qr(a[..., : a.shape[-2]] if is_wide else a)
    if mode not in ("reduced", "r") and not (mode == "complete" and q.shape == r.shape):
        raise TypeError(
            f"qr: mode={mode!r} has no derivative for shape {a.shape}; use 'reduced' or 'r'"
        )
    if is_wide:  # the leading square has settled Q
        r = np.concatenate([r, q.mT @ a[..., a.shape[-2] :]], -1)
    return r if mode == "r" else QRResult(q, r)
