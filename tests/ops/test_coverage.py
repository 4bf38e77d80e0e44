"""All of NumPy's public functions: each keeps the graph, has no derivative, or raises."""

import inspect
import itertools
import re
import warnings

import numpy as np
import pytest
import scipy.special

from tests.ops.test_numpy_page import name_of
from tests.recipes import LINES
from tinygrad_lite import Value
from tinygrad_lite.core.dispatch import IMPLEMENTATIONS
from tinygrad_lite.ops.unsupported import qualified_name

MODULES = [np, np.linalg, np.fft, np.emath, np.lib.stride_tricks, np.polynomial.polynomial]
DISPATCHING = (np.ufunc, type(np.sum))
FUNCTIONS = {
    function: None
    for module in [*MODULES, scipy.special]
    for function in (getattr(module, name) for name in dir(module) if name[0] != "_")
    if isinstance(function, DISPATCHING)
}
UFUNC_METHODS = [
    getattr(ufunc, method)
    for ufunc in FUNCTIONS
    if isinstance(ufunc, np.ufunc) and hasattr(np, ufunc.__name__)
    for method in ("reduce", "accumulate", "reduceat", "outer", "at")
]
MATRIX = np.array([[2.1, 0.3, 0.2], [0.4, 3.3, 0.5], [0.1, 0.6, 4.7]])


def calls(function, scale):
    """Many guesses at a valid call, each holding a tracked Value."""
    for numbers in (MATRIX[0, 1], MATRIX[0], MATRIX):
        v = Value(numbers * scale)
        others = [v, np.array(numbers), 1, [0, 1]]
        yield from [(v,), ([v, v],), (v, v, v), (v, v, v, v), ("...", v), ([v > 1], [v])]
        for other in others:
            yield from [(v, other), (other, v), (other, other, v), (v, other, other)]


def plain_floats(result):
    """Every float in `result` that is cut from the graph."""
    if isinstance(result, (tuple, list)):
        return [number for item in result for number in plain_floats(item)]
    if isinstance(result, Value) and result.requires_grad:
        return []
    array = np.asarray(result)
    assert array.dtype != object or not any(isinstance(item, Value) for item in array.flat)
    return array.ravel().tolist() if array.dtype.kind in "fc" else []


def leaks(function):
    """Does any call return plain floats that change with the Value's numbers?"""
    for args, moved in zip(calls(function, 1), calls(function, 1.01), strict=True):
        try:
            result = function(*args)
        except Exception:  # most guesses are wrong, and NumPy complains in many ways
            continue
        floats = plain_floats(result)
        if floats and not np.array_equal(floats, plain_floats(function(*moved)), equal_nan=True):
            return True
        for arg in args:  # or write them into a plain array?
            if isinstance(arg, np.ndarray) and not np.isin(arg, MATRIX).all():
                return True
    return False


