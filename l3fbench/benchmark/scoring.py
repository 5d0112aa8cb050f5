"""The second stage of evaluation: scoring a test scene's stored predictions under a protocol."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy.ndimage import affine_transform

from l3fbench.benchmark.predictions import Prediction, Scratch, as_scored
from l3fbench.benchmark.setup import MISORDERED, EvalSetup
from l3fbench.data.manifest import Scene
from l3fbench.geometry.disparity import Disparity
from l3fbench.geometry.rigid import warp_rigid
from l3fbench.lightfield import Image, LightField, StoredViews, Window, grey, grid_of, take_views, to_float
from l3fbench.methods.classical.gain import automatic_gain
from l3fbench.methods.process import call_on_device
from l3fbench.metrics.comparison import Comparison, NoValueError, Subject, UnavailableError
from l3fbench.metrics.geometric import FIXED_DISPARITY, ROBUST_DISPARITY, depth_target, reference_range
from l3fbench.metrics.measuring import blank_views, measure
from l3fbench.metrics.registry import DEPTH, GEOMETRIC, Metric
from l3fbench.results import previews
from l3fbench.results.folder import OK
from l3fbench.results.scene_result import MetricResult, SceneResult
from l3fbench.storage.cache import Cache
from l3fbench.storage.hashing import code_version, hash_values


def _brightness(field: LightField) -> float:
    return float(grey(field).mean(dtype=np.float64))


@dataclass
class ScoredPair:
    """A test scene as a protocol scores it: its reference and true disparity, cut and aligned."""

    setup: EvalSetup
    scene: Scene

    def __post_init__(self) -> None:
        self.dataset, self.protocol = self.setup.dataset, self.setup.protocol
        # The misalignment to compensate, under a protocol that does.
        self.motion = self.setup.motions.get(self.scene.name)

    def without_border(self, views: StoredViews) -> StoredViews:
        """Views of the protocol's area, less the pixels that the moved reference does not cover."""
        border = self.motion.border(self.scene.size) if self.motion else 0
        height, width = views.shape[2:4]
        return views[:, :, border : height - border, border : width - border]

    def _cut(self, views: StoredViews) -> StoredViews:
        return self.without_border(views[:, :, *self.protocol.area(self.scene.size)])

    @cached_property
    def reference(self) -> Subject | None:
        if self.scene.reference is None:
            return None
        views = self.dataset.cached_views(self.scene, "reference", self.protocol.views)
        # Moving the reference, and not the outputs, leaves every method's noise and blur as it made them.
        moved = warp_rigid(views, self.motion.inverse()) if self.motion else views
        reference = Subject(to_float(self._cut(moved)))
        # An earlier run may have estimated its disparities.
        for name in (FIXED_DISPARITY, ROBUST_DISPARITY):
            if (planes := self.dataset.cache.load_array("disparity", self._disparity_key(name))) is not None:
                reference.derived[name] = Disparity(*np.array(planes))
        return reference

    @cached_property
    def true_disparity(self) -> Image | None:
        truth = self.dataset.disparity(self.scene)
        if truth is None:
            return None
        if self.motion:
            # Nearest neighbours: a blend across an occlusion would be the disparity of neither side.
            offset = self.motion.apply((0, 0), self.scene.size)[::-1]
            truth = affine_transform(truth, self.motion.rotation[::-1, ::-1], offset, order=0, mode="nearest")
        return self._cut(truth[None, None, ..., None])[0, 0, ..., 0]

    def _disparity_key(self, name: str) -> str:
        cut = self.protocol.views, self.protocol.bounds, self.motion and asdict(self.motion)
        content = self.dataset.content_key(self.scene, "reference")
        return hash_values(name, content, cut, code_version())

    def store_disparities(self, reference: Subject) -> None:
        """Cache the disparities that the metrics have estimated on the reference."""
        for name in reference.derived.keys() & {FIXED_DISPARITY, ROBUST_DISPARITY}:
            planes = reference.derived[name].values, reference.derived[name].confidence
            self.dataset.cache.array("disparity", self._disparity_key(name), partial(np.stack, planes))

    def comparison(self, output: StoredViews) -> Comparison:
        reference = self.reference
        restored = np.asarray(to_float(self.without_border(output)))
        if self.protocol.matched and reference is not None and (brightness := _brightness(restored)) > 0:
            restored = restored * np.float32(_brightness(reference.views) / brightness)
            np.clip(restored, 0, 1, out=restored)
        return Comparison(
            Subject(restored),
            reference,
            self.true_disparity,
            self.protocol.colour,
            self.protocol.sample_covariance,
            self.setup.pristine,
            ssim_8_bits=self.protocol.ssim_8_bits,
            lpips_rescaled=self.protocol.lpips_rescaled,
            lpips_central_view=self.protocol.lpips_central_view,
        )


