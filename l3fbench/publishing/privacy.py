"""Keeping paths and the user's name out of a release's text."""

import getpass
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, get_args

from l3fbench.data.dataset import Dataset
from l3fbench.methods.registry import BUILT_IN
from l3fbench.methods.spec import Fidelity
from l3fbench.metrics.registry import METRICS
from l3fbench.storage.workspace import Workspace

# An absolute path of any system, but not a URL, a fraction or "and/or".
_PATH_START = r"(?:file://|(?<![\w./\\<])(?:~[\w.-]*(?=[/\\]\w)|/(?=[\w.])|[A-Za-z]:(?=[/\\]\w)|\\\\(?=\w)))"
# To the next space that no further part of the path follows, without the sentence's punctuation.
_PATH_REST = r"""(?:[^\s"'`]|(?<![.,;:)])[ ](?=[\w(][^\s"'`/\\]*[/\\][^\W\d]))*(?<![.,;:)])"""


class Privacy:
    """Removes this user's name and any absolute path. With `relative`, the workspace's become relative."""

    def __init__(self, workspace: Workspace, datasets: Sequence[Dataset], *, relative: bool = False) -> None:
        self.workspace, self._relative = workspace, relative
        scenes = [(dataset, scene) for dataset in datasets for scene in dataset.manifest.scenes]
        self.captures = {dataset.path(source) for dataset, scene in scenes for source in scene.files.values()}
        # These name data, methods and metrics, even where a user is called the same.
        self._kept = {*BUILT_IN, *(each.label for each in BUILT_IN.values()), *get_args(Fidelity), *METRICS}
        self._kept |= {name for dataset, scene in scenes for name in (dataset.name, scene.name)}
        folders = [workspace.root, Path.home(), *(each.folder for each in datasets)]
        folders += [capture.parent for capture in self.captures]
        known = {str(folder) for folder in folders if folder != folder.parent}
        starts = [*map(re.escape, sorted(known, key=len, reverse=True)), _PATH_START]
        self._path = re.compile(f"(?:{'|'.join(starts)}){_PATH_REST}")
        users = {Path.home().name}
        with suppress(KeyError, OSError):  # a container's user may have no name
            users.add(getpass.getuser())
        names = "|".join(map(re.escape, filter(None, users))) or "(?!)"
        self._user = re.compile(rf"(?<![^\W_])(?:{names})(?![^\W_])", re.IGNORECASE)

    def redacted(self, value: Any) -> Any:
        """Return a text or a JSON value without them. Of keys, only the names of inputs can hold any."""
        if isinstance(value, dict):
            return {self.redacted(k) if ":" in k else k: self.redacted(each) for k, each in value.items()}
        if isinstance(value, list):
            return list(map(self.redacted, value))
        if not isinstance(value, str) or value in self._kept:
            return value
        text = value.replace(f"{self.workspace.root}/", "./") if self._relative else value
        return self._user.sub("[user]", self._path.sub("[path]", text))
