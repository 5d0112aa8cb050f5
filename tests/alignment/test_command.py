import numpy as np
import pandas as pd
import pytest

from l3fbench.alignment.estimate import MotionEstimate
from l3fbench.alignment.scenes import scene_motions
from l3fbench.alignment.table import central_rows, mean_motions, read_alignment
from l3fbench.alignment.views import ScenePair
from l3fbench.api.alignment import align, align_accuracy
from l3fbench.data.dataset import Dataset
from l3fbench.data.manifest import Orientation
from l3fbench.data.synth import store_disparity, store_views
from l3fbench.errors import L3FBenchError
from l3fbench.formats.images import write_image
from l3fbench.geometry.rigid import Rigid
from l3fbench.lightfield import to_uint8
from l3fbench.reporting.figures.alignment import alignment_figure
from l3fbench.storage.workspace import Workspace
from tests.alignment.pairs import PHOTO, as_views, change_scenes, make_dataset, shot

LRT_LAYOUT = ("--layout", "interleaved", "--grid", "7x7")
MOTIONS = {"left": (-2.4, 0.6, 0.3), "black": None, "right": (1.2, -0.8, 0.0)}
POINTS = (
    "scene,dark_x,dark_y,reference_x,reference_y\nleft,10,10,15,9\nleft,110,20,115,19\nleft,60,80,65,79\n"
)
INSISTING = POINTS.replace("_y\n", "_y,insist\n").replace(",9\n", ",9,Yes\n")


def motion_of(table, scene, estimator):
    rows = table[(table["scene"] == scene) & (table["estimator"] == estimator)]
    return tuple(rows[["tx", "ty", "theta_deg"]].to_numpy()[0])


def test_align_prints_and_writes_everything(cli, tmp_path):
    make_dataset(tmp_path, MOTIONS, train=["left"])
    done = cli("align", "datasets/pairs")
    assert done.status == 0
    assert "2 of 3" in done.output
    assert "too few matches" in done.output
    assert "synthetic" not in done.output
    folder = tmp_path / "reports/pairs-align"
    assert (
        (folder / "alignment.csv")
        .read_text()
        .startswith("dataset,scene,estimator,row,column,tx,ty,theta_deg,status,")
    )
    for name in (
        "figures/alignment.pdf",
        "figures/alignment.png",
        "matches/pairs/black.png",
        "inspect-pairs.html",
    ):
        assert (folder / name).stat().st_size > 1000
    table = read_alignment(folder / "alignment.csv")
    assert list(table["scene"].unique()) == ["black", "right", "left"]
    assert motion_of(table, "left", "dense") == pytest.approx(MOTIONS["left"], abs=0.02)
    assert motion_of(table, "left", "sift") == pytest.approx(MOTIONS["left"], abs=0.2)
    assert np.isnan([motion_of(table, "black", name) for name in ("sift", "dense")]).all()
    means = mean_motions(table).set_index("estimator").loc["dense"]
    assert (means["tx"], means["abs_tx"]) == pytest.approx((-0.6, 1.8), abs=0.02)

    lines = {line.get_label(): line for line in alignment_figure(7, table).axes[0].lines}
    assert lines["Dense"].get_ydata().tolist() == pytest.approx([1.2, 2.4], abs=0.02)
    assert np.rint(lines["Dense: no valid result"].get_xdata()).tolist() == [1]


def test_synthetic_single_images_say_so_and_show_the_truth(cli, tmp_path):
    make_dataset(tmp_path, {"=a $b_ \\x": (1.234, -0.5, 0.0)}, grid=(1, 1), planted=True)
    output = cli("align", "pairs", "--views", "all").output
    assert "pairs (synthetic)" in output
    assert "1.234" in output
    table = read_alignment(tmp_path / "reports/pairs-align/alignment.csv")
    assert table.set_index("estimator").loc["dense", "error_px"] < 0.05
    assert "synthetic" in alignment_figure(7, table).axes[0].get_title()


def test_without_references_there_is_nothing_to_align_against(cli, tmp_path):
    change_scenes(make_dataset(tmp_path, {"night": (0, 0, 0)}), reference=None)
    done = cli("align", "pairs")
    assert done.status == 1
    assert "nothing to align against" in done.output
    assert not (tmp_path / "reports").exists()


