"""Sample calls for every primitive.

`CASES[name](rng)` returns `(inputs, static)`: plain NumPy inputs inside the primitive's domain and
away from its corners, and its keywords. `REFERENCES[name](*inputs, **static)` is the same function
from an independent source.

A primitive named after a ufunc of NumPy or `scipy.special` needs no entry: its case is derived.
Others are added with `@case`, here or in any file `tests/*/*_cases.py`.
"""

import importlib
import itertools
from pathlib import Path

import numpy as np
import scipy.special

import tinygrad_lite  # noqa: F401  (importing it registers the primitives)
from tinygrad_lite.ops.indexing import ARRAY, fill
from tinygrad_lite.ops.registry import PRIMITIVES

CASES = {}
REFERENCES = {}


def case(name, reference):
    """Register the decorated `draw(rng) -> (inputs, static)` for a primitive."""

    def register(draw):
        CASES[name], REFERENCES[name] = draw, reference
        return draw

    return register


def joined(result):
    """Several outputs as one vector."""
    return np.concatenate(result, axis=None) if isinstance(result, tuple) else result


def pick(rng, options):
    return options[rng.integers(len(options))]


def some_shape(rng, min_dims=0, max_dims=3):
    return tuple(rng.integers(1, 4, rng.integers(min_dims, max_dims + 1)).tolist())


def shape_within(rng, full):
    """A shape that broadcasts to `full`."""
    if rng.random() < 0.5:
        return full
    return tuple(pick(rng, (1, length)) for length in full[rng.integers(len(full) + 1) :])


def broadcast_shapes(rng, count):
    full = some_shape(rng)
    return [shape_within(rng, full) for _ in range(count)]


def numbers(rng, shape, low=0.3, high=2.0, signed=True):
    signs = rng.choice([-1.0, 1.0], shape) if signed else 1.0
    return np.asarray(rng.uniform(low, high, shape) * signs)


def some_axis(rng, ndim):
    return int(rng.integers(-ndim, ndim))


def some_axes(rng, ndim):
    if not ndim:
        return None
    several = tuple(rng.permutation(ndim)[: rng.integers(ndim + 1)].tolist())
    return pick(rng, [None, some_axis(rng, ndim), several])


# Widest first: (low, high, signed).
DOMAINS = [
    (0.3, 2.0, True),
    (0.3, 2.0, False),
    (0.1, 0.8, True),
    (0.1, 0.8, False),
    (1.3, 3, False),
]


def derived_case(ufunc):
    """Draw from the first domain on which `ufunc` stays finite and clear of poles."""

    def is_tame(low, high, signed):
        points = np.linspace(low, high, 60)
        points = np.concatenate([points, -points]) if signed else points
        with np.errstate(all="ignore"):
            return (abs(ufunc(*np.meshgrid(*[points] * ufunc.nin))) < 20).all()

    try:
        domain = next(domain for domain in DOMAINS if is_tame(*domain))
    except TypeError:  # it takes no floats
        return lambda rng: ([numbers(rng, s) > 0 for s in broadcast_shapes(rng, ufunc.nin)], {})
    return lambda rng: ([numbers(rng, s, *domain) for s in broadcast_shapes(rng, ufunc.nin)], {})


def broadcasting(count):
    return lambda rng: ([numbers(rng, shape) for shape in broadcast_shapes(rng, count)], {})


case("sigmoid", scipy.special.expit)(broadcasting(1))
case("relu", lambda x: x * (x > 0))(broadcasting(1))
case("leaky_relu", lambda x, slope: np.where(x > 0, x, slope * x))(broadcasting(2))
case("softplus", lambda x: np.logaddexp(0, x))(broadcasting(1))
case("silu", lambda x: x / (1 + np.exp(-x)))(broadcasting(1))
case("gelu", lambda x: x * scipy.special.ndtr(x))(broadcasting(1))
case("isclose", np.isclose)(broadcasting(2))
case("round", np.round)(lambda rng: ([numbers(rng, some_shape(rng))], {"decimals": 1}))
case("polygamma", lambda x, n: scipy.special.polygamma(n, x))(
    lambda rng: ([numbers(rng, some_shape(rng), 1, 3, False)], {"n": pick(rng, [1, 2])})
)
case("erfcx_derivative", lambda x, n: (4 * x**2 + 2) * scipy.special.erfcx(x) - 4 * x / np.pi**0.5)(
    lambda rng: ([numbers(rng, some_shape(rng), 0.1, 5, False)], {"n": 2})
)
case("clip", np.clip)(broadcasting(3))
case("zero_nan", lambda result, factor: result)(lambda rng: ([numbers(rng, (2, 3))] * 2, {}))
case("astype", np.asarray)(
    lambda rng: ([numbers(rng, some_shape(rng))], {"dtype": np.dtype(float)})
)


