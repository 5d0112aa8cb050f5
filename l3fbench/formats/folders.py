"""A folder with one image for each view."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from l3fbench.errors import L3FBenchError
from l3fbench.formats.images import read_header, read_image, write_image
from l3fbench.formats.limits import check_size
from l3fbench.formats.options import ReadOptions, StoredField
from l3fbench.formats.samples import checked_samples
from l3fbench.formats.view_names import arrange, names_column_first, undecided_grid, view_files
from l3fbench.lightfield import StoredViews, grid_of
from l3fbench.storage.atomic import atomic_folder, write_text
from l3fbench.wording import grid_text

# Lists the views that we wrote. Other people's folders use the same names, and are never replaced.
_WRITTEN_LIST = ".l3fbench-views"


def _differ_more_further_apart(sequence: NDArray[np.float32], columns: int) -> bool:
    """Whether (view, pixel) images show parallax. The frames of a burst differ alike, wherever they lie."""
    from scipy.spatial.distance import pdist  # slow to import, and seldom needed

    means = sequence.mean(axis=1)
    lit = np.flatnonzero(means > 0.5 * np.median(means))  # a Lytro's outer views are dim or black
    differences = pdist(sequence[lit] / means[lit, None])
    steps = pdist(np.column_stack(np.divmod(lit, columns)))
    if len(lit) < 4 or differences.std() <= 0.04 * differences.mean():
        return False
    # Among four views, the direction of the scene's edges counts about as much as the distance.
    return bool(np.corrcoef(differences, steps)[0, 1] > (0.4 if len(lit) > 4 else 0))


def _fits_row_length(views: StoredViews, columns: int) -> bool:
    """Whether rows of `columns` views fit the content: the view below is more similar than below-left."""
    stride = max(1, min(views.shape[2:4]) // 48)
    count = views.shape[0] * views.shape[1]
    sequence = views[:, :, ::stride, ::stride].mean(axis=-1, dtype=np.float32).reshape(count, -1)

    def distance(lag: int) -> float:
        return float(np.abs(sequence[lag:] - sequence[:-lag]).mean()) + 1e-9

    if not _differ_more_further_apart(sequence, columns):
        return False
    if count == 4:  # in a square, and not in a line, the middle two lie diagonally
        return bool(np.abs(sequence[2] - sequence[1]).mean() + 1e-9 > 0.9 * distance(2))
    if distance(columns + 1) < 0.9 * distance(columns):  # 5x7 views and one extra file also make 36
        return False
    dips = {lag: distance(lag) / distance(lag - 1) for lag in range(3, count // 2 + 1) if count % lag == 0}
    return dips[columns] < min(1.03, min(dips.values()) + 0.05)


def read_folder(folder: Path, options: ReadOptions) -> StoredField:
    """Read a folder of images as (row, column, y, x, RGB) views, arranged by their file names.

    If the returned options have the axes vuhwc, the view axes are still to be swapped.
    """
    files = view_files(folder, options.key)
    check_size(folder, views=len(files))
    if options.axes is None and names_column_first(files):
        options = replace(options, axes="vuhwc", grid=options.grid and (options.grid[1], options.grid[0]))
    rows, grid_is_stated = arrange(folder, files, options.grid)
    header = read_header(rows[0][0])
    check_size(folder, pixels=len(files) * header.pixels)
    first = read_image(rows[0][0])
    views = np.empty((len(rows), len(rows[0]), *first.shape), first.dtype)
    for row, column in np.ndindex(grid_of(views)):
        file = rows[row][column]
        view = read_image(file) if row or column else first
        if (view.shape, view.dtype) != (first.shape, first.dtype):
            raise L3FBenchError(
                f"{file} is {grid_text(view.shape)} {view.dtype}, but "
                f"{rows[0][0].name} beside it is {grid_text(first.shape)} {first.dtype}."
            )
        if read_header(file).white != header.white:
            raise L3FBenchError(f"{file} has another maximum value or ICC profile than {rows[0][0].name}.")
        views[row, column] = view
    views = checked_samples(folder, views)
    if not grid_is_stated and not _fits_row_length(views, len(rows[0])):
        raise undecided_grid(folder, len(files), [file for row in rows for file in row])
    found = replace(options, layout="views", grid=grid_of(views), profile=header.profile_name)
    return StoredField(views, found, header.white)


def _require_replaceable(folder: Path) -> None:
    written_list = folder / _WRITTEN_LIST
    written = written_list.read_text().split() if written_list.is_file() else ()
    ours = {_WRITTEN_LIST, ".DS_Store", "Thumbs.db", *written}
    free = not folder.exists() or (folder.is_dir() and all(entry.name in ours for entry in folder.iterdir()))
    if not free or folder == Path.cwd():
        raise L3FBenchError(
            f"{folder} is in use, and not just for views that l3fbench wrote. Name a new folder."
        )


def write_folder(folder: Path, views: StoredViews, bits: int | None) -> None:
    """Write the views atomically as view_RR_CC.png, counted from 1 (TIFF for 32 bits)."""
    folder = folder.resolve()
    _require_replaceable(folder)
    with atomic_folder(folder, replace=True) as staging:
        names = []
        for row, column in np.ndindex(grid_of(views)):
            names.append(f"view_{row + 1:02}_{column + 1:02}.{'tif' if bits == 32 else 'png'}")
            write_image(staging / names[-1], views[row, column], bits=bits)
        write_text(staging / _WRITTEN_LIST, "\n".join(names))
