"""The result of a check, and the shell commands that its message suggests."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from l3fbench.data.dataset import Dataset
from l3fbench.data.manifest import Scene
from l3fbench.storage.workspace import Workspace

FINDINGS_NAME = "audit.csv"
FINDING_COLUMNS = ["dataset", "scene", "check", "severity", "message"]

Severity = Literal["error", "warning", "note"]


class Finding(NamedTuple):
    scene: str
    check: str
    severity: Severity
    message: str


def address(dataset: Dataset) -> str:
    """The dataset's name or path, as a command run in the current folder needs it."""
    here = dataset.folder == Workspace.at(Path.cwd()).dataset_folder(dataset.name)
    return dataset.name if here and not Path(dataset.name).exists() else str(dataset.folder)


def command(
    verb: str,
    dataset: Dataset | Sequence[Dataset],
    *arguments: str,
    options: tuple[str, ...] = (),
    reason: str = "",
) -> str:
    """A command on one dataset or several, quoted for a POSIX shell and set in backticks."""
    target = ",".join(map(address, [dataset] if isinstance(dataset, Dataset) else dataset))
    positional, named = [target, *arguments], [*options, *(("--reason", reason) if reason else ())]
    looks_like_option = any(word.startswith("-") for word in positional)
    words = [*named, "--", *positional] if looks_like_option else [*positional, *named]
    return f"`{shlex.join(['l3fbench', verb, *words])}`"


def without_advice(message: str) -> str:
    """Cut a finding's message before the first sentence that suggests a command."""
    before, found, _ = message.partition("`l3fbench ")
    return "".join(before.rpartition(". ")[:2]).strip() if found else message


def exclusion(dataset: Dataset, scene: Scene, reason: str) -> str:
    """The `l3fbench exclude` command for a scene."""
    return command("exclude", dataset, scene.name, reason=reason)
