"""Fields of each stored type and with data axes, as NumPy and xarray see them."""

import pickle

import numpy as np
import pytest
import xarray

import stencilc

TYPES = """precision f32  grid x = 4  steps 2
field byte: u8  field short: i16  field half: f16  field brain: bf16  field double: f64  field pair: bf16 = [0, 1]
step { byte += 1  short += 1  brain *= 2  pair *= 1  double += half }"""
ENSEMBLE = """grid y = 2, x = 3  steps 2  axis m = 4  points p = [[0, 1], [1, 2]]
field u[m, y, x] = m  field eta[x]  field held[m, p]  field rate[m] = 1
step { u += rate  eta = sum(u along m, y)  held += u[@p]  record zonal = mean(u along x) }"""
AWKWARD = np.array([1 + 2**-11 + 2**-40, 2.5, -32767, 300])
ROUNDED = {
    "byte": np.array([1, 2, 0, 255], np.uint8),
    "short": np.array([1, 2, -32767, 300], np.int16),
    "half": np.array([1 + 2**-10, 2.5, -32768, 300], np.float16),
    "brain": np.array([1, 2.5, -32768, 300], np.float32),
    "double": AWKWARD,
}


@pytest.mark.parametrize("name", ROUNDED)
def test_loading_and_assigning_round_as_a_step_does(name):
    loaded, assigned = stencilc.compile(TYPES, load={name: AWKWARD}), stencilc.compile(TYPES)
    assigned[name] = AWKWARD[np.newaxis]
    for sim in loaded, assigned, stencilc.compile(TYPES, load={name: ROUNDED[name]}):
        np.testing.assert_array_equal(sim[name], ROUNDED[name], strict=True)
    with pytest.raises(stencilc.Error, match=r"has the shape \(4,\)"):
        assigned[name] = [1, 2]


def test_a_wide_integer_reaches_a_wide_field_whole():
    assert stencilc.compile(TYPES, load={"double": np.full(4, 2**24 + 1)})["double"][0] == 2**24 + 1


def test_a_view_is_written_and_a_copy_refuses():
    sim = stencilc.compile(TYPES)
    byte = sim["byte"]
    byte[1] = 254
    sim["half"][2] = 0.5
    sim["pair"] = [[3], [257]]
    sim.run()
    assert byte.tolist() == [2, 255, 2, 2] and sim["double"].tolist() == [0, 0, 1, 0]
    assert [item[0] for item in sim["pair"]] == [3, 256]
    with pytest.raises(ValueError, match="read-only"):
        sim["brain"][0] = 1


@pytest.mark.parametrize("ending", ["nc", "zarr"])
def test_xarray_reads_each_type(tmp_path, ending):
    sim, path = stencilc.compile(TYPES, load=ROUNDED), tmp_path / f"all.{ending}"
    sim.save(", ".join(ROUNDED), path)
    with xarray.open_dataset(path, engine="zarr" if ending == "zarr" else "netcdf4") as saved:
        for name, values in ROUNDED.items():
            dtype = np.float32 if (name, ending) == ("half", "nc") else values.dtype
            np.testing.assert_array_equal(saved[name].values, values.astype(dtype), strict=True)


def test_data_axes_have_names_and_sizes(tmp_path):
    program = pickle.loads(pickle.dumps(stencilc.Program(ENSEMBLE, defines={"nm": 3})))
    start = xarray.DataArray(np.arange(18.0).reshape(3, 3, 2), dims=("x", "m", "y"))
    sim = program.start(load={"u": start})
    sim["rate"] = xarray.DataArray([1, 2, 3], dims="m")
    sim.run()
    assert program.axes == sim.axes == {"m": 3}
    assert [sim.dims(name) for name in ("eta", "held", "zonal")] == [("x",), ("m", "p"), ("t", "m", "y")]
    u = xarray.DataArray(sim["u"], dims=sim.dims("u"))
    xarray.testing.assert_equal(u, (start + xarray.DataArray([2, 4, 6], dims="m")).transpose("m", "y", "x"))
    np.testing.assert_array_equal(sim["eta"], u.sum(["m", "y"]))
    np.testing.assert_array_equal(sim["zonal"][-1], u.mean("x"))

    sim.save("u[m = 1..], held", tmp_path / "out.nc")
    with xarray.open_dataset(tmp_path / "out.nc") as saved:
        assert saved["u"]["m"].values.tolist() == [1, 2] and saved["held"].dims == ("m_held", "p")
        np.testing.assert_array_equal(saved["u"], u[1:])


def test_views_of_fields_with_fewer_axes_follow_the_run():
    sim = stencilc.compile(ENSEMBLE)
    eta, held = sim["eta"], sim["held"]
    held[3, 1] = 100
    sim.run()
    assert eta.tolist() == [28, 28, 28] and held[3].tolist() == [9, 109]


def test_a_derivative_has_the_type_in_which_its_field_is_read():
    _, by = stencilc.Program(TYPES).gradient(sum="double", wrt=["half", "double"])
    np.testing.assert_array_equal(by["half"], np.full(4, 2, np.float32), strict=True)
    np.testing.assert_array_equal(by["double"], np.ones(4), strict=True)
