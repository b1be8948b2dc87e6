"""The C++ extension, or an error that says how to get it."""

import torch  # noqa: F401  (loaded first, so that the extension shares its OpenMP runtime)

try:
    import fastps.ops._native as kernels
except ImportError as error:
    raise ImportError(
        "fastps.ops needs its compiled extension, which is missing or was built for another Python. "
        "Reinstall fastps; from a source checkout, run `pip install -e .`"
    ) from error

__all__ = ["kernels"]
