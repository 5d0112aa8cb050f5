"""Every check of a dataset or of a single light field, and the statistics of each scene."""

import math
from dataclasses import dataclass
from statistics import median

import numpy as np
from numpy.typing import NDArray

from l3fbench import lightfield
from l3fbench.curation import photometry
from l3fbench.curation.findings import Finding, command, exclusion, without_advice
from l3fbench.curation.leakage import find_copies, identify
from l3fbench.curation.pairs import Region, changed_regions, pair_evidence
from l3fbench.curation.photometry import Brightness, Problem
from l3fbench.curation.signatures import POOLED_VIEWS, Signature, signature_of, stored_signature
from l3fbench.curation.validation import COPY_CHECK, attempt_each, validation_findings
from l3fbench.curation.view_order import own_order, step_problems, switches
from l3fbench.data import l3f
from l3fbench.data.dataset import Dataset
from l3fbench.data.manifest import Role, Scene
from l3fbench.errors import L3FBenchError
from l3fbench.geometry.similarity import Match, shrink
from l3fbench.lightfield import Image, StoredViews, central_views, centre_view, grey, to_float, to_uint8

_THUMBNAIL_SIDE = 240
_WELL_LIT_MEAN = 0.35

STATISTICS_NAME = "statistics.csv"

STATISTICS_VALUES = ("dark_mean", "dark_max", "reference_mean", "brightness_ratio", "noise_sigma")
STATISTICS_COLUMNS = ["dataset", "scene", "split", *STATISTICS_VALUES, "synthetic", "content_key"]

_NOTED_SHIFT_PIXELS = 2.0


@dataclass(frozen=True)
class SceneAudit:
    """The measurements of one scene."""

    scene: Scene
    dark: Brightness
    reference: Brightness | None
    noise_sigma: float
    # In a view's pixels. None unless the two captures show one scene.
    shift: Match | None
    changed: list[Region]
    amplification: float
    # Means of the central views: the amplified dark capture's, then the reference's if there is one.
    thumbnails: list[NDArray[np.uint8]]
    unequal_steps: list[Problem]

    @property
    def ratio(self) -> float:
        """The reference's mean over the dark capture's, or NaN."""
        if self.reference is None or self.dark.mean == 0:
            return float("nan")
        return self.reference.mean / self.dark.mean


@dataclass(frozen=True)
class _MeasuredCapture:
    brightness: Brightness
    signature: Signature
    centre: Image
    # The mean of the central views, in which a scene shows through the noise.
    pooled: Image
    # The mean of the views around the central one, if there are any.
    neighbours: Image | None
    unequal_steps: list[Problem]


def thumbnail_amplification(dark: Brightness, reference: Brightness | None = None) -> float:
    """The gain, at least 1, that brings a dark capture to its reference's mean or to a well-lit one."""
    target = reference.mean if reference else _WELL_LIT_MEAN
    return max(1.0, target / dark.mean) if dark.mean else 1.0


def thumbnail(view: Image, amplification: float = 1.0) -> NDArray[np.uint8]:
    return to_uint8(shrink(view, _THUMBNAIL_SIDE) * amplification)


def _measure_capture(dataset: Dataset, scene: Scene, role: Role, window: lightfield.Grid) -> _MeasuredCapture:
    views = dataset.views(scene, role)
    pooled, centre = central_views(views, POOLED_VIEWS), np.array(to_float(centre_view(views)))
    count = pooled.shape[0] * pooled.shape[1]
    total = sum((to_float(view) for row in pooled for view in row), np.zeros_like(centre))
    # In grey, since adjacent views share most of their chroma noise, which would pass for texture.
    neighbours = np.dstack([grey(total - centre) / (count - 1)] * 3) if count > 1 else None
    signature = stored_signature(dataset, scene, role, views)
    steps = step_problems(views, signature) if role == "reference" or not scene.reference else []
    brightness = photometry.measure_brightness(views, window)
    return _MeasuredCapture(brightness, signature, centre, total / count, neighbours, steps)


def audit_scene(dataset: Dataset, scene: Scene, window: lightfield.Grid) -> SceneAudit:
    """Measure a scene over its central `window` of views. Raises `L3FBenchError` if a file is unreadable."""
    dark = _measure_capture(dataset, scene, "dark", window)
    reference = _measure_capture(dataset, scene, "reference", window) if scene.reference else None
    shift, changed, sigma = None, [], photometry.noise_sigma(dark.centre, dark.neighbours)
    if reference:
        evidence = pair_evidence(dark.signature, reference.signature, scene.size)
        if evidence.holds:
            shift = evidence.found.in_view_pixels(dark.signature.mean, scene.size)
            changed = changed_regions(dark.signature, reference.signature, evidence.found)
            sigma = photometry.noise_sigma(*photometry.crop_to_overlap(dark.centre, reference.centre, shift))
    amplification = thumbnail_amplification(dark.brightness, reference.brightness if reference else None)
    beside = [thumbnail(reference.pooled)] if reference else []
    return SceneAudit(
        scene=scene,
        dark=dark.brightness,
        reference=reference.brightness if reference else None,
        noise_sigma=sigma,
        shift=shift,
        changed=changed,
        amplification=amplification,
        thumbnails=[thumbnail(dark.pooled, amplification), *beside],
        unequal_steps=(reference or dark).unequal_steps,
    )


