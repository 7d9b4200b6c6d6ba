"""Follows the walk-throughs of the docs, and the example that opens the README."""

import importlib.util
import os
import re
import sys
from pathlib import Path

import pytest
from programs import ROOT, call

PAGES = sorted((ROOT / "docs/walkthroughs").glob("*.md"))


def blocks(page):
    """The page's code blocks. Those of the README end where it starts to install crossref."""
    text = page.read_text().split("\n## Install")[0]
    return re.findall(r"^```(\w*)\n(.*?)^```", text, re.M | re.S)


@pytest.mark.parametrize("page", [*PAGES, ROOT / "README.md"], ids=lambda page: page.stem)
def test_the_commands_do_what_the_page_shows(page):
    """A block that starts with a comment is that file. A plain one has lines of the last output."""
    if "pip install transformers" in page.read_text() and importlib.util.find_spec("transformers") is None:
        pytest.skip("it needs transformers")
    Path("bin").mkdir()
    for name, command in {"python": sys.executable, "pytest": f"{sys.executable} -m pytest"}.items():
        Path("bin", name).write_text(f'#!/bin/sh\nexec {command} "$@"\n')
        Path("bin", name).chmod(0o755)
    env = {**os.environ, "PATH": f"{Path('bin').absolute()}:{os.environ['PATH']}"}
    printed = None
    for language, body in blocks(page):
        if language == "sh":
            for line in body.splitlines():
                printed = call(1 if "# fails" in line else 0, "bash", "-c", line, env=env)
        elif language:
            Path(body.split()[1]).parent.mkdir(parents=True, exist_ok=True)
            Path(body.split()[1]).write_text(body)
        else:
            for line in body.splitlines():
                # Figures and paths differ from machine to machine.
                pattern = r".*".join(
                    re.sub(r"\d(\d|e|\\[.+-])*", r"\\S+", re.escape(part))
                    for part in line.strip().split("...")
                )
                assert re.search(re.sub(r"(\\ )+", " +", pattern), printed), (line, printed[-3000:])
    assert printed is not None


def test_there_are_three_and_the_first_takes_ten_lines():
    assert len(PAGES) == 3
    code = [
        body
        for language, body in blocks(ROOT / "docs/walkthroughs/test-my-kernel.md")
        if language == "python"
    ]
    assert len([line for line in code[0].splitlines()[1:] if line.strip()]) <= 10
