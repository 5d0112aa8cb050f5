import cv2
import numpy as np
import pandas as pd
import pytest

from l3fbench.api.data import ingest, load_dataset, read
from l3fbench.errors import L3FBenchError
from l3fbench.formats.options import UndecidedError
from tests.formats.fields import photographed, tiled

FIELDS = [photographed((3, 3), (32, 40), seed) / np.float32(255) for seed in range(2)]


def store(path, field):
    path.parent.mkdir(parents=True, exist_ok=True)
    if field.dtype.kind == "f":
        np.save(path.with_suffix(".npy"), field)
    else:
        cv2.imwrite(str(path.with_suffix(".png")), tiled(field)[..., ::-1])


def quantised(field, white):
    return np.rint(field * white).astype(np.uint8 if white == 255 else np.uint16)


def dataset_of(root, darks, references=(), name="d"):
    for role, fields in (("low", darks), ("gt", references)):
        for number, field in enumerate(fields):
            store(root / "datasets" / name / role / f"s{number}", field)
    return name


def fields_of(dataset, role):
    return np.array([dataset.field(scene, role) for scene in dataset.scenes()])


@pytest.mark.parametrize("white", [1023, 4095, 16383])
@pytest.mark.parametrize("exposed", [1, 0.6])
def test_references_of_fewer_bits_need_their_white(tmp_path, white, exposed):
    lit = [field * exposed for field in FIELDS]
    dataset_of(tmp_path, [quantised(f / 8, white) for f in lit], [quantised(f, white) for f in lit])
    with pytest.raises(UndecidedError, match=f"--white {white} .*--white 65535"):
        load_dataset("d", root=tmp_path)
    (dataset,) = ingest("d", white=white, root=tmp_path)
    np.testing.assert_allclose(fields_of(dataset, "reference"), lit, atol=1 / white)
    np.testing.assert_allclose(fields_of(dataset, "dark") * 8, lit, atol=8 / white)
    (dataset,) = ingest("d", white=65535, root=tmp_path)
    np.testing.assert_allclose(fields_of(dataset, "reference") * 65535 / white, lit, atol=1 / white)


def test_ten_bits_score_as_eight(tmp_path, cli):
    darks = [quantised(field / 8, 255) / 255 for field in FIELDS]
    for name, white in (("eight", 255), ("ten", 1023)):
        dataset_of(
            tmp_path, [quantised(f, white) for f in darks], [quantised(f, white) for f in FIELDS], name
        )
    asked = cli("run", "--methods", "gain", "--datasets", "ten")
    assert asked.status == 2 and "--white 1023" in " ".join(asked.output.split())
    assert cli("ingest", "ten", "--white", 1023).status == 0
    arguments = ("--methods", "gain", "--set", "gain.gain=6", "--metrics", "psnr", "--no-report")
    assert cli("run", "--datasets", "eight,ten", "--jobs", 1, *arguments).status == 0
    scores = pd.read_csv(tmp_path / "reports/results/scores.csv").groupby("dataset")["value"].mean()
    assert scores["ten"] == pytest.approx(scores["eight"], abs=0.1)


@pytest.mark.parametrize("references", [65535, 255, None])
@pytest.mark.parametrize("exposure", [20, 100, 1000])
def test_really_dark_16_bit_captures_read_once_their_white_is_certain(tmp_path, references, exposure):
    darks = [quantised(field / exposure, 65535) for field in FIELDS]
    dataset_of(tmp_path, darks, [quantised(field, references) for field in FIELDS if references])
    if (references, exposure) != (65535, 20):
        with pytest.raises(UndecidedError, match="--dark-white" if references else "--white"):
            load_dataset("d", root=tmp_path)
        ingest("d", white=65535, root=tmp_path)
    np.testing.assert_allclose(fields_of(load_dataset("d", root=tmp_path), "dark") * 65535, darks, atol=0.01)
    np.testing.assert_allclose(read(tmp_path / "datasets/d/low/s0.png") * 65535, darks[0], atol=0.01)


