"""Files that other libraries wrote."""

from pathlib import Path
from typing import Any

import h5py
import netCDF4
import numpy as np
import pandas as pd
import pytest
import segyio
import xarray as xr
from numpy.typing import NDArray
from PIL import Image

import stencilc

pytestmark = [pytest.mark.usefixtures("scratch"), pytest.mark.filterwarnings("ignore:.*is never used")]

PLANE = np.round(np.random.default_rng(1).uniform(-50, 50, (3, 4)), 2)
# Large enough for several blocks, and with no size that a chunk divides.
VOLUME = np.random.default_rng(2).uniform(-1, 1, (37, 5, 301)).astype(np.float32)


def loaded(path: str, shape: tuple[int, ...], **options: Any) -> NDArray[Any]:
    axes = ", ".join(f"{axis} = {size}" for axis, size in zip("zyx"[-len(shape) :], shape, strict=True))
    return stencilc.compile(f"grid {axes}  field u  step {{ }}", load={"u": path}, **options)["u"]


def refusal(path: str, shape: tuple[int, ...]) -> str:
    with pytest.raises(stencilc.Error) as raised:
        loaded(path, shape)
    assert raised.value.kind == "file"
    return str(raised.value)


@pytest.mark.parametrize("libver", ["earliest", "latest"])
@pytest.mark.parametrize(
    "storage",
    [
        {},
        {"chunks": (8, 2, 64)},
        {"chunks": True, "compression": "gzip", "shuffle": True, "fletcher32": True},
        {"chunks": (37, 1, 100), "compression": "lzf"},
        {"chunks": (5, 5, 50), "maxshape": (None, 5, 301)},
        {"chunks": (5, 5, 50), "maxshape": (None, None, 301), "compression": "gzip"},
    ],
)
def test_hdf5_in_every_layout(libver: str, storage: dict[str, Any]) -> None:
    values = np.round(4 * VOLUME)
    with h5py.File("m.H5", "w", libver=libver) as file:
        file.create_dataset("model/speed", data=values, **storage)
    assert np.array_equal(loaded("m.H5", VOLUME.shape), values)


def test_hdf5_after_a_user_block_or_written_in_part() -> None:
    with h5py.File("m.h5", "w", userblock_size=512) as file:
        file["whole"] = VOLUME
        file.create_dataset("never", VOLUME.shape, "f8", fillvalue=7)
        file.create_dataset("part", VOLUME.shape, "f8", chunks=(8, 2, 64), fillvalue=7)[9:20] = VOLUME[9:20]
        expected = {name: file[name][...] for name in file}
    for name, values in expected.items():
        assert np.array_equal(loaded(f"m.h5:{name}", VOLUME.shape), values)


@pytest.mark.parametrize("dtype", ["?", "i1", "u1", ">i2", "<u4", "i8", "f2", ">f4", ">f8"])
def test_hdf5_of_every_type(dtype: str) -> None:
    values = np.abs(PLANE).astype(dtype)
    with h5py.File("m.h5", "w") as file:
        file["model"], file["title"] = values, "the only other array is text"
    assert np.array_equal(loaded("m.h5", (3, 4)), values)


def test_hdf5_arrays_are_picked_by_name() -> None:
    with h5py.File("m.h5", "w") as file:
        file["a/rho"], file["b/speed"], file["complex"] = PLANE, -PLANE, 1j * PLANE
        file["a/circle"], file["alias"] = file["a"], h5py.SoftLink("/a/rho")
        file.create_dataset("huge", (1 << 20, 1 << 20), "f8", chunks=(64, 64), compression="gzip")
        file.create_dataset("blank", (3, 4), "f4", chunks=(2, 2), fillvalue=7)
    for key, values in ("speed", -PLANE), ("/a/rho", PLANE), ("alias", PLANE), ("blank", np.full((3, 4), 7)):
        assert np.array_equal(loaded(f"m.h5:{key}", (3, 4)), values)
    assert "`b/speed`" in refusal("m.h5", (3, 4))
    assert "no array `vs`" in refusal("m.h5:vs", (3, 4))
    assert "complex" in refusal("m.h5:complex", (3, 4))
    assert "(1048576, 1048576)" in refusal("m.h5:huge", (3, 4))


@pytest.mark.parametrize("labels", [("X", "y"), ("x", "")])
def test_hdf5_labels_turn_a_square(labels: tuple[str, str]) -> None:
    with h5py.File("m.h5", "w") as file:
        file["u"] = PLANE[:, :3]
        for dimension, label in zip(file["u"].dims, labels, strict=True):
            dimension.label = label
    assert np.array_equal(loaded("m.h5", (3, 3)), PLANE[:, :3].T)


@pytest.mark.parametrize("form", ["NETCDF3_CLASSIC", "NETCDF3_64BIT_OFFSET", "NETCDF3_64BIT_DATA", "NETCDF4"])
def test_netcdf_is_unpacked_masked_and_ordered_by_name(form: str) -> None:
    with netCDF4.Dataset("m.nc", "w", format=form) as file:
        for name, size in {"time": None, "X": 301, "z": 37, "y": 5}.items():
            file.createDimension(name, size)
            file.createVariable(name, "f8", (name,))[:] = np.arange(size or 1)
        speed = file.createVariable("speed", "i2", ("time", "X", "z", "y"), fill_value=-999, zlib=form == "NETCDF4")
        speed.setncatts({"scale_factor": 0.125, "add_offset": 3000.0, "valid_range": [2900.5, 3100.5]})
        speed[0] = np.ma.masked_less(3000 + 100 * VOLUME.transpose(2, 0, 1), 2910)
    with xr.open_dataset("m.nc") as expected:
        values = expected["speed"][0].transpose("z", "y", "X").values
    assert np.isnan(values).any()
    assert np.array_equal(loaded("m.nc", VOLUME.shape), values, equal_nan=True)


