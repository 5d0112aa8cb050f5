"""From a dataset's folders to its scenes: paired, checked, named and split."""

import logging
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from natsort import natsorted

from l3fbench.data import l3f, pairing
from l3fbench.data.discover import Capture, Part, Tree, list_captures, paired_keys, scene_paths
from l3fbench.data.inspection import Form, inspect_dark, inspect_leading, neighbour_similarity
from l3fbench.data.l3f_recognition import name_scenes
from l3fbench.data.manifest import Scene, Source
from l3fbench.data.takes import DarkCaptures, list_dark_captures, with_unique_groups
from l3fbench.errors import L3FBenchError, UsageError
from l3fbench.formats.options import ReadOptions, UndecidedError
from l3fbench.formats.pfm import read_pfm
from l3fbench.formats.suffixes import is_array_file
from l3fbench.formats.view_names import is_grid_of_views
from l3fbench.formats.white import ValueRange, dataset_whites, recorded_white
from l3fbench.storage.cache import Cache

log = logging.getLogger(__name__)

HCI_DISPARITY = "gt_disp_lowres.pfm"

Inspected = tuple[Capture, Form]
# A dark capture and its reference.
InspectedPair = tuple[Inspected, Inspected | None]
Whites = Mapping[ValueRange, float]


@dataclass(frozen=True)
class TreeScan:
    """Reads a `Tree` and builds the scenes of its manifest."""

    tree: Tree
    options: ReadOptions
    reference_key: str | None
    cache: Cache
    # Converts a path to the form that the manifest stores.
    manifest_path: Callable[[Path], str]

    def scenes(self) -> list[Scene]:
        """All scenes of the tree. Those that are in no split folder are test scenes."""
        listed = [self._list_part(part) for part in self.tree.parts]
        leading = [capture for darks, references, _ in listed for capture in references or darks.captures]
        dark_options, leading_options = self._options(self.tree.parts[0])
        like_l3f = l3f.is_l3f_name(self.tree.name)
        forms = dict(
            zip(
                leading, inspect_leading(leading, leading_options, self.cache, like_l3f=like_l3f), strict=True
            )
        )
        if self.options.layout is None:
            _refuse_views_as_scenes(forms)
        if like_l3f:
            _require_one_size(forms)
        pairs: list[list[InspectedPair]] = []
        for darks, references, pairings in listed:
            if darks.reference_of:
                pairs.append(self._takes(darks.reference_of, forms, dark_options))
            elif references:
                partners = self._partners(darks.captures, references, pairings, forms, dark_options)
                pairs.append([(partners[each], (each, forms[each])) for each in references])
            else:
                pairs.append([((dark, forms[dark]), None) for dark in darks.captures])
        whites = dataset_whites(
            [reference[1].levels for part in pairs for _, reference in part if reference],
            [dark[1].levels for part in pairs for dark, _ in part],
            self.options.white,
        )
        scenes = []
        for part, its_pairs in zip(self.tree.parts, pairs, strict=True):
            found = _name_takes([self._scene(part, *pair, whites) for pair in its_pairs], its_pairs)
            found = name_scenes(
                found,
                [(reference or dark)[1].l3f_likeness for dark, reference in its_pairs],
                [dark.mean / whites[dark.levels] for (_, dark), _ in its_pairs],
            )
            # L3F keeps its authors' order, by which their scripts number the outputs.
            scenes += found if self.tree.l3f_tree else natsorted(found, key=lambda scene: scene.name)
        return with_unique_groups(_with_unique_names(scenes))

    def _options(self, part: Part) -> tuple[ReadOptions, ReadOptions]:
        """Read options for the dark captures, and for the captures that set the layout."""
        if part.reference is None:
            return self.options, self.options
        dark_key, reference_key = self.options.key, self.reference_key or self.options.key
        if part.dark.exists() and part.reference.exists() and part.dark.samefile(part.reference):
            if dark_key is None and reference_key is None:
                dark_key, reference_key = _known_keys(part.dark)
            if dark_key == reference_key:
                raise UsageError(
                    f"The dark captures and the references are both {part.dark}. "
                    "If its files hold both, name the arrays with --key and --reference-key."
                )
        return replace(self.options, key=dark_key), replace(self.options, key=reference_key)

    def _list_part(self, part: Part) -> tuple[DarkCaptures, list[Capture], list[pairing.Pairing]]:
        dark_options, reference_options = self._options(part)
        if part.reference is None:
            return DarkCaptures(list_captures(part.dark, dark_options), {}), [], []
        references = list_captures(part.reference, reference_options)
        darks = list_dark_captures(part.dark, references, dark_options)
        return (
            darks,
            references,
            [] if darks.reference_of else pairing.candidate_pairings(darks.captures, references),
        )

    def _takes(
        self, reference_of: dict[Capture, Capture], forms: dict[Capture, Form], options: ReadOptions
    ) -> list[InspectedPair]:
        """Each dark capture with the reference that it is named after."""
        references = [(each, forms[each]) for each in reference_of.values()]
        inspected = inspect_dark(list(reference_of), [form for _, form in references], options, self.cache)
        return list(zip(zip(reference_of, inspected, strict=True), references, strict=True))

    def _partners(
        self,
        darks: Sequence[Capture],
        references: Sequence[Capture],
        pairings: Sequence[pairing.Pairing],
        forms: dict[Capture, Form],
        options: ReadOptions,
    ) -> dict[Capture, Inspected]:
        """Each reference's dark capture."""
        first = pairings[0]
        inspected = inspect_dark(list(first.values()), [forms[each] for each in first], options, self.cache)
        dark_forms = dict(zip(first.values(), inspected, strict=True))
        sketches = {capture: form.sketch for capture, form in (forms | dark_forms).items()}
        chosen = pairing.choose_by_content(pairings, sketches)
        if chosen is None and not self.tree.l3f_tree:
            raise pairing.undecided_pairing(darks, references)
        chosen = chosen or first
        named = pairing.pair_by_name(darks, references)
        by_position = [each for each in references if named.get(each) != chosen[each]]
        if by_position and len(references) > 1 and not self.tree.l3f_tree:
            example = by_position[0]
            log.info(
                f"{len(by_position)} of {len(references)} scenes in {example.path.parent} were paired "
                f"by sorted position, such as {chosen[example].path.name} with {example.path.name}."
            )
        return {reference: (dark, dark_forms[dark]) for reference, dark in chosen.items()}

    def _source(self, capture: Capture, form: Form, whites: Whites) -> Source:
        options = replace(form.options, white=recorded_white(form.levels.dtype, whites[form.levels]))
        return Source(path=self.manifest_path(capture.path), sha256=form.sha256, options=options)

    def _disparity(self, folders: Sequence[Path], size: tuple[int, int]) -> Source | None:
        for path in (folder / HCI_DISPARITY for folder in folders):
            if path.is_file():
                read_pfm(path, size)
                return Source(path=self.manifest_path(path), sha256=self.cache.file_hash(path))
        return None

    def _scene(self, part: Part, dark: Inspected, reference: Inspected | None, whites: Whites) -> Scene:
        capture, form = reference or dark
        if (dark[1].grid, dark[1].size) != (form.grid, form.size):
            raise L3FBenchError(
                f"{dark[0].path} has {dark[1].geometry}, "
                f"but its reference {capture.path} has {form.geometry}."
            )
        return Scene(
            name=capture.name,
            split=part.split or "test",
            grid=form.grid,
            size=form.size,
            dark=self._source(*dark, whites),
            reference=self._source(*reference, whites) if reference else None,
            disparity=self._disparity([capture.path, dark[0].path], form.size),
            exposure=pairing.named_exposure(dark[0], capture),
        )