@pytest.mark.parametrize(
    ("dark_white", "white", "given"),
    [(4095, 255, None), (4095, 65535, None), (1, 4095, 4095), (65535, 1023, 1023)],
)
def test_each_side_has_its_own_white(tmp_path, dark_white, white, given):
    darks = [field / 8 if dark_white == 1 else quantised(field / 8, dark_white) for field in FIELDS]
    dataset_of(tmp_path, darks, [quantised(field, white) for field in FIELDS])
    with pytest.raises(UndecidedError, match="--dark-white"):
        ingest("d", white=given, root=tmp_path)
    ingest("d", white=given, dark_white=dark_white, root=tmp_path)
    (dataset,) = ingest("d", root=tmp_path)
    np.testing.assert_allclose(fields_of(dataset, "dark") * 8, FIELDS, atol=2e-3)
    np.testing.assert_allclose(fields_of(dataset, "reference"), FIELDS, atol=1e-3)


def test_white_leaves_8_bit_files_beside_deeper_ones_alone(tmp_path):
    dataset_of(tmp_path, [quantised(f / 8, 255) for f in FIELDS], [quantised(f, 4095) for f in FIELDS])
    with pytest.raises(L3FBenchError, match="far above a white of 1023"):
        ingest("d", white=1023, root=tmp_path)
    (dataset,) = ingest("d", white=4095, root=tmp_path)
    np.testing.assert_allclose(fields_of(dataset, "dark") * 8, FIELDS, atol=0.02)


@pytest.mark.parametrize(
    ("darks", "references"),
    [
        ([FIELDS[0] * 40.5, FIELDS[1] * 1.7], []),
        ([np.rint(FIELDS[0] * 200), np.rint(FIELDS[1] * 400)], []),
        ([quantised(FIELDS[0] * 2, 1023).clip(0, 1023), quantised(FIELDS[1] / 4, 1023)], []),
        ([f / 640 for f in FIELDS], [f / 64 for f in FIELDS]),
        ([quantised(f, 99) for f in FIELDS], [quantised(FIELDS[0], 65535), quantised(FIELDS[1], 1023)]),
    ],
)
def test_a_doubtful_white_is_asked_for(tmp_path, darks, references):
    with pytest.raises(UndecidedError, match="--white"):
        load_dataset(dataset_of(tmp_path, darks, references), root=tmp_path)


@pytest.mark.parametrize("dim", [FIELDS[1] * 5.5, np.rint(FIELDS[1])])
def test_a_capture_that_shows_no_white_takes_the_others(tmp_path, dim):
    darks = [FIELDS[0] * 40.5, dim]
    dataset = load_dataset(dataset_of(tmp_path, darks), root=tmp_path)
    np.testing.assert_allclose(fields_of(dataset, "dark") * 255, darks, atol=1e-4)


@pytest.mark.parametrize(
    ("output", "options", "message"),
    [
        (lambda field: np.maximum(field, 0.26) * 2 - 1, (), "from -0.48 to"),
        (lambda field: np.maximum(field, 0.4) * 2 - 1, ("--white", 1), "[-1, 1]"),
        (lambda field: quantised(field, 1023), (), "--white 1023"),
        (lambda field: field * 1.1 - 0.06, (), None),
    ],
)
def test_score_names_a_wrong_range_and_clips_overshoot(tmp_path, cli, output, options, message):
    dataset_of(tmp_path, [quantised(FIELDS[0] / 8, 255)], [quantised(FIELDS[0], 255)])
    store(tmp_path / "out/s0", output(FIELDS[0]))
    finished = cli(
        "score", "out", "--dataset", "d", "--method", "m", "--metrics", "psnr", "--no-report", *options
    )
    assert (finished.status == 0) == (message is None), finished.output
    assert message is None or message in " ".join(finished.output.split())
