"""From a night's captures to a release that stands alone."""

import getpass
import hashlib
import json
import shutil
from pathlib import Path

import h5py
import mlcroissant
import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

import l3fbench
from l3fbench.curation.pairs import confirmation
from l3fbench.lightfield import to_uint8
from l3fbench.publishing import contents
from l3fbench.publishing.privacy import Privacy
from l3fbench.storage.workspace import Workspace
from tests.curation.specimens import dim, lit, offered, write_dataset
from tests.data.test_takes import store

NAMES = ["night-20", "night-100"]
USER = "ada_lovelace"
CITATION = "@misc{night,\n  title = {Night ``` Fields}\n}"


def shoot(shots):
    """Four scenes in three formats, two takes at each exposure. `gate` is stored transposed."""
    for seed, name in enumerate(["bench.png", "gate.npy", "park", "wall.png"]):
        views = lit(seed).swapaxes(0, 1) if name == "gate.npy" else lit(seed)
        store(shots / "gt" / name, to_uint8(views))
        for level in (20, 100):
            for take in (1, 2):
                dark = dim(np.roll(views, 2 * take - 2, axis=3), level)
                store(shots / f"low{level}/{Path(name).stem}_take{take}{Path(name).suffix}", dark)
    # Removing this changes the hashes that confirmations and manual points are tied to.
    for file in (shots / "gt/wall.png", shots / "gt/park/0.png"):
        file.write_bytes(file.read_bytes() + USER.encode())
    (shots / "gt/park/notes.txt").write_text(f"shot by {USER}")


def scores(root):
    options = {
        "methods": ["gain"],
        "datasets": NAMES,
        "metrics": ["psnr", "ssim"],
        "jobs": 1,
        "report": False,
    }
    runs = [l3fbench.run(protocol=each, root=root, **options) for each in ("3x3", "3x3+aligned")]
    return pd.concat(runs)[["dataset", "protocol", "scene", "metric", "value", "status"]]


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    """The release after its sources were deleted, and the scores from before."""
    home = tmp_path_factory.mktemp("campaign") / USER
    root, shots, out = home / "work", home / "my shots", home / "out"
    shoot(shots)
    for name, level in zip(NAMES, (20, 100), strict=True):
        l3fbench.ingest(
            name=name, dark=shots / f"low{level}", reference=shots / "gt", exposure=level, root=root
        )
        l3fbench.orient(name, "gate", transpose=True, reason="the decoder wrote columns first", root=root)
    l3fbench.split(NAMES, "train", "bench", reason=f"{USER} said so", root=root)
    l3fbench.exclude("night-20", "wall", reason=f"a face, see {shots}/gt/wall.png | <b>", root=root)
    l3fbench.exclude("night-100", "park_take2", reason="shaken", root=root)
    l3fbench.confirm("night-100", "wall_take1", reason="seen in C:\\Users\\ada\\log.txt", root=root)
    corners = [(10, 10), (80, 12), (15, 50), (75, 55)]
    points = [("park_take1", x, y, x + 1, y) for x, y in corners]
    columns = ["scene", "dark_x", "dark_y", "reference_x", "reference_y"]
    pd.DataFrame(points, columns=columns).assign(insist="yes").to_csv(home / "points.csv", index=False)
    l3fbench.align("night-100", points=home / "points.csv", root=root)
    before = scores(root)
    (home / "paper.bib").write_text(CITATION)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(getpass, "getuser", lambda: USER)
        credits = {"creator": "A. King", "url": "https://example.org/night", "citation": home / "paper.bib"}
        l3fbench.release(NAMES, out, licence="CC-BY-4.0", root=root, **credits)
    moved = out.rename(tmp_path_factory.mktemp("elsewhere") / "night")
    shutil.rmtree(home)
    return moved, before


def test_a_moved_release_gives_identical_scores(published, tmp_path):
    folder, before = published
    shutil.copytree(folder / "datasets", tmp_path / "datasets")
    assert [row["name"] for row in l3fbench.catalogue("datasets", root=tmp_path)] == NAMES
    assert (before.status == "ok").all() and len(before) == 2 * 2 * (4 + 5)
    pd.testing.assert_frame_equal(scores(tmp_path), before, check_exact=True)
    dataset = l3fbench.load_dataset("night-100", root=tmp_path)
    assert confirmation(dataset.manifest, dataset.scene("wall_take1")).reason == "seen in [path]"
    assert l3fbench.audit("night-100", root=tmp_path).passed


