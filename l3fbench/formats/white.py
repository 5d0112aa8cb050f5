"""Which stored value is white: for one file, or for all files of a dataset together."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from l3fbench.errors import L3FBenchError, UsageError
from l3fbench.formats.options import UndecidedError
from l3fbench.isolation.restoring import SIGNED_BOTTOM, SIGNED_MEDIAN
from l3fbench.progress import log

# Unclipped network outputs and simulated noise exceed white, but not by this factor.
_OVERSHOOT = 2.0
# Even L3F-100's captures have pixels above this many levels of 255.
_DIMMEST_PEAK = 8.0
# The whites of the 8, 10, 12 and 14 bits that programs leave unscaled in 16-bit files.
_SHALLOW_WHITES = (255, 1023, 4095, 16383)
_FULL_WHITES = {"uint8": 255, "uint16": 65535}


@dataclass(frozen=True)
class ValueRange:
    """A file's sample type and the range of its values, from which its white is decided."""

    path: Path
    dtype: str
    # The white in the file's header, such as a PPM's maximum.
    stated: float | None = None
    # References and outputs are well lit, so their values should come near white. Other files may be dark.
    well_lit: bool = False
    low: float = 0
    high: float = 0
    # The 1st, 50th and 99th percentiles, which a few outliers do not move.
    bottom: float = 0
    median: float = 0
    top: float = 0
    whole: bool = True

    @property
    def is_8_bit(self) -> bool:
        return self.dtype == "uint8" and self.stated is None

    @property
    def is_16_bit(self) -> bool:
        return self.dtype == "uint16" and self.stated is None

    @property
    def declared_white(self) -> float | None:
        """The white that the header or the sample type gives."""
        return self.stated or _FULL_WHITES.get(self.dtype)

    def __str__(self) -> str:
        return f"{self.path} holds numbers from {self.low:g} to {self.high:g}"


