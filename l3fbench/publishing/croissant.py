"""Croissant 1.0 metadata (mlcommons.org/croissant), by which dataset hosts and loaders read a release."""

import mimetypes
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import date
from pathlib import Path

import pandas as pd
from packaging.licenses import InvalidLicenseExpression, canonicalize_license_expression

from l3fbench.data.manifest import MANIFEST_NAME
from l3fbench.publishing.checksums import released_files
from l3fbench.publishing.contents import SCENES_NAME, Credits, ReleasedDataset, dataset_place
from l3fbench.storage.hashing import hash_file
from l3fbench.storage.workspace import file_name

CROISSANT_NAME = "croissant.json"

_TERMS = (
    *("citeAs", "column", "extract", "field", "fileObject", "fileProperty", "fileSet", "format", "includes"),
    *("isLiveDataset", "jsonPath", "key", "md5", "parentField", "path", "recordSet", "references", "regex"),
    *("repeated", "replace", "samplingRate", "separator", "source", "subField", "transform"),
    "equivalentProperty",
)
_CONTEXT = {
    "@language": "en",
    "@vocab": "https://schema.org/",
    "sc": "https://schema.org/",
    "cr": "http://mlcommons.org/croissant/",
    "rai": "http://mlcommons.org/croissant/RAI/",
    "dct": "http://purl.org/dc/terms/",
    "conformsTo": "dct:conformsTo",
    "data": {"@id": "cr:data", "@type": "@json"},
    "dataType": {"@id": "cr:dataType", "@type": "@vocab"},
    "examples": {"@id": "cr:examples", "@type": "@json"},
    **{term: f"cr:{term}" for term in _TERMS},
}

# The type and the meaning of each column of scenes.csv.
_FIELDS = {
    "dataset": ("Text", "The dataset's name."),
    "scene": ("Text", "The scene. Its takes share a reference, and count once in statistics."),
    "take": ("Text", "The dark capture's name in the manifest."),
    "split": ("Text", "The scene's split."),
    "exposure": ("Float", "The reference's exposure time over the dark capture's, as stated."),
    "dark": ("Text", "Path of the low-light capture. The manifest says how to read it."),
    "reference": ("Text", "Path of the well-lit capture."),
    "disparity": ("Text", "Path of the central view's true disparity."),
    "rows": ("Integer", "Rows of views."),
    "columns": ("Integer", "Columns of views."),
    "height": ("Integer", "Height of a view in pixels."),
    "width": ("Integer", "Width of a view in pixels."),
    "dark_mean": ("Float", "Mean of the dark capture's central views, with white at 1."),
    "dark_max": ("Float", "Their maximum."),
    "reference_mean": ("Float", "Mean of the reference's central views."),
    "brightness_ratio": ("Float", "reference_mean over dark_mean."),
    "noise_sigma": ("Float", "Standard deviation of the noise in the dark central view."),
    "synthetic": ("Boolean", "Whether the dark capture was simulated."),
}


def _media_type(name: str) -> str:
    return mimetypes.MimeTypes().guess_type(name)[0] or "application/octet-stream"


def _file_object(folder: Path, name: str) -> dict[str, str]:
    return {
        "@type": "cr:FileObject",
        "@id": name,
        "name": name,
        "contentUrl": name,
        "encodingFormat": _media_type(name),
        "contentSize": f"{(folder / name).stat().st_size} B",
        "sha256": hash_file(folder / name),
    }


def _file_set(suffix: str) -> dict[str, str]:
    return {
        "@type": "cr:FileSet",
        "@id": f"captures{suffix}",
        "name": f"captures{suffix}",
        "description": f"Light fields or their views. {SCENES_NAME} pairs them.",
        "includes": f"datasets/**/*{suffix}",
        "encodingFormat": _media_type(f"capture{suffix}"),
    }


def _field(column: str) -> dict[str, object]:
    kind, meaning = _FIELDS[column]
    return {
        "@type": "cr:Field",
        "@id": f"scenes/{column}",
        "name": column,
        "description": meaning,
        "dataType": f"sc:{kind}",
        "source": {"fileObject": {"@id": SCENES_NAME}, "extract": {"column": column}},
    }


def _licence(text: str) -> object:
    """A URL or a CreativeWork, the two forms that Croissant takes. An SPDX identifier gives its URL."""
    if re.fullmatch(r"https?://\S+", text):
        return text
    with suppress(InvalidLicenseExpression):
        name = canonicalize_license_expression(text.replace(" ", "-"))
        if re.fullmatch(r"(?!LicenseRef)[\w.-]+", name):
            return f"https://spdx.org/licenses/{name}.html"
    return {"@type": "sc:CreativeWork", "name": text.splitlines()[0], "text": text}


def croissant(
    folder: Path, datasets: Sequence[ReleasedDataset], scenes: pd.DataFrame, credits: Credits, summary: str
) -> dict[str, object]:
    """The JSON-LD for the release in `folder`, whose scenes.csv holds `scenes`."""
    names = [each.manifest.name for each in datasets]
    manifests = [f"{dataset_place(name)}/{MANIFEST_NAME}" for name in names]
    # A capture lies at datasets/NAME/ROLE/ or below.
    suffixes = sorted({Path(name).suffix for name in released_files(folder) if name.count("/") > 2})
    metadata = {
        "@context": _CONTEXT,
        "@type": "sc:Dataset",
        "conformsTo": credits.is_complete and "http://mlcommons.org/croissant/1.0",
        "name": "_".join(map(file_name, names))[:255],
        "description": " ".join(filter(None, [credits.description, summary])),
        "creator": credits.creator and {"@type": "sc:Person", "name": credits.creator},
        "url": credits.url,
        "license": credits.licence and _licence(credits.licence),
        "citeAs": credits.citation,
        "datePublished": date.today().isoformat(),
        "keywords": ["light field", "low light", "image restoration"],
        "distribution": [
            *(_file_object(folder, name) for name in (SCENES_NAME, *manifests)),
            *map(_file_set, suffixes),
        ],
        "recordSet": [
            {
                "@type": "cr:RecordSet",
                "@id": "scenes",
                "name": "scenes",
                "description": "One record for each dark capture.",
                "key": [{"@id": "scenes/dataset"}, {"@id": "scenes/take"}],
                "field": list(map(_field, scenes.columns)),
            }
        ],
    }
    return {name: value for name, value in metadata.items() if value}
