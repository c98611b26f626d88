#!/usr/bin/env python3
"""Times heat3d through the Python module and through the command line, in turns; the best round of each counts.

    python_overhead.py --stencilc target/release/stencilc [--size N] [--steps N] [--threads N]

The first two rates are over the steps alone. The third is over the whole call of `run`, with the pass over the
fields that its report takes.
"""

import time

from command import YARDSTICK, argument_parser, ask

import stencilc

PROGRAM = YARDSTICK / "heat3d.stencil"


def by_command(command: str, size: int, steps: int, threads: str) -> float:
    report = ask(command, "run", PROGRAM, "--size", size, "--steps", steps, "--threads", threads)
    return float(report["measured"]["mlups"])


def by_module(size: int, steps: int, threads: int | None) -> tuple[float, float]:
    sim = stencilc.compile(PROGRAM, size=size, steps=steps, threads=threads)
    started = time.perf_counter()
    measured = sim.run().measured
    return measured.mlups, measured.mlups * measured.seconds / (time.perf_counter() - started)


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--size", type=int, default=256)
    parser.add_argument("--steps", type=int, default=400)
    parser.add_argument("--threads", type=int)
    args = parser.parse_args()

    rounds = [
        (
            by_command(args.stencilc, args.size, args.steps, str(args.threads or "auto")),
            *by_module(args.size, args.steps, args.threads),
        )
        for _ in range(args.rounds)
    ]
    best = [max(rates) for rates in zip(*rounds, strict=True)]
    for label, rate in zip(["command line", "Python", "Python, whole call"], best, strict=True):
        print(f"{label:<20}{rate:8.0f} MLUP/s{rate / best[0]:8.1%}")


if __name__ == "__main__":
    main()
