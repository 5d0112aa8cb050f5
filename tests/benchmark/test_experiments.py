import json

import pytest

import l3fbench
from l3fbench.benchmark.experiment import read_experiment, shipped_experiments
from l3fbench.errors import L3FBenchError
from tests.benchmark.running import run
from tests.stand_ins import write_l3f_stand_in


@pytest.fixture(scope="module")
def l3f(tmp_path_factory):
    root = tmp_path_factory.mktemp("l3f")
    write_l3f_stand_in(root, size=(24, 32), scenes=(1, 1))
    return root


@pytest.mark.parametrize("name", shipped_experiments())
def test_a_shipped_experiment_runs_to_its_table(l3f, name, monkeypatch, request):
    monkeypatch.setenv("L3FBENCH_MODELS", str(l3f / "no-models"))
    experiment = read_experiment(shipped_experiments()[name])
    settings = {"batch": 1, "patch": 20}
    if any(row.set.get("contextual_weight") for row in experiment.methods):
        request.getfixturevalue("vgg16")
        settings["vgg"] = "vgg16"
    # The leaderboard's eleven networks would be trained anew for each level.
    datasets = experiment.datasets[: 1 if name == "l3f-leaderboard" else None]
    scores = l3fbench.run(
        name,
        datasets=datasets or ["L3F-20"],
        protocol=None if experiment.protocol == "single" else "2x2",
        metrics=["psnr"],
        steps=2,
        settings=settings,
        jobs=1,
        report=False,
        root=l3f,
    )
    assert not scores.status.str.startswith("failed").any(), set(scores.status)
    changed = " ".join(f"{setting}={value}" for setting, value in settings.items())
    rows = set(scores.method.str.removesuffix(f" ({changed})"))
    assert rows == {row.name or row.method for row in experiment.methods}
    assert name == "l3fnet-wild" or scores.value.notna().all()
    folder = l3fbench.report(l3f / "reports" / name, figures=False, root=l3f)
    tables = "".join(table.read_text() for table in folder.glob("tables/*.tex"))
    methods = json.loads((folder / "run.json").read_text())["methods"]
    assert all(method["label"] in tables for method in methods)


@pytest.mark.parametrize(
    "text",
    [
        'methods = ["gain", "he"]\ndatasets = ["é"]',
        '\ufeffmethods = ["gain", "he"]\r\ndatasets = ["é"]\r\n',
        'methods = "gain, he"\ndatasets = "é"',
        'datasets = ["é"]\n[[methods]]\nmethod = "gain"\n[[methods]]\nmethod = "he"',
    ],
)
def test_ways_to_type_the_same_file(tmp_path, text):
    (tmp_path / "e.toml").write_bytes(text.encode())
    experiment = read_experiment(tmp_path / "e.toml")
    assert [row.method for row in experiment.methods] == ["gain", "he"] and experiment.datasets == ("é",)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'method = ["gain"]', "method: Extra inputs"),
        (b'methods = ["gain"', "e.toml as UTF-8 TOML"),
        ('methods = ["gain"]'.encode("utf-16"), "UTF-8"),
        (b"format_version = 4", "Upgrade l3fbench"),
        (b'methods = ["gain", "gain"]', "Two rows are named 'gain'"),
    ],
)
def test_a_faulty_file_names_the_cause(tmp_path, content, message):
    (tmp_path / "e.toml").write_bytes(content)
    with pytest.raises(L3FBenchError, match=message):
        l3fbench.run(tmp_path / "e.toml", root=tmp_path)


def test_a_named_row_stores_its_weights_under_its_name_unless_they_are_stored_already(tiny):
    l3fbench.train("zero-dce", "synthetic-20", views=(1, 1), steps=1, root=tiny)
    rows = {"plain": "{}", "small": "{ patch = 16 }", "twin": "{ patch = 16 }"}
    entries = (
        f'[[methods]]\nmethod = "zero-dce"\nname = "{name}"\nset = {own}\n' for name, own in rows.items()
    )
    (tiny / "rows.toml").write_text("".join(entries))
    for methods in (None, ["twin"]):
        assert set(run(tiny, methods, experiment=tiny / "rows.toml", steps=1, protocol="single").status) == {
            "ok"
        }
        assert sorted(path.parts[-3] for path in tiny.glob("baselines/*/*/*.safetensors")) == [
            "small",
            "zero-dce",
        ]
