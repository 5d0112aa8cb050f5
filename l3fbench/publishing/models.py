"""The weights and code in a release of results, and the commands that run them."""

import json
import shlex
import shutil
from dataclasses import replace
from pathlib import Path

from safetensors import safe_open

from l3fbench.benchmark.recovery import stored_weights
from l3fbench.errors import L3FBenchError
from l3fbench.progress import log
from l3fbench.publishing.privacy import Privacy
from l3fbench.results.folder import Results
from l3fbench.results.inputs import merged_inputs, of_kinds
from l3fbench.results.run_record import TESTED, MethodRecord, RunRecord
from l3fbench.storage.hashing import hash_file
from l3fbench.storage.workspace import file_name
from l3fbench.training.card import read_card
from l3fbench.wording import option_words


def _copy_file(source: Path, target: Path, privacy: Privacy) -> None:
    """Copy a file. If it is weights with a card, that loses its paths and its thumbnails of references."""
    target.parent.mkdir(parents=True, exist_ok=True)
    if (card := read_card(source)) is None:
        shutil.copyfile(source, target)
        return
    from safetensors.torch import load_file, save

    with safe_open(source, "pt") as file:
        about = json.loads(file.metadata()["l3fbench"])
    typed = {"name", "settings", "recipe", "inputs", "parameters", "authors_trained_on"}
    hidden = privacy.redacted(card.model_dump(mode="json", include=typed)) | {"thumbnails": {}}
    about["card"] = card.model_dump(mode="json") | hidden
    about["parameters"] = privacy.redacted(about["parameters"])
    target.write_bytes(save(load_file(source), {"l3fbench": json.dumps(about)}))


def _copy_code(run: RunRecord, folder: Path, privacy: Privacy) -> None:
    """Copy the files that the user's methods and metrics used, to the same places within `folder`."""
    used = merged_inputs(*(each.inputs or {} for each in run.methods + run.conditions))
    for name in (each.partition(":")[2] for each in of_kinds(used, "code", "read")):
        if not (file := privacy.workspace.root / name).is_file():
            continue
        is_data = name.startswith("./datasets/") or privacy.captures & {file.resolve(), file.resolve().parent}
        # Hidden files hold keys and the cache's copies of references, and /.. leads outside.
        if name.startswith("./") and "/." not in name and not is_data:
            _copy_file(file, folder / name, privacy)
        else:
            log.warning(f"The models lack {file}, which is data, is hidden or lies outside the workspace.")


def _require_anonymous(folder: Path, privacy: Privacy) -> None:
    """Raise if a file's name has the user's, or its content a path of the home folder or the workspace."""
    paths = [f"{each}/".encode() for each in (privacy.workspace.root, Path.home()) if each != each.parent]
    for file in sorted(filter(Path.is_file, folder.rglob("*"))):
        name, content = file.relative_to(folder), file.read_bytes()
        if privacy.redacted([*name.parts]) != [*name.parts] or any(path in content for path in paths):
            raise L3FBenchError(
                f"Nothing was released: your login name, or a path of your home folder or workspace, stands "
                f"in {name}. Change that and repeat the run, or publish it with --keep-metadata."
            )


def _command(row: MethodRecord, method: str, weights: str | None) -> str:
    """The command that makes a row from the copied files, among which its method is called `method`."""
    options = {
        "methods": method,
        "weights": weights and {method: weights},
        "set": {name: each for name, each in row.changes.items() if name in row.parameters or each == TESTED},
        "train_on": None if weights else str(row.changes.get("train_on", "")).replace("+", ",") or None,
        "seeds": None if row.weights else row.seed or None,
        "precision": None if row.precision == "fp32" else row.precision,
        "datasets": row.dataset,
        "protocol": row.protocol,
    }
    return shlex.join(["l3fbench", "run", *option_words(options)])


def copy_models(
    release: Results, stored: RunRecord, privacy: Privacy, *, keep_paths: bool
) -> tuple[Results, list[str]]:
    """Fill the release's models/. Returns it with the copied weights' hashes, and each row's command."""
    folder, rows, commands = release.folder / "models", [], []
    _copy_code(stored, folder, privacy)
    for row, own in zip(release.run.methods, stored.methods, strict=True):
        weights = None
        if row.weights and row.weights.budget == "authors":
            # Those are not the user's to publish.
            weights = f"authors:{row.weights.authors_trained_on}"
        elif row.weights and (file := stored_weights(own, privacy.workspace)):
            weights = f"weights/{file_name(row.dataset)}/{file_name(row.outputs or '')}{file.suffix}"
            _copy_file(file, folder / weights, privacy)
            copied = row.weights.model_copy(update={"sha256": hash_file(folder / weights)})
            row = row.model_copy(update={"weights": copied})
        rows.append(row)
        commands += [_command(row, own.base, weights)] * (row.fidelity != "outside")
    if not keep_paths:
        _require_anonymous(folder, privacy)
    return replace(release, run=release.run.model_copy(update={"methods": tuple(rows)})), commands