def _known_keys(place: Path) -> tuple[str | None, str | None]:
    file = next(filter(is_array_file, scene_paths(place, ReadOptions())), None)
    return (file and paired_keys(file)) or (None, None)


def _refuse_views_as_scenes(forms: dict[Capture, Form]) -> None:
    singles = [capture for capture, form in forms.items() if form.options.layout == "single"]
    folder = singles[0].path.parent if singles else None
    if folder and is_grid_of_views(folder):
        sketches = [forms[capture].sketch for capture in singles if capture.path.parent == folder]
        textured = sum(each.any() for each in sketches)
        # Stricter than for `holds_views`, because it rejects a folder that the user gave as scenes.
        if textured > 3 and neighbour_similarity(sketches) > 0.9:
            raise UndecidedError(
                f"The images in {folder} look like the views of one scene. "
                "Pass --layout views if they are, or --layout single if each is a scene."
            )


def _require_one_size(forms: dict[Capture, Form]) -> None:
    usual = Counter(form.geometry for form in forms.values()).most_common(1)[0][0]
    for capture, form in forms.items():
        if form.geometry != usual and any(other.size in l3f.VIEW_SIZES for other in forms.values()):
            raise L3FBenchError(f"{capture.path} has {form.geometry}, but the other scenes have {usual}.")


def _name_takes(scenes: Sequence[Scene], pairs: Sequence[InspectedPair]) -> list[Scene]:
    """Name the scenes that share a reference after their dark captures, and record that they are takes."""
    counts = Counter(scene.name for scene in scenes)
    return [
        scene.model_copy(update={"name": dark.name, "take_of": scene.name})
        if counts[scene.name] > 1
        else scene
        for scene, ((dark, _), _) in zip(scenes, pairs, strict=True)
    ]


def _with_unique_names(scenes: list[Scene]) -> list[Scene]:
    """Make names unique across splits: the test scene keeps its name, others get their split as prefix."""
    taken = {scene.name for scene in scenes}
    seen: set[str] = set()
    renamed = {}
    for place, scene in sorted(enumerate(scenes), key=lambda entry: entry[1].split != "test"):
        name = scene.name
        while name in seen or (name != scene.name and name in taken):
            name = f"{scene.split}-{name}"
        seen.add(name)
        renamed[place] = scene.model_copy(update={"name": name})
    return [renamed[place] for place in range(len(scenes))]
