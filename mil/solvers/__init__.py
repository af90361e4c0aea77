"""Numerical solvers on plain arrays, independent of the estimators."""

from mil.utils.numba_cache import ensure_cache_for

ensure_cache_for(lambda: None)
