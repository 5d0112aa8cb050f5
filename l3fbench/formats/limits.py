"""The size limits for reading a file, and the errors for one that is too large or damaged."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from l3fbench.errors import L3FBenchError

# For comparison, a Lytro Illum capture has 225 views and 61 million pixels.
MAX_PIXELS = 500_000_000
MAX_GRID_SIDE = 33
MAX_VIEWS = MAX_GRID_SIDE**2
MAX_SCENES = 10_000


def check_size(path: Path, *, pixels: int = 0, views: int = 1, scenes: int = 1) -> None:
    """Raise if there are too many `scenes`, `views`, or `pixels` over all views. Call it before decoding."""
    if scenes > MAX_SCENES:
        raise L3FBenchError(f"{path} has {scenes:,} scenes; the limit for one file is {MAX_SCENES:,}.")
    if views > MAX_VIEWS:
        raise L3FBenchError(f"{path} has {views:,} views; the limit is {MAX_VIEWS:,}.")
    if pixels > MAX_PIXELS:
        raise L3FBenchError(f"{path} has {pixels:,} pixels over all its views; the limit is {MAX_PIXELS:,}.")


@contextmanager
def explain_read_errors(path: Path) -> Iterator[None]:
    """Turn what a decoder raises in the `with` body into an error that names the file."""
    try:
        yield
    except (L3FBenchError, MemoryError, ImportError):
        raise
    except Exception as error:  # every library has exceptions of its own
        if reason := getattr(error, "strerror", None):
            raise L3FBenchError(f"Cannot read {path}: {reason}.") from None
        raise L3FBenchError(f"{path} is truncated or damaged ({error}). Write or copy it again.") from None


@contextmanager
def within_memory(path: Path) -> Iterator[None]:
    """Turn a MemoryError in the `with` body into an error that names the file."""
    try:
        yield
    except MemoryError:
        raise L3FBenchError(
            f"There is not enough memory to read {path}. Free some, or save fewer views or scenes to a file."
        ) from None
