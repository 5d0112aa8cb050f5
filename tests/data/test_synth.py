from dataclasses import replace

import numpy as np
import pytest

from l3fbench.api.synth import synth
from l3fbench.data.darkening import SensorModel, darken, sensor_preset
from l3fbench.formats.pfm import write_pfm
from l3fbench.formats.writing import write_field
from l3fbench.geometry.rigid import Rigid, warp_rigid
from tests.curation.specimens import lit, scene, white_noise_sensor, write_dataset


@pytest.fixture
def sources(tmp_path):
    folder = tmp_path / "well lit"
    write_field(folder / "caf\u00e9.npy", lit(0))
    write_field(folder / "gate", lit(1))
    write_pfm(folder / "gate/gt_disp_lowres.pfm", scene(1).disparity)
    return folder


def test_a_folder_of_sources_becomes_a_dataset_with_its_truth(cli, sources, tmp_path):
    options = ["--name", "dim", "--exposure", 20, "--test", "gate", "--views", "3x3"]
    assert cli("synth", sources, *options).status == 0
    dataset = synth(sources, name="dim", exposure=20, test="gate", views=(3, 3), root=tmp_path)
    assert (dataset.manifest.synthetic, dataset.manifest.demo, dataset.manifest.exposure) == (True, False, 20)
    assert [(each.name, each.split) for each in dataset.scenes()] == [
        ("caf\u00e9", "train"),
        ("gate", "test"),
    ]
    gate = dataset.scene("gate")
    assert np.allclose(dataset.field(gate, "reference"), lit(1)[1:4, 1:4], atol=0.002)
    assert np.array_equal(dataset.disparity(gate), scene(1).disparity)
    assert dataset.field(gate, "dark").mean() == pytest.approx(
        lit(1).mean() * gate.planted.darkening["gain"][0], 0.03
    )
    assert cli("audit", "dim").status == 0


def test_retinex_is_the_recorded_scale_and_motion_and_nothing_else(sources, tmp_path):
    dataset = synth(sources, name="r", model="retinex", shift=3, rotation=1, root=tmp_path)
    assert len({each.planted.darkening["gain"][0] for each in dataset.scenes()}) == 2
    for each in dataset.scenes():
        motion = Rigid(each.planted.tx, each.planted.ty, each.planted.theta_deg)
        expected = dataset.field(each, "reference") * each.planted.darkening["gain"][0]
        gap = np.abs(warp_rigid(dataset.field(each, "dark"), motion) - expected)
        assert motion != Rigid()
        assert gap[..., 6:-6, 6:-6, :].mean() < 0.3 / 255


def test_only_the_seed_and_the_scene_decide_its_noise(sources, tmp_path):
    def dark_hash(source, name, seed):
        return synth(source, name=name, seed=seed, views=(2, 2), root=tmp_path).scene("gate").dark.sha256

    assert dark_hash(sources, "a", 0) == dark_hash(sources / "gate", "b", 0) != dark_hash(sources, "c", 1)


def test_sixteen_bits_stay_in_the_reference(tmp_path):
    views = (lit(0)[:2, :3] * 65535).astype(np.uint16)
    write_field(tmp_path / "deep.png", views)
    dataset = synth(tmp_path / "deep.png", name="a", root=tmp_path)
    assert np.array_equal(dataset.views(dataset.scene("deep"), "reference"), views)


