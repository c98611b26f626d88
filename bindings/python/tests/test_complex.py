"""Complex fields, lists, scalars and records as NumPy's complex arrays."""

import h5py
import numpy as np
import pytest

import stencilc

TURNING = """grid y = 2, x = 3  steps 2  points at = [[1, 2]]
field z: complex  field f = [z, 1]  field u  scalar s = 1j
step { z *= s  f += z  u = abs(z)  record heard = z[@at]  record total = sum(z) }"""
START = np.arange(6).reshape(2, 3) + 1j * np.array([[1], [-2]])


@pytest.mark.parametrize(("precision", "dtype"), [("f32", np.complex64), ("f64", np.complex128)])
def test_each_kind_is_loaded_and_read(precision, dtype):
    sim = stencilc.compile(TURNING, precision=precision, load={"z": START.T}, transpose="z", defines={"s": -2j})
    sim.run()
    assert list(sim) == ["z", "u", "f", "s", "at", "heard", "total"]
    assert sim["s"] == -2j and sim["s.imag"] == -2
    assert (sim["z"].dtype, sim["heard"].dtype, sim["total"].dtype) == (dtype, dtype, np.complex128)
    np.testing.assert_array_equal(sim["z"], -4 * START)
    np.testing.assert_array_equal(sim["f"], [(-3 - 2j) * START, 1 + (-4 - 2j) * START])
    np.testing.assert_array_equal(sim["heard"][:, 0], np.array([-2j, -4]) * START[1, 2])
    np.testing.assert_array_equal(sim["total"], np.array([-2j, -4]) * START.sum())


def test_a_copy_is_read_only_and_a_part_is_a_view():
    sim = stencilc.compile(TURNING)
    with pytest.raises(ValueError, match="read-only"):
        sim["z"][0, 0] = 1
    sim["z"], sim["f"], sim["s"] = START, 2j, 3
    sim["z.imag"][0] = 7
    sim["f[1]"] = sim["f[1].imag"]
    assert sim["z"][0, 1] == 1 + 7j and sim["s"] == 3
    np.testing.assert_array_equal(sim["f"], [np.full((2, 3), 2j), np.full((2, 3), 2)])
    with pytest.raises(stencilc.Error, match="complex"):
        sim["u"] = START


@pytest.mark.parametrize("dtype", ["<c8", ">c16", np.clongdouble])
def test_files_of_each_complex_type(tmp_path, dtype):
    np.save(tmp_path / "z.npy", np.asfortranarray(START.astype(dtype)))
    np.savez_compressed(tmp_path / "all.npz", f=np.array([START, -START], dtype), s=np.array(2 - 1j, dtype))
    load = {"z": tmp_path / "z.npy", "f": tmp_path / "all.npz", "s": tmp_path / "all.npz"}
    sim = stencilc.compile(TURNING, precision="f32", load=load)
    assert sim["s"] == 2 - 1j
    np.testing.assert_array_equal(sim["z"], START)
    sim.save("f", tmp_path / "f.npy")
    np.testing.assert_array_equal(np.load(tmp_path / "f.npy"), np.array([START, -START], np.complex64), strict=True)


@pytest.mark.parametrize("libver", ["earliest", "latest"])
@pytest.mark.parametrize("storage", [{}, {"chunks": (1, 2), "compression": "gzip", "shuffle": True}])
@pytest.mark.parametrize("dtype", ["<c8", ">c16"])
def test_hdf5_as_h5py_and_matlab_write_it(tmp_path, libver, storage, dtype):
    values = START.astype(dtype)
    part = values.real.dtype
    with h5py.File(tmp_path / "m.h5", "w", libver=libver) as file:
        file.create_dataset("z", data=values, **storage)
        file.create_dataset("matlab", data=values.view([("real", part), ("imag", part)]), **storage)
        file.create_dataset("swapped", data=values.view([("i", part), ("r", part)]), **storage)
    for name in ("z", "matlab"):
        np.testing.assert_array_equal(stencilc.compile(TURNING, load={"z": f"{tmp_path}/m.h5:{name}"})["z"], START)
    with pytest.raises(stencilc.Error, match="records"):
        stencilc.compile(TURNING, load={"z": f"{tmp_path}/m.h5:swapped"})


def test_derivatives_are_complex():
    sim = stencilc.compile(TURNING, load={"z": START})
    assert sim["z"][0, 0] == 1j
    weights = START.conj() + 1
    objective, by = sim.gradient(dot={"z": weights}, sum="s", wrt=["z", "s", "z.imag"])
    assert objective == (-START * weights.conj()).real.sum()
    assert by["s"] == 1 + (weights * (2j * START).conj()).sum()
    np.testing.assert_array_equal(by["z"], -weights)
    np.testing.assert_array_equal(by["z.imag"], -weights.imag)
