"""SIFT features (Lowe 2004), and the matches between two sets of them."""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from l3fbench.lightfield import Image, to_uint8


@dataclass(frozen=True)
class Features:
    # (n, 2) as x, y, and (n, 128).
    points: NDArray[np.float64]
    descriptors: NDArray[np.uint8]


def sift_features(plane: Image, most: int = 0) -> Features:
    """The `most` strongest features of a grey (y, x) image in [0, 1]; by default all."""
    # Without the precise upscale, OpenCV reports every keypoint a quarter of a pixel off.
    detector = cv2.SIFT.create(most, enable_precise_upscale=True)
    keypoints, descriptors = detector.detectAndCompute(to_uint8(plane), None)
    points = np.array([keypoint.pt for keypoint in keypoints]).reshape(-1, 2)
    # Descriptors hold whole numbers up to 255.
    return Features(points, np.array(descriptors if keypoints else [], np.uint8).reshape(-1, 128))


def _nearest(queries: NDArray[np.uint8], among: NDArray[np.uint8], norm: int) -> tuple[Any, Any]:
    """Return the index of each query's nearest descriptor, and the (n, 2) distances of the nearest two."""
    if norm == cv2.NORM_L1:
        distances, indices = cv2.batchDistance(queries, among, cv2.CV_32S, normType=norm, K=2)
        return indices[:, 0], distances
    # Five times as fast as OpenCV's L2, and exact: float32 holds the whole numbers that the product sums.
    rows, columns = queries.astype(np.float32), among.astype(np.float32)
    squared = rows @ (-2 * columns.T)
    squared += np.square(columns).sum(axis=1)
    nearest = np.arange(len(rows)), squared.argmin(axis=1)
    least, squared[nearest] = squared[nearest], np.inf
    return nearest[1], np.sqrt(np.stack([least, squared.min(axis=1)]) + np.square(rows).sum(axis=1)).T


def mutual_matches(
    first: NDArray[np.uint8], second: NDArray[np.uint8], ratio: float, norm: int
) -> list[tuple[int, int]]:
    """Return the index pairs of the descriptors that pass the cross-check and `second`'s ratio test."""
    if len(first) < 2 or len(second) == 0:
        return []
    nearest, distances = _nearest(second, first, norm)
    passed = np.flatnonzero(distances[:, 0] < ratio * distances[:, 1].astype(float))
    mutual = passed[_nearest(first[nearest[passed]], second, norm)[0] == passed] if len(passed) else passed
    return list(zip(nearest[mutual].tolist(), mutual.tolist(), strict=True))


def point_matches(first: Features, second: Features, ratio: float, norm: int) -> NDArray[np.float64]:
    """The `mutual_matches` as (n, 4) rows of x, y, x, y. A keypoint with two orientations counts once."""
    pairs = mutual_matches(first.descriptors, second.descriptors, ratio, norm)
    return np.unique(np.reshape([[*first.points[i], *second.points[j]] for i, j in pairs], (-1, 4)), axis=0)
