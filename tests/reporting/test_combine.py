import numpy as np
import pytest

from l3fbench.api.report import report
from l3fbench.errors import UsageError
from l3fbench.metrics.measuring import conditions_hash
from l3fbench.metrics.registry import METRICS
from l3fbench.reporting.combine import combine
from l3fbench.reporting.load import load_folder
from l3fbench.results.run_record import Conditions, MetricRecord, ProtocolRecord, WeightsRecord
from tests.reporting.folders import PROTOCOL, PSNR, Folder, read_table, sliding_field

OTHER_WEIGHTS = {"weights": WeightsRecord(sha256="other", budget="paper")}


def run(path, psnr=(10, 12), name="net", scenes=2, content="", protocol=PROTOCOL, conditions="c", **fields):
    folder = Folder(path, protocol=protocol).dataset("d", scenes, content).method(name, psnr=psnr, **fields)
    folder.conditions.append(
        Conditions(dataset="d", protocol=protocol.name, metric="psnr", sha256=conditions)
    )
    return folder


def means(*folders):
    out = report(*(folder.save() for folder in folders), figures=False, root=folders[0].path.parent)
    return {
        (row.dataset, row.protocol, row.method): row.mean for row in read_table(out, "summary").itertuples()
    }


def test_different_methods_join_one_table(tmp_path):
    found = means(run(tmp_path / "a"), run(tmp_path / "b", (20, 22), "other"))
    assert found == {("d", "l3f", "net"): 11, ("d", "l3f", "other"): 21}


@pytest.mark.parametrize("dataset", ["d", "another"])
def test_two_versions_of_a_metric_get_two_columns_and_split_no_other(tmp_path, dataset):
    def scored(name, dataset, conditions, value):
        badpix = MetricRecord(name="depth-badpix", label="BadPix", higher_is_better=False)
        folder = Folder(tmp_path / name, (PSNR, badpix)).dataset(dataset, 1)
        folder.conditions.append(
            Conditions(dataset=dataset, protocol="l3f", metric=badpix.name, sha256=conditions)
        )
        return folder.method("net", psnr=[20], **{badpix.name: [value]}).save()

    def summary(*folders):
        table = read_table(report(*folders, figures=False, root=tmp_path), "summary")
        assert set(table.protocol) == {"l3f"} and set(table.method) == {"net"}
        return {(row.dataset, row.metric): row.mean for row in table.dropna(subset="mean").itertuples()}

    old = scored("old", "d", "the first version", 5)
    new = scored("new", dataset, conditions_hash(METRICS["depth-badpix"]), 30)
    assert summary(old) == {("d", "psnr"): 20, ("d", "depth-badpix"): 5}
    both = {
        ("d", "psnr"): 20,
        ("d", "depth-badpix-old"): 5,
        (dataset, "psnr"): 20,
        (dataset, "depth-badpix"): 30,
    }
    assert summary(old, new) == summary(new, old) == both


def test_one_method_split_over_folders_is_completed_and_not_counted_twice(tmp_path):
    first, second = (
        run(tmp_path / "a", (10, np.nan, 17), scenes=3),
        run(tmp_path / "b", (10.00001, 12, None), scenes=3),
    )
    assert means(first, second) == {("d", "l3f", "net"): 13}


@pytest.mark.parametrize(
    ("difference", "apart"),
    [
        ({"content": "other pixels"}, ("d (b)", "l3f", "net")),
        ({"scenes": 1}, ("d (b)", "l3f", "net")),
        (
            {"protocol": ProtocolRecord(name="l3f", version=2, description=PROTOCOL.description)},
            ("d", "l3f (b)", "net"),
        ),
        ({"conditions": "another alignment"}, ("d", "l3f (b)", "net")),
        (OTHER_WEIGHTS, ("d", "l3f", "net (b)")),
        ({}, ("d", "l3f", "net (b)")),
    ],
)
def test_what_differs_under_one_name_is_kept_apart(tmp_path, caplog, difference, apart):
    found = means(run(tmp_path / "a"), run(tmp_path / "b", (30, 30), **difference))
    assert found == {("d", "l3f", "net"): 11, apart: 30}
    assert "differs from an earlier one" in caplog.text


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({}, OTHER_WEIGHTS),
        ({}, {"parameters": {"gamma": 3}}),
        [{"inputs": {"scene:s0": "s0", "scene:s1": "s1", "code:./net.py": code}} for code in "xy"],
        ({"fidelity": "outside", "fingerprint": "x"}, {"fidelity": "outside", "fingerprint": "y"}),
        ({"fingerprint": ""}, {"fingerprint": ""}),
    ],
)
def test_halves_that_cannot_be_shown_to_be_one_method_give_no_mean(tmp_path, ours, theirs):
    found = means(run(tmp_path / "a", (10, None), **ours), run(tmp_path / "b", (None, 30), **theirs))
    assert len(found) == 2
    assert np.isnan(list(found.values())).all()


def test_a_renamed_method_keeps_its_own_images(tmp_path):
    field = sliding_field()
    first = run(tmp_path / "a").images(field).save()
    second = run(tmp_path / "b", **OTHER_WEIGHTS).images(1 - field).save()
    merged = combine([load_folder(first), load_folder(second)])
    assert first in merged.preview("d", "l3f", "s0", "net").path.parents
    assert second in merged.preview("d", "l3f", "s0", "net (b)").path.parents


def test_a_merge_does_not_replace_the_report_of_a_source(tmp_path):
    first, second = run(tmp_path / "a").save(), run(tmp_path / "b").save()
    with pytest.raises(UsageError, match="of its own"):
        report(first, second, out=first)
