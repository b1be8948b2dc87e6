"""Loading torch without holding up the work."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def quick_imports() -> Iterator[None]:
    """For the block that first imports torch.

    The garbage collector would walk torch's long-lived objects many times over. And a thread that decodes
    meanwhile would wait 5 ms for the interpreter after each call that takes one.
    """
    if "torch" in sys.modules:
        yield
        return
    collecting, interval = gc.isenabled(), sys.getswitchinterval()
    gc.disable()
    sys.setswitchinterval(1e-4)
    try:
        yield
    finally:
        sys.setswitchinterval(interval)
        if not gc.get_freeze_count():  # moves all objects to the oldest generation without a walk
            gc.freeze()
            gc.unfreeze()
        if collecting:
            gc.enable()
