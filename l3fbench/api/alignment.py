"""`align` measures a dataset's misalignment, and `align_accuracy` the error of that measurement."""

from pathlib import Path
from typing import Unpack

import numpy as np
import pandas as pd

from l3fbench.alignment import manual_points
from l3fbench.alignment.accuracy import LEVELS, run_trial, trial_margin
from l3fbench.alignment.dense import SMALLEST_SIDE
from l3fbench.alignment.export import check_export_name, export_aligned
from l3fbench.alignment.scenes import SceneAlignment, best_motion, paired_scenes
from l3fbench.alignment.table import TABLE_NAME, read_alignment
from l3fbench.alignment.views import POOLED_SIDE
from l3fbench.api.output_folders import OutputFolder, figure_files
from l3fbench.data.captures import require_outside_captures
from l3fbench.data.index import dataset_names, open_dataset
from l3fbench.errors import L3FBenchError, UsageError, unknown_choice
from l3fbench.formats.options import ReaderOptions, ReadOptions
from l3fbench.formats.reading import read_options, read_stored
from l3fbench.lightfield import StoredViews, central_views, to_float
from l3fbench.progress import log, track
from l3fbench.reporting.figures.alignment import alignment_figure, save_matches
from l3fbench.reporting.figures.style import PAGE_WIDTH, save_figure
from l3fbench.reporting.html.pages import shareable_path, write_inspection_page
from l3fbench.storage.tables import write_csv
from l3fbench.storage.workspace import PathLike, Workspace, file_name
from l3fbench.wording import option_words

_FIGURE, _ACCURACY_NAME = "figures/alignment", "accuracy.csv"


def align(
    dataset: PathLike,
    *,
    views: str = "centre",
    points: PathLike | None = None,
    export: str | None = None,
    out: PathLike | None = None,
    root: PathLike = ".",
) -> pd.DataFrame:
    """Measure the misalignment of each dark capture from its reference; return the rows of alignment.csv.

    `views` is "centre", or "all" for each of the central 9x9. `points` is a CSV of corresponding points for
    the `manual` estimator; later calls keep using them. They decide a scene's motion where `dense` has none,
    or where their `insist` column says yes. `export` names a new dataset to write, with the references warped
    onto the dark captures. The table, its plot, the match images and the inspection page go to `out`, by
    default reports/<dataset>-align.
    """
    if views not in ("centre", "center", "all"):
        raise unknown_choice("--views", views, ("centre", "all"))
    workspace = Workspace.at(root)
    opened = open_dataset(dataset, workspace)
    scenes = paired_scenes(opened)
    if export is not None:
        check_export_name(export, dataset_names(workspace), workspace)
        require_outside_captures(workspace.dataset_folder(export), workspace, [opened])
    default_folder = workspace.output_folder("align", opened.name)
    folder = OutputFolder("align", out, default_folder, workspace, opened)
    new_points = None if points is None else manual_points.read_points(Path(points).expanduser(), opened)
    page, matches = f"inspect-{file_name(opened.name)}.html", f"matches/{file_name(opened.name)}/"
    images = [f"{matches}{file_name(scene.name)}.png" for scene in scenes]
    kept_points = [] if new_points is None else [manual_points.KEPT_NAME]
    names = [TABLE_NAME, *kept_points, page, *figure_files([_FIGURE]), *images]
    folder.require_free(names)
    manual = manual_points.dataset_points(opened, folder.path, new_points)
    alignments = []
    for scene in track(scenes, f"Aligning {opened.name}"):
        alignments.append(SceneAlignment(opened, scene, manual, all_views=views == "all"))
        alignments[-1].images()  # cached while the captures are decoded
    table = pd.concat([alignment.table for alignment in alignments], ignore_index=True)
    source = shareable_path(opened.folder, workspace, "DATASET_FOLDER")
    place = shareable_path(folder.path, workspace) if out else None
    options = {"views": "all" if views == "all" else None, "out": place}
    command = ["l3fbench", "align", opened.name if dataset == opened.name else source, *option_words(options)]

    def write(staging: Path) -> None:
        earlier = read_alignment(folder.path / TABLE_NAME)
        every = pd.concat([earlier[earlier["dataset"] != opened.name], table], ignore_index=True)
        write_csv(staging / TABLE_NAME, every)
        if new_points is not None:
            merged = manual_points.merged_points(folder.path, new_points)
            manual_points.write_points(staging / manual_points.KEPT_NAME, merged)
        save_figure(staging / _FIGURE, alignment_figure, PAGE_WIDTH, every)
        for alignment, image in zip(track(alignments, "Drawing matches"), images, strict=True):
            save_matches(alignment, staging / image)
        write_inspection_page(staging / page, opened, alignments, command)

    # The rows, match images and pages of other datasets stay in the folder.
    folder.write(names, write, keep=lambda name: not name.startswith(matches))
    log.info(f"Wrote {TABLE_NAME}, figures/, matches/ and the page {page} in {folder.path}.")
    if new_points is not None and folder.path.resolve() != default_folder.resolve():
        log.warning("Scoring reads only %s. Leave out --out to score with these points.", default_folder)
    if export is not None:
        motions = {each.scene.name: motion for each in alignments if (motion := best_motion(each.table))}
        export_aligned(opened, motions, export, workspace)
    return table


def _trial_views(path: Path, options: ReadOptions) -> StoredViews:
    views = read_stored(path, options).views
    height, width = views.shape[2:4]
    needed = SMALLEST_SIDE + 2 * trial_margin((height, width))
    if min(height, width) < needed:
        raise L3FBenchError(
            f"The views of {path} are {height}x{width} px, too small to shift. "
            f"Use views of at least {needed} px a side."
        )
    return np.array(central_views(views, POOLED_SIDE))


def align_accuracy(
    *sources: PathLike,
    trials: int = 63,
    seed: int = 0,
    out: PathLike | None = None,
    root: PathLike = ".",
    **reading: Unpack[ReaderOptions],
) -> pd.DataFrame:
    """Measure alignment errors on well-lit light fields, moved by known motions and darkened to L3F's levels.

    Returns one row per trial and estimator, and writes the rows to accuracy.csv in `out`, by default
    reports/align-accuracy. The sources are used in turn, each for one trial at each of the three levels.
    """
    if not sources or trials < len(LEVELS) * len(sources):
        raise UsageError(
            f"Give one or more well-lit light fields, and at least {len(LEVELS)} trials for each."
        )
    if seed < 0:
        raise UsageError(f"--seed must be 0 or more, not {seed}.")
    options = read_options(reading)
    workspace = Workspace.at(root)
    folder = OutputFolder("align-accuracy", out, workspace.reports / "align-accuracy", workspace)
    folder.require_free([_ACCURACY_NAME])
    paths = [Path(source).expanduser() for source in sources]
    scenes = [_trial_views(path, options) for path in track(paths, "Reading")]
    rows = []
    for trial in track(range(trials), "Running trials"):
        turn, level = divmod(trial, len(LEVELS))
        visit, index = divmod(turn, len(paths))
        # Each source goes through the whole cycle of conditions, from its own starting point.
        condition = (visit + index) * len(LEVELS) + level
        found = run_trial(to_float(scenes[index]), condition, np.random.default_rng([seed, trial]))
        rows += [{"source": paths[index].name, "trial": trial, **row} for row in found]
    table = pd.DataFrame(rows)
    folder.write([_ACCURACY_NAME], lambda staging: write_csv(staging / _ACCURACY_NAME, table.round(5)))
    log.info("Wrote %s.", folder.path / _ACCURACY_NAME)
    return table
