"""Every method by name: the built-in ones, the files in baselines/, and installed entry points.

A user's code never runs in this process. Another one loads and describes it, and the description is cached.
"""

import ast
import os
import re
from dataclasses import dataclass, replace
from importlib.metadata import entry_points
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, NonNegativeInt, PositiveInt, ValidationError

from l3fbench.errors import L3FBenchError, UsageError, unknown_choice
from l3fbench.isolation import user_module
from l3fbench.methods.classical.specs import CLASSICAL
from l3fbench.methods.networks import NETWORKS
from l3fbench.methods.process import MethodFailedError, load_user_code, other_process
from l3fbench.methods.recipe import Recipe
from l3fbench.methods.spec import Method, Network, UserCode
from l3fbench.methods.usage import is_reusable
from l3fbench.results.inputs import of_kinds
from l3fbench.storage.hashing import code_version, hash_values, is_clutter
from l3fbench.storage.workspace import Workspace

ENTRY_POINT_GROUP = "l3fbench.methods"
_LONG_TRAINING_STEPS = 100_000
# A wrapper that extends sys.path may import any of the others only when it is called.
_GPU_LIBRARIES = re.compile(r"\b(torch|tensorflow|jax|cupy|sys\.path)\b")


class BrokenMethodError(L3FBenchError):
    """A user's method that cannot be loaded."""


class Description(BaseModel):
    """What a method's file defines. docs/adding-a-method.md explains the names in capitals."""

    kind: Literal["restore", "Network"]
    summary: str
    parameters: dict[str, Any]
    inputs: dict[str, str]
    depends: tuple[str, ...]
    gpu_libraries: tuple[str, ...]
    LABEL: Any = None
    CITATION: str | None = None
    RINGS: NonNegativeInt = 0
    PRETRAINED: Annotated[str, Field(min_length=1)] | Literal[False] | None = None
    TAKES: Literal["views", "field"] = "views"
    OUTPUT: int | str | None = None
    CHECKPOINT_VIEWS: tuple[int, int] | None = None
    MULTIPLE: PositiveInt = 1
    REACH: int | None = None
    FLOATS_PER_PIXEL: int | None = None
    THREAD_SAFE: bool = False
    QUICK_RECIPE: dict[str, Any] = {}
    PAPER_RECIPE: dict[str, Any] = {}


@dataclass(frozen=True)
class Plugin:
    """A user's method that has been found but not run."""

    name: str
    # Its file, or the name of its installed module.
    source: Path | str

    @property
    def origin(self) -> str:
        return str(self.source) if isinstance(self.source, Path) else f"the entry point {self.source}"

    @property
    def is_helper(self) -> bool:
        """Whether it is a file that defines no method, and is there to be imported by those that do."""
        tree = self._syntax()
        return tree is not None and not {"restore", "Network", "*"} & _bound_names(tree)

    def load(self, workspace: Workspace) -> Method:
        """Return the method's spec. Raises `BrokenMethodError` if its code cannot be loaded."""
        try:
            user = UserCode(str(self.source), workspace, Path.cwd(), self._python())
            return _spec(self.name, user, Description.model_validate(self._description(user)))
        except ValidationError as error:
            problem = error.errors()[0]
            reason = f"{problem['loc'][0]} cannot be {problem['input']!r}: {problem['msg']}."
        except (MethodFailedError, UsageError) as error:
            reason = str(error)
        raise BrokenMethodError(f"Cannot load {self.origin}: {reason}")

    def _text(self) -> bytes:
        return self.source.read_bytes() if isinstance(self.source, Path) else b""

    def _syntax(self) -> ast.Module | None:
        try:
            return ast.parse(self._text()) if isinstance(self.source, Path) else None
        except (SyntaxError, ValueError):
            return None

    def _python(self) -> str | None:
        """The file's PYTHON. It is read without running the file, which may need that environment."""
        tree = self._syntax()
        if tree is None or "PYTHON" not in _bound_names(tree):
            return None
        for node in tree.body:
            match node:
                case ast.Assign([ast.Name("PYTHON")], ast.Constant(str(path))) | ast.AnnAssign(
                    ast.Name("PYTHON"), _, ast.Constant(str(path))
                ):
                    # Not resolved, since a virtual environment's interpreter is a link to another one.
                    return os.path.normpath(Path(self.source).parent / Path(path).expanduser())
        raise UsageError('write PYTHON as plain text, such as PYTHON = "../envs/old/bin/python".')

    def _description(self, user: UserCode) -> dict[str, Any]:
        cache, key = user.workspace.cache, hash_values(user.location, self._text().hex(), code_version())
        known = cache.load_value("methods", key)
        if known and isinstance(self.source, Path) and is_reusable(known["inputs"], user.workspace):
            return dict(known)
        modules = ["torch"] * (b"torch" in self._text())
        with other_process(self.name, user=user, modules=modules) as process:
            load_user_code(process, user, "cpu")
            described = process.call(
                user_module.describe, list(filter(str.isupper, Description.model_fields))
            )
            described["inputs"] = process.used()
            if described["kind"] == "Network":
                if user.python:
                    raise UsageError("PYTHON is for a function restore(dark), and not for a Network.")
                process.call(_require_no_stray_hooks)
        files = [name.removeprefix("code:") for name in of_kinds(described["inputs"], "code")]
        # An installed method's files are not listed, so it may use any.
        texts = [(user.workspace.root / file).read_text(errors="replace") for file in files] or ["torch"]
        described["gpu_libraries"] = sorted(set(_GPU_LIBRARIES.findall(" ".join(texts))))
        cache.save_value("methods", key, described)
        return described


