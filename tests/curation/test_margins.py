"""How far real data stays from each threshold on `similarity`. Run with `-m slow -s` to see it."""

from itertools import combinations, permutations, product

import cv2
import numpy as np
import pytest
from scipy import ndimage

from l3fbench.benchmark.external.identity import RECOGNISED, pattern, shifted_resemblance
from l3fbench.curation.leakage import COPY_SCORE, CROP_SCORE, SHARED_POINTS
from l3fbench.curation.pairs import is_mismatch, pair_evidence
from l3fbench.curation.signatures import decode_thumbnail, encode_thumbnail, signature_of
from l3fbench.data.darkening import random_motion
from l3fbench.data.generate import generate_scene
from l3fbench.data.inspection import NEIGHBOUR_SCORE, neighbour_similarity
from l3fbench.data.pairing import PAIR_SCORE
from l3fbench.formats.options import ReadOptions
from l3fbench.formats.reading import read_stored
from l3fbench.geometry.overlap import FeatureImage, in_common
from l3fbench.geometry.similarity import Gallery, similarity, sketch
from l3fbench.lightfield import Window, centre_view, grey, grid_of, take_views, to_float, to_uint8
from tests.curation.specimens import dim

pytestmark = pytest.mark.slow

FIELDS = ["well-lit/2067", "well-lit/Stanford_Lytro_general_11_esl", "hci/cotton", "hci/kitchen-3x3"]
# LOL's 23 repeats its 22.
FRAMES = [1, 22, 55, 111, 146, 179, 493, 547, 665]
LRT = ["book1", "book2", "toy1", "toy2"]


def verdicts(dark, reference, size):
    """Whether the pair is proved, and whether it is scored."""
    evidence = pair_evidence(dark, reference, size)
    return evidence.holds, not is_mismatch(dark, reference, size, evidence)


def assert_margins(label, pairs):
    signed = [(signature_of(dark), signature_of(lit), lit.shape[2:4]) for dark, lit in pairs]

    def margin(dark, reference):
        evidence = pair_evidence(dark[0], reference[1], dark[2])
        return evidence.found.score / evidence.needed

    true = [margin(each, each) for each in signed]
    false = [margin(*two) for two in permutations(signed, 2)]
    print(f"\n{label}: {len(true)} true, least {min(true):.2f}; {len(false)} false, most {max(false):.2f}")
    assert min(true) > 1 > max(false)
    assert all(
        verdicts(dark[0], other[1], dark[2]) == (False, False) for dark, other in permutations(signed, 2)
    )
    assert_copy_margins(label, [lit for _, lit in pairs])
    centres = [(to_float(centre_view(dark)), to_float(centre_view(lit))) for dark, lit in pairs]
    assert_sketch_margins(label, centres)
    assert_output_margins(label, centres)


def assert_copy_margins(label, fields):
    """A copy is darker, and has been through JPEG."""

    def copy(views):
        jpeg = cv2.imencode(
            ".jpg", to_uint8(0.6 * to_float(centre_view(views))), (cv2.IMWRITE_JPEG_QUALITY, 70)
        )
        return cv2.imdecode(jpeg[1], cv2.IMREAD_COLOR)

    def score(first, second):
        gallery = Gallery([("first", signature_of(first[None, None]).mean)])
        return next(gallery.search(signature_of(second[None, None]).mean, second.shape[:2]))[0]

    true = [score(centre_view(each), copy(each)) for each in fields]
    false = [score(centre_view(first), centre_view(second)) for first, second in combinations(fields, 2)]
    print(f"  copies: least {min(true):.2f}; others at most {max(false):.2f}")
    assert min(true) > COPY_SCORE > max(false)


def scores_of(pairs, reduce, score=lambda first, second: similarity(first, second).score):
    """The similarities of the true pairs, and for each dark image its best with another reference."""
    table = np.array([[score(reduce(dark), reduce(lit)) for _, lit in pairs] for dark, _ in pairs])
    return np.diag(table), np.where(np.eye(len(pairs)), -1, table).max(axis=1)


def assert_sketch_margins(label, pairs):
    """As `ingest` chooses among the pairings that the names allow."""
    true, rivals = scores_of(pairs, sketch)
    print(f"  ingest: least {true.min():.2f}; others at most {rivals.max():.2f}")
    assert true.min() > PAIR_SCORE > rivals.max()


def assert_output_margins(label, pairs):
    """As `score` recognises an output, here the worst that is honest: the dark view itself."""
    true, rivals = scores_of(pairs, pattern, shifted_resemblance)
    print(f"  outputs: least {true.min():.2f}; others at most {rivals.max():.2f}")
    assert true.min() > RECOGNISED > rivals.max()


@pytest.fixture(scope="module")
def fields(shared_data):
    stored = [read_stored(shared_data / name).views for name in FIELDS]
    stored += [lrt(shared_data, "Normal", name) for name in LRT]
    return [to_float(take_views(v, Window.central(grid_of(v), (3, 3)))[:, :, :376, :512]) for v in stored]


