import io
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import l3fbench
from l3fbench.reporting import publish
from l3fbench.reporting.figures.plan import all_drawings
from l3fbench.reporting.html import viewer
from l3fbench.results import previews
from tests.browser import CONTROL, wait_until
from tests.reporting.folders import AWKWARD, Folder, generated

SCRIPT = AWKWARD[1]
BLUES = {previews.DARK: 40, "gain": 100, SCRIPT: 160, previews.REFERENCE: 220}
RIGHT_ARROW, HOME = "\ue014", "\ue011"
NOISE = np.random.default_rng(0).integers(0, 256, (2, 48, 64, 3), np.uint8)


def coded_field(blue):
    """Red tells a view's row, green its column and blue the source. Large enough to be reduced."""
    row, column = np.indices((3, 5))
    colours = np.stack([50 + 60 * row, 30 + 40 * column, np.full((3, 5), blue)], axis=-1) / 255
    return np.broadcast_to(colours[:, :, None, None], (3, 5, 240, 360, 3)).astype(np.float32)


def page_of(folder, out, embedded=None, **choices):
    """The page of a report without figures. `embedded` limits the bytes that scenes not drawn may add."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(publish, "all_drawings", lambda _: [])
        if embedded is not None:
            patch.setattr(viewer, "OTHERS_BUDGET", embedded)
        return l3fbench.report(folder, out=out, root=out.parent, **choices) / "index.html"


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = Folder(tmp_path_factory.mktemp("page")).dataset(SCRIPT, ["first", SCRIPT], synthetic=True)
    folder.method("gain", psnr=[9, 9]).method("failed", psnr=[np.nan, 1]).method("exact", psnr=[np.inf, 1])
    folder.method(SCRIPT, psnr=[20, 22], fidelity="approximate")
    for offset, scene in enumerate(folder.current.scenes):
        for source, blue in BLUES.items():
            previews.save_preview(folder.path, SCRIPT, "l3f", scene, source, coded_field(blue + 20 * offset))
    return folder.save()


@pytest.fixture(scope="module")
def lone_page(results, tmp_path_factory):
    """Alone in a folder, so that it can lean on no other file."""
    page = page_of(results, tmp_path_factory.mktemp("report") / "out")
    return Path(shutil.copy(page, tmp_path_factory.mktemp("alone")))


@pytest.fixture
def page(browser, lone_page):
    browser.open(lone_page)
    return browser


def seen(browser):
    """The viewer's image on the screen, (y, x, RGB), once it is loaded."""
    wait_until(lambda: "Loading" not in browser.text("#warning"))
    return np.array(Image.open(io.BytesIO(browser.screenshot("#canvas"))).convert("RGB"))


def shown(browser, share):
    """The row, column and blue of the image at that share of its width."""
    image = seen(browser)
    red, green, blue = map(int, image[100, int(share * image.shape[1])])
    return round((red - 50) / 60), round((green - 30) / 40), 20 * round(blue / 20)


def test_names_are_text_and_nothing_is_fetched(page):
    assert page.evaluate("window.hacked") is None
    assert f"{SCRIPT} (synthetic)" in page.evaluate("document.querySelector('h1').textContent")
    assert page.evaluate("element('name-b').textContent") == f"B: {SCRIPT}‡\nPSNR 20.00"
    assert "Approximate" in page.evaluate("element('marks').textContent")
    assert page.evaluate("performance.getEntriesByType('resource').length") == 0


def test_columns_sort_by_value_with_gaps_last(page):
    orders = []
    for _ in range(3):
        page.click("#table-results_l3f th.number")
        orders.append(
            page.evaluate("[...document.querySelector('tbody').rows].map((row) => row.cells[1].innerText)")
        )
    gap = "\N{EN DASH}"
    assert orders == [["∞", "21.00", "9.00", gap], ["9.00", "21.00", "∞", gap], ["9.00", gap, "∞", "21.00"]]


def test_dragging_and_keys_move_through_the_views(page):
    assert shown(page, 0.25) == (1, 2, 40)
    page.drag(page.place("#canvas", 0.8, 0.3), -400, 150)
    assert (shown(page, 0.25), shown(page, 0.75)) == ((2, 0, 40), (2, 0, 160))
    page.type("#canvas", RIGHT_ARROW)
    assert shown(page, 0.25) == (2, 1, 40)
    assert page.evaluate("element('view').textContent").startswith("Row 3, column 2 of 3")
    assert page.text("#warning").startswith("JPEG copy, reduced to 320\N{MULTIPLICATION SIGN}214 px")
    page.click("#central")
    assert shown(page, 0.25) == (1, 2, 40)
    assert page.text("#warning") == ""


