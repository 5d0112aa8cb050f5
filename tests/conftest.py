import gc
import os
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.browser import running_browser

SHARED = Path(__file__).resolve().parents[2] / "shared"

if "PYTEST_XDIST_WORKER" in os.environ:
    # Test workers already fill the cores.
    for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"):
        os.environ[variable] = "1"

# No test cuts the power, and waiting for the disk takes a tenth of a small run's time.
os.fsync = lambda descriptor: None


def pytest_collection_finish():
    # Otherwise each full collection walks through all that the libraries and the tests' parameters hold.
    gc.freeze()


@pytest.fixture(scope="session")
def shared_data():
    if not (SHARED / "data").is_dir():
        pytest.skip("needs other people's data in ../shared/data, which is not distributed")
    return SHARED / "data"


@pytest.fixture
def live_models(monkeypatch):
    if not (SHARED / "models").is_dir():
        pytest.skip("needs LIVE's parameter files in ../shared/models, which are not distributed")
    monkeypatch.setenv("L3FBENCH_MODELS", str(SHARED / "models"))
    return SHARED / "models"


@pytest.fixture(scope="session")
def _browser(tmp_path_factory):
    with running_browser(tmp_path_factory.mktemp("browser")) as running:
        yield running


@pytest.fixture
def browser(_browser):
    """The one browser that all tests share. A test fails if its page logs an error."""
    yield _browser
    messages = _browser.messages()
    _browser.call("/url", url="about:blank")
    # Only a test's own reading of pixels may be remarked on.
    assert [message for message in messages if "getImageData" not in message] == []


@dataclass
class Finished:
    status: int
    output: str


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Run `l3fbench ARGS...` in this process, in an empty workspace."""
    from l3fbench.cli.app import main

    monkeypatch.chdir(tmp_path)

    def call(*arguments):
        monkeypatch.setattr(sys, "argv", ["l3fbench", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        printed = capsys.readouterr()
        return Finished(stop.value.code, printed.out + printed.err)

    return call


@pytest.fixture(scope="session")
def _tiny_workspace(tmp_path_factory):
    from l3fbench.curation.validation import validate
    from l3fbench.data.generate import write_demo_datasets
    from l3fbench.storage.workspace import Workspace

    root = tmp_path_factory.mktemp("tiny")
    for dataset in write_demo_datasets(Workspace.at(root), size=(48, 64), train_scenes=2, test_scenes=2):
        validate(dataset)  # each copy then finds the scenes' signatures in its cache
    return root


@pytest.fixture
def tiny(_tiny_workspace, tmp_path):
    """A workspace with the demo's datasets in miniature: 10x10 views of 48x64, two scenes a split."""
    shutil.copytree(_tiny_workspace, tmp_path, dirs_exist_ok=True)
    return tmp_path


@pytest.fixture
def vgg16(monkeypatch):
    from l3fbench.errors import L3FBenchError
    from l3fbench.losses import VGG

    monkeypatch.delenv("L3FBENCH_MODELS", raising=False)
    try:
        return VGG("vgg16")
    except L3FBenchError as error:
        pytest.skip(str(error))
