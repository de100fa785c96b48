"""Run the examples in the README and the docs."""

import os
import re
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
BLOCKS = {
    f"{page.stem}-{index}": textwrap.dedent(block)
    for page in sorted(ROOT.glob("docs/*.rst"))
    for index, block in enumerate(re.findall(r":class: tested\n\n((?:   .*\n)+)", page.read_text()))
}
BLOCKS["README"] = re.search(r"&& (petnorm bids_examples .*)", (ROOT / "README.rst").read_text())[1]


@pytest.fixture
def run_in_checkout(example, tmp_path):
    (tmp_path / "bids_examples").symlink_to(example)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"

    def run(*command):
        done = subprocess.run(
            command, cwd=tmp_path, env=os.environ | {"PATH": path}, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run


@pytest.mark.parametrize("name", BLOCKS)
def test_commands(name, run_in_checkout):
    assert "Results: " in run_in_checkout("bash", "-ec", BLOCKS[name]).splitlines()[-1]


@pytest.mark.parametrize(
    ("script", "said"),
    [("in_python", r"pass \d\.\d+ 1\.\d+"), ("one_interface", r"is at \[.*\] mm")],
)
def test_scripts(script, said, run_in_checkout):
    assert re.search(said, run_in_checkout(sys.executable, ROOT / f"docs/examples/{script}.py"))


def test_the_graph_between_stock_nodes(run_in_checkout, tmp_path):
    run_in_checkout(sys.executable, ROOT / "docs/examples/in_a_pipeline.py")
    assert len(list(tmp_path.glob("sink/tables/*/sub-0[13]_*_suvr.tsv"))) == 2
