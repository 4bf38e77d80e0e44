"""The Numba back end: each way of running an operation, and what it assumes of its libraries."""

import ctypes
import functools
import math
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

import tinygrad_lite as tg
from tests.compiler.helpers import assert_same, batch, trainer, with_gradients
from tests.compiler.test_numbers import CORNERS, PURE, SPECIAL, assert_primitive_compiles
from tests.compiler.test_programs import check_compiles, check_follows_state
from tests.programs import random_program
from tinygrad_lite import nn
from tinygrad_lite.compiler.numba_backend import memory, scalars, toolchain
from tinygrad_lite.compiler.numpy_backend import NumpyBackend
from tinygrad_lite.ops.indexing import ARRAY, scatter

native = functools.partial(tg.jit, backend="numba")

IN_PYTHON = {
    **{name: getattr(np, name) for name in ("uint8", "int32", "int64", "float32", "float64")},
    **{f"{f.__name__}_float{bits}": f for f in (np.exp, np.tanh) for bits in (32, 64)},
    **{"np": np, "math": math, "nan": math.nan, "inf": math.inf, "boolean": np.bool_},
    **{"add": np.add, "maximum": np.maximum, "no_overlap": lambda: None},
    "select": lambda condition, chosen, other: chosen if condition else other,
}


class Pointer:
    def __init__(self, address, name):
        self.kind = getattr(np, name)
        self.cells = ctypes.cast(address, ctypes.POINTER(np.ctypeslib.as_ctypes_type(name)))

    def __getitem__(self, at):
        return self.kind(self.cells[at])

    def __setitem__(self, at, number):
        self.cells[at] = self.kind(number).item()


@functools.cache
def python_kernel(source, pointers):
    scope = dict(IN_PYTHON)
    exec(source, scope)

    @ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * (2 + len(pointers)))
    def kernel(n, m, *addresses):
        scope["kernel"](n, m, *map(Pointer, addresses, pointers))

    return SimpleNamespace(address=ctypes.cast(kernel, ctypes.c_void_p).value, alive=kernel)


@pytest.fixture
def without_llvm(monkeypatch):
    """Python runs each kernel's source. All else is as usual, and far more programs fit."""
    monkeypatch.setattr(toolchain, "compile_kernel", python_kernel)


@pytest.fixture
def tables(monkeypatch):
    monkeypatch.setattr(scalars, "MANY", 0)


@pytest.fixture(params=["loops", "tables", "both"])
def layout(request, monkeypatch):
    monkeypatch.setattr(scalars, "MANY", math.inf if request.param == "loops" else 0)
    monkeypatch.setattr(scalars, "TINY", 3 if request.param == "both" else scalars.TINY)
    return ["loops", "tables", "both"].index(request.param)


def is_all_native(compiled):
    """One native call, which has never handed a call over to the other back end."""
    run = compiled._entries[0].run
    return compiled.source.count("native(") == 1 and run.__globals__["run"] is run


@pytest.mark.parametrize("block", range(3))
def test_random_programs(block, layout, without_llvm):
    for seed in range(25):
        check_compiles(random_program(1000 * layout + 25 * block + seed), native)


def test_random_programs_with_state(layout, without_llvm):
    for seed in range(10 * layout, 10 * layout + 10):
        check_follows_state(random_program(seed), native, seed)


@pytest.mark.parametrize("seed", range(5000, 5012))
def test_random_programs_in_compiled_tables(seed, tables):
    check_compiles(random_program(seed), native)


def test_every_primitive_in_a_table(tables, without_llvm):
    for name in PURE:
        for seed in range(2):
            assert_primitive_compiles(name, seed, native)


@pytest.mark.filterwarnings("ignore:the backward pass")
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_tables_keep_nan_and_infinity(dtype, tables):
    def function(a, b):
        pair = np.stack([a, b])
        return np.concatenate([*(f(a, b).ravel() for f in CORNERS.values()), pair.max()[None]])

    eager = with_gradients(function)
    compiled = native(eager)
    for call in [(dtype(a), dtype(b)) for a in SPECIAL for b in SPECIAL]:
        with np.errstate(all="ignore"):
            expected, expected_grads = eager(*call)
        found, grads = compiled(*call)
        tolerance = 200 * np.finfo(dtype).eps
        np.testing.assert_allclose(found.numpy(), expected.numpy(), tolerance, strict=True)
        np.testing.assert_allclose(grads, expected_grads, tolerance, tolerance, strict=True)


