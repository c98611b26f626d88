"""The programs that the model is judged on, each at sizes for a cache and for memory."""

import argparse
import functools
import math
from dataclasses import dataclass
from pathlib import Path

from command import BENCHES, YARDSTICK, ask

# The model's constants were chosen with the first set, among other programs, and with none of the second.
SETS = {"yardsticks": sorted(YARDSTICK.glob("*.stencil")), "held_out": sorted((BENCHES / "held_out").glob("*.stencil"))}
BYTES = {"L2": 500e3, "L3": 6e6, "memory": 250e6}
# The least that leaves a wide stencil an interior, and a row whole vectors.
LEAST_LAYERS, LEAST_ROW = 16, 100


@dataclass(frozen=True)
class Job:
    stencilc: str
    program: Path
    data: str

    def command(self, verb: str, *flags: object) -> list[object]:
        return [self.stencilc, verb, self.program, "--size", size_for(self), *flags]

    def steps_for(self, seconds: float, least: int, *flags: object) -> int:
        """Those that are predicted to take so long."""
        whole = ask(*self.command("explain", "--steps", 1000, *flags))
        return max(least, round(1000 * seconds / whole["predicted"]["seconds"]))


@functools.cache
def bytes_for(stencilc: str, data: str) -> float:
    """Data that is to be in memory must outgrow even a very large last cache."""
    if data != "memory":
        return BYTES[data]
    return max(BYTES[data], 4.0 * int(ask(stencilc, "machine")["caches"][-1]["usable_bytes"]))


@functools.cache
def size_for(job: Job) -> str:
    """The program's own shape, shrunk or grown until its buffers have the wanted bytes."""
    own = ask(job.stencilc, "explain", job.program)
    *outer, row = own["grid"].values()
    points = math.prod(outer) * row * bytes_for(job.stencilc, job.data) / own["memory_bytes"]
    row = max(LEAST_ROW, row * (points / math.prod(outer) / row) ** (1 / (len(outer) + 1)))
    factor = (points / row / math.prod(outer)) ** (1 / max(len(outer), 1))
    return "x".join(str(round(n)) for n in [*(max(LEAST_LAYERS, n * factor) for n in outer), row])


def named(name: str) -> list[Path]:
    found = SETS.get(name) or [path for paths in SETS.values() for path in paths if path.stem == name]
    if not found and not Path(name).is_file():
        raise argparse.ArgumentTypeError(f"no set, benchmark program or file is named {name}")
    return found or [Path(name)]


def add_programs(parser: argparse.ArgumentParser, default: str) -> None:
    text = f"{' or '.join(SETS)}, the name of one of theirs, or a file; the default is {default}"
    parser.add_argument("programs", nargs="*", metavar="PROGRAM", type=named, default=[SETS[default]], help=text)


def jobs(args: argparse.Namespace, data: list[str]) -> list[Job]:
    return [Job(args.stencilc, path, level) for paths in args.programs for path in paths for level in data]
