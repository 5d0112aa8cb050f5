"""The schema of manifest.json: a dataset's scenes and the hashes of their files."""

from typing import Literal

from pydantic import Field, JsonValue, PositiveFloat, field_validator

from l3fbench.errors import UsageError
from l3fbench.formats.options import ReadOptions
from l3fbench.lightfield import Grid, StoredViews
from l3fbench.storage.hashing import hash_values
from l3fbench.storage.records import FormatVersion, Record

MANIFEST_NAME = "manifest.json"
# Beside generated files: the arguments that made them, so that a repeat can be recognised.
RECIPE_NAME = "recipe.json"

Split = Literal["train", "val", "test"]
Role = Literal["dark", "reference"]
ROLES: tuple[Role, ...] = ("dark", "reference")
FILE_FIELDS = (*ROLES, "disparity")
# The lines of views that are stored backwards, counted from 0.
Serpentine = Literal["odd-rows", "even-rows", "odd-columns", "even-columns"]


def check_dataset_name(name: str, option: str = "--name") -> None:
    """Refuse a new dataset's name if the list in `--datasets` could not express it."""
    if not name.strip():
        raise UsageError(f"{option} is empty. Give the dataset a name.")
    if "," in name or name != name.strip() or not name.isprintable():
        raise UsageError(
            f"A dataset cannot be named {name!r}: --datasets could not select a name with a comma, a control "
            f"character or a space at either end. Give it another name with {option}."
        )


class Source(Record):
    """A file or a folder of views. `path` is absolute, or relative to the manifest's folder."""

    path: str
    sha256: str
    options: ReadOptions = ReadOptions()


class Orientation(Record):
    """A correction of the view axes: first the serpentine lines, then the transposition, then the flips."""

    transpose: bool = False
    flip_rows: bool = False
    flip_columns: bool = False
    serpentine: Serpentine | None = None

    def apply(self, views: StoredViews) -> StoredViews:
        if self.serpentine:
            views = views.copy()
            lines = views if self.serpentine.endswith("rows") else views.swapaxes(0, 1)
            backwards = lines[int(self.serpentine.startswith("odd")) :: 2]
            backwards[:] = backwards[:, ::-1]
        views = views.swapaxes(0, 1) if self.transpose else views
        return views[:: -1 if self.flip_rows else 1, :: -1 if self.flip_columns else 1]


class Planted(Record):
    """A synthetic pair's ground-truth motion, in alignment.csv's convention, and how it was darkened."""

    tx: float = 0.0
    ty: float = 0.0
    theta_deg: float = 0.0
    darkening: dict[str, JsonValue] = {}


class L3FScene(Record):
    """Which of L3F's scenes a scene is."""

    # The paper's name of a test scene, such as Forest, or L3F-train-01 to L3F-train-18.
    name: str
    # False if the name only follows from the other scenes of its split.
    recognised: bool
    # Of the dark capture's central view, which tells the levels apart.
    dark_mean: float


