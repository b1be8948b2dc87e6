"""Getting a command going quickly."""

import gc
import sys
from importlib import import_module


def import_torch() -> None:
    """Import torch out of the garbage collector's sight, which saves a third of a short command's time.

    The collector would otherwise walk torch's long-lived objects many times during the import, and at exit.
    """
    if "torch" in sys.modules:
        return
    gc.disable()
    try:
        import_module("torch")
        gc.freeze()
    finally:
        gc.enable()
