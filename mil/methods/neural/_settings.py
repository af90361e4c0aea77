"""The training parameters that all networks share."""

from collections.abc import Sequence
from typing import Any

from mil.utils.parameters import COUNT, FLAG, NON_NEGATIVE, POSITIVE, SEED, Rule

UNCONVERGED_ADVICE = "early stopping did not trigger within max_epochs={}. Increase max_epochs."


def _to_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, tuple | list) else [value]


TRAINING_RULES = {
    "learning_rate": Rule(
        lambda value: len(_to_list(value)) > 0 and all(map(POSITIVE.accepts, _to_list(value))),
        "a number above 0, or several to choose from, such as (1e-4, 1e-3), or [[1e-4, 1e-3]] in a config",
    ),
    "weight_decay": NON_NEGATIVE,
    "max_epochs": COUNT,
    "tol": NON_NEGATIVE,
    "refit": FLAG,
    "cv": COUNT,
    "device": Rule(lambda value: isinstance(value, str), "a name such as 'cpu' or 'cuda:0'"),
    "n_threads": COUNT,
    "random_state": SEED,
}


def parse_learning_rates(learning_rate: float | Sequence[float]) -> list[float]:
    return [float(rate) for rate in _to_list(learning_rate)]
