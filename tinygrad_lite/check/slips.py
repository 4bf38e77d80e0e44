"""What the wrong numbers alone say of a gradient. A cause takes the graph too: see causes.py."""

import itertools

import numpy as np

from tinygrad_lite.core import Array
from tinygrad_lite.core.shares import unbroadcast

NOT_SUMMED = "a broadcast is not summed: an input that was used many times gets the sum of its uses"
OVERWRITTEN = "repeated indices overwrite one another: add them up with np.add.at"


def mended_shape(claim: Array, shape: tuple[int, ...]) -> tuple[Array, str | None]:
    """A misshapen claim as it may have been meant, and its slip if the numbers then prove right."""
    if np.squeeze(claim).shape == tuple(n for n in shape if n != 1):
        slip = "the shapes differ only in axes of length 1: see to keepdims, or reshape"
        return claim.reshape(shape), slip
    if claim.T.shape == shape:
        return claim.T, "it is transposed"
    if stretches(shape, claim.shape):
        return unbroadcast(claim, shape), NOT_SUMMED
    return np.zeros(shape), None


def pattern_slip(claimed: Array, right: Array, ndim: int, rtol: float = 1e-4) -> str | None:
    """A slip that shapes the whole gradient, whose axes are the last `ndim`. NaN is unknown."""
    if not np.isfinite(claimed).all():
        return None
    if not claimed.any():
        return "it is 0 throughout, so every path is left out"
    factor = common_factor(claimed, right, rtol)
    if factor is not None and is_telling(factor, right, rtol):
        return f"it {factor_in_words(factor, rtol)}"
    is_square = ndim > 1 and claimed.shape[-1] == claimed.shape[-2]
    if is_square and same(claimed - claimed.swapaxes(-1, -2), claimed - right, rtol):
        return "it is transposed"
    rows = claimed.shape[: claimed.ndim - ndim]
    left_over = np.sort(claimed.reshape(*rows, -1)) - np.sort(right.reshape(*rows, -1))
    if abs(left_over).max() <= rtol * abs(claimed - right).max():
        return "the numbers are right, but in the wrong places"
    return None


def zeros_slip(claimed: Array, right: Array, rtol: float) -> str | None:
    """Is one row or column 0, and the rest right?"""
    for axis, word in enumerate(["row", "column"] if claimed.ndim == 2 else []):
        for at in np.flatnonzero(~claimed.any(axis=1 - axis) & right.any(axis=1 - axis))[:1]:
            if same(np.delete(claimed, at, axis), np.delete(right, at, axis), rtol):
                return f"{word} {at} is 0, and the rest is right"
    return None


def jacobian_slip(claimed: Array, right: Array, out_shape: tuple[int, ...]) -> str | None:
    """Does each input element get the gradient of just one of the outputs that use it?"""
    kept = claimed != 0
    if not ((kept.sum(axis=0) == 1) == right.any(axis=0)).all() or np.isnan(right).any():
        return None
    if len(claimed) == 1 or not same(claimed - right, right * kept - right, 1e-4):
        return None
    if np.count_nonzero(right) > len(right):  # the outputs mix elements, so are no copies of them
        return "each element gets the gradient of just one of the outputs that use it"
    uses = np.count_nonzero(right, axis=0)
    is_broadcast = stretches(uses.shape, out_shape) and (uses * uses.size == len(right)).all()
    return NOT_SUMMED if is_broadcast else OVERWRITTEN


def common_factor(claimed: Array, right: Array, rtol: float) -> float | None:
    """The constant that turns `right` into `claimed`, if there is one."""
    known = ~np.isnan(right)
    claimed, right = claimed[known], right[known]
    if not right.any():
        return None
    unit = right / abs(right).max()
    factor = float(claimed @ unit / (right @ unit))
    if not (1e-6 < abs(factor - 1) < np.inf and same((factor - 1) * right, claimed - right, rtol)):
        return None
    return 0.0 if abs(factor) <= rtol / 100 else factor


def is_telling(factor: float, right: Array, rtol: float) -> bool:
    """Any one number is some multiple of any other, so there only a round factor says much."""
    sizes = abs(right[np.nan_to_num(right) != 0])
    is_varied = np.unique(np.round(sizes / sizes.max(), 3)).size > 1
    return is_varied or factor == 0 or (_whole(factor, rtol) or 0) >= (1 if factor < 0 else 2)


def factor_in_words(factor: float, rtol: float) -> str:
    if factor == 0:
        return "is left out"
    words, whole = ["has the wrong sign"] if factor < 0 else [], _whole(factor, rtol)
    if whole and whole > 1:
        words.append(f"is {whole} times too {'large' if abs(factor) > 1 else 'small'}")
    elif not (whole and words):
        words.append(f"is off by a constant factor of {abs(factor):.6g}")
    return " and ".join(words)


def _whole(factor: float, rtol: float) -> int | None:
    times = max(abs(factor), 1 / abs(factor))
    return round(times) if abs(times - round(times)) <= min(rtol * times, 0.05) else None


def same(claimed: Array, right: Array, rtol: float) -> bool:
    gaps = np.where(np.isnan(right), 0, abs(claimed - right))
    return bool(gaps.max(initial=0) <= rtol * np.nan_to_num(abs(right)).max(initial=0))


def stretches(shape: tuple[int, ...], target: tuple[int, ...]) -> bool:
    pairs = itertools.zip_longest(reversed(shape), reversed(target), fillvalue=1)
    return len(shape) <= len(target) and all(length in (1, full) for length, full in pairs)
