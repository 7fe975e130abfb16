"""Imports run one way between the packages and modules of src/ringlet."""

import ast
import functools
import graphlib
import importlib.util
import re
from pathlib import Path

import ringlet

SOURCE = Path(ringlet.__file__).parent

# Each may import only those before it in the manual's table.
TABLE = (Path(__file__).parents[1] / "docs" / "architecture.md").read_text(encoding="utf-8").partition("| Layer |")[2]
LAYERS = [name for row in TABLE.partition("\n\n")[0].splitlines() for name in re.findall(r"`(\w+)`", row.split("|")[1])]


def imported_names(text, package):
    """Imports inside functions, and those for type checking, count too."""
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.ImportFrom):
            module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


def layers_of(names):
    for root, layer, *_ in (f"{name}.".split(".") for name in names):
        if root == "ringlet":
            yield layer if layer in LAYERS else "__init__"


def dotted(path):
    return ".".join(path.relative_to(SOURCE.parent).with_suffix("").parts).removesuffix(".__init__")


@functools.cache
def imports():
    return {
        path: list(imported_names(path.read_text(encoding="utf-8"), dotted(path.parent)))
        for path in SOURCE.rglob("*.py")
    }


def layer_of(path):
    return path.relative_to(SOURCE).parts[0].removesuffix(".py")


def test_every_form_of_import_is_seen():
    text = "import ringlet.api.job, numpy\nfrom ringlet import cache, Model\ndef f():\n    from ..plan import search"
    assert list(layers_of(imported_names(text, "ringlet.runtime"))) == ["api", "cache", "__init__", "plan"]


def test_every_layer_is_listed():
    assert set(map(layer_of, SOURCE.rglob("*.py"))) == set(LAYERS)


def test_imports_run_one_way():
    upward = [
        f"{path.relative_to(SOURCE)} imports {layer}"
        for path, names in imports().items()
        for layer in layers_of(names)
        if layer_of(path) in LAYERS[: LAYERS.index(layer)]
    ]
    assert not upward


def test_no_modules_import_each_other_in_a_cycle():
    modules = set(map(dotted, imports()))
    graph = {
        dotted(path): {name if name in modules else name.rpartition(".")[0] for name in names} & modules
        for path, names in imports().items()
    }
    assert set(graphlib.TopologicalSorter(graph).static_order()) == modules
