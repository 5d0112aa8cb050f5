"""A release's list of checksums, in the form that `sha256sum -c` reads too."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from unicodedata import normalize

from l3fbench.errors import L3FBenchError
from l3fbench.progress import track
from l3fbench.storage.atomic import write_text
from l3fbench.storage.hashing import hash_file

CHECKSUMS_NAME = "SHA256SUMS"
_LINE = re.compile(r"([0-9a-f]{64}) [ *](.+)")


@dataclass(frozen=True)
class Verification:
    """The result of `verify`. Paths are relative to the release."""

    # The number of files that the release lists.
    listed: int
    missing: list[str]
    changed: list[str]
    extra: list[str]
    # For a release of results: how many scores it states, and how many of them were computed again.
    stated: int = 0
    rescored: int = 0
    # A sentence for each row whose numbers differ.
    differing: Sequence[str] = ()
    # Why some scores cannot be computed again, although the workspace has their dataset.
    unconfirmed: Sequence[str] = ()
    # Anything else that was not checked, such as the scores on a dataset that the workspace lacks.
    unchecked: Sequence[str] = ()

    @property
    def passed(self) -> bool:
        """Whether the files are just the released ones, and every score on a dataset at hand agrees."""
        return not (self.missing or self.changed or self.extra or self.differing or self.unconfirmed)


def released_files(folder: Path, listed: Collection[str] = ()) -> list[str]:
    """Every file within the folder, hidden ones too, except the list of checksums.

    A link to a folder counts as a file, unless one of the `listed` files lies in it.
    """
    known = {folder / parent for name in listed for parent in Path(name).parents}
    waiting, names = list(folder.iterdir()), []
    while waiting:
        path = waiting.pop()
        if path.is_dir() and (path in known or not path.is_symlink()):
            waiting += path.iterdir()
        elif path != folder / CHECKSUMS_NAME:
            names.append(path.relative_to(folder).as_posix())
    return sorted(names)


def write_checksums(folder: Path) -> None:
    names = track(released_files(folder), "Hashing files")
    write_text(folder / CHECKSUMS_NAME, "".join(f"{hash_file(folder / name)}  {name}\n" for name in names))


def _read_checksums(path: Path) -> dict[str, str]:
    if not path.is_file():
        raise L3FBenchError(f"{path} is missing. Give the folder that `l3fbench release` wrote, or a copy.")
    hashes = {}
    for number, line in enumerate(path.read_text("utf-8-sig", "replace").rstrip("\n").split("\n"), 1):
        match = _LINE.fullmatch(line)
        if not match or Path(match[2]).anchor or ".." in Path(match[2]).parts:
            raise L3FBenchError(
                f"{path}, line {number}, is not the checksum of a file of the release. Copy it again."
            )
        hashes[match[2]] = match[1]
    return hashes


def verify_checksums(folder: Path) -> Verification:
    """Compare a release with its checksums. No hash is cached, as damage may keep a file's size and date."""
    hashes = _read_checksums(folder / CHECKSUMS_NAME)
    present = [name for name in hashes if (folder / name).is_file()]
    # Some file systems decompose accents.
    known = {normalize("NFC", name) for name in hashes}
    changed = [name for name in track(present, "Hashing files") if hash_file(folder / name) != hashes[name]]
    extra = [name for name in released_files(folder, hashes) if normalize("NFC", name) not in known]
    return Verification(len(hashes), sorted(hashes.keys() - present), changed, extra)
