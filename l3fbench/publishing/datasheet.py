"""A release's datasheet, in Markdown, for a reader who has never seen the data or l3fbench."""

import re
import shlex
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import date
from typing import get_args

import pandas as pd

from l3fbench import __version__
from l3fbench.alignment.manual_points import KEPT_NAME
from l3fbench.alignment.table import TABLE_NAME, TAKE_COLUMN
from l3fbench.data.manifest import MANIFEST_NAME, Manifest, Scene, Source, Split
from l3fbench.publishing.checksums import CHECKSUMS_NAME
from l3fbench.publishing.contents import SCENES_NAME, Credits, ReleasedDataset
from l3fbench.publishing.croissant import CROISSANT_NAME
from l3fbench.reporting.notation import count_text
from l3fbench.reporting.tables.curation import alignment_summary, statistics_summary
from l3fbench.reporting.tables.model import Cell, Table, text_column
from l3fbench.reporting.tables.plain import escape_markdown, to_markdown
from l3fbench.wording import grid_text

DATASHEET_NAME = "README.md"

_LAYOUTS = {
    "tiled": "one image with the views side by side",
    "interleaved": "one image of macro-pixels, each with that pixel of every view",
    "views": "a folder with an image for each view",
    "single": "a single image",
}
_CORRECTIONS = {
    "transpose": "swap rows and columns of views",
    "flip_rows": "reverse the order of rows",
    "flip_columns": "reverse the order of columns",
}


