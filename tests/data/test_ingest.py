from dataclasses import replace

import h5py
import numpy as np
import pytest
from scipy.io import savemat

from l3fbench.api.data import ingest
from l3fbench.data import inspection
from l3fbench.data.manifest import Change, Orientation
from l3fbench.errors import L3FBenchError
from l3fbench.formats.pfm import write_pfm
from l3fbench.lightfield import to_float
from l3fbench.speed.pipeline import loading_cases
from l3fbench.storage.records import write_record
from tests.data.trees import is_rightly_paired, save_l3f, save_pair, save_pairs
from tests.formats.fields import photographed, save, save_views, tiled


@pytest.fixture
def take(tmp_path):
    """Ingest tmp_path's low and gt as `x`."""

    def call(**options):
        places = {"dark": tmp_path / "low", "reference": tmp_path / "gt"}
        return ingest(name="x", root=tmp_path, **places | options)[0]

    return call


@pytest.mark.parametrize(
    ("darks", "references"),
    [
        (["b", "A", "c"], ["B", "a", "C"]),
        (["a_low", "a_m_low", "b_low"], ["a_gt", "a_m_gt", "b_gt"]),
        (["d1", "d2", "d3"], ["r7", "r8", "r9"]),
        (["8", "9", "10"], ["11", "12", "13"]),  # right as numbers
        (["10", "8", "9"], ["a", "b", "c"]),  # right as text
        (["IMG_2", "IMG_3", "IMG_4"], ["IMG_1", "IMG_2", "IMG_3"]),  # names meet by accident
        (["b", "c", "a typo"], ["b", "c", "d"]),  # names are right where they meet
    ],
)
def test_pairs(tmp_path, take, darks, references):
    save_pairs(tmp_path, darks, references)
    for clutter in (".DS_Store", "._a.png", "Thumbs.db", "README.txt"):
        (tmp_path / "low" / clutter).write_text("x")
    dataset = take()
    assert {scene.name for scene in dataset.scenes("test")} == set(references)
    assert is_rightly_paired(dataset)


def test_a_file_missing_on_each_side_does_not_shift_the_pairs(tmp_path, take):
    save_pairs(tmp_path, ["1", "2", "3", "4"])
    (tmp_path / "low/1.png").unlink()
    (tmp_path / "gt/4.png").unlink()
    with pytest.raises(L3FBenchError, match=r"(?s)Cannot tell.*4\.png.*1\.png"):
        take()


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (
            lambda low: save_pair(low / "c.png", None, 9),
            r"(?s)3 scenes.*holds 2.*without a matching name: c\.png",
        ),
        (lambda low: save_pair(low / "a.jpg", None, 0), r"a\.jpg and a\.png"),
        (lambda low: save_pair(low / "b.png", None, 1, size=(30, 40)), r"b\.png has 3x3 views of 30x40"),
        (lambda low: save(low / "b.png", np.zeros((97, 120, 3), np.uint8)), r"b\.png is 97x120"),
        (lambda low: (low / "b.png").write_bytes((low / "b.png").read_bytes()[:900]), r"b\.png is truncated"),
        (lambda low: save_pair(None, low.parent / "gt/b.png", 1, (5, 5)), r"b\.png looks tiled, with 5x5"),
        (lambda low: [file.rename(file.with_suffix(".lfr")) for file in list(low.iterdir())], "raw Lytro"),
    ],
)
def test_bad_input_is_named_and_leaves_no_dataset(tmp_path, take, spoil, message):
    spoil(save_pairs(tmp_path, ["a", "b"]) / "low")
    with pytest.raises(L3FBenchError, match=message):
        take()
    assert not (tmp_path / "datasets").exists()


def test_a_blank_scene_takes_the_layout_of_the_others(tmp_path, take):
    save_pairs(tmp_path, ["b"])
    for role in ("low", "gt"):
        save(tmp_path / role / "a.png", np.zeros((96, 120, 3), np.uint8))
    assert take().scene("a").grid == (3, 3)


