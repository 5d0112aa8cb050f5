"""Every check of a dataset or of a single light field, and the statistics of each scene."""

import math
from collections.abc import Iterator
from functools import partial
from statistics import median

import numpy as np
from numpy.typing import NDArray

from l3fbench import lightfield
from l3fbench.curation import photometry, signatures
from l3fbench.curation.findings import Finding, command, exclusion, without_advice
from l3fbench.curation.leakage import find_copies, identify
from l3fbench.curation.pairs import Region, changed_regions, pair_evidence
from l3fbench.curation.photometry import Brightness, Problem
from l3fbench.curation.validation import COPY_CHECK, DECODING_THREADS, validation_findings
from l3fbench.curation.view_order import own_order, step_problems, switches
from l3fbench.data import l3f
from l3fbench.data.dataset import Dataset
from l3fbench.data.manifest import Role, Scene
from l3fbench.errors import L3FBenchError
from l3fbench.geometry.similarity import Match, shrink
from l3fbench.lightfield import Image, StoredViews, central_views, centre_view, grey, to_float, to_uint8
from l3fbench.threads import run_each

_THUMBNAIL_SIDE = 240
_WELL_LIT_MEAN = 0.35

STATISTICS_NAME = "statistics.csv"

STATISTICS_VALUES = ("dark_mean", "dark_max", "reference_mean", "brightness_ratio", "noise_sigma")
STATISTICS_COLUMNS = ["dataset", "scene", "split", *STATISTICS_VALUES, "synthetic", "content_key"]

_NOTED_SHIFT_PIXELS = 2.0


def thumbnail_amplification(dark: Brightness, reference: Brightness | None = None) -> float:
    """The gain, at least 1, that brings a dark capture to its reference's mean or to a well-lit one."""
    target = reference.mean if reference else _WELL_LIT_MEAN
    return max(1.0, target / dark.mean) if dark.mean else 1.0


def thumbnail(view: Image, amplification: float = 1.0) -> NDArray[np.uint8]:
    return to_uint8(shrink(view, _THUMBNAIL_SIDE) * amplification)


class _Capture:
    """What the audit needs of one capture. Its views are not kept, so that only one capture is in memory."""

    def __init__(self, dataset: Dataset, scene: Scene, role: Role, window: lightfield.Grid) -> None:
        views = dataset.views(scene, role)
        self.brightness = photometry.measure_brightness(views, window)
        self.signature = signatures.stored_signature(dataset, scene, role, views)
        is_clearest = role == signatures.clearest_role(scene)
        # Tracking is slow, and the datasets of a campaign share their references.
        key, track_steps = (
            signatures.capture_key(dataset, scene, role),
            partial(step_problems, views, self.signature),
        )
        self.unequal_steps = dataset.cache.value("view-steps", key, track_steps) if is_clearest else []
        self.centre = np.array(to_float(centre_view(views)))
        pooled = [view for row in central_views(views, signatures.POOLED_VIEWS) for view in row]
        total, others = sum(map(to_float, pooled), np.zeros_like(self.centre)), np.float32(len(pooled) - 1)
        # The mean of the central views, in which a scene shows through the noise.
        self.mean = total / np.float32(len(pooled))
        # The mean of the views around the central one, if there are any. It is grey, since adjacent views
        # share most of their chroma noise, which would pass for texture.
        self.neighbours = np.dstack([grey(total - self.centre) / others] * 3) if others else None


