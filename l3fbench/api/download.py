"""`download`: a small real dataset, fetched from its authors' repository and ingested."""

import shutil
import tomllib
from importlib.resources import files

from l3fbench.api.data import ingest
from l3fbench.data.dataset import Dataset
from l3fbench.errors import L3FBenchError, unknown_choice
from l3fbench.progress import log, track
from l3fbench.storage import models
from l3fbench.storage.atomic import atomic_folder
from l3fbench.storage.workspace import PathLike, Workspace

DOWNLOADS = tomllib.loads(files("l3fbench.data").joinpath("downloads.toml").read_text(encoding="utf-8"))


def download(name: str, *, root: PathLike = ".") -> Dataset:
    """Fetch the dataset `name` ("lrt") into datasets/NAME, check its files, ingest it and return it.

    Finished files stay in the user's cache, so a repeat after an interruption fetches only the others.
    """
    if name not in DOWNLOADS:
        raise unknown_choice("dataset to download", name, DOWNLOADS)
    source, folder = DOWNLOADS[name], Workspace.at(root).dataset_folder(name)
    log.info(source["terms"])
    pinned = {
        place: models.ModelFile(f"{source['url']}/{path}", sha256, local_name=f"{name}/{path}")
        for place, (path, sha256) in source["files"].items()
    }
    if not (folder.exists() and any(folder.iterdir())):
        models.forget_failures()
        # The folder appears only when it is whole, so that no command takes a part for the dataset.
        with atomic_folder(folder) as staging:
            for place, file in track(list(pinned.items()), "Downloading"):
                (staging / place).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(models.model_path(file), staging / place)
    for place, file in pinned.items():
        if not ((folder / place).is_file() and file.matches(folder / place)):
            raise L3FBenchError(f"{folder} exists, but lacks the published {place}. Move it away first.")
    return ingest(folder, layout=source["layout"], grid=tuple(source["grid"]), root=root)[0]
