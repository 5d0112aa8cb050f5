"""The authors' weights, with files of their form that a server on this machine hands out."""

import hashlib
import json
import logging
import shlex
import shutil
import subprocess
import threading
from dataclasses import replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from itertools import product

import numpy as np
import pytest
import torch

import l3fbench
from l3fbench.data.manifest import MANIFEST_NAME
from l3fbench.errors import L3FBenchError, UsageError
from l3fbench.methods import released
from l3fbench.methods.networks.checkpoints import build_network
from l3fbench.methods.registry import BUILT_IN
from l3fbench.methods.released import RELEASES, AuthorsWeights, choose_release, weights_file
from l3fbench.storage import models
from l3fbench.storage.hashing import git_blob_id, hash_file
from tests.benchmark.running import run, saved
from tests.stand_ins import write_l3f_stand_in

# How each trainer wraps its state dict, all in PyTorch's old format.
FORMS = {
    "l3fnet": lambda state: {"model": state},
    "msp": lambda state: state,
    "pfinet": lambda state: {"epoch": 500, "state_dict": state, "loss": [0.2, 0.1]},
    "dcunet": lambda state: {"model": state},
}


class Handler(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        self.server.requests.append(self.path)


@pytest.fixture(scope="module")
def repositories(tmp_path_factory):
    """Each light-field file under its own path, with random weights."""
    folder, files = tmp_path_factory.mktemp("repositories"), {}
    for release in (each for each in RELEASES if each.method in FORMS):
        method, path = BUILT_IN[release.method], release.file.url.split("/", 3)[3]
        (folder / path).parent.mkdir(parents=True)
        state = build_network(method, {}, method.network.checkpoint_views).state_dict()
        torch.save(FORMS[method.name](state), folder / path, _use_new_zipfile_serialization=False)
        files[release] = path
    return folder, files


@pytest.fixture
def server(repositories, tmp_path, monkeypatch):
    folder, files = repositories
    monkeypatch.delenv("L3FBENCH_MODELS", raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(models, "download_folder", lambda: tmp_path / "downloads")
    monkeypatch.setattr(models, "_failed_downloads", {})
    with HTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as served:
        served.requests, base = [], f"http://127.0.0.1:{served.server_port}"
        stand_ins = [
            replace(each, file=replace(each.file, url=f"{base}/{path}", git_blob=git_blob_id(folder / path)))
            for each, path in files.items()
        ]
        monkeypatch.setattr(released, "RELEASES", tuple(stand_ins))
        threading.Thread(target=served.serve_forever, args=(0.01,), daemon=True).start()
        yield served
        served.shutdown()


@pytest.fixture(scope="module")
def _l3f(tmp_path_factory):
    root = tmp_path_factory.mktemp("l3f")
    write_l3f_stand_in(root, size=(24, 32), scenes=(2, 1))
    run(root, ["gain"], datasets=["L3F-20", "L3F-100"], out=root / "first")
    return root


@pytest.fixture
def l3f(_l3f, tmp_path, monkeypatch):
    """A miniature that is confirmed as L3F-20 and L3F-100, with a quick budget of one step."""
    root = shutil.copytree(_l3f, tmp_path / "workspace")
    monkeypatch.setattr("l3fbench.data.l3f.could_be_l3f", lambda tests: len(tests) == 1)
    for level in ("L3F-20", "L3F-100"):
        l3fbench.confirm(level, published_as=level, reason="a stand-in", root=root)
    recipes = BUILT_IN["l3fnet"].network.recipes
    monkeypatch.setitem(recipes, "quick", replace(recipes["quick"], steps=1, patch=8))
    return root


def l3fnet_row(root, datasets=("L3F-100",), **options):
    scores = run(root, ["l3fnet"], datasets=datasets, **options)
    assert scores.value.notna().all(), set(scores.status)
    return next(row for row in saved(root).run.methods if row.dataset == datasets[0])


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_a_blob_id_is_gits(tmp_path):
    (tmp_path / "file").write_bytes(b"\0weights\r\n" * 99)
    printed = subprocess.check_output(["git", "hash-object", "--no-filters", "file"], cwd=tmp_path, text=True)
    assert git_blob_id(tmp_path / "file") == printed.strip()


def test_every_file_is_pinned_to_a_commit_and_has_a_name_of_its_own():
    assert len({each.file.name for each in RELEASES}) == len(RELEASES)
    for file in (each.file for each in RELEASES):
        assert len(file.url.split("/")[5]) == 40 and (len(file.sha256), len(file.git_blob)) in (
            (64, 0),
            (0, 40),
        )


@pytest.mark.parametrize(
    "release", [each for each in RELEASES if each.method in FORMS], ids=lambda r: r.file.name
)
def test_a_light_field_file_is_downloaded_once_and_restores(release, server, caplog, tmp_path):
    asked, dark = f"authors:{release.trained_on}", np.full((5, 5, 8, 8, 3), 0.02, np.float32)
    with caplog.at_level(logging.INFO, "l3fbench"):
        restored = l3fbench.restore(dark, method=release.method, weights=asked, views=(1, 1), root=tmp_path)
    assert restored.shape == (1, 1, 8, 8, 3) and release.terms in caplog.text
    assert weights_file(release.method, asked).name == release.file.name and len(server.requests) == 1


def test_another_file_at_the_address_is_refused_and_not_kept(server, tmp_path, monkeypatch):
    first = released.RELEASES[0]
    wrong = replace(first, file=replace(first.file, git_blob=hashlib.sha1().hexdigest()))
    monkeypatch.setattr(released, "RELEASES", (wrong,))
    with pytest.raises(L3FBenchError, match=r"Git blob id differs.*as l3fnet-L3F-100.pth.*L3FBENCH_MODELS"):
        weights_file("l3fnet", "authors")
    assert not list((tmp_path / "downloads").iterdir())


def test_the_dataset_chooses_among_several_files_or_the_user_must():
    assert choose_release("msp", AuthorsWeights(), "L3F-50").trained_on == "L3F-50"
    assert choose_release("msp", AuthorsWeights("l3f-20"), "L3F-50").trained_on == "L3F-20"
    assert choose_release("pfinet", AuthorsWeights(), "L3F-50").trained_on == "L3F-20"
    with pytest.raises(UsageError, match="authors:L3F-20, authors:L3F-50"):
        choose_release("msp", AuthorsWeights(), "mine")
    with pytest.raises(UsageError, match="no authors' weights of sid"):
        choose_release("sid", AuthorsWeights())


def test_they_are_the_default_on_their_own_level_until_longer_training_exists(server, l3f):
    row = l3fnet_row(l3f)
    assert (row.weights.budget, row.weights.authors_trained_on) == ("authors", "L3F-100")
    assert not list(l3f.glob("baselines/*/*/*.safetensors"))
    assert {name.partition(":")[0] for name in row.inputs} == {"scene", "version"}
    table = (l3fbench.report(root=l3f, figures=False) / "tables" / "results_3x3.md").read_text()
    assert "L3Fnet on L3F-100: the authors' weights, trained on L3F-100." in table and "¶" not in table

    assert l3fnet_row(l3f, ["L3F-20"]).weights.budget == "quick"
    assert l3fnet_row(l3f, budget="quick").weights.budget == "quick"
    assert l3fnet_row(l3f).weights.budget == "authors"
    l3fbench.train("l3fnet", "L3F-100", steps=2, views=(3, 3), root=l3f)
    assert l3fnet_row(l3f).weights.steps == 2


def test_reordered_views_are_no_reproduction(server, l3f):
    for flipped in (False, True):
        l3fbench.orient("L3F-100", flip_rows=flipped, flip_columns=flipped, reason="x", root=l3f)
        assert l3fnet_row(l3f).weights.budget == "authors"
        tables = l3fbench.report(root=l3f, figures=False) / "tables"
        assert (tables / "reproduction.md").exists() != flipped
        assert ("in another order" in (tables.parent / "notes.md").read_text()) == flipped


def test_a_copy_of_7x7_views_gets_the_weights_that_read_no_more(server, l3f, caplog):
    full = l3fbench.load_dataset("L3F-100", root=l3f)
    for scene, (folder, role) in product(full.scenes(), {"low": "dark", "gt": "reference"}.items()):
        path = l3f / "datasets" / "copy" / scene.split / folder / f"{scene.name}.mat"
        l3fbench.write(path, full.views(scene, role)[4:11, 4:11])
    l3fbench.confirm("copy", published_as="L3F-100", reason="a stand-in", root=l3f)
    run(l3f, ["l3fnet", "msp"], datasets=["copy"], protocol="msp")
    weights = {row.method: row.weights for row in saved(l3f).run.methods}
    assert (weights["msp"].authors_trained_on, weights["l3fnet"].budget) == ("L3F-100", "quick")
    assert "read 10x10 views, and copy has 7x7" in caplog.text


def test_without_the_file_one_line_says_how_to_supply_it(server, l3f, monkeypatch, caplog):
    monkeypatch.setenv("L3FBENCH_MODELS", str(l3f))
    assert l3fnet_row(l3f).weights.budget == "quick"
    (line,) = [each for each in caplog.messages if "authors'" in each]
    assert "\n" not in line and "as l3fnet-L3F-100.pth" in line and "L3FBENCH_MODELS" in line
    scores = run(l3f, ["l3fnet"], datasets=["L3F-100"], weights={"l3fnet": "authors"})
    assert scores.status.str.contains("cannot be had").all() and not server.requests


def test_an_experiment_asks_for_them_and_the_stored_command_repeats_the_row(server, l3f, cli):
    (l3f / "e.toml").write_text('methods = [{ method = "l3fnet", weights = "authors" }]')
    out = l3f / "reports" / "results"
    run(l3f, None, experiment=l3f / "e.toml", datasets=["L3F-20"], out=out)
    (row,) = saved(l3f).run.methods
    assert row.weights.authors_trained_on == "L3F-100" and "l3fnet=authors" in row.command
    again = shlex.split(shlex.join(row.command).replace("./", f"{l3f}/"))
    options = "--protocol", "3x3", "--metrics", "psnr", "--jobs", "1", "--no-report", "--root", l3f
    assert cli(*again, *options, "--out", out).status == 0
    assert saved(l3f).run.methods[0].fingerprint == row.fingerprint


@pytest.mark.parametrize("how", ["asked", "by hand", "fine-tuned", "ingest --test"])
def test_they_are_never_scored_on_a_scene_of_l3fs_training_split(server, l3f, how):
    scenes = json.loads((l3f / "datasets" / "L3F-20" / MANIFEST_NAME).read_text())["scenes"]
    moved = next(scene["name"] for scene in scenes if scene["split"] == "train")
    if how == "ingest --test":
        l3fbench.ingest("L3F-20", test=[moved], root=l3f)
    else:
        l3fbench.split("L3F-20", "test", [moved], reason="more tests", root=l3f)
    weights = "authors"
    if how == "by hand":
        weights = shutil.copy(weights_file("l3fnet", "authors"), l3f / "mine.pth")
    elif how == "fine-tuned":
        trained = l3fbench.train("l3fnet", "L3F-20", init="authors", root=l3f)
        weights = trained.weights
        assert trained.card.init_sha256 == hash_file(weights_file("l3fnet", "authors"))
    with pytest.raises(L3FBenchError, match=f"learnt from L3F-100, and so from '{moved}'"):
        run(l3f, ["l3fnet"], datasets=["L3F-20"], weights={"l3fnet": weights})


def test_a_copy_of_an_l3f_training_scene_in_another_dataset_is_found(server, l3f):
    tree = l3f / "datasets" / "L3F" / "L3F-dataset" / "jpeg" / "train"
    dark, reference = (shutil.copytree(tree / name, l3f / name) for name in ("1_50", "1"))
    l3fbench.ingest(name="mine", dark=dark, reference=reference, layout="tiled", grid=(15, 15), root=l3f)
    with pytest.raises(L3FBenchError, match="shows the same as the test scene"):
        run(l3f, ["l3fnet"], datasets=["mine"], weights={"l3fnet": "authors"})


@pytest.mark.slow
def test_iat_scores_on_lol_what_its_authors_code_does(shared_data, live_models, tmp_path):
    lol = shared_data / "lol"
    l3fbench.ingest(name="lol", dark=lol / "low", reference=lol / "high", grid=(1, 1), root=tmp_path)
    options = {"datasets": ["lol"], "protocol": None, "metrics": ["psnr", "ssim"]}
    means = run(tmp_path, ["iat"], weights={"iat": "authors"}, **options).groupby("metric").value.mean()
    assert (round(means["psnr"], 2), round(means["ssim"], 3)) == (23.48, 0.814), dict(means)
