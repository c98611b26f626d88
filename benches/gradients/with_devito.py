"""The 3-D shot's gradient by a hand-written adjoint in Devito, with pyrevolve's checkpoints."""

import time

import devito as dv
import numpy as np
from shots import DT, RADIUS, Array, H, Shot

# With a halo no deeper than is read, the first computed point of a row is aligned.
SPACE_ORDER = (2 * RADIUS, RADIUS, RADIUS)
BLOCKS = [(8, 8), (16, 16), (32, 8), (32, 16), (64, 8), (64, 16), (32, 64)]
TUNING_STEPS = 2


def fastest_blocks(operator: dv.Operator, arguments: dict[str, int]) -> dict[str, int]:
    def seconds(sizes: dict[str, int]) -> float:
        summary = operator.apply(**arguments | sizes | {"time_M": TUNING_STEPS})
        return float(sum(entry.time for entry in summary.values()))

    names = [parameter.name for parameter in operator.parameters if parameter.name.endswith("blk0_size")]
    blocks = [block for block in BLOCKS if max(block) <= arguments["x_M"] - arguments["x_m"]]
    return min(({name: block[name[0] == "y"] for name in names} for block in blocks * 2), key=seconds)


def gradient(shot: Shot, memory: int, threads: int) -> tuple[float, Array]:
    dv.configuration["log-level"] = "ERROR"
    grid = dv.Grid(shape=shot.shape, extent=tuple(n - 1 for n in shot.shape), dtype=np.float32)
    roc, image = (dv.Function(name=name, grid=grid, space_order=SPACE_ORDER) for name in ("roc", "image"))
    roc.data[:] = (shot.speed() * DT / H) ** 2
    keep = 1
    for axis, n in zip(grid.dimensions, shot.shape, strict=True):
        table = dv.Function(name=f"keep_{axis}", grid=grid, dimensions=(axis,), shape=(n,))
        table.data[:] = shot.sponge(n)
        keep *= table
    # The operators count from time 1, as pyrevolve's checkpoints of a second-order scheme do.
    source, line = (
        dv.SparseTimeFunction(name=name, grid=grid, npoint=len(at), nt=shot.steps + 2, coordinates=at)
        for name, at in zip(("source", "line"), shot.positions(), strict=True)
    )
    residual = dv.SparseTimeFunction(
        name="residual", grid=grid, npoint=line.npoint, nt=line.nt, coordinates=line.coordinates.data
    )
    source.data[1:-1, 0] = shot.wavelet()

    # `v` is the adjoint of `u` times `keep * roc`, which obeys the same equation backwards.
    u, v = (dv.TimeFunction(name=name, grid=grid, time_order=2, space_order=SPACE_ORDER) for name in "uv")
    forward = [
        dv.Eq(u.forward, keep * (2 * u - keep * u.backward + roc * u.laplace)),
        source.inject(field=u.forward, expr=roc * source),
        line.interpolate(expr=u.forward),
    ]
    backward = [
        dv.Eq(v.backward, keep * (2 * v - keep * v.forward + roc * v.laplace)),
        dv.Eq(image, image + u.forward * (v.backward - keep * (2 * v - keep * v.forward))),
        # The receivers lie outside the sponge, where `keep` is 1.
        residual.inject(field=v.backward, expr=roc * residual),
        residual.inject(field=image, expr=u.forward * roc * residual),
    ]
    arguments = {"time_m": 1, "time_M": shot.steps, "nthreads": threads}
    for axis, n in zip(grid.dimensions, shot.shape, strict=True):
        arguments |= {f"{axis}_m": RADIUS, f"{axis}_M": n - 1 - RADIUS}
    operators = [dv.Operator(each, subs=grid.spacing_map, language="openmp") for each in (forward, backward)]
    tuned = [dv.CheckpointOperator(each, **arguments | fastest_blocks(each, arguments)) for each in operators]
    for field in (u, v, image):
        field.data_with_halo[:] = 0

    checkpoint = dv.DevitoCheckpoint([u])
    revolver = dv.Revolver(checkpoint, *tuned, min(memory // (4 * checkpoint.size), shot.steps), shot.steps)
    started = time.perf_counter()
    revolver.apply_forward()
    residual.data[:] = line.data
    revolver.apply_reverse()
    seconds = time.perf_counter() - started

    kept = np.einsum("i,j,k", *map(shot.sponge, shot.shape))
    return seconds, 2 * np.array(image.data) / (kept * np.array(roc.data) * shot.speed())
