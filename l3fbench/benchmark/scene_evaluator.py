"""A worker's task: predict and score one test scene under a protocol, decoding it once for all rows."""

import math
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import affine_transform

from l3fbench.benchmark.gpu_queue import GpuQueue
from l3fbench.benchmark.predictors import DarkCapture, MethodPredictor, Predictor, is_network, saved_result
from l3fbench.benchmark.protocols import Protocol
from l3fbench.benchmark.restorer import MethodFailedError, Restoration
from l3fbench.benchmark.setup import MISORDERED, EvalSetup
from l3fbench.data.dataset import Dataset
from l3fbench.data.manifest import Scene
from l3fbench.geometry.disparity import Disparity
from l3fbench.geometry.rigid import Rigid, warp_rigid
from l3fbench.lightfield import Image, LightField, StoredViews, Window, grey, grid_of, take_views, to_float
from l3fbench.methods.classical.gain import automatic_gain
from l3fbench.metrics.comparison import Comparison, NoValueError, Score, Subject, UnavailableError
from l3fbench.metrics.geometric import FIXED_DISPARITY, ROBUST_DISPARITY, depth_target, reference_range
from l3fbench.metrics.measuring import blank_views, measure
from l3fbench.metrics.registry import DEPTH, GEOMETRIC, PYIQA_PREFIX, Metric
from l3fbench.results import previews
from l3fbench.results.folder import OK
from l3fbench.results.scene_result import MetricResult, SceneResult
from l3fbench.storage.hashing import code_version, hash_values

# A predictor or its output, with what an earlier run saved for it.
Row = tuple[Predictor, SceneResult]
Output = tuple[SceneResult, Restoration]


def _brightness(field: LightField) -> float:
    return float(grey(field).mean(dtype=np.float64))


@dataclass
class ScoredPair:
    """A test scene as a protocol scores it: its reference and true disparity, cut and aligned."""

    dataset: Dataset
    scene: Scene
    protocol: Protocol
    # The misalignment to compensate, under a protocol that does.
    motion: Rigid | None = None
    pristine: tuple[NDArray[np.float64], NDArray[np.float64]] | None = None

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
        window = Window.central(self.scene.oriented_grid, self.protocol.views)
        views = take_views(self.dataset.views(self.scene, "reference"), window)
        # Moving the reference, and not the outputs, leaves every method's noise and blur as it made them.
        moved = warp_rigid(views, self.motion.inverse()) if self.motion else views
        return Subject(to_float(self._cut(moved)))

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

    def recall_disparities(self, reference: Subject) -> None:
        """Give the reference the disparities that an earlier run estimated."""
        for name in (FIXED_DISPARITY, ROBUST_DISPARITY):
            if (planes := self.dataset.cache.load_array("disparity", self._disparity_key(name))) is not None:
                reference.derived[name] = Disparity(*np.array(planes))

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
            self.pristine,
            ssim_8_bits=self.protocol.ssim_8_bits,
            lpips_rescaled=self.protocol.lpips_rescaled,
            lpips_central_view=self.protocol.lpips_central_view,
        )


def _truncated_to_8_bits(views: LightField) -> StoredViews:
    truncated = np.empty(views.shape, np.uint8)
    return np.multiply(views, np.float32(255), out=truncated, casting="unsafe")


def _predict(
    predictor: Predictor, scene: Scene, dark: DarkCapture, protocol: Protocol, device: str
) -> Restoration:
    made = predictor.predict(scene, dark, protocol.views, device)
    return replace(made, views=_truncated_to_8_bits(made.views)) if protocol.truncate_to_8_bits else made


def _measure_on(metric: Metric, comparison: Comparison, device: str) -> Score:
    from l3fbench.methods.inference.devices import choose_device

    return measure(metric, replace(comparison, device=str(choose_device(device))))


def _failed(earlier: SceneResult, error: MethodFailedError) -> SceneResult:
    return earlier.model_copy(update={"failure": " ".join(str(error).split())})


