"""Many runs from one compile, and what a notebook shows."""

import multiprocessing
import pickle
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import dask
import numpy as np
import pytest
from numpy.typing import NDArray

import stencilc

SOURCE = """
grid z = 30, x = 40
steps 20
const rate = 0.1
scalar gain = 1
field twice = 2 * gain
points source = [[1, 1]]
points line = [[2, 2]]
field wavelet[t, source]
field u
step { u += rate * laplace(u, 1)  u[@source] += twice * wavelet  record shot = u[@line]  record top = max(u) }
"""
OPTIONS: dict[str, Any] = {"defines": {"rate": 0.2}, "precision": "f32", "threads": 2}


def inputs(number: int) -> dict[str, Any]:
    line = [[9, x] for x in range(8, 12 + number)]
    return {"source": [10, 10.5 + number], "line": line, "wavelet": np.cos(number * np.arange(20)), "gain": 1 + number}


def shoot(program: stencilc.Program, number: int) -> tuple[NDArray[Any], float]:
    sim = program.start(load=inputs(number))
    compile_seconds = sim.run().measured.compile_seconds
    return sim["shot"], compile_seconds


def assert_one_compile_gave(results: list[tuple[NDArray[Any], float]]) -> None:
    for number, (shot, _) in enumerate(results):
        alone = stencilc.compile(SOURCE, load=inputs(number), **OPTIONS)
        alone.run()
        assert shot.shape == (20, 4 + number) and shot.any() and np.array_equal(shot, alone["shot"])
    assert len({compile_seconds for _, compile_seconds in results}) == 1


def test_one_program_serves_many_shots() -> None:
    program = stencilc.Program(SOURCE, **OPTIONS)
    assert_one_compile_gave([shoot(program, number) for number in range(3)])


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_worker_compiles_once_and_needs_no_file(method: str, tmp_path: Path) -> None:
    (path := tmp_path / "shot.stencil").write_text(SOURCE)
    program = stencilc.Program(path, **OPTIONS)
    path.unlink()
    shoot(program, 0)
    with multiprocessing.get_context(method).Pool(1) as pool:
        assert_one_compile_gave(pool.starmap(shoot, [(program, number) for number in range(3)], chunksize=1))


def test_dask_takes_a_program() -> None:
    program = stencilc.Program(SOURCE, **OPTIONS)
    shots = [dask.delayed(shoot, pure=True)(program, number) for number in range(3)]
    assert_one_compile_gave(list(dask.compute(*shots, scheduler="processes", num_workers=1)))


def test_a_simulation_says_what_to_pickle_instead() -> None:
    with pytest.raises(TypeError, match="Program"):
        pickle.dumps(stencilc.compile(SOURCE))


def tables(shown: Any) -> dict[str, list[list[str]]]:
    page = ElementTree.fromstring(f"<div>{shown._repr_html_()}</div>")
    rows = {table.findtext("caption", ""): table.iterfind("tbody/tr") for table in page.iter("table")}
    return {caption: [[cell.text or "" for cell in row] for row in each] for caption, each in rows.items()}


def test_a_notebook_gets_tables(tmp_path: Path) -> None:
    machine = tmp_path / "machine.toml"
    described = Path(__file__).parents[3] / "compiler/src/machine/builtin/snb.toml"
    machine.write_text(described.read_text().replace('name = "', 'name = "<b>&', 1))
    sim = stencilc.compile(SOURCE, load={"gain": 3}, machine=machine)
    report = tables(sim.run())
    assert ["grid", "z = 30, x = 40, in f64"] in report["Run"] and ["twice", "6", "6", "6"] in report["Fields"]
    assert (report["Scalars"], report["Records"]) == ([["gain", "3"]], [["top", "0"]])

    explanation = pickle.loads(pickle.dumps(sim.explain()))
    assert isinstance(explanation, str) and dict(tables(explanation)["Plan"])["machine"].startswith("<b>&")
    assert [row[2] for row in tables(explanation)["Loop nests"]] == [nest["ecm"] for nest in explanation.data["sweeps"]]


def test_a_run_shows_a_bar(capsys: pytest.CaptureFixture[str]) -> None:
    sim = stencilc.compile(SOURCE)
    sim.run(5, progress=False)
    assert capsys.readouterr().err == ""
    sim.run(progress=True)
    assert "15/15" in capsys.readouterr().err
