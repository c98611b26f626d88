"""Other libraries read our files."""

import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import h5py
import netCDF4
import numpy as np
import pytest
import segyio
import xarray as xr
from numpy.typing import NDArray
from PIL import Image, ImageSequence

import stencilc

pytestmark = [pytest.mark.usefixtures("scratch"), pytest.mark.filterwarnings("ignore:.*is never used")]

SOURCE = """
precision f32
grid y = 6, x = 9
steps 25
field u = 10 * y + x
field f = [u + q for q in 0..2]
field pulse[t] = t / 2
scalar clock = 0
points line = [[1, 2], [3, 4.5], [5, 8]]
step { u += 100  clock += 0.1  record shot = u[@line] every 2  record top = max(u) + pulse }
"""
START = 10 * np.arange(6)[:, None] + np.arange(9)
BOTH = pytest.mark.parametrize("path", ["u.nc", "u.zarr"])


def command(flags: str) -> list[str]:
    Path("p.stencil").write_text(SOURCE)
    return [sys.executable, "-m", "stencilc", "run", "p.stencil", *flags.split()]


def run(flags: str) -> None:
    subprocess.run(command(flags), check=True, stdout=subprocess.DEVNULL)


def opened(path: str) -> xr.DataArray:
    return xr.load_dataarray(path, engine="zarr" if path.endswith("zarr") else "netcdf4")


def assert_frames(path: str, times: list[int]) -> None:
    frames = opened(path)
    assert (frames.dims, frames["t"].values.tolist()) == (("t", "y", "x"), times)
    assert np.array_equal(frames, START + 100 * np.array(times)[:, None, None])


def levels(picture: Image.Image, palette: list[int]) -> NDArray[Any]:
    colours = np.reshape(palette, (-1, 3))
    return (np.asarray(picture.convert("RGB"))[:, :, None] == colours).all(axis=3).argmax(axis=2)


@BOTH
def test_everything_has_named_dimensions_and_coordinates(path: str) -> None:
    sim = stencilc.compile(SOURCE, start=3)
    sim.save("shot", path)
    assert opened(path).shape == (0, 3)
    sim.run(6)
    for what, name, coordinates, values in [
        ("u", "u", {"y": range(6), "x": range(9)}, sim["u"]),
        ("u[y = 1..=4, x = 2.. every 3]", "u", {"y": [1, 2, 3, 4], "x": [2, 5, 8]}, sim["u"][1:5, 2::3]),
        ("f[y = 2, every 4]", "f", {"f_item": [0, 1], "x": [0, 4, 8]}, np.array(sim["f"])[:, 2, ::4]),
        ("f[1][x = 0]", "f_1", {"y": range(6)}, sim["f[1]"][:, 0]),
        ("shot", "shot", {"t": [3, 5, 7], "line": range(3)}, sim["shot"]),
        ("shot[t = 4.., line every 2]", "shot", {"t": [5, 7], "line": [0, 2]}, sim["shot"][1:, ::2]),
        ("top", "top", {"t": range(3, 9)}, sim["top"]),
        ("pulse", "pulse", {"t": range(9)}, sim["pulse"][:9]),
        ("clock", "clock", {}, np.float64(sim["clock"])),
    ]:
        shutil.rmtree(path) if path.endswith("zarr") else Path(path).unlink()
        sim.save(what, path)
        found = opened(path)
        assert (found.name, found.dims, found.dtype) == (name, tuple(coordinates), values.dtype), what
        assert all(found[axis].values.tolist() == list(each) for axis, each in coordinates.items()), what
        assert np.array_equal(found, values), what
    assert [entry.name for entry in Path().iterdir()] == [path]


@BOTH
def test_an_array_of_several_chunks(path: str) -> None:
    sim = stencilc.compile("precision f32  grid z = 2, y = 1001, x = 700  field u = random(1)  step { }")
    sim.save("u", path)
    assert np.array_equal(opened(path), sim["u"])


def test_netcdf_opens_elsewhere_and_loads_back() -> None:
    run("--every 10 --save u=u.nc --save f=f.nc --save shot=shot.nc --save clock=clock.nc")
    with netCDF4.Dataset("u.nc") as file:
        assert file.dimensions["t"].isunlimited() and file["u"].shape == (3, 6, 9)
    assert xr.load_dataarray("u.nc", engine="scipy").equals(opened("u.nc"))
    assert np.allclose(opened("clock.nc"), [1, 2, 2.5]) and opened("shot.nc").shape == (12, 3)
    opened("f.nc")[-1].to_netcdf("last.nc")
    assert h5py.is_hdf5("last.nc")
    assert np.array_equal(stencilc.compile(SOURCE, load={"f": "last.nc"})["f"], [START, START + 1])


