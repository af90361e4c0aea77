"""The machine that a benchmark ran on."""

import os
import platform

import numpy as np
import psutil
import sklearn

from mil.utils.machine import get_processor_name


def hardware() -> str:
    return (
        f"{get_processor_name()}, {os.cpu_count()} cores, "
        f"{psutil.virtual_memory().total / 1e9:.0f} GB; {platform.system()}, "
        f"Python {platform.python_version()}, NumPy {np.__version__}, scikit-learn {sklearn.__version__}"
    )
