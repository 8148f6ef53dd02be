"""A search needs none of the `research` extra, and a command that does says so in one line."""

import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from doubles import paint

from ravel.extras import RESEARCH

ROOT = Path(__file__).parents[2]
RUN = ROOT / "tests/released/stored/runs/stock"
# `None` in `sys.modules` makes a package look as if it were not installed.
WITHOUT_EXTRA = f"""
import sys
sys.modules.update(dict.fromkeys({[*RESEARCH]}))
from ravel.cli import main
main()
"""


def run_without_extra(folder, *arguments):
    command = [sys.executable, "-c", WITHOUT_EXTRA, *arguments]
    return subprocess.run(command, cwd=folder, input="", capture_output=True, text=True)


def test_every_package_of_the_extra_is_explained():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    listed = {re.split("[>=<]", line)[0] for line in project["optional-dependencies"]["research"]}
    assert listed == set(RESEARCH.values())


def test_a_search_needs_no_extra(tmp_path, tiny):
    paint(tmp_path / "photos" / "a.png", 1)
    where = ("--in", "photos", "--index", "index", "--encoder", tiny("siglip"))
    done = run_without_extra(tmp_path, "search", "a man", *where)
    assert done.returncode == 0 and "a.png" in done.stdout, done.stderr


@pytest.mark.parametrize(
    "arguments",
    [
        ["train", "smoke", "--out", "trained"],
        ["diagnose", "run"],
        ["compare", RUN, "--out", "report"],
        ["search", "a man", "--questioner", "plugir"],
    ],
    ids=lambda arguments: arguments[0],
)
def test_a_command_that_needs_the_extra_says_so_in_one_line(tmp_path, arguments):
    done = run_without_extra(tmp_path, *arguments)
    assert done.returncode == 1 and done.stderr.count("\n") == 1, done.stderr
    assert "ravel-search[research]" in done.stderr
    assert not [*tmp_path.iterdir()]
