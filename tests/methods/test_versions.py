"""Each built-in method's output is pinned to its version, which identifies its rows in stored results.

If a test here fails after a deliberate change, raise the method's `version`, and add the line that the
failure prints to versions.json. Never change a line that is there.
"""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.ndimage import gaussian_filter

from l3fbench.methods.networks.checkpoints import build_network, save_weights
from l3fbench.methods.process import Here
from l3fbench.methods.registry import BUILT_IN
from l3fbench.methods.restorer import Model
from l3fbench.methods.spec import resolve

PINNED = json.loads((Path(__file__).parent / "versions.json").read_text())
VIEWS, SIDE = (3, 3), 32


def planted_pair():
    """A textured plane that moves by a pixel a view. RandomState's stream is frozen."""
    random = np.random.RandomState(0)
    texture = gaussian_filter(random.standard_normal((SIDE + 5, SIDE + 5, 3)), (2, 2, 0.7))
    texture = np.clip(0.45 + 0.17 * texture / texture.std(), 0.02, 1)
    reference = np.array([[texture[r : r + SIDE, c : c + SIDE] for c in range(5)] for r in range(5)])
    dark = np.clip(reference + random.normal(0, 0.05, reference.shape), 0, 1) / 8
    return dark.astype(np.float32), reference.astype(np.float32)


def planted_weights(method, parameters, path):
    module, random = build_network(method, parameters, VIEWS), np.random.RandomState(0)
    with torch.no_grad():
        for _, parameter in sorted(module.named_parameters()):
            # Small enough that residual stacks neither explode nor saturate.
            bound = 1.2 / np.sqrt(parameter[0].numel()) if parameter.ndim > 1 else 0.1
            parameter.copy_(torch.from_numpy(random.uniform(-bound, bound, parameter.shape)))
    save_weights(path, module, method, parameters, VIEWS, {})
    return path


def digest(method, folder):
    """The output's mean and spread, and its projections on fixed random directions."""
    dark, reference = planted_pair()
    fitted = resolve(method.fit)([(dark, reference)], None) if method.fit else {}
    parameters = {name: fitted.get(name, default) for name, default in method.parameters.items()}
    weights = method.network and planted_weights(method, parameters, folder / "w.safetensors")
    process = Here(method.name)
    Model(method, (3, 3), {} if weights else parameters, weights).start(process, "cpu")
    margin = 1 - method.rings
    output = np.array(
        process.ask("compute", dark[margin : 5 - margin, margin : 5 - margin])[0], float
    ).ravel()
    directions = np.random.RandomState(1).standard_normal((4, output.size)) / np.sqrt(output.size)
    return [output.mean(), output.std(), *directions @ (output - output.mean())]


@pytest.mark.parametrize("name", BUILT_IN)
def test_the_output_is_that_of_its_version(name, tmp_path):
    method = BUILT_IN[name]
    found, key = digest(method, tmp_path), f"{name} {method.version}"
    line = f'"{key}": {[float(f"{value:.6g}") for value in found]}'
    assert key in PINNED, line
    assert found[:2] == pytest.approx(PINNED[key][:2], rel=1e-3), line
    # A threshold that rounding tips on another processor moves a few pixels, and so the projections.
    assert found[2:] == pytest.approx(PINNED[key][2:], abs=0.01 * found[1]), line