def find_plugins(workspace: Workspace) -> list[Plugin]:
    """The files in baselines/, helpers included, and the installed entry points."""
    files = [file for file in sorted(workspace.baselines.glob("*.py")) if not is_clutter(file)]
    return [
        *(Plugin(file.stem, file) for file in files if not file.stem.startswith("_")),
        *(Plugin(point.name, point.value) for point in entry_points(group=ENTRY_POINT_GROUP)),
    ]


def _bound_names(node: ast.AST) -> set[str]:
    """The names that this code may bind at its top level, with "*" for an import of everything."""
    match node:
        case ast.FunctionDef(name) | ast.ClassDef(name) | ast.Name(name, ast.Store()):
            return {name}
        case ast.alias(name, other_name):
            return {other_name or name}
    return set().union(*map(_bound_names, ast.iter_child_nodes(node)))


def _require_no_stray_hooks() -> None:
    from l3fbench.methods.hooks import require_no_stray_hooks

    require_no_stray_hooks(user_module.module, user_module.module.Network)


def _spec(name: str, user: UserCode, file: Description) -> Method:
    method = Method(
        name,
        label=name if file.LABEL is None else str(file.LABEL),
        summary=file.summary,
        citation=file.CITATION,
        parameters=file.parameters,
        rings=file.RINGS,
        # A parameter `gain=None` asks for the dataset's gain, as the built-in methods get it.
        fit="l3fbench.methods.classical.gain:fit_gain" if file.parameters.get("gain", 1) is None else None,
        user=replace(
            user,
            inputs=file.inputs,
            depends=file.depends,
            gpu_libraries=file.gpu_libraries,
            pretrained=file.PRETRAINED,
        ),
    )
    if file.kind == "restore":
        return replace(method, function=user_module.restore, one_at_a_time=not file.THREAD_SAFE)
    quick = Recipe.of(file.QUICK_RECIPE)
    paper = quick.with_changes(**{"steps": _LONG_TRAINING_STEPS, **file.PAPER_RECIPE})
    network = Network(
        user_module.build_network,
        file.TAKES,
        multiple=file.MULTIPLE,
        recipes={"quick": quick, "paper": paper},
        receptive_radius=file.REACH,
        floats_per_pixel=file.FLOATS_PER_PIXEL,
        thread_safe=file.THREAD_SAFE,
        output=file.OUTPUT,
        checkpoint_views=file.CHECKPOINT_VIEWS,
    )
    return replace(method, network=network)


BUILT_IN: dict[str, Method] = {method.name: method for method in (*CLASSICAL, *NETWORKS)}


def find_method(name: str, workspace: Workspace) -> Method:
    """The entry of `name`. A user's method is loaded and described by another process."""
    plugins = find_plugins(workspace)
    named = [each for each in plugins if each.name == name and not (name in BUILT_IN and each.is_helper)]
    origins = [plugin.origin for plugin in named] + ["a built-in method"] * (name in BUILT_IN)
    if len(origins) > 1:
        raise UsageError(f"'{name}' is both {' and '.join(origins)}. Rename yours.")
    if not origins:
        users = [each.name for each in plugins if not each.is_helper]
        raise unknown_choice("method", name, [*BUILT_IN, *users])
    return named[0].load(workspace) if named else BUILT_IN[name]
