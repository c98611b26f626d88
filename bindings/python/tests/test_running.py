"""Options, reports, errors, threads and the command."""

import dataclasses
import doctest
import json
import pickle
import signal
import subprocess
import sys
import sysconfig
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import stencilc

COUNT = "grid y = 64, x = 64  field u  step { u += 1 }"
FOR_EVER = 2**50


class Enough(Exception):
    pass


def test_the_docstring_is_true():
    assert doctest.testmod(stencilc)[:2] == (0, 5)


def test_the_report_describes_the_run():
    source = "grid y = 30, x = 40  steps 99  field u  step { u += 1  record top = max(u) }  until top >= 7"
    sim = stencilc.compile(source, precision=np.float32, threads=2, backend="cranelift", simd=128, block="none")
    report = sim.run()
    assert (report.grid, report.precision, report.steps, report.converged) == ({"y": 30, "x": 40}, "f32", 7, True)
    assert (report.plan.backend, report.plan.simd_bits, report.plan.block) == ("cranelift", 128, [0, 0])
    assert (report.fields["u"].mean, report.records, report.plan) == (7, {"top": 7}, sim.plan)
    assert report.measured.mlups == pytest.approx(7 * 1200 / report.measured.seconds / 1e6)
    assert "MLUP/s" in str(report)
    assert "MLUP/s" in sim.explain()
    assert pickle.loads(pickle.dumps(report)) == report
    assert list(sim) == ["u", "top"]


def test_a_report_that_is_read_late_describes_its_own_run():
    sim = stencilc.compile("grid y = 99, x = 99  field u  step { u += 1  record top = max(u) }")
    reports = [sim.run(1), sim.run(2)]
    assert reports[1].steps == 2
    sim["u"] = 10
    reports.append(sim.run(1))
    del sim
    assert [(report.fields["u"].max, report.records["top"]) for report in reports] == [(1, 1), (3, 3), (11, 11)]
    assert dataclasses.asdict(stencilc.compile(COUNT).run(2))["fields"] == {"u": {"min": 2, "max": 2, "mean": 2}}
    assert not hasattr(reports[0], "mlups")


def test_a_short_run_looks_at_no_field_until_asked():
    sim = stencilc.compile("grid y = 99, x = 99  field u  step { u += 1 / t }", allow_nan=True)
    report = sim.run(1)
    assert report.measured.seconds > 0
    with pytest.warns(RuntimeWarning, match="`u`"):
        assert report.fields["u"].max == np.inf
    with pytest.warns(RuntimeWarning, match="`u`"):
        sim.run(100)


@pytest.mark.parametrize(
    ("value", "expected"),
    [([1e-300, 0], 1e-300), (np.float32([0.1, 0]), float(np.float32(0.1))), ((-3, 1), -2), ("[1/4, 1]", 1.25)],
)
def test_defines_keep_every_bit(value, expected):
    source = "grid x = 2  const c = [0, 0]  field u  step { u = c[0] + c[1] + t }"
    sim = stencilc.compile(source, defines={"c": value})
    sim.run()
    assert sim["u"][0] == expected


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"size": (4, -1)}, "size"),
        ({"size": (4, 4, 4)}, "2"),
        ({"size": 10**6}, "memory"),
        ({"threads": 0}, "at least 1"),
        ({"backend": "gpu"}, "cranelift"),
        ({"precision": np.int32}, "f32"),
        ({"defines": {"c": np.nan}}, "finite"),
        ({"start": -1}, "whole number"),
        ({"resume": "missing.npz"}, "missing.npz"),
    ],
)
def test_wrong_options_are_refused(keywords, words):
    with pytest.raises(stencilc.Error, match=words):
        stencilc.compile(COUNT, **keywords)


def test_an_error_shows_its_place(tmp_path):
    path = tmp_path / "wrong.stencil"
    path.write_text("grid x = 9  field u  step { u = v }")
    with pytest.raises(stencilc.Error, match=r"wrong\.stencil:1:33") as raised:
        stencilc.compile(path)
    assert pickle.loads(pickle.dumps(raised.value)).kind == "program"
    with pytest.raises(stencilc.Error, match="pathlib"):
        stencilc.compile(str(path))


def test_warnings_are_pythons():
    with pytest.warns(stencilc.ProgramWarning, match="unused"):
        sim = stencilc.compile("grid x = 4  const unused = 1  field u  step { u = 1/u }", allow_nan=True)
    with pytest.warns(RuntimeWarning, match="`u`"):
        assert sim.run().fields["u"].max == np.inf


def test_ctrl_c_leaves_a_whole_step():
    sim = stencilc.compile(COUNT)
    u = sim["u"]

    def interrupt_once_running():
        while not u.any():
            pass
        signal.raise_signal(signal.SIGINT)

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=interrupt_once_running).start()
    with pytest.raises(KeyboardInterrupt):
        sim.run(FOR_EVER)
    signal.signal(signal.SIGINT, before)
    sim.run(3)
    assert (u == sim.step).all()


def test_a_second_ctrl_c_abandons_an_endless_step(tmp_path):
    sim, handled = stencilc.compile("grid x = 64  field u  step { for _ in 0..1e15 { u += 1 } }"), threading.Event()
    u = sim["u"]

    def handle(*_):
        handled.set()
        raise KeyboardInterrupt

    def interrupt_twice_once_running():
        while not u.any():
            pass
        signal.raise_signal(signal.SIGINT)
        handled.wait()
        signal.raise_signal(signal.SIGINT)

    before = signal.signal(signal.SIGINT, handle)
    threading.Thread(target=interrupt_twice_once_running).start()
    with pytest.raises(KeyboardInterrupt):
        sim.run(1)
    signal.signal(signal.SIGINT, before)
    for call in (sim.run, lambda: sim.checkpoint(tmp_path / "state.npz")):
        with pytest.raises(stencilc.Error, match="half done"):
            call()


def test_a_running_simulation_refuses_other_calls(tmp_path):
    sim, running, tried = stencilc.compile(COUNT), threading.Event(), threading.Event()

    def progress(done):
        running.set()
        with pytest.raises(stencilc.Error, match="in use"):
            sim.run(1)
        if tried.is_set():
            raise Enough(done)

    with ThreadPoolExecutor() as pool:
        run = pool.submit(sim.run, FOR_EVER, progress=progress)
        try:
            assert running.wait(60)
            for call in (sim.run, lambda: sim["u"], lambda: sim.checkpoint(tmp_path / "state.npz")):
                with pytest.raises(stencilc.Error, match="in use"):
                    call()
        finally:
            tried.set()
        assert run.exception().args == (sim.step,)
    assert (sim["u"] == sim.step).all()


@pytest.mark.parametrize(
    "command", [[sys.executable, "-m", "stencilc"], [Path(sysconfig.get_path("scripts"), "stencilc")]]
)
def test_the_command_is_installed(command, tmp_path):
    def stencilc_command(*args):
        return subprocess.run([*command, *args], cwd=tmp_path, capture_output=True, text=True, check=False)

    (tmp_path / "count.stencil").write_text(COUNT)
    done = stencilc_command("run", "count.stencil", "--steps", "5", "--json")
    assert json.loads(done.stdout)["fields"]["u"]["max"] == 5
    assert stencilc_command("--version").stdout.split() == ["stencilc", stencilc.__version__]
    assert [stencilc_command(*args).returncode for args in (["run", "missing.stencil"], ["fly"])] == [1, 2]
