"""Whether training has seen a test scene. `find_overlaps` is the one rule, for datasets and weights alike."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import astuple, dataclass
from functools import cached_property
from itertools import product

import numpy as np

from l3fbench.curation.findings import command
from l3fbench.curation.signatures import decode_thumbnail, full_side, stored_thumbnail
from l3fbench.data import l3f
from l3fbench.data.dataset import Dataset
from l3fbench.data.l3f_recognition import best_match, likeness
from l3fbench.data.manifest import Scene
from l3fbench.errors import L3FBenchError
from l3fbench.geometry.overlap import FeatureImage, candidate_pairs, crop_score, in_common
from l3fbench.geometry.similarity import Gallery, shrink
from l3fbench.lightfield import Image, to_uint8
from l3fbench.results.run_record import Overlap
from l3fbench.storage.hashing import code_version, hash_values

# Re-encoded copies and second shots from one tripod score above this; other viewpoints stay far below.
COPY_SCORE = 0.95
# The same for the common part of two images, after one has been resampled onto the other.
CROP_SCORE = 0.9
# Two scenes share an object if this many features match.
SHARED_POINTS = 12
_COMPARED_SIDE = 128


@dataclass(frozen=True, eq=False)
class SceneIdentity:
    """The hashes and the thumbnail by which a scene is recognised in datasets and in weights' cards."""

    dataset: str
    name: str
    dark_sha256: str
    # The hash of the reference (or else of the dark capture), and the name of the array in that file.
    sha256: str
    key: str | None
    # The text from `stored_thumbnail`, or None if no image was read.
    thumbnail: str | None = None
    # The name that the manifest gives it if it is a scene of L3F.
    paper_name: str | None = None

    @property
    def files(self) -> list[tuple[str, str | None]]:
        dark = [(self.dark_sha256, None)] if self.dark_sha256 != self.sha256 else []
        return [(self.sha256, self.key), *dark]

    @property
    def content_id(self) -> str:
        """A short hash of the scene's content, by which a user confirms a copy."""
        return hash_values(self.sha256, self.key)[:12]

    @cached_property
    def image(self) -> FeatureImage | None:
        if self.thumbnail is None:
            return None
        return FeatureImage(to_uint8(decode_thumbnail(self.thumbnail)), full_side(self.thumbnail))

    @cached_property
    def recognised_as(self) -> str | None:
        """Which of L3F's scenes the thumbnail shows, even if it is mirrored or turned."""
        return best_match(*map(likeness, _orientations(self.image))) if self.image else None

    @property
    def l3f_name(self) -> str | None:
        return self.paper_name or self.recognised_as


def _are_split_in_l3f(test: SceneIdentity, train: SceneIdentity) -> bool:
    """Whether L3F itself tests on `test` and trains on `train`. Then they are no copies, however alike."""
    on_its_sides = test.recognised_as in l3f.HASHES["test"] and train.l3f_name in l3f.HASHES["train"]
    return on_its_sides or (test.l3f_name, train.l3f_name) in l3f.OVERLAPS.items()


def _orientations(image: FeatureImage) -> list[Image]:
    """The image at the compared size: as it is, and in the seven other ways to mirror and turn it."""
    small = shrink(image.pixels, _COMPARED_SIDE)
    return [np.ascontiguousarray(np.rot90(each, turn)) for each in (small, small[::-1]) for turn in range(4)]


def identify(dataset: Dataset, scene: Scene, *, read: bool = True) -> SceneIdentity:
    """Return the scene's identity. Without `read`, no file is opened and it has no thumbnail."""
    clearest, thumbnail = scene.reference or scene.dark, stored_thumbnail(dataset, scene) if read else None
    files = scene.dark.sha256, clearest.sha256, clearest.options.key
    return SceneIdentity(dataset.name, scene.name, *files, thumbnail, scene.paper_name)


def reference_id(dataset: Dataset, scene: Scene) -> str:
    """Return a short hash of the scene's reference, or of its dark capture if it has none."""
    return identify(dataset, scene, read=False).content_id


def identify_if_present(dataset: Dataset, scene: Scene, *, read: bool = True) -> SceneIdentity:
    """Return the scene's identity, without a thumbnail if its file is gone, as training files may be."""
    try:
        return identify(dataset, scene, read=read)
    except (L3FBenchError, OSError):
        return identify(dataset, scene, read=False)


