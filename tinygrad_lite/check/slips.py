"""The usual mistakes in a gradient, told from the wrong numbers and the right ones."""

import itertools

import numpy as np

from tinygrad_lite.protocol.convert import Array

NOT_SUMMED = "a broadcast is not summed: an input that was used many times gets the sum of its uses"
OVERWRITTEN = "repeated indices overwrite one another: add them up with np.add.at"


def shape_slip(given: tuple[int, ...], shape: tuple[int, ...]) -> str | None:
    if [n for n in given if n != 1] == [n for n in shape if n != 1]:
        return "the shapes differ only in axes of length 1: see to keepdims, or reshape"
    if len(shape) > 1 and sorted(given) == sorted(shape):
        return "it is transposed"
    return NOT_SUMMED if stretches(shape, given) else None


def pattern_slip(claimed: Array, right: Array, ndim: int, rtol: float = 1e-4) -> str | None:
    """A slip that shapes the whole gradient, whose axes are the last `ndim`. NaN is unknown."""
    if not np.isfinite(claimed).all():
        return None
    if not claimed.any():
        return "it is 0 throughout, so every path is left out"
    if factor := factor_slip(claimed, right, rtol):
        return f"it {factor}"
    is_square = ndim > 1 and claimed.shape[-1] == claimed.shape[-2]
    if is_square and same(claimed.swapaxes(-1, -2), right, rtol):
        return "it is transposed"
    rows = claimed.shape[: claimed.ndim - ndim]
    claimed, right = (np.sort(numbers.reshape(*rows, -1)) for numbers in (claimed, right))
    if same(claimed, right, rtol) and not np.isnan(right).any():
        return "the numbers are right, but in the wrong places"
    return None


def jacobian_slip(claimed: Array, right: Array, out_shape: tuple[int, ...]) -> str | None:
    """Does each input element get the gradient of just one of the outputs that use it?"""
    kept = claimed != 0
    if not ((kept.sum(axis=0) == 1) == right.any(axis=0)).all() or np.isnan(right).any():
        return None
    if len(claimed) == 1 or not same(claimed, right * kept, 1e-4):
        return None
    uses = np.count_nonzero(right, axis=0)
    is_broadcast = stretches(uses.shape, out_shape) and (uses * uses.size == len(right)).all()
    return NOT_SUMMED if is_broadcast else OVERWRITTEN


def factor_slip(claimed: Array, right: Array, rtol: float) -> str | None:
    """Words for the constant that turns `right` into `claimed`, if there is one."""
    known = ~np.isnan(right)
    claimed, right = claimed[known], right[known]
    if not right.any():
        return None
    unit = right / abs(right).max()
    factor = float(claimed @ unit / (right @ unit))
    if not np.isfinite(factor) or not same(factor * right - right, claimed - right, rtol):
        return None
    if abs(factor) <= rtol / 100:
        return "is left out"
    times, how = (abs(factor), "large") if abs(factor) > 1 else (1 / abs(factor), "small")
    words = ["has the wrong sign"] if factor < 0 else []
    whole = round(times) if abs(times - round(times)) <= min(rtol * times, 0.05) else None
    count = next((n for n in range(3, 1001) if abs(times - n / (n - 1)) < 1e-7), None)
    if whole == 2:
        words.append(f"is 2 times too {how}: see to the 2 in the derivative of a square")
    elif whole and whole > 2:
        words.append(f"is {whole} times too {how}: a sum against a mean over {whole} elements")
    elif count:
        words.append(f"is {count}/{count - 1} times too {how}: N against N - 1, as in a variance")
    elif not (whole and words):
        if np.unique(np.round(abs(unit[unit != 0]), 3)).size < 2:
            return None  # any one number is some multiple of any other
        words.append(f"is off by a constant factor of {abs(factor):.6g}")
    return " and ".join(words)


def same(claimed: Array, right: Array, rtol: float) -> bool:
    gaps = np.where(np.isnan(right), 0, abs(claimed - right))
    return bool(gaps.max() <= rtol * np.nan_to_num(abs(right)).max())


def stretches(shape: tuple[int, ...], target: tuple[int, ...]) -> bool:
    pairs = itertools.zip_longest(reversed(shape), reversed(target), fillvalue=1)
    return len(shape) <= len(target) and all(length in (1, full) for length, full in pairs)
