#!/usr/bin/env python3
"""Prints measured beside predicted scaling, from one thread to all of this machine's cores.

    scaling.py --stencilc target/release/stencilc [PROGRAM...] [--threads 1 --threads 8] [--size 800]

Each program keeps its own grid, unless one is given. On a large machine, give one that outgrows all its caches.
"""

import sys
from pathlib import Path

from command import argument_parser, ask
from programs import add_programs

STEPS = 48


def scale(stencilc: str, program: Path, flags: list[str], counts: list[int], rounds: int) -> None:
    run = [stencilc, "run", program, "--steps", STEPS, *flags, "--threads"]
    turns = [[ask(*run, threads) for threads in counts] for _ in range(rounds)]
    reports = [max(own, key=lambda report: report["measured"]["mlups"]) for own in zip(*turns, strict=True)]
    for threads, report in zip(counts, reports, strict=True):
        rates = [report[kind]["mlups"] for kind in ("measured", "predicted")]
        gains = [report[kind]["mlups"] / reports[0][kind]["mlups"] for kind in ("measured", "predicted")]
        split = "x".join(map(str, report["plan"]["split"]))
        print(
            f"{program.stem:10} {threads:7} {rates[0]:9.0f} {rates[1]:10.0f} {rates[1] / rates[0] - 1:+6.0%}"
            f" {gains[0]:9.2f} {gains[1]:10.2f} {split:>9} {report['plan']['time_block']:11}"
            f"  {report['predicted']['bottleneck']}",
            flush=True,
        )


def main() -> int:
    parser = argument_parser(__doc__)
    add_programs(parser, "yardsticks")
    parser.add_argument("--threads", action="append", type=int, help="may be repeated; the default doubles up to all")
    parser.add_argument("--size", help="as for stencilc")
    args = parser.parse_args()
    machine = ask(args.stencilc, "machine")
    cores, nodes = machine["cores"], machine["memory"]["nodes"]
    counts = sorted(set(args.threads or [cores, *(1 << power for power in range(cores.bit_length()))]))
    print(f"{machine['name']}: cores {cores}, of them {machine['caches'][-1]['shared_by']} to a last cache, nodes {nodes}")
    print(f"{'MLUP/s':>39}{'speed-up':>28}")
    print("program    threads  measured  predicted  error  measured  predicted     split  time block  bottleneck")
    for program in (path for paths in args.programs for path in paths):
        scale(args.stencilc, program, ["--size", args.size] if args.size else [], counts, args.rounds)
    return 0


if __name__ == "__main__":
    sys.exit(main())