def score_scene(
    predictions: Sequence[Prediction], scratch: Scratch, device: str | None, threads: int | None
) -> Iterator[SceneResult]:
    """Score predictions of one scene, and yield each result once it is saved."""
    if scratch.setup.uses_pyiqa and device not in (None, "cpu"):
        yield from call_on_device(str(device), _score_all, predictions, scratch)
    else:
        yield from map(SceneScorer(predictions[0].result.scene, scratch, "cpu").score, predictions)


def _score_all(predictions: Sequence[Prediction], scratch: Scratch, device: str) -> list[SceneResult]:
    return list(map(SceneScorer(predictions[0].result.scene, scratch, device).score, predictions))


class SceneScorer:
    """Scores outputs of one scene, and saves their previews."""

    def __init__(self, name: str, scratch: Scratch, device: str) -> None:
        setup, scene = scratch.setup, scratch.setup.dataset.scene(name)
        self.setup, self.scene, self.device, self.pair = setup, scene, device, ScoredPair(setup, scene)
        prepare = partial(self._prepare_scene, scratch)
        # `_focus` has the disparities at which every preview of the scene is refocused.
        self._dark_mean, self._focus = Cache(scratch.scene_folder(scene)).value("scene", "facts", prepare)

    def _depth_maps(self, subject: Subject) -> dict[str, Any]:
        """The preview's disparity and scored pixels: an output's estimate, or the reference's target."""
        reference, truth = self.pair.reference, self.pair.true_disparity
        estimate = subject.derived.get(FIXED_DISPARITY)
        scores_depth = self.setup.protocol.views != (1, 1) and any(m in DEPTH for m in self.setup.metrics)
        with suppress(NoValueError):
            if subject is reference and (estimate or truth is not None or scores_depth):
                target = depth_target(subject, truth)
                return {"disparity": target.values, "scored": target.scored, "is_truth": truth is not None}
            if reference and estimate:
                return {"disparity": estimate.values, "scored": depth_target(reference, truth).scored}
        return {}

    def _save_preview(self, source: str, subject: Subject, amplification: float = 1.0) -> None:
        place = self.setup.folder, self.setup.dataset.name, self.setup.protocol.name, self.scene.name, source
        maps = self._depth_maps(subject)
        previews.save_preview(*place, subject.views, amplification=amplification, focus=self._focus, **maps)

    def _prepare_scene(self, scratch: Scratch) -> tuple[float, Sequence[float]]:
        """Save the scene's own previews. Returns the scored dark views' mean, and the planes of focus."""
        window = Window.central(scratch.dark_grid, self.setup.protocol.views)
        dark = to_float(self.pair.without_border(take_views(scratch.dark_views(self.scene), window)))
        mean, gain, self._focus = float(dark.mean(dtype=np.float64)), automatic_gain(dark), ()
        if grid_of(dark) != (1, 1) and self.scene.name not in self.setup.misordered:
            with suppress(NoValueError):
                self._focus = reference_range(self.pair.reference or Subject(dark)).planes
        if (reference := self.pair.reference) is not None:
            self._save_preview(previews.REFERENCE, reference)
            gain = float(reference.views.mean(dtype=np.float64)) / mean if mean > 0 else 1.0
        self._save_preview(previews.DARK, Subject(dark), max(1, round(gain)))
        return mean, self._focus

    def _measure(self, metric: Metric, comparison: Comparison) -> MetricResult:
        key = self.setup.metric_key(self.scene, metric)
        if metric in GEOMETRIC and self.scene.name in self.setup.misordered:
            return MetricResult(key=key, status=MISORDERED)
        try:
            score = measure(metric, comparison)
        except NoValueError as reason:
            return MetricResult(key=key, status=str(reason), settled=not isinstance(reason, UnavailableError))
        per_view = None if score.per_view is None else score.per_view.tolist()
        return MetricResult(key=key, value=score.value, status=OK, per_view=per_view, used=score.used)

    def score(self, prediction: Prediction) -> SceneResult:
        """Add the metrics that the prediction's result lacks, and save it."""
        earlier, stored = prediction.result, prediction.views
        assert stored is not None
        views = np.load(stored, "r") if isinstance(stored, Path) else stored.field(self.scene)
        comparison = replace(self.pair.comparison(as_scored(views, self.setup.protocol)), device=self.device)
        missing = self.setup.missing_metrics(self.scene, earlier)
        measured = {metric.name: self._measure(metric, comparison) for metric in missing}
        if comparison.reference:
            self.pair.store_disparities(comparison.reference)
        if FIXED_DISPARITY in comparison.restored.derived or not self.setup.has_preview(self.scene, earlier):
            # First, so that an interruption cannot leave this image beside another output's scores.
            earlier.save(self.setup.folder)
            self._save_preview(earlier.source, comparison.restored)
        update = {
            "metrics": earlier.metrics | measured,
            "dark_mean": self._dark_mean,
            "blank_views": int(blank_views(comparison.reference).sum()) if comparison.reference else 0,
            "preview_key": self.setup.preview_key(self.scene),
        }
        result = earlier.model_copy(update=update)
        result.save(self.setup.folder)
        return result