class Scene(Record):
    """A dark capture, its reference if there is one, and their metadata."""

    name: str
    split: Split
    # Rows and columns of views as stored, before `orientation`.
    grid: Grid
    # Height and width of a view.
    size: tuple[int, int]
    dark: Source
    reference: Source | None = None
    # A PFM of the central view's true disparity.
    disparity: Source | None = None
    orientation: Orientation = Orientation()
    # The reason, if the scene is excluded.
    excluded: str | None = None
    planted: Planted | None = None
    # The reference's name, if several dark captures share it.
    take_of: str | None = None
    # The ratio of the two exposure times, if the files' names give them.
    exposure: PositiveFloat | None = None
    l3f: L3FScene | None = None

    @property
    def paper_name(self) -> str | None:
        return self.l3f.name if self.l3f else None

    @property
    def label(self) -> str:
        return self.paper_name or self.name

    @property
    def take_group(self) -> str:
        """The name that all takes of one reference share. They have one split, and count as one scene."""
        return self.take_of or self.name

    @property
    def oriented_grid(self) -> Grid:
        return (self.grid[1], self.grid[0]) if self.orientation.transpose else self.grid

    @property
    def sources(self) -> tuple[Source, ...]:
        """The dark capture, and the reference if there is one."""
        return (self.dark, self.reference) if self.reference else (self.dark,)

    @property
    def files(self) -> dict[str, Source]:
        """The `sources` and any true disparity, by the name of their field."""
        return {name: source for name in FILE_FIELDS if (source := getattr(self, name))}

    # Results and weights store the following hashes, so their definitions must never change.

    def content_key(self, *sources: Source) -> str:
        """A hash of these files of the scene, and of how they are read."""
        # Without defaults, so that a field added by a later release leaves stored hashes valid.
        described = [source.model_dump(exclude={"path"}, exclude_none=True) for source in sources]
        orientation = self.orientation.model_dump(exclude_defaults=True)
        return hash_values(described if described[1:] else described[0], orientation)

    @property
    def pair_key(self) -> str:
        """A short hash of both captures, for CSV files. The letter keeps it text in spreadsheets."""
        return "k" + hash_values(*map(self.content_key, self.sources))[:16]

    @property
    def score_key(self) -> str:
        """A hash of all that the scene's scores depend on: both captures and the true disparity."""
        return hash_values(self.pair_key, self.disparity and self.disparity.sha256)


class Change(Record):
    """One curation decision."""

    date: str
    action: str
    scenes: tuple[str, ...]
    reason: str


class Folders(Record):
    """Where the scenes of one split lie, or of both if `split` is None. Paths are as in `Source`."""

    dark: str
    reference: str | None = None
    split: Split | None = None


class Origin(Record):
    """The folders and options that ingest was given, so that it can be repeated and can notice new files."""

    folders: tuple[Folders, ...] = ()
    # The folder in which they were recognised, unless the user named them.
    root: str | None = None
    # The folders have the names that the L3F dataset gives them.
    l3f_tree: bool = False
    options: ReadOptions = ReadOptions()
    reference_key: str | None = None
    dark_white: float | None = None
    # The CSV file that lists the pairs. Each of `folders` is then one pair.
    pairs: str | None = None
    # The scenes named with --test.
    test: tuple[str, ...] | None = None
    # The scenes that ingest put in these splits. A scene that now lies elsewhere was moved by the user.
    assigned_to_test: tuple[str, ...] = ()
    assigned_to_val: tuple[str, ...] = ()
    # A command found the folders by itself, so scenes added to them are ingested automatically.
    automatic: bool = False

    def with_splits(self, scenes: list[Scene], test: tuple[str, ...] | None) -> "Origin":
        """Return a copy that records the scenes' present splits, and the names given with --test."""
        to_test, to_val = (tuple(s.name for s in scenes if s.split == split) for split in ("test", "val"))
        return self.model_copy(update={"test": test, "assigned_to_test": to_test, "assigned_to_val": to_val})

    def assigned_split(self, scene: str) -> Split:
        if scene in self.assigned_to_test:
            return "test"
        return "val" if scene in self.assigned_to_val else "train"


class Manifest(Record):
    format_version: FormatVersion = 3
    name: str = Field(min_length=1)
    synthetic: bool = False
    # Made by `demo`, and so left out of a run that has other datasets.
    demo: bool = False
    # Set if this has the test scenes of a public dataset, such as "L3F-100".
    published_as: str | None = None
    # Nominal ratio of the reference's exposure to the dark capture's.
    exposure: PositiveFloat | None = None
    scenes: tuple[Scene, ...]
    changes: tuple[Change, ...] = ()
    origin: Origin | None = None

    @field_validator("scenes")
    @classmethod
    def _names_differ(cls, scenes: tuple[Scene, ...]) -> tuple[Scene, ...]:
        names = [scene.name for scene in scenes]
        repeated = sorted({name for name in names if names.count(name) > 1})
        if repeated:
            raise ValueError(f"more than one scene is named {', '.join(repeated)}")
        return scenes