@pytest.mark.usefixtures("no_figures")
class TestWorkflow:
    def test_all_views_are_the_central_nine_and_each_has_its_own_motion(self, tmp_path, monkeypatch):
        monkeypatch.setattr("cv2.getNumThreads", lambda: 2)
        size, grid = (48, 64), (2, 15)
        dataset = make_dataset(tmp_path, {"a": (0, 0, 0)}, grid=grid, size=size)
        dark = np.hstack([as_views(shot(PHOTO, size, 0.05 * column) / 2, (2, 1)) for column in range(15)])
        change_scenes(dataset, dark=store_views(dataset.folder / "fan.png", to_uint8(dark), dataset.folder))
        table = align("pairs", views="all", root=tmp_path)
        dense = table[table["estimator"] == "dense"]
        assert list(zip(dense["row"], dense["column"], strict=True)) == [
            (row, column) for row in (0, 1) for column in range(3, 12)
        ]
        np.testing.assert_allclose(dense["tx"], 0.05 * dense["column"].astype(float), atol=0.015)
        pd.testing.assert_frame_equal(
            central_rows(table).reset_index(drop=True), align("pairs", root=tmp_path)
        )

    def test_l3f_gets_the_papers_amplification_and_other_data_its_own(self, tmp_path):
        for name, expected in (("L3F-50", 30), ("mine", 8)):
            make_dataset(tmp_path, {"a": (0, 0, 0)}, name=name, grid=(1, 1))
            table = align(name, out=tmp_path / "both", root=tmp_path)
            assert table["amplification"].max() == pytest.approx(expected, rel=0.02)
        assert set(read_alignment(tmp_path / "both/alignment.csv")["dataset"]) == {"L3F-50", "mine"}

    def test_insisted_points_are_flagged_kept_and_trusted_until_the_scene_changes(self, tmp_path):
        dataset, workspace = make_dataset(tmp_path, MOTIONS, train=["right"]), Workspace.at(tmp_path)
        measured = scene_motions(dataset, workspace)
        assert list(measured) == ["left", "black"]
        assert measured["black"] is None
        assert measured["left"].tx == pytest.approx(-2.4, abs=0.02)

        (tmp_path / "points.csv").write_text(INSISTING)
        align("pairs", points=tmp_path / "points.csv", root=tmp_path)
        table = align("pairs", root=tmp_path)
        assert motion_of(table, "left", "manual") == pytest.approx((5, -1, 0))
        assert set(table.loc[table["flag"] != "", "scene"]) == {"left"}
        assert scene_motions(dataset, workspace)["left"] == Rigid(5, -1, 0)

        turned = change_scenes(dataset, orientation=Orientation(flip_rows=True))
        assert scene_motions(turned, workspace)["left"].tx == pytest.approx(-2.4, abs=0.02)
        assert "manual" not in set(align("pairs", root=tmp_path)["estimator"])

    def test_points_decide_only_where_dense_has_no_motion(self, tmp_path, caplog):
        dataset, workspace = make_dataset(tmp_path, MOTIONS, grid=(1, 1)), Workspace.at(tmp_path)
        (tmp_path / "points.csv").write_text(POINTS + "black,10,10,11,10\nblack,110,80,111,80\n")
        table = align("pairs", points=tmp_path / "points.csv", export="aligned", root=tmp_path)
        assert table.loc[table["estimator"] == "manual", "status"].tolist() == ["disagrees with dense", "ok"]
        assert "points of 'left' are not used" in caplog.text
        exported = align("aligned", root=tmp_path)
        assert motion_of(exported, "left", "dense") == pytest.approx((0, 0, 0), abs=0.05)

        # As in the tables of version 0.1.0, which called contradicted points ok.
        path = tmp_path / "reports/pairs-align/alignment.csv"
        path.write_text(path.read_text().replace("disagrees with dense", "ok"))
        motions = scene_motions(dataset, workspace)
        assert (motions["left"].tx, motions["black"].tx) == pytest.approx((-2.4, 1), abs=0.05)

        (tmp_path / "points.csv").write_text(POINTS.splitlines()[0] + "\nblack,,,,\n")
        table = align("pairs", points=tmp_path / "points.csv", root=tmp_path)
        assert table.loc[table["estimator"] == "manual", "scene"].tolist() == ["left"]
        assert scene_motions(dataset, workspace)["black"] is None

    def test_a_few_of_sifts_matches_are_no_manual_estimate_even_without_dense(self, tmp_path, monkeypatch):
        monkeypatch.setattr(
            "l3fbench.alignment.views.estimate_dense", lambda *_: MotionEstimate("blank image")
        )
        dataset = make_dataset(tmp_path, {"a": (1, 0, 0)}, grid=(1, 1))
        matches = np.round(ScenePair(dataset, dataset.scene("a")).sift.kept, 3)
        few = matches[[0, len(matches) // 2, -1]]
        for points, status in ((few, "too few matches"), ([*few, (9, 90, 10, 90)], "ok"), (matches, "ok")):
            lines = [",".join(["a", *map(str, point)]) for point in points]
            (tmp_path / "points.csv").write_text("\n".join([POINTS.splitlines()[0], *lines]))
            assert align("pairs", points=tmp_path / "points.csv", root=tmp_path)["status"].iloc[-1] == status

    def test_a_second_run_decodes_nothing(self, tmp_path, monkeypatch):
        make_dataset(tmp_path, {"a": (1, 0, 0)})
        first = align("pairs", root=tmp_path)
        monkeypatch.delattr(Dataset, "views")
        pd.testing.assert_frame_equal(align("pairs", root=tmp_path), first)

    @pytest.mark.parametrize("bits", [8, 16])
    def test_export_moves_references_onto_untouched_dark_frames(self, tmp_path, bits):
        source = make_dataset(tmp_path, MOTIONS, grid=(2, 3), train=["right"], bits=bits)
        columns = np.tile(np.arange(128, dtype=np.float32), (96, 1))
        disparity = store_disparity(source.folder / "depth.pfm", columns, source.folder)
        source = change_scenes(source, orientation=Orientation(transpose=True), disparity=disparity)
        align("pairs", export="aligned", root=tmp_path)
        exported = Dataset.load(tmp_path / "datasets/aligned", source.cache)
        assert [(scene.name, scene.split) for scene in exported.scenes()] == [
            ("left", "test"),
            ("right", "train"),
        ]
        assert "could not be measured" in exported.scene("black").excluded
        assert exported.verified_path(exported.scene("black").dark).parent == source.folder

        scene = exported.scene("left")
        dark = source.views(source.scene("left"), "dark")[:, :, 3:-3, 3:-3]
        assert np.array_equal(exported.views(scene, "dark"), dark)
        assert exported.views(scene, "reference").dtype == dark.dtype
        expected = shot(PHOTO, (96, 128), *MOTIONS["left"])[3:-3, 3:-3]
        assert np.abs(exported.field(scene, "reference")[2, 1, ..., 0] - expected).mean() < 0.003
        assert exported.disparity(scene)[45, 60] == 61
        assert motion_of(align("aligned", root=tmp_path), "left", "dense") == pytest.approx(
            (0, 0, 0), abs=0.02
        )
        with pytest.raises(L3FBenchError, match="already has 'aligned'"):
            align("pairs", export="aligned", root=tmp_path)

    def test_an_export_is_not_taken_for_its_sources_folders(self, cli, tmp_path):
        for role, scale in (("low", 0.2), ("gt", 1)):
            image = to_uint8(as_views(shot(PHOTO, (96, 128), scale) * scale, (1, 1))[0, 0])
            write_image(tmp_path / role / "a.png", image)
        cli("ingest", "--name", "mine", "--dark", "low", "--reference", "gt", "--layout", "single")
        assert cli("align", "mine", "--export", "moved").status == 0
        done = cli("align", "moved")
        assert done.status == 0
        assert "ingest" not in done.output

    def test_a_failed_export_leaves_no_dataset(self, tmp_path, monkeypatch):
        make_dataset(tmp_path, {"a": (1, 0, 0)})

        def disk_full(*_):
            raise OSError("disk full")

        monkeypatch.setattr("l3fbench.alignment.export.write_record", disk_full)
        with pytest.raises(OSError, match="disk full"):
            align("pairs", export="aligned", root=tmp_path)
        assert [path.name for path in (tmp_path / "datasets").glob("*/")] == ["pairs"]

    def test_the_lrt_pairs_are_aligned_to_a_third_of_a_pixel(self, cli, shared_data):
        pairs = shared_data / "lrt-pairs"
        cli(
            "ingest", "--name", "lrt", "--dark", pairs / "Input", "--reference", pairs / "Normal", *LRT_LAYOUT
        )
        table = align("lrt")
        assert (table["status"] == "ok").all()
        assert table[["tx", "ty"]].abs().max().max() < 0.35
        assert (table.groupby("scene")[["tx", "ty"]].agg(np.ptp) < 0.06).all().all()


def test_accuracy_command_reports_each_level(cli, tmp_path):
    write_image(tmp_path / "photo.png", to_uint8(as_views(shot(PHOTO, (200, 240)), (1, 1))[0, 0]))
    done = cli("align-accuracy", "photo.png", "--layout", "single", "--trials", "6")
    assert done.status == 0
    assert "1/100" in done.output
    trials = pd.read_csv(tmp_path / "reports/align-accuracy/accuracy.csv")
    dense = trials[trials["estimator"] == "dense"]
    assert dense["exposure"].tolist() == [20, 50, 100] * 2
    assert (dense["tx"] - dense["planted_tx"]).abs().max() < 0.15
    assert dense["planted_tx"].abs().max() > 2
    assert cli("align-accuracy", "photo.png", "--trials", "2").status == 2


@pytest.mark.slow
@pytest.mark.parametrize(("count", "least"), [(9, 8), (63, 60)], ids=["brief", "full"])
def test_dense_is_ten_times_finer_than_sift_on_real_scenes(shared_data, tmp_path, count, least):
    names = ("toy-15x15-tiled.jpg", "2067", "Stanford_Lytro_general_11_esl")
    trials = align_accuracy(*(shared_data / "well-lit" / name for name in names), trials=count, root=tmp_path)
    dense = trials[trials["estimator"] == "dense"]
    assert (dense["status"] == "ok").sum() >= least
    assert dense["error_px"].median() <= 0.03
    assert dense["error_px"].max() <= 0.15
    darkest = trials[trials["exposure"] == 100].groupby("estimator")["error_px"].median()
    assert 10 * darkest["dense"] <= darkest["sift"]
