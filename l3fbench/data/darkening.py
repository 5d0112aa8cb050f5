"""Simulating a short exposure of a well-lit light field."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise, product

import numpy as np
from numpy.typing import NDArray

from l3fbench.errors import UsageError
from l3fbench.geometry.rigid import Rigid, warp_rigid
from l3fbench.lightfield import BT601_WEIGHTS, StoredViews, to_float, to_uint8
from l3fbench.threads import thread_count, threaded

# The 4D CNN paper (Proc. SPIE 11525, 115251H, 2020), section 3.
RETINEX_SCALES = (0.05, 0.15)
# Each thread holds two rows of views as floats.
_MOST_THREADS = 4

# (..., component, y, x) of unit variance. One component carries the luma, and two the chroma.
Noise = NDArray[np.float32]


@dataclass(frozen=True)
class SensorModel:
    """A reference value v in [0, 1] gives the signal s = gain * v ** gamma. The dark value is s plus noise of
    variance balance ** 2 * (shot * s + read ** 2), clipped and rounded to 8 bits. White is 1 throughout.

    Independent noise is shot * Poisson(s / shot) + Normal(0, read). Correlated noise is Gaussian, since
    decoding has mixed many photon counts into each value. At n pixels or views apart, a correlation is
    raised to the power n.
    """

    # Red, green and blue.
    gain: tuple[float, float, float]
    gamma: float = 1.0
    shot: float = 0.0
    read: float = 0.0
    # The noise's correlation with the next pixel, and with the same pixel of the next view. Each is given for
    # the luma and for the chroma, which decoders smooth more.
    spatial: tuple[float, float] = (0.0, 0.0)
    angular: tuple[float, float] = (0.0, 0.0)
    # Its correlation between any two of red, green and blue.
    colour: float = 0.0
    # White balance amplifies the noise of red, green and blue unequally.
    balance: tuple[float, float, float] = (1.0, 1.0, 1.0)
    # Whether captures are saved as PNG. JPEG adds independent noise of about 0.6 / 255, even at quality 100.
    lossless: bool = False

    def __post_init__(self) -> None:
        if not (all(-1 < each < 1 for each in (*self.spatial, *self.angular)) and -0.5 < self.colour < 1):
            raise UsageError("Noise correlations lie between -1 and 1, and that of colours above -0.5.")


def sensor_preset(exposure: float) -> SensorModel:
    """The model for 1/`exposure` of the reference's exposure time.

    At 20, 50 and 100, ordinarily lit scenes get the mean intensities of Table X in Lamba et al. 2021. Those
    fall in proportion to the exposure, hence no tone curve. The noise's correlations are those of real Lytro
    pairs, and its strength is set by the paper's Table III: see docs/validation.md.
    """
    if not 1 < exposure < math.inf:
        raise UsageError(
            f"The exposure is a ratio above 1, such as 100 for 1/100 of the time, not {exposure:g}."
        )
    return SensorModel(
        (1 / exposure,) * 3,
        shot=0.01 / 255,
        read=0.15 / 255,
        spatial=(0.3, 0.45),
        angular=(0.6, 0.95),
        colour=0.4,
        balance=(1.0, 0.8, 1.2),
    )


def retinex_model(rng: np.random.Generator) -> SensorModel:
    """A random noise-free darkening for one scene, as in the 4D CNN paper.

    An image is reflectance times illumination, so scaling the illumination scales the image.
    """
    scale = float(rng.uniform(*RETINEX_SCALES))
    return SensorModel((scale, scale, scale), lossless=True)


def _correlate(samples: Iterable[Noise], correlations: tuple[float, float]) -> None:
    """Make independent samples a first-order autoregression, in place. Their variance stays 1."""
    kept = np.repeat(np.array(correlations, np.float32), (1, 2)).reshape(3, 1, 1)
    fresh = np.sqrt(1 - kept**2)
    for previous, current in pairwise(samples):
        current *= fresh
        current += kept * previous


def _row_noise(shape: tuple[int, ...], model: SensorModel, rng: np.random.Generator) -> Noise:
    """Correlated noise for a row of views of `shape`, (view, ..., y, x, RGB)."""
    noise = rng.standard_normal((*shape[:-3], 3, *shape[-3:-1]), np.float32)
    for view, axis in product(noise, (-2, -1)):
        _correlate(np.moveaxis(view, axis, 0)[..., None], model.spatial)
    _correlate(noise, model.angular)
    return noise


def _colour_mixing(model: SensorModel) -> NDArray[np.float32]:
    """The (component, RGB) matrix that gives the model's covariance, with luma from component 0 alone."""
    covariance = np.outer(model.balance, model.balance) * np.where(np.eye(3), 1, model.colour)
    basis = np.array([BT601_WEIGHTS, (1, 0, 0), (0, 0, 1)])
    return np.linalg.solve(basis, np.linalg.cholesky(basis @ covariance @ basis.T)).T.astype(np.float32)


