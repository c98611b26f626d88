"""A step that makes NaN or infinity out of finite values is an error."""

from pathlib import Path

import numpy as np
import pytest

import stencilc

pytestmark = pytest.mark.usefixtures("scratch")

GROWTH = "grid y = 8, x = 40  field u\nstep { u *= 1e10 }"
PLACE = r":2: .* t = 30, first at y = 5, x = 33, in `u`(.|\n)*--allow-nan"


def spiked(**options):
    sim = stencilc.compile(GROWTH, **options)
    sim["u"][5, 33] = 1
    return sim


def test_a_blow_up_raises_until_the_state_is_mended():
    sim = spiked()
    for attempt in [lambda: sim.run(100), lambda: sim.run(1), lambda: sim.save("u", "u.npy"), lambda: sim.checkpoint("c.npz")]:
        with pytest.raises(stencilc.Error, match=PLACE) as caught:
            attempt()
        assert caught.value.kind == "run"
    assert not list(Path().iterdir())
    sim["u"] = 0
    assert sim.run(3).steps == 3


def test_nan_can_be_allowed():
    with pytest.warns(RuntimeWarning, match="`u`"):
        spiked(allow_nan=True).run(100)
    sim = spiked()
    with pytest.raises(stencilc.Error):
        sim.run(100)
    sim.allow_nan()
    sim.save("u", "u.npy")
    assert np.load("u.npy")[5, 33] == np.inf


@pytest.mark.parametrize("size", [(8, 40), (500, 500)])
@pytest.mark.parametrize("keeps_a_view", [False, True])
def test_many_short_runs_blow_up_too(size, keeps_a_view):
    sim = spiked(size=size)
    views = [sim["u"]] if keeps_a_view else []
    with pytest.raises(stencilc.Error, match=PLACE):
        for _ in range(400):
            sim.run(1)
    assert all(view[5, 33] == np.inf for view in views)


def test_steps_that_no_look_has_seen_are_checked_before_a_save():
    sim = stencilc.compile("grid y = 500, x = 500  field u\nstep { u += 1 / (t - 150) }")
    with pytest.raises(stencilc.Error, match="t = 150,"):
        for _ in range(160):
            sim.run(1)
        sim.save("u", "u.npy")
    assert not Path("u.npy").exists()


@pytest.mark.filterwarnings("ignore:the run ended with NaN")
def test_nan_that_the_caller_writes_is_a_mask():
    sim = stencilc.compile("grid y = 300, x = 300  field u  field v  scalar s  step { u += laplace(u, 1) / 8  v += s }")
    sim.run(3)
    sim["u"][5, 5] = np.nan
    for _ in range(300):
        sim.run(1)
    sim["s"] = np.inf
    sim.run(300)
    sim.checkpoint("c.npz")
    assert np.isnan(sim["u"][200, 200]) and np.isinf(sim["v"]).all()


def test_a_run_with_no_steps_left_says_so():
    sim = stencilc.compile("grid x = 4  steps 3  field u  step { u += 1 }")
    sim.run()
    with pytest.warns(RuntimeWarning, match="no steps left at t = 3"):
        assert sim.run().steps == 0


def test_a_loop_that_runs_out_of_passes_warns():
    sim = stencilc.compile("grid x = 4  field u\nstep { for i in 0..3 { u += 1  until i >= t } }")
    assert sim.run(3).exhausted_loops == []
    with pytest.warns(RuntimeWarning, match="line 2 ran out of passes"):
        assert sim.run(2).exhausted_loops == [stencilc.ExhaustedLoop(line=2, count=2)]
