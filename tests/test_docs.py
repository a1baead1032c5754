"""Runs the manual: each page's `python` and `sh` blocks, in order, in an empty folder.

A page's Python blocks share one process. A block that follows `<!-- not run: why -->` is
left out. `<!-- needs clang -->` marks a whole page, and `<!-- uses FILE... -->` gives it files.
"""

import multiprocessing
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"(<!-- not run: [^\n]+ -->\s*)?^```(python|sh)\n(.*?)^```", re.M | re.S)


def program(page):
    steps = []
    for skipped, language, code in BLOCK.findall(page.read_text()):
        if skipped:
            continue
        if language == "sh":
            code = f"__import__('subprocess').run(['bash', '-ec', {code!r}], check=True)"
        steps.append(code)
    return "\n".join(steps)


def case(page):
    marks = [pytest.mark.clang] if "<!-- needs clang -->" in page.read_text() else []
    return pytest.param(page, id=page.name, marks=marks)


def is_repeated(page):
    """Whether a longer page begins with all of this page's examples, comments aside."""

    def bare(page):
        return re.sub(r" +# [^\n\\]*", "", program(page))

    return any(bare(other).startswith(bare(page) + "\n") for other in PAGES)


@pytest.mark.parametrize("page", [case(p) for p in PAGES if program(p) and not is_repeated(p)])
def test_examples_run(page, tmp_path, monkeypatch, pytestconfig):
    script = tmp_path / "example.py"
    code = program(page)
    # Keras draws a model's first weights from Python's generator.
    script.write_text(f"__import__('random').seed({pytestconfig.option.seed})\n{code}")
    for name in " ".join(re.findall("<!-- uses (.+) -->", page.read_text())).split():
        shutil.copy(ROOT / name, tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("TF_USE_LEGACY_KERAS")
    if re.search(r"^from tfops import .*agents|data\.trajectories", code, re.M):
        # These choose legacy Keras, which they must do before TensorFlow loads.
        subprocess.run([sys.executable, script], check=True)
        return
    # Importing TensorFlow takes longer than most pages, so they fork from a process that has.
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["tensorflow"])
    example = context.Process(target=runpy.run_path, args=(str(script), None, "__main__"))
    example.start()
    example.join()
    assert example.exitcode == 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    links = re.findall(r"\]\((?!https?:|#)([^)#\s]+)[^)]*\)", BLOCK.sub("", page.read_text()))
    assert [link for link in links if not (page.parent / link).exists()] == []
