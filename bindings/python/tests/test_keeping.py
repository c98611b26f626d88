"""A run replaces only what it was asked to write, and only once the replacement is whole and sound."""

import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import netCDF4
import numpy as np
import pytest
import xarray as xr
import zarr
from PIL import Image, ImageSequence

import stencilc

pytestmark = [pytest.mark.usefixtures("scratch"), pytest.mark.filterwarnings("ignore:.*is never used")]

SOURCE = """
precision f32
grid y = 3, x = 5
steps 20
const end = 1000
field u = 10 * y + x
field v[y, x = nx + 1] = x
scalar clock = 0
points line = [[1, 2], [2, 4]]
step { u += 100 + floor(1 / (end - t)) * 0  clock += 0.5  record shot = u[@line] every 2  record top = max(u) }
"""
START = 10 * np.arange(3)[:, None] + np.arange(5)
BOTH = pytest.mark.parametrize("path", ["out.nc", "out.zarr"])
RELEASED = Path(__file__).parent / "data"


def run(flags, status=0):
    Path("p.stencil").write_text(SOURCE)
    command = [sys.executable, "-m", "stencilc", "run", "p.stencil", "--strict", *flags.split()]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == status, done.stderr
    assert not list(Path().glob(".stencilc-*"))
    return done.stderr


def opened(path):
    return xr.load_dataset(path, engine="zarr" if path.endswith("zarr") else "netcdf4")


def contents(path):
    files = sorted(Path(path).rglob("*")) if Path(path).is_dir() else [Path(path)]
    return {file: file.read_bytes() for file in files if file.is_file()}


def assert_frames(path, times):
    frames = opened(path)["u"]
    assert frames[frames.dims[0]].values.tolist() == times
    assert np.array_equal(frames, START + 100 * np.array(times)[:, None, None])


def model():
    values = {
        "u": (("y", "x"), np.ones((3, 5))),
        "depth": (("y", "x"), np.arange(15, dtype="i2").reshape(3, 5), {"units": "m"}),
        "tide": (("month", "y"), np.arange(6, dtype="i2").reshape(2, 3)),
    }
    return xr.Dataset(values, coords={"x": 12.5 * np.arange(5)}, attrs={"title": "a bay"})


@pytest.mark.parametrize("form", ["NETCDF3_CLASSIC", "NETCDF3_64BIT", "NETCDF3_64BIT_DATA", "zarr"])
def test_the_other_arrays_of_a_file_are_kept(form):
    path = "model.zarr" if form == "zarr" else "model.nc"
    if form == "zarr":
        model().to_zarr(path, zarr_format=2)
        Path(path, "notes.txt").write_text("mine")
    else:
        model().to_netcdf(path, format=form, engine="netcdf4", unlimited_dims=["month"])
    run(f"--save u={path} --save v={path}" + ("" if form == "zarr" else f" --load u={path}"))
    found = opened(path)
    assert found.drop_vars(["u", "v", "x_v"]).identical(model().drop_vars("u"))
    assert np.array_equal(found["u"], START + 2000 if form == "zarr" else np.full((3, 5), 2001))
    assert found["v"].dims == ("y", "x_v")
    assert form != "zarr" or Path(path, "notes.txt").read_text() == "mine"


def test_a_file_that_cannot_be_added_to_is_refused():
    model().to_netcdf("model.nc")
    with pytest.warns(UserWarning):
        model().to_zarr("model.zarr", zarr_format=3, consolidated=True)
    zarr.create_array("one.zarr", data=np.ones(3), zarr_format=2)
    zarr.open_group("nested.zarr", zarr_format=2).create_group("u")
    for path, word in [("model.nc", "NetCDF-4"), ("model.zarr", "version 3"), ("one.zarr", "single"), ("nested.zarr", "group")]:
        before = contents(path)
        assert word in run(f"--save u={path}", status=1)
        assert contents(path) == before
    model()[["u"]].drop_vars("x").drop_attrs().to_netcdf("alone.nc")
    run("--load u=alone.nc --save u=alone.nc")
    assert opened("alone.nc")["u"].max() == 2001


