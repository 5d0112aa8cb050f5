"""Checking that a dark capture shows the same scene as its reference, and finding what moved between them.

A user can confirm a pair that fails the check; the confirmation is logged in the manifest.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from l3fbench.curation.findings import Finding, command, exclusion
from l3fbench.curation.rounding import simulate_rounding
from l3fbench.curation.signatures import POOLED_VIEWS, Signature, signature_of, stored_signature
from l3fbench.curation.view_order import describe_fault, own_order, relative_order
from l3fbench.data.dataset import Dataset
from l3fbench.data.manifest import ROLES, Change, Manifest, Scene
from l3fbench.geometry.similarity import (
    Band,
    Gallery,
    Match,
    apply_shift,
    chance_score,
    contrast_weights,
    detail,
    gaussian_blur,
    similarity,
    structure,
)
from l3fbench.lightfield import Image, StoredViews, central_views
from l3fbench.progress import track
from l3fbench.storage.hashing import hash_values

# A pair must reach this fraction of the score that the dark capture's noise allows.
NEEDED_SHARE = 0.7
# Another reference is the true partner if it leads by this fraction, as for two shots from one tripod.
_BETTER_MATCH_MARGIN = 0.04

# Detail below this fraction of the brightness may be a well-lit capture's own noise.
_FAINT = 0.01
# Noise has at most this much contrast in the coarse band for each unit in the fine one.
_COARSE_NOISE = 0.6
# The most that noise exceeds its part that differs between views. On a Lytro's plain walls it is 11 to 19.
_SHARED_NOISE = 25
# The shares of the expected similarity, in the fine and the coarse band, below which two captures differ.
_FINE_SHARE, _COARSE_SHARE = 0.5, 0.8

# The smallest changed region that is reported, as a fraction of the view's area.
_MIN_REGION_AREA = 0.004
# The `detail` of the error of rounding to 8 bits, which in a nearly black capture all views share.
_ROUNDING_DETAIL = 0.09 / 255


def confirmation_action(scene: Scene) -> str:
    """The action that `confirm` logs. It includes the files' hashes, so it expires if either changes."""
    return f"confirm pair {hash_values([source.sha256 for source in scene.sources])[:16]}"


def confirmation(manifest: Manifest, scene: Scene) -> Change | None:
    """The log entry in which a user confirmed this pair, if there is one."""
    action = confirmation_action(scene)
    matching = (change for change in manifest.changes if change.action == action)
    return next((change for change in matching if scene.name in change.scenes), None)


@dataclass(frozen=True)
class PairEvidence:
    """A pair's best match, the score that it needs, and the highest score that its noise allows."""

    found: Match
    needed: float
    attainable: float

    @property
    def holds(self) -> bool:
        return self.found.score >= self.needed


def attainable_score(signature: Signature) -> float:
    """The similarity of a perfect match, given the noise: 1 for a clean image, 0 for a blank one."""
    weights = contrast_weights(signature.mean)
    total, noise = (
        float(np.sum((detail(each) * weights) ** 2)) for each in (signature.mean, signature.noise)
    )
    return math.sqrt(1 - noise / total) if total > noise else 0.0


def match_histogram(image: Image, model: Image) -> Image:
    """Match the histogram of `image` to that of `model` with a monotonic tone curve."""
    levels = np.linspace(0, 1, 33)
    return np.interp(image, np.quantile(image, levels), np.quantile(model, levels)).astype(np.float32)


def pair_evidence(dark: Signature, reference: Signature, size: tuple[int, int]) -> PairEvidence:
    """Compare a dark capture with a reference. `size` is a view's (height, width)."""
    attainable, seen = attainable_score(dark), structure(dark.mean)
    # Shadows that the dark capture lost to black must not count against it.
    candidates = [structure(reference.mean), structure(match_histogram(reference.mean, dark.mean))]
    if not candidates[0].any() and attainable < NEEDED_SHARE:
        return PairEvidence(Match(0.0), 0.0, attainable)  # both are blank, and so agree
    found = max((similarity(seen, candidate, size) for candidate in candidates), key=lambda each: each.score)
    return PairEvidence(found, max(chance_score(dark.mean), NEEDED_SHARE * attainable), attainable)


