"""Each saved form gives exactly the protocol's views and pixels."""

import pickle

import h5py
import numpy as np
import pytest
from scipy.io import savemat

from l3fbench.data.manifest import Orientation
from l3fbench.errors import L3FBenchError, UsageError
from l3fbench.formats.options import ReadOptions
from tests.benchmark.external.building import checked, make_dataset, opened, save_arrays, save_image
from tests.formats.fields import interleaved, tiled

FIVE = np.s_[2:7, 2:7]
EVEN, TRIMMED = (0, 0, 64, 96), (0, 2, 64, 94)


def assert_reads(outputs, references, cut):
    in_worker = pickle.loads(pickle.dumps(outputs))
    for scene in outputs.dataset.scenes("test"):
        field = in_worker.field(scene)
        assert field.dtype == np.float32
        np.testing.assert_allclose(field, references[scene.name][cut] / 255, atol=1e-6)


def as_views(folder, views, prefix="view"):
    for row, column in np.ndindex(views.shape[:2]):
        save_image(folder / f"{prefix}_{row}_{column}.png", views[row, column])


def as_views_beside_copies(folder, views):
    as_views(folder, views, "pred")
    as_views(folder, 255 - views, "gt")


def as_hdf5_beside_copies(path, views):
    with h5py.File(f"{path}.h5", "w") as file:
        file["data"], file["label"], file["ours"] = (
            each.T / 255 for each in (views // 9, 255 - views, views)
        )


FORMS = {
    "tiled": lambda path, views: save_image(path.with_suffix(".png"), tiled(views)),
    "interleaved": lambda path, views: save_image(path.with_suffix(".png"), interleaved(views)),
    "16 bits": lambda path, views: save_image(path.with_suffix(".png"), tiled(views) * np.uint16(257)),
    "views": as_views,
    "views beside copies": as_views_beside_copies,
    "sequence": lambda path, views: np.save(path, views.reshape(-1, *views.shape[2:])),
    "msp": lambda path, views: np.save(path, views.astype(float)),
    "dcunet": lambda path, views: savemat(
        f"{path}.mat", {"lf": 255 - views, "lf_recons": views.transpose(0, 1, 4, 2, 3) / 255}
    ),
    "npz": lambda path, views: np.savez(path, lf=views.transpose(0, 1, 4, 2, 3)),
    "hdf5 beside copies": as_hdf5_beside_copies,
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_reads_the_same(tmp_path, one_scene, references, form):
    FORMS[form](tmp_path / "toy", references["toy"][FIVE])
    assert_reads(checked(tmp_path, one_scene), references, FIVE)


@pytest.mark.parametrize(
    ("views", "window"), [((8, 8), np.s_[1:9]), ((5, 5), np.s_[2:7]), ((1, 1), np.s_[4:5])]
)
def test_larger_outputs_are_cut_down(tmp_path, one_scene, references, views, window):
    save_image(tmp_path / "toy.png", tiled(references["toy"]))
    assert_reads(checked(tmp_path, one_scene, views, TRIMMED), references, np.s_[window, window, :64, 2:94])


def test_the_l3fnet_authors_files(tmp_path, dataset, references):
    for number, reference in enumerate(references.values(), 1):
        views = reference[1:, 1:, :64, :96].swapaxes(0, 1)
        save_image(tmp_path / f"{number}_IMG_PRED.png", tiled(views))
        save_image(tmp_path / f"{number}_IMG_GT.png", tiled(255 - views))
    assert_reads(checked(tmp_path, dataset, (8, 8), EVEN), references, np.s_[1:, 1:, :64, :96])
    assert_reads(opened(tmp_path, dataset, views=(5, 5), bounds=EVEN), references, np.s_[*FIVE, :64, :96])
    with pytest.raises(L3FBenchError, match="do not cover the protocol's central 5x5 views, rows 0 to 64"):
        checked(tmp_path, dataset)


def test_pfinets_files(tmp_path, dataset, references):
    cut = np.s_[*FIVE, :64, 2:94]
    for number, reference in enumerate(references.values()):
        save_image(tmp_path / f"{number}_IMG_PRED.png", tiled(reference[cut]))
    assert_reads(checked(tmp_path, dataset, bounds=TRIMMED), references, cut)
    with pytest.raises(L3FBenchError, match="views of 64x92 px, which do not cover"):
        checked(tmp_path, dataset, bounds=EVEN)


def test_a_size_that_only_pfinet_explains_asks_who_saved_it(tmp_path, one_scene, references):
    savemat(tmp_path / "toy.mat", {"LF": references["toy"][*FIVE, :, 2:-2] / 255})
    with pytest.raises(L3FBenchError, match="--saved-by pfinet"):
        checked(tmp_path, one_scene, bounds=TRIMMED)
    outputs = checked(tmp_path, one_scene, bounds=TRIMMED, saved_by="PFInet")
    assert_reads(outputs, references, np.s_[*FIVE, :64, 2:94])
    with pytest.raises(UsageError, match="Did you mean 'pfinet'"):
        checked(tmp_path, one_scene, saved_by="pfi-net")


def test_numbered_files_in_plain_order_are_told_how_to_be_read(tmp_path, one_scene, references):
    save_image(tmp_path / "1_IMG_PRED.png", tiled(references["toy"][FIVE]))
    with pytest.raises(L3FBenchError, match="--saved-by plain"):
        checked(tmp_path, one_scene)
    assert_reads(checked(tmp_path, one_scene, saved_by="plain"), references, FIVE)


@pytest.mark.parametrize("how", [{"saved_by": "l3fnet"}, {"options": ReadOptions(axes="vuhwc")}])
def test_transposed_outputs_can_be_declared(tmp_path, one_scene, references, how):
    save_image(tmp_path / "toy.png", tiled(references["toy"][FIVE].swapaxes(0, 1)))
    assert_reads(checked(tmp_path, one_scene, **how), references, FIVE)


def test_one_array_may_hold_every_scene(tmp_path, dataset, references):
    np.save(tmp_path / "all.npy", [reference[FIVE] for reference in references.values()])
    assert_reads(checked(tmp_path / "all.npy", dataset), references, FIVE)


def test_a_lone_scene_may_be_given_as_its_file_or_folder(tmp_path, one_scene, references):
    np.save(tmp_path / "anything.npy", references["toy"][FIVE])
    as_views(tmp_path / "toy", references["toy"][FIVE])
    for name in ("anything.npy", "toy"):
        assert_reads(checked(tmp_path / name, one_scene), references, FIVE)


def test_the_datasets_axis_correction_applies_to_outputs_too(tmp_path, pairs, references):
    stored = [views[::-1].swapaxes(0, 1) for views in pairs["toy"]]
    orientation = Orientation(transpose=True, flip_rows=True)
    dataset = make_dataset(tmp_path / "turned", {"toy": stored}, toy={"orientation": orientation})
    folder = save_arrays(tmp_path / "outputs", {"toy": stored[1][1:, 1:]})
    assert_reads(checked(folder, dataset), references, FIVE)
    # The flip moves the stored files' central 8x8 off the protocol's.
    with pytest.raises(L3FBenchError, match="do not cover"):
        checked(folder, dataset, (8, 8))


def test_the_key_follows_content_and_protocol_and_a_changed_file_is_checked_again(
    tmp_path, one_scene, references
):
    (scene,) = one_scene.scenes()
    outputs = checked(save_arrays(tmp_path, {"toy": references["toy"]}), one_scene)
    keys = [pickle.loads(pickle.dumps(outputs)).content_key(scene)]
    assert keys[0] == outputs.content_key(scene)
    for views, bounds, saved_by in [((3, 3), None, None), ((5, 5), EVEN, None), ((5, 5), None, "l3fnet")]:
        keys.append(opened(tmp_path, one_scene, views, bounds, saved_by=saved_by).content_key(scene))
    save_arrays(tmp_path, {"toy": references["toy"][::-1]})
    assert len({*keys, outputs.content_key(scene)}) == 5
    with pytest.raises(L3FBenchError, match="flipped"):
        outputs.check()
