"""Tables and figures of datasets with several takes of a scene."""

import numpy as np
import pandas as pd

from l3fbench.reporting.choices import Choices
from l3fbench.reporting.combine import combine
from l3fbench.reporting.figures.charts import darkness_drawings
from l3fbench.reporting.figures.plan import contact_drawings
from l3fbench.reporting.load import load_folder
from l3fbench.reporting.report import Report
from l3fbench.reporting.tables.curation import alignment_summary
from l3fbench.reporting.tables.plain import to_markdown
from l3fbench.results.previews import DARK, save_preview
from tests.reporting.folders import Folder


def groups_of(path, datasets):
    """`datasets` maps names to their takes, which are named after their scene's letter."""
    folder = Folder(path)
    for name, takes in datasets.items():
        folder.dataset(name, takes, take_of={take: take[0] for take in takes})
        folder.method("gain", psnr=[20.0] * len(takes))
    folder.save()
    return Report(combine([load_folder(path)]), Choices()).groups


def test_the_alignment_table_averages_takes_first():
    rows = pd.DataFrame(
        {
            "scene": ["a1", "a2", "a3", "b", "c1", "c2"],
            "take_of": ["a", "a", "a", "", "c", "c"],
            "tx": [1, -3, 50, 6, 9, 9],
            "status": ["ok", "ok", "failed", "ok", "failed", "failed"],
        }
    ).assign(dataset="night", estimator="dense", row=2, column=2, ty=0.0, theta_deg=0.0)
    assert "| night | Dense | 2 of 3 | 4.00 | 0.00 | 0.000 | 6.00 |" in to_markdown(alignment_summary(rows))


def test_a_line_joins_exposures_whose_chosen_takes_differ(tmp_path):
    groups = groups_of(tmp_path, {"night-20": ["a1", "b2"], "night-100": ["a3", "b1"], "other": ["c1", "d1"]})
    (drawing,) = darkness_drawings(groups)
    ((_, _, lines),) = drawing.arguments[0][0].points
    assert sorted(map(len, lines)) == [1, 2]


def test_a_full_contact_sheet_shows_every_scene(tmp_path):
    (group,) = groups_of(tmp_path, {"night": [f"{scene}{take}" for scene in "abc" for take in range(20)]})
    for take in group.scenes:
        save_preview(tmp_path, "night", "l3f", take, DARK, np.zeros((1, 1, 2, 2, 3), np.float32))
    (drawing,) = contact_drawings(group)
    shown = {label.text for label, *_ in drawing.arguments[0]}
    assert shown == {f"{scene}{take}" for scene in "abc" for take in range(10)}