def lrt(shared_data, role, name):
    return read_stored(
        shared_data / f"lrt-pairs/{role}/{name}.jpeg", ReadOptions("interleaved", (7, 7))
    ).views


def lol(shared_data, role, number):
    return read_stored(shared_data / f"lol/{role}/{number}.png", ReadOptions("single")).views


def shifted_at_level_100(references):
    rng = np.random.default_rng(0)
    return [(dim(views, motion=random_motion(rng, 10, 0.3)), views) for views in references]


def test_real_pairs(shared_data):
    assert_margins("LRT", [(lrt(shared_data, "Input", n), lrt(shared_data, "Normal", n)) for n in LRT])
    assert_margins("LOL", [(lol(shared_data, "low", n), lol(shared_data, "high", n)) for n in FRAMES])


def test_crops_of_real_pairs_with_plain_walls(shared_data):
    crops = []
    for name in LRT:
        pair = [lrt(shared_data, role, name) for role in ("Input", "Normal")]
        for y, x in product(range(0, 384, 96), range(0, 512, 128)):
            crops.append([signature_of(views[:, :, y : y + 96, x : x + 128]) for views in pair])
    true = np.array([verdicts(*crop, (96, 128)) for crop in crops])
    false = np.array([verdicts(first[0], second[1], (96, 128)) for first, second in permutations(crops, 2)])
    print(f"\nproved, scored: {true.sum(axis=0)} of {len(true)}; {false.sum(axis=0)} of {len(false)}")
    assert true[:, 1].all()
    assert false[:, 1].mean() < 0.005


def test_real_scenes_at_level_100(shared_data, fields):
    assert_margins("fields", shifted_at_level_100(fields))
    assert_margins("frames", shifted_at_level_100([lol(shared_data, "high", n) for n in FRAMES]))


def test_another_camera_with_blotchy_noise_and_crushed_shadows(fields):
    rng = np.random.default_rng(0)

    def capture(views):
        noise = ndimage.gaussian_filter(rng.standard_normal(views.shape, np.float32), (0, 0, 1, 1, 0))
        return to_uint8((4 * views**1.5 - 0.7 + noise / noise.std() * 0.7) / 255)

    assert_margins("other camera", [(capture(views), views) for views in fields])


def test_generated_scenes_that_share_textures():
    scenes = [generate_scene(seed, (5, 5), (112, 208), "test").views for seed in range(12)]
    assert_margins("generated", shifted_at_level_100(scenes))


def test_neighbouring_views_and_neighbouring_scenes(shared_data, fields):
    views = [neighbour_similarity([sketch(view) for view in field[1]]) for field in fields]
    frames = [sketch(lol(shared_data, "high", number)[0, 0]) for number in FRAMES]
    scenes = [neighbour_similarity(frames[first : first + 4]) for first in range(len(frames) - 3)]
    print(f"\nviews of one scene: least {min(views):.2f}; separate scenes: at most {max(scenes):.2f}")
    assert min(views) > 0.9 > NEIGHBOUR_SCORE > max(scenes)


def altered(image, rng):
    """A crop of half the area or more, perhaps mirrored, turned, resized, darkened, and through JPEG."""
    height, width = (int(side * rng.uniform(0.7, 0.97)) for side in image.shape)
    top, left = (rng.integers(spare + 1) for spare in np.subtract(image.shape, (height, width)))
    crop = np.rot90(image[top : top + height, left : left + width][:: rng.choice([1, -1])], rng.integers(4))
    crop = ndimage.rotate(crop, rng.choice([0, 3]), reshape=False, order=1, mode="reflect")
    scale = rng.uniform(0.6, 1.2)
    return cv2.resize(
        0.7 * crop ** rng.uniform(0.8, 1.25), None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA
    )


def test_crops_and_shared_objects(shared_data, fields):
    def features(image):
        return FeatureImage(decode_thumbnail(encode_thumbnail(image)))

    views = dict(zip(FIELDS + LRT, map(centre_view, fields), strict=True))
    views |= {number: to_float(lol(shared_data, "high", number)[0, 0]) for number in FRAMES}
    images, rng = {name: features(grey(view)) for name, view in views.items()}, np.random.default_rng(0)
    true = [
        in_common(images[name], features(altered(grey(view), rng))).score
        for name, view in views.items()
        for _ in range(4)
    ]
    others = {pair: in_common(*map(images.get, pair)) for pair in combinations(images, 2)}
    sharing = [others.pop(pair) for pair in (("book1", "book2"), ("toy1", "toy2"))]
    print(f"\n{len(true)} altered copies: least {np.sort(true)[:4].round(2)}; sharing objects: {sharing}")
    print(len(others), "others:", sorted((each.points, str(pair)) for pair, each in others.items())[-4:])
    print(f"highest score of others: {max(each.score for each in others.values()):.2f}")
    assert min(true) > CROP_SCORE > max(each.score for each in (*sharing, *others.values()))
    assert (
        min(each.points for each in sharing) >= SHARED_POINTS > max(each.points for each in others.values())
    )
