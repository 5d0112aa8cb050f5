"""The LFMerge pipeline: estimate disparity and view offsets, merge the views, denoise, and map the tones."""

import numpy as np

from l3fbench.errors import L3FBenchError, UsageError
from l3fbench.geometry.disparity import estimate_disparity
from l3fbench.lightfield import LightField, centre, grid_of
from l3fbench.methods.classical.gain import automatic_gain
from l3fbench.methods.classical.lfmerge.noise import denoise, measure_noise
from l3fbench.methods.classical.lfmerge.tones import Tones
from l3fbench.methods.classical.lfmerge.views import DarkField, anchor_columns, complete_row, merge_anchors
from l3fbench.threads import threaded

# A wide range is searched more coarsely than for a depth map, which merging does not notice.
_MOST_LABELS = 32


def _captured_rows(lines: LightField) -> tuple[slice, range]:
    """Find the real rows of views in `lines`, a window with one extra row on each side.

    Returns their slice and the window's indices within it. At the edge of the capture the extra row is a
    mirrored copy, with reversed parallax and no independent noise.
    """
    start = int(np.array_equal(lines[0], lines[2]))
    # With only two captured rows, both extra rows are the same view; the later one is the real one.
    last_mirrored = np.array_equal(lines[-1], lines[-3] if len(lines) > 3 else lines[1])
    stop = len(lines) - int(last_mirrored)
    return slice(start, stop), range(1 - start, len(lines) - 1 - start)


def lfmerge(dark: LightField, strength: float = 1.0, **tones: float | None) -> LightField:
    """Restore the views of `dark` inside its outermost ring.

    `strength` scales the noise that the last denoising assumes. `tones` are fields of `Tones`; those that
    are None stay neutral, and the gain is then chosen from the image.
    """
    if strength < 0:
        raise UsageError(f"lfmerge.strength must not be negative, and is {strength}.")
    (kept_rows, rows), (kept_columns, columns) = _captured_rows(dark), _captured_rows(dark.swapaxes(0, 1))
    field = dark[kept_rows, kept_columns]
    given = {name: value for name, value in tones.items() if value is not None}
    mapping = Tones(**{"gain": automatic_gain(field), **given})
    if dark.min() == dark.max():
        return mapping.apply(dark[1:-1, 1:-1])
    if grid_of(field) == (1, 1):
        raise L3FBenchError("lfmerge merges views, so it cannot restore a single image.")

    disparity = np.nan_to_num(estimate_disparity(field, most_labels=_MOST_LABELS).values)
    measured = DarkField(field, disparity)
    middle_row, middle_column = map(centre, grid_of(field))
    anchors = merge_anchors(measured, sorted({*rows, middle_row}), anchor_columns(columns, middle_column))
    noise = measure_noise(measured, anchors[middle_row][middle_column])
    restored = np.empty((len(rows), len(columns), *dark.shape[2:]), np.float32)

    def finish(row: int) -> None:
        merged = complete_row(measured, row, anchors.pop(row))
        for column in columns:
            cleaned = denoise(merged.pop(column), noise, strength) * measured.brightness[row, column]
            restored[row - rows.start, column - columns.start] = mapping.apply(cleaned)

    list(threaded(finish, rows))
    return restored
