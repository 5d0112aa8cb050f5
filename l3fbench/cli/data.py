"""The commands that import, synthesise and convert data, estimate depth, and inspect the workspace."""

from pathlib import Path
from typing import Annotated

import typer

import l3fbench
from l3fbench.cli.options import (
    HERE,
    READER_OPTIONS,
    VIEW_ORDER_OPTIONS,
    Root,
    grid_option,
    names_option,
    shared_options,
)
from l3fbench.cli.printing import print_table, say
from l3fbench.wording import grid_text

_Field = Annotated[Path, typer.Argument(metavar="INPUT", help="A mosaic, folder of views or array file.")]
_Index = Annotated[int | None, typer.Option(metavar="N", help="Scene index in the file, from 0.")]
_TestScenes = Annotated[str | None, names_option("The test scenes; the others are for training.")]


@shared_options(READER_OPTIONS)
def ingest(
    context: typer.Context,
    source: Annotated[
        str | None,
        typer.Argument(metavar="[SOURCE]", help="A folder such as L3F-dataset, or a dataset to update."),
    ] = None,
    name: Annotated[str | None, typer.Option("--name", metavar="NAME", help="The dataset's name.")] = None,
    dark: Annotated[Path | None, typer.Option(metavar="DIR", help="The dark captures.")] = None,
    reference: Annotated[Path | None, typer.Option(metavar="DIR", help="The well-lit captures.")] = None,
    test: _TestScenes = None,
    exposure: Annotated[
        float | None, typer.Option(metavar="N", help="How many times shorter the dark exposure is.")
    ] = None,
    reference_key: Annotated[
        str | None, typer.Option(metavar="NAME", help="The references' array, if not that of --key.")
    ] = None,
    root: Root = HERE,
) -> None:
    """Pair and check captures, and register them as a dataset.

    Only datasets/NAME/manifest.json is written; the files stay where they are. Ingesting again keeps
    exclusions, split changes and axis corrections.

    \b
    Examples:
      l3fbench ingest ~/Downloads/L3F-dataset
      l3fbench ingest --name night --dark shots/low --reference shots/gt --test park,gate
      l3fbench ingest --name wild --dark shots/night --layout interleaved --grid 7x7
      l3fbench ingest night
    """

    datasets = l3fbench.ingest(**context.params)
    for dataset in datasets:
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
        print_table(
            dataset.name, ("scene", "split", "dark", "reference", "form", "views", "pixels"), rows, left=5
        )
        say(f"Wrote {dataset.folder / 'manifest.json'}")


@shared_options(READER_OPTIONS)
def synth(
    context: typer.Context,
    sources: Annotated[
        list[Path], typer.Argument(metavar="SOURCE...", help="Well-lit light fields, or folders of them.")
    ],
    name: Annotated[str, typer.Option("--name", metavar="NAME", help="The new dataset's name.")],
    model: Annotated[str, typer.Option(metavar="M", help="sensor or retinex.")] = "sensor",
    exposure: Annotated[
        float | None, typer.Option(metavar="N", help="1/N of the light; L3F has 20, 50, 100. Default: 100.")
    ] = None,
    like: Annotated[
        str | None, typer.Option(metavar="DATASET", help="Fit the sensor model to these real pairs.")
    ] = None,
    test: _TestScenes = None,
    views: Annotated[str | None, grid_option("Keep only the central views.")] = None,
    shift: Annotated[float, typer.Option(metavar="PX", help="Largest random shift to apply.")] = 0.0,
    rotation: Annotated[float, typer.Option(metavar="DEG", help="Largest random rotation to apply.")] = 0.0,
    seed: Annotated[int, typer.Option(metavar="N", help="Seed for noise, scales and motions.")] = 0,
    root: Root = HERE,
) -> None:
    """Make a paired dataset by darkening well-lit light fields.

    \b
    Examples:
      l3fbench synth scenes/* --name dim-50 --exposure 50 --shift 1 --test park,gate
      l3fbench synth scenes --name retinex --model retinex --views 5x5
      l3fbench synth scenes --name more-night --like night
    """

    dataset = l3fbench.synth(*context.params.pop("sources"), **context.params)
    rows = [
        (
            scene.name,
            scene.split,
            grid_text(scene.grid),
            grid_text(scene.size),
            *(f"{value:.3f}" for value in (scene.planted.tx, scene.planted.ty, scene.planted.theta_deg)),
        )
        for scene in dataset.scenes()
        if scene.planted
    ]
    print_table(dataset.name, ("scene", "split", "views", "pixels", "tx", "ty", "theta"), rows, left=2)
    say(f"Wrote {dataset.folder}")