@pytest.mark.parametrize(
    ("image", "grids"),
    [
        (lambda number: lit(number)[:1, :1], [(1, 1)] * 4),
        (lambda number: lit(number)[:2, :3], [(2, 3)] * 4),
        (lambda number: lit(0)[number // 2, number % 2][None, None], [(2, 2)]),
    ],
    ids=["photographs", "mosaics", "views"],
)
def test_what_numbered_images_show_decides_whether_they_are_views(tmp_path, image, grids):
    for number in range(4):
        write_field(tmp_path / f"shots/{number}.png", image(number))
    assert [each.grid for each in synth(tmp_path / "shots", name="a", root=tmp_path).scenes()] == grids


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--model", "retinx"], "Did you mean 'retinex'"),
        (["--model", "retinex", "--exposure", 20], "for --model sensor"),
        (["--like", "x", "--exposure", 20], "leave out --exposure"),
        (["--test", "gates"], "Did you mean 'gate'"),
        (["--views", "7x7"], "fewer than --views 7x7"),
        (["--shift", -1], "0 or more"),
        (["--shift", 500], "out of its views"),
        (["missing.png"], "does not exist"),
        (["well lit/gate"], "same name"),
    ],
)
def test_a_wrong_call_leaves_nothing(cli, sources, tmp_path, options, words):
    finished = cli("synth", sources, "--name", "dim", *options)
    assert finished.status != 0
    assert words in finished.output
    assert not [path for path in tmp_path.glob("datasets/*") if path.is_dir()]


def test_another_dataset_is_never_replaced(cli, sources, tmp_path):
    cli("synth", sources, "--name", "dim", "--views", "1x1")
    before = (tmp_path / "datasets/dim/manifest.json").read_text()
    assert "already has dim" in cli("synth", sources, "--name", "dim", "--views", "1x1", "--seed", 1).output
    assert (tmp_path / "datasets/dim/manifest.json").read_text() == before


KNOWN = {
    "toned": SensorModel((0.10, 0.14, 0.08), gamma=1.4, shot=0.3 / 255, read=1.5 / 255),
    "darkest": white_noise_sensor(100),
    "correlated": replace(sensor_preset(20), shot=0.2 / 255, read=1 / 255, angular=(0.6, 0.85)),
}


def fitted_to(model, sources, root, grid=(3, 3)):
    """The first scene of a twin of JPEG pairs that `model` has darkened."""
    rng = np.random.default_rng(0)
    fields = [scene(seed, grid=grid, size=(128, 192)).views for seed in range(3)]
    pairs = {str(i): (darken(views, model, rng, Rigid(3.2, -1.1)), views) for i, views in enumerate(fields)}
    write_dataset(root, pairs | {"unseen": (lit(5) / 2, lit(5))}, train=list(pairs))
    return synth(sources, name="a", like="night", views=(1, 1), root=root).scene("gate")


@pytest.mark.parametrize("known", KNOWN)
def test_like_recovers_a_known_model_from_the_training_pairs(sources, tmp_path, known):
    model = KNOWN[known]
    twin = fitted_to(model, sources, tmp_path)
    fitted = twin.planted.darkening
    assert twin.dark.path.endswith(".jpg")
    assert fitted["gain"] == pytest.approx(model.gain, rel=0.06)
    assert fitted["gamma"] == pytest.approx(model.gamma, abs=0.06)
    assert fitted["shot"] == pytest.approx(model.shot, rel=0.15)
    assert fitted["read"] == pytest.approx(model.read, rel=0.15)
    for name in ("spatial", "angular", "colour", "balance"):
        assert fitted[name] == pytest.approx(getattr(model, name), abs=0.05)


@pytest.mark.parametrize(("grid", "angular"), [((1, 1), 0), ((1, 2), 0.6), ((2, 1), 0.6)])
def test_like_needs_only_two_views_for_the_angular_correlation(sources, tmp_path, grid, angular):
    fitted = fitted_to(KNOWN["correlated"], sources, tmp_path, grid).planted.darkening
    assert (fitted["spatial"][0], fitted["angular"][0]) == pytest.approx((0.3, angular), abs=0.08)


def test_the_twin_of_lossless_pairs_is_lossless(sources, tmp_path):
    synth(sources, name="r", model="retinex", test="gate", root=tmp_path)
    twin = synth(sources, name="a", like="r", views=(1, 1), root=tmp_path).scene("gate")
    assert twin.dark.path.endswith(".png")
    assert twin.planted.darkening["read"] < 0.1 / 255
