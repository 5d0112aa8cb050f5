import pytest

from l3fbench.api import alignment
from l3fbench.storage.atomic import write_text


@pytest.fixture
def no_figures(monkeypatch):
    def save_empty(stem, *suffixes):
        for suffix in suffixes:
            write_text(stem.with_suffix(suffix), "")

    monkeypatch.setattr(alignment, "save_figure", lambda stem, *_: save_empty(stem, ".pdf", ".png"))
    monkeypatch.setattr(alignment, "save_matches", lambda _, path: save_empty(path, ".png"))
