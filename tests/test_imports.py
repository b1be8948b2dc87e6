"""Imports run one way, and the light parts of the package stay light."""

import ast
import graphlib
import subprocess
import sys
from pathlib import Path

import pytest

import fastps

PACKAGE = Path(fastps.__file__).parent
# A part may import its own modules and those of the layers below.
LAYERS = [
    {"cli"},
    {"batch", "training", "evaluation"},
    {"stereo", "intrinsic", "synth"},
    {"arrays", "weights"},
    {"io", "devices", "vectors"},
    {"errors"},
    {"ops"},
]
DEPTH = {part: depth for depth, layer in enumerate(LAYERS) for part in layer}


def name_of(path):
    return ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")


MODULES = {name_of(path): path for path in PACKAGE.rglob("*.py") if path != PACKAGE / "__init__.py"}


def imported_by(module):
    """The package's modules that one names, in functions and for annotations too."""
    found = set()
    for node in ast.walk(ast.parse(MODULES[module].read_bytes())):
        if isinstance(node, ast.Import):
            found |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{module} has a relative import"
            members = (f"{node.module}.{alias.name}" for alias in node.names)
            found |= {member if member in MODULES else node.module for member in members}
        elif isinstance(node, ast.Attribute) and getattr(node.value, "id", None) == "fastps":
            found.add(fastps._HOMES.get(node.attr))
    return found & MODULES.keys()


@pytest.fixture(scope="module")
def imports():
    return {module: imported_by(module) for module in MODULES}


def test_parts_import_only_from_the_layers_below(imports):
    def allowed(source, target):
        own, other = source.split(".")[1], target.split(".")[1]
        return own == other or DEPTH[own] < DEPTH[other]

    pairs = [(source, target) for source, targets in imports.items() for target in targets]
    assert len(pairs) > len(MODULES)
    assert [pair for pair in pairs if not allowed(*pair)] == []


def test_no_modules_import_each_other(imports):
    assert len(list(graphlib.TopologicalSorter(imports).static_order())) == len(MODULES)


def test_commands_and_files_start_without_torch():
    light = [name for name in MODULES if name.startswith(("fastps.cli", "fastps.io"))]
    script = f"import sys, fastps.batch, {', '.join(light)}; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "False"


def test_every_public_name_loads():
    assert [name for name in fastps.__all__ if getattr(fastps, name).__name__ != name] == []
