#!/usr/bin/env python3
"""What types, computed indices, complex numbers and reductions along axes cost, as times over those of plain twins.

All grids are in memory. It fails if a ratio is above its goal.
"""

import re
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from command import YARDSTICK, argument_parser, ask


@dataclass
class Comparison:
    program: str
    twin: str
    goal: float
    flags: tuple[str, ...] = ()


def halves(name: str, changing: str) -> Comparison:
    whole = (YARDSTICK / f"{name}.stencil").read_text()
    return Comparison(re.sub(rf"\bfield ({changing})\b", r"field \1: f16", whole), whole, 0.7, ("--steps", "24"))


def step_by_step(declarations: str, program: str, twin: str, goal: float, precision: str) -> Comparison:
    """Both steps have the same streams, and no time blocks."""
    head = f"precision {precision}  grid y = 6000, x = 6000  steps 10  {declarations}"
    return Comparison(f"{head} step {{ {program} }}", f"{head} step {{ {twin} }}", goal, ("--time-block", "1"))


def table(index: str, precision: str) -> Comparison:
    declarations = "axis k = 256  field _table[k] = random(1)  field a = 255 * random(2)  field u"
    return step_by_step(declarations, f"u += _table[k = {index}]", "u += 0.5 * a", 1.5, precision)


def advection(precision: str) -> Comparison:
    """A vortex, which moves each point by up to ten."""
    declarations = """
        field q = random(1)  boundary q: periodic
        field u = 10 * sin(0.01 * y) * cos(0.01 * x)  field v = -10 * cos(0.01 * y) * sin(0.01 * x)"""
    upwind = "q -= 0.01 * (v * (q - q[y-1]) + u * (q - q[x-1]))"
    return step_by_step(declarations, "q = q[y - v, x - u]", upwind, 3.0, precision)


def schroedinger() -> Comparison:
    head = "precision f32  grid y = 6000, x = 6000  steps 40  field well = random(1)"
    program = f"""{head}  field psi: complex = random(2) + 1j * random(3)
        step {{ psi += 0.01j * (laplace(psi, 1) - well * psi) }}"""
    twin = f"""{head}  field re = random(2)  field im = random(3)
        step {{
            let next_re = re - 0.01 * (laplace(im, 1) - well * im)
            let next_im = im + 0.01 * (laplace(re, 1) - well * re)
            re = next_re
            im = next_im
        }}"""
    # The goal is the same speed, within the noise of a timing.
    return Comparison(program, twin, 1.05)


def reduction(along: str, kept: str, precision: str) -> Comparison:
    head = f"precision {precision}  grid z = 300, y = 400, x = 500  steps 10  field u = random(1)  field v = random(2)"
    program = f"{head}  field r[{kept}]  step {{ r = sum(u * v along {along}) }}"
    return Comparison(program, f"{head}  scalar r  step {{ r = sum(u * v) }}", 1.05, ("--time-block", "1"))


COMPARISONS = {
    "elastic3d-f16": halves("elastic3d", r"[vs][xyz]+"),
    "lbm3d-f16": halves("lbm3d", r"f\d+"),
    "table-f32": table("floor(a)", "f32"),
    "table-f64": table("floor(a)", "f64"),
    "interpolated-f32": table("a", "f32"),
    "interpolated-f64": table("a", "f64"),
    "advection-f32": advection("f32"),
    "advection-f64": advection("f64"),
    "complex": schroedinger(),
    "along-z-f32": reduction("z", "y, x", "f32"),
    "along-z-f64": reduction("z", "y, x", "f64"),
    "along-y-f32": reduction("y", "z, x", "f32"),
    "along-y-f64": reduction("y", "z, x", "f64"),
    "along-x-f32": reduction("x", "z, y", "f32"),
    "along-x-f64": reduction("x", "z, y", "f64"),
}


def best_seconds(binary: str, comparison: Comparison, rounds: int) -> list[float]:
    """Of the program and of its twin, which take turns."""
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder) / "program.stencil", Path(folder) / "twin.stencil"]
        paths[0].write_text(comparison.program)
        paths[1].write_text(comparison.twin)
        times = [
            [ask(binary, "run", path, *comparison.flags)["measured"]["seconds"] for path in paths]
            for _ in range(rounds)
        ]
    return [min(column) for column in zip(*times, strict=True)]


def main() -> int:
    parser = argument_parser(__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(COMPARISONS))
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.names if name not in COMPARISONS]:
        parser.error(f"there is no comparison {unknown[0]}")
    missed = False
    for name in arguments.names or COMPARISONS:
        comparison = COMPARISONS[name]
        program, twin = best_seconds(arguments.stencilc, comparison, arguments.rounds)
        print(f"{name:18} {program:.3f} s / {twin:.3f} s = {program / twin:.2f}  (goal {comparison.goal})", flush=True)
        missed |= program / twin > comparison.goal
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
