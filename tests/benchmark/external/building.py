"""Small datasets, and other programs' ways of saving, written without l3fbench's own writers."""

import cv2
import numpy as np

from l3fbench.benchmark.external.outputs import open_outputs
from l3fbench.benchmark.protocols import Protocol
from l3fbench.data.dataset import Dataset, source_hash
from l3fbench.data.manifest import Manifest, Scene, Source
from l3fbench.formats.options import DETECTED
from l3fbench.storage.cache import Cache


def make_dataset(folder, pairs, **changes_by_scene):
    """`pairs` maps a scene's name to its (dark, reference or None) views."""
    folder.mkdir(parents=True)
    cache = Cache(folder / "cache")

    def source(name, views):
        np.save(folder / name, views)
        return Source(path=name, sha256=source_hash(folder / name, cache))

    scenes = [
        Scene(
            name=name,
            grid=dark.shape[:2],
            size=dark.shape[2:4],
            dark=source(f"shot{number}.npy", dark),
            reference=None if reference is None else source(f"{name}.npy", reference),
            **{"split": "test", **changes_by_scene.get(name, {})},
        )
        for number, (name, (dark, reference)) in enumerate(pairs.items())
    ]
    return Dataset(folder, Manifest(name="pairs", scenes=scenes), cache)


def opened(folder, dataset, views=(5, 5), bounds=None, options=DETECTED, saved_by=None):
    return open_outputs(folder, dataset, Protocol("own", "", views, bounds=bounds), options, saved_by)


def checked(*arguments, **keywords):
    outputs = opened(*arguments, **keywords)
    outputs.check()
    return outputs


def save_arrays(folder, fields):
    folder.mkdir(exist_ok=True)
    for name, field in fields.items():
        np.save(folder / f"{name}.npy", field)
    return folder


def save_image(path, image):
    path.parent.mkdir(parents=True, exist_ok=True)
    assert cv2.imwrite(str(path), image[..., ::-1])


def each_view(change, views):
    return np.array([[change(view) for view in row] for row in views])


def shifted(view, x, y):
    motion = np.float32([[1, 0, x], [0, 1, y]])
    return cv2.warpAffine(view, motion, view.shape[1::-1], borderMode=cv2.BORDER_REFLECT)


def as_bytes(values):
    return np.rint(np.clip(values, 0, 255)).astype(np.uint8)


def poor_outputs(dark, reference, rng):
    """Honest but bad restorations of a uint8 pair, by name."""
    middle = (len(dark) - 1) // 2
    gained = as_bytes(dark * np.float32(reference.mean() / dark.mean()))
    return {
        "untouched": lambda: dark,
        "gain": lambda: gained,
        "smoothed gain": lambda: each_view(lambda view: cv2.GaussianBlur(view, (0, 0), 2), gained),
        "noisy": lambda: as_bytes(reference + 50 * rng.standard_normal(reference.shape, np.float32)),
        "blurred": lambda: each_view(lambda view: cv2.GaussianBlur(view, (0, 0), 5), reference),
        "washed out": lambda: as_bytes(255 * (reference / np.float32(255)) ** 0.3),
        "clipped": lambda: as_bytes(reference * np.float32(4)),
        "colour cast": lambda: as_bytes(reference * np.float32([0.4, 1, 1.8])),
        "grey": lambda: reference[..., [1, 1, 1]],
        "one view repeated": lambda: np.broadcast_to(reference[middle, middle], reference.shape),
        "views averaged": lambda: np.broadcast_to(as_bytes(reference.mean(axis=(0, 1))), reference.shape),
        "jittered": lambda: each_view(lambda view: shifted(view, *rng.normal(0, 1, 2)), reference),
        "shifted": lambda: each_view(lambda view: shifted(view, 1.4, -2.3), reference),
        "black": lambda: np.zeros_like(dark),
        "mere noise": lambda: rng.integers(0, 256, dark.shape, np.uint8),
    }