@BOTH
def test_several_saves_go_to_one_file(path):
    saves = " ".join(f"--save {name}={path}" for name in ["u", "v", "clock", "shot", "top"])
    run(saves)
    found = opened(path)
    assert [found[name].dims for name in ["u", "clock", "shot", "top"]] == [("y", "x"), (), ("t", "line"), ("t_top",)]
    assert found["top"][-1] == 2024 and found["t"].values.tolist() == list(range(1, 20, 2))

    run(f"{saves} --every 5 --steps 10 --checkpoint c.npz")
    run(f"{saves} --every 5 --steps 20 --resume c.npz")
    assert_frames(path, [5, 10, 15, 20])
    found = opened(path)
    assert found["clock"].values.tolist() == [2.5, 5, 7.5, 10] and found["shot"].shape == (10, 2)
    assert "save that to it as well" in run(f"--save u={path} --every 5 --resume c.npz", status=1)
    assert "both" in run(f"--save u[y=0]={path} --save u[y=1]={path}", status=2)


def test_what_was_saved_together_loads_back():
    sim = stencilc.compile(SOURCE)
    sim.run(1)
    sim.save("u, v", "out.nc")
    loaded = stencilc.compile(SOURCE, load={"u": "out.nc", "v": "out.nc"})
    assert np.array_equal(loaded["u"], START + 100) and np.array_equal(loaded["v"], sim["v"])
    with netCDF4.Dataset("out.nc") as file:
        assert file.data_model == "NETCDF3_64BIT_OFFSET"


@BOTH
def test_frames_outlive_a_run_that_does_not_replace_them(path):
    run(f"--every 5 --save u={path} --save shot=shot.nc --steps 10 --checkpoint c.npz")
    run(f"--every 5 --save u={path} --save shot=shot.nc --steps 20 --resume c.npz")
    before = contents(path), contents("shot.nc")
    for flags in ["-D end=2", "-D end=12", "-D end=17 --start 10", "--resume c.npz --steps 5", "--resume c.npz --save top=no/top.nc"]:
        run(f"--every 5 --save u={path} --save shot=shot.nc {flags}", status=1)
        assert (contents(path), contents("shot.nc")) == before, flags
    assert "t = 20" in run(f"--save u={path} --resume c.npz --steps 12", status=1)
    assert contents(path) == before[0]


@BOTH
def test_a_later_run_goes_on_with_the_frames(path):
    run(f"--every 5 --save u={path} --steps 10 --save u=u.npy --checkpoint c.npz")
    run(f"--save u={path} --resume c.npz --steps 13")
    assert_frames(path, [5, 10, 13])
    run(f"--every 4 --save u={path} --load u=u.npy --start 10 --steps 6")
    assert_frames(path, [5, 10, 12, 16])
    run(f"--save u={path} --resume c.npz --steps 18")
    assert_frames(path, [5, 10, 12, 16, 18])


@pytest.mark.parametrize("what", ["u", "u[y=1]"])
def test_a_resumed_movie_has_all_its_frames(what):
    def frames(path):
        with Image.open(path) as movie:
            comment = movie.info["comment"]
            return comment, np.array([frame.convert("RGB") for frame in ImageSequence.Iterator(movie)], dtype=int)

    run(f"--every 5 --save {what}=whole.gif")
    run(f"--every 5 --save {what}=u.gif --steps 10 --checkpoint c.npz")
    for _ in range(2):
        run(f"--every 5 --save {what}=u.gif --steps 20 --resume c.npz")
        (scale, found), (whole_scale, whole) = frames("u.gif"), frames("whole.gif")
        assert scale == whole_scale and found.shape == whole.shape
        assert np.array_equal(found[2:], whole[2:]) and np.abs(found - whole).mean() < 1


@BOTH
def test_a_series_of_the_last_release_goes_on(path):
    shutil.unpack_archive(RELEASED / "series-1.zip")
    run("--steps 10 --checkpoint c.npz")
    run(f"--every 5 --save u={path} --resume c.npz --steps 15")
    assert_frames(path, [5, 10, 15])


def test_a_pickled_program_of_the_last_release_runs():
    sim = pickle.loads((RELEASED / "program-1.pickle").read_bytes()).start()
    sim.run(2)
    assert sim["u"].tolist() == [6, 6, 6]


@BOTH
def test_a_block_that_fails_keeps_the_earlier_frames(path):
    run(f"--every 10 --save u={path}")
    sim = stencilc.compile(SOURCE)

    def fail_in_the_block():
        with sim.snapshots("u", path) as frames:
            frames.take()
            sim.save("v", path)

    with pytest.warns(RuntimeWarning, match="earlier run"), pytest.raises(stencilc.Error, match="being written"):
        fail_in_the_block()
    assert_frames(path, [10, 20])


def test_dropped_snapshots_tell_of_a_failed_write():
    Path("gone").mkdir()
    frames = stencilc.compile(SOURCE).snapshots("u", "gone/u{t}.npy")
    Path("gone").rmdir()
    frames.take()
    with pytest.warns(RuntimeWarning, match="cannot write"):
        del frames
