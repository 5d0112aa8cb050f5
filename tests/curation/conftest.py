import pytest


@pytest.fixture(autouse=True)
def _no_figures(request, monkeypatch):
    """Drawing takes longer than measuring, so only the tests that ask for `figures` get them."""
    if "figures" not in request.fixturenames:
        for command, drawing in (("curation", "audit_figure"), ("takes", "takes_figure")):
            for name in (drawing, "save_figure", "figure_files"):
                monkeypatch.setattr(f"l3fbench.api.{command}.{name}", lambda *_: [])


@pytest.fixture
def figures():
    """Lets `audit` and `takes` draw their figures."""
