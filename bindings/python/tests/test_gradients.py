"""`gradient`, on a program and on a simulation."""

import pickle
from pathlib import Path

import numpy as np
import pytest

import stencilc

GROWTH = """grid x = 3  steps 2  scalar rate = 2  field gain[x] = 1  field f = [1, 2]  points at = [[1]]
step { f *= rate * gain  record seen = f[0][@at] }"""
SINE = "grid x = 500  steps 50  field u = x / 200  step { u = sin(u) }"


def test_each_kind_of_term_and_of_start_value():
    sim = stencilc.compile(GROWTH)
    objective, by = sim.gradient(sum="f", dot={"seen": [1, 0]}, fit={"rate": 1}, wrt=["rate", "gain", "f", "f[1]"])
    assert objective == 36 + 2 + 0.5
    assert by["rate"] == 36 + 1 + 1 and isinstance(by["rate"], float)
    assert by["gain"].tolist() == [24, 26, 24]
    assert by["f"].tolist() == [[4, 6, 4], [4, 4, 4]] and by["f[1]"].tolist() == [4, 4, 4]
    assert sim.step == 0


def test_loads_files_and_steps(tmp_path):
    program = pickle.loads(pickle.dumps(stencilc.Program(GROWTH, precision="f32")))
    np.save(tmp_path / "seen.npy", [[1, 1, 1], [0, 0, 0]])
    objective, by = program.gradient(
        load={"at": [[0], [2]], "rate": 1}, fit={"seen": tmp_path / "seen.npy"}, transpose="seen", steps=3, wrt="gain"
    )
    assert objective == 1.5
    assert by["gain"].dtype == np.float32 and by["gain"].tolist() == [0, 0, 6]


def test_a_simulation_passes_on_what_it_was_started_with():
    sim = stencilc.compile(GROWTH, load={"at": [[2]], "rate": 3})
    assert sim.gradient(sum="seen", wrt="gain")[1]["gain"].tolist() == [0, 0, 21]
    sim.run()
    with pytest.raises(stencilc.Error, match="`at`.*again"):
        sim.gradient(sum="seen", wrt="gain")
    assert sim.gradient(load={"at": [[2]], "rate": 1}, sum="seen", wrt="gain")[0] == 2


def test_memory_changes_no_bit():
    program = stencilc.Program(SINE)
    first, *others = (program.gradient(sum="u", wrt="u", memory=memory)[1]["u"] for memory in (None, "20K", 8000))
    u, expected = np.arange(500) / 200, 1
    for _ in range(50):
        u, expected = np.sin(u), expected * np.cos(u)
    np.testing.assert_allclose(first, expected, rtol=1e-12)
    assert all(np.array_equal(first, other) for other in others)


def test_progress_covers_both_directions_and_can_stop_them():
    def stop(done, steps):
        assert 0 <= done <= steps and steps > 2 * 10**5
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        stencilc.Program(SINE).gradient(sum="u", wrt="u", steps=10**5, memory=8000, progress=stop)


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"wrt": "rate"}, "no term"),
        ({"wrt": "at", "sum": "f"}, "positions"),
        ({"wrt": "rate", "fit": {"seen": [1, 2, 3]}}, r"\(2, 1\)"),
        ({"wrt": "rate", "sum": "f", "memory": "lots"}, "2G"),
        ({"wrt": "rate", "sum": "f", "transpose": "seen"}, "transpose"),
    ],
)
def test_refusals(keywords, words):
    with pytest.raises(stencilc.Error, match=words):
        stencilc.compile(GROWTH).gradient(**keywords)


def test_an_infinite_derivative_is_an_error_unless_it_is_allowed() -> None:
    source = "grid x = 2  field u\nstep { u = sqrt(u) }"
    with pytest.raises(stencilc.Error, match="<source>:2.*allow_nan"):
        stencilc.compile(source).gradient(sum="u", wrt="u")
    with pytest.warns(RuntimeWarning, match="infinity"):
        assert stencilc.compile(source, allow_nan=True).gradient(sum="u", wrt="u")[1]["u"].tolist() == [np.inf] * 2


def test_a_resumed_simulation_has_no_gradient(tmp_path: Path) -> None:
    sim = stencilc.compile(GROWTH, load={"rate": 3})
    sim.run(1)
    sim.checkpoint(tmp_path / "state.npz")
    with pytest.raises(stencilc.Error, match="checkpoint"):
        stencilc.compile(GROWTH, resume=tmp_path / "state.npz").gradient(sum="f", wrt="rate")


@pytest.mark.parametrize("steps", [0, 1])
@pytest.mark.parametrize("name", ["gain", "f", "f[1]", "rate"])
def test_no_write_is_passed_over(name: str, steps: int) -> None:
    assigned, through_a_view = stencilc.compile(GROWTH), stencilc.compile(GROWTH)
    assigned[name] = 5
    view = through_a_view["f"][0] if name in ("f", "rate") else through_a_view[name]
    view[...] = 5
    for sim in (assigned, through_a_view):
        sim.run(steps)
        with pytest.raises(stencilc.Error, match="no longer have its start value"):
            sim.gradient(sum="f", wrt="rate")


def test_reading_a_simulation_leaves_its_gradient() -> None:
    sim = stencilc.compile(GROWTH)
    assert sim["gain"].tolist() == [1, 1, 1] and sim["rate"] == 2
    assert sim.gradient(sum="f", wrt="rate")[1]["rate"] == 36
    sim.run()
    assert sim["f"][0].tolist() == [4, 4, 4]
    assert sim.gradient(sum="f", wrt="rate")[1]["rate"] == 36
    sim["gain"][0] = 2
    with pytest.raises(stencilc.Error, match="`gain`"):
        sim.gradient(sum="f", wrt="rate")
    assert sim.gradient(load={"gain": np.ones(3)}, sum="f", wrt="rate")[1]["rate"] == 36


def test_a_write_to_what_was_loaded_counts_unless_it_left_a_start_value_stale() -> None:
    sim = stencilc.compile(GROWTH, load={"rate": 3})
    sim["rate"] = 1
    assert sim.gradient(sum="f", wrt="rate") == (9, {"rate": 18})
    sim = stencilc.compile("grid x = 1  field a  field b = a^2  field u = 1  step { u *= b }", load={"a": [1]})
    sim["a"][...] = 2
    with pytest.raises(stencilc.Error, match="`b`"):
        sim.gradient(sum="u", wrt="a")
