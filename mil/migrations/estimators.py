"""Migration of milbench's own classes and their fitted state from model formats 1 to 3."""

import inspect
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.linear_model import LogisticRegression

import mil
from mil.methods.bag_level.row_models import PenalizedLogisticRegression
from mil.methods.calibration import Calibration

# By stored class name, the attributes that have a new name. They are renamed before the object is built.
RENAMED_ATTRIBUTES: dict[str, dict[str, str]] = {
    "ClassCalibration": {"slopes": "coef", "intercepts": "intercept"},
    "SoftPool": {"centre": "center", "shares": "column_weights"},
}

_FORMAT_1_MEMBERS = ("SVR-SVM+", "MInD", "MI-Kernel", "miGraph")


class RemovedObject:
    """The state of an object whose class no longer exists, until `migrate_object` converts its owner."""


# By stored class name, the classes that are not in the registry.
REPLACED_CLASSES: dict[str, type] = {
    **dict.fromkeys(("Member", "TreeMember", "PoolScores"), RemovedObject),
    **dict.fromkeys(("TwoClassHead", "SeveralClassHead", "NumberHead", "LabelsHead", "SurvivalHead"), RemovedObject),
    **dict.fromkeys(("Logistic", "ClassCalibration"), Calibration),
}


def migrate_object(value: Any) -> Any:
    """Return the current form of a loaded object. Its attributes have been migrated already."""
    state = vars(value)
    if isinstance(value, BaseEstimator):
        _add_missing_parameters(value)
    if "factor_" in state and isinstance(value, mil.BagScaler):
        state.setdefault("sparse_", False)  # absent in format 1
    if isinstance(value, Calibration):
        state.setdefault("loss", np.nan)  # not stored for several classes
    if isinstance(state.get("head_"), RemovedObject):
        _migrate_network(state, vars(state["head_"]))
    for name in [name for name, item in state.items() if isinstance(item, RemovedObject)]:
        del state[name]
    if isinstance(value, mil.BagClassifier) and "classes_" in state:
        state.setdefault("pos_label_", state["classes_"].tolist()[1])
        if "route" in state:
            state.setdefault("route_", "exact")
    if "members_" in state and isinstance(value, mil.BagEnsemble):
        _migrate_ensemble(state)
    if "pooling" in state and isinstance(value, mil.PooledClassifier):
        state |= {
            name: _convert_logistic_regression(state[name]) for name in {"estimator", "estimator_"} & state.keys()
        }
    return value


def _migrate_network(state: dict[str, Any], head: dict[str, Any]) -> None:
    """Format 3 stores a regression network's target scale in `head_`, and a survival network's in `mean_logit_`."""
    state["target_offset_"] = head.get("origin", 0.0) - state.pop("mean_logit_", 0.0)
    state["target_scale_"] = head.get("unit", 1.0)
    state.setdefault("scores_instances_", "instance_threshold_" in state)


def _convert_logistic_regression(model: Any) -> Any:
    """`method=pooled` stored scikit-learn's `LogisticRegression`, whose parameter `C` is deprecated."""
    if type(model) is not LogisticRegression or model.dual is True or model.intercept_scaling != "deprecated":
        return model
    converted = PenalizedLogisticRegression(1 / model.alpha if model.alpha else np.inf)
    names = {*vars(converted), "classes_", "coef_", "intercept_"} - {"C"}
    converted.__dict__.update({name: value for name, value in vars(model).items() if name in names})
    return converted


def _add_missing_parameters(estimator: BaseEstimator) -> None:
    """The default of a parameter that was added later reproduces the earlier behavior."""
    for name, parameter in inspect.signature(type(estimator)).parameters.items():
        if parameter.default is not parameter.empty:
            vars(estimator).setdefault(name, parameter.default)


def _migrate_ensemble(state: dict[str, Any]) -> None:
    """Formats 1 and 2 store `witness_model_`, and `members_` that are not estimators."""
    # Format 1 has four members of equal weight, and takes its instance scores from the first.
    state.setdefault("weights_", dict.fromkeys(_FORMAT_1_MEMBERS, 0.25))
    state.setdefault("instance_blend_", None)
    witness_model = state.pop("witness_model_")
    others = [_convert_member(vars(stored), state, witness_model.transform_) for stored in state.pop("members_")]
    state["named_members_"] = dict(zip(state["weights_"], [witness_model, *others], strict=True))
    state["instance_members_"] = [
        name
        for name, member in state["named_members_"].items()
        if member is witness_model or (isinstance(member, mil.InstanceForest) and member.sample_length_ is None)
    ]


def _convert_member(stored: dict[str, Any], ensemble: dict[str, Any], transform: str) -> Any:
    """Convert a bag-level SVM or a forest, stored with its calibration and its sample length `places`."""
    if "model" in stored:
        member = mil.CalibratedClassifier(clone(stored["model"]))
        member.estimator_ = stored["model"]
    else:
        view = stored["forest"].view
        member = mil.InstanceForest() if view == "instances" else mil.BagForest(view)
        member.forest_ = stored["forest"]
    if isinstance(member, mil.InstanceForest):
        member.instance_threshold_ = 0.0  # not stored; corresponds to half of the votes
    vars(member).update(
        {name: ensemble[name] for name in ("route_", "n_features_in_", "feature_names_in_") if name in ensemble},
        calibration_=stored["calibration"],
        sample_length_=stored.get("places"),
        transform_=transform,
        classes_=np.array([0, 1]),
        pos_label_=1,
    )
    return member.set_params(feature_transform=transform)
