"""Lets many workers share a few GPUs, each of which only one process touches, for one call at a time.

Calls and their answers are files in a folder, so that neither side has to be listening when the other writes,
and nothing arrives in a worker's memory while it measures a method.
"""

import os
import pickle
import time
import traceback
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Generic, TypeVar
from uuid import uuid4

import numpy as np
from numpy.typing import NDArray

from l3fbench.storage.atomic import atomic_file

Result = TypeVar("Result")

_POLL_SECONDS = 0.01


def _put(path: Path, value: object) -> None:
    with atomic_file(path, durable=False) as scratch, scratch.open("wb") as file:
        pickle.dump(value, file, pickle.HIGHEST_PROTOCOL)


def _take(path: Path) -> Any:
    with path.open("rb") as file:
        value = pickle.load(file)
    path.unlink()
    return value


@dataclass(frozen=True)
class Answer(Generic[Result]):
    """What a queued call will return or raise."""

    path: Path

    def result(self) -> Result:
        while not self.path.exists():
            time.sleep(_POLL_SECONDS)
        value, error = _take(self.path)
        if error is not None:
            raise error
        return value


@dataclass(frozen=True)
class GpuQueue:
    """Calls that wait for the next free GPU. Each is given the name of its device."""

    folder: Path
    # The disk that one worker's uncollected answers may take.
    bytes_ahead: int

    def call(self, work: Callable[[str], Result]) -> Result:
        """Wait for `work`. It goes before the calls that were sent ahead, since a core idles meanwhile."""
        return self._submit(work, rank=0).result()

    def send_ahead(
        self, calls: Sequence[Callable[[str], Result]], bytes_each: int
    ) -> Iterator[Answer[Result]]:
        """Queue at once as many `calls` as there is room for, and one more for each answer that is passed."""
        ahead = max(1, self.bytes_ahead // bytes_each)
        coming = deque(self._submit(work, rank=1) for work in calls[:ahead])

        def answers() -> Iterator[Answer[Result]]:
            for work in calls[ahead:]:
                coming.append(self._submit(work, rank=1))
                yield coming.popleft()
            yield from coming

        return answers()

    @contextmanager
    def sharing(self, array: NDArray[Any]) -> Iterator[Callable[[], NDArray[Any]]]:
        """A function with which calls map `array`, so that it is written only once for all of them."""
        with TemporaryDirectory(dir=self.folder, ignore_cleanup_errors=True) as scratch:
            path = Path(scratch, "shared.npy")
            np.save(path, np.ascontiguousarray(array))
            yield partial(np.load, path, mmap_mode="r")

    def serve(self, device: str) -> None:
        """Answer calls on `device`, oldest first, until `close`."""
        while not (self.folder / "closed").exists():
            if (claimed := self._claim()) is None:
                time.sleep(_POLL_SECONDS)
                continue
            answer = claimed.with_suffix(".answer")
            try:
                _put(answer, (_take(claimed)(device), None))
            except Exception as error:
                error.add_note(traceback.format_exc())
                _put(answer, (None, error))

    def close(self) -> None:
        (self.folder / "closed").touch()

    def _submit(self, work: Callable[[str], Result], rank: int) -> Answer[Result]:
        path = self.folder / f"{rank}-{time.perf_counter_ns():020}-{uuid4().hex}.call"
        _put(path, work)
        return Answer(path.with_suffix(".answer"))

    def _claim(self) -> Path | None:
        for path in sorted(self.folder.glob("[01]-*.call")):
            # Another GPU's process may be first.
            with suppress(FileNotFoundError, PermissionError):
                return path.rename(path.with_suffix(f".{os.getpid()}"))
        return None