@BOTH
def test_files_grow_and_a_resumed_run_goes_on_with_them(path: str) -> None:
    run(f"--steps 12 --every 4 --save u={path} --checkpoint early.npz")
    run(f"--every 4 --save u={path} --resume early.npz --steps 30")
    assert_frames(path, [4, 8, 12, 16, 20, 24, 28, 30])
    run(f"--every 5 --save u={path} --resume early.npz --steps 21")
    assert_frames(path, [4, 8, 12, 15, 20, 21])
    run(f"--every 5 --save u={path} --resume early.npz")
    assert_frames(path, [4, 8, 12])
    with pytest.raises(stencilc.Error, match="something else"):
        stencilc.compile(SOURCE, resume="early.npz").snapshots("u[x = 1..9]", path)
    run(f"--every 20 --save u={path}")
    assert_frames(path, [20, 25])


@BOTH
def test_a_killed_run_leaves_its_frames(path: str) -> None:
    with subprocess.Popen(command(f"--steps 1e12 --every 1 --save u={path} --save clock=c{{t}}.npy")) as process:
        while not Path("c600.npy").exists() and process.poll() is None:
            time.sleep(0.01)
        process.send_signal(signal.SIGKILL)
    count = len(opened(path))
    assert count >= 599
    assert_frames(path, list(range(1, count + 1)))


@BOTH
def test_a_snapshot_holds_the_values_of_its_own_step(path: str) -> None:
    sim = stencilc.compile(SOURCE)
    with sim.snapshots("u", path) as frames:
        for _ in range(3):
            frames.take()
            sim.run(7)
    assert_frames(path, [0, 7, 14])
    with pytest.raises(stencilc.Error, match="finished"):
        frames.take()


def test_segyio_reads_a_gather() -> None:
    run("--save shot=shot.sgy --save shot=shot.npy --sample-interval 2.8ms")
    with segyio.open("shot.sgy") as file:
        assert np.array_equal(file.trace.raw[:].T, np.load("shot.npy"))
        assert segyio.tools.dt(file) == 2800 and b"WRITTEN BY STENCILC" in file.text[0]
        header = file.header[1]
        assert (header[segyio.su.gx], header[segyio.su.gy], header[segyio.su.scalco]) == (450, 300, -100)


@pytest.mark.parametrize("steps", [40_000, 70_000])
def test_long_traces(steps: int) -> None:
    source = "grid x = 2  points p = [[0], [1]]  field w[t, p] = t + p  field u  step { u[@p] += w  record r = u[@p] }"
    sim = stencilc.compile(source, precision="f32")
    sim.run(steps)
    sim.save("r", "r.sgy", sample_interval=1e-4)
    with segyio.open("r.sgy", ignore_geometry=True) as file:
        assert np.array_equal(file.trace.raw[:].T, sim["r"])
    assert np.array_equal(stencilc.compile(source, load={"w": "r.sgy"})["w"], sim["r"])


def test_a_movie_has_one_scale() -> None:
    run("--every 10 --save u=u.gif --save u[y=0]=curve.gif")
    with Image.open("u.gif") as movie:
        assert movie.info["comment"] == b"scale from 1000.0 to 2558.0"
        palette = movie.getpalette()
        for frame, t in zip(ImageSequence.Iterator(movie), [10, 20, 25], strict=True):
            assert np.abs(levels(frame, palette) - (START + 100 * t - 1000) / 1558 * 254).max() <= 1.5
    with Image.open("curve.gif") as movie:
        assert (movie.n_frames, movie.size) == (3, (800, 300))


def test_a_range_brings_out_weak_values() -> None:
    source = "grid y = 20, x = 50  field u = if y + x == 0 then 1e6 else if y > 9 then sin(x + y / 7) else 0  step { }"
    sim = stencilc.compile(source)

    def pixels(**options: Any) -> NDArray[Any]:
        sim.save("u", "u.png", **options)
        with Image.open("u.png") as picture:
            return np.asarray(picture)

    assert len(np.unique(pixels())) == 2
    assert len(np.unique(pixels(range="99%"))) > 90
    assert np.abs(pixels(range=(-0.5, 1.5)) - (np.clip(sim["u"], -0.5, 1.5) + 0.5) * 127).max() <= 0.5
    with Image.open("u.png") as picture:
        assert min(picture.convert("RGB").getpixel((1, 0))) > 235, "zero is white"
    for wrong in (1, 1), "40%", 99, (0, float("inf")), (0, 1, 2):
        with pytest.raises(stencilc.Error, match="range"):
            pixels(range=wrong)
