#!/usr/bin/env python3
"""Sets the model's predictions, and Roofline's, beside measured speeds.

    accuracy.py --stencilc target/release/stencilc [PROGRAM...] [--data L2] [--threads 1] [--time-block 1]

Each program runs with its data in L2, in L3 and in memory, on one and two threads, with the planner's time block and
with none. The cases take turns, and each one's best round counts. An error is predicted / measured - 1, in MLUP/s.
A set of programs takes about three minutes, and needs an otherwise idle machine.
"""

import itertools
import math
import statistics
import sys
import time
from dataclasses import dataclass

from command import argument_parser, ask
from programs import BYTES, Job, add_programs, jobs

# Fewer would leave no room for a time block.
MIN_STEPS = 8
MOST_IN_THE_MEDIAN, MOST_AT_THE_90TH = 0.10, 0.25


@dataclass(frozen=True)
class Case:
    job: Job
    threads: int
    time_block: str

    def flags(self, seconds: float) -> list[object]:
        plan = ["--threads", self.threads, "--time-block", self.time_block]
        return [*plan, "--steps", self.job.steps_for(seconds, MIN_STEPS, *plan)]


def median_and_90th(errors: list[float]) -> tuple[float, float]:
    sizes = sorted(map(abs, errors))
    return statistics.median(sizes), sizes[math.ceil(0.9 * len(sizes)) - 1]


def main() -> int:
    parser = argument_parser(__doc__)
    add_programs(parser, "held_out")
    parser.add_argument("--data", action="append", choices=BYTES, help="may be repeated")
    parser.add_argument("--threads", action="append", type=int, help="may be repeated; the default is 1 and 2")
    parser.add_argument("--time-block", action="append", help="may be repeated; the default is auto and 1")
    parser.add_argument("--seconds", type=float, default=0.15, help="the predicted length of a run")
    parser.add_argument("--budget", type=float, default=190, help="seconds; no round starts that would end later")
    parser.add_argument("--check", action="store_true", help="fail above 10%% in the median or 25%% at the 90th")
    args = parser.parse_args()
    if args.rounds < 1 or not 0 < args.seconds < math.inf:
        parser.error("--rounds and --seconds must be positive")

    deadline = time.monotonic() + args.budget
    choices = [jobs(args, args.data or list(BYTES)), args.threads or [1, 2], args.time_block or ["auto", "1"]]
    flags = {case: case.flags(args.seconds) for case in itertools.starmap(Case, itertools.product(*choices))}
    rooflines = {case: ask(*case.job.command("explain", *own))["roofline_mlups"] for case, own in flags.items()}
    rounds = []
    for _ in range(args.rounds):
        start = time.monotonic()
        rounds.append({case: ask(*case.job.command("run", *own)) for case, own in flags.items()})
        now = time.monotonic()
        if now + (now - start) > deadline:
            break

    print("program    data    threads  time block  measured  predicted   error  Roofline   error  bottleneck")
    errors: dict[str, list[float]] = {"stencilc": [], "Roofline": [], "a round, from the best": []}
    for case in flags:
        rates = [reports[case]["measured"]["mlups"] for reports in rounds]
        best = rounds[rates.index(max(rates))][case]
        predicted, roofline = best["predicted"]["mlups"], rooflines[case]
        for name, figures in zip(errors, [[predicted], [roofline], sorted(rates)[:-1] or rates], strict=True):
            errors[name] += [figure / max(rates) - 1 for figure in figures]
        time_block = f"auto: {best['plan']['time_block']}" if case.time_block == "auto" else case.time_block
        print(
            f"{case.job.program.stem:10} {case.job.data:7} {case.threads:7} {time_block:>11} {max(rates):9.0f}"
            f" {predicted:10.0f} {errors['stencilc'][-1]:+7.0%}"
            f" {roofline:9.0f} {errors['Roofline'][-1]:+7.0%}  {best['predicted']['bottleneck']}"
        )

    print(f"\nthe best of {len(rounds)} round(s) counts")
    print(f"size of the error in {len(flags):3} cases  median   90th percentile")
    for name, found in errors.items():
        median, high = median_and_90th(found)
        print(f"{name:29} {median:8.1%} {high:17.1%}")
    median, high = median_and_90th(errors["stencilc"])
    return int(args.check and (median > MOST_IN_THE_MEDIAN or high > MOST_AT_THE_90TH))


if __name__ == "__main__":
    sys.exit(main())
