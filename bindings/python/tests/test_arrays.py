"""Views, loading and records."""

import gc

import numpy as np
import pytest

import stencilc

WAVE = """
precision f32
grid z = 20, x = 30
steps 50
const dt = 0.002
field speed = 1500
field roc = (speed * dt / 10)^2
field u = random(1)
field old = random(2)
field wavelet[t] = sin(t)
points source = [[5, 5]]
points line = [[3, 4], [6, 7.5]]
step {
    let next = 2*u - old + roc * (u[z-1] + u[z+1] + u[x-1] + u[x+1] - 4*u)
    old = u
    u = next
    u[@source] += wavelet
    record shot = u[@line]
    record energy = sum(u^2) every 5
}
"""
SQUARE = "grid y = 3, x = 4  field a  field square = a^2  step { square += a }"
NUMBERS = np.arange(12).reshape(3, 4)


@pytest.mark.parametrize("plan", [{}, {"time_block": 4, "block": (8, 0)}, {"backend": "reference"}])
def test_kept_views_follow_numpy_bit_for_bit(plan):
    sim = stencilc.compile(WAVE, size=(40, 60), defines={"dt": 0.001}, threads=2, strict=True, **plan)
    sim["roc"][...] = np.linspace(0.1, 0.2, 60)
    views = sim["u"], sim["old"]
    u, old, roc = (sim[name].copy() for name in ("u", "old", "roc"))
    inner, t = np.s_[1:-1, 1:-1], 0
    for steps in (1, 2, 7):
        sim.run(steps)
        for _ in range(steps):
            around = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:] - 4 * u[inner]
            new = 2 * u[inner] - old[inner] + roc[inner] * around
            old = u.copy()
            u[inner] = new
            u[5, 5] += sim["wavelet"][t]
            t += 1
        np.testing.assert_array_equal(views, (u, old))
    assert sim["shot"][-1, 0] == u[3, 4]


def test_a_view_outlives_its_simulation():
    row = stencilc.compile("grid y = 300, x = 400  field u = x  step { u += 1 }")["u"][7]
    gc.collect()
    row += 1
    np.testing.assert_array_equal(row, np.arange(1, 401))


def test_views_may_come_and_go_between_runs():
    sim = stencilc.compile("grid y = 5, x = 9  field u = x  boundary u: periodic  step { u = u[x-1] + 1 }")
    expected, row = sim["u"].copy(), None
    for turn in range(12):
        if turn % 3 == 0:
            sim["u"][:, -1] = expected[:, -1] = -turn
        if turn % 4 == 1:
            row = None if turn == 5 else sim["u"][2]
        sim.run(1)
        expected = np.roll(expected, 1, axis=1) + 1
        assert row is None or (row == expected[2]).all()
    np.testing.assert_array_equal(sim["u"], expected)


def test_only_loading_recomputes_start_values():
    sim = stencilc.compile(SQUARE)
    sim["a"] = NUMBERS
    sim["a"] += 1
    np.testing.assert_array_equal(sim["a"], NUMBERS + 1)
    assert not sim["square"].any()


@pytest.mark.parametrize(
    "values",
    [
        NUMBERS.tolist(),
        NUMBERS > 4,
        NUMBERS.astype(np.uint8),
        NUMBERS.astype(np.float16),
        NUMBERS.astype(">f8"),
        np.asfortranarray(NUMBERS, np.float32),
        NUMBERS.astype(float)[::-1, ::-1],
        np.broadcast_to(np.arange(4.0), (3, 4)),
        np.rec.fromarrays([NUMBERS.astype(np.int8), NUMBERS.astype(float)])["f1"],
    ],
)
def test_any_real_array_loads(values):
    np.testing.assert_array_equal(stencilc.compile(SQUARE, load={"a": values})["square"], np.array(values, float) ** 2)


