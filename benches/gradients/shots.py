"""The two shots as the peers need them, and stencilc's side of each comparison."""

import json
import os
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float32]

# The constants of both programs, and the width of the sponge in two dimensions.
H, DT, PEAK, RADIUS, RECEIVERS, WIDTH = 10, 0.0014, 18, 4, 300, 20


@dataclass(frozen=True)
class Shot:
    """The objective is half the sum of the squares of its traces."""

    shape: tuple[int, ...]
    steps: int
    # Of the source and the receivers in two dimensions.
    depth: int = WIDTH + 1

    def width(self, n: int) -> float:
        return WIDTH if len(self.shape) == 2 else RADIUS + n / 8

    def speed(self) -> Array:
        (z, *_, x), (nz, *_, nx) = np.indices(self.shape, sparse=True), self.shape
        return np.broadcast_to(np.where(z < 0.4 * nz + 0.15 * x * nz / nx, 2000, 3000), self.shape).astype(np.float32)

    def sponge(self, n: int) -> Array:
        inside = np.maximum(0, self.width(n) - np.minimum(np.arange(n), np.arange(n)[::-1])) / self.width(n)
        return np.exp(-0.12 * inside**2).astype(np.float32)

    def wavelet(self) -> Array:
        phase = np.pi * (PEAK * np.arange(self.steps) * DT - 1)
        return ((1 - 2 * phase**2) * np.exp(-(phase**2))).astype(np.float32)

    def positions(self) -> tuple[NDArray[Any], NDArray[Any]]:
        """Of the source, and of the receivers."""
        if len(self.shape) == 2:
            nx = self.shape[1]
            line = [[self.depth, WIDTH + (nx - 2 * WIDTH) * i // RECEIVERS] for i in range(RECEIVERS)]
            return np.array([[self.depth, nx // 2]]), np.array(line)
        nz, ny, nx = self.shape
        along = self.width(nx) + (nx - 1 - 2 * self.width(nx)) * np.arange(RECEIVERS) / RECEIVERS
        surface = self.width(nz) + 0.5
        return np.array([[surface, ny / 2, nx / 2]]), np.array([[surface, 0.6 * ny, x] for x in along])


@dataclass(frozen=True)
class Stencilc:
    binary: str
    threads: int

    def measure(self, shot: Shot, command: str, *flags: object) -> dict[str, float]:
        """The `measured` part of the report, with the process's `peak` in bytes."""
        program = Path(__file__).with_name(f"shot{len(shot.shape)}d.stencil")
        size = "x".join(map(str, shot.shape))
        words = [self.binary, command, program, "--size", size, "--steps", shot.steps, "--threads", self.threads]
        with subprocess.Popen([*map(str, [*words, *flags]), "--json"], stdout=subprocess.PIPE) as process:
            assert process.stdout
            report = json.load(process.stdout)
            return {**report["measured"], "peak": 1024 * os.wait4(process.pid, 0)[2].ru_maxrss}

    def gradient(self, shot: Shot, memory: int) -> tuple[dict[str, float], Array]:
        with tempfile.TemporaryDirectory() as folder:
            np.save(f"{folder}/silence.npy", np.zeros((shot.steps, RECEIVERS)))
            flags = ["--fit", f"shot={folder}/silence.npy", "--wrt", f"speed={folder}/gradient.npy"]
            for name, at in zip(("source", "line"), shot.positions(), strict=True):
                np.save(f"{folder}/{name}.npy", at)
                flags += ["--load", f"{name}={folder}/{name}.npy"]
            return self.measure(shot, "gradient", *flags, "--memory", memory), np.load(f"{folder}/gradient.npy")
