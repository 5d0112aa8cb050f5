import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from l3fbench.alignment import sift
from l3fbench.alignment.scenes import scene_motions
from l3fbench.api.alignment import align
from l3fbench.data.synth import store_views
from l3fbench.lightfield import to_uint8
from l3fbench.storage.workspace import Workspace
from tests.alignment.pairs import PHOTO, as_views, change_scenes, make_dataset, shot
from tests.browser import wait_until

NAME = '=</script><b>"é", x'
HEADER = "scene,dark_x,dark_y,reference_x,reference_y\n"
# A shift of (5, -1), in a scene that has moved by (1, 0).
WRONG = HEADER + "007,10,10,15,9\n007,110,20,115,19\n007,60,80,65,79\n"

pytestmark = pytest.mark.usefixtures("no_figures")


class User:
    """Someone who goes back and forth between `align` and its page."""

    def __init__(self, browser, root):
        self.browser, self.root = browser, root
        self.dataset = make_dataset(root, {"007": (1, 0, 0), NAME: (0, 2, 0), "black": None}, grid=(1, 1))

    def write(self, text):
        (self.root / "typed.csv").write_text(text, "utf-8")
        return self.root / "typed.csv"

    def align(self, points=None):
        """Run `align`, load its page afresh, and return the tx that scoring takes for scene 007."""
        self.table = align("pairs", points=points, root=self.root)
        self.browser.open(self.root / "reports/pairs-align/inspect-pairs.html")
        return scene_motions(self.dataset, Workspace.at(self.root))["007"].tx

    def save(self):
        """Save the points, and return the file that the page's command names."""
        saved = self.browser.downloads / self.browser.text("#command").split("/")[-1]
        self.browser.click("#save")
        wait_until(lambda: saved.exists() and saved.stat().st_size)
        return saved.replace(self.root / "saved.csv")

    def load(self, path):
        self.browser.evaluate("element('prompt').replaceChildren()")
        self.browser.type("#file", str(path))
        wait_until(lambda: self.browser.text("#prompt"))
        return self.browser.text("#prompt")

    def points(self):
        """The listed points' dark x, by their numbers."""
        rows = self.browser.evaluate("[...element('points').rows].map((row) => row.innerText.split('\\t'))")
        return {int(number): float(x) for number, x, *_ in rows}


@pytest.fixture
def user(browser, tmp_path):
    return User(browser, tmp_path)


def dotted(tx, ty):
    """A red dot at (30, 24) and a blue one at (96, 70) on a photograph, after a whole-pixel shift."""
    views = np.array(as_views(shot(PHOTO, (96, 128), tx, ty), (1, 1)))
    for x, y, colour in ((30, 24, (1, 0, 0)), (96, 70, (0, 0, 1))):
        views[0, 0, y - ty - 3 : y - ty + 4, x - tx - 3 : x - tx + 4] = colour
    return views


def test_points_clicked_on_the_page_become_the_manual_estimate(browser, tmp_path):
    dataset = make_dataset(tmp_path, {"first": (0, 0, 0), NAME: (0, 0, 0)}, grid=(1, 1))
    change_scenes(
        dataset,
        dark=store_views(dataset.folder / "d.png", to_uint8(dotted(4, -2) / 4), dataset.folder),
        reference=store_views(dataset.folder / "r.png", to_uint8(dotted(0, 0)), dataset.folder),
    )
    inliers = align("pairs", root=tmp_path)["inliers"][0]
    page = tmp_path / "reports/pairs-align/inspect-pairs.html"
    assert "http" not in re.sub(r"base64,[^\"]+", "", page.read_text("utf-8"))

    browser.open(page)
    seen = browser.call("/execute/sync", script=Path(__file__).with_name("page_user.js").read_text(), args=[])
    assert "error" not in seen
    assert not seen["savedUninspected"]
    assert seen["counts"] == [inliers, inliers - 1, inliers, 3, 2]
    assert seen["zoom"] == 2
    on_reference, halfway, on_dark = seen["blend"]
    assert on_dark + 3 < halfway < on_reference - 3
    assert seen["flicker"] == pytest.approx({"Dark view": on_dark, "Reference": on_reference}, abs=0.5)
    assert seen["compensated"] == pytest.approx(on_reference, abs=1.5)

    clicked = [list(map(float, line.split(",")[-6:-2])) for line in seen["csv"].splitlines()[1:]]
    np.testing.assert_allclose(clicked, [[26, 26, 30, 24], [92, 72, 96, 70]], atol=0.3)
    (tmp_path / "points.csv").write_text(seen["csv"], "utf-8")
    table = align("pairs", points=tmp_path / "points.csv", root=tmp_path)
    manual = table[table["estimator"] == "manual"]
    assert manual["scene"].tolist() == [NAME]
    np.testing.assert_allclose(manual[["tx", "ty"]], [[4, -2]], atol=0.3)


