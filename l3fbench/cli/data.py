"""The commands that import, synthesise and convert data, estimate depth, and inspect the workspace."""

from pathlib import Path
from typing import Any

import l3fbench
from l3fbench.cli.options import (
    READER_OPTIONS,
    REQUIRED,
    VIEW_ORDER_OPTIONS,
    argument,
    command,
    grid_option,
    names_option,
    option,
    switch,
)
from l3fbench.cli.printing import print_table, say
from l3fbench.wording import grid_text

_FIELD = argument("source", "INPUT", "A mosaic, folder of views or array file.", Path)
_INDEX = option("--index", "N", "Scene index in the file, from 0.", int)
_FOCUS_HELP = "The plane in focus, in pixels per view step; larger is nearer."
_TEST = names_option("--test", "The test scenes; the others are for training.")


@command(argument("name", "NAME", "The dataset: lrt."))
def download(**arguments: Any) -> None:
    """Fetch a small real dataset into datasets/NAME, and ingest it.

    Every file is checked by its hash. After an interruption, the same command fetches what is missing.

    l3fbench download lrt
    """
    dataset = l3fbench.download(**arguments)
    say(f"{dataset.name} has {dataset.split_sizes}, in {dataset.folder}")


@command(
    argument("source", "[SOURCE]", "A folder such as L3F-dataset, or a dataset to update.", default=None),
    option("--name", "NAME", "The dataset's name."),
    option("--dark", "DIR", "The dark captures.", Path),
    option("--reference", "DIR", "The well-lit captures.", Path),
    option("--pairs", "FILE", "A CSV of dark, reference and split, in place of both.", Path),
    _TEST,
    option("--exposure", "N", "How many times shorter the dark exposure is.", float),
    option("--reference-key", "NAME", "The references' array, if not that of --key."),
    option("--dark-white", "N", "The dark captures' white, if not that of --white.", float),
    *READER_OPTIONS,
)
def ingest(**arguments: Any) -> None:
    """Pair and check captures, and register them as a dataset.

    Only datasets/NAME/manifest.json is written; the files stay where they are. Ingesting again keeps
    exclusions, split changes and axis corrections.

    l3fbench ingest ~/Downloads/L3F-dataset
    l3fbench ingest --name night --dark shots/low --reference shots/gt --test park,gate
    l3fbench ingest --name wild --dark shots/night --layout interleaved --grid 7x7
    l3fbench ingest --name video --pairs frames/pairs.csv
    l3fbench ingest night
    """
    for dataset in l3fbench.ingest(**arguments):
        rows = [
            (
                scene.name,
                "excluded" if scene.excluded else scene.split,
                Path(scene.dark.path).name,
                Path(scene.reference.path).name if scene.reference else "none",
                scene.dark.options.layout or scene.dark.options.axes or "",
                grid_text(scene.grid),
                grid_text(scene.size),
            )
            for scene in dataset.manifest.scenes
        ]
        headings = "scene", "split", "dark", "reference", "form", "views", "pixels"
        print_table(dataset.name, headings, rows, left=5)
        say(f"Wrote {dataset.folder / 'manifest.json'}")


@command(
    argument("sources", "SOURCE...", "Well-lit light fields, or folders of them.", list[Path]),
    option("--name", "NAME", "The new dataset's name.", default=REQUIRED),
    option("--model", "M", "sensor or retinex.", default="sensor"),
    option("--exposure", "N", "1/N of the light; L3F has 20, 50, 100. Default: 100.", float),
    option("--like", "DATASET", "Fit the sensor model to these real pairs."),
    _TEST,
    grid_option("--views", "Keep only the central views."),
    option("--shift", "PX", "Largest random shift to apply.", float, default=0.0),
    option("--rotation", "DEG", "Largest random rotation to apply.", float, default=0.0),
    option("--seed", "N", "Seed for noise, scales and motions.", int, default=0),
    *READER_OPTIONS,
)
def synth(sources: list[Path], **arguments: Any) -> None:
    """Make a paired dataset by darkening well-lit light fields.

    l3fbench synth scenes/* --name dim-50 --exposure 50 --shift 1 --test park,gate
    l3fbench synth scenes --name retinex --model retinex --views 5x5
    l3fbench synth scenes --name more-night --like night
    """
    dataset = l3fbench.synth(*sources, **arguments)
    rows = []
    for scene in dataset.scenes():
        if planted := scene.planted:
            motion = (f"{value:.3f}" for value in (planted.tx, planted.ty, planted.theta_deg))
            rows.append((scene.name, scene.split, grid_text(scene.grid), grid_text(scene.size), *motion))
    print_table(dataset.name, ("scene", "split", "views", "pixels", "tx", "ty", "theta"), rows, left=2)
    say(f"Wrote {dataset.folder}")


