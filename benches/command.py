"""What the benchmarks share: asking the `stencilc` command, and timing runs in turns."""

import argparse
import json
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any

BENCHES = Path(__file__).resolve().parent
YARDSTICK = BENCHES / "yardstick"
EXAMPLES = BENCHES.parent / "examples"


def argument_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--stencilc", default=str(BENCHES.parent / "target/release/stencilc"), help="the binary")
    parser.add_argument("--rounds", type=int, default=3, help="the best round counts")
    return parser


def size_flag(shape: tuple[int, ...], trim: int) -> str:
    """A yardstick kernel's shape as `--size` takes it."""
    return "x".join(str(n - trim) for n in shape)


def ask(*command: object) -> Any:
    done = subprocess.run([*map(str, command), "--json"], stdout=subprocess.PIPE, text=True, check=True)
    return json.loads(done.stdout)


def best_rates(commands: Sequence[Sequence[object]], rounds: int) -> list[float]:
    """In MLUP/s. The commands take turns, so that a slow spell of the machine hits them all."""
    rates = [[ask(*command)["measured"]["mlups"] for command in commands] for _ in range(rounds)]
    return [max(column) for column in zip(*rates, strict=True)]
