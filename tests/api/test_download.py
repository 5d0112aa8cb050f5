"""`download`, with generated pairs that a server on this machine hands out."""

import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

import l3fbench
from l3fbench.api.download import DOWNLOADS
from l3fbench.data.generate import generate_scene
from l3fbench.errors import L3FBenchError, UsageError
from l3fbench.storage import models
from l3fbench.storage.hashing import hash_file


class Handler(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        self.server.requests.append(self.path)

    def copyfile(self, source, target):
        target.write(source.read(100 if self.path == self.server.cut else None))


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    folder = tmp_path_factory.mktemp("repository")
    for seed, name in enumerate(("book1", "book2", "toy1", "toy2", "box", "sundries")):
        views = generate_scene(seed, (7, 7), (24, 32)).views
        for role, gain in (("Normal", 1), ("Input", 0.2)):
            l3fbench.write(folder / "lrt" / role / f"{name}.jpeg", views * gain, layout="interleaved")
    return folder


@pytest.fixture
def server(repository, tmp_path, monkeypatch):
    monkeypatch.delenv("L3FBENCH_MODELS", raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(models, "download_folder", lambda: tmp_path / "downloads")
    lrt = DOWNLOADS["lrt"]
    files = {place: (path, hash_file(repository / "lrt" / path)) for place, (path, _) in lrt["files"].items()}
    with HTTPServer(("127.0.0.1", 0), partial(Handler, directory=repository)) as served:
        served.requests, served.cut = [], None
        url = f"http://127.0.0.1:{served.server_port}/lrt"
        monkeypatch.setitem(DOWNLOADS, "lrt", lrt | {"url": url, "files": files})
        threading.Thread(target=served.serve_forever, args=(0.01,), daemon=True).start()
        yield served
        served.shutdown()


def test_the_pins_are_those_of_the_real_files(shared_data):
    pins = dict(DOWNLOADS["lrt"]["files"].values())
    real = {f"{each.parent.name}/{each.name}": hash_file(each) for each in shared_data.glob("lrt-pairs/*/*")}
    assert len(real) == 8 and len(set(pins.values())) == 12 and real.items() <= pins.items()


def test_a_broken_download_leaves_no_dataset_and_a_repeat_fetches_the_rest(server, tmp_path, cli):
    server.cut = "/lrt/Normal/toy1.jpeg"
    with pytest.raises(L3FBenchError, match=r"Cannot download lrt/Normal/toy1\.jpeg"):
        l3fbench.download("lrt", root=tmp_path)
    assert not list((tmp_path / "datasets").iterdir())
    server.cut = None
    for _ in range(2):
        finished = cli("download", "lrt")
        assert finished.status == 0 and "No licence is stated" in finished.output
    assert len(server.requests) == 13
    dataset = l3fbench.load_dataset("lrt", root=tmp_path)
    assert [scene.name for scene in dataset.scenes("train")] == ["book1", "book2"]
    assert [scene.name for scene in dataset.scenes("test")] == ["box", "sundries", "toy1", "toy2"]
    assert dataset.field(dataset.scene("box"), "dark").shape == (7, 7, 24, 32, 3)


def test_supplied_files_are_checked_and_nothing_is_fetched(server, repository, tmp_path, monkeypatch):
    monkeypatch.setenv("L3FBENCH_MODELS", str(repository))
    assert len(l3fbench.download("lrt", root=tmp_path).scenes()) == 6
    DOWNLOADS["lrt"]["files"]["test/gt/box.jpeg"] = "Normal/box.jpeg", "0" * 64
    with pytest.raises(L3FBenchError, match="not the published file"):
        l3fbench.download("lrt", root=tmp_path / "other")
    assert not server.requests


def test_a_users_own_folder_stays_as_it_is(server, tmp_path):
    (tmp_path / "datasets/lrt").mkdir(parents=True)
    (tmp_path / "datasets/lrt/mine.txt").write_text("mine")
    with pytest.raises(L3FBenchError, match="Move it away"):
        l3fbench.download("lrt", root=tmp_path)
    assert [each.name for each in (tmp_path / "datasets/lrt").iterdir()] == ["mine.txt"]
    with pytest.raises(UsageError, match="lrt"):
        l3fbench.download("l3f", root=tmp_path)