def measure(path: Path, views: NDArray[Any], stated: float | None) -> ValueRange:
    """Return the range of unscaled views. Plain 8-bit files are not searched, as their white is 255."""
    levels = ValueRange(path, views.dtype.name, stated)
    if levels.is_8_bit:
        return levels
    sample = views.flat[:: views.size // 200_003 + 1].astype(np.float64)
    bottom, median, top = np.quantile(sample, (0.01, 0.5, 0.99)).tolist()
    whole = bool(np.all(sample == np.rint(sample)))
    low, high = float(views.min()), float(views.max())
    return replace(levels, low=low, high=high, bottom=bottom, median=median, top=top, whole=whole)


def _question(doubt: str, answers: str) -> UndecidedError:
    return UndecidedError(f"{doubt}. Pass {answers}.")


def _guess(levels: ValueRange) -> float | None:
    """Return 1 or 255 for a file whose type has no white, or None if its values fit neither or both."""
    if levels.whole:
        return 255.0 if 1 < levels.high <= 255 else None
    if levels.high <= _OVERSHOOT:
        return 1.0
    # A few outliers in an image that otherwise lies in 0..1 must not darken it 255 times.
    return 255.0 if _DIMMEST_PEAK < levels.high <= 255 * _OVERSHOOT and levels.top > _OVERSHOOT else None


def _guess_one_white(every: Sequence[ValueRange]) -> float:
    examples = {white: each for each in reversed(every) if (white := _guess(each))}
    if len(examples) > 1:
        raise _question(
            f"White seems to be 1 in {examples[1].path}, but 255 in {examples[255].path}",
            "--white if they share one, or else `l3fbench convert` one of them",
        )
    white = next(iter(examples), 1.0 if every[0].dtype.startswith("float") else 255.0)
    for each in every:
        # A file whose own white is unclear follows the others, if it could be a dark capture with theirs.
        fits = not each.whole and (each.top if white == 1 else each.high) <= white * _OVERSHOOT
        follows = each.high <= 1 or (examples and not each.well_lit and fits)
        if _guess(each) is None and not follows:
            likely = next((top for top in (*_SHALLOW_WHITES[1:], 65535) if 255 < each.high <= top), None)
            raise _question(
                f"{each}, which do not show what white is",
                f"--white {likely} or another value" if likely else "--white 1, --white 255 or another value",
            )
    return white


def _require_16_bits(every: Sequence[ValueRange]) -> None:
    """Raise, or warn, if 16-bit files may hold unscaled data of fewer bits."""
    well_lit = [each for each in every if each.well_lit]
    brightest = max(well_lit or every, key=lambda each: each.high)
    # One dim scene among well-lit ones is common, but not one that stays under a sixteenth of white.
    dim = (each for each in well_lit if 0 < each.high <= 4095)
    doubtful = brightest if brightest.high <= _SHALLOW_WHITES[-1] else next(dim, brightest)
    white = next((white for white in _SHALLOW_WHITES if 0 < doubtful.high <= white), None)
    if white is None:
        return
    # A dark capture's peak may lie anywhere, but seldom just where fewer bits end.
    if well_lit or doubtful.high >= 0.99 * white:
        raise _question(
            f"{doubtful} in 16 bits, so it may be {white.bit_length()}-bit data",
            f"the value of white: --white {white} if so, or --white 65535 if it is really that dark",
        )
    if white <= 4095:
        log.warning(f"{doubtful}, and is read as dark 16-bit data. If it has fewer bits, pass --white.")


def _require_range(levels: ValueRange, white: float, *, given: bool) -> None:
    """Refuse values that lie too far below black or above white to be overshoot."""
    signed = levels.bottom < SIGNED_BOTTOM * white or levels.median < SIGNED_MEDIAN * white
    if (signed and levels.well_lit) or (not given and min(levels.low / 0.5, levels.bottom / 0.35) < -white):
        raise L3FBenchError(
            f"{levels}, but black must be 0 and white {white:g}. If their range is [-1, 1], save "
            "(x + 1) / 2. If they are only noisy, clip them."
        )
    if levels.top > white * _OVERSHOOT and (levels.well_lit or not given):
        raise UsageError(f"{levels}, far above a white of {white:g}. Pass the value of white as --white.")


def decide_whites(every: Sequence[ValueRange], given: float | None) -> dict[ValueRange, float]:
    """The white of each file, or a request for --white if the values leave it in doubt."""
    if given:
        # 8-bit files beside deeper ones are not what --white is about.
        mixed = not all(each.is_8_bit for each in every)
        whites = {each: 255 if mixed and each.is_8_bit else given for each in every}
    else:
        if deep := [each for each in every if each.is_16_bit]:
            _require_16_bits(deep)
        untyped = [each for each in every if not each.declared_white]
        guessed = _guess_one_white(untyped) if untyped else 1.0
        if guessed == 255 and deep:
            raise _question(f"{untyped[0]}, beside 16-bit files", "their white as --white")
        whites = {each: each.declared_white or guessed for each in every}
    for each in every:
        _require_range(each, whites[each], given=given is not None)
    return whites


def _require_dark_white(
    references: Sequence[ValueRange], darks: Sequence[ValueRange], given: float | None
) -> None:
    """Ask for the dark captures' own white, unless their type or their references leave no doubt."""
    brightest = max(darks, key=lambda each: each.high)
    peak = brightest.high
    if given:
        too_dim = not brightest.whole and peak <= _OVERSHOOT < given
        doubtful = bool(references) and (too_dim or brightest.top > _OVERSHOOT * given)
    elif any(each.is_16_bit for each in references):
        # Sides of one type share their white, unless only the dark one could have far fewer bits.
        doubtful = peak < 65535 / 32 or peak in _SHALLOW_WHITES
    else:
        doubtful = peak <= _SHALLOW_WHITES[-1]
    if doubtful and peak > 0 and (given or brightest.is_16_bit):
        option = "--dark-white" if references else "--white"
        raise _question(
            f"{brightest}, which do not show the white of the dark captures",
            f"it as {option}: such as 4095 for 12 bits, 65535 for all 16, or 1 for fractions",
        )


def dataset_whites(
    references: Sequence[ValueRange], darks: Sequence[ValueRange], given: float | None, of_darks: float | None
) -> dict[ValueRange, float]:
    """The white of each file, given that of all files or `of_darks` alone. A doubtful one is a question."""
    whites = decide_whites(references, given)
    if of_darks:
        whites |= decide_whites(darks, of_darks)
    else:
        _require_dark_white(references, darks, given)
        whites |= decide_whites([*references, *darks], given)
    # Nearly black references would inflate every PSNR.
    for each in references:
        if not given and 0 < each.high <= whites[each] / 16:
            raise _question(
                f"{each}, which is nearly black for a reference with a white of {whites[each]:g}",
                f"the value of white as --white, or --white {whites[each]:g} if it is really that dark",
            )
    return whites


def recorded_white(dtype: str, white: float) -> float | None:
    """`white` as `ReadOptions` records it: None if it is the largest value of an 8- or 16-bit type."""
    return None if _FULL_WHITES.get(dtype) == white else float(white)
