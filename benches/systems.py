#!/usr/bin/env python3
"""What lists, noise, sums, odd shapes and many points cost. All parts run on two threads.

lists:   lattice Boltzmann with a list of fields against the same with named fields, in memory.
random:  a heat step with `random` in it against the plain one, in memory.
sums:    a heat step with a `sum` in every step against the plain one, in memory and in cache.
shapes:  the speed and the peak memory of grids with short axes.
points:  the start-up time and the peak memory of a million loaded sources, and of as many receivers.
compile: the time from source text to callable code, for every example and two solvers.
"""

import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from command import BENCHES, EXAMPLES, YARDSTICK, argument_parser, ask, best_rates

Shape = tuple[int, ...]

HEAT = (YARDSTICK / "heat3d.stencil").read_text()
IN_MEMORY, IN_CACHE = (400, 400, 400), (32, 32, 32)
STEPS = 48


@dataclass(frozen=True)
class Usage:
    """Of one whole process."""

    step_seconds: float
    other_seconds: float
    peak_bytes: int


def least_usage(command: list[object], rounds: int) -> Usage:
    usages = []
    for _ in range(rounds):
        start = time.perf_counter()
        with subprocess.Popen([*map(str, command), "--json"], stdout=subprocess.PIPE) as process:
            assert process.stdout
            report = process.stdout.read()
            _, status, resources = os.wait4(process.pid, 0)
        whole = time.perf_counter() - start
        if status:
            raise subprocess.CalledProcessError(os.waitstatus_to_exitcode(status), process.args)
        steps = json.loads(report)["measured"]["seconds"]
        usages.append((steps, whole - steps, resources.ru_maxrss * 1024))
    return Usage(*map(min, zip(*usages, strict=True)))


def heat_with(ending: str) -> str:
    """The heat program, with more text after its one statement."""
    return HEAT.replace(")\n}", f") {ending}\n}}")


@dataclass(frozen=True)
class Bench:
    stencilc: str
    against: str | None
    rounds: int
    tiny: bool
    folder: Path

    def program(self, name: str, source: str) -> Path:
        path = self.folder / f"{name}.stencil"
        path.write_text(source)
        return path

    def shrunk(self, shape: Shape) -> Shape:
        return tuple(min(n, 24) for n in shape) if self.tiny else shape

    def command(self, program: Path, shape: Shape, steps: int = STEPS, binary: str | None = None) -> list[object]:
        size, steps = "x".join(map(str, self.shrunk(shape))), min(steps, 2) if self.tiny else steps
        return [binary or self.stencilc, "run", program, "--size", size, "--steps", steps, "--threads", 2]

    def compare(self, label: str, without: list[object], featured: list[object]) -> None:
        plain, rate = best_rates([without, featured], self.rounds)
        print(f"{label:52} {plain:6.0f} MLUP/s without, {rate:6.0f} with: {rate / plain:.2f}", flush=True)

    def lists(self) -> None:
        programs = [YARDSTICK / "lbm2d.stencil", BENCHES / "more/lbm2d_lists.stencil"]
        self.compare("lbm2d 3000^2, lists", *(self.command(program, (3000, 3000)) for program in programs))

    def random(self) -> None:
        programs = [YARDSTICK / "heat3d.stencil", self.program("noisy", heat_with("+ 0.01 * random(2)"))]
        self.compare("heat3d 400^3, random", *(self.command(program, IN_MEMORY) for program in programs))

    def sums(self) -> None:
        programs = [YARDSTICK / "heat3d.stencil", self.program("summed", heat_with("record total = sum(a)"))]
        for shape, steps in [(IN_MEMORY, STEPS), (IN_CACHE, 10_000)]:
            for binary in filter(None, [self.stencilc, self.against]):
                label = f"heat3d {shape[0]}^3, a sum every step, {Path(binary).name}"
                self.compare(label, *(self.command(program, shape, steps, binary) for program in programs))

    def shapes(self) -> None:
        print("periodic heat  M points/s  peak MB  bytes a point")
        for shape in [(4, 4, 1_000_000), (1_000_000, 4, 4), (1, 9_000_000), (9_000_000, 1)]:
            axes = ", ".join(f"{axis} = 1" for axis in "zyx"[-len(shape) :])
            source = f"grid {axes}  field a = random(1)  boundary a: periodic  step {{ a += 0.1 * laplace(a, 1) }}"
            command = self.command(self.program("shape", source), shape)
            usage, points = least_usage(command, self.rounds), math.prod(self.shrunk(shape))
            rate, peak = points * STEPS / usage.step_seconds / 1e6, usage.peak_bytes
            print(f"{'x'.join(map(str, shape)):14} {rate:10.0f} {peak / 1e6:8.0f} {peak / points:14.1f}", flush=True)

    def points(self) -> None:
        shape, [count] = (200, 200, 200), self.shrunk((1_000_000,))
        # Made by stencilc, because a child's peak memory is at least that of this process.
        side, positions = self.shrunk(shape)[0] - 1, self.folder / "positions.npy"
        scatter = self.program("scatter", f"grid y = 1, x = 1  field p = {side} * random(1)  step {{ p = p }}")
        ask(*self.command(scatter, (count, 3), 0), "--save", f"p={positions}")
        print("heat3d 200^3, over one point   start-up s  peak MB  us a point  bytes a point")
        for label, statement in [("sources", "; a[@p] += 1"), ("receivers", "record heard = a[@p]")]:
            source = heat_with(statement).replace("step {", "points p = [[1.5, 1.5, 1.5]]\nstep {")
            command = self.command(self.program(label, source), shape, 1)
            one, many = (least_usage([*command, *flags], self.rounds) for flags in [[], ["--load", f"p={positions}"]])
            seconds, peak = many.other_seconds - one.other_seconds, many.peak_bytes - one.peak_bytes
            each = f"{seconds / count * 1e6:11.2f} {peak / count:14.0f}"
            print(f"{count:9} {label:20} {seconds:10.3f} {peak / 1e6:8.0f} {each}", flush=True)

    def compile(self) -> None:
        solvers = [YARDSTICK / f"solvers/{name}.stencil" for name in ["cg", "small"]]
        print("compile              median ms")
        for program in [*sorted(EXAMPLES.glob("*.stencil")), *solvers]:
            # Enough steps for the planner to weigh time blocks.
            command = [self.stencilc, "run", program, "--threads", 2, "--steps", 2 if self.tiny else 16]
            size = ["--size", 24] if self.tiny else []
            seconds = [ask(*command, *size)["measured"]["compile_seconds"] for _ in range(self.rounds)]
            print(f"{program.parent.name + '/' + program.stem:22} {statistics.median(seconds) * 1e3:7.1f}", flush=True)


PARTS = {
    part.__name__: part for part in [Bench.lists, Bench.random, Bench.sums, Bench.shapes, Bench.points, Bench.compile]
}


def main() -> int:
    parser = argument_parser(__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help="the default is all")
    parser.add_argument("--against", metavar="PATH", help="a second binary, which also runs `sums`")
    parser.add_argument("--tiny", action="store_true", help="only checks that the parts run: the figures mean nothing")
    args = parser.parse_args()
    if unknown := set(args.parts) - set(PARTS):
        parser.error(f"there is no part named {min(unknown)}")
    with tempfile.TemporaryDirectory() as folder:
        for part in args.parts or PARTS:
            PARTS[part](Bench(args.stencilc, args.against, args.rounds, args.tiny, Path(folder)))
            print()
    return 0


if __name__ == "__main__":
    sys.exit(main())