def test_a_table_goes_on_after_an_operation_in_numpy(tables):
    def function(x):
        doubled = 2 * x
        for _ in range(3):
            x = np.sort(x * doubled - x[0]) + doubled[::-1]
        return x.sum(), x

    compiled = native(function)
    for x in np.random.default_rng(0).normal(size=(2, 4)):
        assert_same(compiled(x), function(x))


def test_a_row_that_is_picked_256_times_stays_marked():
    def marked(used, rows):
        return scatter(used, rows, templates=((ARRAY,),), shape=(2,), dtype=np.dtype(bool))

    assert native(marked)(np.ones(256, bool), np.zeros(256, int)).tolist() == [True, False]


@pytest.mark.parametrize("dtype", [np.float16, np.int8, np.uint64])
def test_a_dtype_that_numba_does_not_get_is_left_to_numpy(dtype):
    kept = tg.Value(np.zeros((3, 2), dtype), requires_grad=False)

    def function(a, b):
        kept.data = a.T
        return a @ b, a.T.reshape(-1)

    a = np.arange(6, dtype=dtype).reshape(2, 3)
    product, flat = native(function)(a, np.ones(3))
    assert (product.tolist(), flat.tolist()) == ([3, 12], [0, 3, 1, 4, 2, 5])
    assert kept.tolist() == [[0, 3], [1, 4], [2, 5]]


@pytest.mark.parametrize("bound", [2**63, 2**70])
def test_integers_are_less_than_a_bound_that_they_cannot_hold(bound):
    assert native(lambda n: n < bound)(np.arange(2)).all()


def test_a_table_raises_where_python_does(tables):
    compiled = native(lambda a, b: a / b + 1)
    assert compiled(1.0, 2.0) == 1.5
    with pytest.raises(ZeroDivisionError):
        compiled(1.0, 0.0)


def pendulum(x):
    state = x[:2]
    for _ in range(60):
        state = state + 0.05 * np.stack([state[1], -x[2] * np.sin(state[0])])
    return state


def diffusion(x):
    for _ in range(3):
        new = tg.zeros(len(x))
        for i in range(1, len(x) - 1):
            new[i] = x[i] + 0.1 * (x[i - 1] - 2 * x[i] + x[i + 1]) ** 2
        x = new
    return np.tanh(x)


def rows_filled(x):
    rows = tg.zeros((4, len(x)))
    for i in range(4):
        rows[i] = x = np.concatenate([x[1:] * x[:-1], x[:1]])
    return rows.T @ rows


@pytest.mark.parametrize("loop", [pendulum, diffusion, rows_filled])
def test_a_python_loop_is_one_native_call(loop):
    compiled = native(with_gradients(loop))
    for x in np.random.default_rng(0).random((2, 30)):
        assert_same(compiled(x), with_gradients(loop)(x))
    assert is_all_native(compiled) and compiled.source.count("def kernel") < 20


@pytest.mark.parametrize(
    "shapes",
    [
        [(3, 5, 4), (4, 2)],
        [(2, 1100), (1100, 3)],
        [(9, 2500), (2500, 12)],
        [(2, 12, 1030), (2, 1030, 8)],
        [(1100, 3), (3, 4)],
    ],
)
def test_products_of_every_layout(shapes, without_llvm):
    function = with_gradients(lambda a, b: np.tanh((a @ b) / 50).max(-1))
    a, b = map(np.random.default_rng(0).standard_normal, shapes)
    compiled = native(function)
    assert_same(compiled(a, b), function(a, b))
    assert is_all_native(compiled)


@pytest.mark.parametrize("columns", [(), (3,)])
def test_a_cholesky_factor_is_solved_as_a_triangle(columns):
    def whiten(a, b):
        factor = np.linalg.cholesky(a @ a.T + np.eye(5))
        return np.linalg.solve(factor, b) + np.linalg.solve(factor.T, b)

    rng, function = np.random.default_rng(0), with_gradients(whiten)
    a, b, compiled = rng.normal(size=(5, 5)), rng.normal(size=(5, *columns)), native(function)
    assert_same(compiled(a, b), function(a, b))
    assert "solve" not in compiled.source and "inv_lower" not in compiled.source
    b[2] = np.inf
    with np.errstate(all="ignore"):
        assert_same(native(whiten)(a, b), whiten(a, b))


