"""The DCT of overlapping square patches of a plane, and its inverse."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy.fft import dct

from l3fbench.geometry.warping import ImageArray

# (patch column, x frequency, patch row, y frequency).
Coefficients = ImageArray


@dataclass(frozen=True)
class PatchTransform:
    """Patches of `side` px every `stride` px, which divides `side`. One axis is done at a time."""

    side: int
    stride: int
    # How far the patches are moved up and to the left, less than `stride`.
    shift: int = 0

    @cached_property
    def _basis(self) -> NDArray[np.float32]:
        return dct(np.eye(self.side, dtype=np.float32), axis=0, norm="ortho")

    def _pad(self, plane: ImageArray) -> ImageArray:
        rim = self.side - self.stride
        below, right = (rim + -(length + self.shift) % self.stride for length in plane.shape)
        return cv2.copyMakeBorder(plane, rim + self.shift, below, rim + self.shift, right, cv2.BORDER_REFLECT)

    def forward(self, plane: ImageArray) -> Coefficients:
        def down_columns(lines: ImageArray) -> ImageArray:
            windows = sliding_window_view(lines, self.side, axis=0)[:: self.stride]
            return (self._basis @ windows.swapaxes(1, 2)).reshape(-1, lines.shape[1])

        coefficients = down_columns(cv2.transpose(down_columns(self._pad(plane))))
        return coefficients.reshape(len(coefficients) // self.side, self.side, -1, self.side)

    def of_patches(self, plane: ImageArray, chosen: NDArray[np.bool_]) -> ImageArray:
        """Transform the patches in a (patch column, patch row) mask, to (patch, x frequency, y frequency)."""
        windows = sliding_window_view(self._pad(plane), (self.side,) * 2)[:: self.stride, :: self.stride]
        patches = windows.swapaxes(0, 1)[chosen]
        return (self._basis @ patches @ self._basis.T).swapaxes(1, 2)

    def inverse(self, coefficients: Coefficients, size: tuple[int, ...]) -> ImageArray:
        """Reconstruct a plane of `size` as the centre-weighted mean of the overlapping patches."""
        overlap = self.side // self.stride
        window = np.sin(np.pi * (np.arange(self.side, dtype=np.float32) + 0.5) / self.side)
        window = window.reshape(overlap, self.stride, 1)
        segments = self._basis.T.reshape(overlap, self.stride, self.side) * (window / window.sum(axis=0))
        # A strip of `stride` lines is the last segment of the first patch that covers it, and so on.
        synthesis = np.hstack(list(segments[::-1]))

        def down_columns(lines: ImageArray) -> ImageArray:
            windows = sliding_window_view(lines, overlap * self.side, axis=0)[:: self.side]
            return (synthesis @ windows.swapaxes(1, 2)).reshape(-1, lines.shape[1])

        lines = coefficients.reshape(len(coefficients) * self.side, -1)
        plane = down_columns(cv2.transpose(down_columns(lines)))[self.shift :, self.shift :]
        return plane[: size[0], : size[1]]

    def patch_means(self, plane: ImageArray) -> Coefficients:
        """Each patch's mean, shaped to broadcast against the coefficients."""
        means = cv2.blur(self._pad(plane), (self.side, self.side), anchor=(0, 0))
        last = 1 - self.side
        return means[: last : self.stride, : last : self.stride].T[:, None, :, None]
