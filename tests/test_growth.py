"""Work and memory that must not grow with the number of scenes."""

import gc
import pickle
import weakref

import numpy as np
from matplotlib.figure import Figure

from l3fbench.benchmark.external.identity import pattern, resemblance
from l3fbench.data.generate import write_demo_datasets
from l3fbench.geometry import similarity
from l3fbench.reporting.figures.style import paper_style
from l3fbench.storage.workspace import Workspace


def thumbnails(count):
    noise = np.random.default_rng(0).random((count, 48, 48), np.float32)
    return [similarity.gaussian_blur(each, 2) for each in noise]


def test_a_gallery_compares_only_the_nearest_entries_in_full(monkeypatch):
    images, calls, compare = thumbnails(100), [], similarity.similarity
    gallery = similarity.Gallery(enumerate([np.zeros_like(images[0]), *images], -1))
    monkeypatch.setattr(similarity, "similarity", lambda *given: calls.append(1) or compare(*given))
    for number in (0, 63, 99):
        [(score, found)] = gallery.search(0.1 * images[number], (48, 48), least=0.7)
        assert found == number and score > 0.99
    assert len(calls) == 3


def test_one_dot_product_gives_the_resemblance_of_two_patterns():
    first, *others = thumbnails(20)
    for other in others:
        expected = similarity.similarity(similarity.sketch(first, 48), similarity.sketch(other, 48)).score
        assert np.isclose(resemblance(pattern(first), pattern(other)), abs(expected), atol=1e-6)


def test_a_drawn_figure_is_freed_at_once():
    with paper_style():
        figure = weakref.ref(Figure().add_subplot().figure)
    assert figure() is None and gc.isenabled()


def test_a_worker_unpacks_a_dataset_once_for_all_its_scenes(tmp_path):
    sizes = {"size": (16, 16), "grid": (1, 1), "train_scenes": 1, "test_scenes": 1}
    dataset, other, _ = write_demo_datasets(Workspace.at(tmp_path), **sizes)
    first, second, third = (pickle.loads(pickle.dumps(each)) for each in (dataset, dataset, other))
    assert first is second and first == dataset and third == other != dataset
