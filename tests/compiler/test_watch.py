"""jit judges a function by what it does while it is traced."""

import contextvars
import cProfile
import datetime
import functools
import logging
import os
import pstats
import signal
import subprocess
import sys
import time
from pathlib import Path

import lmfit
import numba
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import tinygrad_lite as tg
from tests.compiler.helpers import assert_same, batch, trainer

SCALE = 2
CONTEXT = contextvars.ContextVar("scale", default=2)
FRAME = pd.DataFrame({"a": [1, 2, 3], "today": 2, "day": pd.to_datetime("2020-01-02")})
END, CLOCK = "today", functools.partial(datetime.datetime.now, datetime.UTC)

# Two traces in a row would agree on each of these.
UNGUARDED = {
    "`time`": lambda: time.time() > 0,
    "`monotonic`": lambda: time.monotonic() > 0,
    "`now`": lambda: datetime.datetime.now().year,
    "`Path.read_text`": lambda: len(Path(__file__).read_text()),
    "`os`": lambda: len(os.environ.get("HOME", "")),
    "environment": lambda: len(os.getenv("HOME", "")),
    "`Path.stat`": lambda: Path(__file__).stat().st_size,
    "`globals`": lambda: globals()["SCALE"],
    "`eval`": lambda: eval("SCALE"),
    "`get`": lambda: CONTEXT.get(),
    "fresh random generator": lambda: np.random.default_rng().random() < 2,
    "a fresh random": lambda: np.random.RandomState(None).rand() < 2,
    "`DataFrame.query`": lambda: len(FRAME.query("a > @SCALE")),
    "`now` with dates": lambda: pd.Timestamp.now().year,
    "`now` with": lambda: np.datetime64("now") > np.datetime64("2020"),
    "`today`": lambda: (FRAME["day"] < END).sum(),
    "uses `now`,": lambda: CLOCK().year,
}


@pytest.mark.parametrize("name", UNGUARDED)
def test_a_read_that_cannot_be_guarded_is_refused_by_name(name):
    read = UNGUARDED[name]
    with pytest.raises(tg.JitError, match=f"{name}.* outside"):
        tg.jit(lambda x: x * read())(1.0)


def test_a_file_that_numpy_reads_is_refused(tmp_path):
    np.savetxt(path := str(tmp_path / "rate"), [2.0])
    with pytest.raises(tg.JitError, match="outside"):
        tg.jit(lambda x: x * np.loadtxt(path))(1.0)


def test_an_open_archive_is_refused_and_its_arrays_compile(tmp_path):
    np.savez(tmp_path / "data.npz", rate=2.0)
    with np.load(tmp_path / "data.npz") as archive:
        with pytest.raises(tg.JitError, match=r"NpzFile.* outside.*dict\(archive\)"):
            tg.jit(lambda x: x * archive["rate"])(1.0)
        arrays = dict(archive)
    assert tg.jit(lambda x: x * arrays["rate"])(1.0) == 2


PURE = {
    "to_datetime": lambda: pd.to_datetime("2020-01-02").day,
    "strptime": lambda: datetime.datetime.strptime("2020-01-02", "%Y-%m-%d").day,
    "time.strptime": lambda: time.strptime("2020-01-02", "%Y-%m-%d").tm_mday,
    "a seeded RandomState": lambda: np.random.RandomState(0).rand(),
    "a seed by name": lambda: np.random.RandomState(seed=SCALE).rand(),
    "a key called today": lambda: {"today": 2}[END],
    "numba": numba.njit(lambda: SCALE + 1),
}


@pytest.mark.parametrize("name", PURE)
def test_what_only_seems_to_read_from_outside_compiles(name):
    constant = PURE[name]
    compiled = tg.jit(lambda x: x * constant())
    assert [compiled(1.0), compiled(2.0), compiled.traces] == [constant(), 2 * constant(), 1]


def test_what_could_be_reached_but_does_not_run_is_no_obstacle():
    def scaled(x, timed=False):
        return x * (time.time() if timed else np.random.default_rng(0).integers(2, 3))

    assert tg.jit(scaled)(1.5) == 3


def test_printing_logging_and_imports_are_allowed(capsys, caplog, monkeypatch):
    monkeypatch.delitem(sys.modules, "colorsys", raising=False)

    def noisy(x):
        import colorsys

        print("traced")
        logging.getLogger("model").warning("traced")
        return x * colorsys.ONE_THIRD

    compiled = tg.jit(noisy)
    assert [compiled(3.0), compiled(6.0), compiled.traces] == [1, 2, 1]
    assert "traced" in capsys.readouterr().out and "traced" in caplog.text


def test_a_debugger_and_a_profiler_keep_working():
    def double(x):
        return 2 * x

    def afterwards():
        return compiled(2.0)

    def debugger(frame, event, arg):
        seen.append(frame.f_code)

    compiled, seen, earlier = tg.jit(double), [], sys.gettrace()
    with cProfile.Profile() as profile:
        sys.settrace(debugger)
        try:
            assert (compiled(1.0), afterwards(), sys.gettrace()) == (2, 4, debugger)
        finally:
            sys.settrace(earlier)
    assert double.__code__ in seen
    assert "afterwards" in pstats.Stats(profile).get_stats_profile().func_profiles


