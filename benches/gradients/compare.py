#!/usr/bin/env python3
"""Times the gradient of an acoustic shot by its velocity, against the forward run and against other tools.

forward   the 3-D shot's gradient in forward runs, and its peak memory
devito    the same gradient by a hand-written adjoint with pyrevolve, at equal memory
deepwave  the 2-D shot's gradient by Deepwave's scalar propagator
jax       the same by JAX, with jax.checkpoint

Each peer's gradient is compared with stencilc's. Nobody pays for compilation or start values.
"""

import argparse
import importlib
import os
from pathlib import Path

import numpy as np
from shots import Shot, Stencilc

GIB = 1 << 30
# The axes of each peer's shot, and how far its gradient may differ.
PEERS = {"devito": (3, 1e-3), "deepwave": (2, 5e-3), "jax": (2, 1e-3)}
# Deepwave's walls reflect less than a sponge, so its gradient is compared on a shot that reaches none.
FAR_FROM_WALLS = Shot((300, 700), 300, depth=150)


def against_forward(ours: Stencilc, shot: Shot, memory: int, rounds: int) -> None:
    runs = [(ours.measure(shot, "run"), ours.gradient(shot, memory)[0]) for _ in range(rounds)]
    forward, gradient = (min(each, key=lambda run: run["seconds"]) for each in zip(*runs, strict=True))
    print(
        f"forward: {forward['seconds']:.2f} s, gradient {gradient['seconds']:.2f} s "
        f"= {gradient['seconds'] / forward['seconds']:.2f} runs, with {gradient['recomputed_steps']} steps done again\n"
        f"peak: forward {forward['peak'] / GIB:.2f} GiB, gradient {gradient['peak'] / GIB:.2f} GiB "
        f"= the budget + {(gradient['peak'] - memory) / forward['peak']:.2f} x"
    )


def against_peer(name: str, ours: Stencilc, shot: Shot, memory: int, rounds: int) -> None:
    peer, times = importlib.import_module(f"with_{name}"), []
    for _ in range(rounds):
        (seconds, found), (measured, expected) = peer.gradient(shot, memory, ours.threads), ours.gradient(shot, memory)
        times.append((seconds, measured["seconds"]))
    theirs, own = np.min(times, axis=0)
    if name == "deepwave":
        found, expected = peer.gradient(FAR_FROM_WALLS, memory, ours.threads)[1], ours.gradient(FAR_FROM_WALLS, memory)[1]
    difference = np.linalg.norm((found - expected).astype(float)) / np.linalg.norm(expected.astype(float))
    print(f"{name}: {theirs:.2f} s, stencilc {own:.2f} s = {theirs / own:.2f} x; the gradients differ by {difference:.1e}")
    if not difference < PEERS[name][1]:
        raise SystemExit("that is another gradient")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("against", nargs="+", choices=["forward", *PEERS])
    parser.add_argument("--stencilc", default=str(Path(__file__).parents[2] / "target/release/stencilc"))
    parser.add_argument("--rounds", type=int, default=3, help="the best round counts")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--gib", type=float, default=4, help="the budget for stored states")
    parser.add_argument("--scale", type=float, default=1, help="of the sizes and the steps")
    args = parser.parse_args()
    ours, memory = Stencilc(args.stencilc, args.threads), int(args.gib * GIB)
    shots = {
        len(shape): Shot(tuple(round(n * args.scale) for n in shape), round(steps * args.scale))
        for shape, steps in [((300, 300, 300), 300), ((500, 1500), 2000)]
    }
    for name in args.against:
        if name == "forward":
            against_forward(ours, shots[3], memory, args.rounds)
        else:
            against_peer(name, ours, shots[PEERS[name][0]], memory, args.rounds)


if __name__ == "__main__":
    main()
