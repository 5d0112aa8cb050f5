import json

import pytest

from l3fbench.reporting import publish
from l3fbench.reporting.figures.plan import all_drawings
from tests.reporting.folders import Folder, sliding_field


@pytest.fixture
def report(cli, tmp_path, monkeypatch):
    """Runs `report` on two datasets with the same scenes, and returns each comparison's given insets."""
    folder = Folder(tmp_path / "reports/results")
    for name in "de":
        folder.dataset(name, 2).method("gain", psnr=[9, 9]).images(sliding_field(), scenes=2)
    folder.save()
    planned = []
    monkeypatch.setattr(publish, "all_drawings", lambda report: planned.append(all_drawings(report)) or [])

    def run(*arguments):
        finished = cli("report", "--no-figures", *arguments)
        assert finished.status == 0, finished
        comparisons = [each for each in planned[-1] if each.name.startswith("comparison_")]
        return {each.name[11:].replace("_l3f_", "/"): each.arguments[1] for each in comparisons}

    return run


def test_a_later_choice_replaces_an_earlier_one(report):
    assert report("--inset", "s1=1,2,8") == report() == {"d/s1": [(1, 2, 8)], "e/s1": [(1, 2, 8)]}
    assert report("--scenes", "s1") == {"d/s1": [(1, 2, 8)], "e/s1": [(1, 2, 8)]}
    assert report("--scenes", "s0") == {"d/s0": [], "e/s0": []}
    report("--inset", "s0=1,2,8")
    assert report("--inset", "3,4,9") == {"d/s0": [(3, 4, 9)], "e/s0": [(3, 4, 9)]}
    assert report("--inset", "") == {"d/s0": [], "e/s0": []}


def test_each_dataset_has_its_own_insets(report):
    assert report("--inset", "d/s1=1,2,8", "--inset", "e/=3,4,9") == {
        "d/s1": [(1, 2, 8)],
        "e/s0": [(3, 4, 9)],
    }


def test_insets_that_an_earlier_release_saved_still_apply(report, tmp_path):
    saved = {"format_version": 2, "scenes": ["s0"], "insets": {"*": [[1, 2, 8]], "s1": [[3, 4, 9]]}}
    (tmp_path / "reports/results/report.json").write_text(json.dumps(saved))
    assert report("--datasets", "d") == {"d/s0": [(1, 2, 8)], "d/s1": [(3, 4, 9)]}