def test_netcdf_names_turn_a_square_and_groups_are_searched() -> None:
    square = PLANE[:, :3]
    xr.Dataset({"u": (("x", "y"), square), "v": (("y", "x"), square)}).to_netcdf("m.nc", group="inner")
    assert np.array_equal(loaded("m.nc", (3, 3)), square.T)
    assert np.array_equal(loaded("m.nc:inner/v", (3, 3)), square)
    assert "over x, y" in refusal("m.nc", (3, 4))


def write_segy(path: str, values: NDArray[Any], code: int = 5, endian: str = "big", texts: int = 0) -> None:
    spec = segyio.spec()
    spec.format, spec.endian, spec.ext_headers = code, endian, texts
    spec.samples, spec.tracecount = range(len(values)), values[0].size
    with segyio.create(path, spec) as file:
        for trace, index in enumerate(np.ndindex(values.shape[1:])):
            file.header[trace] = {segyio.su.iline: 10 + index[0], segyio.su.xline: 20 + index[-1]}
            file.trace[trace] = np.ascontiguousarray(values[(slice(None), *index)], file.dtype)


@pytest.mark.parametrize("endian", ["big", "little"])
@pytest.mark.parametrize("code", [1, 2, 3, 5, 6, 8])
def test_segy_of_every_sample_format(code: int, endian: str) -> None:
    write_segy("m.sgy", 100 * VOLUME, code, endian, texts=code % 2)
    with segyio.open("m.sgy", ignore_geometry=True, endian=endian) as file:
        expected = file.trace.raw[:].T.reshape(VOLUME.shape)
    assert np.array_equal(loaded("m.sgy", VOLUME.shape), expected)


def test_segy_shapes() -> None:
    write_segy("m.SEGY", VOLUME)
    assert np.array_equal(loaded("m.SEGY", (37, 1505)), VOLUME.reshape(37, -1))
    assert np.array_equal(loaded("m.SEGY", (301, 5, 37), transpose="u"), VOLUME.T)
    assert "--transpose u" in refusal("m.SEGY", (1505, 37))
    assert "5 lines of 301 traces" in refusal("m.SEGY", (37, 301, 5))
    Path("short.sgy").write_bytes(Path("m.SEGY").read_bytes()[:-10])
    assert "cut short" in refusal("short.sgy", VOLUME.shape)

    write_segy("w.sgy", VOLUME[:, 0, :1])
    source = "grid x = 3  points p = [[1]]  field w[t, p]  field u  step { u[@p] += w }"
    assert np.array_equal(stencilc.compile(source, load={"w": "w.sgy"})["w"], VOLUME[:, 0, :1])


@pytest.mark.parametrize("mode", ["1", "L", "LA", "P", "RGB", "RGBA"])
def test_pictures_give_their_brightness(mode: str) -> None:
    picture = Image.fromarray(np.random.default_rng(3).integers(0, 256, (6, 11, 3), np.uint8)).convert(mode)
    picture.save("m.png")
    grey = np.asarray(picture.convert("L")) / 255
    assert np.abs(loaded("m.png", (6, 11)) - grey).max() <= (0 if mode in ("1", "L", "LA") else 0.51 / 255)


@pytest.mark.parametrize(
    "style", [{}, {"index": False}, {"sep": ";", "decimal": ","}, {"sep": "\t", "encoding": "utf-16"}, {"quoting": 1}]
)
def test_data_frames(style: dict[str, Any]) -> None:
    pd.DataFrame(PLANE).to_csv("m.csv", **style)
    assert np.array_equal(loaded("m.csv", (3, 4)), PLANE)
    pd.DataFrame({"name": ["near, left", "far"], "X": [3, 0.5], "gain": [2, 4], "y": [1, 2]}).to_csv("p.csv", **style)
    source = "grid y = 3, x = 4  points p = [[0, 0]]  field gain[p]  field u  step { u[@p] += gain }"
    sim = stencilc.compile(source, load={"p": "p.csv", "gain": "p.csv"})
    assert (sim["p"].tolist(), sim["gain"].tolist()) == ([[1, 3], [2, 0.5]], [2, 4])


@pytest.mark.parametrize("name", ["m.h5", "classic.nc", "m.nc", "m.sgy", "m.png", "m.npz"])
def test_damage_is_an_error_and_never_a_crash(name: str) -> None:
    with h5py.File("m.h5", "w") as file:
        file.create_dataset("u", data=PLANE, compression="gzip")
    xr.Dataset({"u": (("y", "x"), PLANE)}).to_netcdf("m.nc")
    xr.Dataset({"u": (("y", "x"), PLANE)}).to_netcdf("classic.nc", format="NETCDF3_CLASSIC")
    write_segy("m.sgy", PLANE)
    Image.new("RGB", (4, 3)).save("m.png")
    np.savez_compressed("m.npz", u=PLANE)
    program, whole = stencilc.Program("grid y = 3, x = 4  field u  step { }"), Path(name).read_bytes()
    random, refused = np.random.default_rng(4), 0
    for trial in range(300):
        damaged = bytearray(whole[: random.integers(len(whole))] if trial % 4 == 0 else whole)
        for at in random.integers(0, len(damaged), 4) if damaged else []:
            damaged[at] = random.choice([0, 1, 127, 255])
        Path(name).write_bytes(damaged)
        try:
            program.start(load={"u": name})
        except stencilc.Error as error:
            refused += name in str(error)
    assert refused >= 70
