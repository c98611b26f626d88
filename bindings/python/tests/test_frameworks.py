"""Runs as functions of PyTorch and of JAX. Each test is skipped without its library."""

import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np
import pytest

import stencilc

SHOT = """grid y = 5, x = 6  steps 8  points gun = [[2, 2.5]]  points ears = [[1, 1]]
field speed  field wavelet[t]  scalar loss  field roc = (0.4 * speed)^2  field f = [0, 0]
step {
    f = [(2 - loss) * f[0] - f[1] + roc * laplace(f[0], 1), f[0]]
    f[0][@gun] += wavelet
    record traces = f[0][@ears]
    record energy = sum(f[0]^2) every 4
}"""
INPUTS = {"speed": 1 + np.random.default_rng(0).random((5, 6)) / 4, "wavelet": np.cos(np.arange(8.0)), "loss": 0.1}
OUTPUTS, EARS = ["traces", "energy", "f", "loss"], np.array([[1, 3.25], [3, 4]])


def expected():
    """The gradient of half the sum of the squares of the traces."""
    load = INPUTS | {"ears": EARS}
    return stencilc.compile(SHOT).gradient(load=load, fit={"traces": np.zeros((8, 2))}, wrt="speed")[1]["speed"]


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def jax():
    jax = pytest.importorskip("jax")
    jax.config.update("jax_enable_x64", True)
    return jax


def test_neither_library_is_needed_otherwise():
    script = "import stencilc, sys; assert not {'torch', 'jax'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_torch_passes_gradcheck(torch):
    shot = stencilc.torch.function(SHOT, INPUTS, OUTPUTS, load={"ears": EARS}, memory="2K")
    assert torch.autograd.gradcheck(shot, [torch.tensor(np.array(each), requires_grad=True) for each in INPUTS.values()])


def test_torch_takes_positions_and_other_types(torch):
    shot = stencilc.torch.function(stencilc.Program(SHOT, precision="f32"), [*INPUTS, "ears"], ["traces"])
    speed = torch.tensor(INPUTS["speed"], requires_grad=True)
    (traces,) = shot(speed, INPUTS["wavelet"], 0.1, EARS)
    (traces.square().sum() / 2).backward()
    assert (traces.dtype, speed.grad.dtype) == (torch.float32, torch.float64)
    np.testing.assert_allclose(speed.grad.numpy(), expected(), atol=1e-5)
    with pytest.raises(TypeError, match="wavelet"):
        shot(speed)
    with pytest.raises(stencilc.Error, match="traces"):
        stencilc.torch.function(SHOT, ["speed"], ["trace"])


def test_jax_passes_check_grads_with_and_without_jit(jax):
    from jax.test_util import check_grads

    shot = stencilc.jax.function(SHOT, INPUTS, OUTPUTS, load={"ears": EARS})
    for function in (shot, jax.jit(shot)):
        check_grads(function, tuple(INPUTS.values()), order=1, modes=["rev"])


@pytest.mark.parametrize("has_64_bits", [False, True])
def test_jax_maps_over_shots(jax, has_64_bits):
    jax.config.update("jax_enable_x64", has_64_bits)
    shot = stencilc.jax.function(SHOT, [*INPUTS, "ears"], ["traces", "energy"])

    def misfit(speed, ears):
        return (shot(speed, INPUTS["wavelet"], 0.1, ears)[0] ** 2).sum() / 2

    each = jax.jit(jax.vmap(jax.grad(misfit), in_axes=(None, 0)))(INPUTS["speed"], EARS[:, None])
    np.testing.assert_allclose(each.sum(0), expected(), atol=1e-12 if has_64_bits else 1e-5)


def test_jax_refuses_rows_that_it_cannot_know(jax):
    source = "grid x = 2  steps 9  field u  step { u *= 2  record top = max(u) }  until top > 3"
    assert stencilc.jax.function(source, "u", "u")(np.ones(2))[0].tolist() == [4, 4]
    with pytest.raises(stencilc.Error, match="rows of `top`"):
        stencilc.jax.function(source, "u", "top")(np.ones(2))


SCALED = "grid x = 3  field u  field gain  step { u = gain * u^2 }"