@shared_options(READER_OPTIONS)
def convert(
    context: typer.Context,
    source: _Field,
    target: Annotated[
        Path, typer.Argument(metavar="OUTPUT", help="The suffix sets the format; none gives a folder.")
    ],
    index: _Index = None,
    to_layout: Annotated[str | None, typer.Option(metavar="L", help="The output's layout.")] = None,
    to_key: Annotated[
        str | None, typer.Option(metavar="NAME", help="The output array's name. Default: LF.")
    ] = None,
    to_axes: Annotated[
        str | None, typer.Option(metavar="ORDER", help="The output's axes. Default: uvhwc.")
    ] = None,
    bits: Annotated[int | None, typer.Option(metavar="N", help="8, 16 or 32 (float) bits a sample.")] = None,
    mat73: Annotated[bool, typer.Option("--mat73", help="Write a .mat as v7.3.")] = False,
    root: Root = HERE,
) -> None:
    """Convert a light field to another format.

    --layout, --key and --axes describe the input, or the output if they are valid only for its format.

    \b
    Examples:
      l3fbench convert scene.jpg scene.npy
      l3fbench convert scene.jpg scene-views --layout interleaved --grid 7x7
      l3fbench convert scene-views scene.png --to-layout interleaved
      l3fbench convert scene.png scene.mat --to-key lf --to-axes uvchw --bits 8
    """

    say(f"Wrote {l3fbench.convert(**context.params)}")


@shared_options(READER_OPTIONS, VIEW_ORDER_OPTIONS)
def depth(
    context: typer.Context,
    source: _Field,
    target: Annotated[Path, typer.Argument(metavar="OUTPUT.pfm", help="A coloured PNG is put beside it.")],
    truth: Annotated[
        Path | None, typer.Option(metavar="PFM", help="Ground-truth disparity. Default: an HCI folder's own.")
    ] = None,
    confidence: Annotated[Path | None, typer.Option(metavar="PFM", help="Also write the confidence.")] = None,
    index: _Index = None,
    root: Root = HERE,
) -> None:
    """Estimate the disparity of a light field's central view.

    It is in pixels per view step, larger for nearer points, as in the HCI benchmark.

    \b
    Examples:
      l3fbench depth scene.jpg scene.pfm
      l3fbench depth hci/cotton cotton.pfm --confidence cotton-confidence.pfm
      l3fbench depth scene.png scene.pfm --layout interleaved --grid 7x7
    """

    found = l3fbench.depth(**context.params)
    say(f"Wrote {', '.join(map(str, found.files))}")
    say(
        "Colours run from {:.2f} (purple, far) to {:.2f} (yellow, near) px per view.".format(
            *found.colour_range
        )
    )
    if found.measures:
        row = [
            f"{value:.2f}{'%' if name.startswith('BadPix') else ''}" for name, value in found.measures.items()
        ]
        print_table("Against the true disparity", list(found.measures), [row], left=0)


@shared_options(READER_OPTIONS, VIEW_ORDER_OPTIONS)
def refocus(
    context: typer.Context,
    source: _Field,
    target: Annotated[Path, typer.Argument(metavar="OUTPUT", help="The image, such as near.png.")],
    disparity: Annotated[
        float,
        typer.Option(metavar="D", help="The plane in focus, in pixels per view step; larger is nearer."),
    ],
    views: Annotated[str | None, grid_option("The central views to average. Default: at most 9x9.")] = None,
    index: _Index = None,
    root: Root = HERE,
) -> None:
    """Make an image of a light field that is in focus at one disparity.

    `l3fbench depth` shows which disparities the scene has.

    \b
    Examples:
      l3fbench refocus scene.jpg near.png --disparity 0.8
      l3fbench refocus hci/cotton far.png --disparity -1.2 --views 5x5
    """

    l3fbench.refocus(**context.params)
    say(f"Wrote {target}")


def list_choices(
    topic: Annotated[
        str | None,
        typer.Argument(
            metavar="[TOPIC]", help="methods, metrics, protocols, experiments, datasets or a method."
        ),
    ] = None,
    root: Root = HERE,
) -> None:
    """Show the methods, metrics, protocols, experiments and datasets.

    \b
    Examples:
      l3fbench list
      l3fbench list protocols
      l3fbench list l3fnet
    """
    from l3fbench.api.workspace import TOPICS, catalogue

    for shown in [topic] if topic else TOPICS:
        if rows := catalogue(shown, root=root):
            print_table(shown, list(rows[0]), (list(row.values()) for row in rows), left=len(rows[0]))
        else:
            say(f"\n{shown}: none")


def cache(
    clear: Annotated[bool, typer.Option("--clear", help="Delete it. No score or weights are lost.")] = False,
    root: Root = HERE,
) -> None:
    """Show or clear the cache of predictions and decoded views.

    L3FBENCH_CACHE_GB sets its size limit. The least recently used entries are deleted first.

    \b
    Examples:
      l3fbench cache
      l3fbench cache --clear
    """
    from l3fbench.storage.workspace import Workspace

    store = Workspace.at(root).cache
    usage = l3fbench.cache(clear=clear, root=root)
    print_table(
        str(store.folder),
        ["kind", "MB"],
        ([kind, f"{size / 1e6:.1f}"] for kind, size in sorted(usage.items())),
    )
    total = f"{sum(usage.values()) / 1e9:.2f} GB"
    say(f"Cleared {total}." if clear else f"{total} of at most {store.limit_bytes / 1e9:g} GB.")
