"""The manual holds: its links lead somewhere, and its guide to adding a strategy works."""

import os
import re
import shutil
import subprocess

import pytest
from suite import BIN, CHECKOUT

PAGES = [CHECKOUT / "README.md", *sorted((CHECKOUT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    for file, _, anchor in (
        link.partition("#") for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", page.read_text())
    ):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.whole_runs
def test_the_guide_to_adding_a_strategy(tmp_path):
    for folder in ("src", "kernels", "datasets"):
        shutil.copytree(CHECKOUT / folder, tmp_path / folder)
    guide = (CHECKOUT / "docs" / "architecture.md").read_text()
    files = re.findall(r"^`(\S+/simple\.\w+)`.*:\n\n```\w+\n((?s:.*?))```", guide, re.MULTILINE)
    assert len(files) == 3
    for name, text in files:
        (tmp_path / name).write_text(text)
    listing = tmp_path / "src/gemmref/subjects/strategies.py"
    listing.write_text(
        "from gemmref.subjects.simple import Simple\n" + listing.read_text().replace("...] = (", "...] = (Simple,")
    )

    environment = {**os.environ, "PYTHONPATH": str(tmp_path / "src"), "GEMMREF_LOCK_DIR": str(tmp_path)}
    command = [BIN / "gemmref", "check", "simple", "--config", "4", "--dtype", "f32"]
    check = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert (check.returncode, "PASSED: simple" in check.stdout) == (0, True), check.stdout + check.stderr