@pytest.mark.parametrize("is_file", [False, True])
def test_torch_keeps_no_reference_to_what_it_is_given(torch: Any, tmp_path: Path, is_file: bool) -> None:
    gain, start, total = np.zeros(3), np.ones(3), 0
    u = torch.from_numpy(start).requires_grad_()
    for shot in (1, 10):
        gain[:] = shot
        np.save(tmp_path / "gain.npy", gain)
        load = {"gain": tmp_path / "gain.npy" if is_file else gain}
        total += stencilc.torch.function(SCALED, "u", "u", load=load)(u)[0].sum()
    start[:] = 7
    total.backward()
    assert u.grad.tolist() == [22, 22, 22]


def test_jax_keeps_no_reference_to_what_it_is_given(jax: Any) -> None:
    gain, start = np.ones(3), np.ones(3)
    _, pull_back = jax.vjp(stencilc.jax.function(SCALED, "u", "u", load={"gain": gain}), start)
    gain[:] = 10
    assert pull_back((np.ones(3),))[0].tolist() == [2, 2, 2]


@pytest.mark.parametrize("name", ["jvp", "hvp", "vhp", "hessian"])
def test_torch_refuses_all_but_first_derivatives_in_reverse(torch: Any, name: str) -> None:
    run = stencilc.torch.function(SCALED, "u", "u", load={"gain": np.ones(3)})
    u = torch.ones(3, dtype=torch.float64)
    with pytest.raises(NotImplementedError, match="first derivatives"):
        getattr(torch.autograd.functional, name)(lambda u: run(u)[0].sum(), *([u] if name == "hessian" else [u, u]))
    assert torch.autograd.functional.vjp(lambda u: run(u)[0], u, u, create_graph=True)[1].tolist() == [2, 2, 2]


TURN = "grid x = 3  field z: complex  field k  scalar g: complex  step { z = g * conj(z)^2 * exp(1j * k) + abs(z) }"
TURN_INPUTS = {"z": np.array([1 + 2j, -1j, 0.5]), "k": np.array([0.1, 0.2, 0.3]), "g": np.array(0.5 - 1j)}


def test_torch_passes_gradcheck_with_complex_values(torch):
    turn = stencilc.torch.function(TURN, TURN_INPUTS, ["z"])
    assert torch.autograd.gradcheck(turn, [torch.tensor(each, requires_grad=True) for each in TURN_INPUTS.values()])


def test_jax_gets_its_own_convention_for_complex_values(jax):
    turn = stencilc.jax.function(TURN, TURN_INPUTS, ["z"])

    def by_jax(z, k, g):
        return (g * z.conj() ** 2 * jax.numpy.exp(1j * k) + abs(z),)

    weights = (np.array([1j, 2, 3 - 1j]),)
    found, wanted = (jax.vjp(function, *TURN_INPUTS.values())[1](weights) for function in (turn, by_jax))
    for one, other in zip(found, wanted, strict=True):
        np.testing.assert_allclose(one, other, rtol=1e-12)


SHORT = "precision f32  grid x = 3  axis k = 2  field w[k]: bf16  field u[k, x]: f16 = x  step { u *= w }"


def test_torch_takes_bfloat16_and_gives_the_programs_precision(torch):
    w = torch.tensor([2, 3], dtype=torch.bfloat16, requires_grad=True)
    (u,) = stencilc.torch.function(SHORT, "w", "u")(w)
    u.sum().backward()
    assert u.dtype == torch.float32 and u.tolist() == [[0, 2, 4], [0, 3, 6]]
    assert w.grad.dtype == torch.bfloat16 and w.grad.tolist() == [3, 3]


def test_jax_takes_bfloat16_and_gives_the_programs_precision(jax):
    run, w = stencilc.jax.function(SHORT, "w", "u"), jax.numpy.array([2, 3], jax.numpy.bfloat16)
    assert run(w)[0].dtype == np.float32 and run(w)[0].tolist() == [[0, 2, 4], [0, 3, 6]]
    assert jax.grad(lambda w: run(w)[0].sum())(w).tolist() == [3, 3]
