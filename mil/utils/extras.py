"""Import of optional dependencies."""

import sys
from importlib import import_module
from types import ModuleType

from mil.exceptions import InputError

# Modules that cannot be installed on Python 3.15, with the distribution that has no wheel there.
_MISSING_WHEELS = {"h5py": "h5py", "hdf5plugin": "h5py", "anndata": "h5py", "ot": "POT"}


def import_extra(module: str, extra: str, purpose: str, error_type: type[InputError] = InputError) -> ModuleType:
    """Import `module`, or raise `error_type` stating that `purpose` requires the milbench extra `extra`."""
    try:
        return import_module(module)
    except ImportError as error:
        remedy = f'Install it with: pip install ".[{extra}]"'
        if module in _MISSING_WHEELS and sys.version_info >= (3, 15):
            remedy = (
                f"{_MISSING_WHEELS[module]} has no build for Python 3.15. "
                f'Use Python 3.14, and install it there with: pip install ".[{extra}]"'
            )
        raise error_type(f"{purpose} requires {module}, which cannot be imported. {remedy}") from error
