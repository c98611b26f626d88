#!/usr/bin/env python3
"""Times the loading of a model from HDF5 and SEG-Y files in the page cache, beside h5py and segyio.

    loading.py [--size N] [--folder DIR] [FORMAT...]

stencilc's time is all of `Program.start`, and a peer's is that of opening the file and reading it into a new array.
segyio leaves the samples of a trace together, where stencilc turns them to run along the first axis.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import h5py
import numpy as np
import segyio

import stencilc


def write_hdf5(path: Path, model: np.ndarray, **storage: object) -> None:
    with h5py.File(path, "w") as file:
        file.create_dataset("speed", data=model, **storage)


def write_segy(path: Path, model: np.ndarray, code: int) -> None:
    spec = segyio.spec()
    spec.format, spec.samples, spec.tracecount = code, range(len(model)), model[0].size
    with segyio.create(path, spec) as file:
        file.trace = (trace for line in model.transpose(1, 2, 0) for trace in np.ascontiguousarray(line))


def read_hdf5(path: Path) -> np.ndarray:
    with h5py.File(path) as file:
        return file["speed"][...]


def read_segy(path: Path) -> np.ndarray:
    with segyio.open(path, ignore_geometry=True) as file:
        return file.trace.raw[:].T


FORMATS = {
    "contiguous.h5": (write_hdf5, read_hdf5),
    "chunked.h5": (partial(write_hdf5, chunks=True), read_hdf5),
    "gzip.h5": (partial(write_hdf5, chunks=True, compression="gzip", compression_opts=1, shuffle=True), read_hdf5),
    "ieee.sgy": (partial(write_segy, code=5), read_segy),
    "ibm.sgy": (partial(write_segy, code=1), read_segy),
}


def seconds_to(load: Callable[[], np.ndarray], model: np.ndarray) -> float:
    started = time.perf_counter()
    values = load()
    seconds = time.perf_counter() - started
    assert np.array_equal(values[::97].reshape(model[::97].shape), model[::97])
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("formats", nargs="*", metavar="FORMAT", help=", ".join(FORMATS))
    parser.add_argument("--size", type=int, default=630, help="the side of the cube; the default is 1 GB of f32")
    parser.add_argument("--rounds", type=int, default=3, help="the best round counts")
    parser.add_argument("--folder", type=Path, help="keeps the files there, and uses those that it has")
    args = parser.parse_args()

    # Whole numbers, which IBM's format holds exactly.
    model = np.random.default_rng(1).integers(1500, 4500, (args.size,) * 3, np.int16).astype(np.float32)
    program = stencilc.Program("precision f32  grid z = 8, y = 8, x = 8  field speed  step { speed += 1 }", size=args.size)

    def by_stencilc(path: Path) -> np.ndarray:
        return program.start(load={"speed": path})["speed"]

    for name in args.formats or FORMATS:
        with tempfile.TemporaryDirectory() as scratch:
            (write, read), path = FORMATS[name], (args.folder or Path(scratch)) / name
            if not path.exists():
                write(path, model)
            turns = [
                [seconds_to(partial(each, path), model) for each in (read, by_stencilc)] for _ in range(args.rounds)
            ]
            peer, own = np.min(turns, axis=0)
            print(f"{name:<15} peer {peer:6.2f} s   stencilc {own:6.2f} s   ratio {own / peer:.2f}", flush=True)


if __name__ == "__main__":
    main()
