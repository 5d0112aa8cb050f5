from concurrent.futures import ThreadPoolExecutor
from itertools import product

import numpy as np
import pytest

from l3fbench.api.curation import exclude, orient
from l3fbench.curation.view_order import ORIENTATIONS, compose_orientations
from l3fbench.data.manifest import MANIFEST_NAME
from l3fbench.storage.records import write_record
from tests.curation.specimens import lit, reloaded, scene, write_dataset


@pytest.fixture
def night(tmp_path):
    small = [lit(seed)[:2, :2, :16, :16] for seed in range(3)]
    return write_dataset(
        tmp_path, {name: (views / 5, views) for name, views in zip("abc", small, strict=True)}
    )


def test_decisions_are_honoured_and_logged_once(cli, night):
    cli("exclude", "night", "a", "b", "--reason", "blurred")
    cli("include", "night", "b", "--reason", "sharp after all")
    for _ in range(2):
        assert cli("split", "night", "train", "c", "--reason", "too few").status == 0
    dataset = reloaded(night)
    assert [(each.name, each.split) for each in dataset.scenes()] == [("b", "test"), ("c", "train")]
    assert dataset.scene("a").excluded == "blurred"
    assert [(each.action, each.scenes, each.reason) for each in dataset.manifest.changes] == [
        ("exclude", ("a", "b"), "blurred"),
        ("include", ("b",), "sharp after all"),
        ("split train", ("c",), "too few"),
    ]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["exclude", "night", "a"], "--reason"),
        (["exclude", "night", "a", "--reason", " "], "--reason is empty"),
        (["exclude", "night", "a", "bb", "--reason", "x"], "Did you mean 'b'"),
        (["split", "night", "training", "a", "--reason", "x"], "Did you mean 'train'"),
        (["pair", "night", "a", "--dark", "other.png", "--reason", "x"], "dark capture of one scene"),
    ],
)
def test_a_wrong_call_changes_nothing(cli, night, arguments, words):
    finished = cli(*arguments)
    assert finished.status == 2
    assert words in finished.output
    assert reloaded(night).manifest == night.manifest


def test_simultaneous_decisions_are_all_kept(night, tmp_path):
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda name: exclude("night", name, reason="x", root=tmp_path), "abc"))
    assert len(reloaded(night).manifest.changes) == 3
    assert not reloaded(night).scenes()


def test_published_scores_need_the_published_test_scenes(night, tmp_path):
    write_record(night.folder / MANIFEST_NAME, night.manifest.model_copy(update={"published_as": "L3F-100"}))
    assert exclude("night", "a", reason="x", root=tmp_path).manifest.published_as is None


@pytest.mark.parametrize(
    ("grid", "stored", "switches", "kept"),
    [
        ((5, 5), np.s_[::-1], {"flip_rows": True}, True),
        ((5, 5), np.s_[::-1], {"flip_columns": True}, False),
        ((5, 5), np.s_[:], {"flip_rows": True, "flip_columns": True}, False),
        ((5, 5), np.s_[:], {"transpose": True}, False),
        ((4, 4), np.s_[::-1], {"flip_rows": True}, False),
    ],
)
def test_true_disparity_is_kept_only_where_it_still_holds(tmp_path, grid, stored, switches, kept):
    truth = scene(0, grid=grid)
    views = truth.views[stored]
    write_dataset(tmp_path, {"a": (views / 5, views)}, disparities={"a": truth.disparity})
    dataset = orient("night", reason="x", root=tmp_path, **switches)
    assert (dataset.scene("a").disparity is not None) == kept


def test_composed_orientations_act_in_turn():
    views = np.arange(6).reshape(2, 3)
    for first, then in product(ORIENTATIONS, repeat=2):
        assert np.array_equal(
            compose_orientations(first, then, views.shape[:2]).apply(views), then.apply(first.apply(views))
        )
