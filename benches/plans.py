#!/usr/bin/env python3
"""Sets the default plan beside the best of many others.

    plans.py --stencilc target/release/stencilc [PROGRAM...] [--plans 50] [--data L3]

Each other plan fixes a seeded draw of the width, the register block, the block and the time block, and leaves the rest
to the planner. It runs once, and the fastest then take turns with the default. A set takes about ten minutes.
"""

import itertools
import random
import statistics
import sys

from command import argument_parser, ask, best_rates
from programs import BYTES, Job, add_programs, jobs, size_for

FINALISTS, STEPS, SECONDS = 3, 24, 0.2
# By the number of axes.
UNROLLS = {1: ["1", "2", "4"], 2: ["1x1", "1x2", "1x4", "2x1", "4x1"], 3: ["1x1x1", "1x1x2", "2x1x1", "4x1x1", "1x2x1"]}
BLOCKS = {
    1: ["0", "4096", "32768"],
    2: [f"0x{points}" for points in (512, 1024, 2048, 0)],
    3: [f"0x{rows}x0" for rows in (8, 16, 24, 32, 64, 0)],
}


def draw(job: Job, count: int, isa: str) -> list[list[object]]:
    axes = size_for(job).count("x") + 1
    widths = {"avx512": [512, 256], "avx2": [256]}.get(isa, [128])
    plans: list[list[object]] = [
        ["--simd", width, "--unroll", unroll, "--block", block, "--time-block", steps]
        for width, unroll, block, steps in itertools.product(widths, UNROLLS[axes], BLOCKS[axes], (1, 2, 4, 8, 12, 24))
    ]
    return random.Random(job.program.stem).sample(plans, min(count, len(plans)))


def ratio(job: Job, plans: list[list[object]], threads: int, rounds: int) -> float:
    steps = job.steps_for(SECONDS, STEPS, "--threads", threads)
    run = job.command("run", "--threads", threads, "--steps", steps)
    screened = best_rates([[*run, *plan] for plan in plans], 1)
    finalists = [[], *(plans[index] for index in sorted(range(len(plans)), key=screened.__getitem__)[-FINALISTS:])]
    rates = best_rates([[*run, *plan] for plan in finalists], rounds)
    best = " ".join(map(str, finalists[rates.index(max(rates))])) or "the default"
    figures = f"{rates[0]:8.0f} {max(rates):7.0f} {rates[0] / max(rates):6.2f}"
    print(f"{job.program.stem:10} {job.data:7} {figures}  {best}", flush=True)
    return rates[0] / max(rates)


def main() -> int:
    parser = argument_parser(__doc__)
    add_programs(parser, "held_out")
    parser.add_argument("--data", action="append", choices=BYTES, help="may be repeated; the default is memory")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--plans", type=int, default=50)
    args = parser.parse_args()
    isa, data = ask(args.stencilc, "machine")["isa"], args.data or ["memory"]
    print("program    data     default    best  ratio  the best plan")
    ratios = [ratio(job, draw(job, args.plans, isa), args.threads, args.rounds) for job in jobs(args, data)]
    print(f"geometric mean {statistics.geometric_mean(ratios):.2f}, lowest {min(ratios):.2f}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