def test_wiping_flipping_and_changing_the_scene(page):
    page.click("#a option:last-child")
    assert [shown(page, share)[2] for share in (0.25, 0.75)] == [220, 160]
    page.type("#wipe", HOME)
    assert shown(page, 0.25)[2] == 160
    page.click("#mode option[value=flip]")
    assert shown(page, 0.75)[2] == 220
    page.click("#flip")
    assert shown(page, 0.25)[2] == 160
    page.type("#canvas", " ")
    page.click("#scene option:last-child")
    assert shown(page, 0.25)[2] == 240


def test_dragging_the_line_wipes_and_keeps_the_view(page):
    page.drag(page.place("#canvas", 0.5, 0.3), -300, 150)
    assert (shown(page, 0.05), shown(page, 0.4)) == ((1, 2, 40), (1, 2, 160))


def test_space_flips_and_never_scrolls_after_the_slider_is_used(page):
    page.click("#wipe")
    for blue in (160, 40, 160):
        before = page.evaluate("scrollY")
        page.press_keys(" ")
        assert page.evaluate("scrollY") == before
        assert shown(page, 0.25)[2] == blue


def test_zoom_and_pan_show_the_same_exact_pixels_on_both_sides(browser, tmp_path):
    folder = Folder(tmp_path / "results").dataset("d", ["s"]).method("a", psnr=[1]).method("b", psnr=[2])
    for name, image in zip("ab", NOISE, strict=True):
        previews.save_preview(folder.path, "d", "l3f", "s", name, np.tile(image / 255, (3, 3, 1, 1, 1)))
    browser.open(page_of(folder.save(), tmp_path / "out"))

    def pixels_at(*shares):
        """For each share of the width, the (source, y, x) of the noise that has exactly the colour shown."""
        image = seen(browser)
        colours = [image[int(0.3 * len(image)), int(share * image.shape[1])] for share in shares]
        return np.concatenate([np.argwhere((colour == NOISE).all(axis=-1)) for colour in colours]).tolist()

    assert pixels_at(0.2, 0.7) == [[0, 14, 12], [1, 14, 44]]
    pointer = browser.place("#canvas", 0.2, 0.3)
    for step in range(1, 9):
        browser.scroll(pointer, -100)
        wait_until(lambda zoom=step / 4: float(browser.evaluate("element('zoom').value")) == zoom)
    # Four times larger: half of the width is 8 px, and the pixel under the pointer has stayed.
    assert pixels_at(0.2, 0.7) == [[0, 14, 12], [1, 14, 20]]
    width = browser.evaluate("element('canvas').clientWidth")
    browser.drag(browser.place("#canvas", 0.9, 0.6), -width / 2, -width / 8)
    assert pixels_at(0.2, 0.7) == [[0, 16, 20], [1, 16, 28]]
    browser.click("#a option:last-child")
    assert pixels_at(0.2) == [[1, 16, 20]]
    browser.click("#whole")
    assert pixels_at(0.2) == [[1, 14, 12]]


def test_a_central_view_that_is_shrunk_to_fit_says_so(page):
    page.evaluate("(element('stage').style.width = '300px', dispatchEvent(new Event('resize')))")
    wait_until(lambda: page.text("#warning").startswith("Reduced to fit"))
    page.type("#canvas", "+")
    assert page.text("#warning") == ""


def what_is_shown(browser):
    menus = [browser.chosen(f"#{name}") for name in ("scene", "a", "b", "mode")]
    outline = browser.evaluate("document.querySelector('.square').style.cssText")
    # The outline's place on the screen tells the zoom and the pan.
    place = [round(float(number)) for number in re.findall(r"(-?[\d.]+)px", outline)]
    return menus, place, browser.text("#view"), browser.text("#command"), shown(browser, 0.05)


def test_reload_back_and_the_top_menu_lose_nothing(page, tmp_path):
    page.click("nav a[href='#Viewer']")
    page.click("#scene option:last-child")
    page.click("#b option[value=gain]")
    page.click("#add")
    for key in ("+", "+", RIGHT_ARROW, " "):
        page.type("#canvas", key)
    page.drag(page.place("#canvas", 0.9, 0.9), -150, -80)
    before = what_is_shown(page)
    assert before[0][2:] == ["gain", "flipping"] and before[-1] == (1, 3, 120)

    def reload():
        page.call("/refresh")

    def use_menu():
        page.click("nav a:last-child")
        wait_until(lambda: "zoom=1&" in page.evaluate("location.hash"))

    def back():
        page.call("/back")
        wait_until(lambda: "zoom=1&" in page.evaluate("location.hash"))

    # The last Back leads to where the page was opened, before anything was chosen.
    for go in (reload, use_menu, reload, lambda: page.leave_and_return(tmp_path / "other.html"), back, back):
        go()
        assert what_is_shown(page) == before