def test_ingesting_again_keeps_the_users_decisions(tmp_path, take):
    save_pairs(tmp_path, ["a", "b", "c"])
    first = take(test=["c"], exposure=30)
    a, b, c = first.manifest.scenes
    curated = (
        a.model_copy(update={"excluded": "wind"}),
        b.model_copy(update={"split": "test", "orientation": Orientation(transpose=True)}),
        c,
    )
    decision = Change(date="2026-01-01", action="exclude", scenes=("a",), reason="wind")
    manifest = first.manifest.model_copy(update={"scenes": curated, "changes": (decision,)})
    write_record(first.folder / "manifest.json", manifest)
    assert take(test=["c"]).manifest == take().manifest == manifest

    save_pairs(tmp_path, ["d"], seed=7)
    save_pair(tmp_path / "low/a.png", None, 8)
    (again,) = ingest("x", root=tmp_path)
    assert again.scene("a").excluded == "wind" and again.scene("b") == curated[1]
    assert (again.scene("d").split, again.manifest.exposure) == ("train", 30)
    assert [change.reason for change in again.manifest.changes] == ["wind", "files added", "files changed"]
    assert [scene.name for scene in take(test=["d"]).scenes("test")] == ["b", "d"]

    other = save_pairs(tmp_path / "other", ["z"], seed=9)
    with pytest.raises(L3FBenchError, match="would be lost"):
        take(dark=other / "low", reference=other / "gt")


def test_ingesting_again_keeps_an_exchange_of_dark_files(tmp_path, take):
    save_pairs(tmp_path, ["a", "b"])
    first = take()
    a, b = first.manifest.scenes
    exchanged = (a.model_copy(update={"dark": b.dark}), b.model_copy(update={"dark": a.dark}))
    write_record(first.folder / "manifest.json", first.manifest.model_copy(update={"scenes": exchanged}))
    save_pairs(tmp_path, ["c"], seed=5)
    assert take().manifest.scenes[:2] == exchanged


def test_an_interrupted_ingest_continues_where_it_stopped(tmp_path, take, monkeypatch):
    save_pairs(tmp_path, ["a", "b"])
    read_unscaled, read = inspection.read_unscaled, []

    def interrupted_once(path, options):
        read.append(path.relative_to(tmp_path).as_posix())
        if read[-1] == "low/b.png" and read.count("low/b.png") == 1:
            raise KeyboardInterrupt
        return read_unscaled(path, options)

    monkeypatch.setattr(inspection, "read_unscaled", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        take()
    assert not (tmp_path / "datasets").exists()
    assert is_rightly_paired(take())
    assert sorted(read) == ["gt/a.png", "gt/b.png", "low/a.png", "low/b.png", "low/b.png"]


def test_hci_scenes_bring_their_disparity(tmp_path, take):
    views = photographed((3, 3))
    save_views(tmp_path / "gt/boxes", views, lambda r, c, n: f"input_Cam{n:03}.png")
    write_pfm(tmp_path / "gt/boxes/gt_disp_lowres.pfm", np.ones((48, 64), np.float32))
    (tmp_path / "low").mkdir()
    np.save(tmp_path / "low/boxes.npy", views // 8)
    for dataset in (take(), take(dark=tmp_path / "gt/boxes", reference=None)):
        assert dataset.disparity(dataset.scene("boxes")).mean() == 1


def test_views_are_not_mistaken_for_scenes(tmp_path, take):
    save_views(tmp_path / "low", photographed((3, 3), (97, 127)), lambda r, c, n: f"{r}_{c}.png")
    with pytest.raises(L3FBenchError, match="--layout views"):
        take(reference=None)
    assert [scene.grid for scene in take(reference=None, layout="views").scenes()] == [(3, 3)]
    assert len(take(reference=None, layout="single").scenes()) == 9


def test_dcunets_file_of_many_scenes(tmp_path, take):
    scenes = np.stack([photographed((3, 3), seed=seed) for seed in range(3)], axis=-1)
    # Too dim to show its range by itself.
    savemat(tmp_path / "all.mat", {"lf": scenes.astype(np.float32), "lowlf_noise": scenes / np.float32(50)})
    dataset = take(dark=tmp_path / "all.mat", reference=tmp_path / "all.mat", test=["all-2"])
    (scene,) = dataset.scenes("test")
    np.testing.assert_array_equal(dataset.field(scene, "reference"), to_float(scenes[..., 2]))
    np.testing.assert_allclose(dataset.field(scene, "dark") * 50, to_float(scenes[..., 2]), atol=1e-6)
    assert len({scene.dark.sha256 for scene in dataset.scenes()}) == 3


def test_pfinets_files_that_hold_both_sides(tmp_path, take):
    (tmp_path / "h5").mkdir()
    for seed in range(2):
        field = to_float(photographed((5, 5), seed=seed))
        with h5py.File(tmp_path / f"h5/{seed}.h5", "w") as file:
            file["data"], file["label"] = field.T / 8, field.T
    assert is_rightly_paired(take(dark=tmp_path / "h5", reference=tmp_path / "h5"))


def test_sides_that_disagree_on_white_are_refused(tmp_path, take):
    views = photographed((3, 3)).astype(np.float32)
    np.save(tmp_path / "gt.npy", views)
    np.save(tmp_path / "low.npy", views / 200)
    with pytest.raises(L3FBenchError, match="--white"):
        take(dark=tmp_path / "low.npy", reference=tmp_path / "gt.npy")


def test_command_ingests_a_tree_and_leaves_it_alone(cli, tmp_path):
    tree = save_l3f(tmp_path / "downloads/L3F-dataset")
    before = sorted(tree.rglob("*"))
    assert cli("ingest", tree).status == 0
    assert sorted(path.parent.name for path in tmp_path.glob("datasets/*/manifest.json")) == [
        "L3F-100",
        "L3F-20",
        "L3F-50",
    ]
    assert sorted(tree.rglob("*")) == before


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("", "Give either"),
        ("--dark low", "--name"),
        ("--name x --dark low --reference low", "are both"),
        ("--name x --dark low --test toy_1", "Did you mean 'toy1'"),
        ("--name x --dark low --exposure 0.01", "times darker"),
    ],
)
def test_wrong_calls(cli, tmp_path, call, message):
    save(tmp_path / "low/toy1.png", tiled(photographed((3, 3))))
    finished = cli("ingest", *call.split())
    assert finished.status == 2 and message in finished.output


