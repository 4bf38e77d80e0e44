import functools

import pytest

import tinygrad_lite as tg


@pytest.fixture(params=["numpy", "numba"])
def jit(request):
    """`tg.jit` with each back end in turn."""
    return functools.partial(tg.jit, backend=request.param)
