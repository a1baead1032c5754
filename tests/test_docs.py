"""Runs the manual: each page's `python` and `sh` blocks, in order, in an empty folder.

A page's Python blocks share one process. A block that follows `<!-- not run: why -->` is
left out. `<!-- needs clang -->` marks a whole page, and `<!-- uses FILE... -->` gives it files.
"""

import os
import re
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


@pytest.mark.parametrize("page", [case(page) for page in PAGES if program(page)])
def test_examples_run(page, tmp_path):
    script = tmp_path / "example.py"
    script.write_text(program(page))
    for name in " ".join(re.findall("<!-- uses (.+) -->", page.read_text())).split():
        shutil.copy(ROOT / name, tmp_path)
    as_a_user = {k: v for k, v in os.environ.items() if k != "TF_USE_LEGACY_KERAS"}
    run = subprocess.run(
        [sys.executable, script], cwd=tmp_path, env=as_a_user, capture_output=True, text=True
    )
    assert run.returncode == 0, run.stdout[-2000:] + run.stderr[-4000:]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    links = re.findall(r"\]\((?!https?:|#)([^)#\s]+)[^)]*\)", BLOCK.sub("", page.read_text()))
    assert [link for link in links if not (page.parent / link).exists()] == []
