"""Whatever keywords a supported function accepts, its result is NumPy's.

The calls come from NumPy's signatures: each optional parameter alone, and each pair of them.
"""

import inspect
import itertools
import subprocess
import sys
import warnings

import numpy as np
import pytest

from tinygrad_lite import Value
from tinygrad_lite.core.dispatch import IMPLEMENTATIONS
from tinygrad_lite.ops.unsupported import qualified_name

rng = np.random.default_rng(0)
SQUARE = np.array([[2, 1, 0.5], [0.7, 3, -1], [0.2, -0.6, 5]])  # unlike its transpose
CUBE = rng.normal(size=(3, 3, 3)) + 4 * np.eye(3)
GAPS = np.array([[1.5, np.nan, -np.inf], [np.inf, 0, 1.5]])
ARRAYS = [np.array([0.3, 2.5, -1.5]), SQUARE, CUBE, SQUARE[:2].astype(np.float32), GAPS]
ARRAYS += [np.array(1.5), SQUARE[:1], np.asfortranarray(SQUARE)]
FLAG, AXES = [False, True], [0, 1, -1, None, (0, 1), (-1, 0), ()]

# Parameters that take the array under test. A second one gets other numbers of that shape.
DATA = {"a", "a1", "a2", "arr", "ary", "array", "A", "b", "m", "prototype", "v", "val", "values"}
DATA |= {"x", "x1", "x2", "y", "start", "stop"}
DATA |= {"args", "arys", "xi", "p", "fp", "src", "dst", "condition", "f"}
LISTS = {"arrays", "tup", "choicelist"}
CHOICES = {
    **dict.fromkeys(["keepdims", "copy", "subok", "endpoint", "retstep", "sparse"], FLAG),
    **dict.fromkeys(["equal_nan", "stable", "upper", "full_matrices", "compute_uv"], FLAG),
    **dict.fromkeys(["hermitian", "returned", "overwrite_input", "optimize"], FLAG),
    **dict.fromkeys(["rowvar", "bias", "increasing", "descending"], FLAG),
    **dict.fromkeys(["kth", "N", "edge_order"], (1, 2)),
    **dict.fromkeys(["fweights", "aweights"], (None, [1, 2, 4])),
    "rcond": [None, -1, 0.5],
    **dict.fromkeys(["axis1", "axisa", "source"], (0, -1)),
    **dict.fromkeys(["axis2", "axisb", "axisc", "destination"], (1, 0)),
    **dict.fromkeys(["k", "offset", "decimals", "n", "shift"], (1, -1, 0, 2)),
    **dict.fromkeys(["a_min", "min", "left", "neginf", "prepend", "nan", "default"], (-0.5, None)),
    **dict.fromkeys(["a_max", "max", "right", "posinf", "append", "fill_value"], (1.25, None)),
    **dict.fromkeys(["initial", "dx", "rtol", "atol", "period", "mean"], (0.75, 3)),
    **dict.fromkeys(["ddof", "correction", "num", "indices_or_sections"], (1, 3)),
    **dict.fromkeys(["reps", "repeats", "pad_width"], (2, (1, 2))),
    **dict.fromkeys(["indices", "obj"], ([1, 0, 1], [-4, 7], np.array([[1, 0, 0]]))),
    **dict.fromkeys(["shape", "newshape"], (-1, (3, 3), (2, 3, 3), (9, 3))),
    **dict.fromkeys(["method", "interpolation"], ("linear", "nearest")),
    "axis": AXES,
    "axes": [1, 0, (1, 0), (2, 0, 1), ([0], [1])],
    "dtype": [np.float32, np.float64, np.int64, np.int8, bool],
    "order": ["C", "F", "A", "K"],
    "where": [True, False, np.array([True, False, True])],
    "mode": ["valid", "same", "full", "wrap", "clip", "raise", "constant", "edge", "reflect"],
    "ord": [None, 0, 1, -1, 2, -2, 3, 0.5, np.inf, -np.inf, "fro", "nuc"],
    "UPLO": ["L", "U", "u"],
    "kind": ["stable", "heapsort"],
    "side": ["left", "right"],
    "indexing": ["xy", "ij"],
    "casting": ["unsafe", "no"],
    "q": [0.3, [0, 0.6, 1]],
    "weights": [[1.0, 2.0, 0.5], abs(SQUARE)],
    "xp": [[-1.0, 0.0, 2.0]],
    "sorter": [[2, 0, 1]],
    "condlist": [[False, False], [False, True]],
    "device": ["cpu"],
    "out": [None],
}
# Keywords that NumPy's signatures hide behind **kwargs, or do not give at all.
HIDDEN = {
    "pad": {
        "constant_values": [2.5, (1, 2), ((1, 2), (3, 4))],
        "reflect_type": ["even", "odd"],
        "mode": ["constant", "edge", "reflect", "symmetric", "wrap", "mean"],
    },
    "qr": {"mode": ["reduced", "complete", "r", "raw"]},
    "pinv": {"rtol": [None, 0.5]},
    "partition": {"kind": ["introselect"]},
    "argpartition": {"kind": ["introselect"]},
    "reduce": {key: CHOICES[key] for key in ("axis", "dtype", "keepdims", "initial", "where")},
    "accumulate": {key: CHOICES[key] for key in ("axis", "dtype")},
}
# An older NumPy has no signature for these, or treats a single row or a NaN in another way.
CHANGED = {np.dot, np.inner, np.vdot, np.concatenate, np.cov, np.corrcoef, np.linalg.qr}
# These are tested elsewhere.
UNLIKE = {np.einsum, np.empty_like, np.copyto, np.fill_diagonal, np.result_type, np.where}
FUNCTIONS = [
    function
    for function in IMPLEMENTATIONS
    if (isinstance(function, type(np.sum)) and function not in UNLIKE)
    or getattr(function, "__name__", "") in ("reduce", "accumulate")
]


