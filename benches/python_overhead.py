#!/usr/bin/env python3
"""Times heat3d through the Python module and through the command line, in turns; the best round of each counts.

    python_overhead.py --stencilc target/release/stencilc [--size N] [--steps N] [--threads N]

The first two rates are over the steps alone. The third is over the whole call of `run`, with the pass over the
fields that looks for NaN. The last line compares 1,000 calls of `run(1)` with one `run(1000)`, on a 512 x 512 heat
program without time blocks.
"""

import time

from command import YARDSTICK, argument_parser, ask

import stencilc

PROGRAM = YARDSTICK / "heat3d.stencil"
HEAT2D = "grid y = 512, x = 512  field u = random(1)  step { u += 0.2 * laplace(u, 1) }"
CALLS = 1000


def by_command(command: str, size: int, steps: int, threads: str) -> float:
    report = ask(command, "run", PROGRAM, "--size", size, "--steps", steps, "--threads", threads)
    return float(report["measured"]["mlups"])


def by_module(size: int, steps: int, threads: int | None) -> tuple[float, float]:
    sim = stencilc.compile(PROGRAM, size=size, steps=steps, threads=threads)
    started = time.perf_counter()
    measured = sim.run().measured
    return measured.mlups, measured.mlups * measured.seconds / (time.perf_counter() - started)


def seconds_of_calls(calls: int, steps: int, threads: int | None) -> float:
    sim = stencilc.compile(HEAT2D, steps=calls * steps, threads=threads, time_block=1)
    started = time.perf_counter()
    for _ in range(calls):
        sim.run(steps)
    return time.perf_counter() - started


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

    pairs = [
        (seconds_of_calls(CALLS, 1, args.threads), seconds_of_calls(1, CALLS, args.threads)) for _ in range(args.rounds)
    ]
    many, one = (min(seconds) for seconds in zip(*pairs, strict=True))
    print(f"{CALLS} calls of run(1) take {many * 1e3:.1f} ms, {many / one:.2f} times one run({CALLS})")


if __name__ == "__main__":
    main()
