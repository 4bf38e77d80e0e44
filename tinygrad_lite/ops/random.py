"""The library's one source of randomness."""

import functools

import numpy as np

from tinygrad_lite.ops.registry import declare


@functools.cache
def generator() -> "np.random.Generator":
    """The generator behind initial weights, shuffling and dropout. All threads share it."""
    return np.random.default_rng()  # made on first use: importing np.random is slow


def seed(n: int) -> None:
    """Make all of the library's random draws repeatable from here on."""
    generator().bit_generator.state = np.random.default_rng(n).bit_generator.state


# `uniform(shape=..., dtype=...)` draws from [0, 1). As a primitive, it draws afresh under `jit`.
uniform = declare("uniform", lambda shape, dtype: generator().random(shape, dtype), impure=True)
