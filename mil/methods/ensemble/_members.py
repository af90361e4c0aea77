"""The default members of an ensemble, their selection for a data set, and the resolution of `members`."""

from typing import Any

import numpy as np
from sklearn.base import clone

from mil.bags import Bags
from mil.base import Training, is_estimator
from mil.exceptions import InputError
from mil.methods.bag_level._statistics import pool_features
from mil.methods.bag_level.linear_probe import LinearProbeClassifier
from mil.methods.bag_level.migraph import MIGraph
from mil.methods.bag_level.mind import MInD
from mil.methods.base.budget import LARGE_BAG_SIZE
from mil.methods.base.held_out import TrainingScores
from mil.methods.base.sampling import get_feature_statistics
from mil.methods.ensemble._instances import compute_information_gain
from mil.methods.ensemble.calibrated import CalibratedClassifier
from mil.methods.softpool.centered import CenteredSoftPool
from mil.methods.softpool.estimators import SoftPoolClassifier
from mil.methods.svrsvm.svrsvm_plus import SVRSVMPlus
from mil.methods.trees.boosted_pool import BoostedPoolClassifier
from mil.methods.trees.forests import BagForest, InstanceForest

ALL_DEFAULTS = "default"
BOOSTED = "boosted pool"
CENTERED_BOOSTED = "centered boosted pool"
CENTERED_SOFTPOOL = "centered softpool"
SMALL_BAG_MEMBERS = ("SVR-SVM+", "MInD", "miGraph", "trees on pooled", "trees on instances")
AUXILIARY_MEMBERS = (BOOSTED, "linear probe")  # dropped if at chance, where they would mask a weak signal of softpool
DECISIVE_ADVANTAGE = 8.0  # in held-out log-likelihood
MIN_BAG_SIZE = 8  # the median of fewer instances is a poor baseline
MIN_CORRELATION = 0.1  # the intraclass correlation that a tenth of the features exceed if bags have baselines


def create_default_members(cache_size: float) -> dict[str, Any]:
    graph_grid: dict[str, list[Any]] = {"gamma": ["scale/2", "scale*2"], "C": [1, 10, 100]}
    return {
        "SVR-SVM+": SVRSVMPlus(cache_size=cache_size),
        BOOSTED: BoostedPoolClassifier(),
        CENTERED_BOOSTED: BoostedPoolClassifier(center_bags=True),
        "softpool": SoftPoolClassifier(),
        CENTERED_SOFTPOOL: CenteredSoftPool(),
        "MInD": CalibratedClassifier(MInD(), {"C": [10, 100, 1000]}),
        "miGraph": CalibratedClassifier(MIGraph(cache_size=cache_size), graph_grid),
        "trees on pooled": BagForest("pooled"),
        "trees on instances": InstanceForest(),
        "linear probe": LinearProbeClassifier(),
    }


def has_bag_baselines(bags: Bags) -> bool:
    """Return whether the bags' means differ by much more than the sampling of their instances explains."""
    if np.median(bags.sizes) < MIN_BAG_SIZE:
        return False
    low, high, mean, deviation = get_feature_statistics(bags)
    varies = (high > low) & (deviation > 0)
    z_scores = (pool_features(bags, "mean") - mean)[:, varies] / deviation[varies]
    correlations = (bags.sizes @ z_scores**2 - len(bags)) / (bags.n_instances - len(bags))
    return bool(varies.any() and np.quantile(correlations, 0.9) > MIN_CORRELATION)


def find_omitted_defaults(bags: Bags, route: str | None) -> set[str]:
    """Return the names of the default members that do not suit these bags."""
    has_large_bags = route != "exact" and bags.sizes.mean() > LARGE_BAG_SIZE
    omitted = set(SMALL_BAG_MEMBERS) if has_large_bags else {BOOSTED}
    return omitted if has_bag_baselines(bags) else omitted | {CENTERED_BOOSTED, CENTERED_SOFTPOOL}


def is_rejected_view(name: str, data: Training, scores: dict[str, TrainingScores]) -> bool:
    """Return whether to skip a soft pool, because the members before it clearly prefer the other view of the bags.

    Small bags keep the uncentered one, which costs little there.
    """
    reference = BOOSTED if BOOSTED in scores else "SVR-SVM+"
    if not {reference, CENTERED_BOOSTED} <= scores.keys():
        return False
    plain, centered = (compute_information_gain(data, scores[key].held_out) for key in (reference, CENTERED_BOOSTED))
    advantage = len(data.bags) * (centered - plain)
    if name == "softpool":
        return reference == BOOSTED and advantage > DECISIVE_ADVANTAGE
    return name == CENTERED_SOFTPOOL and advantage < -DECISIVE_ADVANTAGE


def resolve_members(members: Any, defaults: dict[str, Any]) -> dict[str, Any]:
    """Return unfitted estimators by name, in the order of `members`."""
    if members is None:
        return defaults
    if not isinstance(members, list | tuple) or not members:
        raise InputError(f"members must be None or a list of estimators, such as ['default', mine]; got {members!r}.")
    resolved: dict[str, Any] = {}
    for entry_name, entry in name_entries(members):
        for name, member in _resolve_entry(entry_name, entry, defaults).items():
            if name in resolved:
                raise InputError(f"Two members are named {name!r}. Give each as (name, estimator).")
            resolved[name] = member
    return resolved


def includes_defaults(members: Any) -> bool:
    """Return whether `members` requests "default". Only then may the ensemble omit default members."""
    return members is None or any(isinstance(entry, str) and entry == ALL_DEFAULTS for entry in members)


def name_entries(members: Any) -> list[tuple[str, Any]]:
    """Pair each entry with its name: the explicit one, the string itself, or its class name, numbered if repeated."""
    pairs: list[tuple[str, Any]] = []
    class_names = []
    for entry in members if isinstance(members, list | tuple) else ():
        if isinstance(entry, list | tuple) and len(entry) == 2 and isinstance(entry[0], str):
            pairs.append((entry[0], entry[1]))
        elif isinstance(entry, str):
            pairs.append((entry, entry))
        else:
            name = type(entry).__name__.lower()
            class_names.append(name)
            pairs.append((name if class_names.count(name) == 1 else f"{name}-{class_names.count(name)}", entry))
    return pairs


def _resolve_entry(name: str, entry: Any, defaults: dict[str, Any]) -> dict[str, Any]:
    if is_estimator(entry):
        return {name: clone(entry)}
    if isinstance(entry, str) and entry in (ALL_DEFAULTS, *defaults):
        return defaults if entry == ALL_DEFAULTS else {name: clone(defaults[entry])}
    names = ", ".join(map(repr, [ALL_DEFAULTS, *defaults]))
    raise InputError(f"Each of members must be an estimator object over bags, or one of {names}; got {entry!r}.")
