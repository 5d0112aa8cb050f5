"""An external program's outputs for a dataset's test scenes, cropped to a protocol and checked."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from l3fbench.benchmark.external import identity
from l3fbench.benchmark.external.brightness import are_matched_to_means, mean_error_chances
from l3fbench.benchmark.external.files import CONVENTIONS, PFINET, Saved, find_outputs, numbered_files
from l3fbench.benchmark.external.identity import pattern, thumbnail
from l3fbench.benchmark.external.placement import Placed, place
from l3fbench.benchmark.external.viewpoints import TRANSPOSED, Viewpoints
from l3fbench.benchmark.protocols import Protocol
from l3fbench.curation.signatures import clearest_role
from l3fbench.curation.validation import DECODING_THREADS
from l3fbench.data.dataset import Dataset, source_hash
from l3fbench.data.manifest import Role, Scene
from l3fbench.errors import L3FBenchError, unknown_choice
from l3fbench.formats.images import read_header
from l3fbench.formats.options import ReadOptions
from l3fbench.formats.view_names import view_files
from l3fbench.lightfield import Image, LightField, StoredViews, Window, central_views, centre_view, to_float
from l3fbench.progress import log, track
from l3fbench.storage.hashing import code_version, hash_values
from l3fbench.threads import run_each
from l3fbench.wording import listed


@dataclass(frozen=True)
class OutputCheck:
    """One scene's thumbnails and faults, kept while the other scenes are checked.

    The guide is the reference, or the dark capture if there is none.
    """

    output: Image
    guide: Image
    # See `mean_error_chances`. Empty without a reference.
    mean_chances: list[float]
    view_fault: str | None = None
    other_origin: tuple[int, int] | None = None


@dataclass(frozen=True)
class ExternalOutputs:
    """The saved outputs for a dataset. Holds no pixels, so it can be sent to a worker."""

    path: Path
    dataset: Dataset
    saved: dict[str, Saved]
    protocol: Protocol
    options: ReadOptions

    @property
    def files(self) -> list[Path]:
        return sorted({each.path for each in self.saved.values()})

    def field(self, scene: Scene) -> LightField:
        """The scored views and area as (row, column, y, x, RGB) in [0, 1], in the dataset's order."""
        views = self._cached_views(scene, lambda: self._place_output(scene))
        return to_float(views.clip(0, 1) if views.dtype.kind == "f" else views)

    def _cached_views(self, scene: Scene, read: Callable[[], Placed]) -> StoredViews:
        key = hash_values(self.content_key(scene), code_version())
        return self.dataset.cache.array("views", key, lambda: read().central(self.protocol.views).copy())

    def content_key(self, scene: Scene) -> str:
        """A cache key for `field(scene)`."""
        saved = self.saved[scene.name]
        # Rows store this key, so later options count only where they are set.
        given = asdict(self.options).items()
        options = {name: value for name, value in given if value or name not in ("channels", "profile")}
        return hash_values(
            source_hash(saved.path, self.dataset.cache),
            (saved.index, asdict(saved.convention), options),
            (self.protocol.views, [(part.start, part.stop) for part in self.protocol.area(scene.size)]),
            (scene.grid, scene.size, scene.orientation.model_dump(exclude_none=True)),
        )

    def check(self) -> None:
        """Raise `L3FBenchError` if an output is clearly of another scene, view order, window or size.

        Outputs with their references' means pass only if the protocol is `matched`.
        The result is cached until a file changes.
        """
        scenes = self.dataset.scenes("test")
        contents = [(self.content_key(scene), self.dataset.pair_key(scene)) for scene in scenes]
        names = [(scene, saved.name) for scene, saved in self.saved.items()]
        key = hash_values(contents, self.protocol.matched, code_version(), names)
        faults = self.dataset.cache.value("checks", key, self._faults)
        if faults:
            lines = listed(faults, separator="\n  ")
            raise L3FBenchError(f"Nothing was scored, because in {self.path}:\n  {lines}")

    def match_numbered_files(self) -> "ExternalOutputs":
        """Return these outputs with each of PFInet's numbered files given to the scene that it shows."""
        numbered = [name for name, s in self.saved.items() if s.is_numbered and s.convention is PFINET]
        files = [Saved(file, PFINET, file.name) for file in numbered_files(self.path)]
        if not numbered or len(files) < 2:
            return self
        scenes = list(map(self.dataset.scene, numbered))
        key = hash_values(
            [source_hash(file.path, self.dataset.cache) for file in files],
            [(self.content_key(scene), self.dataset.pair_key(scene)) for scene in scenes],
            code_version(),
        )
        table = self.dataset.cache.array("matches", key, lambda: self._resemblances(scenes, files))
        chosen = identity.match_by_content(table, numbered, [file.name for file in files])
        saved = {name: files[index] for name, index in zip(numbered, chosen, strict=True)}
        mapping = "".join(f"\n  {each.name} is {name}" for name, each in saved.items())
        log.info("PFInet's outputs were matched to scenes by content:%s", mapping)
        return replace(self, saved=self.saved | saved)

    def _resemblances(self, scenes: list[Scene], files: list[Saved]) -> NDArray[np.float64]:
        """Return the similarity of each (scene, file), or 0 where the file's shape does not fit the scene."""
        guides = [self._guide_pattern(scene) for scene in scenes]
        # Scenes that are stored alike read a file alike, so it is decoded once for them all.
        alike: dict[object, list[int]] = {}
        for row, scene in enumerate(scenes):
            alike.setdefault((scene.grid, scene.size, scene.orientation), []).append(row)
        table = np.zeros((len(scenes), len(files)))
        for column, file in enumerate(track(files, "Matching outputs")):
            errors = []
            for rows in alike.values():
                try:
                    placed = place(file, scenes[rows[0]], self.protocol, self.options)
                except L3FBenchError as error:
                    errors.append(error)
                    continue
                shapes = pattern(placed.views[placed.centre])
                table[rows, column] = [identity.shifted_resemblance(shapes, guides[row]) for row in rows]
            # A spare file may be that of an excluded scene, of any size.
            if len(errors) == len(alike) and len(files) == len(scenes):
                raise errors[0]
        return table

    def _guide_pattern(self, scene: Scene) -> Image:
        return pattern(centre_view(self._capture(scene, clearest_role(scene))))

    def _place_output(self, scene: Scene) -> Placed:
        return place(self.saved[scene.name], scene, self.protocol, self.options)

    def _capture(self, scene: Scene, role: Role) -> StoredViews:
        return self.dataset.views(scene, role)[:, :, *self.protocol.area(scene.size)]

    def _examine(self, scene: Scene) -> OutputCheck | None:
        views, area = self.protocol.views, self.protocol.area(scene.size)
        window = Window.clamped(scene.oriented_grid, (max(5, views[0]), max(5, views[1])))
        guide = self.dataset.cached_views(scene, clearest_role(scene), window.shape)[:, :, *area]
        placed = self._place_output(scene)
        output = self._cached_views(scene, lambda: placed)
        if min(guide.shape[2:4]) < identity.SMALLEST_SIDE:
            return None
        scored = guide[Window.central(window.shape, views).slices]
        chances = mean_error_chances(output, scored) if scene.reference else []
        guide = central_views(guide, 5)
        small, small_guide = thumbnail(placed.views[placed.centre]), thumbnail(centre_view(guide))
        if identity.resemblance(pattern(small), pattern(small_guide)) < identity.RECOGNISED:
            return OutputCheck(small, small_guide, chances)
        viewpoints = Viewpoints(scene, placed, views, guide, lambda: self._capture(scene, "dark"))
        return OutputCheck(small, small_guide, chances, viewpoints.view_fault(), viewpoints.other_origin())

    def _faults(self) -> list[str]:
        scenes = self.dataset.scenes("test")
        examined = run_each(self._examine, scenes, "Checking outputs", most=DECODING_THREADS)
        checks = {scene.name: check for scene, check in zip(scenes, examined, strict=True) if check}
        tested = {name: pattern(check.guide) for name, check in checks.items()}
        others = cache(lambda: {each.name: self._guide_pattern(each) for each in self.dataset.seen_scenes()})
        # A program crops every scene alike, whereas a method may happen to shift one by a pixel.
        cut_elsewhere = 2 * sum(check.other_origin is not None for check in checks.values()) > len(checks)
        faults = []
        for name, check in checks.items():
            saved = self.saved[name]
            fault = identity.identity_fault(check.output, name, check.guide, tested, others)
            if fault is None and cut_elsewhere and check.other_origin is not None:
                top, left = check.other_origin
                fault = f"was cut from row {top} and column {left} on, which is not the protocol's area"
            fault = fault or check.view_fault
            if fault == TRANSPOSED and saved.convention.transposed:
                fault += "; it was read as the L3Fnet authors' code saves it, so pass --saved-by plain"
            elif fault == TRANSPOSED:
                fault += "; pass --saved-by l3fnet to read it that way"
            if fault:
                faults.append(f"{saved.name} {fault}")
        chances = [check.mean_chances for check in checks.values() if check.mean_chances]
        if chances and not self.protocol.matched and are_matched_to_means(chances):
            faults.append(
                "the outputs were scaled to the mean brightness of their references, which no method knows. "
                "Save them unscaled, or score all methods with +matched after the protocol's name"
            )
        if 2 * sum(self._keeps_dark_profile(name, check) for name, check in checks.items()) > len(checks):
            faults.append(
                "the outputs have no ICC profile, but are in the colours of the dark files' profile. "
                "Save them with that profile, or convert them to sRGB"
            )
        return faults

    def _keeps_dark_profile(self, name: str, check: OutputCheck) -> bool:
        """Whether the program ignored the dark capture's ICC profile, and so left its colours unconverted."""
        dark = self.dataset.scene(name).dark
        if dark.options.profile is None:
            return False
        path = self.dataset.path(dark)
        profile = read_header(view_files(path, dark.options.key)[0] if path.is_dir() else path).icc_profile
        return profile is not None and identity.fits_once_converted(check.output, check.guide, profile)


def open_outputs(
    path: Path, dataset: Dataset, protocol: Protocol, options: ReadOptions, saved_by: str | None
) -> ExternalOutputs:
    """The outputs in the folder or file `path`, cut to what `protocol` scores. Call `check` before scoring.

    `saved_by` names one of `CONVENTIONS`. A missing, extra or doubled scene raises `L3FBenchError` at once.
    """
    convention = CONVENTIONS.get((saved_by or "").strip().lower())
    if saved_by is not None and convention is None:
        raise unknown_choice("program for --saved-by", saved_by, CONVENTIONS)
    path = path.expanduser().resolve()
    saved = find_outputs(path, dataset, options, convention)
    if profile := next(filter(None, (scene.dark.options.profile for scene in dataset.scenes("test"))), None):
        log.warning(
            f"{dataset.name} is converted from '{profile}' to sRGB. Outputs without a profile count as sRGB."
        )
    return ExternalOutputs(path, dataset, saved, protocol, options).match_numbered_files()
