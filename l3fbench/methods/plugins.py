"""Users' methods: a module in baselines/, or one that an installed package names in an entry point."""

import inspect
import sys
from dataclasses import dataclass, replace
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from types import ModuleType

from pydantic import TypeAdapter

from l3fbench.errors import L3FBenchError
from l3fbench.methods.recipe import Recipe
from l3fbench.methods.spec import Budget, Method, Network
from l3fbench.methods.user_code import code_hash, may_define, run_file
from l3fbench.storage.hashing import hash_file, hash_sources, hash_values, is_clutter
from l3fbench.storage.workspace import Workspace

ENTRY_POINT_GROUP = "l3fbench.methods"
_LONG_TRAINING_STEPS = 100_000


class BrokenMethodError(L3FBenchError):
    """A user's method that cannot be loaded."""


@dataclass(frozen=True)
class Plugin:
    """A user's method that has been found but not run."""

    name: str
    source: Path | EntryPoint

    @property
    def origin(self) -> str:
        return str(self.source) if isinstance(self.source, Path) else f"the entry point {self.source.value}"

    @property
    def is_helper(self) -> bool:
        """Whether it is a file that defines no method, and is there to be imported by those that do."""
        return isinstance(self.source, Path) and not may_define(self.source, {"restore", "Network"})

    def load(self, workspace: Workspace) -> Method:
        try:
            if isinstance(self.source, Path):
                ran = run_file(self.source, workspace)
                module, files, own_hash = ran.module, list(ran.files), ran.files[self.source.resolve()]
            else:
                (module, own_hash), files = _import_entry_point(self.source), []
            return _with_hashes(_describe(self.name, module), module, files, own_hash)
        except (Exception, SystemExit) as error:
            raise BrokenMethodError(f"Cannot load {self.origin}: {type(error).__name__}: {error}") from error


def find_plugins(workspace: Workspace) -> list[Plugin]:
    """The files in baselines/, helpers included, and the installed entry points."""
    files = sorted(workspace.baselines.glob("*.py"))
    return [
        *(
            Plugin(file.stem, file)
            for file in files
            if not is_clutter(file) and not file.stem.startswith("_")
        ),
        *(Plugin(point.name, point) for point in entry_points(group=ENTRY_POINT_GROUP)),
    ]


def _with_hashes(method: Method, module: ModuleType, imported: list[Path], own_hash: str) -> Method:
    folder = Path(inspect.getfile(module)).parent
    listed = [(folder / path).resolve() for path in vars(module).get("DEPENDS", ())]
    files = {
        file: code_hash(file) if file.suffix == ".py" else hash_file(file) for file in (*imported, *listed)
    }
    return replace(
        method,
        source_hash=hash_values(None if imported else own_hash, sorted(files.values())),
        format1_source_hash=hash_values(own_hash, [hash_file(file) for file in listed]),
        source_files=files,
    )


def _import_entry_point(point: EntryPoint) -> tuple[ModuleType, str]:
    module = point.load()
    if not isinstance(module, ModuleType):
        raise TypeError("the entry point must name a module")
    package = sys.modules[module.__name__.partition(".")[0]]
    folders = getattr(package, "__path__", [inspect.getfile(module)])
    return module, hash_sources(*map(Path, folders))


def _describe(name: str, module: ModuleType) -> Method:
    names = vars(module)
    if ("restore" in names) == ("Network" in names):
        raise TypeError("it must define either a function restore(dark) or an nn.Module class Network")
    code = names.get("restore") or names["Network"]
    defaults = {
        parameter.name: parameter.default
        for parameter in inspect.signature(code).parameters.values()
        if isinstance(parameter.default, bool | int | float | str | None) and parameter.name != "views"
    }
    method = Method(
        name,
        label=str(names.get("LABEL", name)),
        summary=(inspect.getdoc(module) or "").partition("\n")[0],
        citation=TypeAdapter(str | None).validate_python(names.get("CITATION")),
        parameters=defaults,
        rings=int(names.get("RINGS", 0)),
        white_is_one=False,
        # A parameter `gain=None` asks for the dataset's gain, as the built-in methods get it.
        fit="l3fbench.methods.classical.gain:fit_gain" if defaults.get("gain", 1) is None else None,
    )
    if "restore" in names:
        return replace(method, function=code)
    from l3fbench.methods.hooks import require_no_stray_hooks  # the file has imported PyTorch by now

    require_no_stray_hooks(module, code)
    takes = names.get("TAKES", "views")
    if takes not in ("views", "field"):
        raise ValueError(f"TAKES is 'views' or 'field', not {takes!r}")
    quick = Recipe.of(names.get("QUICK_RECIPE", {}))
    paper = quick.with_changes(**{"steps": _LONG_TRAINING_STEPS, **names.get("PAPER_RECIPE", {})})
    recipes: dict[Budget, Recipe] = {"quick": quick, "paper": paper}
    network = Network(
        code,
        takes,
        multiple=int(names.get("MULTIPLE", 1)),
        recipes=recipes,
        receptive_radius=names.get("REACH"),
        floats_per_pixel=names.get("FLOATS_PER_PIXEL"),
        thread_safe=TypeAdapter(bool).validate_python(names.get("THREAD_SAFE", False)),
        output=TypeAdapter(int | str | None).validate_python(names.get("OUTPUT")),
        checkpoint_views=TypeAdapter(tuple[int, int] | None).validate_python(names.get("CHECKPOINT_VIEWS")),
    )
    return replace(method, network=network)