@case("where", np.where)
def _where(rng):
    (condition, a, b), static = broadcasting(3)(rng)
    return [condition > 0, a, b], static


def along_axes(rng):
    x = numbers(rng, some_shape(rng, 1))
    return [x], {"axis": some_axes(rng, x.ndim), "keepdims": pick(rng, [False, True])}


def along_one_axis(**static):
    def draw(rng):
        x = numbers(rng, some_shape(rng, 1))
        return [x], {"axis": some_axis(rng, x.ndim), **static}

    return draw


for _name in ("sum", "mean", "max", "min", "nanmax", "nanmin", "all", "any"):
    case(_name, getattr(np, _name))(along_axes)
for _name in ("argmax", "argmin"):
    case(_name, getattr(np, _name))(along_one_axis(keepdims=False))
for _name in ("softmax", "log_softmax"):
    case(_name, getattr(scipy.special, _name))(along_one_axis())
case("logsumexp", scipy.special.logsumexp)(along_axes)


@case("reshape", lambda x, shape: np.reshape(x, shape))
def _reshape(rng):
    x = numbers(rng, some_shape(rng))
    return [x], {"shape": pick(rng, [(-1,), x.shape[::-1], (1, x.size, 1)])}


@case("transpose", np.transpose)
def _transpose(rng):
    x = numbers(rng, some_shape(rng, 1))
    return [x], {"axes": tuple(rng.permutation(x.ndim).tolist())}


@case("broadcast_to", np.broadcast_to)
def _broadcast_to(rng):
    full = some_shape(rng)
    return [numbers(rng, shape_within(rng, full))], {"shape": full}


@case("stack", lambda *parts, axis: np.stack(parts, axis))
def _stack(rng):
    shape = some_shape(rng, 0, 2)
    parts = [numbers(rng, shape) for _ in range(rng.integers(1, 4))]
    return parts, {"axis": some_axis(rng, len(shape) + 1)}


@case("concatenate", lambda *parts, axis: np.concatenate(parts, axis))
def _concatenate(rng):
    shape = np.array(some_shape(rng, 1, 2))
    axis, parts = some_axis(rng, len(shape)), []
    for _ in range(rng.integers(1, 4)):
        shape[axis] = rng.integers(1, 4)
        parts.append(numbers(rng, tuple(shape)))
    return parts, {"axis": axis}


def some_index(rng):
    """A template and its arrays, for an array of shape (3, 4). Indices repeat on purpose."""
    rows, columns = rng.integers(-3, 3, 5), rng.integers(-4, 4, 5)
    options = [
        ((1, -2), []),
        ((slice(None, None, -1), slice(1, 3)), []),
        ((None, Ellipsis, 0), []),
        ((ARRAY,), [rows]),
        ((slice(None), ARRAY), [columns]),
        ((ARRAY, ARRAY), [rows, columns]),
        ((ARRAY, None, ARRAY), [rows[:, None], columns[:2]]),
    ]
    return pick(rng, options)


@case("getitem", lambda x, *arrays, template: x[fill(template, iter(arrays))])
def _getitem(rng):
    template, arrays = some_index(rng)
    return [numbers(rng, (3, 4)), *arrays], {"template": template}


def _scatter_reference(*operands, templates, shape, dtype):
    total, remaining = np.zeros(shape, dtype), iter(operands)
    for template in templates:
        patch = next(remaining)
        np.add.at(total, fill(template, remaining), patch)
    return total


@case("scatter", _scatter_reference)
def _scatter(rng):
    operands, templates = [], []
    for template, arrays in (some_index(rng) for _ in range(rng.integers(1, 3))):
        patch_shape = np.empty((3, 4))[fill(template, iter(arrays))].shape
        operands += [numbers(rng, patch_shape), *arrays]
        templates.append(template)
    return operands, {"templates": tuple(templates), "shape": (3, 4), "dtype": np.dtype(float)}


@case("conv2d", np.matmul)
@case("matmul", np.matmul)
def _matmul(rng):
    n, k, m = some_shape(rng, 3)
    batch = some_shape(rng, 0, 2)
    left = pick(rng, [(k,), (n, k), (*shape_within(rng, batch), n, k)])
    right = pick(rng, [(k,), (k, m), (*shape_within(rng, batch), k, m)])
    return [numbers(rng, left), numbers(rng, right)], {}


@case("linear", lambda h, weight, bias: np.einsum("nk,mk->nm", h, weight) + bias)
def _linear(rng):
    n, k, m = some_shape(rng, 3)
    return [numbers(rng, shape) for shape in ((n, k), (m, k), (m,))], {}


