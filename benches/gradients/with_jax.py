"""The 2-D shot's gradient by JAX, with `jax.checkpoint` round blocks of steps."""

import math
import time

import jax
import jax.numpy as jnp
import numpy as np
from shots import DT, RADIUS, Array, H, Shot

WEIGHTS = [-205 / 72, 8 / 5, -1 / 5, 8 / 315, -1 / 560]
Waves = tuple[jax.Array, jax.Array]


def gradient(shot: Shot, memory: int, threads: int) -> tuple[float, Array]:
    """It stores about `2 * sqrt(steps)` states, and takes every core that the process may use."""
    (nz, nx), (source, line) = shot.shape, (at - RADIUS for at in shot.positions())
    inner = (slice(RADIUS, -RADIUS),) * 2
    keep = np.outer(shot.sponge(nz), shot.sponge(nx))[inner]
    block = max(n for n in range(1, math.isqrt(shot.steps) + 1) if shot.steps % n == 0)

    def laplace(u: jax.Array) -> jax.Array:
        wide, total = jnp.pad(u, RADIUS), 2 * WEIGHTS[0] * u
        for r in range(1, RADIUS + 1):
            corners = [(RADIUS + dz, RADIUS + dx) for dz, dx in ((r, 0), (-r, 0), (0, r), (0, -r))]
            total += WEIGHTS[r] * sum(wide[z : z + u.shape[0], x : x + u.shape[1]] for z, x in corners)
        return total

    def misfit(speed: jax.Array) -> jax.Array:
        roc = (speed[inner] * DT / H) ** 2

        def step(waves: Waves, pulse: jax.Array) -> tuple[Waves, jax.Array]:
            u, old = waves
            new = (keep * (2 * u - keep * old + roc * laplace(u))).at[tuple(source.T)].add(roc[tuple(source.T)] * pulse)
            return (new, u), new[tuple(line.T)]

        steps = jax.checkpoint(lambda waves, pulses: jax.lax.scan(step, waves, pulses))
        _, traces = jax.lax.scan(steps, (jnp.zeros_like(roc),) * 2, shot.wavelet().reshape(-1, block))
        return (traces**2).sum() / 2

    speed = jnp.asarray(shot.speed())
    compiled = jax.jit(jax.grad(misfit)).lower(speed).compile()
    started = time.perf_counter()
    found = np.asarray(compiled(speed))
    return time.perf_counter() - started, found
