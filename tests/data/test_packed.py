import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

from l3fbench.api.data import ingest, load_dataset
from l3fbench.data.index import dataset_names
from l3fbench.errors import L3FBenchError
from l3fbench.storage.workspace import Workspace
from tests.data.trees import is_rightly_paired
from tests.formats.fields import photographed, save, tiled


def pack(path, seeds, keys=("lowlf_noise", "lf")):
    references = np.stack([photographed((7, 7), (24, 32), seed) for seed in seeds], axis=-1)
    path.parent.mkdir(parents=True, exist_ok=True)
    arrays = dict(zip(keys, (references // 8, references), strict=True))
    savemat(path, arrays) if path.suffix == ".mat" else np.savez(path, **arrays)


@pytest.mark.parametrize(
    ("train", "test", "keys"),
    [
        ("train.mat", "test.mat", ("lowlf_noise", "lf")),
        ("trainData_18.mat", "L3F_Test_9.mat", ("LF_low", "LF")),
        ("train.npz", "val.npz", ("x", "gt")),
    ],
)
def test_one_file_for_each_split_is_a_dataset(tmp_path, train, test, keys):
    pack(tmp_path / "datasets/packed" / train, (0, 1), keys)
    pack(tmp_path / "datasets/packed" / test, (2, 3), keys)
    for dataset in (load_dataset("packed", root=tmp_path), *ingest("packed", root=tmp_path)):
        assert [scene.split for scene in dataset.scenes()] == ["train", "train", "test", "test"]
        assert dataset.grid == (7, 7) and is_rightly_paired(dataset)


def test_each_level_is_a_dataset_and_stays_with_its_files(tmp_path):
    for level in (20, 100):
        pack(tmp_path / f"datasets/L3F/train_1_{level}.mat", (0, 1))
        pack(tmp_path / f"datasets/L3F/test_1_{level}.mat", (2, 3))
    assert dataset_names(Workspace.at(tmp_path)) == ["L3F-20", "L3F-100"]
    load_dataset("L3F-20", root=tmp_path)
    (dataset,) = ingest("L3F-20", root=tmp_path)
    assert (dataset.manifest.exposure, dataset.manifest.published_as) == (20, None)
    assert all(scene.dark.path.endswith("_20.mat") for scene in dataset.scenes())


def test_arrays_whose_names_do_not_tell_need_keys(tmp_path):
    pack(tmp_path / "datasets/packed/test.mat", (0, 1), ("a", "b"))
    with pytest.raises(L3FBenchError, match="--key and --reference-key"):
        load_dataset("packed", root=tmp_path)
    assert is_rightly_paired(*ingest("packed", key="a", reference_key="b", root=tmp_path))


def test_the_dark_white_leaves_references_in_the_same_file_alone(tmp_path):
    pack(tmp_path / "datasets/packed/test.mat", (0, 1))
    (dataset,) = ingest("packed", dark_white=32, root=tmp_path)
    dark, reference = dataset.pair(dataset.scenes()[0])
    stored = photographed((7, 7), (24, 32))
    np.testing.assert_allclose(reference, stored / 255, atol=1e-6)
    np.testing.assert_allclose(dark, stored // 8 / 32, atol=1e-6)


@pytest.fixture(scope="module")
def full_and_copy(tmp_path_factory):
    root = tmp_path_factory.mktemp("full_and_copy")
    for seed, split in enumerate(("train", "test")):
        reference = photographed((15, 15), (32, 40), seed)
        dark = reference // 8 + np.random.default_rng(seed).integers(0, 3, reference.shape, np.uint8)
        save(root / f"datasets/full/{split}/gt/{split}.png", tiled(reference))
        save(root / f"datasets/full/{split}/low/{split}.png", tiled(dark))
        (root / "datasets/copy").mkdir(exist_ok=True)
        central = {"lf": reference[4:11, 4:11, ..., None], "lowlf_noise": dark[4:11, 4:11, ..., None]}
        savemat(root / f"datasets/copy/{split}.mat", central)
    return root


@pytest.mark.parametrize(
    ("protocol", "methods"),
    [*((name, "gain,lfmerge") for name in ("5x5", "msp", "pfinet", "single")), ("7x7", "gain")],
)
def test_a_central_copy_scores_as_the_full_dataset(full_and_copy, tmp_path, cli, protocol, methods):
    arguments = ("--methods", methods, "--metrics", "psnr,ssim", "--protocol", protocol, "--no-report")
    places = ("--root", full_and_copy, "--out", tmp_path / "out")
    finished = cli("run", "--datasets", "full,copy", "--jobs", 1, *places, *arguments)
    assert finished.status == 0, finished.output
    scores = pd.read_csv(tmp_path / "out/scores.csv")
    table = scores.pivot(index=["method", "metric"], columns="dataset", values="value")
    assert len(table) == 2 * len(methods.split(",")) and table["copy"].tolist() == table["full"].tolist()


def test_a_central_copy_is_refused_a_larger_protocol(full_and_copy, cli):
    refused = cli(
        "run", "--datasets", "copy", "--methods", "gain", "--protocol", "l3f", "--root", full_and_copy
    )
    assert "Use --protocol 5x5" in " ".join(refused.output.split())
