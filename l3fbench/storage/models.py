"""Third-party models and data: read from `L3FBENCH_MODELS`, or else downloaded once, and checked by hash."""

import os
from dataclasses import dataclass
from pathlib import Path

from l3fbench.errors import L3FBenchError
from l3fbench.progress import log
from l3fbench.storage.atomic import atomic_file
from l3fbench.storage.hashing import git_blob_id, hash_file

FOLDER_VARIABLE = "L3FBENCH_MODELS"
_TIMEOUT_SECONDS = 15


@dataclass(frozen=True)
class ModelFile:
    """A file that is pinned by its SHA-256 or, where only that is known, by its Git blob id."""

    url: str
    sha256: str = ""
    git_blob: str = ""
    # For a file whose own name would not tell it from others. It may have folders.
    local_name: str = ""

    @property
    def name(self) -> str:
        return self.local_name or self.url.rpartition("/")[2]

    @property
    def hash_name(self) -> str:
        return "SHA-256" if self.sha256 else "Git blob id"

    @property
    def advice(self) -> str:
        """How to supply the file by hand."""
        return f"Save {self.url} as {self.name} in a folder, and set {FOLDER_VARIABLE} to that folder."

    def matches(self, path: Path) -> bool:
        return hash_file(path) == self.sha256 if self.sha256 else git_blob_id(path) == self.git_blob


def github_file(address: str, **pin: str) -> ModelFile:
    """The file at OWNER/REPOSITORY/COMMIT/PATH."""
    return ModelFile(f"https://raw.githubusercontent.com/{address}", **pin)


# Failures are remembered: offline, each retry would wait for the same timeout.
_failed_downloads: dict[ModelFile, str] = {}


def supplied_folder() -> Path | None:
    """The folder that `L3FBENCH_MODELS` names, or None. If it is set, nothing may be downloaded."""
    setting = os.environ.get(FOLDER_VARIABLE)
    return Path(setting).expanduser() if setting else None


def download_folder() -> Path:
    import pooch  # with its HTTP libraries, it takes long to import

    return Path(pooch.os_cache("l3fbench"))


def _download(file: ModelFile) -> Path:
    import pooch

    if file in _failed_downloads:
        raise L3FBenchError(_failed_downloads[file])
    path = download_folder() / file.name
    if path.is_file() and file.matches(path):
        return path
    try:
        with atomic_file(path) as scratch:
            pooch.HTTPDownloader(timeout=_TIMEOUT_SECONDS)(file.url, str(scratch), None)
            if not file.matches(scratch):
                raise ValueError(file.hash_name)
        return path
    except (OSError, ValueError) as error:
        log.debug("Downloading %s failed", file.url, exc_info=True)
        # `atomic_file` raises the HTTP library's error again as a plain OSError.
        failure = type(error.__context__ or error).__name__
        cause = failure if isinstance(error, OSError) else f"its {file.hash_name} differs"
        _failed_downloads[file] = f"Cannot download {file.name} ({cause}). Try again. Or: {file.advice}"
        raise L3FBenchError(_failed_downloads[file]) from None


def forget_failures() -> None:
    """Let the downloads that failed be tried again."""
    _failed_downloads.clear()


def model_path(file: ModelFile) -> Path:
    """Return a local copy of `file` whose hash has been checked. An error says how to supply one."""
    if (folder := supplied_folder()) is None:
        return _download(file)
    path = folder / file.name
    try:
        matches = file.matches(path)
    except OSError as error:
        raise L3FBenchError(f"Cannot read {path}: {error.strerror}. {file.advice}") from None
    if not matches:
        raise L3FBenchError(f"{path} is not the published file: its {file.hash_name} differs. {file.advice}")
    return path