def with_zeros(draw):
    def draw_with_zeros(rng):
        (x,), static = draw(rng)
        return [np.where(rng.random(x.shape) < 0.2, 0.0, x)], static

    return draw_with_zeros


def rows(rng):
    return [numbers(rng, (*some_shape(rng, 0, 1), rng.integers(1, 7)), high=1.4)], {}


case("cumsum", np.cumsum)(along_one_axis())
case("cumprod", np.cumprod)(with_zeros(lambda rng: (rows(rng)[0], {"axis": pick(rng, [0, -1])})))
case("prod", lambda x: np.prod(x, -1))(with_zeros(rows))
case("sort", np.sort)(rows)
case("argsort", np.argsort)(along_one_axis(kind=None))
for _name in ("partition", "argpartition"):
    case(_name, getattr(np, _name))(along_one_axis(kth=(0,), kind="introselect"))
case("searchsorted", np.searchsorted)(
    lambda rng: ([np.sort(numbers(rng, 4)), numbers(rng, some_shape(rng))], {"side": "right"})
)
case("norm", lambda x, **how: np.sqrt(np.sum(x**2, **how)))(along_axes)
case("unit", lambda x, axis: abs(x).max(axis, keepdims=True))(along_one_axis())
case("undefined_slope", lambda x, mask, order: 0 * x)(
    lambda rng: ([numbers(rng, 3), np.zeros(3, bool)], {"order": pick(rng, [1, 2])})
)
case("bounded", lambda x: np.clip(x, -1000, 1000))(broadcasting(1))
case("sign_bit", lambda x: np.where(x < 0, -1.0, 1.0))(broadcasting(1))
case("zero_lines", lambda grad, factor, axis, keepdims: grad)(
    lambda rng: ([numbers(rng, 2), numbers(rng, (2, 3))], {"axis": -1, "keepdims": False})
)


@case("share_ties", lambda x, keys: np.average(
    np.broadcast_to(x[:, None], (2, 4, 4)), -1, keys[:, None] == keys[..., None]
))  # fmt: skip
def _share_ties(rng):
    return [numbers(rng, (2, 4)), np.sort(rng.integers(0, 3, (2, 4)))], {}


@case("convolve", np.convolve)
def _convolve(rng):
    return [numbers(rng, n) for n in rng.integers(1, 6, 2)], {"mode": pick(rng, ["full", "valid"])}


def matrices(rng):
    """Not symmetric, but either triangle is positive definite with eigenvalues well apart."""
    n = rng.integers(1, 4)
    return [
        numbers(rng, (*some_shape(rng, 0, 1), n, n), 0.1, 0.4) + np.diag(range(1, 2 * n, 2))
    ], {}


def _minors(a):
    n = a.shape[-1]
    signed = [
        (-1) ** (i + j) * np.linalg.det(np.delete(np.delete(a, i, -2), j, -1))
        for i, j in np.ndindex(n, n)
    ]
    return np.stack(signed, -1).reshape(a.shape)


for _name in ("inv", "det", "slogdet", "cholesky"):
    case(_name, getattr(np.linalg, _name))(matrices)
case("eigh", np.linalg.eigh)(lambda rng: (matrices(rng)[0], {"UPLO": pick(rng, "LU")}))
case("inv_lower", lambda a: np.linalg.inv(np.tril(a)))(matrices)
case("cofactors", _minors)(matrices)


@case("svd", lambda a: np.linalg.svd(a, full_matrices=False))
def _oblong(rng):
    n, k = some_shape(rng, 2, 2)
    return [
        numbers(rng, (*some_shape(rng, 0, 1), n, k), 0.1, 0.3)
        + np.eye(n, k) * range(2, 2 * k + 1, 2)
    ], {}


case("pinv", lambda a, rcond: np.linalg.pinv(a))(lambda rng: (_oblong(rng)[0], {"rcond": 1e-15}))


@case("qr", np.linalg.qr)
def _tall(rng):
    (a,), static = _oblong(rng)
    return [a if a.shape[-2] >= a.shape[-1] else a.mT], static


@case("solve", np.linalg.solve)
def _solve(rng):
    (a,), static = matrices(rng)
    return [a, numbers(rng, (*shape_within(rng, a.shape[:-2]), a.shape[-1], 2))], static


for _name, _module in itertools.product(PRIMITIVES, (np, scipy.special)):
    _ufunc = getattr(_module, _name, None)
    if _name not in CASES and isinstance(_ufunc, np.ufunc):
        case(_name, _ufunc)(derived_case(_ufunc))

for _path in sorted(Path(__file__).parents[1].glob("*/*_cases.py")):
    importlib.import_module(f"tests.{_path.parent.name}.{_path.stem}")
