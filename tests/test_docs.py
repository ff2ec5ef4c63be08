"""The python blocks of the README and of each page run, top to bottom, in an empty folder."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from types import ModuleType

import pytest

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [
    page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))] if "_build" not in page.parts
]


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text("utf-8"))], ids=lambda page: page.name
)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    monkeypatch.setitem(sys.modules, "__main__", script := ModuleType("__main__"))
    text = page.read_text("utf-8")
    for block in BLOCK.finditer(text):
        # Blank lines in front make a traceback point at the page's own line.
        source = "\n" * text.count("\n", 0, block.start(1)) + block[1]
        exec(compile(source, page, "exec"), vars(script))


def test_r_calls_the_command_line(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    if "RSCRIPT" not in os.environ or not shutil.which("cladeflow"):
        pytest.skip("needs the installed command, and in RSCRIPT an R with ape and jsonlite")
    block = re.search(r"```r\n(.*?)```", (ROOT / "docs" / "from-r.md").read_text("utf-8"), re.DOTALL)[1]
    (tmp_path / "page.R").write_text(f'{block}stopifnot(fit$converged, fit$params[["birth[herb]"]] > 0)\n')
    subprocess.run([os.environ["RSCRIPT"], "page.R"], cwd=tmp_path, check=True)
