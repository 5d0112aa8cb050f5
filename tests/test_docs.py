"""The manual's commands and snippets run, and its links lead somewhere."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

import l3fbench
from tests.stand_ins import write_l3f_stand_in

ROOT = Path(__file__).parents[1]
PAGES = sorted((ROOT / "docs").glob("*.md"))
BLOCK = re.compile(r'^```(\w+)(?: title="([^"]+)")?\n(.*?)^```', re.MULTILINE | re.DOTALL)


@pytest.fixture(scope="session")
def _manual_workspace(_tiny_workspace, tmp_path_factory):
    """The tiny demo with results, and its mosaics once more as a stand-in for L3F."""
    root = tmp_path_factory.mktemp("manual")
    shutil.copytree(_tiny_workspace, root, dirs_exist_ok=True)
    write_l3f_stand_in(root)
    options = {"datasets": ["synthetic-20", "synthetic-100"], "jobs": 1, "report": False, "root": root}
    l3fbench.run(methods=["gain", "he", "lime"], protocol="5x5", out=root / "reports" / "demo", **options)
    return root


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_examples_run(page, _manual_workspace, tmp_path, cli):
    shutil.copytree(_manual_workspace, tmp_path, dirs_exist_ok=True)
    names = {}
    for language, title, body in BLOCK.findall(page.read_text(encoding="utf-8")):
        if title:
            (tmp_path / title).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / title).write_text(body, encoding="utf-8")
        elif language == "python":
            exec(compile(body, page.name, "exec"), names)
        elif language == "bash":
            for line in body.replace("\\\n", "").splitlines():
                if words := shlex.split(line, comments=True):
                    assert words[0] == "l3fbench", line
                    finished = cli(*words[1:])
                    assert finished.status == 0, f"{line}\n{finished.output}"


def _anchors(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text(encoding="utf-8")), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize(
    "page", [*PAGES, ROOT / "README.md", ROOT / "CHANGELOG.md"], ids=lambda page: page.stem
)
def test_links_and_options_exist(page, cli):
    text = page.read_text(encoding="utf-8")
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not anchor or anchor in _anchors(target), f"{name}#{anchor}"
    for command, rest in re.findall(r"^l3fbench ([a-z-]+)(.*)", text, re.MULTILINE):
        usage = cli(command, "--help")
        assert usage.status == 0, command
        for option in re.findall(r" (--[a-z-]+)", rest):
            assert option in usage.output, f"{command} {option}"
