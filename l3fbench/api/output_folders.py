"""Writing a command's files into its output folder, without replacing a file of the user's."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from l3fbench.alignment import manual_points
from l3fbench.alignment.table import COLUMNS, OPTIONAL_COLUMNS, TABLE_NAME
from l3fbench.curation.audit import STATISTICS_COLUMNS, STATISTICS_NAME
from l3fbench.data.captures import require_outside_captures
from l3fbench.data.dataset import Dataset
from l3fbench.errors import L3FBenchError, UsageError
from l3fbench.results.folder import COSTS, DARKNESS, SCORES, VIEWS, read_results, read_run
from l3fbench.storage.atomic import folder_lock
from l3fbench.storage.owned_files import OwnedFiles, not_overwritten
from l3fbench.storage.tables import read_cells
from l3fbench.storage.workspace import PathLike, Workspace

# `run` and `release` copy these tables without listing them in a ledger, so their header identifies them.
_HEADERS = {
    STATISTICS_NAME: STATISTICS_COLUMNS,
    TABLE_NAME: COLUMNS,
    manual_points.KEPT_NAME: manual_points.COLUMNS,
}


def figure_files(stems: Iterable[str]) -> list[str]:
    return [f"{stem}.{suffix}" for stem in stems for suffix in ("pdf", "png")]


def _has_our_header(path: Path) -> bool:
    with suppress(L3FBenchError, KeyError):
        header = read_cells(path, _HEADERS[path.name]).columns
        optional = (*OPTIONAL_COLUMNS, manual_points.INSIST)
        return [name for name in header if name not in optional] == _HEADERS[path.name]
    return False


class OutputFolder:
    """The folder into which one command writes: `out`, or else `default`. It may not lie among captures."""

    def __init__(
        self, command: str, out: PathLike | None, default: Path, workspace: Workspace, *datasets: Dataset
    ) -> None:
        self.command = command
        self.path = default if out is None else Path(out).expanduser()
        require_outside_captures(self.path, workspace, datasets)

    def require_free(self, names: Sequence[str]) -> OwnedFiles:
        """Raise if one of these files exists and is the user's. Returns the command's own files."""
        files = OwnedFiles(self.path, self.command)
        for name in names:
            if name not in files.names and _has_our_header(self.path / name):
                files.adopt(name)
        files.require_free(names)
        return files

    def write(
        self, names: list[str], write: Callable[[Path], None], keep: Callable[[str], bool] | None = None
    ) -> None:
        """Have `write` make the files `names`, and remove the command's others except those to `keep`."""
        with folder_lock(self.path):
            files = self.require_free(names)
            files.make(names, write)
            files.keep_only([name for name in files.names if name in names or (keep and keep(name))])


def require_results_folder(folder: Path) -> None:
    """Raise unless `run` and `score` can add to the folder without replacing a file of the user's."""
    record = folder / "run.json"
    # A run writes run.json before its tables, so look in the other order: another run may be starting.
    tables = list(filter(Path.exists, (folder / each.name for each in (SCORES, VIEWS, COSTS, DARKNESS))))
    if record.exists():
        try:
            run = read_run(folder)
        except L3FBenchError as error:
            raise L3FBenchError(f"{error} If it is yours, move it, or choose another --out.") from None
        if run.is_release:
            raise UsageError(f"{folder} is a release, which stays as it is. Choose another --out.")
        if "format_version" not in run.model_fields_set:
            raise not_overwritten(record)
        read_results(folder)
    elif tables:
        raise not_overwritten(tables[0])
    for name in (TABLE_NAME, STATISTICS_NAME):
        if (folder / name).exists() and not _has_our_header(folder / name):
            raise not_overwritten(folder / name)
