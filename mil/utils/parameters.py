"""Constraints on estimator parameters."""

import math
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np


class Rule(NamedTuple):
    """A predicate on a parameter value, and the description that completes "... must be" in an error message."""

    accepts: Callable[[Any], bool]
    description: str


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)


def integer_at_least(minimum: int) -> Rule:
    return Rule(
        lambda v: _is_number(v) and isinstance(v, Integral) and int(v) >= minimum, f"an integer of at least {minimum}"
    )


def one_of(*choices: Any) -> Rule:
    return Rule(lambda v: isinstance(v, str | bool) and v in choices, "one of " + ", ".join(map(repr, choices)))


def optional(rule: Rule) -> Rule:
    return Rule(lambda v: v is None or rule.accepts(v), f"None or {rule.description}")


NUMBER = Rule(_is_number, "a number")
POSITIVE = Rule(lambda v: _is_number(v) and v > 0, "a number above 0")
NON_NEGATIVE = Rule(lambda v: _is_number(v) and v >= 0, "a number of at least 0")
FRACTION = Rule(lambda v: _is_number(v) and 0 < v <= 1, "a number above 0 and at most 1")
COUNT = integer_at_least(1)
SEED = optional(integer_at_least(0))
FLAG = Rule(lambda v: isinstance(v, bool | np.bool_), "True or False")
