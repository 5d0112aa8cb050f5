"""One split for all datasets that share references."""

import numpy as np
import pytest

import l3fbench
from l3fbench.curation import corrections
from l3fbench.curation.leakage import split_overlaps
from tests.curation.specimens import dim, lit, offered, reloaded, write_dataset
from tests.data.test_takes import names_in_test, shoot
from tests.formats.fields import photographed


def campaign(root, names=("abc", "cxy"), fields=None):
    """Datasets d0, d1, ... with the same references, in order, under the given names."""
    fields = fields or [lit(seed)[1:3, 1:3] for seed in range(len(names[0]))]
    return [
        write_dataset(
            root,
            {name: (dim(views, 20 + number), views) for name, views in zip(own, fields, strict=True)},
            train=own,
            name=f"d{number}",
        )
        for number, own in enumerate(names)
    ]


def held_out(datasets):
    return [names_in_test(reloaded(dataset)) for dataset in datasets]


def test_scenes_are_matched_by_reference_not_by_name(cli, tmp_path):
    datasets = campaign(tmp_path)
    done = cli("split", "d0,d1", "test", "c", "x", "--reason", "held out")
    assert done.status == 0 and "To split them alike" not in done.output
    assert held_out(datasets) == [{"b", "c"}, {"x", "y"}]


def test_all_or_nothing(cli, tmp_path, monkeypatch):
    datasets = campaign(tmp_path)
    assert cli("split", "d0,d1", "test", "a", "nowhere", "--reason", "r").status == 2
    assert cli("split", "d0,absent", "test", "a", "--reason", "r").status == 2
    write_record = corrections.write_record

    def full_disk(path, record):
        if record.name == "d1":
            raise OSError("No space left on device")
        write_record(path, record)

    monkeypatch.setattr(corrections, "write_record", full_disk)
    assert cli("split", "d0,d1", "test", "a", "--reason", "r").status == 1
    assert [reloaded(each).manifest for each in datasets] == [each.manifest for each in datasets]


def test_a_lone_split_is_reported_with_commands_that_mend_it(cli, tmp_path):
    datasets = campaign(tmp_path, ("abc", "cxy", "abc"))
    (follow,) = offered(cli("split", "d0", "test", "a", "--reason", "r").output)
    findings = l3fbench.audit("d1").findings.query("check == 'campaign'")
    assert list(findings.scene) == ["c"] and "test split of d0 (as 'a')" in findings.message.iloc[0]
    assert cli(*offered(findings.message.iloc[0])[0]).status == 0
    assert held_out(datasets) == [set(), set(), set()]
    assert cli(*follow).status == 0
    assert held_out(datasets) == [{"a"}, {"c"}, {"a"}]
    assert "campaign" not in set(l3fbench.audit("d1").findings.check)


def test_ingest_reports_a_split_that_disagrees(cli, tmp_path):
    shoot(tmp_path, {f"{name}.png": [f"{name}_take{take}.png" for take in (1, 2)] for name in "ab"})
    folders = ("--dark", "datasets/night/low", "--reference", "datasets/night/gt")
    assert not offered(cli("ingest", "night", "--test", "a").output)
    (follow,) = offered(cli("ingest", "--name", "again", *folders, "--test", "a,b").output)
    assert cli(*follow).status == 0
    assert len(names_in_test(l3fbench.load_dataset("night"))) == 4


def test_a_draw_is_seeded_and_keeps_shared_objects_together(tmp_path):
    wide = photographed((3, 3), (160, 240))
    textures = np.random.default_rng(0).integers(0, 256, (4, 1, 1, 20, 20, 3), np.uint8)
    others = [np.tile(each.repeat(8, 2).repeat(8, 3), (3, 3, 1, 1, 1)) for each in textures]
    datasets = campaign(tmp_path, ("abcdef", "uvwxyz"), [wide[:, :, :, :160], wide[:, :, :, 80:], *others])
    apart = l3fbench.split("d0", "test", "a", reason="r", root=tmp_path)
    assert [(each.train, each.same_content) for each in split_overlaps(apart)] == [("b", False)]

    def draw(seed, order=("d0", "d1")):
        l3fbench.split(order, "test", share=0.5, seed=seed, reason="drawn", root=tmp_path)
        ours, theirs = held_out(datasets)
        assert len(ours) == 3 and theirs == {"uvwxyz"["abcdef".index(name)] for name in ours}
        assert ("a" in ours) == ("b" in ours)
        return frozenset(ours)

    draws = [draw(seed) for seed in range(4)]
    assert len(set(draws)) > 1 and draw(0, ("d1", "d0")) == draws[0]
    assert reloaded(datasets[0]).manifest.changes[-1].reason == "drawn (share 0.5, seed 0)"


def test_a_draw_counts_takes_as_one_scene(tmp_path):
    shoot(tmp_path, {"a.png": [f"a_{take}.png" for take in range(4)], "b.png": ["b_1.png", "b_2.png"]})
    drawn = l3fbench.split("night", "test", share=0.5, reason="r", root=tmp_path)
    assert (drawn.scene_count("test"), drawn.scene_count("train")) == (1, 1)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("test", "Name at least one scene"),
        ("test a --share 0.5", "Either name"),
        ("test a --seed 1", "Either name"),
        ("test --share 30", "between 0 and 1"),
        ("train --share 0.5", "held out"),
        ("test --share 0.5", "stay together: a + b"),
    ],
)
def test_a_draw_that_cannot_be_made(cli, tmp_path, words, message):
    campaign(tmp_path, ["ab"], [lit(0), lit(0)[:, :, :, ::-1]])
    done = cli("split", "d0", *words.split(), "--reason", "r")
    assert done.status and message in done.output


def test_a_drawn_val_split_leaves_the_test_scenes_alone(tmp_path):
    datasets = campaign(tmp_path, ("abcd", "wxyz"))
    l3fbench.split(["d0", "d1"], "test", "a", reason="r", root=tmp_path)
    for drawn in l3fbench.split(["d0", "d1"], "val", share=0.5, reason="r", root=tmp_path):
        assert [drawn.scene_count(split) for split in ("train", "val", "test")] == [1, 2, 1]
    assert held_out(datasets) == [{"a"}, {"w"}]
