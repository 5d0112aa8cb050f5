import subprocess
import sys

import numpy as np
import pytest

from l3fbench.errors import UsageError
from l3fbench.metrics.comparison import NoValueError
from l3fbench.metrics.measuring import conditions_hash
from l3fbench.metrics.registry import GEOMETRIC, METRICS, find_metric
from tests.metrics.images import noisy, photograph, score

OF_PAIRS = [name for name, metric in METRICS.items() if metric.needs_reference and not metric.needs_views]
LPIPS_FILES = {"lpips": "seeded_alexnet", "lpips-vgg": "lpips_vgg"}


@pytest.mark.parametrize("name", OF_PAIRS)
def test_the_stated_direction_prefers_less_noise(name, request):
    if name in LPIPS_FILES:
        request.getfixturevalue(LPIPS_FILES[name])
    clean = photograph()
    slight, strong = (score(name, noisy(clean, sigma), clean).value for sigma in (0.01, 0.1))
    assert (slight > strong) == METRICS[name].higher_is_better


def test_a_metric_says_what_it_lacks():
    image = photograph()
    with pytest.raises(NoValueError, match="needs a reference"):
        score("psnr", image)
    for metric in GEOMETRIC:
        with pytest.raises(NoValueError, match="more than one view"):
            score(metric.name, image, image)
    with pytest.raises(NoValueError, match="not a number"):
        score("psnr", image * np.nan, image)


def test_names_are_forgiving_and_a_typo_points_to_the_nearest():
    assert find_metric(" PSNR ") is METRICS["psnr"]
    with pytest.raises(UsageError, match="Did you mean 'ms-ssim'"):
        find_metric("ms_ssim")


def test_without_pyiqa_the_message_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyiqa.default_model_configs", None)
    with pytest.raises(UsageError, match=r"pip install .*\[iqa\]"):
        find_metric("pyiqa:lpips")


def test_each_metric_has_a_version_of_its_own():
    assert len({conditions_hash(metric) for metric in METRICS.values()}) == len(METRICS)


def test_the_registry_imports_nothing_heavy():
    code = "import sys, l3fbench.metrics.registry; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"torch", "cv2", "pandas", "matplotlib", "scipy"} & set(loaded.split())