def nearest_reference(dark: StoredViews, reference: StoredViews) -> StoredViews:
    """Return `reference`, or its rounding to the few levels of `dark`, whichever is more like `dark`."""
    if (rounded := simulate_rounding(reference, dark)) is None:
        return reference
    seen, size = signature_of(dark), (dark.shape[2], dark.shape[3])
    return max(reference, rounded, key=lambda each: pair_evidence(seen, signature_of(each), size).found.score)


def _contrast(band: Image, thumbnail: Image) -> float:
    return float(band.std() / (thumbnail.mean() + 1e-9))


def _share_of(contrast: float, noise: float, total: float) -> float:
    """Return the similarity to expect from a signal of `contrast`, less its `noise`, within a `total`."""
    return min(1.0, math.sqrt(max(contrast**2 - noise**2, 0)) / (total + 1e-9))


def is_mismatch(dark: Signature, reference: Signature, size: tuple[int, int], own: PairEvidence) -> bool:
    """Whether either capture clearly shows something that the other lacks.

    A low similarity alone does not say so. A real sensor repeats much of its noise in every view, where it
    passes for detail, and on a plain wall that is all there is. So only the detail that the reference has is
    expected in the dark capture, and only the dark capture's coarse shapes in the reference.
    """
    if own.holds:
        return False
    thumbnails = dark.mean, reference.mean
    dark_fine, reference_fine = (_contrast(detail(each), each) for each in thumbnails)
    needed = max(chance_score(dark.mean), _FINE_SHARE) * _share_of(reference_fine, _FAINT, dark_fine)
    if own.found.score < needed:
        return True
    shapes = [detail(each, Band(3.0, 9.0)) for each in thumbnails]
    dark_coarse, reference_coarse = map(_contrast, shapes, thumbnails)
    noise = min(dark_fine, _SHARED_NOISE * _contrast(detail(dark.noise), dark.mean))
    expected = max(
        _share_of(reference_coarse, _FAINT, dark_coarse),
        _share_of(dark_coarse, max(_FAINT, _COARSE_NOISE * noise), dark_coarse),
    )
    return similarity(shapes[0], shapes[1], size).score < _COARSE_SHARE * expected


def _better_reference(
    scene: Scene, dark: Signature, own: PairEvidence, references: Gallery[Scene]
) -> tuple[float, Scene] | None:
    to_beat = max(own.needed, own.found.score + _BETTER_MATCH_MARGIN * own.attainable)
    if own.holds and to_beat > own.attainable:
        return None
    found = references.search(dark.mean, scene.size)
    better = [entry for entry in found if entry[0] > to_beat and entry[1].take_group != scene.take_group]
    return max(better, key=lambda entry: entry[0], default=None)


def _disagreement(dark: Signature, reference: Signature, found: Match) -> tuple[str, str] | None:
    """Return the failed check and its cause if a pair's roles or view orders differ, or else None."""
    if dark.mean.mean() > 1.25 * reference.mean.mean():
        return "roles", "The dark capture is brighter than its reference, so the two seem to be exchanged."
    correction = relative_order(dark, reference, found).correction
    if correction is None:
        return None
    sides = "dark capture", "reference"
    odd, other = sides[::-1] if own_order(reference).correction else sides
    return "view-axes", (
        f"Only the {odd} has {describe_fault(correction)}, so its views would be compared with the wrong "
        f"views of the {other}. Export that file again in the other's order."
    )


def _mispairing_message(
    dataset: Dataset, scene: Scene, own: PairEvidence, rival: tuple[float, Scene] | None, valid: set[str]
) -> str:
    path = dataset.path(scene.dark)
    leave_out = exclusion(dataset, scene, "dark and reference do not match")
    if rival is None:
        confirm = command("confirm", dataset, scene.name, reason="compared by eye")
        return (
            f"The dark capture {path.name} cannot be shown to match its reference (similarity "
            f"{own.found.score:.2f}, {own.needed:.2f} needed): one shows what the other lacks. It is another "
            f"scene, far shifted, or black. Leave it out with {leave_out} or, if you see that "
            f"they are a pair, run {confirm}."
        )
    score, partner = rival
    named_by_path = sum(each.dark.path == scene.dark.path for each in dataset.manifest.scenes) == 1
    can_take_it = partner.name not in valid and (partner.grid, partner.size) == (scene.grid, scene.size)
    give = command("pair", dataset, partner.name, options=("--dark", str(path)), reason="was mispaired")
    fix = give if named_by_path and can_take_it else leave_out
    return (
        f"The dark capture {path.name} matches the reference of '{partner.name}' (similarity {score:.2f}) "
        f"rather than its own ({own.found.score:.2f}). Run {fix}."
    )


