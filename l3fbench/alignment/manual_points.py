"""Files of corresponding points, as the inspection page saves them or a person types them."""

from dataclasses import dataclass
from pathlib import Path
from unicodedata import normalize

import numpy as np
import pandas as pd

from l3fbench.alignment.estimate import Matches
from l3fbench.data.dataset import Dataset
from l3fbench.data.manifest import Scene
from l3fbench.errors import L3FBenchError, unknown_choice
from l3fbench.progress import log
from l3fbench.storage.tables import read_cells, read_csv, write_csv

KEPT_NAME = "manual-points.csv"
COORDINATES = ["dark_x", "dark_y", "reference_x", "reference_y"]
_NAMES = ["dataset", "scene", "content_key"]
COLUMNS = ["dataset", "scene", *COORDINATES, "content_key"]
# An optional column: "yes" makes the scene's points count although `dense` has a motion.
INSIST = "insist"
YES, NO = ("yes", "true", "1"), ("", "no", "false", "0")


@dataclass(frozen=True)
class ManualPoints:
    """One scene's points, and whether the user insists on them."""

    matches: Matches
    insist: bool = False


def _is_spelling_of(text: str, name: str) -> bool:
    """Whether `text` is `name` as a spreadsheet may have written it, which drops the zeros of `007`."""
    text, name = normalize("NFC", text), normalize("NFC", name.strip())
    return text == name or (text.isdecimal() and name.isdecimal() and int(text) == int(name))


def _scene_named(text: str, dataset: Dataset, where: str) -> Scene:
    scenes = [scene for scene in dataset.manifest.scenes if scene.reference]
    fitting = [scene for scene in scenes if scene.name == text]
    fitting = fitting or [each for each in scenes if _is_spelling_of(text, each.name) or text == each.label]
    if len(fitting) != 1:
        raise L3FBenchError(f"{where}: {unknown_choice('scene', text, [scene.name for scene in scenes])}")
    return fitting[0]


def _coordinates(cells: pd.DataFrame, scene: Scene, path: Path) -> pd.DataFrame:
    """Parse a scene's points. Empty cells give one row of NaN, which withdraws its earlier points."""
    if (cells[COORDINATES] == "").all(axis=None):
        return pd.DataFrame(np.nan, index=cells.index[:1], columns=COORDINATES)
    # No view is wide enough to need thousands separators, so a comma is a decimal one.
    numbers = cells[COORDINATES].apply(
        lambda text: pd.to_numeric(text.str.replace(",", "."), errors="coerce")
    )
    height, width = scene.size
    inside = (numbers >= -0.5) & (numbers <= np.array([width, height, width, height]) - 0.5)
    for row, column in np.argwhere(~inside.to_numpy()):
        name = COORDINATES[column]
        raise L3FBenchError(
            f"{path}, line {cells.index[row]}: {name} is '{cells[name].iloc[row]}'. It must be a number of "
            f"pixels within the central view, which is {width} wide and {height} high."
        )
    return numbers.astype(float).drop_duplicates()


def _insists(cells: pd.DataFrame, path: Path) -> "pd.Series[bool]":
    answers = cells[INSIST].str.strip().str.lower()
    for line, text in cells.loc[~answers.isin([*YES, *NO]), INSIST].items():
        raise L3FBenchError(f"{path}, line {line}: {INSIST} is '{text}'. Write yes or no, or leave it empty.")
    return answers.isin(YES)


def read_points(path: Path, dataset: Dataset) -> pd.DataFrame:
    """Read and validate a user's points for this dataset, adding each scene's content key."""
    cells = read_cells(path, ["scene", *COORDINATES], ["dataset", "content_key", INSIST]).map(str.strip)
    if cells.empty:
        raise L3FBenchError(f"{path} has no points.")
    for line, name in cells["dataset"].items():
        if name and not _is_spelling_of(name, dataset.name):
            raise L3FBenchError(f"{path}, line {line}: this point is for '{name}', not for '{dataset.name}'.")
    parts = []
    for text, rows in cells.groupby("scene", sort=False):
        where = f"{path}, line {rows.index[0]}"
        scene = _scene_named(str(text), dataset, where)
        key = dataset.pair_key(scene)
        if not rows["content_key"].isin(["", key]).all():
            raise L3FBenchError(
                f"{where}: the points of scene '{scene.name}' were picked on other files or view axes. "
                "Run `l3fbench align` without --points, and pick them on the new page."
            )
        named = _coordinates(rows, scene, path).assign(
            dataset=dataset.name, scene=scene.name, content_key=key, insist=any(_insists(rows, path))
        )
        parts.append(named[[*COLUMNS, INSIST]])
    return pd.concat(parts, ignore_index=True)


def merged_points(folder: Path, given: pd.DataFrame | None) -> pd.DataFrame:
    """The points saved in `folder`, with those of the scenes in `given` replaced."""
    if not (folder / KEPT_NAME).exists():
        return pd.DataFrame(columns=[*COLUMNS, INSIST]) if given is None else given
    kept = read_csv(folder / KEPT_NAME, text=_NAMES, numbers=COORDINATES)
    kept = kept[COLUMNS].assign(insist=INSIST in kept and _insists(kept, folder / KEPT_NAME))
    if given is None:
        return kept
    replaced = kept["dataset"].isin(given["dataset"]) & kept["scene"].isin(given["scene"])
    return pd.concat([kept[~replaced], given], ignore_index=True)


def dataset_points(dataset: Dataset, folder: Path, given: pd.DataFrame | None = None) -> pd.DataFrame:
    """Return the `merged_points` of `folder`, plus any that a release holds for the other scenes."""
    return merged_points(dataset.folder, merged_points(folder, given))


def write_points(path: Path, points: pd.DataFrame) -> None:
    # Scores record this file's hash, so a column that says nothing is left out.
    if points[INSIST].any():
        write_csv(path, points.assign(insist=np.where(points[INSIST], YES[0], "")))
    else:
        write_csv(path, points[COLUMNS])


def scene_points(points: pd.DataFrame, dataset: Dataset, scene: Scene, key: str) -> ManualPoints:
    """The scene's points; none if they were withdrawn, or its files or axes have changed since."""
    points = points[points["dataset"] == dataset.name]
    rows, same_files = points[points["scene"] == scene.name], points[points["content_key"] == key]
    # Points that another scene with the same files still holds are that scene's alone.
    holders = set(same_files["scene"])
    twins = [each.name for each in dataset.manifest.scenes if each.name in holders and each.pair_key == key]
    same_files = same_files[~same_files["scene"].isin(twins)]
    if len(same_files) and not (rows["content_key"] == key).any():
        # The scene was renamed. The latest points come last.
        rows = same_files[same_files["scene"] == same_files["scene"].iloc[-1]]
    rows = rows.dropna(subset=COORDINATES)
    if (rows["content_key"] != key).any():
        log.warning(
            "The manual points of '%s' are not used: its files or view axes have changed.", scene.name
        )
        return ManualPoints(np.empty((0, 4)))
    return ManualPoints(rows[COORDINATES].to_numpy(float), bool(rows[INSIST].any()))
