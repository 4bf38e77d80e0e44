import pytest

from tinygrad_lite.transforms import linear


@pytest.fixture
def as_if_large(monkeypatch):
    """Even a small Jacobian is batched, and goes by columns if it has fewer of those."""
    monkeypatch.setattr(linear, "FEW", 0)
    monkeypatch.setattr(linear, "FORWARD_COST", 0)


@pytest.fixture(params=["small", "large"])
def at_any_size(request):
    if request.param == "large":
        request.getfixturevalue("as_if_large")