def find_copies(
    scenes: Iterable[SceneIdentity], originals: Sequence[SceneIdentity]
) -> list[tuple[SceneIdentity, SceneIdentity]]:
    """Return the (scene, original) pairs of the same whole image, however encoded, mirrored or turned."""
    gallery = Gallery((each, shrink(each.image.pixels, _COMPARED_SIDE)) for each in originals if each.image)
    known_by = defaultdict(list)
    for original in originals:
        for file in original.files:
            known_by[file].append(original)
        if original.image is None:  # without a thumbnail, its name is the best evidence of its content
            known_by[original.dataset, original.name].append(original)
    copies = []
    for scene in scenes:
        found = [each for mark in (*scene.files, (scene.dataset, scene.name)) for each in known_by[mark]]
        if scene.image is not None:
            for turned in _orientations(scene.image):
                rated = gallery.search(turned, scene.image.stored.shape[:2], least=0.5)
                found += [each for score, each in rated if score > COPY_SCORE]
        copies += [(scene, original) for original in dict.fromkeys(found) if original is not scene]
    return copies


def compare_scenes(tests: Sequence[SceneIdentity], seen: Sequence[SceneIdentity]) -> list[Overlap]:
    """Return an overlap for each test scene and seen scene that share their content or an object."""
    same_content = dict.fromkeys(find_copies(tests, seen), True)
    ours, theirs = ([(each, each.image) for each in side if each.image] for side in (tests, seen))
    for first, second in candidate_pairs([image for _, image in ours], [image for _, image in theirs]):
        (test, test_image), (train, train_image) = ours[first], theirs[second]
        if test is not train and (test, train) not in same_content:
            common = in_common(test_image, train_image)
            if common.score > CROP_SCORE or common.points >= SHARED_POINTS:
                same_content[test, train] = common.score > CROP_SCORE
    for (test, test_image), (train, train_image) in product(ours, theirs):
        if crop_score(test_image, train_image) > CROP_SCORE:
            same_content[test, train] = True
    return [
        Overlap(
            test=test.name,
            train=train.name,
            train_set=train.dataset,
            content_id=train.content_id,
            same_content=same and not _are_split_in_l3f(test, train),
        )
        for (test, train), same in same_content.items()
    ]


def find_overlaps(dataset: Dataset, seen: Sequence[SceneIdentity], *, read: bool = True) -> list[Overlap]:
    """What the dataset's test scenes share with the scenes `seen` in training: their content, or an object.

    Without `read`, no test file is opened and only equal files are found.
    """
    if not seen:
        return []
    tests = [identify_if_present(dataset, scene, read=read) for scene in dataset.scenes("test")]
    key = hash_values([list(map(astuple, side)) for side in (tests, seen)], code_version())
    found = dataset.cache.value("overlaps", key, lambda: list(map(dict, compare_scenes(tests, seen))))
    return with_confirmations(dataset, [Overlap(**each) for each in found])


def with_confirmations(dataset: Dataset, overlaps: Iterable[Overlap]) -> list[Overlap]:
    """Return the overlaps, each with the reason for which the user accepted it, if there is one."""
    reasons = {change.action: change.reason for change in dataset.manifest.changes}
    actions = ((each, copy_confirmation(dataset, each.test, each.content_id)) for each in overlaps)
    return [each.model_copy(update={"confirmed": reasons.get(action)}) for each, action in actions]


def split_overlaps(dataset: Dataset, train_set: Dataset | None = None, *, read: bool = True) -> list[Overlap]:
    """Return the test scenes' overlaps with the seen scenes of `train_set`, by default the dataset's own."""
    owner = train_set or dataset
    seen = [identify_if_present(owner, scene, read=read) for scene in owner.seen_scenes()]
    return find_overlaps(dataset, seen, read=read)


def copy_confirmation(dataset: Dataset, test: str, content_id: str) -> str:
    """The action that `confirm` logs for a copy. It names both contents, so it expires if either changes."""
    return f"confirm copy {reference_id(dataset, dataset.scene(test))} of {content_id}"


def confirm_command(dataset: Dataset, leak: Overlap) -> str:
    own = {reference_id(dataset, scene) for scene in dataset.seen_scenes()}
    options = () if leak.content_id in own else ("--copy-of", leak.content_id)
    return command("confirm", dataset, leak.test, options=options, reason="the public split has it")