@pytest.mark.filterwarnings("ignore:the backward pass")
@pytest.mark.parametrize(
    "layer",
    [
        lambda: nn.MaxPool2d(2),
        lambda: nn.MaxPool2d(3, 2, 1),
        lambda: nn.MaxPool2d((1, 2), 1),
        lambda: nn.MaxPool2d(1, 2),
        lambda: nn.MaxPool2d(4, 1, 2),
        lambda: nn.AvgPool2d(3, (1, 2), 1),
        lambda: nn.Conv2d(2, 3, (2, 3), (2, 1), (1, 0)),
    ],
)
@pytest.mark.parametrize("pixels", [[0, 1, 2], [-np.inf] * 4 + [1], [0, 1, 2, 3, np.nan]])
def test_windows_with_ties_and_special_pixels(layer, pixels, without_llvm):
    function = with_gradients(layer())
    x = np.random.default_rng(0).choice(pixels, (2, 2, 5, 6)).astype(float)
    with np.errstate(all="ignore"):
        assert_same(native(function)(x), function(x))


def test_padded_pooling_is_one_native_call(without_llvm):
    compiled = native(with_gradients(nn.MaxPool2d(3, 2, 1)))
    compiled(np.ones((2, 2, 5, 6)))
    assert compiled.source.count("native(") == 1


def test_threads_hand_their_calls_to_numpy_at_the_same_time(monkeypatch):
    def function(x, divisor):
        for _ in range(10):
            x = np.sin(x) + x[::-1]
        return x * (1 / divisor > 0)

    def slowly(backend, node, statement=NumpyBackend.statement):
        time.sleep(0.001)
        return statement(backend, node)

    compiled, x = native(function), np.arange(3.0)
    compiled(x, 1.0)
    monkeypatch.setattr(NumpyBackend, "statement", slowly)
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(compiled, [x] * 4, [1e-320] * 4))
    assert_same(found, [function(x, 1e-320)] * 4)


def test_weights_are_not_overwritten_where_references_are_not_counted(monkeypatch):
    monkeypatch.setattr(memory, "getrefcount", lambda item: 1)
    monkeypatch.setattr(memory, "COUNTS_REFERENCES", memory._counts_references())
    run = trainer()
    step, weight = native(run.step), next(iter(run.model.parameters()))
    step(*batch(0))
    held, numbers = weight.detach(), weight.numpy().copy()
    for seed in range(3):
        step(*batch(seed))
    assert np.array_equal(held.numpy(), numbers) and not np.array_equal(weight.numpy(), numbers)


@pytest.mark.parametrize("fault", ["missing", "wrong"])
def test_scipys_blas_serves_when_numpys_cannot(fault, monkeypatch):
    idle = ctypes.CFUNCTYPE(None)(lambda: None)
    routines = {"wrong": {"dgemm": ctypes.cast(idle, ctypes.c_void_p).value}, "missing": {}}[fault]
    monkeypatch.setattr(toolchain, "_numpys_routine", routines.__getitem__)
    monkeypatch.setattr(toolchain, "blas_address", toolchain.blas_address.__wrapped__)
    a = np.arange(6.0).reshape(2, 3)
    assert_same(native(lambda a: a @ a.T)(a), a @ a.T)


def test_a_machine_with_other_words_is_refused(monkeypatch):
    monkeypatch.setattr(toolchain, "sys", SimpleNamespace(byteorder="big"))
    monkeypatch.setattr(toolchain, "driver", toolchain.driver.__wrapped__)
    with pytest.raises(tg.JitError, match="Use the default one"):
        native(np.exp)(np.ones(2))


def test_a_call_that_is_handed_over_to_numpy_draws_the_same_masks():
    dropout = nn.Dropout(0.5)

    def f(x, a, b):
        kept = dropout(x)
        return kept, np.linalg.solve(np.linalg.cholesky(a), b + kept[0])

    args, masks = (np.ones(32), np.eye(2), np.full((2, 2), np.inf)), []
    for run in (f, native(f)):
        tg.seed(0)
        masks.append([run(*args)[0].tolist() for _ in range(2)])
    assert masks[0] == masks[1]
