#!/usr/bin/env python3
"""Compares ranks with threads on this machine: their speed, and the memory of each rank.

    cargo build --release --features mpi
    benches/ranks.py [speed] [memory]

speed:  two ranks of one thread against one process with two threads; the best of some alternating rounds.
memory: the peak resident memory of each of four ranks against that of one process, with a field saved.
"""

import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from command import YARDSTICK, argument_parser, best_rates

MPIRUN = shlex.split("mpirun --allow-run-as-root --oversubscribe --mca btl self,vader --mca oob_tcp_if_include lo")
LEAST_SPEED = 0.85
MOST_MEMORY = 0.40

# Runs the command that follows a folder, and leaves its peak memory in KiB there.
PEAK_MEMORY = """
import os, resource, subprocess, sys
subprocess.run(sys.argv[2:], check=True, close_fds=False)
with open(f"{sys.argv[1]}/{os.environ.get('OMPI_COMM_WORLD_RANK', 'alone')}", "w") as file:
    print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, file=file)
"""


def run(stencilc: str, kernel: str, *flags: str) -> list[str]:
    return [stencilc, "run", str(YARDSTICK / f"{kernel}.stencil"), *flags]


def speed(stencilc: str, rounds: int) -> bool:
    print(f"{'MLUP/s':<10} {'2 threads':>10} {'2 ranks':>10} {'ratio':>6}")
    ratios = []
    for kernel in ["heat3d", "longrange"]:
        commands = [
            run(stencilc, kernel, "--threads", "2"),
            [*MPIRUN, "-n", "2", *run(stencilc, kernel, "--threads", "1")],
        ]
        threads, ranks = best_rates(commands, rounds)
        ratios.append(ranks / threads)
        print(f"{kernel:<10} {threads:>10.0f} {ranks:>10.0f} {ratios[-1]:>6.2f}", flush=True)
    return min(ratios) >= LEAST_SPEED


def memory(stencilc: str) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        flags = ["--size", "400", "--save", f"a={folder}/a.npy"]
        command = [sys.executable, "-c", PEAK_MEMORY, folder, *run(stencilc, "heat3d", *flags)]
        for launcher in [[], [*MPIRUN, "-n", "4"]]:
            subprocess.run([*launcher, *command], check=True, stdout=subprocess.DEVNULL)
        alone, *ranks = (int(Path(folder, name).read_text()) / 1024 for name in ["alone", *"0123"])
    print(f"heat3d at 400^3: one process peaks at {alone:.0f} MiB")
    for rank, peak in enumerate(ranks):
        print(f"  rank {rank} of 4: {peak:.0f} MiB, {peak / alone:.0%}")
    return max(ranks) < MOST_MEMORY * alone


def main() -> int:
    parser = argument_parser(__doc__)
    parser.add_argument("parts", nargs="*", metavar="speed|memory", default=["speed", "memory"])
    args = parser.parse_args()
    parts = {"speed": lambda: speed(args.stencilc, args.rounds), "memory": lambda: memory(args.stencilc)}
    if unknown := set(args.parts) - set(parts):
        parser.error(f"there is no part named {min(unknown)}")
    met = [parts[part]() for part in args.parts]
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