class SceneAudit:
    """The measurements of one scene, over its central `window` of views."""

    def __init__(self, dataset: Dataset, scene: Scene, window: lightfield.Grid) -> None:
        dark = _Capture(dataset, scene, "dark", window)
        reference = _Capture(dataset, scene, "reference", window) if scene.reference else None
        self.scene, self.dark = scene, dark.brightness
        self.reference = reference.brightness if reference else None
        # The reference's mean over the dark capture's.
        self.ratio = self.reference.mean / self.dark.mean if self.reference and self.dark.mean else math.nan
        self.unequal_steps = (reference or dark).unequal_steps
        # In a view's pixels. None unless the two captures show one scene.
        self.shift: Match | None = None
        self.changed: list[Region] = []
        view, guide = dark.centre, dark.neighbours
        if reference and (pair := pair_evidence(dark.signature, reference.signature, scene.size)).holds:
            self.shift = pair.found.in_view_pixels(dark.signature.mean, scene.size)
            self.changed = changed_regions(dark.signature, reference.signature, pair.found)
            view, guide = photometry.crop_to_overlap(dark.centre, reference.centre, self.shift)
        self.noise_sigma = photometry.noise_sigma(view, guide)
        self.amplification = thumbnail_amplification(self.dark, self.reference)
        # Means of the central views: the amplified dark capture's, then the reference's if there is one.
        self.thumbnails = [thumbnail(dark.mean, self.amplification)]
        self.thumbnails += [thumbnail(reference.mean)] if reference else []


def scene_statistics(audit: SceneAudit) -> dict[str, float]:
    """Return the scene's `STATISTICS_VALUES`, to six digits."""
    reference_mean = audit.reference.mean if audit.reference else math.nan
    measured = audit.dark.mean, audit.dark.maximum, reference_mean, audit.ratio, audit.noise_sigma
    return {name: float(f"{value:.6g}") for name, value in zip(STATISTICS_VALUES, measured, strict=True)}


def _audit_scene(dataset: Dataset, scene: Scene, window: lightfield.Grid) -> SceneAudit | list[Finding]:
    """Return the scene's measurements, or an error for each file that is missing, changed or damaged."""
    faults = []
    for source in scene.files.values():
        try:
            dataset.verified_path(source)
        except (L3FBenchError, OSError) as error:
            changed = isinstance(error, L3FBenchError) and dataset.path(source).exists()
            faults.append(_file_finding(dataset, scene, "changed" if changed else "unreadable", error))
    try:
        return faults or SceneAudit(dataset, scene, window)
    except (L3FBenchError, OSError) as error:
        return [_file_finding(dataset, scene, "unreadable", error)]


def _file_finding(dataset: Dataset, scene: Scene, check: str, error: Exception) -> Finding:
    advice = f"To go on without it, run {exclusion(dataset, scene, f'file {check}')}."
    return Finding(scene.name, check, "error", f"{str(error).rstrip('.')}. {advice}")


def _scene_problems(audit: SceneAudit, nominal_ratio: float | None, usual_ratio: float) -> Iterator[Problem]:
    yield from photometry.clipping_problems(audit.dark, "dark capture")
    if audit.changed:
        height, width = audit.scene.size
        boxes = "; ".join(
            f"x {box.left * width:.0f} to {(box.left + box.width) * width:.0f}, "
            f"y {box.top * height:.0f} to {(box.top + box.height) * height:.0f}"
            for box in audit.changed[:3]
        )
        yield "movement", "warning", f"Something moved, or its lighting changed, between the shots: {boxes}."
    yield from audit.unequal_steps
    in_reference = list(photometry.view_problems(audit.reference, "reference")) if audit.reference else []
    yield from in_reference
    # The camera's vignetting is in both captures, so report it once.
    reported = {check for check, _, _ in in_reference}
    in_dark = photometry.view_problems(audit.dark, "dark capture")
    yield from (each for each in in_dark if each[0] not in reported)
    if audit.reference:
        yield from photometry.clipping_problems(audit.reference, "reference")
    if audit.shift and math.isfinite(audit.ratio):
        yield from photometry.exposure_problems(audit.ratio, nominal_ratio, usual_ratio)


