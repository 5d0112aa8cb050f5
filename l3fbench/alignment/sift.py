"""The feature matching of Lamba et al. 2021, section VIII-F."""

from dataclasses import replace

import cv2
import numpy as np

from l3fbench.alignment.estimate import MotionEstimate, estimate_from_matches, ransac_inliers
from l3fbench.geometry.features import point_matches, sift_features
from l3fbench.lightfield import Image

# By exposure ratio: L3F-20, L3F-50 and L3F-100.
PAPER_AMPLIFICATION = {20: 10.0, 50: 30.0, 100: 50.0}
RATIO_TEST = 0.7
# Any two matches fit some motion, and a few more can agree by chance.
LEAST_INLIERS = 5


def matching_amplification(dark: Image, reference: Image) -> float:
    """The factor that gives the dark view the reference's mean, or 1 if either is black."""
    dark_mean, reference_mean = float(dark.mean()), float(reference.mean())
    return reference_mean / dark_mean if min(dark_mean, reference_mean) > 0 else 1.0


def estimate_sift(dark: Image, reference: Image, amplification: float) -> MotionEstimate:
    """The motion between two grey (y, x) views in [0, 1]; `dark` is amplified linearly first."""
    size = dark.shape[0], dark.shape[1]
    first, second = sift_features(dark * np.float32(amplification)), sift_features(reference)
    matches = point_matches(first, second, RATIO_TEST, cv2.NORM_L1)
    inliers = ransac_inliers(matches, size)
    kept, rejected = matches[inliers], matches[~inliers]
    enough = len(kept) >= LEAST_INLIERS
    fit = estimate_from_matches(kept, size) if enough else MotionEstimate("too few matches")
    evidence = fit.evidence | {"amplification": amplification, "matches": len(matches), "inliers": len(kept)}
    return replace(fit, evidence=evidence, kept=kept.tolist(), rejected=rejected.tolist())
