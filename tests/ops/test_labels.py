"""With tables or units among its operands, a function gives what it gives on floats, or refuses."""

import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import astropy.units
import numpy as np
import pandas as pd
import pint
import pytest
import xarray as xr

import tinygrad_lite as tg
from tinygrad_lite import Value

df = pd.DataFrame({"a": [1.0, 2.0, 4.0], "b": [0.5, -1.0, 3.0]}, index=[2, 0, 1])
s = pd.Series([1.0, 3.0, 2.0, 7.0], index=[3, 2, 1, 0])
gappy = pd.Series([1.0, np.nan, 2.0])
square = xr.DataArray([[1.0, 2.0], [3.0, 5.0]], dims=("x", "y"))
line = xr.DataArray([1.0, 4.0], dims="x", coords={"x": [10, 20]})
long = pd.Series(np.random.default_rng(0).normal(size=200_000))
angles = np.array([30.0, 60.0]) * astropy.units.deg
lengths = pint.UnitRegistry().Quantity(np.array([1.0, 2.0]), "km")

ALIKE = {
    "columns": lambda p: ((p * df["a"] - df["b"]) ** 2).sum(),
    "ufuncs": lambda p: np.sum(np.exp(-p * s) * np.log(s)),
    "a frame twice": lambda p: np.sum(np.sum((p * df - df**2) ** 2, axis=0)),
    "a mean": lambda p: (p * s).mean() ** 2,
    "an array": lambda p: np.sum((p * s - np.arange(4)) ** 2),
    "ddof": lambda p: (p * s).std(ddof=0),
    "where": lambda p: np.sum(np.where(s > 2, p * s, p**2)),
    "keywords": lambda p: np.average(a=p * s, weights=s) + np.sum(a=p * s),
    "abs": lambda p: (p * df.a - 3).abs().sum(),
    "a sum of many rows": lambda p: (p * long**2).mean() + (p * long).std(ddof=0),
    "labels that are positions": lambda p: sum((p * s.sort_index())[i] ** 2 for i in range(4)),
    "a loop over the rows": lambda p: sum(x**2 for x in p * s),
    "xarray first": lambda p: ((line * p - line) ** 2)[1],
    "xarray before a result": lambda p: ((square - p * square.T) ** 2)[0, 1],
    "xarray first in a ufunc": lambda p: np.subtract(square, p * square.T)[0, 1],
    "xarray first, summed": lambda p: np.sum((line * p) ** 2) + ((line - p * line) ** 2).mean(),
    "xarray": lambda p: ((p * square - square) ** 2).sum(),
}
UNLIKE = {
    "columns in another order": lambda p: ((p * df - 2 * df[["b", "a"]]) ** 2).sum().sum(),
    "shifted rows": lambda p: np.sum((p * s[1:] - s[:-1]) ** 2),
    "shifted after": lambda p: np.sum(((p * s)[1:] - (p * s)[:-1]) ** 2),
    "rows in another order": lambda p: np.sum((p * s - s.sort_index()) ** 2),
    "two results": lambda p: np.sum(np.exp(p * s) * np.exp(p * s.sort_index())),
    "std": lambda p: (p * s).std(),
    "std of many rows": lambda p: (p * long).std(),
    "std after abs": lambda p: (p * s).abs().std(),
    "in": lambda p: p * (2.0 in p * gappy),
    "a negative label": lambda p: (p * long)[-1],
    "var": lambda p: np.sin(p * s).var(),
    "a frame's mean": lambda p: np.sum((p * df).mean() ** 2),
    "NaN by keyword": lambda p: np.sum(a=p * gappy),
    "a label after a keyword": lambda p: np.cumsum(a=p * s)[0],
    "a bound by keyword": lambda p: np.clip(p * np.ones(4), a_min=s, a_max=9).std(),
    "a label": lambda p: (p * s)[0],
    "NaN": lambda p: (p * gappy).sum(),
    "a frame and a column": lambda p: (p * df.iloc[:2] + df["a"].iloc[:2]).sum().sum(),
    "transposed dimensions": lambda p: ((p * square - square.T) ** 2).sum(),
    "a dimension by name": lambda p: ((p * square * line) ** 2).sum(),
    "other coordinates": lambda p: ((p * line - line[::-1]) ** 2).sum(),
    "degrees": lambda p: np.sum(np.sin(p * angles)),
    "degrees first": lambda p: np.sum(np.sin(angles * p)),
    "kilometres": lambda p: np.sum(p * lengths),
    "a mask": lambda p: np.sum(p * np.ma.masked_array([1.0, 2.0], [True, False])),
}


@pytest.mark.parametrize("name", ALIKE)
def test_what_means_the_same_on_a_table_differentiates(name):
    f = ALIKE[name]
    value, slope = tg.value_and_grad(f)(2.0)
    assert value == pytest.approx(float(f(2.0)), rel=1e-12)
    assert slope == pytest.approx(float(f(2 + 1e-6) - f(2 - 1e-6)) / 2e-6, rel=1e-6)


@pytest.mark.parametrize("name", UNLIKE)
@pytest.mark.parametrize("run", [lambda f: tg.grad(f)(2.0), lambda f: f(Value(2.0))])
def test_what_would_mean_something_else_is_refused_with_the_remedy(name, run):
    with pytest.raises((TypeError, ValueError), match=r"to_numpy|np\.asarray|Drop or fill"):
        run(UNLIKE[name])


@pytest.mark.parametrize("name", ["columns", "a mean", "xarray"])
def test_a_captured_table_compiles(name):
    assert tg.jit(tg.grad(ALIKE[name]))(2.0) == pytest.approx(tg.grad(ALIKE[name])(2.0))


def test_an_xarray_on_the_left_does_not_pair_other_coordinates_by_position():
    with pytest.raises(ValueError, match="conflicting"):
        line - Value(2.0) * line[::-1]


def test_a_key_that_pandas_rejects_is_a_position():
    assert (Value(2.0) * df)[:, 0].tolist() == [2, 4, 8]


@pytest.mark.parametrize(
    "f",
    [
        lambda p, i: p * (p * s > 3).std(),
        lambda p, i: (p * pd.Series([1.0, 2, 3, 4], [0, 1, 3, 2]))[i],
    ],
)
def test_what_is_refused_eagerly_is_refused_under_jit(f):
    for run in (tg.grad(f), tg.jit(tg.grad(f))):
        with pytest.raises(ValueError, match="to_numpy"):
            run(2.0, np.int64(2))


def test_a_quantity_that_takes_a_value_in_keeps_its_unit_and_is_no_result_of_a_transform():
    total = np.sum(lengths * Value(2.0))
    assert (total.magnitude.item(), total.units) == (6, lengths.units)
    with pytest.raises(TypeError, match="arithmetic of its own"):
        tg.grad(lambda p: np.sum(lengths * p))(2.0)


def test_fit_refuses_validation_columns_in_another_order():
    model, y = tg.nn.Linear(2, 1), np.ones((3, 1))
    arguments = model, tg.nn.MSELoss(), tg.optim.SGD(model.parameters(), lr=0.01), (df, y)
    with pytest.raises(ValueError, match="columns"):
        tg.fit(*arguments, validation=(df[["b", "a"]], y), epochs=1)


def test_threads_that_compute_on_tables_leave_the_warnings_on():
    filters, interval = list(warnings.filters), sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(4) as pool:
            assert set(pool.map(tg.grad(lambda p: (p * s).sum()), range(300))) == {13}
    finally:
        sys.setswitchinterval(interval)
    assert warnings.filters == filters
