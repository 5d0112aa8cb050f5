"""The weights and code in a release of results, and keeping paths and the user's name out of them."""

import json
import logging
import shlex
import shutil
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

from safetensors import safe_open

from l3fbench.benchmark.recovery import stored_weights
from l3fbench.data.dataset import Dataset
from l3fbench.errors import L3FBenchError
from l3fbench.methods.registry import BUILT_IN
from l3fbench.methods.spec import Fidelity
from l3fbench.publishing.privacy import Privacy
from l3fbench.results.folder import Results
from l3fbench.results.inputs import merged_inputs, of_kinds
from l3fbench.results.run_record import MethodRecord, RunRecord
from l3fbench.storage.hashing import hash_file
from l3fbench.storage.workspace import Workspace, file_name
from l3fbench.training.card import read_card
from l3fbench.wording import listed, option_words

log = logging.getLogger(__name__)


class Anonymiser:
    """Makes paths within the workspace relative, and removes other paths and the user's name."""

    def __init__(self, workspace: Workspace, datasets: Sequence[Dataset]) -> None:
        self.workspace, self.datasets = workspace, datasets
        self._privacy = Privacy([workspace.root, *(each.folder for each in datasets)])
        # These name data and methods, even where a user is called the same.
        self._kept = {*BUILT_IN, *(each.label for each in BUILT_IN.values()), *get_args(Fidelity)}
        self._kept |= {
            name for one in datasets for name in (one.name, *(s.name for s in one.manifest.scenes))
        }

    def __call__(self, value: Any) -> Any:
        """Return a text or a JSON value without them. Of keys, only the names of inputs can hold any."""
        if isinstance(value, dict):
            return {self(name) if ":" in name else name: self(each) for name, each in value.items()}
        if isinstance(value, list):
            return list(map(self, value))
        if isinstance(value, str) and value not in self._kept:
            return self._privacy.redacted(value.replace(f"{self.workspace.root}/", "./"))
        return value


def _copy_weights(source: Path, target: Path, hide: Anonymiser) -> None:
    """Copy a file of weights. Its card loses its paths, and its thumbnails of the references."""
    target.parent.mkdir(parents=True, exist_ok=True)
    if (card := read_card(source)) is None:
        shutil.copyfile(source, target)
        return
    import safetensors.torch

    with safe_open(source, "pt") as file:
        about = json.loads(file.metadata()["l3fbench"])
    card |= hide({name: card[name] for name in ("name", "settings", "recipe", "inputs", "parameters")})
    about |= {"parameters": hide(about["parameters"]), "card": card | {"thumbnails": {}}}
    target.write_bytes(
        safetensors.torch.save(safetensors.torch.load_file(source), {"l3fbench": json.dumps(about)})
    )


def _copy_code(run: RunRecord, datasets: Iterable[Dataset], workspace: Workspace, folder: Path) -> None:
    """Copy the files that the user's methods and metrics used, to the same places within `folder`."""
    captures = {one.path(each) for one in datasets for scene in one.manifest.scenes for each in scene.sources}
    used = merged_inputs(
        *(row.inputs or {} for row in run.methods), *(each.inputs for each in run.conditions)
    )
    for name in (each.partition(":")[2] for each in of_kinds(used, "code", "read")):
        file = workspace.root / name
        if not file.is_file():
            continue
        if (
            name.startswith("./")
            and ".." not in file.parts
            and not captures & {file.resolve(), file.resolve().parent}
        ):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, folder / name)
        else:
            log.warning(f"The models lack {file}, which is a capture or lies outside the workspace.")


def _command(row: MethodRecord, weights: str | None) -> str:
    """The command that makes a row from the copied files."""
    options = {
        "methods": row.base,
        "weights": weights and {row.base: weights},
        "set": {name: value for name, value in row.changes.items() if name in row.parameters},
        "train_on": None if weights else str(row.changes.get("train_on", "")).replace("+", ",") or None,
        "seeds": None if row.weights else row.seed or None,
        "precision": None if row.precision == "fp32" else row.precision,
        "datasets": row.dataset,
        "protocol": row.protocol,
    }
    return shlex.join(["l3fbench", "run", *option_words(options)])


def copy_models(
    release: Results, stored: RunRecord, hide: Anonymiser, *, keep_paths: bool
) -> tuple[Results, list[str]]:
    """Fill the release's models/. Returns it with the copied weights' hashes, and each row's command."""
    folder, workspace, rows, commands = release.folder / "models", hide.workspace, [], []
    _copy_code(stored, hide.datasets, workspace, folder)
    for row, own in zip(release.run.methods, stored.methods, strict=True):
        weights = None
        if row.weights and row.weights.budget == "authors":
            # Those are not the user's to publish.
            weights = f"authors:{row.weights.authors_trained_on}"
        elif row.weights and (file := stored_weights(own, workspace)):
            weights = f"weights/{file_name(row.dataset)}/{file_name(row.outputs or '')}{file.suffix}"
            _copy_weights(file, folder / weights, hide)
            copied = row.weights.model_copy(update={"sha256": hash_file(folder / weights)})
            row = row.model_copy(update={"weights": copied})
        rows.append(row)
        commands += [_command(row, weights)] * (row.fidelity != "outside")
    private = [f"{each}/".encode() for each in (workspace.root, Path.home()) if each != each.parent]
    files = [file for file in sorted(folder.rglob("*")) if file.is_file() and not keep_paths]
    if telling := [
        file.relative_to(folder) for file in files if any(map(file.read_bytes().__contains__, private))
    ]:
        raise L3FBenchError(
            f"Nothing was released: a path of your home folder or workspace stands in {listed(telling)}. "
            "Make it relative and repeat the run, or publish it with --keep-metadata."
        )
    return replace(release, run=release.run.model_copy(update={"methods": tuple(rows)})), commands
