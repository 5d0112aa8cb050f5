import inspect

import numpy as np
import pytest
from skimage.metrics import peak_signal_noise_ratio
from typer.main import get_command

import l3fbench
from l3fbench.cli.app import app
from l3fbench.formats.options import ReaderOptions
from l3fbench.speed import STAGES, scaling
from l3fbench.speed.timing import measure_speed, run_command


def test_each_command_is_a_documented_function():
    commands = {name.replace("-", "_") for name in get_command(app).commands}
    assert commands - set(l3fbench.__all__) == {"list", "speed"}
    for name in l3fbench.__all__:
        exported = getattr(l3fbench, name)
        assert callable(exported) and inspect.getdoc(exported), name


class Called(Exception):
    pass


@pytest.mark.parametrize("name", sorted(set(get_command(app).commands) - {"speed"}))
def test_each_option_reaches_the_api_argument_of_its_name(name, cli, monkeypatch):
    function = getattr(l3fbench, "catalogue" if name == "list" else name.replace("-", "_"))
    signature, options = inspect.signature(function), get_command(app).commands[name].params

    def record(*arguments, **keywords):
        bound = signature.bind(*arguments, **keywords).arguments
        reading = bound.pop("reading", None)
        assert reading is None or set(reading) == set(ReaderOptions.__annotations__)
        raise Called(bound | (reading or {}))

    monkeypatch.setattr(l3fbench, function.__name__, record)
    words = []
    for option in options:
        if option.param_type_name == "argument":
            words.append("x")
        elif option.required:
            words += [option.opts[0], "1"]
    with pytest.raises(Called) as called:
        cli(name, *words)
    assert set(called.value.args[0]) == {option.name for option in options}


def test_a_mistyped_reader_option_is_refused(tmp_path):
    for call in (l3fbench.read, l3fbench.ingest, l3fbench.audit, l3fbench.depth):
        with pytest.raises(TypeError, match="gird"):
            call(tmp_path, gird=(7, 7))


@pytest.mark.parametrize("command", get_command(app).commands)
def test_help_shows_an_example(cli, command):
    assert f"  l3fbench {command}" in cli(command, "--help").output


def test_one_score_for_any_stored_type():
    reference, restored = np.random.default_rng(0).integers(0, 256, (2, 1, 1, 20, 30, 3), np.uint8)
    expected = peak_signal_noise_ratio(reference, restored)
    for form in (restored, restored / 255, restored.astype(np.uint16) * 257):
        assert l3fbench.measure("psnr", form, reference).value == pytest.approx(expected, abs=1e-4)
    with pytest.raises(l3fbench.UsageError, match="floats from 0 to 1"):
        l3fbench.measure("psnr", restored.astype(float), reference)


@pytest.mark.parametrize("stage", [stage for stage in STAGES if stage not in ("scaling", "releases")])
def test_the_speed_benchmark_compares_like_with_like(stage):
    table = measure_speed([stage], quick=True)
    assert len(table) and (table.difference < (0.5 / 255 if stage in ("lime", "depth") else 1e-4)).all()


def test_speed_prints_growth_in_a_table_of_its_own(cli):
    plain, growth = cli("speed", "--quick", "--stages", "metrics,scaling").output.split("CPU seconds")
    assert "speedup" in plain and "ingest" not in plain and "nan" not in plain + growth
    *words, small, large, ratio = growth.splitlines()[3].split()
    assert words[:5] == ["ingest", "1", "to", "10", "scenes"]
    assert float(ratio) == pytest.approx(float(large) / float(small), rel=0.05)
    assert all(stage in cli("speed", "--help").output for stage in STAGES)


@pytest.mark.slow
def test_scaling_runs_every_command_and_times_no_failure(tmp_path):
    names = scaling.write_inputs(tmp_path, 6, 2)
    for command in scaling._WITH_SCENES.values():
        assert run_command(command.format_map(names), tmp_path).cpu_seconds > 0
    with pytest.raises(l3fbench.L3FBenchError, match="audit absent` failed"):
        run_command("audit absent", tmp_path)


def test_restore_reproduces_the_authors_script(shared_data, tmp_path, cli):
    import json

    import torch

    folder = shared_data / "l3fnet-reference"
    state = {}
    for index, (name, shape) in enumerate(json.loads((folder / "keys.json").read_text())):
        scale = 0.02 if len(shape) == 1 else 0.8 / np.sqrt(np.prod(shape[1:]))
        state[name] = torch.from_numpy(np.random.RandomState(index).standard_normal(shape) * scale).float()
    torch.save({"model": state}, tmp_path / "weights", _use_new_zipfile_serialization=False)
    call = (
        "restore",
        folder / "input.png",
        "out.npy",
        "--weights",
        "weights",
        "--layout",
        "tiled",
        "--grid",
        "15x15",
    )
    assert cli(*call, "--method", "l3fnet").status == 0
    assert np.abs(np.load(tmp_path / "out.npy") - np.load(folder / "expected.npy")).max() < 1e-4
    wrong = cli(*call, "--method", "sid")
    assert wrong.status == 1 and "weights" in wrong.output