def test_a_zoom_by_the_wheel_survives_a_reload(page):
    page.scroll(page.place("#canvas", 0.2, 0.3), -100)
    wait_until(lambda: "zoom=0.25" in page.evaluate("location.hash"))
    page.call("/refresh")
    assert page.evaluate("element('zoom').value") == "0.25"


def test_the_copied_command_puts_the_outlined_square_into_the_figure(browser, cli, tmp_path, monkeypatch):
    folder, image = Folder(tmp_path / "my results"), np.full((1, 1, 48, 64, 3), 0.5)
    image[..., 10:22, 40:52, :] = 1, 0, 0
    for name in "de":
        folder.dataset(name, ["first", "it's $1=2"]).method("gain", psnr=[9, 9])
        for scene in folder.current.scenes:
            previews.save_preview(folder.path, name, "l3f", scene, "gain", image)
    planned = []
    monkeypatch.setattr(publish, "all_drawings", lambda report: planned.append(all_drawings(report)) or [])
    page = l3fbench.report(folder.save(), out="paper", inset={"d/first": (1, 2, 8)}) / "index.html"
    browser.open(page)
    browser.click("#scene option:last-child")
    browser.click("#add")
    pixel = browser.evaluate("element('canvas').clientWidth") / 64
    start = browser.place(".square")
    x, y, side = map(int, browser.text("#command").rstrip("'").split("=")[-1].split(","))
    browser.drag(start, (40 - x) * pixel, (10 - y) * pixel)
    browser.drag(browser.place(".square div"), (12 - side) * pixel, (12 - side) * pixel)
    position = "[...document.querySelectorAll('#inset-0 input')].map((each) => each.value)"
    assert browser.evaluate(position) == ["40", "10", "12"]
    within = np.array(Image.open(io.BytesIO(browser.screenshot(".square"))).convert("RGB"))
    assert (within[3:-3, 3:-3] == (255, 0, 0)).all()

    browser.click("#copy")
    browser.evaluate("document.body.append(document.createElement('textarea'))")
    browser.click("textarea")
    browser.press_keys(CONTROL + "v")
    command = shlex.split(browser.evaluate("document.querySelector('textarea').value"))
    assert command[:2] == ["l3fbench", "report"] and cli(*command[1:]).status == 0
    comparisons = [each for each in planned[-1] if each.name.startswith("comparison")]
    assert [(each.setting, each.arguments[1]) for each in comparisons] == [
        ("first of d, protocol l3f", [(1, 2, 8)]),
        ("it's $1=2 of e, protocol l3f", [(40, 10, 12)]),
    ]

    # The squares in the address give way to a later command's.
    cli(*command[1:3], "--inset", "3,4,9")
    browser.call("/refresh")
    assert browser.evaluate(position) == ["3", "4", "9"]
    browser.click("#inset-0 button")
    assert browser.text("#command").endswith("--inset ''")


def test_a_page_outside_the_workspace_holds_no_path(results, tmp_path, monkeypatch):
    monkeypatch.setattr(publish, "all_drawings", lambda _: [])
    (tmp_path / "workspace").mkdir()
    page = l3fbench.report(results, out=tmp_path / "elsewhere", root=tmp_path / "workspace") / "index.html"
    text = page.read_text(encoding="utf-8")
    assert '"folder": "REPORT_FOLDER"' in text
    assert tmp_path.as_posix() not in text and Path(results).as_posix() not in text


def test_tables_fit_a_window_of_1280_px_and_keep_every_cell(browser, tmp_path):
    folder = Folder(tmp_path / "results")
    for dataset in range(7):
        folder.dataset(f"dataset {dataset}", 2)
        for number in range(12 if dataset == 0 else 1):
            folder.method(f"method-{number}", psnr=[number, 20], ssim=[0.5, 0.6], mse=[1000, 9000])
    page = page_of(folder.save(), tmp_path / "out")
    browser.open(page)
    assert browser.evaluate("innerWidth") == 1280
    overflows = (
        "[...document.querySelectorAll('html, .scroll')].map((each) => each.scrollWidth - each.clientWidth)"
    )
    assert set(browser.evaluate(overflows)) == {0}
    assert browser.evaluate("document.querySelectorAll('table + table').length") > 0
    values = browser.evaluate(
        "[...document.querySelectorAll('td.number[data-value]')].map((td) => td.dataset.value)"
    )
    assert sorted(values) == sorted(
        re.findall(r'<td class="number"[^>]* data-value="(.*?)"', page.read_text("utf-8"))
    )
    spans = "[...table.rows].map((row) => [...row.cells].reduce((sum, cell) => sum + cell.colSpan, 0))"
    assert browser.evaluate(
        f"[...document.querySelectorAll('table')].every((table) => new Set({spans}).size === 1)"
    )