def test_contradicted_points_count_only_while_the_user_insists(browser, user):
    assert user.align(user.write(WRONG)) == pytest.approx(1, abs=0.05)
    assert re.search(r"disagree with dense: 4\.1\d px.*unless you tick Insist", browser.text("#verdict"))
    browser.click("#insist")
    assert user.align(user.save()) == pytest.approx(5)
    assert "overruled by manual" in browser.text("#results")
    assert browser.evaluate("element('insist').checked")


@pytest.mark.parametrize("control", ["#clear", "#inspected"])
def test_deleting_or_unticking_the_points_withdraws_their_motion(browser, user, control):
    insisting = WRONG.replace("_y\n", "_y,insist\n").replace(",9\n", ",9,yes\n")
    assert user.align(user.write(insisting)) == pytest.approx(5)
    browser.click(control)
    browser.call("/refresh")
    assert user.align(user.save()) == pytest.approx(1, abs=0.05)
    assert "manual" not in set(user.table["estimator"])
    assert not browser.evaluate("element('inspected').checked")


def test_edits_and_the_scene_survive_reload_and_back(browser, user, tmp_path):
    user.align()
    browser.click("#scene option:nth-child(2)")
    before = user.points()
    browser.press(browser.place("#points button:last-child"), times=2)
    edited = user.points()
    assert len(edited) == len(before) - 1
    assert edited.items() < before.items()
    for go in (lambda: browser.call("/refresh"), lambda: browser.leave_and_return(tmp_path / "other.html")):
        go()
        assert browser.chosen("#scene") == f"{NAME} (edited)"
        assert user.points() == edited
    browser.click("#undo")
    assert user.points() == before


def test_undo_after_a_reload_takes_back_one_step(browser, user):
    user.align(user.write(WRONG))
    steps = [user.points()]
    for control in ("#points button:last-child", "#clear"):
        browser.click(control)
        steps.append(user.points())
    user.load(user.write(HEADER + "007,7,7,8,7\n007,99,70,100,70\n"))
    for earlier in reversed(steps):
        browser.call("/refresh")
        browser.click("#undo")
        assert user.points() == earlier
    assert browser.evaluate("element('undo').disabled")


def test_two_tabs_keep_each_others_edits(browser, user):
    user.align()
    count = len(user.points())
    with browser.second_tab() as switch:
        for tab in (1, 0, 1):
            switch(tab)
            wait_until(lambda left=count: len(user.points()) == left)
            browser.click("#points button:last-child")
            count -= 1
    browser.call("/refresh")
    assert len(user.points()) == count


def test_zoom_survives_reload_and_back(browser, user, tmp_path):
    user.align()
    browser.click("#points button")
    browser.click("#pooled")
    picture = "element('dark').toDataURL()"
    before = browser.evaluate(picture)
    for go in (lambda: browser.call("/refresh"), lambda: browser.leave_and_return(tmp_path / "other.html")):
        go()
        assert browser.evaluate("element('zoom').value") == "3"
        wait_until(lambda: browser.evaluate(picture) == before)


def test_the_command_on_the_first_screen_reads_the_file_that_was_saved_last(browser, user, cli, monkeypatch):
    align("pairs", points=user.write(WRONG), out="my folder", views="all")
    browser.open(user.root / "my folder/inspect-pairs.html")
    assert browser.is_on_first_screen("#command")
    monkeypatch.setenv("HOME", str(user.root))
    (user.root / "Downloads").symlink_to(browser.downloads)
    for control in ("#insist", "#points button:last-child"):
        browser.click(control)
        browser.click("#save")
        command = shlex.split(browser.text("#command"))
        saved = Path(command[-1]).expanduser()
        wait_until(lambda file=saved: file.exists() and file.stat().st_size)
    assert command[:-1] == shlex.split("l3fbench align pairs --views all --out './my folder' --points")
    assert cli(*command[1:]).status == 0
    assert (user.root / "my folder/manual-points.csv").read_text("utf-8").count("yes") == 2