@command(
    _FIELD,
    argument("target", "OUTPUT", "The suffix sets the format; none gives a folder.", Path),
    _INDEX,
    option("--to-layout", "L", "The output's layout."),
    option("--to-key", "NAME", "The output array's name. Default: LF."),
    option("--to-axes", "ORDER", "The output's axes. Default: uvhwc."),
    option("--bits", "N", "8, 16 or 32 (float) bits a sample.", int),
    switch("--mat73", "Write a .mat as v7.3."),
    *READER_OPTIONS,
)
def convert(**arguments: Any) -> None:
    """Convert a light field to another format.

    --layout, --key and --axes describe the input, or the output if they are valid only for its format.

    l3fbench convert scene.jpg scene.npy
    l3fbench convert scene.jpg scene-views --layout interleaved --grid 7x7
    l3fbench convert scene-views scene.png --to-layout interleaved
    l3fbench convert scene.png scene.mat --to-key lf --to-axes uvchw --bits 8
    """
    say(f"Wrote {l3fbench.convert(**arguments)}")


@command(
    _FIELD,
    argument("target", "OUTPUT.pfm", "A coloured PNG is put beside it.", Path),
    option("--truth", "PFM", "Ground-truth disparity. Default: an HCI folder's own.", Path),
    option("--confidence", "PFM", "Also write the confidence.", Path),
    _INDEX,
    *READER_OPTIONS,
    *VIEW_ORDER_OPTIONS,
)
def depth(**arguments: Any) -> None:
    """Estimate the disparity of a light field's central view.

    It is in pixels per view step, larger for nearer points, as in the HCI benchmark.

    l3fbench depth scene.jpg scene.pfm
    l3fbench depth hci/cotton cotton.pfm --confidence cotton-confidence.pfm
    l3fbench depth scene.png scene.pfm --layout interleaved --grid 7x7
    """
    found = l3fbench.depth(**arguments)
    say(f"Wrote {', '.join(map(str, found.files))}")
    far, near = found.colour_range
    say(f"Colours run from {far:.2f} (purple, far) to {near:.2f} (yellow, near) px per view.")
    if found.measures:
        row = [f"{value:.2f}{'%' * name.startswith('BadPix')}" for name, value in found.measures.items()]
        print_table("Against the true disparity", list(found.measures), [row], left=0)


@command(
    _FIELD,
    argument("target", "OUTPUT", "The image, such as near.png.", Path),
    option("--disparity", "D", _FOCUS_HELP, float, default=REQUIRED),
    grid_option("--views", "The central views to average. Default: at most 9x9."),
    _INDEX,
    *READER_OPTIONS,
    *VIEW_ORDER_OPTIONS,
)
def refocus(**arguments: Any) -> None:
    """Make an image of a light field that is in focus at one disparity.

    `l3fbench depth` shows which disparities the scene has.

    l3fbench refocus scene.jpg near.png --disparity 0.8
    l3fbench refocus hci/cotton far.png --disparity -1.2 --views 5x5
    """
    l3fbench.refocus(**arguments)
    say(f"Wrote {arguments['target']}")


@command(
    argument(
        "topic", "[TOPIC]", "methods, metrics, protocols, experiments, datasets or a method.", str, None
    ),
)
def list_choices(topic: str | None, root: Path) -> None:
    """Show the methods, metrics, protocols, experiments and datasets.

    l3fbench list
    l3fbench list protocols
    l3fbench list l3fnet
    """
    from l3fbench.api.workspace import TOPICS

    for shown in [topic] if topic else TOPICS:
        if rows := l3fbench.catalogue(shown, root=root):
            print_table(shown, list(rows[0]), (list(row.values()) for row in rows), left=len(rows[0]))
        else:
            say(f"\n{shown}: none")


@command(switch("--clear", "Delete it. No score or weights are lost."))
def cache(clear: bool, root: Path) -> None:
    """Show or clear the cache of predictions and decoded views.

    L3FBENCH_CACHE_GB sets its size limit. The least recently used entries are deleted first.

    l3fbench cache
    l3fbench cache --clear
    """
    from l3fbench.storage.workspace import Workspace

    store = Workspace.at(root).cache
    usage = l3fbench.cache(clear=clear, root=root)
    rows = [[kind, f"{size / 1e6:.1f}"] for kind, size in sorted(usage.items())]
    print_table(str(store.folder), ["kind", "MB"], rows)
    total = f"{sum(usage.values()) / 1e9:.2f} GB"
    say(f"Cleared {total}." if clear else f"{total} of at most {store.limit_bytes / 1e9:g} GB.")