def test_scores_that_open_the_viewer_look_unlike_other_numbers(page):
    link, plain = (
        page.evaluate(f"getComputedStyle(document.querySelector({selector!r})).color")
        for selector in ("a.opens", "td.number")
    )
    red, _, blue = map(int, re.findall(r"\d+", link))
    assert link != plain and blue > red + 100


def test_figures_are_listed_with_thumbnails(browser, results, tmp_path, monkeypatch):
    monkeypatch.setattr(publish, "all_drawings", lambda report: all_drawings(report)[:1])
    browser.open(l3fbench.report(results, out=tmp_path / "out", root=tmp_path) / "index.html")
    browser.click("nav a[href='#Figures']")
    wait_until(lambda: browser.evaluate("document.querySelector('#figures a img').naturalWidth"))
    assert browser.evaluate("document.querySelector('#figures img').height") < 200


def test_a_cell_opens_its_scene_and_method_from_side_files(browser, results, tmp_path):
    browser.open(page_of(results, tmp_path / "out", embedded=0))
    assert len(list(tmp_path.glob("out/viewer/*"))) == 2 * len(BLUES)
    assert shown(browser, 0.75)[2] == 160
    # Methods without images have no links.
    assert browser.evaluate("document.querySelectorAll('a.opens').length") == 4
    # Removed before they are wanted, so the page must not have needed them yet.
    for mosaic in tmp_path.glob("out/viewer/*.jpeg"):
        mosaic.unlink()
    browser.click("[id^=table-scenes] tbody tr:last-child a")
    assert abs(browser.evaluate("element('Viewer').getBoundingClientRect().top")) < 50
    assert browser.chosen("#scene").endswith(SCRIPT)
    assert (browser.chosen("#b"), shown(browser, 0.75)[2]) == ("gain", 120)
    assert browser.messages() == []
    browser.press_keys(RIGHT_ARROW)
    wait_until(lambda: "keep the folder viewer/" in browser.text("#warning"))
    assert all("ERR_FILE_NOT_FOUND" in message for message in browser.messages())
    browser.call("/back")
    wait_until(lambda: browser.chosen("#scene").endswith("first"))
    assert shown(browser, 0.75)[2] == 160


def test_side_files_are_the_reports_own(results, tmp_path):
    out = page_of(results, tmp_path / "out", embedded=0).parent
    own = {name: content for name, content in generated(out).items() if name.startswith("viewer/")}
    assert {f"viewer/{path.name}" for path in out.glob("viewer/*")} == set(own)
    (out / next(iter(own))).unlink()
    (out / "viewer/mine.png").write_text("mine")
    page_of(results, out, embedded=0)
    assert own.items() <= generated(out).items()
    page_of(results, out)
    assert [path.name for path in out.glob("viewer/*")] == ["mine.png"]


def test_the_first_click_on_a_gap_puts_the_best_first(browser, tmp_path):
    folder = Folder(tmp_path / "results").dataset("d", 2).method("gain", psnr=[9, 9], mse=[5, 5])
    folder.method("fair", psnr=[10, 11], mse=[4, 3]).method("good", psnr=[20, 22], mse=[1, 2])
    browser.open(page_of(folder.method("bad", psnr=[1, 2], mse=[8, 9]).save(), tmp_path / "out"))
    firsts = browser.evaluate(
        "[...document.querySelectorAll('[id^=table-paired] th')].filter((th) => th.innerText === 'Gap')"
        ".map((th) => (th.click(), th.closest('table').tBodies[0].rows[0].cells[0].innerText))"
    )
    assert firsts == ["good", "good"]


def test_previews_of_the_first_release_open(browser, tmp_path):
    stored = shutil.copytree(Path(__file__).parents[1] / "stored/1/reports/tones", tmp_path / "tones")
    browser.open(page_of(stored, tmp_path / "out", embedded=0))
    browser.click("#scene option:last-child")
    browser.click("#a option[value=gain]")
    image = seen(browser)
    centre = previews.Preview.read(stored / "previews/sample/3x3/c/gain.zip").centre()
    y, x = (np.array([5.5, 5.5]) * len(image) / len(centre)).astype(int)
    assert image[y, x].tolist() == centre[5, 5].tolist()
