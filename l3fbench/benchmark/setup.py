"""A dataset validated and set up for evaluation: its protocol, its metrics and what they need."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from l3fbench.benchmark.protocols import Protocol, choose_protocol
from l3fbench.curation.leakage import split_overlaps
from l3fbench.curation.validation import validate
from l3fbench.data.dataset import Dataset
from l3fbench.data.manifest import Scene
from l3fbench.errors import L3FBenchError, UsageError
from l3fbench.geometry.rigid import Rigid
from l3fbench.methods.usage import is_reusable
from l3fbench.metrics.comparison import NoValueError
from l3fbench.metrics.measuring import conditions_hash
from l3fbench.metrics.registry import METRICS, PYIQA_PREFIX, Metric
from l3fbench.progress import log, track
from l3fbench.results import previews
from l3fbench.results.run_record import Overlap
from l3fbench.results.scene_result import SceneResult
from l3fbench.storage.hashing import code_version, hash_values
from l3fbench.storage.workspace import Workspace

DEFAULT_METRICS = ("psnr", "ssim", "mse", "depth-mae", "epi-ssim")
DEFAULT_WITHOUT_REFERENCES = ("niqe", "brisque")
MISORDERED = "the view axes are out of order; see `l3fbench audit`"

Pristine = tuple[NDArray[np.float64], NDArray[np.float64]]


@dataclass(frozen=True)
class EvalSetup:
    """How one dataset is scored, and the keys by which finished work on it is recognised."""

    dataset: Dataset
    protocol: Protocol
    metrics: tuple[Metric, ...]
    # The results folder.
    folder: Path
    workspace: Workspace
    # Scenes whose view axes are transposed or flipped, so that their parallax is false.
    misordered: frozenset[str] = frozenset()
    # Each test scene's misalignment, under a protocol that compensates it.
    motions: dict[str, Rigid] = field(default_factory=dict)
    # NIQE's model of the training references, if a metric needs it.
    pristine: Pristine | None = None
    # What the test scenes share with the dataset's own training scenes.
    overlaps: tuple[Overlap, ...] = ()

    @property
    def scenes(self) -> list[Scene]:
        return self.dataset.scenes("test")

    @property
    def scored_sizes(self) -> list[tuple[int, int]]:
        """The height and width of each scene's scored area."""
        areas = (self.protocol.area(scene.size) for scene in self.scenes)
        return [(rows.stop - rows.start, columns.stop - columns.start) for rows, columns in areas]

    @property
    def uses_pyiqa(self) -> bool:
        return any(metric.name.startswith(PYIQA_PREFIX) for metric in self.metrics)

    def metric_conditions(self, metric: Metric) -> str:
        """A hash of what decides this metric's values for every method and scene alike."""
        model = self.pristine if metric.name == "niqe-fit" else None
        # Rounded, so that last-digit differences between machines do not count as another condition.
        return conditions_hash(metric, model and np.round(model[0], 6).tolist())

    def scene_conditions(self, scene: Scene) -> str:
        """A hash of how this scene is scored, for every method and metric alike."""
        motion = self.motions.get(scene.name)
        return hash_values(self.protocol.version, motion and np.round(astuple(motion), 4).tolist())

    def metric_key(self, scene: Scene, metric: Metric) -> str:
        return hash_values(self.preview_key(scene), self.metric_conditions(metric), code_version())

    def missing_metrics(self, scene: Scene, result: SceneResult) -> list[Metric]:
        def is_final(metric: Metric) -> bool:
            found = result.metrics.get(metric.name)
            if found is None or not found.settled or found.key != self.metric_key(scene, metric):
                return False
            return is_reusable(found.used, self.workspace)

        return [metric for metric in self.metrics if not is_final(metric)]

    def preview_key(self, scene: Scene) -> str:
        return hash_values(scene.score_key, self.scene_conditions(scene), previews.VERSION)

    def has_preview(self, scene: Scene, result: SceneResult) -> bool:
        place = self.folder, self.dataset.name, self.protocol.name, scene.name
        sources = [result.source, previews.DARK, *([previews.REFERENCE] if scene.reference else [])]
        is_current = result.preview_key == self.preview_key(scene)
        return is_current and all(previews.has_preview(*place, source) for source in sources)

    def is_finished(self, scene: Scene, result: SceneResult) -> bool:
        return not self.missing_metrics(scene, result) and self.has_preview(scene, result)


def _metrics(dataset: Dataset, protocol: Protocol, asked: Sequence[Metric]) -> tuple[Metric, ...]:
    if not dataset.is_paired("test"):
        usable = [metric for metric in asked if not metric.needs_reference]
        usable = usable or [METRICS[name] for name in DEFAULT_WITHOUT_REFERENCES]
        log.info(f"{dataset.name} has no references, so it is scored by {', '.join(m.name for m in usable)}.")
        return tuple(usable)
    if asked:
        return tuple(asked)
    defaults = (METRICS[name] for name in DEFAULT_METRICS)
    return tuple(metric for metric in defaults if protocol.views != (1, 1) or not metric.needs_views)


def _motions(dataset: Dataset, workspace: Workspace) -> dict[str, Rigid]:
    from l3fbench.alignment.scenes import scene_motions

    motions = scene_motions(dataset, workspace)
    if unknown := [name for name, motion in motions.items() if motion is None]:
        raise L3FBenchError(
            f"The misalignment of {', '.join(unknown)} in {dataset.name} could not be measured, so it cannot "
            "be compensated. Give `l3fbench align` matching points with --points, or exclude the scene."
        )
    return {name: motion for name, motion in motions.items() if motion is not None}


def _pristine(dataset: Dataset) -> Pristine | None:
    scenes = list({scene.take_group: scene for scene in dataset.scenes("train") if scene.reference}.values())

    def fit() -> np.ndarray:
        from l3fbench.metrics.niqe import fit_pristine

        tracked = track(scenes, "Fitting NIQE")
        return np.vstack(fit_pristine(dataset.field(scene, "reference", (1, 1))[0, 0] for scene in tracked))

    key = hash_values([dataset.content_key(scene, "reference") for scene in scenes], code_version())
    try:
        model = np.array(dataset.cache.array("pristine", key, fit))
    except NoValueError as reason:
        log.warning(f"niqe-fit has no model for {dataset.name}: {reason}")
        return None
    return model[0], model[1:]


def build_setup(
    dataset: Dataset, workspace: Workspace, protocol: str, metrics: Sequence[Metric], folder: Path
) -> EvalSetup:
    """Validate a dataset and choose its protocol and metrics. One that would give wrong scores raises."""
    if not dataset.scenes("test"):
        raise L3FBenchError(f"{dataset.name} has no test scenes. Move some there with `l3fbench split`.")
    chosen = choose_protocol(protocol, dataset.grid, dataset.name)
    if (chosen.matched or chosen.aligned) and not dataset.is_paired("test"):
        raise UsageError(f"Protocol {chosen.name} needs references, and {dataset.name} has none.")
    misordered = validate(dataset, "test")
    for truth in filter(None, (scene.disparity for scene in dataset.scenes("test"))):
        dataset.verified_path(truth)
    used = _metrics(dataset, chosen, metrics)
    overlaps = tuple(split_overlaps(dataset))
    motions = _motions(dataset, workspace) if chosen.aligned else {}
    pristine = _pristine(dataset) if METRICS["niqe-fit"] in used else None
    return EvalSetup(dataset, chosen, used, folder, workspace, misordered, motions, pristine, overlaps)