def log_determinant(k):
    try:
        root = np.linalg.cholesky(k)
    except np.linalg.LinAlgError:
        root = np.linalg.cholesky(k + 0.5 * np.eye(2))
    return 2 * np.log(np.diag(root)).sum()


def is_invertible(k):
    try:
        np.linalg.inv(k)  # whose result is not used
    except np.linalg.LinAlgError:
        return 0 * k.sum()
    return 1 + 0 * k.sum()


@pytest.mark.parametrize("first", [0, 1])
def test_an_exception_that_the_function_catches_is_part_of_its_behaviour(jit, first):
    matrices = [np.ones((2, 2)), np.diag([2.0, 3.0])]
    for function, expected in [(log_determinant, np.log([1.25, 6])), (is_invertible, [0, 1])]:
        compiled = jit(function)
        for at in (first, 1 - first, first, 1 - first):
            assert_allclose(compiled(matrices[at]), expected[at])


def test_a_test_of_a_traced_numbers_type_is_refused():
    with pytest.raises(tg.JitError, match="isinstance"):
        tg.jit(lambda x: 2 * x if type(x) == float else x)(1.0)  # noqa: E721
    with pytest.raises(tg.JitError, match="isinstance"):
        tg.jit(lambda x: 2 * x if type(x).__name__ == "float" else x)(1.0)


def test_a_type_in_a_message_is_no_obstacle():
    def double(x):
        if not isinstance(x, float):
            message = f"not a {type(x)}"
            raise TypeError(message, type(x).__name__)
        return 2 * x

    assert tg.jit(double)(1.0) == 2


def test_short_integers_compute_as_they_do_eagerly(jit):
    x = np.array([100, 200], np.uint8)
    assert_same(jit(lambda x: np.polyval([2, 1], x))(x), np.array([201, 401]))


def test_check_allows_for_float32_on_the_way_to_a_float64_result(jit):
    x = np.random.default_rng(0).normal(size=1000).astype(np.float32)
    mean = jit(lambda x: (x * x).sum() / np.int64(3), check=True)(x)
    assert_allclose(mean, (x.astype(float) ** 2).sum() / 3, rtol=1e-5)


def test_pythons_max_is_refused_naming_numpys():
    with pytest.raises(tg.JitError, match=r"np\.maximum"):
        tg.jit(lambda sigma: max(1e-9, sigma))(1.0)


def test_numba_that_is_switched_off_is_refused():
    script = "import tinygrad_lite as tg; tg.jit(abs, backend='numba')(1.0)"
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    run = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True)
    assert b"JitError: jit: NUMBA_DISABLE_JIT is set" in run.stderr


def test_a_likelihood_from_statsmodels_compiles_and_follows_its_data():
    rng = np.random.default_rng(0)
    model = sm.Poisson(rng.poisson(2, 20).astype(float), rng.normal(size=(20, 2)))
    score = tg.jit(tg.grad(model.loglike))
    for point in rng.normal(size=(2, 2)):
        assert_allclose(score(point), model.score(point))
    assert score.traces == 1
    model.endog[0] += 1
    assert_allclose(score(point), model.score(point))


def test_a_function_that_reads_lmfit_parameters_compiles_and_follows_them():
    parameters = lmfit.create_params(rate=2.0)

    def decay(t):
        assert isinstance(parameters, lmfit.Parameters)
        return np.exp(-parameters["rate"].value * t)

    slope = tg.jit(tg.grad(decay))
    assert slope(0.0) == -2
    parameters["rate"].value = 3.0
    assert slope(0.0) == -3


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer signal")
@pytest.mark.parametrize("backend", [None, "numpy", "numba"])
@np.errstate()  # an interrupt may land inside another errstate, and leave warnings off
def test_an_interrupted_step_updates_all_or_nothing(backend):
    run, twin, data = trainer(), trainer(), batch(0)
    step = tg.jit(run.step, backend=backend) if backend else run.step
    for _ in range(3):
        step(*data)

    def state(run):
        return run.model.state_dict(), run.optimizer.state_dict()

    def interrupt(*ignored):
        raise KeyboardInterrupt

    earlier = signal.signal(signal.SIGALRM, interrupt)
    try:
        for delay in np.random.default_rng(0).uniform(1e-5, 5e-4, 150):
            twin.model.load_state_dict(run.model.state_dict())
            twin.optimizer.load_state_dict(run.optimizer.state_dict())
            finished = 0
            try:
                signal.setitimer(signal.ITIMER_REAL, delay)
                while True:
                    step(*data)
                    finished += 1
            except KeyboardInterrupt:
                pass
            for _ in range(finished):
                twin.step(*data)
            try:
                assert_same(state(run), state(twin), 1e-6)
            except AssertionError:
                twin.step(*data)  # the step that was interrupted may have finished
                assert_same(state(run), state(twin), 1e-6)
    finally:
        signal.signal(signal.SIGALRM, earlier)