def test_references_are_stored_once_and_excluded_captures_not_at_all(published):
    datasets = published[0] / "datasets"
    references = sorted(path.name for path in datasets.glob("*/reference/*"))
    assert references == ["bench.png", "gate.npy", "park", "wall.png"]
    assert not [*datasets.glob("night-20/dark/wall*"), *datasets.glob("night-100/dark/park_take2*")]


def test_no_path_or_user_name_is_left(published):
    for file in filter(Path.is_file, published[0].rglob("*")):
        content = file.read_bytes()
        assert not file.is_symlink() and not file.name.startswith(".")
        for private in (USER, "my shots", "shots/gt", "campaign0", "pytest-", "Users", "log.txt"):
            assert private.encode() not in content, (file, private)


def test_the_datasheet_states_the_curation(published):
    text = (published[0] / "README.md").read_text()
    for expected in (
        "13 low-light captures and 4 well-lit references",
        "| night-20 | 1/20 | 3 | 6 | 5x5 | 64x96 | captured |",
        "| train | night-20, night-100 | bench |",
        "| night-20 | Dense | 3 of 3 |",
        "| night-100 | Manual | 1 of 1 | 1.00 | 0.00 |",
        "swap rows and columns of views",
        "a face, see \\[path\\] \\| \\<b\\> |",
        "| confirm pair | wall\\_take1 |",
        f"````\n{CITATION}\n````",
        "CC-BY-4.0",
    ):
        assert expected in text


def test_mlcroissant_validates_and_loads_it(published):
    folder = published[0]
    dataset = mlcroissant.Dataset(folder / "croissant.json")
    assert not dataset.metadata.issues.errors and dataset.metadata.cite_as == CITATION
    records = list(dataset.records("scenes"))
    assert len(records) == 13 and {record["scenes/exposure"] for record in records} == {20, 100}
    for record in records:
        assert all((folder / record[f"scenes/{role}"].decode()).exists() for role in ("dark", "reference"))
    sets = json.loads((folder / "croissant.json").read_text())["distribution"]
    covered = {file for each in sets if "includes" in each for file in folder.glob(each["includes"])}
    assert covered == set(filter(Path.is_file, folder.glob("datasets/*/*/**/*")))


def test_verify_names_each_difference(published, cli, tmp_path):
    copy = shutil.copytree(published[0], tmp_path / "copy")
    for line in (copy / "SHA256SUMS").read_text().splitlines():
        assert hashlib.sha256((copy / line[66:]).read_bytes()).hexdigest() == line[:64]
    assert cli("verify", copy).status == 0
    (copy / "datasets").rename(tmp_path / "large disk")
    (copy / "datasets").symlink_to(tmp_path / "large disk")
    assert cli("verify", copy).status == 0
    (copy / ".git").mkdir()
    extras = [".env", ".git/config", "broken", "datasets/.notes", "home"]
    for name in (".env", ".git/config", "datasets/.notes"):
        (copy / name).touch()
    (copy / "broken").symlink_to("nowhere")
    (copy / "home").symlink_to(tmp_path)
    assert l3fbench.verify(copy).extra == extras
    for name in extras:
        (copy / name).unlink()
    view, manifest = "datasets/night-20/reference/park/3.png", "datasets/night-100/manifest.json"
    (copy / view).rename(copy / "stray.png")
    (copy / manifest).write_text((copy / manifest).read_text().replace("train", "test "))
    done = cli("verify", copy)
    assert done.status == 1
    assert done.output.splitlines()[:3] == [f"missing: {view}", f"changed: {manifest}", "extra: stray.png"]
    for damaged in ("", f"{'0' * 64}  ../outside\n"):
        (copy / "SHA256SUMS").write_text(damaged)
        assert "line 1" in cli("verify", copy).output
    assert cli("verify", tmp_path).status == 1


@pytest.fixture
def night(tmp_path):
    return write_dataset(tmp_path, {"a": (dim(lit(0)), lit(0))})


def visible(folder):
    return {path.name for path in folder.iterdir()} - {"datasets", ".l3fbench-cache"}


def test_audit_errors_and_disagreeing_splits_are_refused(night, cli, tmp_path):
    write_dataset(tmp_path, {"a": (dim(lit(1)), lit(0)), "b": (dim(lit(0)), lit(1))}, name="swapped")
    done = cli("release", "swapped", "out")
    assert done.status == 1 and "audit has errors" in done.output
    write_dataset(tmp_path, {"z": (dim(lit(0), 20), lit(0))}, train="z", name="other")
    done = cli("release", "night,other", "out")
    assert done.status == 1 and not visible(tmp_path)
    assert cli(*offered(done.output)[0]).status == 0
    done = cli("release", "night,other", "out")
    assert done.status == 0 and "no licence" in done.output


