"""Tracks the files that a command generates in a ledger, so that no other file is overwritten or deleted."""

import shutil
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Literal

from pydantic import StringConstraints

from l3fbench.errors import L3FBenchError
from l3fbench.progress import log
from l3fbench.storage.atomic import PARTIAL_PREFIX, report_errors_as
from l3fbench.storage.hashing import hash_file
from l3fbench.storage.records import Record, read_record, write_record

_PART = r"[A-Za-z0-9_+][A-Za-z0-9_+.-]*"
# Only these paths can be listed, so no others can be deleted.
_Name = Annotated[str, StringConstraints(pattern=rf"^((tables|figures|viewer|matches/{_PART})/)?{_PART}$")]


class _Entry(Record):
    # Old and new hash while a file is being replaced, so that either is recognised after a crash.
    sha256: tuple[str, ...]
    # A hash of the file's inputs, if it is slow to generate.
    inputs: str = ""


class _Ledger(Record):
    format_version: Literal[1] = 1
    files: dict[_Name, _Entry] = {}


def not_overwritten(path: Path, why: str = "is not known as a file of an earlier run") -> L3FBenchError:
    return L3FBenchError(
        f"{path} {why}, so it is not overwritten. Move it, or choose another folder with --out."
    )


class OwnedFiles:
    """Writes and removes one command's files in a folder. Files that the user edited are kept.

    Each command has its own ledger, so several can share the folder.
    """

    def __init__(self, folder: Path, command: str = "report") -> None:
        self.folder = folder
        self._staging = folder / f"{PARTIAL_PREFIX}{command}"
        self._ledger = folder / ("generated.json" if command == "report" else f"generated-{command}.json")
        self._entries = dict(read_record(self._ledger, _Ledger).files) if self._ledger.exists() else {}

    @property
    def names(self) -> list[str]:
        return list(self._entries)

    def save(self) -> None:
        write_record(self._ledger, _Ledger(files=dict(sorted(self._entries.items()))))

    def _file_hash(self, name: str) -> str | None:
        return hash_file(self.folder / name) if (self.folder / name).is_file() else None

    def adopt(self, name: str) -> None:
        """Take the present content of an existing file for the generated one."""
        self._entries[name] = _Entry(sha256=(hash_file(self.folder / name),))

    def require_free(self, names: Collection[str]) -> None:
        """Raise an error if one of the files exists but is not this command's."""
        for name in names:
            if name not in self._entries and (self.folder / name).exists():
                why = f"is not listed in {self._ledger.name} as this command's own file"
                raise not_overwritten(self.folder / name, why)

    def is_current(self, name: str, inputs: str = "") -> bool:
        """Whether the file was generated from `inputs` and has not changed since."""
        entry = self._entries.get(name)
        return entry is not None and entry.inputs == inputs and (self._file_hash(name),) == entry.sha256

    def _set_aside_if_edited(self, name: str, content: str | None) -> None:
        if content is not None and content not in self._entries[name].sha256:
            path = self.folder / name
            kept = path.replace(path.with_name(f"{path.stem}.edited-{content[:8]}{path.suffix}"))
            log.warning(f"{path} is generated, but was edited. Your version is now {kept.name}.")

    def make(self, names: list[str], write: Callable[[Path], None], inputs: Mapping[str, str] = {}) -> None:
        """Call `write` on a temporary folder, then move the files that changed into the output folder.

        `inputs` has, for each file that is slow to generate, the hash that `is_current` will be asked about.
        """
        shutil.rmtree(self._staging, ignore_errors=True)
        for name in names:
            (self._staging / name).parent.mkdir(parents=True, exist_ok=True)
        try:
            with report_errors_as(self.folder, self._staging):
                write(self._staging)
            new = {name: hash_file(self._staging / name) for name in names}
            old = {name: self._file_hash(name) for name in names}
            changed = [name for name in names if new[name] != old[name]]
            for name in changed:
                self._entries.setdefault(name, _Entry(sha256=()))
                self._set_aside_if_edited(name, old[name])
                self._entries[name] = _Entry(sha256=(*self._entries[name].sha256, new[name]))
            self.save()
            for name in changed:
                (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
                (self._staging / name).replace(self.folder / name)
            for name in names:
                self._entries[name] = _Entry(sha256=(new[name],), inputs=inputs.get(name, ""))
            self.save()
        finally:
            shutil.rmtree(self._staging, ignore_errors=True)

    def keep_only(self, names: Collection[str]) -> list[str]:
        """Remove every generated file that is not in `names`, and return the names removed."""
        stale = sorted(self._entries.keys() - set(names))
        for name in stale:
            self._set_aside_if_edited(name, self._file_hash(name))
            (self.folder / name).unlink(missing_ok=True)
            del self._entries[name]
        self.save()
        return stale


@contextmanager
def amend_file(path: Path, command: str) -> Iterator[None]:
    """Update `command`'s ledger after the `with` body rewrites its file, which would else count as edited."""
    files = OwnedFiles(path.parent, command)
    unedited = files.is_current(path.name)
    yield
    if unedited:
        files.adopt(path.name)
        files.save()
