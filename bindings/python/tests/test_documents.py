"""The Python in the manual runs."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[3] / "docs"


def script_of(page):
    """Writes the page's programs into the working folder, and returns its Python."""
    text = (DOCS / page).read_text(encoding="utf-8")
    for program, name in re.findall(r"```stencil\n(# (\w+\.stencil)\n.*?)```", text, re.DOTALL):
        Path(name).write_text(program, encoding="utf-8")
    blocks = re.findall(r"```python\n(.*?)```", text, re.DOTALL)
    assert blocks
    return "\n".join(blocks)


@pytest.mark.parametrize("page", ["tutorial.md", "embedding.md", "surveys.md", "from-numpy-and-devito.md"])
def test_the_python_blocks_run_in_order(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("page.py").write_text(script_of(page), encoding="utf-8")
    # As a script, because workers import their functions from it.
    subprocess.run([sys.executable, "-W", "error", "-W", "ignore:This process", "page.py"], check=True)


def test_a_short_inversion_moves_towards_the_truth(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    script, changes = re.subn(r"SHOTS, ITERATIONS = .*", "SHOTS, ITERATIONS = 2, 4", script_of("inversion.md"))
    assert changes == 1
    Path("page.py").write_text(script, encoding="utf-8")
    page = runpy.run_path("page.py")

    assert page["found"].fun < 0.5 * page["misfit"](page["guess"].ravel())[0]
    change = page["result"] - page["guess"]
    assert change[page["lens"]].mean() < 0 < change[page["block"]].mean()
    assert Path("inversion_result.png").read_bytes().startswith(b"\x89PNG")
