"""What has to be known about a file to read it as a light field."""

from dataclasses import dataclass
from typing import Literal, TypedDict

from l3fbench.errors import UsageError
from l3fbench.lightfield import Grid, StoredViews
from l3fbench.wording import grid_text

Layout = Literal["tiled", "interleaved", "views", "single"]


class ReaderOptions(TypedDict, total=False):
    """The keywords of every public function that reads light fields. `ReadOptions` explains each one."""

    layout: str | None
    grid: Grid | None
    key: str | None
    axes: str | None
    white: float | None
    channels: str | None


@dataclass(frozen=True)
class ReadOptions:
    """How to read a file. A field left None is detected; if that fails, the error lists the candidates."""

    layout: Layout | None = None
    grid: Grid | None = None
    # The array in a .mat, .h5 or .npz, or the start of the views' names in a folder with several series.
    key: str | None = None
    axes: str | None = None
    # The stored number that means white, for floats and for integers that do not fill their type.
    white: float | None = None
    # Which scene of an array that holds several, from 0.
    index: int | None = None
    # The order of the colours: "rgb", or "bgr" as OpenCV holds them.
    channels: str | None = None
    # The name of the ICC profile from which the images are converted to sRGB. Reading sets it.
    profile: str | None = None

    def as_text(self) -> dict[str, str]:
        """Return the reader options that are set, by name, as they are typed in a command."""
        values = vars(self) | {"grid": self.grid and grid_text(self.grid)}
        return {name: str(values[name]) for name in ReaderOptions.__annotations__ if values[name] is not None}


# No option is given, so all are detected.
DETECTED = ReadOptions()


@dataclass(frozen=True)
class StoredField:
    """A decoded file, with the options that will read it again without any detection."""

    views: StoredViews
    options: ReadOptions
    # The white in the file's header, such as a PPM's maximum.
    stated_white: float | None = None


class UndecidedError(UsageError):
    """The data can be read in more than one way. The message names the option to pass."""
