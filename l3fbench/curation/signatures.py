"""A light field's signature: six thumbnails, enough to tell scenes apart and to see the parallax."""

import base64
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from l3fbench.data.dataset import Dataset
from l3fbench.data.manifest import Role, Scene
from l3fbench.geometry.similarity import gaussian_blur, shrink
from l3fbench.lightfield import Image, StoredViews, Window, central_views, grey, grid_of, to_float, to_uint8
from l3fbench.storage.hashing import code_version, hash_values

_LONG_SIDE = 128
# Large enough for SIFT to recognise an object, and at about 15 kB small enough to store with weights.
THUMBNAIL_SIDE = 320
# The side of the central grid of views that is averaged. The mean has a fifth of one view's noise.
POOLED_VIEWS = 5


class Signature(NamedTuple):
    """Grey (y, x) thumbnails of the central views."""

    mean: Image
    # The change per step down the grid, and per step right.
    down: Image
    right: Image
    # Noise as strong as that in `mean`, without the scene.
    noise: Image
    # `down` as it would be with the odd columns of views reversed, and `right` with the odd rows reversed.
    serpentine_down: Image
    serpentine_right: Image


def _alternating_signs(shape: tuple[int, ...]) -> NDArray[np.float32]:
    return (1 - 2 * (np.indices(shape).sum(axis=0) % 2)).astype(np.float32)


def signature_of(views: StoredViews) -> Signature:
    """The signature of (row, column, y, x, RGB) views."""
    pooled = central_views(views, POOLED_VIEWS)
    small = np.array([[shrink(grey(to_float(view)), _LONG_SIDE) for view in row] for row in pooled])
    mean = small.mean(axis=(0, 1))
    changes = []
    window = Window.clamped(grid_of(views), grid_of(pooled))
    row_signs = _alternating_signs((window.rows, 1, 1, 1)) * (-1) ** window.top
    column_signs = _alternating_signs((window.columns, 1, 1)) * (-1) ** window.left
    for signed, axis in ((small, 1), (small, 0), (small * column_signs, 1), (small * row_signs, 0)):
        line = signed.mean(axis=axis)
        steps = np.arange(len(line)) - (len(line) - 1) / 2
        change = np.tensordot(steps, line, 1) / max(steps @ steps, 0.5)
        # Vignetting changes a view's brightness, which is no motion.
        changes.append(change - mean * (np.vdot(change, mean) / (np.vdot(mean, mean) + 1e-20)))
    # A mean with alternating signs cancels the scene and keeps the noise.
    if grid_of(pooled) == (1, 1):
        view = grey(to_float(pooled[0, 0]))
        noise = shrink((view - gaussian_blur(view, 1.0)) * _alternating_signs(view.shape), _LONG_SIDE)
    else:
        noise = ((small - mean) * _alternating_signs(grid_of(pooled))[..., None, None]).mean(axis=(0, 1))
    return Signature(*np.array([mean, *changes[:2], noise, *changes[2:]], np.float32))


def capture_key(dataset: Dataset, scene: Scene, role: Role) -> str:
    return hash_values(dataset.content_key(scene, role), code_version())


def clearest_role(scene: Scene) -> Role:
    return "reference" if scene.reference else "dark"


def stored_signature(
    dataset: Dataset, scene: Scene, role: Role, views: StoredViews | None = None
) -> Signature:
    """The cached signature. On a miss it is computed from `views`, or else from the file."""

    def compute() -> NDArray[np.float32]:
        decoded = dataset.views(scene, role) if views is None else views
        if role == clearest_role(scene):
            stored_thumbnail(dataset, scene, decoded)  # while the file is decoded
        return np.array(signature_of(decoded))

    return Signature(*np.array(dataset.cache.array("signatures", capture_key(dataset, scene, role), compute)))


def clearest_signature(dataset: Dataset, scene: Scene) -> Signature:
    """The signature of the reference, or of the dark capture if there is none."""
    return stored_signature(dataset, scene, clearest_role(scene))


def encode_thumbnail(plane: Image, long_side: int = THUMBNAIL_SIDE) -> str:
    """A grey image, shrunk and brought to full brightness, as the text of a JPEG in base64."""
    small = shrink(plane, long_side)
    levelled = to_uint8(small / max(float(np.quantile(small, 0.99)), 1e-6))
    jpeg = cv2.imencode(".jpg", levelled, (cv2.IMWRITE_JPEG_QUALITY, 80))[1]
    return base64.b64encode(jpeg.tobytes()).decode()


def decode_thumbnail(text: str) -> Image:
    jpeg = np.frombuffer(base64.b64decode(text.partition(":")[0]), np.uint8)
    return to_float(np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_GRAYSCALE)))


def full_side(thumbnail: str) -> int | None:
    """The long side of the view that a `stored_thumbnail` shows, if its text ends with that."""
    return int(thumbnail.partition(":")[2] or 0) or None


def stored_thumbnail(dataset: Dataset, scene: Scene, views: StoredViews | None = None) -> str:
    """The cached thumbnail of the reference's central view, or else of the mean of the dark central views."""

    def compute() -> str:
        decoded = dataset.views(scene, clearest_role(scene)) if views is None else views
        pooled = central_views(decoded, 1 if scene.reference else POOLED_VIEWS)
        mean = np.mean([grey(to_float(view)) for row in pooled for view in row], axis=0)
        return f"{encode_thumbnail(mean)}:{max(scene.size)}"

    return str(dataset.cache.value("thumbnails", capture_key(dataset, scene, clearest_role(scene)), compute))
