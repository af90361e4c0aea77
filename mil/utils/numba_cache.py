"""A fallback directory for numba's compilation cache."""

import atexit
import os
import shutil
import tempfile
from collections.abc import Callable

import numba


def ensure_cache_for(function: Callable[[], None]) -> None:
    """Give numba a temporary cache directory if it can write neither beside `function` nor in the home directory.

    Otherwise `cache=True` raises in a read-only installation without a home. The directory is private, because it holds
    executable code, and is deleted at exit. Workers inherit it.
    """
    try:
        numba.njit(cache=True)(function)
    except RuntimeError:
        directory = tempfile.mkdtemp(prefix="milbench-numba-")
        atexit.register(shutil.rmtree, directory, ignore_errors=True)
        os.environ["NUMBA_CACHE_DIR"] = directory
        numba.config.reload_config()