def test_points_tables_and_files_load(tmp_path):
    np.save(tmp_path / "speed.npy", np.full((20, 30), 2500))
    line = [[1, 1], [2, 2], [3, 0.1]]
    sim = stencilc.compile(WAVE, load={"line": line, "wavelet": np.ones(6), "speed": tmp_path / "speed.npy"})
    assert sim["line"].tolist() == line
    assert sim["roc"][0, 0] == 0.25
    sim.run(6)
    assert (sim["shot"].shape, sim["shot"].dtype) == ((6, 3), np.float32)
    assert (sim["energy"].shape, sim["energy"].dtype) == ((1,), np.float64)
    with pytest.raises(stencilc.Error, match="wavelet"):
        sim.run(1)


@pytest.mark.parametrize(
    ("values", "words"),
    [(NUMBERS.T, "transpose"), (NUMBERS * 1j, "complex"), ([[1], [1, 2]], "`a`"), (None, "object"), (1, "shape")],
)
def test_wrong_arrays_are_refused(values, words):
    with pytest.raises(stencilc.Error, match=words):
        stencilc.compile(SQUARE, load={"a": values})


@pytest.mark.parametrize(
    ("name", "words"), [("line", "load="), ("wavelet", "load="), ("shot", "record"), ("u", "shape"), ("v", "speed")]
)
def test_a_write_that_would_be_lost_is_refused(name, words):
    with pytest.raises(stencilc.Error, match=words):
        stencilc.compile(WAVE)[name] = np.zeros((2, 2))


def test_a_checkpoint_goes_on_bit_for_bit(tmp_path):
    whole, first = stencilc.compile(WAVE), stencilc.compile(WAVE)
    whole.run()
    first.run(13)
    first.checkpoint(tmp_path / "state.npz")
    second = stencilc.compile(WAVE, resume=tmp_path / "state.npz")
    assert (second.step, second.steps_left, second.run().steps) == (13, 37, 37)
    for name in ("u", "shot"):
        second.save(name, tmp_path / "out.npy")
        np.testing.assert_array_equal(np.load(tmp_path / "out.npy"), whole[name], strict=True)


def test_a_scalar_is_a_float_that_can_be_loaded_and_set():
    source = "precision f32  grid x = 3  scalar k = 1  field u = k  step { u += k  k *= 2 }"
    sim = stencilc.compile(source, load={"k": 2**24 + 1})
    assert (sim["k"], sim["u"][0], list(sim)) == (2**24 + 1, 2**24, ["u", "k"])
    sim["u"], sim["k"] = 0, 3
    report = sim.run(1)
    sim["k"] += 1
    assert (report.scalars, sim["k"], sim["u"][0]) == ({"k": 6}, 7, 3)
    assert stencilc.compile(source, defines={"k": 0.1})["k"] == 0.1
    with pytest.raises(stencilc.Error, match="one number"):
        sim["k"] = [1, 2]


def test_a_list_is_a_tuple_of_views(tmp_path):
    source = "grid y = 3, x = 4  field f = [0, 0]  step { f = [f[1], f[0] + 1] }"
    both = np.array([NUMBERS, -NUMBERS], float)
    np.save(tmp_path / "f.npy", np.asfortranarray(both))
    for values in (both, tmp_path / "f.npy"):
        sim = stencilc.compile(source, load={"f": values})
        views = sim["f"]
        sim.run(1)
        assert isinstance(views, tuple)
        np.testing.assert_array_equal(views, [-NUMBERS, NUMBERS + 1])
    sim["f"] = views[0][::-1]
    sim["f[1]"] += 2
    np.testing.assert_array_equal(views, [-NUMBERS[::-1], 2 - NUMBERS[::-1]])
    with pytest.raises(stencilc.Error, match=r"\(2, 3, 4\)"):
        sim["f"] = np.zeros((3, 3, 4))


def test_a_record_has_its_shape_and_its_type():
    source = """precision f32  grid y = 2, x = 3  steps 2  field u = x
    step { u += 1  record edge = [u[y = 0], 1j]  record ends = [min(u), max(u) / 3] }"""
    sim = stencilc.compile(source)
    sim.run()
    edge = np.array([[[1, 2, 3], [1j] * 3], [[2, 3, 4], [1j] * 3]], np.complex64)
    np.testing.assert_array_equal(sim["edge"], edge, strict=True)
    np.testing.assert_array_equal(sim["ends"], np.array([[1, 1], [2, 4 / 3]]), strict=True)
    assert list(sim) == ["u", "edge", "ends"]
