"""Rules for kernel widths, and the check that every non-default parameter has an effect."""

import inspect
from collections.abc import Sequence
from typing import Any

from mil.exceptions import InputError
from mil.kernels import parse_gamma
from mil.methods.base import BagClassifier
from mil.utils.parameters import Rule

# For each conditional parameter: the parameter that it depends on, and the values at which it has an effect.
Dependencies = dict[str, tuple[str, tuple[str, ...]]]
KERNEL_DEPENDENCIES: Dependencies = {"degree": ("kernel", ("poly",)), "coef0": ("kernel", ("poly",))}


def make_gamma_rule(*names: str) -> Rule:
    """Return the rule that accepts a positive number, one of `names`, or a multiple of one."""

    def is_valid(value: Any) -> bool:
        try:
            return parse_gamma(value)[0] in (None, *names)
        except InputError:
            return False

    return Rule(is_valid, f"a number above 0, {', '.join(map(repr, names))}, or a multiple such as '{names[0]}/4'")


GAMMA = make_gamma_rule("scale", "auto", "median")


def check_parameter_effects(candidates: Sequence[Any]) -> None:
    """Raise InputError if a non-default parameter has no effect in any of the `candidates` of a search.

    A grid such as kernel=[rbf, poly] degree=[2, 3] is valid, since some of its points use `degree`. Nested estimators
    are checked too. An estimator declares its conditional parameters in `_dependencies`.
    """
    errors: dict[tuple[str, str], str] = {}
    effective = set()
    for candidate in candidates:
        for path, estimator in ({"": candidate} | candidate.get_params()).items():
            if not isinstance(estimator, BagClassifier):
                continue
            parameters = inspect.signature(type(estimator)).parameters
            for name, (selector, values) in getattr(estimator, "_dependencies", {}).items():
                value, selected = getattr(estimator, name), getattr(estimator, selector)
                if selected in values:
                    effective.add((path, name))
                elif name in parameters and value != parameters[name].default:
                    errors[path, name] = (
                        f"{name}={value!r} of {type(estimator).__name__} has no effect with {selector}={selected!r}. "
                        f"Set {selector} to {' or '.join(map(repr, values))}, or remove {name}."
                    )
    for key, message in errors.items():
        if key not in effective:
            raise InputError(message)