class SceneEvaluator:
    """Predicts and scores one scene. Each result is saved as soon as it is finished."""

    def __init__(self, setup: EvalSetup, scene: Scene, device: str | GpuQueue) -> None:
        self.setup, self.scene = setup, scene
        # With a queue, this process leaves the GPUs alone: each process that uses one takes memory on it.
        self.device = device if isinstance(device, str) else "cpu"
        self.queue = device if isinstance(device, GpuQueue) else None
        self._dark_mean: float | None = None
        # The disparities at which every preview of the scene is refocused.
        self._focus: tuple[float, ...] = ()
        motion = setup.motions.get(scene.name)
        self.pair = ScoredPair(setup.dataset, scene, setup.protocol, motion, setup.pristine)

    def run(self, predictors: list[Predictor]) -> list[SceneResult]:
        """With a queue, the GPUs run the networks while this process does the rest."""
        here: list[Row] = []
        networks: list[Row] = []
        waiting: list[Output] = []
        for predictor in predictors:
            result = saved_result(predictor, self.setup, self.scene)
            if (restoration := self._cached(result.key)) is not None:
                waiting.append((result, restoration))
            else:
                (networks if self.queue and is_network(predictor) else here).append((predictor, result))
        if self.queue is None or not networks:
            return self._run_here(here, waiting)
        protocol = self.setup.protocol
        output_bytes = math.prod((*protocol.views, *self._dark.shape[2:])) * np.float32().nbytes
        with self.queue.sharing(self._dark) as dark:
            calls = [partial(_predict, each, self.scene, dark, protocol) for each, _ in networks]
            answers = self.queue.send_ahead(calls, output_bytes)
            results = self._run_here(here, waiting)
            self._prepare_scene()
            for (predictor, result), answer in zip(networks, answers, strict=True):
                try:
                    output = self._stored(predictor, result, answer.result())
                except MethodFailedError as error:
                    results.append(_failed(result, error))
                    continue
                results.append(self._scored(*output))
                del output
        return results

    def _run_here(self, rows: list[Row], waiting: list[Output]) -> list[SceneResult]:
        """Outputs wait on disk until all are made, so that no method runs with the reference in memory."""
        results = []
        predict = partial(
            _predict,
            scene=self.scene,
            dark=lambda: self._dark,
            protocol=self.setup.protocol,
            device=self.device,
        )
        for predictor, result in rows:
            try:
                result, restoration = self._stored(predictor, result, predict(predictor))
            except MethodFailedError as error:
                results.append(_failed(result, error))
                continue
            if isinstance(restoration.views, np.memmap):
                waiting.append((result, restoration))
            else:
                results.append(self._scored(result, restoration))
            del restoration
        while waiting:
            results.append(self._scored(*waiting.pop(0)))
        return results

    @cached_property
    def _dark(self) -> StoredViews:
        area = self.setup.protocol.area(self.scene.size)
        return self.setup.dataset.views(self.scene, "dark")[:, :, *area]

    def _cached(self, key: str) -> Restoration | None:
        cache = self.setup.dataset.cache
        views, about = cache.load_array("predictions", key), cache.load_value("predictions", key)
        return None if views is None or about is None else Restoration(views, **about)

    def _stored(self, predictor: Predictor, earlier: SceneResult, made: Restoration) -> Output:
        """Cache a method's new output. Its views are then mapped from there, if they fit."""
        if isinstance(predictor, MethodPredictor):
            cache = self.setup.dataset.cache
            about = {name: value for name, value in vars(made).items() if name != "views"}
            cache.save_value("predictions", earlier.key, about)
            cache.save_array("predictions", earlier.key, made.views)
            stored = cache.load_array("predictions", earlier.key)
            made = made if stored is None else replace(made, views=stored)
        # A user's method need not repeat itself, and a row must describe one output.
        return earlier.model_copy(update={"metrics": {}, "preview_key": None}), made

    def _depth_maps(self, subject: Subject) -> dict[str, Any]:
        """The preview's disparity and scored pixels: an output's estimate, or the reference's target."""
        reference, truth = self.pair.reference, self.pair.true_disparity
        estimate = subject.derived.get(FIXED_DISPARITY)
        with suppress(NoValueError):
            if subject is reference and (estimate or truth is not None or self._scores_depth):
                target = depth_target(subject, truth)
                return {"disparity": target.values, "scored": target.scored, "is_truth": truth is not None}
            if reference and estimate:
                return {"disparity": estimate.values, "scored": depth_target(reference, truth).scored}
        return {}

    @property
    def _scores_depth(self) -> bool:
        return self.setup.protocol.views != (1, 1) and any(metric in DEPTH for metric in self.setup.metrics)

    def _save_preview(self, source: str, subject: Subject, amplification: float = 1.0) -> None:
        setup = self.setup
        previews.save_preview(
            *(setup.folder, setup.dataset.name, setup.protocol.name, self.scene.name, source),
            subject.views,
            amplification=amplification,
            focus=self._focus,
            **self._depth_maps(subject),
        )

    def _prepare_scene(self) -> None:
        """Once: save the scene's own previews, note the scored dark views' mean and free the dark capture."""
        if self._dark_mean is not None:
            return
        window = Window.central(grid_of(self._dark), self.setup.protocol.views)
        dark = to_float(self.pair.without_border(take_views(self._dark, window)))
        del self._dark
        mean, gain = float(dark.mean(dtype=np.float64)), automatic_gain(dark)
        if grid_of(dark) != (1, 1) and self.scene.name not in self.setup.misordered:
            with suppress(NoValueError):
                self._focus = reference_range(self.pair.reference or Subject(dark)).planes
        if (reference := self.pair.reference) is not None:
            self.pair.recall_disparities(reference)
            self._save_preview(previews.REFERENCE, reference)
            gain = float(reference.views.mean(dtype=np.float64)) / mean if mean > 0 else 1.0
        self._save_preview(previews.DARK, Subject(dark), max(1, round(gain)))
        self._dark_mean = mean

    def _measure(self, metric: Metric, comparison: Comparison) -> Score:
        if not metric.name.startswith(PYIQA_PREFIX):
            return measure(metric, comparison)
        if self.queue is None:
            return _measure_on(metric, comparison, self.device)
        # Without what the other metrics have derived, which pyiqa does not read.
        reference = comparison.reference and Subject(comparison.reference.views)
        bare = replace(comparison, restored=Subject(comparison.restored.views), reference=reference)
        return self.queue.call(partial(_measure_on, metric, bare))

    def _measured(self, metric: Metric, comparison: Comparison) -> MetricResult:
        key = self.setup.metric_key(self.scene, metric)
        if metric in GEOMETRIC and self.scene.name in self.setup.misordered:
            return MetricResult(key=key, status=MISORDERED)
        try:
            score = self._measure(metric, comparison)
        except NoValueError as reason:
            return MetricResult(key=key, status=str(reason), settled=not isinstance(reason, UnavailableError))
        per_view = None if score.per_view is None else score.per_view.tolist()
        return MetricResult(key=key, value=score.value, status=OK, per_view=per_view)

    def _scored(self, earlier: SceneResult, restoration: Restoration) -> SceneResult:
        self._prepare_scene()
        comparison = self.pair.comparison(restoration.views)
        missing = self.setup.missing_metrics(self.scene, earlier)
        measured = {metric.name: self._measured(metric, comparison) for metric in missing}
        if comparison.reference:
            self.pair.store_disparities(comparison.reference)
        if FIXED_DISPARITY in comparison.restored.derived or not self.setup.has_preview(self.scene, earlier):
            # First, so that an interruption cannot leave this image beside another output's scores.
            earlier.save(self.setup.folder)
            self._save_preview(earlier.source, comparison.restored)
        result = earlier.model_copy(
            update={
                "metrics": earlier.metrics | measured,
                "measurements": restoration.measurements,
                "seconds": restoration.seconds,
                "peak_mb": restoration.peak_mb,
                "device": restoration.device,
                "dark_mean": self._dark_mean,
                "blank_views": int(blank_views(comparison.reference).sum()) if comparison.reference else 0,
                "preview_key": self.setup.preview_key(self.scene),
            }
        )
        result.save(self.setup.folder)
        return result
