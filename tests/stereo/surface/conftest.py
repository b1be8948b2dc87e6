import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest


@pytest.fixture(scope="session")
def surfaces():
    """The rendered shapes and the Poisson solve of benchmarks/surfaces.py."""
    return SimpleNamespace(**runpy.run_path(Path(__file__).parents[3] / "benchmarks" / "surfaces.py"))