def _expose_view(
    view: StoredViews, model: SensorModel, rng: np.random.Generator, noise: Noise | None
) -> NDArray[np.uint8]:
    """Darken one view to uint8, with the given correlated `noise` or else independent noise from `rng`."""
    values = np.clip(to_float(view), 0, 1) ** np.float32(model.gamma) * np.array(model.gain, np.float32)
    if noise is not None:
        deviation = np.sqrt(values * np.float32(model.shot) + np.float32(model.read**2))
        return to_uint8(values + deviation * (np.moveaxis(noise, -3, -1) @ _colour_mixing(model)))
    balance = np.array(model.balance, np.float32)
    if model.shot:
        photon = np.float32(model.shot) * balance**2
        values = rng.poisson(values / photon).astype(np.float32) * photon
    if model.read:
        values += rng.standard_normal(values.shape, np.float32) * (np.float32(model.read) * balance)
    return to_uint8(values)


def darken(
    views: StoredViews, model: SensorModel, rng: np.random.Generator, motion: Rigid | None = None
) -> NDArray[np.uint8]:
    """Simulate the dark capture of (row, column, ..., y, x, RGB) views of any stored type. Returns uint8.

    `motion` is the misalignment for `align` to find. Only a few rows of views are held as floats at once, and
    the result does not depend on the number of threads.
    """
    dark = np.empty(views.shape, np.uint8)
    row_rngs = rng.spawn(len(views))
    noises: dict[int, Noise] = {}

    def draw_row(row: int) -> None:
        noises[row] = _row_noise(views.shape[1:], model, row_rngs[row])

    def darken_row(row: int) -> None:
        moved = views[row] if motion is None else warp_rigid(views[row], motion.inverse())
        for column, view in enumerate(moved):
            noise = noises[row][column] if noises else None
            dark[row, column] = _expose_view(view, model, row_rngs[row], noise)

    batch, correlated = thread_count(_MOST_THREADS), any((*model.spatial, *model.angular, model.colour))
    for first in range(0, len(views), batch):
        rows = range(len(views))[first : first + batch]
        if correlated:
            noises = {row: noise for row, noise in noises.items() if row == first - 1}
            list(threaded(draw_row, rows))
            for column in range(views.shape[1]):
                _correlate((noises[row][column] for row in sorted(noises)), model.angular)
        list(threaded(darken_row, rows))
    return dark


def random_motion(rng: np.random.Generator, shift: float, rotation: float = 0.0) -> Rigid:
    """A motion of up to `shift` pixels along each axis and `rotation` degrees, drawn uniformly."""
    tx, ty, theta_deg = rng.uniform(-1, 1, 3) * (shift, shift, rotation) + 0.0  # no negative zero
    return Rigid(round(float(tx), 4), round(float(ty), 4), round(float(theta_deg), 4))
