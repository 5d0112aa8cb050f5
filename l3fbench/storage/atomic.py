"""Atomic writes, which a crash or a full disk cannot leave half done, and locks between processes."""

import errno
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import FileLock

PARTIAL_PREFIX = ".partial-"


@contextmanager
def report_errors_as(path: Path, scratch: Path) -> Iterator[None]:
    """Report an OSError in writing the temporary `scratch` as one of `path`, which the user knows."""
    try:
        yield
    except OSError as error:
        failed = Path(error.filename) if isinstance(error.filename, str | Path) else scratch
        if not failed.is_relative_to(scratch):
            raise
        named = path / failed.relative_to(scratch)
        raise OSError(error.errno or errno.EIO, error.strerror or str(error), str(named)) from None


@contextmanager
def atomic_file(path: Path, *, durable: bool = True) -> Iterator[Path]:
    """Yield a temporary path with the same suffix, which is renamed to `path` if the `with` body succeeds.

    `durable` flushes the file to disk first, so that it survives a power cut. Files that can be regenerated
    need not wait for that.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f"{PARTIAL_PREFIX}{uuid.uuid4().hex}{path.suffix}")
    try:
        with report_errors_as(path, scratch):
            yield scratch
            if durable:
                with scratch.open("rb+") as written:
                    os.fsync(written.fileno())
            scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


@contextmanager
def atomic_folder(folder: Path, *, replace: bool = False) -> Iterator[Path]:
    """Yield a temporary path, which is renamed to `folder` if the `with` body succeeds in filling it.

    Without `replace`, an existing `folder` must be empty.
    """
    folder.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=PARTIAL_PREFIX, dir=folder.parent) as scratch:
        staging = Path(scratch) / "new"
        with report_errors_as(folder, staging):
            yield staging
        if replace and folder.exists():
            folder.rename(Path(scratch) / "old")
        elif folder.exists():
            folder.rmdir()
        staging.rename(folder)


def write_bytes(path: Path, content: bytes) -> None:
    with atomic_file(path) as scratch:
        scratch.write_bytes(content)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode())


def folder_lock(folder: Path, name: str = ".lock") -> FileLock:
    """The lock to hold while reading and rewriting files in `folder`. It is released if the process dies."""
    folder.mkdir(parents=True, exist_ok=True)
    return FileLock(folder.resolve() / name, is_singleton=True)