def _scene_findings(dataset: Dataset, audit: SceneAudit, usual_ratio: float) -> Iterator[Finding]:
    scene = audit.scene
    nominal_ratio = scene.exposure or dataset.manifest.exposure
    for check, severity, cause in _scene_problems(audit, nominal_ratio, usual_ratio):
        advice = f"To leave it out, run {exclusion(dataset, scene, check)}."
        yield Finding(scene.name, check, severity, f"{cause} {advice}")
    apart = 0 if audit.shift is None else math.hypot(audit.shift.dx, audit.shift.dy)
    if apart > _NOTED_SHIFT_PIXELS:
        message = f"The captures are about {apart:.0f} px apart. {command('align', dataset)} measures it."
        yield Finding(scene.name, "shift", "note", message)


def _repeat_findings(dataset: Dataset, scenes: list[Scene]) -> Iterator[Finding]:
    """Warn of each scene that repeats an earlier one on its own side of the split. Takes do not count."""
    identities = [identify(dataset, scene) for scene in scenes]
    places = {scene.name: place for place, scene in enumerate(scenes)}
    copies = find_copies(identities, identities)
    pairs = {tuple(sorted(places[each.name] for each in pair)) for pair in copies}
    for original, scene in ((scenes[first], scenes[second]) for first, second in sorted(pairs)):
        if (scene.split == "test") == (original.split == "test") and scene.take_group != original.take_group:
            fix = exclusion(dataset, scene, f"repeats {original.name}")
            cause = f"It shows the same image as '{original.name}', so that counts twice."
            yield Finding(scene.name, COPY_CHECK, "warning", f"{cause} To keep one, run {fix}.")


def audit_dataset(dataset: Dataset) -> tuple[list[Finding], list[SceneAudit]]:
    """Run every check. Returns the findings and the measurements of each readable, included scene."""
    excluded = [scene for scene in dataset.manifest.scenes if scene.excluded is not None]
    findings = [Finding(scene.name, "excluded", "note", f"Excluded: {scene.excluded}") for scene in excluded]
    window = lightfield.default_window(dataset.grid) if dataset.scenes() else (1, 1)
    audit_scene = partial(_audit_scene, dataset, window=window)
    outcomes = run_each(audit_scene, dataset.scenes(), "Examining scenes", most=DECODING_THREADS)
    findings += [fault for each in outcomes if isinstance(each, list) for fault in each]
    examined = [each for each in outcomes if isinstance(each, SceneAudit)]
    invalid, misordered = validation_findings(dataset, [audit.scene for audit in examined], [])
    findings += invalid + misordered
    ratios = [audit.ratio for audit in examined if math.isfinite(audit.ratio)]
    mispaired = {finding.scene for finding in invalid if finding.check in ("pairing", "roles")}
    usual_ratio = median(ratios) if ratios else math.nan
    for audit in examined:
        found = _scene_findings(dataset, audit, usual_ratio)
        # What is measured between two different scenes means nothing.
        meaningless = ("movement", "exposure", "shift") if audit.scene.name in mispaired else ()
        findings += [finding for finding in found if finding.check not in meaningless]
    findings += _repeat_findings(dataset, [audit.scene for audit in examined])
    if dataset.manifest.published_as or l3f.has_published_split(dataset.manifest):
        # Scores on a public dataset are comparable only with all its scenes.
        for place, each in enumerate(findings):
            if each.severity != "error" and "`l3fbench exclude" in each.message:
                findings[place] = each._replace(message=without_advice(each.message))
    return findings, examined


def audit_field(name: str, views: StoredViews, brightness: Brightness) -> list[Finding]:
    """Check a single light field for wrong view order, unequal steps, dim views and clipping."""
    signature = signatures.signature_of(views)
    problems = list(photometry.view_problems(brightness, "light field"))
    problems += [*photometry.clipping_problems(brightness, "light field"), *step_problems(views, signature)]
    verdict = own_order(signature)
    if verdict.correction:
        options = " ".join(switches(verdict.correction))
        advice = f"Pass {options} to `depth` or `restore`, or to `orient` once it is in a dataset."
        problems.append(("view-axes", "error", f"{verdict.explanation} {advice}"))
    return [Finding(name, *problem) for problem in problems]
