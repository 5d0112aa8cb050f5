"""Fields with planted disparity, made with SciPy's Fourier shifts and none of the product's warping."""

import numpy as np
from scipy import linalg, ndimage


def texture(seed, size, contrast=0.15):
    noise = np.random.default_rng(seed).standard_normal((*size, 3))
    layers = sum(
        sigma * ndimage.gaussian_filter(noise, (sigma, sigma, 0.7), mode="wrap") for sigma in (0.8, 2, 6)
    )
    return np.clip(0.45 + contrast * layers / layers.std(), 0, 1)


def moved(image, y, x):
    spectrum = ndimage.fourier_shift(np.fft.fft2(image, axes=(0, 1)), (y, x, 0))
    return np.fft.ifft2(spectrum, axes=(0, 1)).real


def layered(grid, layers):
    """Views and true disparity of (colour, opacity, disparity) layers, listed from far to near."""
    size = layers[0][0].shape[:2]
    views, truth = np.zeros((*grid, *size, 3), np.float32), np.zeros(size, np.float32)
    for colour, opacity, disparity in layers:
        opacity = np.broadcast_to(opacity, size).astype(float)
        truth[opacity > 0.5] = disparity
        for row, column in np.ndindex(grid):
            shift = -disparity * (row - (grid[0] - 1) // 2), -disparity * (column - (grid[1] - 1) // 2)
            cover = ndimage.shift(opacity, shift, order=1, mode="grid-wrap")[..., None]
            views[row, column] += cover * (moved(colour, *shift) - views[row, column])
    return np.clip(views, 0, 1), truth


def plane(grid, size, disparity, seed=0):
    return layered(grid, [(texture(seed, size), 1, disparity)])[0]


def floor(grid, colour, slope, gloss=0.0):
    """Views and true disparity of a plane whose disparity is 0 in the middle row, and gains `slope` a row.

    Its brightness changes by up to `gloss` for each view step, smoothly over the image, as a sheen's does.
    """
    height = len(colour)
    y, x = np.indices(colour.shape[:2], float)
    views = np.zeros((*grid, *colour.shape), np.float32)
    for row, column in np.ndindex(grid):
        down, right = row - (grid[0] - 1) // 2, column - (grid[1] - 1) // 2
        seen = (y - height / 2) / (1 - slope * down)
        at = seen + height / 2, x + slope * seen * right
        planes = [ndimage.map_coordinates(each, at, mode="reflect") for each in colour.transpose(2, 0, 1)]
        views[row, column] = np.dstack(planes) + gloss * down * np.cos(at[1] / 15)[..., None]
    return views, np.float32(slope * (y - height / 2))


def fence(grid, size=(96, 128), far=-0.9, near=1.3, contrast=0.15):
    """Bars 8 px wide before a wall, most of which some views cannot see."""
    y, x = np.indices(size)
    bars = (x + y // 4) % 32 < 8
    return layered(grid, [(texture(1, size, contrast), 1, far), (texture(2, size) * 0.7, bars, near)])


def lenslet_noise(shape, sigma, seed=0):
    """Noise that correlates at 0.2 with the next pixel, 0.6 with the next view and 0.3 two views away."""
    noise = np.random.default_rng(seed).standard_normal(shape, np.float32)
    for axis in (0, 1):
        correlations = np.r_[1, 0.6, 0.3, 0.1, np.zeros(shape[axis])][: shape[axis]]
        mixing = linalg.cholesky(linalg.toeplitz(correlations), lower=True).astype(np.float32)
        noise = np.moveaxis(np.tensordot(mixing, noise, (1, axis)), 0, axis)
        noise = ndimage.convolve1d(noise, [0.102, 1, 0.102], axis=2 + axis, mode="wrap")
    return noise * np.float32(sigma / noise.std())


def blurred(views, sigma):
    return ndimage.gaussian_filter(views, (0, 0, sigma, sigma, 0))


def jittered(views):
    rng = np.random.default_rng(1)
    return np.array([[moved(view, *rng.normal(0, 0.5, 2)) for view in row] for row in views], np.float32)


def repeated(views):
    return np.broadcast_to(views[(len(views) - 1) // 2, (views.shape[1] - 1) // 2], views.shape)


def faded(views, contrast=0.02):
    return views.mean() + np.float32(contrast) * (views - views.mean())
