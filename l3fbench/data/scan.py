"""From a dataset's folders to its scenes: paired, checked, named and split."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import mode
from typing import get_args

from natsort import natsorted

from l3fbench.data import discover, l3f, pairing
from l3fbench.data.discover import Capture, Part, Tree
from l3fbench.data.inspection import Form, inspect_dark, inspect_leading, neighbour_similarity
from l3fbench.data.l3f_recognition import name_scenes
from l3fbench.data.manifest import Origin, Scene, Source, Split
from l3fbench.data.pairs_file import capture_names
from l3fbench.errors import L3FBenchError, UsageError
from l3fbench.formats.options import ReadOptions, UndecidedError
from l3fbench.formats.pfm import read_pfm
from l3fbench.formats.suffixes import is_array_file
from l3fbench.formats.view_names import is_grid_of_views
from l3fbench.formats.white import ValueRange, dataset_whites, recorded_white
from l3fbench.progress import log
from l3fbench.storage.cache import Cache

HCI_DISPARITY = "gt_disp_lowres.pfm"

# A dark capture, and its reference if it has one.
FormPair = tuple[Form, Form | None]
Whites = Mapping[ValueRange, float]


@dataclass(frozen=True)
class _Listing:
    """The captures of one split, before any is decoded."""

    split: Split
    darks: list[Capture] = field(default_factory=list)
    references: list[Capture] = field(default_factory=list)
    # Each dark capture's reference if that is settled, or else the pairings that the names allow.
    reference_of: dict[Capture, Capture] = field(default_factory=dict)
    pairings: list[pairing.Pairing] = field(default_factory=list)


@dataclass(frozen=True)
class TreeScan:
    """Reads a `Tree` and builds the scenes of its manifest."""

    tree: Tree
    # The options with which its files are read.
    origin: Origin
    cache: Cache
    # Converts a path to the form that the manifest stores.
    manifest_path: Callable[[Path], str]

    def scenes(self) -> list[Scene]:
        """All scenes of the tree. Those that are in no split folder are test scenes."""
        with nullcontext() if self.tree.pairs else discover.pointing_to_pairs():
            splits = self._inspect_pairs()
        pairs = [pair for _, own in splits for pair in own]
        references = [reference.levels for _, reference in pairs if reference]
        darks = [dark.levels for dark, _ in pairs]
        whites = dataset_whites(references, darks, self.origin.options.white, self.origin.dark_white)
        scenes = []
        for split, own in splits:
            takes = Counter(reference.capture for _, reference in own if reference)
            found = name_scenes(
                [self._scene(split, dark, reference, whites, takes) for dark, reference in own],
                [(reference or dark).l3f_likeness for dark, reference in own],
                [dark.mean / whites[dark.levels] for dark, _ in own],
            )
            # L3F keeps its authors' order, by which their scripts number the outputs.
            scenes += found if self.tree.l3f_tree else natsorted(found, key=lambda scene: scene.name)
        return _with_unique_names(scenes)

    def _inspect_pairs(self) -> list[tuple[Split, list[FormPair]]]:
        """Decode and pair the captures of each split."""
        listings = self._list_rows() if self.tree.pairs else list(map(self._list_part, self.tree.parts))
        leading = [capture for each in listings for capture in each.references or each.darks]
        if not self.tree.pairs:
            darks = [dark for each in listings for dark in each.darks]
            discover.account_for_unused(self.tree, leading + darks)
        dark_options, leading_options = self._options(self.tree.parts[0])
        like_l3f = self.tree.name.upper() in ("L3F-WILD", *l3f.LEVELS)
        inspected = inspect_leading(leading, leading_options, self.cache, like_l3f=like_l3f)
        forms = dict(zip(leading, inspected, strict=True))
        if self.origin.options.layout is None and not self.tree.pairs:
            _refuse_views_as_scenes(inspected)
        if like_l3f and any(form.size in l3f.VIEW_SIZES for form in inspected):
            usual = mode(form.geometry for form in inspected)
            for each, form in forms.items():
                if form.geometry != usual:
                    raise L3FBenchError(f"{each.path} has {form.geometry}, but other scenes have {usual}.")
        return [(each.split, self._pairs(each, forms, dark_options)) for each in listings]

    def _options(self, part: Part) -> tuple[ReadOptions, ReadOptions]:
        """Read options for the dark captures, and for the captures that set the layout."""
        given = self.origin.options
        if part.reference is None:
            return given, given
        dark_key, reference_key = given.key, self.origin.reference_key or given.key
        if part.dark.exists() and part.reference.exists() and part.dark.samefile(part.reference):
            if dark_key is None and reference_key is None:
                file = next(filter(is_array_file, discover.scene_paths(part.dark, ReadOptions())), None)
                dark_key, reference_key = (file and discover.paired_keys(file)) or (None, None)
            if dark_key == reference_key:
                raise UsageError(
                    f"The dark captures and the references are both {part.dark}. "
                    "If its files hold both, name the arrays with --key and --reference-key."
                )
        sides = replace(given, key=dark_key), replace(given, key=reference_key)
        if given.channels is None:
            return sides
        # Where only one side is in arrays, only it came from OpenCV's memory.
        arrays = [any(map(is_array_file, (each, *each.glob("**/*")))) for each in (part.dark, part.reference)]
        dark, reference = (
            options if own or not any(arrays) else replace(options, channels=None)
            for options, own in zip(sides, arrays, strict=True)
        )
        return dark, reference

    def _list_part(self, part: Part) -> _Listing:
        dark_options, reference_options = self._options(part)
        if part.reference is None:
            return _Listing(part.split or "test", discover.list_captures(part.dark, dark_options))
        references = discover.list_captures(part.reference, reference_options)
        darks, reference_of = pairing.list_dark_captures(part.dark, references, dark_options)
        pairings = [] if reference_of else pairing.candidate_pairings(darks, references)
        return _Listing(part.split or "test", darks, references, reference_of, pairings)

    def _list_rows(self) -> list[_Listing]:
        """The pairs of a pairs file, by split."""
        parts, listings = self.tree.parts, {split: _Listing(split) for split in get_args(Split)}
        dark_options, reference_options = self._options(parts[0])
        dark_names = capture_names([part.dark for part in parts])
        names = capture_names([part.reference or part.dark for part in parts])
        for part in parts:
            darks = discover.scenes_in(Capture(part.dark, dark_names[part.dark]), dark_options)
            listing = listings[part.split or "test"]
            listing.darks.extend(darks)
            if part.reference:
                reference = Capture(part.reference, names[part.reference])
                references = discover.scenes_in(reference, reference_options)
                if len(darks) != len(references):
                    raise L3FBenchError(f"{part.dark} and {part.reference} hold unequal numbers of scenes.")
                listing.reference_of.update(zip(darks, references, strict=True))
        for listing in listings.values():
            listing.references.extend(dict.fromkeys(listing.reference_of.values()))
        return [listing for listing in listings.values() if listing.darks]

    def _pairs(self, listing: _Listing, forms: dict[Capture, Form], options: ReadOptions) -> list[FormPair]:
        """Each dark capture with its reference. Where names allow several pairings, the content decides."""
        if not listing.references:
            return [(forms[dark], None) for dark in listing.darks]
        reference_of = listing.reference_of or {dark: each for each, dark in listing.pairings[0].items()}
        layouts = [forms[each] for each in reference_of.values()]
        inspected = inspect_dark(list(reference_of), layouts, options, self.cache)
        dark_forms = dict(zip(reference_of, inspected, strict=True))
        if listing.pairings:
            chosen = self._choose_pairing(listing, forms | dark_forms)
            reference_of = {chosen[each]: each for each in listing.references}
        return [(dark_forms[dark], forms[each].as_reference()) for dark, each in reference_of.items()]

    def _choose_pairing(self, listing: _Listing, forms: dict[Capture, Form]) -> pairing.Pairing:
        darks, references = listing.darks, listing.references
        chosen = pairing.choose_by_content(listing.pairings, {each: forms[each].sketch for each in forms})
        if self.tree.l3f_tree:
            return chosen or listing.pairings[0]
        if chosen is None:
            raise pairing.undecided_pairing(darks, references)
        named = pairing.pair_by_name(darks, references)
        by_position = [each for each in references if named.get(each) != chosen[each]]
        if by_position and len(references) > 1:
            example = by_position[0]
            log.info(
                f"{len(by_position)} of {len(references)} scenes in {example.path.parent} were paired "
                f"by sorted position, such as {chosen[example].path.name} with {example.path.name}."
            )
        return chosen

    def _source(self, form: Form, whites: Whites) -> Source:
        options = replace(form.options, white=recorded_white(form.levels.dtype, whites[form.levels]))
        return Source(path=self.manifest_path(form.capture.path), sha256=form.sha256, options=options)

    def _scene(
        self, split: Split, dark: Form, reference: Form | None, whites: Whites, takes: Counter[Capture]
    ) -> Scene:
        """The scene is named after its reference, unless that has several `takes`."""
        form = reference or dark
        if (dark.grid, dark.size) != (form.grid, form.size):
            sizes = f"{dark.geometry}, but its reference {form.capture.path} has {form.geometry}"
            advice = "" if self.tree.pairs else f"\n{discover.PAIRS_ADVICE}"
            raise L3FBenchError(f"{dark.capture.path} has {sizes}.{advice}")
        disparity, pfms = None, [each.capture.path / HCI_DISPARITY for each in (form, dark)]
        if pfm := next(filter(Path.is_file, pfms), None):
            read_pfm(pfm, form.size)
            disparity = Source(path=self.manifest_path(pfm), sha256=self.cache.file_hash(pfm))
        is_take = takes[form.capture] > 1
        return Scene(
            name=dark.capture.name if is_take else form.capture.name,
            take_of=form.capture.name if is_take else None,
            split=split,
            grid=form.grid,
            size=form.size,
            dark=self._source(dark, whites),
            reference=self._source(reference, whites) if reference else None,
            disparity=disparity,
            exposure=pairing.named_exposure(dark.capture, form.capture),
        )


def _refuse_views_as_scenes(forms: Sequence[Form]) -> None:
    singles = [form for form in forms if form.options.layout == "single"]
    folder = singles[0].capture.path.parent if singles else None
    if folder and is_grid_of_views(folder):
        sketches = [form.sketch for form in singles if form.capture.path.parent == folder]
        textured = sum(each.any() for each in sketches)
        # Stricter than for `holds_views`, because it rejects a folder that the user gave as scenes.
        if textured > 3 and neighbour_similarity(sketches) > 0.9:
            raise UndecidedError(
                f"The images in {folder} look like the views of one scene. "
                "Pass --layout views if they are, or --layout single if each is a scene."
            )


def _with_unique_names(scenes: list[Scene]) -> list[Scene]:
    """Make names unique across splits: the test scene keeps its name, others get their split as prefix.

    The same goes for the names of references that have several takes.
    """
    taken, seen = {scene.name for scene in scenes}, set()
    test_first = sorted(range(len(scenes)), key=lambda place: scenes[place].split != "test")
    for place in test_first:
        scene, name = scenes[place], scenes[place].name
        while name in seen or (name != scene.name and name in taken):
            name = f"{scene.split}-{name}"
        seen.add(name)
        scenes[place] = scene.model_copy(update={"name": name})
    taken, groups = {scene.name for scene in scenes if not scene.take_of}, {}
    for scene in (scenes[place] for place in test_first):
        if (group := scene.take_of) and scene.reference not in groups:
            while group in taken:
                group = f"{scene.split}-{group}"
            taken.add(group)
            groups[scene.reference] = group
    return [each.model_copy(update={"take_of": each.take_of and groups[each.reference]}) for each in scenes]
