"""A disk cache of arrays and JSON values that can be recomputed, keyed by a hash of their inputs."""

import json
import os
import shutil
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from l3fbench.errors import UsageError
from l3fbench.storage.atomic import PARTIAL_PREFIX, atomic_file, folder_lock, write_text
from l3fbench.storage.hashing import hash_file, hash_values

# The predictions of the whole L3F table, 27 light fields by 15 methods, take 21 GB.
DEFAULT_LIMIT_GB = 25.0
_DISK_LEFT_FREE_BYTES = 2_000_000_000
_ALWAYS_HASH_BELOW_BYTES = 1 << 20
# File systems round timestamps by up to 2 s, so a younger file could change again unnoticed.
_SETTLED_AFTER_SECONDS = 2.5
_ABANDONED_AFTER_SECONDS = 3600
_TALLY_NAME = ".bytes"
_NPY_HEADER_BYTES = 128
# Below 1, so that a full cache is not listed again for the very next array.
_FULL_AFTER_EVICTION = 0.95


def _link(source: Path, target: Path) -> None:
    try:
        target.hardlink_to(source)
    except OSError:  # FAT and some network drives have no links
        shutil.copyfile(source, target)


@dataclass(frozen=True)
class Cache:
    """A size-limited cache folder. Each entry has a `kind` (its subfolder) and a `key` (its file name)."""

    folder: Path

    @property
    def limit_bytes(self) -> int:
        setting = os.environ.get("L3FBENCH_CACHE_GB", DEFAULT_LIMIT_GB)
        try:
            return int(float(setting) * 1e9)
        except (ValueError, OverflowError):
            raise UsageError(f"L3FBENCH_CACHE_GB must be a number of gigabytes, not '{setting}'.") from None

    def load_array(self, kind: str, key: str) -> NDArray[Any] | None:
        """The stored array, memory-mapped read-only, or None."""
        path = self.folder / kind / f"{key}.npy"
        try:
            os.utime(path)
            return np.load(path, mmap_mode="r")
        except (FileNotFoundError, ValueError, EOFError):
            return None

    def save_array(self, kind: str, key: str, array: NDArray[Any]) -> None:
        if self._has_room(array.nbytes + _NPY_HEADER_BYTES):
            with atomic_file(self.folder / kind / f"{key}.npy") as scratch:
                np.save(scratch, array)

    def adopt(self, kind: str, key: str, file: Path) -> None:
        """Store the array of a .npy file on the same disk. The file stays, whatever the cache evicts."""
        if self._has_room(file.stat().st_size):
            with atomic_file(self.folder / kind / f"{key}.npy") as scratch:
                _link(file, scratch)

    def lend(self, kind: str, key: str, file: Path) -> bool:
        """Make `file` hold the stored array, whatever the cache evicts later. False if there is none."""
        if self.load_array(kind, key) is not None:
            with suppress(FileNotFoundError):
                _link(self.folder / kind / f"{key}.npy", file)
        return file.exists()

    def _has_room(self, size: int) -> bool:
        """Make room for an array, unless it exceeds the limit or would leave too little disk for results."""
        if size > self.limit_bytes:
            return False
        # A tally is kept, so that the cache is listed, which is slow, only past the limit.
        tally = self.folder / _TALLY_NAME
        with folder_lock(self.folder):
            try:
                held = int(tally.read_bytes())
            except (FileNotFoundError, ValueError):
                held = self.limit_bytes
            if held + size > self.limit_bytes:
                held = self._evict(size)
            tally.write_text(str(held + size))
        return shutil.disk_usage(self.folder).free >= size + _DISK_LEFT_FREE_BYTES

    def array(self, kind: str, key: str, compute: Callable[[], NDArray[Any]]) -> NDArray[Any]:
        """The array under `key`, computed only if absent. It is memory-mapped if it fits the cache."""
        stored = self.load_array(kind, key)
        if stored is not None:
            return stored
        computed = compute()
        with suppress(OSError):
            self.save_array(kind, key, computed)
        stored = self.load_array(kind, key)
        return computed if stored is None else stored

    def load_value(self, kind: str, key: str) -> Any:
        try:
            return json.loads((self.folder / kind / f"{key}.json").read_bytes())
        except FileNotFoundError:
            return None

    def save_value(self, kind: str, key: str, value: object) -> None:
        write_text(self.folder / kind / f"{key}.json", json.dumps(value))

    def value(self, kind: str, key: str, compute: Callable[[], Any]) -> Any:
        """The JSON value under `key`, computed only if absent."""
        stored = self.load_value(kind, key)
        if stored is None:
            stored = json.loads(json.dumps(compute()))
            with suppress(OSError):  # callers would take a full disk for an unreadable scene, and skip it
                self.save_value(kind, key, stored)
        return stored

    def file_hash(self, path: Path) -> str:
        """SHA-256 of a file, cached while its inode, size and change times stay the same."""
        stat = path.stat()
        recent = time.time() - stat.st_ctime <= _SETTLED_AFTER_SECONDS
        # On Windows `st_ctime` is the creation time, which does not show a change.
        if recent or stat.st_size < _ALWAYS_HASH_BELOW_BYTES or sys.platform == "win32":
            return hash_file(path)
        key = hash_values(str(path.resolve()), stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
        return str(self.value("hashes", key, lambda: hash_file(path)))

    def usage(self) -> dict[str, int]:
        """Bytes held, by kind."""
        sizes: dict[str, int] = {}
        for path, stat in self._files():
            sizes[path.parent.name] = sizes.get(path.parent.name, 0) + stat.st_size
        return sizes

    def clear(self) -> None:
        with suppress(FileNotFoundError):
            shutil.rmtree(self.folder)

    def _files(self) -> list[tuple[Path, os.stat_result]]:
        files = []
        for path in self.folder.glob("[!.]*/*"):
            with suppress(FileNotFoundError):  # another process may evict it first
                files.append((path, path.stat()))
        return files

    def _evict(self, needed: int) -> int:
        """Drop the least recently used arrays until `needed` bytes and a margin fit. Returns what is left."""
        files = self._files()
        held = sum(stat.st_size for _, stat in files)
        for path, stat in sorted(files, key=lambda file: (file[0].suffix != ".npy", file[1].st_mtime)):
            if held + needed <= _FULL_AFTER_EVICTION * self.limit_bytes:
                break
            is_recent = time.time() - stat.st_mtime < _ABANDONED_AFTER_SECONDS
            if is_recent and path.name.startswith(PARTIAL_PREFIX):
                continue
            with suppress(FileNotFoundError, PermissionError):  # Windows cannot delete mapped files
                path.unlink()
                held -= stat.st_size
        return held
