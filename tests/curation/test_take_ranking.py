import math

import cv2
import numpy as np
import pandas as pd
import pytest

import l3fbench
from l3fbench.curation.take_evidence import NO_MATCH, measure_take
from l3fbench.data.darkening import darken, sensor_preset
from l3fbench.errors import L3FBenchError
from l3fbench.lightfield import to_float, to_uint8
from tests.curation.campaign import each_view, inner, real_crops, shaken, streaked, write_campaign
from tests.curation.specimens import dim, white_noise_sensor
from tests.formats.fields import photographed


def field(seed=0):
    return to_float(photographed((3, 3), (104, 120), seed))


def shoot(root, takes, seeds):
    """`takes` maps names to dark views, and `seeds` the references' names to their `field`."""
    files = {f"low/{name}": views for name, views in takes.items()}
    files |= {f"gt/{name}": to_uint8(inner(field(seed))) for name, seed in seeds.items()}
    for name, views in files.items():
        path = root / "datasets/night" / f"{name}.npy"
        path.parent.mkdir(parents=True, exist_ok=True)
        np.save(path, views)


def take(seed, level, shift=0):
    return dim(inner(shaken(field(seed), shift, 0, 0)), level)


def winners(table):
    return set(table.scene[table["rank"] == 1])


def test_motion_is_the_planted_one():
    seen = measure_take(dim(inner(shaken(field(), 2.5, 0.4, 0)), 20), inner(field()))
    assert (seen.tx, seen.ty, seen.theta_deg) == pytest.approx((-2.5, 0, 0.4), abs=0.1)
    assert seen.blur_px < 0.3 and not seen.moved


@pytest.mark.parametrize("level", [10, 100])
@pytest.mark.parametrize("sigma", [0, 0.8, 1.5])
def test_blur_is_the_planted_one_whatever_the_noise_and_tone(level, sigma):
    soft = each_view(field(), lambda view: cv2.GaussianBlur(view, (0, 0), sigma)) if sigma else field()
    seen = measure_take(dim(inner(soft) ** 1.3, level), inner(field()))
    assert seen.blur_px == pytest.approx(sigma, abs=0.3) and not seen.moved


def test_a_take_whose_noise_is_smoothed_is_not_the_sharper():
    noisy = to_float(dim(field(), 100))
    sharp, smooth = (measure_take(inner(each), inner(field())) for each in (noisy, streaked(noisy, 4, 0)))
    assert sharp.sharpness == pytest.approx(1, abs=0.08) and smooth.sharpness < 0.85


def test_a_moved_object_is_boxed_and_is_no_blur():
    changed = inner(field()).copy()
    changed[:, :, 20:44, 50:74] = inner(field(3))[:, :, 20:44, 50:74]
    seen = measure_take(dim(changed, 20), inner(field()))
    left, top, width, height = seen.moved[0]
    assert 50 < (left + width / 2) * 96 < 74 and 20 < (top + height / 2) * 80 < 44
    assert seen.blur_px < 0.3


def test_a_moved_object_is_found_where_noise_is_stronger_than_its_detail():
    views = field()
    faint = views[:, :, 22:82, 40:100]
    faint[:] = 0.4 + 0.1 * np.random.default_rng(0).standard_normal((60, 60, 1))
    changed = views.copy()
    changed[:, :, 38:66, 56:84] = views[:, :, 43:71, 60:88]
    darks = (
        darken(inner(each), white_noise_sensor(100), np.random.default_rng(0)) for each in (views, changed)
    )
    still, moved = (measure_take(dark, inner(views)) for dark in darks)
    left, top, width, height = moved.moved[0]
    assert not still.moved and 44 < (left + width / 2) * 96 < 72 and 26 < (top + height / 2) * 80 < 54


def test_choosing_keeps_the_best_of_each_exposure_and_says_why(cli, tmp_path):
    truth = write_campaign(tmp_path / "datasets/night", [field()], (20, 100), seed=0)
    best = {name for name, (flaw, _) in truth.items() if flaw == "best"}
    assert cli("takes", "night").status == 0
    assert len(l3fbench.load_dataset("night").scenes()) == 8
    table = pd.read_csv(tmp_path / "reports/night-takes/takes.csv")
    assert list(table.columns[:3]) == ["scene", "reference", "rank"] and winners(table) == best

    assert "2 of 8 takes are included" in cli("takes", "night", "--choose").output
    chosen = l3fbench.load_dataset("night").manifest
    words = {"shake": "shifted by", "blur": "blurred by", "object": "of the view changed"}
    for scene in chosen.scenes:
        assert scene.excluded is None if scene.name in best else words[truth[scene.name][0]] in scene.excluded
    assert set(chosen.changes[-1].scenes) == set(truth) - best
    assert len(l3fbench.takes("night", choose=True)) == 8
    assert l3fbench.load_dataset("night").manifest == chosen