def _table(titles: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    columns = zip(titles, zip(*rows, strict=True), strict=True)
    return to_markdown(Table("", "", [text_column(title, list(map(str, own))) for title, own in columns]))


def _verbatim(text: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}\n{text}\n{fence}"


def _prose(text: str) -> str:
    """A user's text as one paragraph, which cannot start a heading or a list."""
    return re.sub(r"^(\d*)([#+.)-])", r"\1\\\2", escape_markdown(text))


def _distinct(values: Iterable[object]) -> str:
    return ", ".join(dict.fromkeys(map(str, values)))


def _included_scenes(manifest: Manifest) -> list[Scene]:
    return [scene for scene in manifest.scenes if scene.excluded is None]


def summary(datasets: Sequence[ReleasedDataset]) -> str:
    """What the release holds, in plain text."""
    scenes = [scene for each in datasets for scene in _included_scenes(each.manifest)]
    references = {(each.sha256, each.options.key) for scene in scenes if (each := scene.reference)}
    text = (
        f"{count_text(len(scenes), 'low-light capture')} and "
        f"{count_text(len(references), 'well-lit reference')}, "
        f"in {count_text(len(datasets), 'dataset')}, for training and scoring light-field restoration."
    )
    if synthetic := [each.manifest.name for each in datasets if each.manifest.synthetic]:
        text += f" The dark captures of {', '.join(synthetic)} are synthetic: they were darkened by a model."
    return text


def _overview(datasets: Sequence[ReleasedDataset]) -> Iterator[str]:
    yield (
        "A scene has a well-lit reference, if any, and one or more dark captures, its takes. These "
        "are not independent: average them before any mean or test over scenes."
    )
    rows = [
        (
            each.manifest.name,
            _distinct(f"1/{ratio:.4g}" for ratio in sorted(each.scenes["exposure"].dropna())) or "not stated",
            each.scenes["scene"].nunique(),
            len(each.scenes),
            _distinct(grid_text(scene.oriented_grid) for scene in _included_scenes(each.manifest)),
            _distinct(grid_text(scene.size) for scene in _included_scenes(each.manifest)),
            "synthetic" if each.manifest.synthetic else "captured",
        )
        for each in datasets
    ]
    titles = ["Dataset", "Exposure (reference = 1)", "Scenes", "Takes", "Views (rows x columns)"]
    yield _table([*titles, "Pixels (height x width)", "Dark data"], rows)


def _splits(datasets: Sequence[ReleasedDataset]) -> Iterator[str]:
    rows: dict[tuple[str, str], list[str]] = defaultdict(list)
    for split in get_args(Split):
        for each in datasets:
            if names := _distinct(each.scenes.loc[each.scenes["split"] == split, "scene"]):
                rows[split, names].append(each.manifest.name)
    if datasets[1:]:
        yield "Scenes that share a reference have the same split in every dataset that includes them."
    lines = [(split, ", ".join(own), names) for (split, names), own in rows.items()]
    yield _table(["Split", "Datasets", "Scenes"], lines)


def _statistics(datasets: Sequence[ReleasedDataset]) -> Iterator[str]:
    lines = pd.concat([each.scenes for each in datasets], ignore_index=True)
    if table := statistics_summary(lines.rename(columns={"scene": TAKE_COLUMN, "take": "scene"})):
        # Markdown has no headings over several columns.
        columns = [
            replace(one, group=None, title=Cell(one.title.text + " scenes" * (one.group == Cell("Scenes"))))
            for one in table.columns
        ]
        yield to_markdown(replace(table, columns=columns, caption="Ranges over the takes, with white at 1."))
    yield (
        "Means and maxima are of the central views. The brightness ratio is the reference's mean over the "
        "dark capture's. The noise is the standard deviation in the median 8x8 block of the dark central "
        f"view. `{SCENES_NAME}` has each take's values."
    )


def _alignment(datasets: Sequence[ReleasedDataset]) -> Iterator[str]:
    lines = pd.concat([each.alignment for each in datasets], ignore_index=True)
    if table := alignment_summary(lines):
        yield to_markdown(table)
        yield (
            "tx is horizontal, ty vertical, and θ the rotation. SIFT matches features of the central view. "
            f"Dense pools many views, and is the more accurate in the dark. `{TABLE_NAME}` has each take's "
            "motion. The captures are released with this misalignment."
        )


def _findings(datasets: Sequence[ReleasedDataset]) -> Iterator[str]:
    scenes = defaultdict(list)
    for each in datasets:
        for finding in each.findings:
            if finding.check != "excluded":
                scenes[finding.severity, each.manifest.name, finding.message].append(finding.scene)
    yield (
        "`l3fbench audit` checks pairing, copies across the splits, the order of views, exposure, clipping "
        f"and moved objects. It found no error{'. Its other findings:' if scenes else ' or warning.'}"
    )
    if rows := [(severity, name, _distinct(own), text) for (severity, name, text), own in scenes.items()]:
        rows.sort(key=lambda row: row[0] != "warning")
        yield _table(["Severity", "Dataset", "Takes", "Finding"], rows)


def _exclusions(datasets: Sequence[ReleasedDataset]) -> Iterator[str]:
    rows = [
        (each.manifest.name, scene.name, scene.split, scene.excluded)
        for each in datasets
        for scene in each.manifest.scenes
        if scene.excluded is not None
    ]
    if not rows:
        yield "No capture was excluded."
        return
    yield (
        "These takes are not used. The manifests list them, but the release leaves out their files, except "
        "those that an included take also uses."
    )
    if any("(penalty " in row[-1] for row in rows):
        yield "A penalty combines a take's shift, blur, moved objects and exposure error; less is better."
    yield _table(["Dataset", "Take", "Split", "Reason"], rows)


def _decisions(datasets: Sequence[ReleasedDataset]) -> Iterator[str]:
    names = defaultdict(list)
    for each in datasets:
        for change in each.manifest.changes:
            if change.action != "ingest":
                # A confirmation's action ends in hashes.
                action = re.sub(r"^(confirm \w+) .*", r"\1", change.action)
                names[change.date, action, _distinct(change.scenes), change.reason].append(each.manifest.name)
    if names:
        yield "The curators' log. The manifests already reflect it."
        rows = [(day, _distinct(own), *rest) for (day, *rest), own in names.items()]
        rows.sort(key=lambda row: row[0])
        yield _table(["Date", "Datasets", "Decision", "Takes", "Reason"], rows)


def _storage(source: Source | None) -> str:
    if source is None:
        return "none"
    options = source.options
    details = {
        "name": options.key,
        "axes": options.axes != "uvhwc" and options.axes,
        "channels": options.channels,
        "converted to sRGB from": options.profile,
        "white at": options.white and f"{options.white:g}",
    }
    array = "an array" + ", with several scenes" * (options.index is not None)
    form = _LAYOUTS.get(options.layout or "", array)
    return ", ".join([form, *(f"{name} {value}" for name, value in details.items() if value)])


def _correction(scene: Scene) -> str:
    lines = scene.orientation.serpentine
    steps = [f"reverse the views within the {lines.replace('-', ' ')}"] if lines else []
    steps += [step for name, step in _CORRECTIONS.items() if getattr(scene.orientation, name)]
    return ", then ".join(steps) or "none"


def _files(datasets: Sequence[ReleasedDataset]) -> Iterator[str]:
    files = {
        f"datasets/NAME/{MANIFEST_NAME}": "The scenes, their splits and hashes, and how to read each file",
        "datasets/NAME/dark/, reference/": "The captures, pixel for pixel as they were curated. A file that "
        "datasets share lies in the first of them, so keep their folders together",
        SCENES_NAME: "For each take: its scene, split, files and statistics",
        "audit.csv": "The audit's findings",
    }
    if any(len(each.alignment) for each in datasets):
        files[TABLE_NAME] = "For each take: its motion against the reference"
    if any(len(each.points) for each in datasets):
        files[f"datasets/NAME/{KEPT_NAME}"] = "Corresponding points, picked by hand"
    files |= {CROISSANT_NAME: "Croissant metadata", CHECKSUMS_NAME: "The checksum of every other file"}
    yield _table(["File", "Content"], files.items())
    rows = []
    for each in datasets:
        forms = defaultdict(list)
        for scene in _included_scenes(each.manifest):
            forms[_storage(scene.dark), _storage(scene.reference), _correction(scene)].append(scene.name)
        usual = max(forms, key=lambda form: len(forms[form]))
        rows += [(each.manifest.name, _distinct(own), *form) for form, own in forms.items() if form != usual]
        rows.append((each.manifest.name, "all others" if len(forms) > 1 else "all", *usual))
    yield (
        "l3fbench reads the captures as follows, and other programs must do the same. Views run row by row, "
        "unless the axes are vuhwc. An array's axes are uvhwc unless others are named: view row, view "
        "column, y, x and colour; s is the scene."
    )
    yield _table(["Dataset", "Takes", "Dark capture", "Reference", "Correction of both after reading"], rows)


def _usage(datasets: Sequence[ReleasedDataset]) -> Iterator[str]:
    yield f"In this folder, check the copy with `sha256sum -c {CHECKSUMS_NAME}` or `l3fbench verify .`"
    tested = [each.manifest.name for each in datasets if (each.scenes["split"] == "test").any()]
    if tested:
        yield "To score a method, copy `datasets/` into a folder of your own, and run there:"
        yield _verbatim(shlex.join(["l3fbench", "run", f"--datasets={','.join(tested)}", "--methods=gain"]))


_SECTIONS: dict[str, Callable[[Sequence[ReleasedDataset]], Iterator[str]]] = {
    "Datasets": _overview,
    "Splits": _splits,
    "Use": _usage,
    "Files": _files,
    "Statistics": _statistics,
    "Alignment": _alignment,
    "Audit": _findings,
    "Exclusions": _exclusions,
    "Decisions": _decisions,
}


def credits_text(credits: Credits, summary: str) -> str:
    """The opening of a release's README: what it holds, who made it, its licence and its citation."""
    by = f" by {escape_markdown(credits.creator)}" if credits.creator else ""
    at = f" Home: {escape_markdown(credits.url)}" if credits.url else ""
    blocks = [
        _prose(credits.description or ""),
        _prose(summary),
        f"Released on {date.today().isoformat()}{by}, with l3fbench {__version__}.{at}",
        "## Licence",
        _verbatim(credits.licence) if credits.licence else "None is stated. Ask the creators before reuse.",
        "## Citation",
        _verbatim(credits.citation) if credits.citation else "None is stated.",
    ]
    return "\n\n".join(block.strip() for block in blocks if block)


def datasheet(datasets: Sequence[ReleasedDataset], credits: Credits) -> str:
    names = escape_markdown(", ".join(each.manifest.name for each in datasets))
    blocks = [f"# Datasheet of {names}", credits_text(credits, summary(datasets))]
    for title, section in _SECTIONS.items():
        if parts := list(section(datasets)):
            blocks += [f"## {title}", *parts]
    return "\n\n".join(block.strip() for block in blocks if block) + "\n"
