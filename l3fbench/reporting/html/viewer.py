"""The viewer's scenes. The first images are embedded in the page, and the others are files beside it."""

import base64
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import zip_longest
from typing import Any
from urllib.parse import urlencode

from l3fbench.reporting.choices import inset_keys
from l3fbench.reporting.figures.panels import Panel, figure_scenes, panels_of, score_names
from l3fbench.reporting.notation import in_order
from l3fbench.reporting.report import Report, ResultGroup
from l3fbench.results.previews import Preview

# Scenes are embedded until the page holds this many bytes of images: first the figures', then the others.
DRAWN_BUDGET = 24_000_000
OTHERS_BUDGET = 6_000_000


def data_url(image: bytes, kind: str) -> str:
    """A URL that embeds an image file. `kind` is "png" or "jpeg"."""
    return f"data:image/{kind};base64,{base64.b64encode(image).decode()}"


@dataclass(frozen=True)
class Viewer:
    """What the page's viewer shows. Without scenes, the page has no viewer."""

    # The report's folder for the `report` command that sets insets.
    folder: str = ""
    scenes: list[dict[str, Any]] = field(default_factory=list)
    # By dataset, protocol, scene and source: the URL fragment that opens the image.
    links: dict[tuple[str, str, str, str], str] = field(default_factory=dict)
    # By path from the page: a function that reads the file's content. A file is named after its content.
    side_files: dict[str, Callable[[], bytes]] = field(default_factory=dict)


def _image_urls(viewer: Viewer, preview: Preview, *, embed: bool) -> dict[str, str]:
    """The URLs of the central view and of the mosaic of views. Side files are added to `viewer`."""
    images = {"centre": ("png", "centre.png")}
    if len(preview.rows) * len(preview.columns) > 1:
        images["views"] = "jpeg", "views.jpg"
    urls = {}
    for role, (kind, member) in images.items():
        if embed:
            urls[role] = data_url(preview.member(member), kind)
        else:
            urls[role] = f"viewer/{preview.digest[:20]}.{kind}"
            viewer.side_files[urls[role]] = partial(preview.member, member)
    return urls


def _scene_entry(
    viewer: Viewer, group: ResultGroup, scene: str, panels: Sequence[Panel], *, embed: bool
) -> dict[str, Any]:
    """A scene as viewer.js takes it. Its links are added to `viewer`."""
    place = {"dataset": group.dataset.name, "protocol": group.protocol.name, "scene": scene}
    for panel in panels:
        viewer.links[*group.key, scene, panel.source] = "#" + urlencode(place | {"b": panel.source})
    first = panels[0].preview
    used = in_order(mark for panel in panels for mark in panel.label.marks)
    return {
        "place": place,
        "keys": inset_keys(group.dataset.name, scene),
        "title": f"{group.setting}: {group.scenes[scene]}",
        "grid": first.grid,
        "size": first.size,
        "rows": first.rows,
        "columns": first.columns,
        "marks": " ".join(f"{mark.symbol} {mark.meaning}" for mark in used),
        "sources": [
            {
                "name": panel.source,
                "label": panel.label.text + panel.label.tail,
                "scores": f"{score_names(group)} {panel.label.detail}" if panel.label.detail else "",
                "urls": _image_urls(viewer, panel.preview, embed=embed),
            }
            for panel in panels
        ],
    }


def build_viewer(report: Report, folder: str) -> Viewer:
    """Build the viewer of every scene that has previews. The figures' scenes are embedded first."""
    places = [[(index, scene) for scene in group.scenes] for index, group in enumerate(report.groups)]
    drawn = [(index, scene) for index, group in enumerate(report.groups) for scene in figure_scenes(group)]
    others = [place for turn in zip_longest(*places) for place in turn if place and place not in drawn]
    viewer, entries, spent = Viewer(folder), {}, 0
    for index, scene in [*drawn, *others]:
        if panels := panels_of(report.groups[index], scene):
            embed = spent < (DRAWN_BUDGET if (index, scene) in drawn else OTHERS_BUDGET)
            entry = _scene_entry(viewer, report.groups[index], scene, panels, embed=embed)
            spent += sum(len(url) for source in entry["sources"] for url in source["urls"].values())
            entries[index, scene] = entry
    viewer.scenes.extend(entries[place] for of_group in places for place in of_group if place in entries)
    return viewer
