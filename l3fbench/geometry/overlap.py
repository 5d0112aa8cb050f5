"""What two images have in common: an object, or their content after cropping, mirroring or turning."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from l3fbench.geometry.features import Features, point_matches, sift_features
from l3fbench.geometry.similarity import Match, detail, shrink, similarity, structure
from l3fbench.lightfield import Image, to_float, to_uint8

_MOST_FEATURES, _RATIO_TEST = 500, 0.8
# A small image is enlarged to this, because SIFT finds nothing near an image's border.
_LEAST_SIDE = 160
_COMPARED_SIDE, _LEAST_COMPARED_PIXELS = 128, 24 * 24
# The common part must be this share of the smaller image. Less is another framing of the same place.
_LEAST_COVERAGE = 0.75
# Only this many images, those with the most nearest features, are matched in full.
_SHORTLIST = 12
# Below this similarity the images differ by more than parallax, and a flow would only force a match.
_LEAST_BEFORE_FLOW = 0.45


def _coarse_detail(plane: Image) -> Image:
    return detail(plane)[::2, ::2].copy()


@dataclass(frozen=True, eq=False)
class FeatureImage:
    """A grey (y, x) image of any stored type, with its features computed on first use."""

    stored: NDArray[Any]
    # The long side of the image that it was shrunk from, if that is known.
    full_side: int | None = None

    @property
    def pixels(self) -> Image:
        return to_float(self.stored)

    @cached_property
    def features(self) -> Features:
        scale = max(1.0, _LEAST_SIDE / max(self.stored.shape))
        enlarged = cv2.resize(self.pixels, None, fx=scale, fy=scale, interpolation=cv2.INTER_CUBIC)
        found = sift_features(np.asarray(enlarged, np.float32), _MOST_FEATURES)
        return Features((found.points + 0.5) / scale - 0.5, found.descriptors)

    @cached_property
    def coarse_detail(self) -> Image:
        return _coarse_detail(self.pixels)

    @cached_property
    def mirrored(self) -> "FeatureImage":
        return FeatureImage(self.stored[:, ::-1])


@dataclass(frozen=True)
class Common:
    # The matching features that lie on one plane seen in both images.
    points: int
    # The `similarity` of the images where one covers the other; 0 if no affine map lays one on the other.
    score: float


def _follow_flow(first: Image, second: Image) -> Image:
    """Warp `first` onto `second` by their optical flow."""
    estimator = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    estimator.setFinestScale(0)
    flow = estimator.calc(to_uint8(second), to_uint8(first), np.zeros((*first.shape, 2), np.float32))
    y, x = np.indices(first.shape, np.float32) + flow.transpose(2, 0, 1)[::-1]
    return np.asarray(cv2.remap(first, x, y, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT), np.float32)


def _aligned_similarity(first: Image, second: Image, matrix: NDArray[np.float64]) -> float:
    """Warp `first` onto `second` by the affine `matrix`, and return their similarity at the coarser scale."""
    scale = float(np.sqrt(abs(np.linalg.det(matrix[:, :2]))))
    if not 0.1 < scale < 10:
        return 0.0
    if scale > 1:
        first, second, scale = second, first, 1 / scale
        matrix = np.asarray(cv2.invertAffineTransform(matrix), float)
    smooth = cv2.GaussianBlur(first, (0, 0), 0.5 / scale) if scale < 0.8 else first
    size = second.shape[::-1]
    warped = cv2.warpAffine(smooth, matrix, size, flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT)
    covered = cv2.warpAffine(np.ones(first.shape, np.uint8), matrix, size, flags=cv2.INTER_NEAREST)
    if covered.sum() < max(_LEAST_COVERAGE * min(second.size, first.size * scale**2), _LEAST_COMPARED_PIXELS):
        return 0.0
    left, top, width, height = cv2.boundingRect(covered)
    ours, theirs, inside = (
        shrink(np.asarray(each[top : top + height, left : left + width], np.float32), _COMPARED_SIDE)
        for each in (warped, second, covered)
    )
    # The filters of `structure` reach past the edge of the common part.
    weights = cv2.erode(inside, np.ones((7, 7), np.uint8))
    score = similarity(structure(ours) * weights, structure(theirs) * weights).score
    if score < _LEAST_BEFORE_FLOW or min(ours.shape) < 32:
        return score
    # Another view of a light field differs by its parallax, which no affine map undoes.
    followed = structure(_follow_flow(ours, theirs)) * weights
    return max(score, similarity(followed, structure(theirs) * weights).score)


def in_common(first: FeatureImage, second: FeatureImage) -> Common:
    """Return the matching points and the aligned similarity of `second` with `first` or its mirror image."""
    points, score = 0, 0.0
    for image in (first, first.mirrored):
        swapped = point_matches(second.features, image.features, _RATIO_TEST, cv2.NORM_L2)
        matches = np.unique(np.roll(swapped, 2, axis=1), axis=0)
        if len(matches) < 4:
            continue
        sources, targets = np.ascontiguousarray(matches[:, :2]), np.ascontiguousarray(matches[:, 2:])
        on_plane = cv2.findHomography(sources, targets, cv2.RANSAC, 2.5)[1]
        points = max(points, 0 if on_plane is None else int(on_plane.sum()))
        # A copy that was also stretched needs the full affine map, and so more matches to be certain of it.
        for estimate, least in ((cv2.estimateAffinePartial2D, 4), (cv2.estimateAffine2D, 8)):
            matrix, inliers = estimate(sources, targets, ransacReprojThreshold=1.5)
            if matrix is not None and inliers.sum() >= least:
                score = max(score, _aligned_similarity(image.pixels, second.pixels, matrix.astype(float)))
    return Common(points, score)


def crop_score(first: FeatureImage, second: FeatureImage) -> float:
    """How well the far smaller of two images matches a part of the other, pixel for pixel; 0 if neither is.

    Such a crop may have too few features to be found by them.
    """
    crop, whole = (first, second) if (first.full_side or 0) < (second.full_side or 0) else (second, first)
    if not crop.full_side or not whole.full_side or crop.full_side > 0.7 * whole.full_side:
        return 0.0
    scale = (max(whole.stored.shape) / whole.full_side) / (max(crop.stored.shape) / crop.full_side)
    height, width = np.rint(np.multiply(crop.stored.shape, scale)).astype(int)
    if min(height, width) < 24 or height > whole.stored.shape[0] or width > whole.stored.shape[1]:
        return 0.0
    small = np.asarray(cv2.resize(crop.pixels, (width, height), interpolation=cv2.INTER_AREA), np.float32)
    # The search is at half the size, for speed, and leaves out the rim, which the filter has bent.
    scores = cv2.matchTemplate(whole.coarse_detail, _coarse_detail(small)[2:-2, 2:-2], cv2.TM_CCOEFF_NORMED)
    _, best, _, (x, y) = cv2.minMaxLoc(scores)
    if best < 0.6:
        return 0.0
    found, middle = Match(0.0), (2 * (x - 2) + (width - 1) / 2, 2 * (y - 2) + (height - 1) / 2)
    for _ in range(2):  # the first match refines the place
        part = cv2.getRectSubPix(whole.pixels, (width, height), (middle[0] + found.dx, middle[1] + found.dy))
        found = similarity(structure(small), structure(np.asarray(part, np.float32)), (crop.full_side,) * 2)
    return found.score


def candidate_pairs(
    images: Sequence[FeatureImage], among: Sequence[FeatureImage]
) -> Iterator[tuple[int, int]]:
    """Indices into both of the pairs that may have something in common, in a number linear in `images`."""
    if len(among) <= _SHORTLIST:
        yield from product(range(len(images)), range(len(among)))
        return
    descriptors = [each.features.descriptors for each in among]
    owners = np.repeat(np.arange(len(among)), [len(each) for each in descriptors])
    if len(owners) < 8:
        return
    cv2.setRNGSeed(0)  # FLANN's trees are random
    trees = cv2.flann.Index(np.concatenate(descriptors, dtype=np.float32), {"algorithm": 1, "trees": 2})
    for index, image in enumerate(images):
        queries = np.vstack([image.features.descriptors, image.mirrored.features.descriptors])
        if not len(queries):
            continue
        neighbours, squared = trees.knnSearch(queries.astype(np.float32), 6, params={"checks": 64})
        # Several images may hold the same feature, so each is compared with a farther neighbour.
        distances = np.sqrt(squared).astype(float)
        voters, ranks = np.nonzero(distances[:, :-1] < _RATIO_TEST * distances[:, -1:])
        # A feature has one vote for an image, however many of its neighbours lie there.
        ballots = np.unique(np.column_stack([voters, owners[neighbours[voters, ranks].astype(int)]]), axis=0)
        votes = np.bincount(ballots[:, 1], minlength=len(among))
        shortlist = np.argsort(-votes, kind="stable")[:_SHORTLIST]
        yield from ((index, int(other)) for other in shortlist if votes[other] > 1)
