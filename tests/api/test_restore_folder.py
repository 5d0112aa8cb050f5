"""`restore` of a folder of scenes."""

import numpy as np

import l3fbench


def test_each_scene_of_a_folder_is_restored_as_it_would_be_alone(tmp_path, cli):
    darks = np.random.default_rng(0).integers(0, 25, (4, 3, 3, 8, 12, 3), np.uint8)
    # Four numbered mosaics could pass for 2x2 views.
    for number, dark in enumerate(darks[:3]):
        l3fbench.write(tmp_path / "shots" / f"scene{number}.png", dark)
    l3fbench.write(tmp_path / "shots" / "views", darks[3])
    finished = cli("restore", "shots", "restored", "--method", "gain", "--set", "gain=10")
    assert finished.status == 0, finished.output
    for name, dark in zip(("scene0", "scene1", "scene2", "views"), darks, strict=True):
        np.testing.assert_allclose(l3fbench.read(f"restored/{name}.png") * 255, 10.0 * dark, atol=1e-3)

    one = l3fbench.restore("shots/views", "one", method="gain", settings={"gain": 10})
    assert one.shape == darks[3].shape
    assert cli("restore", "shots", "shots", "--method", "gain", "--set", "gain=10").status == 2
