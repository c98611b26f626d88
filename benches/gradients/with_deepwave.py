"""The 2-D shot's gradient by Deepwave's scalar propagator."""

import time

import deepwave
import numpy as np
import torch
from shots import DT, PEAK, RADIUS, WIDTH, Array, H, Shot


def gradient(shot: Shot, memory: int, threads: int) -> tuple[float, Array]:
    """Its absorbing layer takes the place of the sponge. It stores every step, whatever the memory."""
    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)
    speed = torch.tensor(shot.speed()[WIDTH:-WIDTH, WIDTH:-WIDTH], requires_grad=True)
    source, line = (torch.tensor(at - WIDTH)[None] for at in shot.positions())
    pulses = torch.tensor(shot.wavelet() / H**2)[None, None]
    started = time.perf_counter()
    survey = {"source_amplitudes": pulses, "source_locations": source, "receiver_locations": line}
    found = deepwave.scalar(speed, H, DT, **survey, accuracy=2 * RADIUS, pml_width=WIDTH, pml_freq=PEAK)
    traces = found.receiver_amplitudes
    (traces.square().sum() / 2).backward()
    return time.perf_counter() - started, np.pad(speed.grad.numpy(), WIDTH)
