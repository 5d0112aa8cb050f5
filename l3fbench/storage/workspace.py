"""The folder layout of the user's workspace."""

import hashlib
import re
import uuid
from dataclasses import dataclass
from pathlib import Path

from l3fbench.storage.atomic import folder_lock, write_text
from l3fbench.storage.cache import Cache

PathLike = str | Path


def file_name(name: str) -> str:
    """A portable file name for `name`. Distinct names stay distinct, and portable ones are unchanged."""
    plain = re.sub(r"[^A-Za-z0-9_+.-]+", "-", name).strip(".-")[:80]
    if plain and plain == name:
        return name
    return f"{plain or 'name'}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"


@dataclass(frozen=True)
class Workspace:
    """The paths of the datasets, weights, reports and cache under one root folder."""

    root: Path

    @classmethod
    def at(cls, root: PathLike) -> "Workspace":
        return cls(Path(root).expanduser().resolve())

    @property
    def datasets(self) -> Path:
        return self.root / "datasets"

    @property
    def baselines(self) -> Path:
        return self.root / "baselines"

    @property
    def reports(self) -> Path:
        return self.root / "reports"

    @property
    def cache(self) -> Cache:
        return Cache(self.root / ".l3fbench-cache")

    @property
    def default_results(self) -> Path:
        return self.reports / "results"

    def portable(self, path: Path) -> str:
        """Return `path` as results store it: relative inside the workspace, so that this can move."""
        absolute = path.expanduser().absolute()
        inside = [each for each in (absolute, absolute.resolve()) if each.is_relative_to(self.root)]
        return f"./{inside[0].relative_to(self.root).as_posix()}" if inside else absolute.as_posix()

    def identity(self, *, create: bool = False) -> str | None:
        """Return the workspace's random id, which tells its results folders from other workspaces'."""
        file = self.root / ".l3fbench-workspace"
        if create and not file.exists():
            with folder_lock(self.cache.folder):
                if not file.exists():
                    write_text(file, uuid.uuid4().hex)
        return file.read_text(encoding="utf-8") if file.exists() else None

    def dataset_folder(self, dataset: str) -> Path:
        return self.datasets / file_name(dataset)

    def weights_folder(self, method: str, dataset: str) -> Path:
        return self.baselines / file_name(method) / file_name(dataset)

    def output_folder(self, command: str, dataset: str) -> Path:
        """Where `align`, `audit` or `takes` writes for a dataset, unless it is given --out."""
        return self.reports / f"{file_name(dataset)}-{command}"
