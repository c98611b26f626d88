#!/usr/bin/env python3
"""Sets the model's predictions, and Roofline's, beside measured speeds.

    accuracy.py --stencilc target/release/stencilc [KERNEL...] [--data L2] [--threads 1] [--time-block 1]

Each yardstick kernel runs with its data in L2 and in memory, on one and two threads, with the planner's time
block and with none. The best of three runs counts. An error is predicted / measured - 1, in MLUP/s.
The whole table takes about three minutes, and needs an otherwise idle machine.
"""

import itertools
import math
import statistics
import subprocess
import sys
from dataclasses import dataclass

from command import YARDSTICK, argument_parser, ask, size_flag
from yardstick.kernels import KERNELS

# About half a MiB in all. For memory, each program's own grid is far larger than a cache.
L2_SIZES = {name: size_flag(kernel.cache_shape, kernel.trim) for name, kernel in KERNELS.items()}
# Fewer would leave no room for a time block.
MIN_STEPS = 8


@dataclass(frozen=True)
class Case:
    kernel: str
    data: str
    threads: int
    time_block: str

    def flags(self) -> list[str]:
        size = ["--size", L2_SIZES[self.kernel]] if self.data == "L2" else []
        source = str(YARDSTICK / f"{self.kernel}.stencil")
        return [source, *size, "--threads", str(self.threads), "--time-block", self.time_block]


@dataclass(frozen=True)
class Speeds:
    """In MLUP/s."""

    measured: float
    predicted: float
    roofline: float
    time_block: int
    bottleneck: str

    def error(self, prediction: float) -> float:
        return prediction / self.measured - 1


def measure(case: Case, stencilc: str, runs: int, seconds: float) -> Speeds:
    whole = ask(stencilc, "explain", *case.flags())
    steps = max(MIN_STEPS, round(whole["steps"] * seconds / whole["predicted"]["seconds"]))
    flags = [*case.flags(), "--steps", str(steps)]
    best = max((ask(stencilc, "run", *flags) for _ in range(runs)), key=lambda report: report["measured"]["mlups"])
    return Speeds(
        measured=best["measured"]["mlups"],
        predicted=best["predicted"]["mlups"],
        roofline=ask(stencilc, "explain", *flags)["roofline_mlups"],
        time_block=best["plan"]["time_block"],
        bottleneck=best["predicted"]["bottleneck"],
    )


def median_and_90th(errors: list[float]) -> tuple[float, float]:
    sizes = sorted(map(abs, errors))
    return statistics.median(sizes), sizes[math.ceil(0.9 * len(sizes)) - 1]


def main() -> int:
    parser = argument_parser(__doc__)
    parser.add_argument("kernels", nargs="*", metavar="KERNEL", help=f"of {', '.join(L2_SIZES)}; the default is all")
    parser.add_argument("--data", action="append", choices=["L2", "memory"], help="may be repeated")
    parser.add_argument("--threads", action="append", type=int, help="may be repeated; the default is 1 and 2")
    parser.add_argument("--time-block", action="append", help="may be repeated; the default is auto and 1")
    parser.add_argument("--seconds", type=float, default=0.5, help="the predicted length of a run")
    parser.add_argument("--check", action="store_true", help="fail above 15%% in the median or 30%% at the 90th")
    args = parser.parse_args()
    if unknown := [name for name in args.kernels if name not in L2_SIZES]:
        parser.error(f"no kernel is named {', '.join(unknown)}")
    if args.rounds < 1 or not 0 < args.seconds < math.inf:
        parser.error("--rounds and --seconds must be positive")

    choices = itertools.product(
        args.kernels or L2_SIZES,
        args.data or ["L2", "memory"],
        args.threads or [1, 2],
        args.time_block or ["auto", "1"],
    )
    print("kernel     data    threads  time block  measured  predicted   error  Roofline   error  bottleneck")
    results = []
    for case in itertools.starmap(Case, choices):
        try:
            speeds = measure(case, args.stencilc, args.rounds, args.seconds)
        except (OSError, subprocess.CalledProcessError) as error:
            print(f"error: {error}", file=sys.stderr)
            return 1
        results.append(speeds)
        time_block = f"auto: {speeds.time_block}" if case.time_block == "auto" else case.time_block
        print(
            f"{case.kernel:10} {case.data:7} {case.threads:7} {time_block:>11} {speeds.measured:9.0f}"
            f" {speeds.predicted:10.0f} {speeds.error(speeds.predicted):+7.0%}"
            f" {speeds.roofline:9.0f} {speeds.error(speeds.roofline):+7.0%}  {speeds.bottleneck}",
            flush=True,
        )

    ours = median_and_90th([speeds.error(speeds.predicted) for speeds in results])
    roofline = median_and_90th([speeds.error(speeds.roofline) for speeds in results])
    print(f"\nsize of the error in {len(results)} cases   median   90th percentile")
    for name, (median, high) in [("stencilc", ours), ("Roofline", roofline)]:
        print(f"{name:29} {median:8.1%} {high:17.1%}")
    return int(args.check and (ours[0] > 0.15 or ours[1] > 0.30))


if __name__ == "__main__":
    sys.exit(main())
