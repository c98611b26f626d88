"""The Python in the manual runs."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[3] / "docs"


@pytest.mark.parametrize("page", ["tutorial.md", "embedding.md", "surveys.md", "from-numpy-and-devito.md"])
def test_the_python_blocks_run_in_order(page, tmp_path, monkeypatch):
    text = (DOCS / page).read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    for program, name in re.findall(r"```stencil\n(# (\w+\.stencil)\n.*?)```", text, re.DOTALL):
        Path(name).write_text(program, encoding="utf-8")
    blocks = re.findall(r"```python\n(.*?)```", text, re.DOTALL)
    assert blocks
    Path("page.py").write_text("\n".join(blocks), encoding="utf-8")
    # As a script, because workers import their functions from it.
    subprocess.run([sys.executable, "-W", "error", "-W", "ignore:This process", "page.py"], check=True)
