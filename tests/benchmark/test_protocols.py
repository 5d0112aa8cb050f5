"""Each protocol, pinned against slices written out by hand and scikit-image's metrics."""

import numpy as np
import pytest
from skimage.color import rgb2ycbcr
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

import l3fbench
from l3fbench.benchmark.protocols import PROTOCOLS, choose_protocol
from l3fbench.data.index import open_dataset
from l3fbench.errors import L3FBenchError, UsageError
from l3fbench.lightfield import Window
from l3fbench.storage.workspace import Workspace

PINNED = {
    # version, first and last view of 15, rows, columns, truncated, sample covariance
    "l3f": (1, 4, 11, slice(0, 432), slice(0, 624), True, False),
    "5x5": (1, 5, 9, slice(0, 433), slice(0, 625), False, False),
    "7x7": (1, 4, 10, slice(0, 433), slice(0, 625), False, False),
    "9x9": (1, 3, 11, slice(0, 433), slice(0, 625), False, False),
    "single": (1, 7, 7, slice(0, 433), slice(0, 625), False, False),
    "msp": (1, 5, 9, slice(0, 432), slice(0, 624), False, False),
    "dcunet": (1, 5, 9, slice(0, 433), slice(0, 625), False, False),
    "pfinet": (1, 5, 9, slice(0, 432), slice(2, 622), False, True),
}


@pytest.mark.parametrize("name", PROTOCOLS)
def test_definitions_on_l3f_geometry(name):
    protocol = choose_protocol(name, (15, 15), "L3F")
    window = Window.central((15, 15), protocol.views)
    assert (window.top, window.rows) == (window.left, window.columns)
    found = protocol.version, window.top, window.top + window.rows - 1, *protocol.area((433, 625))
    assert (*found, protocol.truncate_to_8_bits, protocol.sample_covariance) == PINNED[name]


def test_names():
    defaults = [choose_protocol(None, grid, "d").name for grid in [(15, 15), (9, 9), (7, 7), (3, 3), (1, 1)]]
    assert defaults == ["l3f", "l3f", "5x5", "3x3", "single"]
    assert choose_protocol("L3F+aligned+luma", (9, 9), "d").name == "l3f+luma+aligned"
    assert choose_protocol("+matched", (7, 7), "d").name == "5x5+matched"
    with pytest.raises(UsageError, match="Did you mean 'luma'"):
        choose_protocol("5x5+lumma", (7, 7), "d")
    with pytest.raises(UsageError, match="exclude each other"):
        choose_protocol("5x5+luma+volume", (7, 7), "d")
    with pytest.raises(L3FBenchError, match=r"has 7x7\. Use --protocol 5x5"):
        choose_protocol("l3f", (7, 7), "d")


def scored(root, protocol, gain=9.0):
    scores = l3fbench.run(
        methods=["gain"],
        datasets=["synthetic-20"],
        metrics=["psnr", "ssim"],
        protocol=protocol,
        settings={"gain": gain},
        jobs=1,
        report=False,
        root=root,
    )
    assert set(scores.protocol) == {protocol}
    return scores[scores.scene == "test-01"].set_index("metric").value


@pytest.mark.parametrize("protocol", ["l3f", "5x5", "single", "pfinet", "5x5+luma", "5x5+matched"])
def test_scores_agree_with_scikit_image(tiny, protocol):
    dataset = open_dataset("synthetic-20", Workspace.at(tiny))
    views = {"l3f": slice(1, 9), "single": slice(4, 5)}.get(protocol, slice(2, 7))
    cut = np.s_[views, views, :, 2 * (protocol == "pfinet") :]
    dark, reference = (
        dataset.views(dataset.scene("test-01"), role)[cut] / 255 for role in ("dark", "reference")
    )
    output = (dark * 9.37).clip(0, 1)
    if protocol == "l3f":
        output = np.floor(output * 255) / 255
    if "matched" in protocol:
        output = (output * np.mean(reference @ [299, 587, 114]) / np.mean(output @ [299, 587, 114])).clip(
            0, 1
        )
    if "luma" in protocol:
        output, reference = (rgb2ycbcr(field)[..., :1] / 255 for field in (output, reference))
    pairs = [(reference[view], output[view]) for view in np.ndindex(output.shape[:2])]
    options = {"gaussian_weights": True, "use_sample_covariance": protocol == "pfinet", "channel_axis": 2}
    ours = scored(tiny, protocol, 9.37)
    assert ours["psnr"] == pytest.approx(
        np.mean([peak_signal_noise_ratio(*p, data_range=1) for p in pairs]), abs=1e-4
    )
    assert ours["ssim"] == pytest.approx(
        np.mean([structural_similarity(*pair, data_range=1, **options) for pair in pairs]), abs=1e-4
    )


def test_truncation_keeps_every_8_bit_value():
    from l3fbench.isolation.restoring import truncate_to_8_bits

    levels = np.arange(256, dtype=np.float32) / np.float32(255)
    assert truncate_to_8_bits(levels).tolist() == list(range(256))


def test_aligned_undoes_a_planted_shift(tmp_path):
    from skimage import data

    photo = data.astronaut()
    for role, image in {"gt": photo[20:180, 100:300], "low": photo[23:183, 98:298] / 255 / 10}.items():
        (tmp_path / role).mkdir()
        l3fbench.write(tmp_path / role / "a.npy", image[None, None])
    l3fbench.ingest(name="moved", dark=tmp_path / "low", reference=tmp_path / "gt", root=tmp_path)
    options = {"methods": ["gain"], "metrics": ["psnr"], "settings": {"gain": 10}, "report": False}
    plain, aligned = (l3fbench.run(protocol=p, root=tmp_path, **options).value[0] for p in (None, "+aligned"))
    assert plain < 20 and aligned > 45