def test_the_page_names_no_folder_outside_the_workspace(browser, user):
    out = user.root / "private"
    align(user.dataset.folder, out=out, root=user.root / "elsewhere")
    assert user.root.name not in (out / "inspect-pairs.html").read_text("utf-8")
    browser.open(out / "inspect-pairs.html")
    assert shlex.split(browser.text("#command"))[2:5] == ["DATASET_FOLDER", "--out", f"{out}/"]


def test_the_page_and_align_agree_on_which_points_are_enough(browser, user):
    user.align()
    browser.click("#inspected")
    sifts = pd.read_csv(user.save()).iloc[:, 2:6].to_numpy().tolist()
    spread = sifts[:: len(sifts) // 5][:5]
    far, near = ([(x, y, x + 1, y) for x, y in own] for own in ([(9, 9), (120, 90)], [(60, 40), (63, 40)]))
    for points, status in (
        (far, "ok"),
        (far[:1], "too few points"),
        (far[:1] * 2, "too few points"),
        (near, "points too few or too close together"),
        ([*far, (60, 40, 70, 40)], "points disagree"),
        (spread[:4], "too few matches"),
        ([*spread[:3], far[0]], "ok"),
        (spread, "ok"),
    ):
        path = user.write(HEADER + "".join(f"007,{','.join(map(str, point))}\n" for point in points))
        user.load(path)
        refusal = re.match(r"align will not use these points: (.*?)\.", browser.text("#verdict"))
        table = align("pairs", points=path, root=user.root)
        assert (refusal[1] if refusal else "ok") == status
        assert table["status"][table["estimator"] == "manual"].item().split(",")[0] == status


def test_a_double_click_on_an_image_deletes_one_point(browser, user):
    user.align(user.write(HEADER + "007,64,48,65,48\n007,65,48,66,48\n"))
    browser.press(browser.place("#dark"), times=2, button=2)
    assert user.points() == {2: 65}


def test_a_draft_continues_its_own_file_but_does_not_hide_another(browser, user):
    user.align(user.write(WRONG))
    browser.click("#points button:last-child")
    saved = user.save()
    browser.click("#points button:last-child")
    unsaved = user.points()
    user.align(saved)
    assert user.points() == unsaved
    user.align(user.write(HEADER + "007,7,7,8,7\n007,99,70,100,70\n"))
    assert user.points() == {1: 7, 2: 99}
    assert "Undo brings yours back" in browser.text("#prompt")
    browser.click("#undo")
    assert user.points() == unsaved


def test_saved_and_spreadsheet_files_load_and_faulty_ones_change_nothing(browser, user):
    user.align()
    browser.click("#scene option:nth-child(2)")
    browser.click("#insist")
    points, saved = user.points(), user.save()
    browser.click("#clear")
    assert user.load(saved) == f"Loaded: {NAME}."
    assert user.points() == points
    assert browser.evaluate("element('insist').checked")

    spreadsheet = "My points\r\n" + HEADER.replace(",", ";") + "7;10,5;20;11,5;20\r\n;;;;\r\n"
    assert user.load(user.write(spreadsheet)) == "Loaded: 007."
    for text, cause in (
        ("a,b\n1,2\n", "lacks the columns scene"),
        (WRONG + "007,1,120,3,4\n", "line 5 needs four numbers"),
        (WRONG + "007,1,,3,4\n", "line 5 needs four numbers"),
        (WRONG + "<b>,1,2,3,4\n", "the scene '<b>'"),
        ("content_key," + HEADER + "k0,007,1,2,3,4\n", "picked on other files"),
        ("dataset," + HEADER + "other,007,1,2,3,4\n", "the dataset 'other'"),
    ):
        assert cause in user.load(user.write(text))
        assert user.points() == {1: 10.5}


def test_ticking_inspected_does_not_adopt_matches_that_sift_refused(browser, user, monkeypatch):
    monkeypatch.setattr(sift, "LEAST_INLIERS", 10_000)
    user.align()
    refused = user.table.iloc[0]
    assert refused["status"] == "too few matches" and refused["inliers"] > 2
    browser.click("#inspected")
    user.align(user.save())
    assert "manual" not in set(user.table["estimator"])
