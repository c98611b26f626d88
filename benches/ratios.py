#!/usr/bin/env python3
"""Sets stencilc beside itself. All parts run on two threads, unless they say otherwise.

features: what sources, receivers, periodic boundaries and a residual cost.
sizes:    heat3d on cubes of many sizes, against the fastest of them.
threads:  eight threads against two.
compile:  the time from source text to callable code.
"""

import re
import statistics
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from command import EXAMPLES, YARDSTICK, argument_parser, ask, best_rates, size_flag
from yardstick.kernels import KERNELS

# Far larger than any cache.
SIZES = {name: size_flag(kernel.memory_shape, kernel.trim) for name, kernel in KERNELS.items()}
CUBES = [200, 255, 256, 300, 400, 511, 512, 640, 800]
STEPS = 96


@dataclass(frozen=True)
class Bench:
    stencilc: str
    rounds: int

    def command(self, program: Path, size: int | str, *flags: object) -> list[object]:
        return [self.stencilc, "run", program, "--size", size, "--steps", STEPS, "--threads", 2, *flags]

    def kernel(self, name: str, *flags: object) -> list[object]:
        return self.command(YARDSTICK / f"{name}.stencil", SIZES[name], *flags)

    def features(self) -> None:
        heat, shot = (YARDSTICK / "heat3d.stencil").read_text(), (EXAMPLES / "acoustic.stencil").read_text()
        silent = re.sub(r"(?m)^(.*@.*|points .*|fn ricker.*|const (peak|receivers|surface) .*)$", "", shot)
        residual = re.sub(r"a = (0.4.*)", r"let b = \1\n record change = max(abs(b - a)) every 10\n a = b", heat)
        periodic = heat.replace("step {", "boundary a: periodic\nstep {")
        cases = [
            ("acoustic 300^3, source and receivers", 300, silent, shot, "auto"),
            ("heat3d 400^3, periodic", 400, heat, periodic, "auto"),
            ("the same without time blocks", 400, heat, periodic, 1),
            ("heat3d 400^3, residual every 10 steps", 400, heat, residual, "auto"),
        ]
        print(f"{'MLUP/s':40} without     with  ratio")
        with tempfile.TemporaryDirectory() as folder:
            programs = [Path(folder, "without.stencil"), Path(folder, "with.stencil")]
            for label, size, *sources, time_block in cases:
                for program, source in zip(programs, sources, strict=True):
                    program.write_text(source)
                flags = ["--steps", STEPS if time_block == 1 else 200, "--time-block", time_block]
                commands = [self.command(program, size, *flags) for program in programs]
                plain, featured = best_rates(commands, self.rounds)
                print(f"{label:40} {plain:7.0f} {featured:8.0f} {featured / plain:6.2f}", flush=True)

    def sizes(self) -> None:
        rates = best_rates([self.command(YARDSTICK / "heat3d.stencil", size) for size in CUBES], self.rounds)
        print("heat3d  MLUP/s  of the best")
        for size, rate in zip(CUBES, rates, strict=True):
            print(f"{size:4}^3 {rate:7.0f} {rate / max(rates):12.2f}")

    def threads(self) -> None:
        print("MLUP/s     2 threads  8 threads  ratio")
        for name in SIZES:
            two, eight = best_rates([self.kernel(name), self.kernel(name, "--threads", 8)], self.rounds)
            print(f"{name:10} {two:9.0f} {eight:10.0f} {eight / two:6.2f}", flush=True)

    def compile(self) -> None:
        print("compile   median ms")
        for name in SIZES:
            seconds = [ask(*self.kernel(name))["measured"]["compile_seconds"] for _ in range(self.rounds)]
            print(f"{name:10} {statistics.median(seconds) * 1e3:8.1f}", flush=True)


PARTS = {part.__name__: part for part in [Bench.features, Bench.sizes, Bench.threads, Bench.compile]}


def main() -> int:
    parser = argument_parser(__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help="the default is all")
    args = parser.parse_args()
    if unknown := set(args.parts) - set(PARTS):
        parser.error(f"there is no part named {min(unknown)}")
    for part in args.parts or PARTS:
        PARTS[part](Bench(args.stencilc, args.rounds))
        print()
    return 0


if __name__ == "__main__":
    sys.exit(main())
