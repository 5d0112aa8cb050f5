"""A metric in the workspace's metrics/."""

import numpy as np
import pytest

import l3fbench
from tests.benchmark.running import COUNTING, add_method, calls, run

SCALED_MSE = """
HIGHER_IS_BETTER = False
LABEL = "Scaled error"

def score(restored, reference):
    from metrics import _scale
    return _scale.FACTOR * ((restored.astype(float) - reference) ** 2).mean()
"""


def add_metric(root, name, source):
    (root / "metrics").mkdir(exist_ok=True)
    (root / "metrics" / f"{name}.py").write_text(source)


def values(scores, metric):
    return scores[scores.metric == metric].value.to_numpy()


def test_a_metric_is_shown_like_any_other_and_an_edit_reruns_no_method(tiny):
    add_method(tiny, "mine", COUNTING.format(factor=20))
    add_metric(tiny, "scaled", SCALED_MSE)
    add_metric(tiny, "_scale", "FACTOR = 255 ** 2")
    scores = run(tiny, ["gain", "mine"], metrics=["mse", "scaled"])
    assert values(scores, "scaled") == pytest.approx(values(scores, "mse"), rel=1e-5)
    folder = l3fbench.report(root=tiny, figures=False)
    table = (folder / "tables" / "metrics_synthetic-20_3x3.md").read_text()
    assert "Scaled error ↓" in table
    assert "mean/3x3/synthetic-20/mine/scaled" in (folder / "macros.tex").read_text()
    assert "scaled" in [each["name"] for each in l3fbench.catalogue("metrics", root=tiny)]

    # The helper is imported only as the metric scores.
    add_metric(tiny, "_scale", "FACTOR = 2 * 255 ** 2")
    assert set(l3fbench.summarise(root=tiny).metric) == {"mse"}
    again = run(tiny, ["mine"], metrics=["mse", "scaled"])
    assert values(again, "scaled") == pytest.approx(2 * values(again, "mse"), rel=1e-5)
    assert calls(tiny) == 2
    summary = l3fbench.summarise(root=tiny)
    assert list(summary[summary.metric == "scaled"].method) == ["mine"]


def test_a_failure_costs_only_that_metric(tiny):
    failing = {
        "crash": ("import os\nHIGHER_IS_BETTER = True\ndef score(restored): os._exit(3)", "exit status 3"),
        "typo": ("def score(:", "SyntaxError"),
        "undirected": ("def score(restored): return 1", "HIGHER_IS_BETTER"),
        "nan": ("HIGHER_IS_BETTER = True\ndef score(restored): return float('nan')", "NaN"),
        "eraser": ("HIGHER_IS_BETTER = True\ndef score(a, b):\n a[:] = b[:] = 0\n return a", "TypeError"),
    }
    for name, (source, _) in failing.items():
        add_metric(tiny, name, source)
    scores = run(tiny, ["gain"], metrics=[*failing, "psnr"])
    for name, (_, cause) in failing.items():
        assert all(cause in status for status in scores[scores.metric == name].status), name
    assert np.array_equal(values(scores, "psnr"), values(run(tiny, ["gain"], out=tiny / "plain"), "psnr"))


def test_a_metric_of_one_argument_needs_no_reference(tmp_path):
    add_metric(
        tmp_path, "Bright", "HIGHER_IS_BETTER = True\ndef score(views, scale=2): return scale * views.max()"
    )
    assert l3fbench.measure("bright", np.full((1, 1, 4, 4, 3), 0.25, np.float32), root=tmp_path).value == 0.5
    add_metric(tmp_path, "psnr", "")
    with pytest.raises(l3fbench.UsageError, match="name of a built-in"):
        l3fbench.measure("psnr", np.zeros((1, 1, 4, 4, 3), np.float32), root=tmp_path)