def pairing_findings(dataset: Dataset, scenes: list[Scene], references: Gallery[Scene]) -> list[Finding]:
    """An error for each of `scenes` whose two captures cannot be compared, unless a user has confirmed it."""
    mispaired, problems, findings = [], {}, []
    for scene in track([scene for scene in scenes if scene.reference], "Checking pairs"):
        dark, reference = (stored_signature(dataset, scene, role) for role in ROLES)
        own = pair_evidence(dark, reference, scene.size)
        if not own.holds:
            views = (central_views(dataset.views(scene, role), POOLED_VIEWS).copy() for role in ROLES)
            reference = signature_of(nearest_reference(*views))
            own = pair_evidence(dark, reference, scene.size)
        rival = _better_reference(scene, dark, own, references)
        if rival or is_mismatch(dark, reference, scene.size, own):
            mispaired.append((scene, own, rival))
        elif disagreement := _disagreement(dark, reference, own.found):
            check, cause = disagreement
            leave_out = exclusion(dataset, scene, "dark and reference do not match")
            problems[scene.name] = check, f"{cause} Ingest again once that is fixed, or run {leave_out}."
        elif not own.holds:
            message = (
                "Nothing contradicts this pair, but it has too little detail above the noise to prove it "
                f"(similarity {own.found.score:.2f}, {own.needed:.2f} needed). It is scored."
            )
            findings.append(Finding(scene.name, "pairing", "note", message))
    # A partner that is not in `scenes` was not checked, and may well be the other half of a swap.
    valid = {scene.name for scene in scenes} - {scene.name for scene, _, _ in mispaired}
    for scene, own, rival in mispaired:
        problems[scene.name] = "pairing", _mispairing_message(dataset, scene, own, rival, valid)
    for scene in scenes:
        if scene.name in problems:
            check, message = problems[scene.name]
            if found := confirmation(dataset.manifest, scene):
                message = f"This check fails, but the pair was confirmed on {found.date}: {found.reason}"
            findings.append(Finding(scene.name, check, "note" if found else "error", message))
    return findings


class Region(NamedTuple):
    """A box in the reference, as fractions of the view's width and height."""

    left: float
    top: float
    width: float
    height: float


def changed_regions(dark: Signature, reference: Signature, found: Match) -> list[Region]:
    """Return the regions, largest first, where the two captures differ by more than noise explains."""
    seen = apply_shift(dark.mean, found)
    # A curve fitted to a noisy image would stretch the reference's flat parts.
    first, second = detail(seen), detail(match_histogram(reference.mean, gaussian_blur(seen, 0.8)))
    noise = gaussian_blur(detail(apply_shift(dark.noise, found)) ** 2, 5.0)
    energy = gaussian_blur(first**2 + second**2, 2.5)
    squared_difference = gaussian_blur((first - second) ** 2, 2.5)
    # `noise` lacks what the views share. Most of the image has not moved, so the usual difference has it all.
    usual = max(float(np.median(noise)), float(np.median(squared_difference)), _ROUNDING_DETAIL**2)
    mismatch = squared_difference - 3 * np.maximum(noise, usual)
    differs = (mismatch > 0.45 * energy) & (energy > 0.3 * energy.mean())
    # The shift brings unseen parts in at the edges.
    edge = 5 + int(np.ceil(max(abs(found.dx), abs(found.dy))))
    inner = np.pad(differs[edge:-edge, edge:-edge], edge).astype(np.uint8)
    boxes = cv2.connectedComponentsWithStats(inner)[2][1:]
    height, width = differs.shape
    return [
        Region(left / width, top / height, across / width, down / height)
        for left, top, across, down, area in sorted(boxes.tolist(), key=lambda box: -box[4])
        if area >= max(_MIN_REGION_AREA * differs.size, 30)
    ]