def test_real_pairs(shared_data, tmp_path):
    (lrt,) = ingest(shared_data / "lrt-pairs", test=["toy1", "toy2"], root=tmp_path)
    assert [scene.name for scene in lrt.scenes("train")] == ["book1", "book2"]
    assert {(scene.dark.options.layout, scene.grid) for scene in lrt.scenes()} == {("interleaved", (7, 7))}
    (lol,) = ingest(shared_data / "lol", root=tmp_path)
    assert (len(lol.scenes("test")), lol.grid) == (10, (1, 1))


def test_the_loader_gives_what_the_bare_decodes_hold():
    cases = loading_cases(quick=True)
    assert [case.difference(case.plain(), case.ours()) for case in cases] == [0, 0]


def test_a_manifest_that_read_x_as_the_row_keeps_its_views(tmp_path, take):
    views = photographed((2, 3), (32, 40))
    for role, stored in (("low", views // 8), ("gt", views)):
        save_views(tmp_path / role / "a", stored, lambda r, c, n: f"x{c}_y{r}.png")
    dataset = take()
    (scene,) = dataset.scenes()
    np.testing.assert_array_equal(dataset.views(scene, "reference"), views)
    unswapped = {"options": replace(scene.dark.options, axes=None)}
    released = scene.model_copy(
        update={
            "grid": (3, 2),
            "orientation": Orientation(transpose=True),
            "dark": scene.dark.model_copy(update=unswapped),
            "reference": scene.reference.model_copy(update=unswapped),
        }
    )
    np.testing.assert_array_equal(dataset.views(released, "reference"), views)
    write_record(
        dataset.folder / "manifest.json", dataset.manifest.model_copy(update={"scenes": (released,)})
    )
    again = take()
    np.testing.assert_array_equal(again.views(again.scenes()[0], "reference"), views)


@pytest.mark.parametrize("name", ["a,b", " a", "a\nb"])
def test_a_name_that_datasets_could_not_select_is_refused(tmp_path, cli, name):
    folder = save_pairs(tmp_path / "datasets/good", ["a"])
    save_pairs(tmp_path / "datasets/x,y", ["a"])
    for arguments in (
        ("ingest", "good", "--name", name),
        ("ingest", "x,y"),
        ("synth", folder / "gt", "--name", name),
        ("align", "good", "--export", name),
    ):
        finished = cli(*arguments)
        assert finished.status == 2 and "cannot be named" in " ".join(finished.output.split())
