from types import SimpleNamespace

import numpy as np

import tinygrad_lite as tg
from tinygrad_lite import Value, nn, optim
from tinygrad_lite.trees import flatten


def trainer(*middle, optimizer=optim.Adam):
    """A fresh 3-4-2 classifier with its training step, the same on every call."""
    tg.seed(0)
    model = nn.Sequential(nn.Linear(3, 4), nn.ReLU(), *middle, nn.Linear(4, 2))
    optimizer, loss_fn = optimizer(model.parameters(), lr=0.05), nn.CrossEntropyLoss()

    def step(x, y):
        optimizer.zero_grad()
        loss = loss_fn(model(x), y)
        loss.backward()
        optimizer.step()
        return loss

    return SimpleNamespace(model=model, optimizer=optimizer, loss_fn=loss_fn, step=step)


def batch(seed, rows=5):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(rows, 3)), rng.integers(2, size=rows)


def snapshot(run):
    grads = [None if p.grad is None else p.grad.copy() for p in run.model.parameters()]
    return run.model.state_dict(), grads, run.optimizer.state_dict()


def with_gradients(function):
    """`function`'s result, and its gradient for each float argument."""

    def both(*inputs):
        values = [Value(x) if x.dtype.kind == "f" else x for x in inputs]
        out = function(*values)
        if not getattr(out, "requires_grad", False):
            return out
        (out * np.linspace(1, 2, out.size, dtype=out.dtype).reshape(out.shape)).sum().backward()
        return out, [value.grad for value in values if isinstance(value, Value)]

    return both


def assert_same(found, expected, rounding=None):
    """The same nesting, types, shapes and dtypes, and the same numbers to rounding."""
    (found, structure), (expected, expected_structure) = flatten(found), flatten(expected)
    assert structure == expected_structure
    for got, wanted in zip(found, expected, strict=True):
        assert type(got) is type(wanted)
        if isinstance(got, tg.Value):
            assert (got.requires_grad, got.name) == (wanted.requires_grad, wanted.name)
            got, wanted = got.numpy(), wanted.numpy()
        if np.asarray(wanted).dtype.kind != "f":
            np.testing.assert_array_equal(got, wanted, strict=True)
            continue
        tolerance = 1000 * np.finfo(np.asarray(wanted).dtype).eps if rounding is None else rounding
        largest = np.max(np.abs(wanted), initial=1, where=np.isfinite(wanted))
        np.testing.assert_allclose(got, wanted, rtol=0, atol=tolerance * largest, strict=True)
