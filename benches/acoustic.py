#!/usr/bin/env python3
"""Times examples/acoustic.stencil, with its sponge, source and receivers, beside the same shot in Devito.

First both must record the same shot on a small grid. Devito keeps its fastest block shape, padding and number
of time buffers; stencilc gets no hints. Each one's own timer counts, so neither pays for compilation or start values.
"""

import itertools
import os
import sys
import tempfile
from typing import Any

import devito as dv
import numpy as np
from command import EXAMPLES, argument_parser, ask

PROGRAM = EXAMPLES / "acoustic.stencil"
# The constants of that program.
H, DT, PEAK, RADIUS, RECEIVERS = 10, 0.0014, 18, 4, 300
# With a halo no deeper than is read, the first computed point of a row is aligned.
SPACE_ORDER = (2 * RADIUS, RADIUS, RADIUS)
BLOCKS = [(8, 8), (16, 16), (32, 8), (32, 16), (64, 8), (64, 16), (64, 32), (32, 64)]
STORAGES = list(itertools.product((2, 3), (False, True)))
TUNING_STEPS = 4


class DevitoShot:
    def __init__(self, n: int, steps: int, buffers: int, padded: bool) -> None:
        dv.configuration["autopadding"] = padded
        grid = dv.Grid(shape=(n, n, n), extent=(n - 1, n - 1, n - 1), dtype=np.float32)
        index, width = np.arange(n), RADIUS + n / 8

        roc = dv.Function(name="roc", grid=grid, space_order=SPACE_ORDER)
        speed = np.where(index[:, None, None] < 0.4 * n + 0.15 * index, 2000, 3000)
        roc.data[:] = np.broadcast_to((speed * DT / H) ** 2, grid.shape)
        keep = 1
        for axis in grid.dimensions:
            table = dv.Function(name=f"keep_{axis}", grid=grid, dimensions=(axis,), shape=(n,))
            table.data[:] = np.exp(-0.12 * (np.maximum(0, width - np.minimum(index, n - 1 - index)) / width) ** 2)
            keep *= table

        source = dv.SparseTimeFunction(name="source", grid=grid, npoint=1, nt=steps)
        source.coordinates.data[:] = [width + 0.5, n / 2, n / 2]
        phase = np.pi * (PEAK * np.arange(steps) * DT - 1)
        source.data[:, 0] = (1 - 2 * phase**2) * np.exp(-(phase**2))
        self.line = dv.SparseTimeFunction(name="line", grid=grid, npoint=RECEIVERS, nt=steps)
        along = width + (n - 1 - 2 * width) * np.arange(RECEIVERS) / RECEIVERS
        self.line.coordinates.data[:] = [[width + 0.5, n / 2 + n / 10, x] for x in along]

        u = dv.TimeFunction(name="u", grid=grid, time_order=2, space_order=SPACE_ORDER, save=dv.Buffer(buffers))
        update = keep * (2 * u - keep * u.backward + roc * u.laplace)
        equations = [
            dv.Eq(u.forward, update),
            source.inject(field=u.forward, expr=roc * source),
            self.line.interpolate(expr=u.forward),
        ]
        self.operator = dv.Operator(equations, subs=grid.spacing_map, language="openmp")
        self.bounds = {f"{axis}_m": RADIUS for axis in grid.dimensions}
        self.bounds |= {f"{axis}_M": n - 1 - RADIUS for axis in grid.dimensions}

    def seconds(self, steps: int, threads: int, block: tuple[int, int]) -> float:
        sizes = {"x0_blk0_size": block[0], "y0_blk0_size": block[1]}
        summary: Any = self.operator.apply(time_m=0, time_M=steps - 1, nthreads=threads, **self.bounds, **sizes)
        return float(sum(entry.time for entry in summary.values()))


def check_answers(stencilc: str) -> None:
    n, steps = 64, 160
    with tempfile.TemporaryDirectory() as folder:
        ask(stencilc, "run", PROGRAM, "--size", n, "--steps", steps, "--save", f"shot={folder}/shot.npy")
        ours = np.load(f"{folder}/shot.npy")
    for storage in STORAGES:
        theirs = DevitoShot(n, steps, *storage)
        theirs.seconds(steps, 1, BLOCKS[0])
        np.testing.assert_allclose(theirs.line.data, ours, atol=1e-3 * np.abs(ours).max())


def main() -> int:
    parser = argument_parser(__doc__)
    parser.add_argument("--size", type=int, default=400)
    parser.add_argument("--steps", type=int, default=96)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--need", type=float, default=0, help="fail below this ratio")
    args = parser.parse_args()
    dv.configuration["log-level"] = "ERROR"
    check_answers(args.stencilc)

    shots = {storage: DevitoShot(args.size, max(args.steps, TUNING_STEPS), *storage) for storage in STORAGES}
    _, storage, block = min(
        (shots[storage].seconds(TUNING_STEPS, args.threads, block), storage, block)
        for _, storage, block in itertools.product(range(2), shots, BLOCKS)
    )
    command = [args.stencilc, "run", PROGRAM, "--size", args.size, "--steps", args.steps, "--threads", args.threads]
    rounds = [
        (shots[storage].seconds(args.steps, args.threads, block), ask(*command)["measured"]["seconds"])
        for _ in range(args.rounds)
    ]
    updates = (args.size - 2 * RADIUS) ** 3 * args.steps
    theirs, ours = (updates / min(seconds) / 1e6 for seconds in zip(*rounds, strict=True))
    print(f"Devito's best tuning: (buffers, padding) {storage}, block {block}")
    print(f"MLUP/s: devito {theirs:.0f}  stencilc {ours:.0f}  = {ours / theirs:.2f} x")
    return int(ours < args.need * theirs)


if __name__ == "__main__":
    sys.exit(main())
