"""Masks, and the names of axes and columns, of the arrays of other libraries."""

from typing import Any

import h5py
import netCDF4
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import stencilc
from stencilc._function import Function

pytestmark = [pytest.mark.usefixtures("scratch"), pytest.mark.filterwarnings("ignore:.*is never used")]

SOURCE = """
grid y = 3, x = 3
field u
field f = [0 * x for q in 0..2]
scalar s = 0
points p = [[0, 0], [1, 1]]
field gain[p]
field w[t, p]
step { u *= 2 }
"""
SQUARE = np.arange(9.0).reshape(3, 3)
HOLED = np.where(SQUARE == 5, np.nan, SQUARE)
TURNED = xr.DataArray(SQUARE.T, dims=("x", "y"))


@pytest.fixture
def program() -> stencilc.Program:
    return stencilc.Program(SOURCE, backend="reference")


def assert_gives(program: stencilc.Program, name: str, values: Any, expected: Any) -> None:
    """Both when the values are loaded and when they are assigned."""
    np.testing.assert_array_equal(program.start(load={name: values})[name], expected)
    sim = program.start()
    sim[name] = values
    np.testing.assert_array_equal(sim[name], expected)


@pytest.mark.parametrize("dtype", ["f8", "f4", "i2"])
def test_what_is_masked_is_nan(program: stencilc.Program, dtype: str) -> None:
    masked = np.ma.masked_equal(SQUARE.astype(dtype), 5)
    assert_gives(program, "u", masked, HOLED)
    assert_gives(program, "u", list(masked), HOLED)
    assert_gives(program, "f", [SQUARE, masked], [SQUARE, HOLED])
    assert_gives(program, "s", masked[1, 2], np.nan)
    assert masked.data[1, 2] == 5


def test_named_axes_may_come_in_any_order(program: stencilc.Program) -> None:
    assert_gives(program, "u", TURNED, SQUARE)
    assert_gives(program, "u", TURNED.variable, SQUARE)
    assert_gives(program, "u", TURNED.to_pandas(), SQUARE)
    assert_gives(program, "u", TURNED.rename(y="depth"), SQUARE)
    assert_gives(program, "u", TURNED.rename(x="a", y="b"), SQUARE.T)
    assert_gives(program, "u", TURNED.expand_dims("time", 1), SQUARE)
    assert_gives(program, "f", [TURNED, -TURNED.T], [SQUARE, -SQUARE])
    assert_gives(program, "f", xr.concat([TURNED, -TURNED], "item").T, [SQUARE, -SQUARE])
    assert np.array_equal(program.start(load={"u": TURNED.T}, transpose="u")["u"], SQUARE.T)


def test_an_assigned_line_spreads_along_the_axis_that_it_lacks(program: stencilc.Program) -> None:
    sim = program.start()
    sim["u"] = xr.DataArray([1, 2, 3], dims="y")
    assert sim["u"].tolist() == [[1, 1, 1], [2, 2, 2], [3, 3, 3]]


def test_a_variable_loads_as_its_file_does(program: stencilc.Program) -> None:
    packed = {"dtype": "i2", "scale_factor": 0.5, "add_offset": 2.0, "_FillValue": -99}
    xr.Dataset({"u": (("x", "y"), HOLED.T)}).to_netcdf("m.nc", encoding={"u": packed})
    np.testing.assert_array_equal(program.start(load={"u": "m.nc"})["u"], HOLED)
    for is_decoded in (True, False):
        assert_gives(program, "u", xr.load_dataarray("m.nc", mask_and_scale=is_decoded), HOLED)
    with netCDF4.Dataset("m.nc") as file:
        assert_gives(program, "u", file["u"], HOLED)
    with h5py.File("m.h5", "w") as file:
        file["u"] = SQUARE.T
        file["u"].dims[0].label = "x"
        assert_gives(program, "u", file["u"], SQUARE)


def test_a_data_frame_loads_as_its_table_does(program: stencilc.Program) -> None:
    stations = pd.DataFrame({"name": ["near", "far"], "rec_x": [2, 0.5], "gain": [7, 8], "rec_y": [1, 2]})
    wavelets = pd.DataFrame({"time": [0.0, 0.1, 0.2], "a": [1, 2, 3], "b": [4, 5, 6]})
    stations.to_csv("stations.csv")
    wavelets.to_csv("wavelets.csv")
    for points, rows in (stations, wavelets), ("stations.csv", "wavelets.csv"):
        sim = program.start(load={"p": points, "gain": points, "w": rows})
        assert sim["p"].tolist() == [[1, 2], [2, 0.5]]
        assert sim["gain"].tolist() == [7, 8]
        assert sim["w"].tolist() == [[1, 4], [2, 5], [3, 6]]
    assert program.start(load={"p": stations.iloc[1, 1:]})["p"].tolist() == [[2, 0.5]]
    positions = xr.DataArray([[2, 1]], dims=("station", "axis"), coords={"axis": ["x", "y"]})
    assert program.start(load={"p": positions})["p"].tolist() == [[1, 2]]


def test_a_missing_cell_is_nan(program: stencilc.Program) -> None:
    assert_gives(program, "u", pd.DataFrame(HOLED).astype("Int64"), HOLED)
    assert_gives(program, "u", pd.DataFrame(HOLED).astype("Float64").astype(object), HOLED)


def test_the_arrays_of_an_objective_keep_their_names(program: stencilc.Program) -> None:
    assert np.array_equal(program.gradient(dot={"u": TURNED}, wrt="u")[1]["u"], 2 * SQUARE)
    assert np.array_equal(program.gradient(fit={"u": TURNED}, wrt="u")[1]["u"], -2 * SQUARE)


@pytest.mark.filterwarnings("ignore:the run ended with NaN")
def test_the_fixed_inputs_of_a_function_keep_their_mask_and_names(program: stencilc.Program) -> None:
    xr.Dataset({"u": (("x", "y"), HOLED.T)}).to_netcdf("m.nc", encoding={"u": {"_FillValue": -99}})
    with netCDF4.Dataset("m.nc") as file:
        function = Function(program, "s", "u", {"u": file["u"]}, None)
    np.testing.assert_array_equal(function.run([0.0])[0], 2 * HOLED)


@pytest.mark.parametrize(
    ("name", "values", "cause"),
    [
        ("u", xr.Dataset({"u": TURNED}), "pick one of its arrays"),
        ("u", TURNED[:2], "over x, y"),
        ("f", [TURNED, TURNED.rename(x="z")], "different axes"),
        ("p", pd.DataFrame({"x": [1, "two"], "y": [1, 2]}), "'two'"),
        ("p", pd.DataFrame({"x": [1, 2], "a": [1, 2], "b": [1, 2]}), "no column is named `y`"),
        ("p", pd.DataFrame({"name": ["near", "far"]}), "no column of numbers"),
    ],
)
def test_what_does_not_fit_is_refused(program: stencilc.Program, name: str, values: Any, cause: str) -> None:
    with pytest.raises(stencilc.Error, match=cause):
        program.start(load={name: values})
