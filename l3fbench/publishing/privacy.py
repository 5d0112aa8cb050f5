"""Keeping paths and the user's name out of a release's text."""

import getpass
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from pydantic import JsonValue

# An absolute path of any system, but not a URL, a fraction or "and/or".
_PATH_START = r"(?:file://|(?<![\w./\\<])(?:~[\w.-]*(?=[/\\]\w)|/(?=[\w.])|[A-Za-z]:(?=[/\\]\w)|\\\\(?=\w)))"
# To the next space that no further part of the path follows, without the sentence's punctuation.
_PATH_REST = r"""(?:[^\s"'`]|(?<![.,;:)])[ ](?=[\w(][^\s"'`/\\]*[/\\][^\W\d]))*(?<![.,;:)])"""


class Privacy:
    """Recognises this user's name, any absolute path, and the `folders` that the data came from."""

    def __init__(self, folders: Iterable[Path]) -> None:
        known = {str(folder) for folder in (*folders, Path.home()) if folder != folder.parent}
        starts = [*map(re.escape, sorted(known, key=len, reverse=True)), _PATH_START]
        self._path = re.compile(f"(?:{'|'.join(starts)}){_PATH_REST}")
        users = {Path.home().name}
        with suppress(KeyError, OSError):  # a container's user may have no name
            users.add(getpass.getuser())
        names = "|".join(map(re.escape, filter(None, users))) or "(?!)"
        self._user = re.compile(rf"(?<![^\W_])(?:{names})(?![^\W_])", re.IGNORECASE)

    def redacted(self, text: str) -> str:
        return self._user.sub("[user]", self._path.sub("[path]", text))

    def redacted_json(self, value: JsonValue) -> JsonValue:
        if isinstance(value, dict):
            return {name: self.redacted_json(each) for name, each in value.items()}
        if isinstance(value, list):
            return list(map(self.redacted_json, value))
        return self.redacted(value) if isinstance(value, str) else value