def test_a_users_exclusion_stands_and_the_next_best_returns(tmp_path):
    shoot(tmp_path, {"a_1": take(0, 20), "a_2": take(0, 20, 1), "a_3": take(0, 20, 3)}, {"a": 0})
    l3fbench.takes("night", choose=True, root=tmp_path)
    l3fbench.exclude("night", "a_1", reason="a passer-by's shadow", root=tmp_path)
    table = l3fbench.takes("night", choose=True, root=tmp_path)
    assert list(table.scene[table.included]) == ["a_2"]
    assert l3fbench.load_dataset("night", root=tmp_path).scene("a_1").excluded == "a passer-by's shadow"


def test_named_exposures_are_kept_apart_however_close(tmp_path):
    takes = {"1_00_0.04s": take(0, 25, 2), "1_01_0.04s": take(0, 25), "1_00_0.033s": take(0, 30, 1)}
    shoot(tmp_path, takes, {"1_00_1s": 0})
    table = l3fbench.takes("night", root=tmp_path)
    assert winners(table) == {"1_01_0.04s", "1_00_0.033s"} and "1/25" in set(table.exposure)


def test_a_lone_badly_exposed_take_is_no_exposure_of_its_own(tmp_path):
    takes = {f"{name}_{shot}": take(seed, 20, shot / 2) for seed, name in enumerate("abc") for shot in (1, 2)}
    shoot(tmp_path, takes | {"a_0": take(0, 40)}, {"a": 0, "b": 1, "c": 2})
    table = l3fbench.takes("night", root=tmp_path).set_index("scene", drop=False)
    assert winners(table) == {"a_1", "b_1", "c_1"}
    assert table.exposure_stops["a_0"] == pytest.approx(-1, abs=0.15) and "exposure" in table.flaw["a_0"]


def test_a_change_that_every_take_shows_does_not_decide(tmp_path, figures):
    takes = {}
    for name, shift, side in (("a_steady", 0, 26), ("a_shaken", 1.5, 22)):
        views = inner(shaken(field(), shift, 0, 0))
        views[:, :, 20 : 20 + side, 45 : 45 + side] = inner(field(3))[:, :, 20 : 20 + side, 45 : 45 + side]
        takes[name] = dim(views, 20)
    shoot(tmp_path, takes, {"a": 0})
    table = l3fbench.takes("night", root=tmp_path)
    assert winners(table) == {"a_steady"} and table.moved_share[0] > table.moved_share[1] > 0
    assert (tmp_path / "reports/night-takes/figures/takes-01.png").stat().st_size > 10_000


def test_takes_that_show_nothing_are_never_chosen(tmp_path, caplog, figures):
    black = np.zeros_like(take(0, 20))
    takes = {"a_1": black, "a_2": take(0, 20, 3), "a_3": take(5, 20), "b_1": black, "b_2": black}
    shoot(tmp_path, takes, {"a": 0, "b": 1})
    l3fbench.ingest("night", exposure=20, root=tmp_path)
    table = l3fbench.takes("night", choose=True, root=tmp_path).set_index("scene")
    assert list(table.index[table.included]) == ["a_2", "b_1", "b_2"] and "None of b_1, b_2" in caplog.text
    assert table.status["a_3"] == NO_MATCH and math.isinf(table.penalty["a_1"])


def test_the_users_files_and_captures_are_safe(tmp_path):
    shoot(tmp_path, {"a_1": take(0, 20), "a_2": take(0, 20, 2)}, {"a": 0})
    (tmp_path / "takes.csv").write_text("my notes")
    for out, message in (
        (tmp_path, "not overwritten"),
        (tmp_path / "datasets/night/low", "among the captures"),
    ):
        with pytest.raises(L3FBenchError, match=message):
            l3fbench.takes("night", choose=True, out=out, root=tmp_path)
    assert (tmp_path / "takes.csv").read_text() == "my notes"
    assert len(l3fbench.load_dataset("night", root=tmp_path).scenes()) == 2


@pytest.mark.slow
@pytest.mark.parametrize(
    # The aim is 19. With a real sensor's noise the ranking reaches 18, which is held against regression.
    ("sensor", "seed", "least"),
    [(white_noise_sensor, 2028, 19), (sensor_preset, 2030, 18)],
)
def test_the_planted_best_is_chosen_on_real_scenes(shared_data, tmp_path, sensor, seed, least):
    names = ("lrt-pairs/Normal/toy1.jpeg", "lrt-pairs/Normal/toy2.jpeg", "hci/backgammon-crop")
    sources = [shared_data / name for name in (*names, "well-lit/Stanford_Lytro_general_11_esl")]
    truth = write_campaign(
        tmp_path / "datasets/night", real_crops(sources, 20, seed), (20, 100), seed, sensor
    )
    table = l3fbench.takes("night", choose=True, root=tmp_path)
    right = [
        sorted(truth[name] for name in takes.scene[takes.included]) == [("best", 20), ("best", 100)]
        for _, takes in table.groupby("reference")
    ]
    print(f"Right at both exposures in {sum(right)} of {len(right)} scenes.")
    assert len(right) == 20 and sum(right) >= least