def scene_statistics(audit: SceneAudit) -> dict[str, float]:
    """Return the scene's `STATISTICS_VALUES`, to six digits."""
    reference_mean = audit.reference.mean if audit.reference else math.nan
    measured = audit.dark.mean, audit.dark.maximum, reference_mean, audit.ratio, audit.noise_sigma
    return {name: float(f"{value:.6g}") for name, value in zip(STATISTICS_VALUES, measured, strict=True)}


def _file_findings(dataset: Dataset, scene: Scene) -> list[Finding]:
    findings = []
    for source in scene.files.values():
        try:
            dataset.verified_path(source)
        except (L3FBenchError, OSError) as error:
            changed = isinstance(error, L3FBenchError) and dataset.path(source).exists()
            findings.append(_file_finding(dataset, scene, "changed" if changed else "unreadable", error))
    return findings


def _file_finding(dataset: Dataset, scene: Scene, check: str, error: Exception) -> Finding:
    advice = f"To go on without it, run {exclusion(dataset, scene, f'file {check}')}."
    return Finding(scene.name, check, "error", f"{str(error).rstrip('.')}. {advice}")


def _pair_problems(audit: SceneAudit) -> list[Problem]:
    if not audit.changed:
        return []
    height, width = audit.scene.size
    boxes = "; ".join(
        f"x {box.left * width:.0f} to {(box.left + box.width) * width:.0f}, "
        f"y {box.top * height:.0f} to {(box.top + box.height) * height:.0f}"
        for box in audit.changed[:3]
    )
    return [("movement", "warning", f"Something moved, or its lighting changed, between the shots: {boxes}.")]


def _scene_findings(dataset: Dataset, audit: SceneAudit, usual_ratio: float) -> list[Finding]:
    scene, reference = audit.scene, audit.reference
    problems = photometry.clipping_problems(audit.dark, "dark capture")
    problems += _pair_problems(audit) + audit.unequal_steps
    in_dark = photometry.view_problems(audit.dark, "dark capture")
    in_reference = photometry.view_problems(reference, "reference") if reference else []
    # The camera's vignetting is in both captures, so report it once.
    reported = {check for check, _, _ in in_reference}
    problems += in_reference + [each for each in in_dark if each[0] not in reported]
    problems += photometry.clipping_problems(reference, "reference") if reference else []
    if audit.shift is not None and math.isfinite(audit.ratio):
        nominal = scene.exposure or dataset.manifest.exposure
        problems += photometry.exposure_problems(audit.ratio, nominal, usual_ratio)
    findings = []
    for check, severity, cause in problems:
        advice = f"To leave it out, run {exclusion(dataset, scene, check)}."
        findings.append(Finding(scene.name, check, severity, f"{cause} {advice}"))
    apart = 0 if audit.shift is None else math.hypot(audit.shift.dx, audit.shift.dy)
    if apart > _NOTED_SHIFT_PIXELS:
        message = f"The captures are about {apart:.0f} px apart. {command('align', dataset)} measures it."
        findings.append(Finding(scene.name, "shift", "note", message))
    return findings


def _repeat_findings(dataset: Dataset, scenes: list[Scene]) -> list[Finding]:
    """Warn of each scene that repeats an earlier one on its own side of the split. Takes do not count."""
    identities = [identify(dataset, scene) for scene in scenes]
    places = {scene.name: place for place, scene in enumerate(scenes)}
    copies = find_copies(identities, identities)
    pairs = {tuple(sorted(places[each.name] for each in pair)) for pair in copies}
    findings = []
    for original, scene in ((scenes[first], scenes[second]) for first, second in sorted(pairs)):
        if (scene.split == "test") == (original.split == "test") and scene.take_group != original.take_group:
            fix = exclusion(dataset, scene, f"repeats {original.name}")
            cause = f"It shows the same image as '{original.name}', so that counts twice."
            findings.append(Finding(scene.name, COPY_CHECK, "warning", f"{cause} To keep one, run {fix}."))
    return findings


def audit_dataset(dataset: Dataset) -> tuple[list[Finding], list[SceneAudit]]:
    """Run every check. Returns the findings and the measurements of each readable, included scene."""
    excluded = [scene for scene in dataset.manifest.scenes if scene.excluded is not None]
    findings = [Finding(scene.name, "excluded", "note", f"Excluded: {scene.excluded}") for scene in excluded]
    present, examined = [], []
    for scene in dataset.scenes():
        if faults := _file_findings(dataset, scene):
            findings += faults
        else:
            present.append(scene)
    window = lightfield.default_window(dataset.grid) if present else (1, 1)
    outcomes = attempt_each(lambda scene: audit_scene(dataset, scene, window), present, "Examining scenes")
    for scene, outcome in zip(present, outcomes, strict=True):
        if isinstance(outcome, L3FBenchError):
            findings.append(_file_finding(dataset, scene, "unreadable", outcome))
        else:
            examined.append(outcome)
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
    problems, signature = photometry.view_problems(brightness, "light field"), signature_of(views)
    problems += photometry.clipping_problems(brightness, "light field") + step_problems(views, signature)
    verdict = own_order(signature)
    if verdict.correction:
        options = " ".join(switches(verdict.correction))
        advice = f"Pass {options} to `depth` or `restore`, or to `orient` once it is in a dataset."
        problems.append(("view-axes", "error", f"{verdict.explanation} {advice}"))
    return [Finding(name, *problem) for problem in problems]