def test_nothing_is_replaced_or_left_half_written(night, cli, tmp_path, monkeypatch):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/README.md").write_text("mine")
    for out in ("mine", "mine/README.md", "datasets/new", "datasets/night/new"):
        assert cli("release", "night", out).status == 2
    assert cli("release", "night", "out", "--citation", "absent.bib").status == 2
    monkeypatch.setattr(contents.shutil, "copyfile", lambda _, copy: l3fbench.write(copy, lit(1)))
    assert "differs from what was ingested" in cli("release", "night", "out", "--keep-metadata").output
    assert visible(tmp_path) == {"mine"} and (tmp_path / "mine/README.md").read_text() == "mine"


def test_packed_dark_captures_without_references(cli, tmp_path):
    (tmp_path / "shots").mkdir()
    packed = np.stack([dim(lit(seed), 20) for seed in (0, 1)], axis=-1)
    savemat(
        tmp_path / "shots/all.mat", {"low": packed, "info": {"serial": "B5151500510"}}, do_compression=True
    )
    l3fbench.ingest(name="wild", dark=tmp_path / "shots/all.mat", key="low", axes="uvhwcs")
    credits = ("--licence", "Ask us", "--creator", "A. King", "--url", "https://example.org")
    assert cli("release", "wild", "out", "--keep-metadata", *credits).status == 0
    shutil.rmtree(tmp_path / "shots")
    dataset = l3fbench.load_dataset("wild", root="out")
    assert np.array_equal(dataset.views(dataset.scenes()[1], "dark"), packed[..., 1])
    assert len(list(tmp_path.glob("out/**/*.mat"))) == 1
    assert len(list(mlcroissant.Dataset(tmp_path / "out/croissant.json").records("scenes"))) == 2


def test_an_array_that_lies_in_another_file_is_taken_along(cli, tmp_path):
    (tmp_path / "low").mkdir()
    with h5py.File(tmp_path / "store.h5", "w") as stored, h5py.File(tmp_path / "low/a.h5", "w") as linking:
        array = stored.create_dataset("lf", data=dim(lit(0), 20))
        layout = h5py.VirtualLayout(array.shape, array.dtype)
        layout[...] = h5py.VirtualSource(array)
        linking.create_virtual_dataset("lf", layout)
    l3fbench.ingest(name="wild", dark=tmp_path / "low", axes="uvhwc")
    assert cli("release", "wild", "out", "--keep-metadata").status == 0
    (tmp_path / "store.h5").unlink()
    with h5py.File("out/datasets/wild/dark/a.h5") as released:
        assert np.array_equal(released["lf"], dim(lit(0), 20))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("see /srv/lab/night 2/a.png, then go", "see [path], then go"),
        ("in ~/shots and D:\\lab\\a.png (\\\\nas\\share).", "in [path] and [path] ([path])."),
        ("file:///srv/a.png, log:/srv/b", "[path], log:[path]"),
        ("Grace's, not disgraceful", "[user]'s, not disgraceful"),
        ("1/100 and/or 1 / 2, ~3 px, https://example.org/a/b", None),
    ],
)
def test_redaction(text, expected, monkeypatch):
    monkeypatch.setattr(getpass, "getuser", lambda: "grace")
    assert Privacy(Workspace(Path("/")), []).redacted(text) == (expected or text)


@pytest.mark.parametrize(
    ("credits", "licence"),
    [
        (
            {"licence": "cc by 4.0", "creator": "A. King", "url": "https://example.org"},
            "https://spdx.org/licenses/CC-BY-4.0.html",
        ),
        ({"licence": "https://example.org/terms", "creator": "A. King"}, "https://example.org/terms"),
        ({"licence": "Ask us"}, {"@type": "sc:CreativeWork", "name": "Ask us", "text": "Ask us"}),
    ],
)
def test_croissant_claims_conformance_only_with_its_required_fields(tmp_path, credits, licence):
    write_dataset(tmp_path, {"a": (dim(lit(0), 20)[:1, :1], None)})
    file = l3fbench.release("night", tmp_path / "out", root=tmp_path, **credits) / "croissant.json"
    metadata = json.loads(file.read_text())
    assert metadata["license"] == licence and ("conformsTo" in metadata) == (len(credits) == 3)
