#!/usr/bin/env python3
"""Runs the yardstick on other kinds of kernel: boxes, larger radii, variable coefficients and a periodic system.

It takes the arguments of yardstick/compare.py.
"""

import itertools
import sys
from pathlib import Path
from typing import Any

HERE = Path(__file__).parent
sys.path.insert(0, str(HERE / "yardstick"))

import compare
from kernels import Kernel, star


def box27(f: Any) -> dict[str, Any]:
    offsets = list(itertools.product((-1, 0, 1), repeat=3))
    total = 0.2 * f("a")
    for distance, weight in [(1, 0.06), (2, 0.03), (3, 0.01)]:
        first, *rest = (f("a", *offset) for offset in offsets if sum(map(abs, offset)) == distance)
        total = total + weight * sum(rest, first)
    return {"b": total}


def cross(f: Any, name: str) -> Any:
    return f(name, 0, -1) + f(name, 0, 1) + f(name, -1, 0) + f(name, 1, 0)


def box9(f: Any) -> dict[str, Any]:
    corners = f("a", -1, -1) + f("a", -1, 1) + f("a", 1, -1) + f("a", 1, 1)
    return {"b": 0.25 * f("a") + 0.125 * cross(f, "a") + 0.0625 * corners}


def star2(f: Any) -> dict[str, Any]:
    return {"b": 0.25 * f("a") + 0.1 * star(f, "a", 1) + 0.025 * star(f, "a", 2)}


def star8(f: Any) -> dict[str, Any]:
    return {"b": sum(((9 - r) / 240 * star(f, "a", r) for r in range(1, 9)), 0.1 * f("a"))}


def variable7(f: Any) -> dict[str, Any]:
    total = f("a")
    for name, ahead in [("kx", (0, 0, 1)), ("ky", (0, 1, 0)), ("kz", (1, 0, 0))]:
        behind = [-offset for offset in ahead]
        total = total + f(name) * (f("a", *ahead) - f("a")) + f(name, *behind) * (f("a", *behind) - f("a"))
    return {"b": total}


def reaction(f: Any) -> dict[str, Any]:
    u, v = f("u"), f("v")
    reacted = f.let(u * v * v)
    return {
        "next_u": u + 0.16 * (cross(f, "u") - 4 * u) - reacted + 0.035 * (1 - u),
        "next_v": v + 0.08 * (cross(f, "v") - 4 * v) + reacted - 0.095 * v,
    }


ONE_FIELD = {"a": (0.0, 1.0)}
FACES = ONE_FIELD | {name: (0.05, 0.15) for name in ("kx", "ky", "kz")}
SPECIES = {"u": (0.5, 1.0), "v": (0.0, 0.25)}
KERNELS = [
    Kernel("box27", "f64", (400, 400, 400), (14, 18, 130), 1, ONE_FIELD, [box27], [("a", "b")], "a"),
    Kernel("box9", "f32", (10000, 10000), (200, 300), 1, ONE_FIELD, [box9], [("a", "b")], "a"),
    Kernel("star2", "f64", (400, 400, 400), (14, 18, 132), 2, ONE_FIELD, [star2], [("a", "b")], "a"),
    Kernel("star8", "f32", (440, 440, 440), (22, 24, 144), 8, ONE_FIELD, [star8], [("a", "b")], "a"),
    Kernel("variable7", "f64", (300, 300, 300), (10, 10, 130), 1, FACES, [variable7], [("a", "b")], "a"),
    Kernel(
        "reaction", "f32", (8000, 8000), (100, 300), 1, SPECIES, [reaction], [("u", "next_u"), ("v", "next_v")], "v"
    ),
]

if __name__ == "__main__":
    sys.exit(compare.main({kernel.name: kernel for kernel in KERNELS}, HERE / "more"))