def test_no_numpy_function_cuts_a_tracked_value_from_its_graph(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # np.save and its like are tried too
    swept = [f for f in [*FUNCTIONS, *UFUNC_METHODS] if f is not np.empty_like]
    assert len(swept) > 900
    with warnings.catch_warnings(action="ignore"):
        assert [qualified_name(function) for function in swept if leaks(function)] == []


def test_the_sweep_notices_a_leak(monkeypatch):
    monkeypatch.setitem(IMPLEMENTATIONS, np.fft.fft, lambda a: np.fft.fft(a.numpy()))
    assert leaks(np.fft.fft)


def test_arguments_are_named_and_ordered_as_in_numpy():
    def named(function, *kinds):
        parameters = inspect.signature(function).parameters.values()
        return [p for p in parameters if p.kind in kinds]

    P, wrong = inspect.Parameter, []
    for function, ours in IMPLEMENTATIONS.items():
        if not isinstance(function, type(np.sum)) or not inspect.isfunction(function.__wrapped__):
            continue
        if named(ours, P.VAR_POSITIONAL):
            continue
        positional = (P.POSITIONAL_ONLY, P.POSITIONAL_OR_KEYWORD)
        for mine, theirs in zip(
            named(ours, *positional), named(function, *positional), strict=False
        ):
            renamed = theirs.kind != P.POSITIONAL_ONLY and theirs.name not in (
                mine.name,
                "newshape",
            )
            defaults = [repr(mine.default), repr(theirs.default)]
            if renamed or (
                len(set(defaults)) > 1 and not re.search("no value|_empty", defaults[1])
            ):
                wrong.append((qualified_name(function), str(mine), str(theirs)))
    assert wrong == []


def test_values_in_a_plain_array_are_refused_with_the_remedy():
    x = Value([1, 2])
    with pytest.raises(TypeError, match=r"np\.stack"):
        np.sum(np.array([x[0] * x[1], x[1]]) + x)
    np.sum(np.stack([x[0] * x[1], x[1]]) + x).backward()
    assert x.grad.tolist() == [3, 3]


NOT_NUMBERS = [np.shape, np.result_type, np.isrealobj, np.iscomplexobj, np.nonzero, np.where]
NOT_NUMBERS += [np.flatnonzero, np.argwhere, np.diag_indices_from, np.tril_indices_from]
NOT_NUMBERS += [np.triu_indices_from]


@pytest.mark.parametrize("function", NOT_NUMBERS)
def test_questions_about_a_value_get_numpys_answer(function):
    np.testing.assert_equal(function(Value(np.tril(MATRIX))), function(np.tril(MATRIX)))


def test_every_supported_function_has_a_recipe():
    text = " ".join(itertools.chain(*LINES))
    written = set(re.findall(r"(?:np|special|tg)\.[\w.]+", text))
    used = {eval(name, {"np": np}) for name in written if name.startswith("np.")}
    used |= {name.replace("special.", "scipy.special.").removeprefix("tg.") for name in written}
    used |= {np.zeros, np.ones, np.empty, np.fill_diagonal}  # in tests/core/test_writing.py
    untested = set(IMPLEMENTATIONS) - used - {*NOT_NUMBERS, np.empty_like, np.copyto}
    names = {name_of(function) for function in untested}
    operators = {
        f"np.{name}"
        for name in ("less", "greater", "less_equal", "greater_equal", "equal", "not_equal")
    }
    assert {
        name
        for name in names - operators
        if name.startswith(("np.", "scipy.")) and not name.endswith(".outer")
    } == set()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda v: np.sum(v, out=np.zeros(())), "out="),
        (lambda v: np.cumsum(v, 0, None, np.zeros(3)), "out="),
        (lambda v: np.exp(v, where=[True, False, True]), "where="),
        (lambda v: np.nan_to_num(v, copy=False), "in place"),
        (lambda v: np.pad(v, 1, "mean"), "'reflect'"),
        (lambda v: np.full_like(np.ones(2), v[0]), "ones_like"),
        (lambda v: np.linalg.norm(v, v[1]), "cut a tracked Value"),
        (lambda v: np.linalg.svd(v[None]), "full_matrices=False"),
        (lambda v: np.linalg.matrix_power(v, 2), "square"),
        (lambda v: np.linalg.matrix_power(v[None], 0), "square"),
        (lambda v: np.moveaxis(v[None], (0, 1), 0), "same number"),
        (lambda v: np.pad(v, -1), "0 or more"),
        (lambda v: np.split(v, 2), "array_split"),
        (lambda v: np.average(v, weights=[1, -1, 0]), "sum to zero"),
        (lambda v: np.average(v, weights=[1, 2]), "shape"),
        (lambda v: np.interp(v, [1, 0], [2, 3]), "increase"),
        (lambda v: np.interp(v, [0, 1], [2, 3], period=2), "period"),
        (lambda v: np.quantile(v, 50), "0 to 1"),
        (lambda v: np.cross(v[:2], v[:2]), "length 3"),
        (lambda v: np.linalg.norm(v, "nuc"), "matrices"),
        (lambda v: np.where(v > 1, v), "both"),
        (lambda v: v.std(dim=0), "axis="),
        (lambda v: v.sum(axis=1), r"sum of float64 \(3,\)"),
        (lambda v: np.take_along_axis(v, np.zeros((1, 1), int), 0), "as many axes"),
    ],
)
def test_a_call_that_cannot_be_right_says_why(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call(Value([1, 2, 3]))
