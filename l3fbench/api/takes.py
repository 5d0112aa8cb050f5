"""`takes`: ranking the dark captures that share a reference, and keeping the best."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from l3fbench.api.output_folders import OutputFolder, figure_files
from l3fbench.curation.take_ranking import Ranking, choose_takes, rank_takes
from l3fbench.data.dataset import Dataset
from l3fbench.data.index import open_dataset
from l3fbench.reporting.figures.curation import sheet_pages, takes_figure
from l3fbench.reporting.figures.style import save_figure
from l3fbench.storage.tables import write_csv
from l3fbench.storage.workspace import PathLike, Workspace

TABLE_NAME = "takes.csv"
_MEASURED = ("tx", "ty", "theta_deg", "shift_px", "sharpness", "blur_px", "moved_share", "brightness_ratio")


def _table(dataset: Dataset, rankings: Sequence[Ranking]) -> pd.DataFrame:
    rows = [
        {
            "scene": ranked.take.scene.name,
            "reference": ranked.take.scene.take_group,
            "rank": rank,
            "exposure": ranked.exposure,
            "penalty": ranked.penalty,
            **{name: getattr(ranked.take.evidence, name) for name in _MEASURED},
            "exposure_stops": ranked.exposure_stops,
            "status": ranked.take.evidence.status,
            "flaw": ranked.main_flaw(ranking[0]) if rank > 1 else "",
            "included": dataset.scene(ranked.take.scene.name).excluded is None,
            "synthetic": dataset.manifest.synthetic,
        }
        for ranking in rankings
        for rank, ranked in enumerate(ranking, 1)
    ]
    return pd.DataFrame(rows).round(4)


def takes(
    dataset: PathLike, *, choose: bool = False, out: PathLike | None = None, root: PathLike = "."
) -> pd.DataFrame:
    """Rank the takes of each scene and exposure by shift, blur, moved objects and exposure error.

    Writes takes.csv and a contact sheet into `out`, by default reports/NAME-takes, and returns the rows of
    takes.csv, with the folder in `.attrs["folder"]`. `choose` excludes all but the best of each scene and
    exposure, and records why in the manifest.
    """
    workspace = Workspace.at(root)
    opened = open_dataset(dataset, workspace)
    folder = OutputFolder("takes", out, workspace.output_folder("takes", opened.name), workspace, opened)
    folder.require_free([TABLE_NAME])
    rankings = rank_takes(opened)
    pages = {f"figures/takes-{number:02}": rows for number, rows in enumerate(sheet_pages(rankings), 1)}
    names = [TABLE_NAME, *figure_files(pages)]
    heading = (
        f"{opened.name}{' (synthetic)' * opened.manifest.synthetic}: each reference and its takes, "
        "best first. Means of the central views, amplified, above an enlarged detail. Boxes mark changes."
    )
    folder.require_free(names)  # before the manifest is changed
    table = _table(choose_takes(opened, rankings) if choose else opened, rankings)

    def write(staging: Path) -> None:
        write_csv(staging / TABLE_NAME, table)
        for page, rows in pages.items():
            save_figure(staging / page, takes_figure, heading, rows)

    folder.write(names, write)
    table.attrs["folder"] = str(folder.path)
    return table
