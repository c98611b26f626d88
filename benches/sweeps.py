#!/usr/bin/env python3
"""Times sweeps along the last axis: a recurrence beside plain C, and a column solve beside that along the first axis."""

import ctypes
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
from command import BENCHES, argument_parser, ask, best_rates, size_flag
from numpy.typing import NDArray

FOLDER = BENCHES / "sweeps"
SHAPE = (4000, 4000)
STEPS = 10
CHECKED_SHAPE = (70, 90)

Grid = NDArray[np.float64]


def corner_in_c(shape: tuple[int, int], folder: Path) -> Callable[[Grid, int], float]:
    """A function that does so many steps on a grid, and returns their seconds."""
    code = folder / f"corner{shape[0]}.o"
    library = code.with_suffix(".so")
    flags = ["-O3", "-march=native", "-ffast-math", "-fPIC", f"-DNY={shape[0]}", f"-DNX={shape[1]}"]
    subprocess.run(["gcc", *flags, "-c", str(FOLDER / "corner.c"), "-o", str(code)], check=True)
    # Linking with -ffast-math could flush denormals in this whole process.
    subprocess.run(["gcc", "-shared", "-fopenmp", str(code), "-o", str(library)], check=True)
    function = ctypes.CDLL(str(library)).corner
    function.restype = ctypes.c_double
    return lambda grid, steps: float(function(ctypes.c_void_p(grid.ctypes.data), ctypes.c_long(steps)))


def corner_command(stencilc: str, shape: tuple[int, int]) -> list[object]:
    return [stencilc, "run", FOLDER / "corner.stencil", "--size", size_flag(shape, 0), "--steps", STEPS]


def check_corner(stencilc: str, folder: Path) -> None:
    grid = np.random.default_rng(7).random(CHECKED_SHAPE)
    start, end = folder / "start.npy", folder / "end.npy"
    np.save(start, grid)
    ask(*corner_command(stencilc, CHECKED_SHAPE), "--load", f"g={start}", "--save", f"g={end}")
    corner_in_c(CHECKED_SHAPE, folder)(grid, STEPS)
    np.testing.assert_allclose(np.load(end), grid, atol=1e-10)


def time_corner(stencilc: str, folder: Path, rounds: int) -> float:
    """Gives the speed over that of C."""
    in_c = corner_in_c(SHAPE, folder)
    grid = np.random.default_rng(7).random(SHAPE)
    command = corner_command(stencilc, SHAPE)
    seconds = []
    for _ in range(rounds):
        ours = [ask(*command, *flags)["measured"]["seconds"] for flags in ([], ["--threads", 1])]
        seconds.append([in_c(grid, STEPS), *ours])
    c, all_threads, one_thread = np.min(seconds, axis=0)
    print(f"corner   C {c:.3f} s  stencilc {all_threads:.3f} s = {c / all_threads:.2f} x C", end="")
    print(f"  on one thread {one_thread:.3f} s = {c / one_thread:.2f} x C")
    return float(c / all_threads)


def time_columns(stencilc: str, rounds: int) -> None:
    commands = [[stencilc, "run", FOLDER / f"columns_{place}.stencil"] for place in ("first", "last")]
    first, last = best_rates(commands, rounds)
    print(f"columns  axis first {first:.0f} MLUP/s  axis last {last:.0f} MLUP/s = {last / first:.2f} x")


def main() -> int:
    parser = argument_parser(__doc__)
    parser.add_argument("--need", type=float, default=0, help="fail if the recurrence is below this ratio to C")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        check_corner(args.stencilc, Path(folder))
        ratio = time_corner(args.stencilc, Path(folder), args.rounds)
    time_columns(args.stencilc, args.rounds)
    return int(ratio < args.need)


if __name__ == "__main__":
    sys.exit(main())
