"""Imports run one way between the packages and modules of src/ringlet."""

import ast
import importlib.util
from pathlib import Path

import ringlet

SOURCE = Path(ringlet.__file__).parent

# Each may import only those before it. The runtime comes before every stage of the compiler, and so knows none.
LAYERS = [
    *("version", "errors", "limits", "ordering", "files", "cache"),
    *("native", "runtime", "sparsr", "formats", "pretrained", "options"),
    *("kernels", "operators", "model", "plan", "frontend", "signal", "stream", "optimise"),
    *("schedule", "codegen", "devices", "emit", "compiler"),
    *("api", "pipelines", "backend", "__init__", "conformance", "tools", "cluster", "oaax", "cli", "__main__"),
]


def imported_layers(text, package):
    """Imports inside functions, and those for type checking, count too."""
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.ImportFrom):
            module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            names = [f"{module}.{alias.name}" for alias in node.names]
        else:
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        for root, layer, *_ in (f"{name}.".split(".") for name in names):
            if root == "ringlet":
                yield layer if layer in LAYERS else "__init__"


def layer_of(path):
    return path.relative_to(SOURCE).parts[0].removesuffix(".py")


def test_every_form_of_import_is_seen():
    text = "import ringlet.api.job, numpy\nfrom ringlet import cache, Model\ndef f():\n    from ..plan import search"
    assert list(imported_layers(text, "ringlet.runtime")) == ["api", "cache", "__init__", "plan"]


def test_every_layer_is_listed():
    assert set(map(layer_of, SOURCE.rglob("*.py"))) == set(LAYERS)


def test_imports_run_one_way():
    upward = [
        f"{path.relative_to(SOURCE)} imports {layer}"
        for path in SOURCE.rglob("*.py")
        for layer in imported_layers(path.read_text(), ".".join(path.parent.relative_to(SOURCE.parent).parts))
        if layer_of(path) in LAYERS[: LAYERS.index(layer)]
    ]
    assert not upward
