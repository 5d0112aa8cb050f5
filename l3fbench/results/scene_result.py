"""One method's scores on one scene. Each result is saved when finished, so an interrupted run can resume."""

from pathlib import Path

from l3fbench.errors import L3FBenchError
from l3fbench.results.previews import source_name
from l3fbench.storage.hashing import hash_values
from l3fbench.storage.records import Record, read_record, write_record


class MetricResult(Record):
    # A hash of everything that the value depends on, apart from the method's output.
    key: str
    value: float | None = None
    status: str
    per_view: list[list[float]] | None = None
    # False if a later run should try again, as after a failed download.
    settled: bool = True
    # What a user's metric used to compute the value.
    used: dict[str, str] = {}


class SceneResult(Record):
    dataset: str
    scene: str
    method: str
    protocol: str
    seed: int | None = None
    # A hash of everything that the method's output depends on, apart from `used`.
    key: str
    # What a user's method used to make it; see `results.inputs`.
    used: dict[str, str] = {}
    # Why there is no output.
    failure: str | None = None
    metrics: dict[str, MetricResult] = {}
    measurements: dict[str, float] = {}
    seconds: float | None = None
    peak_mb: float | None = None
    device: str | None = None
    dark_mean: float | None = None
    # Views that are left out of the means, because the reference shows nothing there.
    blank_views: int = 0
    # A hash of what the saved preview depends on, apart from the output.
    preview_key: str | None = None

    @property
    def source(self) -> str:
        return source_name(self.method, self.seed)

    def _path(self, folder: Path) -> Path:
        identity = hash_values(self.dataset, self.scene, self.source, self.protocol)
        return folder / ".progress" / f"{identity[:32]}.json"

    def save(self, folder: Path) -> None:
        write_record(self._path(folder), self)

    def load_saved(self, folder: Path, *, any_key: bool = False) -> "SceneResult":
        """The result that an earlier run saved in `folder` with the same `key`, or else `self`."""
        try:
            saved = read_record(self._path(folder), SceneResult)
        except L3FBenchError:  # missing, or from another version; it can be recomputed
            return self
        return saved.model_copy(update={"seed": self.seed}) if any_key or saved.key == self.key else self
