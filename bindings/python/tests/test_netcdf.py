"""What the attributes and the dimensions of NetCDF mean, in each of its formats."""

from pathlib import Path
from typing import Any

import netCDF4
import numpy as np
import pytest
from numpy.typing import ArrayLike, NDArray

import stencilc

pytestmark = [pytest.mark.usefixtures("scratch"), pytest.mark.filterwarnings("ignore:.*is never used")]

SQUARE = np.arange(9.0).reshape(3, 3)
NAN = np.nan
FORMATS = pytest.mark.parametrize("form", ["NETCDF3_64BIT_DATA", "NETCDF4"])


def loaded(path: str, source: str = "grid x = 4  field u", **options: Any) -> NDArray[Any]:
    return stencilc.compile(source + "  step { }", load={"u": path}, backend="reference", **options)["u"]


def write_line(form: str, dtype: str, stored: ArrayLike, **attributes: Any) -> str:
    """Four values, of which those after `stored` are never written."""
    with netCDF4.Dataset("m.nc", "w", format=form) as file:
        file.createDimension("x", 4)
        variable = file.createVariable("u", dtype, ("x",), fill_value=attributes.pop("_FillValue", None))
        variable[: np.size(stored)] = stored
        variable.setncatts(attributes)
    return "m.nc"


@FORMATS
@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f4", "f8"])
def test_what_was_never_written_is_missing(form: str, dtype: str) -> None:
    packed = write_line(form, dtype, [1, 2], scale_factor=0.5, add_offset=10.0)
    np.testing.assert_array_equal(loaded(packed), [10.5, 11, NAN, NAN])
    if dtype[1] != "1":
        np.testing.assert_array_equal(loaded(write_line(form, dtype, [1, 2], missing_value=2)), [1, NAN, NAN, NAN])


@FORMATS
@pytest.mark.parametrize(
    ("dtype", "stored", "attributes", "expected"),
    [
        ("u1", [0, 1, 254, 255], {}, [0, 1, 254, 255]),
        ("i2", [-32767, 0, 1, 2], {"_FillValue": 2}, [-32767, 0, 1, NAN]),
        ("i2", [1, 2, 3, 4], {"missing_value": np.int16([1, 3])}, [NAN, 2, NAN, 4]),
        ("f4", [1, 2, 3, -999.9], {"missing_value": "-999.9"}, [1, 2, 3, NAN]),
        ("f4", [-1, 0, 0.1, 0.2], {"valid_range": [0, 0.1]}, [NAN, 0, np.float32(0.1), NAN]),
        ("f8", [1, 2, 3, np.inf], {"valid_min": 2.0}, [NAN, 2, 3, np.inf]),
        ("i4", [1, 2, 3, 4], {"valid_max": 2}, [1, 2, NAN, NAN]),
        ("i2", [1, 2, 3, 4], {"scale_factor": 10.0, "valid_range": np.int16([2, 3])}, [NAN, 20, 30, NAN]),
        ("i2", [1, 2, 3, 4], {"scale_factor": -10.0, "valid_range": [-30.0, -20.0]}, [NAN, -20, -30, NAN]),
        ("i1", [1, -128, -2, -1], {"_Unsigned": "true", "_FillValue": -1}, [1, 128, 254, NAN]),
        ("i1", [1, -128, -2, -1], {"valid_range": np.int16([0, 254])}, [1, 128, 254, NAN]),
        ("i2", [1, 2, 3, 4], {"scale_factor": "0.5"}, [0.5, 1, 1.5, 2]),
    ],
)
def test_attributes(form: str, dtype: str, stored: ArrayLike, attributes: dict[str, Any], expected: ArrayLike) -> None:
    np.testing.assert_array_equal(loaded(write_line(form, dtype, stored, **attributes)), expected)


@FORMATS
def test_senseless_attributes_are_refused(form: str) -> None:
    for cause, attributes in [
        ("scale_factor", {"scale_factor": "tenths"}),
        ("add_offset", {"add_offset": [1.0, 2.0]}),
        ("valid range", {"valid_range": np.int16([5, 1])}),
    ]:
        with pytest.raises(stencilc.Error, match=cause):
            loaded(write_line(form, "i2", [1, 2, 3, 4], **attributes))


@FORMATS
@pytest.mark.parametrize("path", ["m.nc", "m.h5", "m.HE5"])
def test_the_ending_does_not_change_the_values(form: str, path: str) -> None:
    with netCDF4.Dataset(path, "w", format=form) as file:
        file.createDimension("x", 3)
        file.createDimension("y", 3)
        file.createVariable("height", "f4", ("x", "y"))[:] = -SQUARE
        speed = file.createVariable("speed", "i2", ("x", "y"), fill_value=4)
        speed[:] = SQUARE
        speed.setncatts({"scale_factor": 0.5, "add_offset": 1500.0, "coordinates": "height"})
    expected = np.where(SQUARE == 4, NAN, 1500 + SQUARE / 2).T
    np.testing.assert_array_equal(loaded(path, "grid y = 3, x = 3  field u"), expected)


@FORMATS
@pytest.mark.parametrize("dimensions", [("y", "x"), ("x", "y"), ("lat", "lon")])
def test_a_transpose_is_obeyed_whatever_the_names(form: str, dimensions: tuple[str, str]) -> None:
    with netCDF4.Dataset("m.nc", "w", format=form) as file:
        for name in dimensions:
            file.createDimension(name, 3)
        file.createVariable("u", "f8", dimensions)[:] = SQUARE
    assert np.array_equal(loaded("m.nc", "grid y = 3, x = 3  field u", transpose="u"), SQUARE.T)


@FORMATS
def test_a_variable_is_as_long_as_its_unlimited_dimension(form: str) -> None:
    with netCDF4.Dataset("m.nc", "w", format=form) as file:
        file.createDimension("x", None)
        file.createVariable("v", "i2", ("x",))[:] = [1, 2, 3, 4]
        file.createVariable("u", "i2", ("x",))[:] = [5, 6]
    np.testing.assert_array_equal(loaded("m.nc"), [5, 6, NAN, NAN])


@FORMATS
def test_a_dimension_is_not_the_variable_of_its_name(form: str) -> None:
    for variable in ("u", "speed"):
        with netCDF4.Dataset("m.nc", "w", format=form) as file:
            file.createDimension("u", 4)
            file.createDimension("x", 4)
            file.createVariable(variable, "f8", ("x",))[:] = [1, 2, 3, 4]
        assert loaded("m.nc").tolist() == [1, 2, 3, 4]


@FORMATS
def test_a_variable_may_be_named_like_a_type(form: str) -> None:
    with netCDF4.Dataset("m.nc", "w", format=form) as file:
        file.createDimension("x", 4)
        file.createVariable("u8", "f8", ("x",))[:] = [1, 2, 3, 4]
    assert loaded("m.nc:u8").tolist() == [1, 2, 3, 4]
    with pytest.raises(stencilc.Error, match="no array `i8`"):
        loaded("m.nc:i8", "grid x = 1  field u[t]")
    Path("raw.nc").write_bytes(bytes([1, 2, 3, 4]))
    assert loaded("raw.nc:u8").tolist() == [1, 2, 3, 4]
