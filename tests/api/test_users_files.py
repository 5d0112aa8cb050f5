"""No command changes a capture, or a file that the user put in its output folder."""

import shutil
from pathlib import Path

import pytest

import l3fbench
from l3fbench.errors import L3FBenchError
from tests.alignment.pairs import PHOTO, as_views, make_dataset
from tests.data.trees import save_pairs
from tests.formats.fields import photographed

STORED = Path(__file__).parents[1] / "stored/1"
RUN = ("run", "--methods", "he", "--metrics", "psnr", "--jobs", "1", "--no-report", "--datasets")


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


@pytest.fixture
def captures(tmp_path, tmp_path_factory):
    """Captures outside the workspace, linked as `link`. Scene `v` is a folder of views, `b` a link."""
    outside = save_pairs(tmp_path_factory.mktemp("outside"), ["a", "b"])
    (outside / "low/b.png").rename(outside / "stored.png")
    (outside / "low/b.png").symlink_to(outside / "stored.png")
    field = photographed((3, 3), (32, 40), 5)
    for path, views in (("low/v", field // 8), ("gt/v", field)):
        l3fbench.write(outside / path, views)
    l3fbench.write(tmp_path / "in.png", field)
    l3fbench.ingest(name="x", dark=outside / "low", reference=outside / "gt", root=tmp_path)
    (tmp_path / "link").symlink_to(outside)
    (tmp_path / "alias.png").symlink_to(outside / "gt/a.png")
    return outside


def test_no_command_writes_among_captures(cli, captures):
    before = contents(captures)
    targets = ["link/gt/a.png", "link/stored.png", "link/low/b.png", "alias.png"]
    targets += ["link/gt/v", "link/gt/v/view_01_01.png", "link/gt/v/extra.png"]
    calls = [("convert", "in.png", target) for target in targets]
    calls += [
        ("restore", "in.png", "link/gt/a.png", "--method", "he"),
        ("restore", "in.png", captures / "low/new.npy", "--method", "he"),
        ("depth", "in.png", "link/gt/v/d.pfm"),
        ("depth", "in.png", "d.pfm", "--confidence", "link/low/c.pfm"),
    ]
    score = ("score", "link/gt", "--dataset", "x", "--method", "m")
    for call in (
        ("audit", "x"),
        ("audit", "in.png"),
        ("align", "x"),
        ("align-accuracy", "in.png"),
        (*RUN, "x"),
        score,
        ("report",),
    ):
        calls.append((*call, "--out", "link/low/out"))
    for call in calls:
        stopped = cli(*call)
        assert stopped.status == 2 and "among the captures of the dataset x" in stopped.output, call
    assert contents(captures) == before and not (captures / "low/out").exists()
    assert cli("convert", "in.png", "link/beside.png").status == 0
    assert cli("convert", "in.png", "link/low/another-scene.png").status == 0


def test_captures_of_another_workspace_are_known_by_where_they_lie(tiny, tmp_path_factory):
    dataset = l3fbench.load_dataset("synthetic-20", root=tiny)
    with pytest.raises(L3FBenchError, match="among the captures"):
        target = dataset.path(dataset.scenes()[0].dark)
        l3fbench.convert(
            dataset.path(dataset.scenes()[1].dark), target, root=tmp_path_factory.mktemp("other")
        )


def test_synth_does_not_write_among_captures(cli, tmp_path, captures):
    (tmp_path / "datasets").rename(captures / "gt/v/datasets")
    (tmp_path / "datasets").symlink_to(captures / "gt/v/datasets")
    assert "among the captures" in cli("synth", "in.png", "--name", "y").output


def test_a_workspace_among_captures_can_write_its_reports(cli, tmp_path):
    folder = save_pairs(tmp_path, ["a"]) / "low"
    l3fbench.ingest(name="x", dark=folder, reference=tmp_path / "gt", root=folder)
    assert cli(*RUN, "x", "--root", folder).status == 0


@pytest.fixture
def pairs(tmp_path):
    l3fbench.write(tmp_path / "lit.npy", as_views(PHOTO[100:260, 150:330], (3, 3)))
    return make_dataset(tmp_path, {"a": (1, 0, 0)})


def plant(path, text="name,note\nmine,keep\n"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


AUDIT, ALIGN = ("audit", "pairs"), ("align", "pairs")
ACCURACY = ("align-accuracy", "lit.npy", "--trials", "3", "--axes", "uvhwc")
SCORE = ("score", "nowhere", "--dataset", "pairs", "--method", "m")
RESULTS = [
    "scores.csv",
    "views.csv",
    "costs.csv",
    "darkness.csv",
    "run.json",
    "alignment.csv",
    "statistics.csv",
]


@pytest.mark.parametrize(
    ("call", "name"),
    [
        *((AUDIT, name) for name in ("audit.csv", "statistics.csv", "figures/thumbnails-01.png")),
        *((ALIGN, name) for name in ("alignment.csv", "figures/alignment.pdf", "matches/pairs/a.png")),
        (ALIGN, "inspect-pairs.html"),
        (ACCURACY, "accuracy.csv"),
        *((call, name) for call in ((*RUN, "pairs"), SCORE) for name in RESULTS),
    ],
)
def test_a_users_file_stops_the_command_before_any_work(cli, tmp_path, pairs, call, name):
    before = {(mine := plant(tmp_path / "out" / name)): mine.read_bytes()}
    stopped = cli(*call, "--out", "out")
    assert stopped.status == 1 and name in stopped.output and "--out" in stopped.output
    assert contents(tmp_path / "out") == before
    assert not (tmp_path / ".l3fbench-cache").exists()


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("scores.csv", "dataset,scene,method,protocol,metric,value,status\npairs,a,he,3x3,psnr,9,ok\n"),
        ("run.json", "{}"),
        ("statistics.csv", "dataset,scene,height\npairs,a,3\n"),
    ],
)
def test_run_does_not_take_a_readable_file_for_its_own(cli, tmp_path, pairs, name, text):
    mine = plant(tmp_path / "out" / name, text)
    assert "not overwritten" in cli(*RUN, "pairs", "--out", "out").output
    assert mine.read_text() == text


def test_commands_share_a_folder(cli, tmp_path, pairs):
    out = tmp_path / "out"
    mine = [plant(out / name) for name in ("figures/thumbnails-07.png", "matches/pairs/mine.png")]
    mine[0].write_text("Matplotlib")
    before = [file.read_bytes() for file in mine]

    def succeed(*calls):
        for call in calls:
            finished = cli(*call, "--out", "out")
            assert finished.status == 0, finished.output

    succeed(AUDIT, ALIGN, ACCURACY, (*RUN, "pairs"), ("report", "out"))
    succeed(AUDIT, ALIGN, ACCURACY)
    assert not list(out.rglob("*.edited-*"))
    plant(out / "audit.csv", "my notes")
    succeed(AUDIT)
    assert [file.read_text() for file in out.rglob("*.edited-*")] == ["my notes"]
    assert [file.read_bytes() for file in mine] == before


def test_audit_and_align_add_to_a_released_results_folder(cli, tmp_path, pairs):
    out = shutil.copytree(STORED / "reports/tones", tmp_path / "out")
    for call, name in ((AUDIT, "statistics.csv"), (ALIGN, "alignment.csv")):
        assert cli(*call, "--out", out).status == 0
        assert {line.split(",")[0] for line in (out / name).read_text().splitlines()[1:]} == {
            "sample",
            "pairs",
        }


def test_a_run_in_aligns_own_folder_repeats_no_row(cli, tmp_path, pairs):
    rows = len(l3fbench.align("pairs"))
    assert cli(*RUN, "pairs", "--out", "reports/pairs-align").status == 0
    assert len((tmp_path / "reports/pairs-align/alignment.csv").read_text().splitlines()) == rows + 1
