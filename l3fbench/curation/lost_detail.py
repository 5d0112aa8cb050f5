"""Finding where an aligned take lacks its reference's detail, even where noise is the stronger.

`pairs.changed_regions` needs a difference that is stronger than the noise. This is a matched filter instead:
it asks only whether the reference's own pattern is present, and adds up the evidence of every view.
"""

import numpy as np
import scipy

from l3fbench.alignment.dense import Planes
from l3fbench.curation.pairs import Region
from l3fbench.geometry.similarity import Band, detail, gaussian_blur
from l3fbench.lightfield import Image

# Gaussians, in pixels, over which the evidence is added up.
_WINDOWS = (4.0, 8.0)
# In standard deviations of the noise: what a region's peak must reach, and where the region ends.
_PEAK, _EDGE = 4.5, 3.0
# A tone curve or a slight misalignment takes less than this share of the contrast.
_LOST_SHARE = 0.5


def _band(planes: Planes, sigma: float) -> Planes:
    return np.array([detail(plane, Band(sigma, sigma + 3)) for plane in planes])


def _local_product(first: Planes, second: Planes, window: float) -> Image:
    return gaussian_blur(np.einsum("vyx,vyx->yx", first, second), window)


def lost_regions(darks: Planes, references: Planes, blur: float) -> list[Region]:
    """Return where grey (view, y, x) `darks` lack the detail of their aligned and tone-matched `references`.

    `blur` is the take's blur in pixels.
    """
    # Only detail that survives the blur, in whichever direction, is looked for.
    sigma = max(0.6, 2 * blur)
    seen, expected = _band(darks, sigma), _band(references, float(np.hypot(sigma, blur)))
    expected *= np.vdot(seen, expected) / (np.vdot(expected, expected) + 1e-30)
    missing = expected - seen
    # Noise grows with brightness.
    scaled = missing / np.sqrt(_local_product(missing, missing, _WINDOWS[-1]) + 1e-30)
    scores = []
    for window in _WINDOWS:
        energy = _local_product(expected, expected, window) + 1e-30
        # Mirrored, the noise keeps its correlation between pixels and views but cannot follow the scene.
        own, *chance = (
            _local_product(np.flip(scaled, axes), expected, window) / np.sqrt(energy)
            for axes in ((), (1,), (2,), (1, 2))
        )
        lost = _local_product(missing, expected, window) > _LOST_SHARE * energy
        scores.append(lost * own / (np.std(chance) + 1e-30))
    # At the view's edges a window holds less evidence than it seems to.
    edge = int(_WINDOWS[-1])
    score = np.pad(np.max(scores, axis=0)[edge:-edge, edge:-edge], edge)
    # A pixel's evidence comes from the window around it.
    reached = scipy.ndimage.binary_dilation(score > _EDGE, iterations=int(_WINDOWS[0]))
    labels, (height, width) = scipy.ndimage.label(reached)[0], score.shape
    return [
        Region(x.start / width, y.start / height, (x.stop - x.start) / width, (y.stop - y.start) / height)
        for y, x in scipy.ndimage.find_objects(labels)
        if score[y, x].max() > _PEAK
    ]
