"""`--help` groups commands by job and options by topic, and loses none of them."""

import re

import pytest
import typer

from l3fbench.cli.app import app
from l3fbench.cli.options import TOPICS

COMMANDS = typer.main.get_command(app).commands


def _sections(text):
    """The first word of each entry of a help text, under each heading."""
    blocks = re.findall(r"^(\w[\w ]+):\n((?:  .*\n)+)", text, re.MULTILINE)
    return {heading: re.findall(r"^  (\S+)", body, re.MULTILINE) for heading, body in blocks}


def test_commands_are_listed_by_job_with_whole_summaries(cli, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    text = cli("--help").output
    jobs = _sections(text)
    del jobs["Options"]
    assert next(iter(jobs.values()))[0] == "demo"
    assert jobs["Publish"] == ["release", "verify"]
    assert sorted(name for names in jobs.values() for name in names) == sorted(COMMANDS)
    assert max(map(len, text.splitlines())) <= 80
    for name, command in COMMANDS.items():
        summary = re.split(r"(?<=\.)\s", command.help)[0]
        assert "".join(f"{name}{summary}".split()) in "".join(text.split())


@pytest.mark.parametrize("name", ["run", "report", "ingest", "score", "restore", "synth", "train"])
def test_a_long_command_lists_its_usual_options_first(name, cli):
    sections = _sections(cli(name, "--help").output)
    del sections["Arguments"]
    assert next(iter(sections)) == "Options" and len(sections) > 1
    assert max(map(len, sections.values())) <= 10
    declared = [each.opts[0] for each in COMMANDS[name].params if each.param_type_name == "option"]
    assert sorted(flag for flags in sections.values() for flag in flags) == sorted([*declared, "--help"])


def test_topics_name_only_options_that_exist():
    declared = {each.opts[0] for command in COMMANDS.values() for each in command.params}
    assert set(" ".join(TOPICS.values()).split()) <= declared