def choices(name, position, x, wrap):
    if name in LISTS:
        return [[wrap(x), 1 - x]]
    if name in DATA:
        return [wrap(x)] if position == 0 else [wrap(x.T**2), wrap(1 - x), np.array([1.0, 3, 4])]
    return CHOICES[name]


def calls(function, x, wrap):
    """The arguments of each call, in which `wrap(x)` stands for the array."""
    required, optional = [], {}
    if isinstance(function, type(np.sum)):
        for at, (name, parameter) in enumerate(inspect.signature(function).parameters.items()):
            if name == "varargs":  # the spacing of `gradient`
                required.append([0.5, np.array([0.0, 1, 2]), wrap(np.array([0.0, 1, 3]))])
            elif parameter.kind is parameter.VAR_POSITIONAL:
                required += [[wrap(x)], [np.array([1.0, 2])]]
            elif parameter.default is not parameter.empty:
                optional[name] = choices(name, at, x, wrap)
            elif parameter.kind is not parameter.VAR_KEYWORD:
                required.append(choices(name, at, x, wrap))
    in_order = list(optional.values())
    optional |= HIDDEN.get(function.__name__, {})
    for args in itertools.product(*required or [[wrap(x)]]):
        for count in range(len(in_order) + 1):  # by position
            yield (*args, *[options[0] for options in in_order[:count]]), {}
        for count in (1, 2):
            for names in itertools.combinations(optional, count):
                for picked in itertools.product(*map(optional.get, names)):
                    yield args, dict(zip(names, picked, strict=True))


def outcome(function, args, kwargs):
    """The results as arrays, or None if the call is refused."""
    try:
        with warnings.catch_warnings(action="ignore"):
            result = function(*args, **kwargs)
    except (TypeError, ValueError, IndexError, ArithmeticError, AttributeError):
        return None
    parts = result if isinstance(result, (tuple, list)) else [result]
    return [np.asarray(part.numpy() if isinstance(part, Value) else part) for part in parts]


