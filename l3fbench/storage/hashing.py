"""Content hashes of files, folders and plain values."""

import hashlib
import json
from functools import cache
from pathlib import Path

_SYSTEM_FILES = {"thumbs.db", "desktop.ini", "__macosx", "@eadir"}


def is_clutter(path: Path) -> bool:
    """Whether this is a hidden or system file, such as .DS_Store or the remains of an interrupted write."""
    return path.name.startswith(".") or path.name.lower() in _SYSTEM_FILES


def hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def git_blob_id(path: Path) -> str:
    """The name that Git gives this content."""
    header = f"blob {path.stat().st_size}\0".encode()
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.sha1(header)).hexdigest()


def hash_values(*values: object) -> str:
    """SHA-256 of JSON-serialisable values. The order of dict keys does not matter."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()


@cache
def code_version() -> str:
    """A hash of all of l3fbench's source. Cache keys include it, so that an edit never gets an old value."""
    return hash_values([hash_file(file) for file in sorted(Path(__file__).parents[1].rglob("*.py"))])
