"""Every method by name: the built-in ones, and the user's own."""

from l3fbench.errors import UsageError, unknown_choice
from l3fbench.methods.classical.specs import CLASSICAL
from l3fbench.methods.networks import NETWORKS
from l3fbench.methods.plugins import find_plugins
from l3fbench.methods.spec import Method
from l3fbench.storage.workspace import Workspace

BUILT_IN: dict[str, Method] = {method.name: method for method in (*CLASSICAL, *NETWORKS)}


def find_method(name: str, workspace: Workspace) -> Method:
    """The entry of `name`. A user's method is loaded and described by another process."""
    plugins = find_plugins(workspace)
    named = [each for each in plugins if each.name == name and not (name in BUILT_IN and each.is_helper)]
    origins = [plugin.origin for plugin in named] + ["a built-in method"] * (name in BUILT_IN)
    if len(origins) > 1:
        raise UsageError(f"'{name}' is both {' and '.join(origins)}. Rename yours.")
    if not origins:
        raise unknown_choice(
            "method", name, [*BUILT_IN, *(each.name for each in plugins if not each.is_helper)]
        )
    return named[0].load(workspace) if named else BUILT_IN[name]