def agree(ours, theirs, x):
    rtol = 1e-5 if np.float32 in [part.dtype for part in [x, *theirs]] else 1e-11
    return len(ours) == len(theirs) and all(
        (a.shape, a.dtype) == (b.shape, b.dtype)
        and np.allclose(a, b, rtol=rtol, atol=rtol, equal_nan=True)
        for a, b in zip(ours, theirs, strict=False)
    )


def differences(function, numpy_function, called=None):
    """The calls that give another result than NumPy's, and the keywords that were accepted."""
    if function in CHANGED and np.lib.NumpyVersion(np.__version__) < "2.4.0":
        pytest.skip("NumPy has changed it since")
    different, accepted = [], set()
    for x in ARRAYS:
        is_quantile = function in (np.quantile, np.percentile)
        if x is GAPS and is_quantile:
            continue  # between infinities, the order of NumPy's arithmetic decides what is NaN
        both = zip(calls(function, x, Value), calls(function, x, np.array), strict=True)
        for on_values, (args, kwargs) in both:
            ours = outcome(called or function, *on_values)
            copies = [arg.copy("K") if type(arg) is np.ndarray else arg for arg in args]
            theirs = ours and outcome(numpy_function, copies, kwargs)
            if theirs:
                accepted |= {"", *kwargs}
                if is_quantile:  # where the manual promises that float32 stays float32
                    theirs = [part.astype(x.dtype) for part in theirs]
                if not agree(ours, theirs, x):
                    different.append((x.shape, str(x.dtype), args[1:], kwargs))
    return different, accepted


@pytest.mark.parametrize("function", FUNCTIONS, ids=qualified_name)
def test_a_function_gives_numpys_result_for_every_keyword(function):
    different, accepted = differences(function, function)
    assert different[:3] == []
    parameters = inspect.signature(IMPLEMENTATIONS[function]).parameters.values()
    offered = {name for _, kwargs in calls(function, SQUARE, np.array) for name in kwargs}
    assert {"", *offered.intersection(p.name for p in parameters)} <= accepted


METHODS = [f for f in FUNCTIONS if getattr(np, f.__name__, None) is f]
METHODS = [f for f in METHODS if callable(getattr(Value, f.__name__, None))]


@pytest.mark.parametrize("function", METHODS, ids=qualified_name)
def test_a_method_gives_numpys_result_for_every_keyword(function):
    def method(x, *args, **kwargs):
        return getattr(x, function.__name__)(*args, **kwargs)

    different, accepted = differences(function, method, method)
    assert accepted and different[:3] == []


def test_the_sweep_notices_a_keyword_that_is_ignored(monkeypatch):
    monkeypatch.setitem(IMPLEMENTATIONS, np.roll, lambda a, shift, axis=None: a)
    assert differences(np.roll, np.roll)[0]


def test_forms_that_numpy_allows_on_a_scalar_or_under_an_older_name():
    x = Value(2.0)
    (np.prod(x, axis=0) * x.conj()).backward()
    assert x.grad == 4
    if hasattr(np, "row_stack"):
        with pytest.warns(DeprecationWarning, match="row_stack"):
            assert np.row_stack([Value([1.0]), [2.0]]).tolist() == [[1], [2]]  # noqa: NPY201


def test_axes_move_in_an_array_that_has_many():
    x = np.arange(6.0).reshape(2, *[1] * 28, 3)
    moved = np.moveaxis(Value(x), (0, -1), (7, 2))
    np.testing.assert_array_equal(moved.numpy(), np.moveaxis(x, (0, -1), (7, 2)), strict=True)


def test_the_package_imports_without_a_function_that_numpy_has_deprecated():
    script = "import numpy; vars(numpy).pop('fix', None); import tinygrad_lite"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
