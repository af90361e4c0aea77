"""Linear models on feature rows, and the conversion of a row classifier to another target type.

All three models take the inverse penalty `C`, so one grid serves every target, and store only plain arrays.
"""

import sys
import warnings
from typing import Any, Self

import numpy as np
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, is_classifier
from sklearn.ensemble import ExtraTreesRegressor, RandomForestRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, Ridge

from mil.exceptions import InputError
from mil.solvers.losses import cox_loss
from mil.solvers.ridge_path import fit_ridge
from mil.utils.targets import check_sample_weight, check_survival

# Standard settings of a random survival forest: events are few and noisy, so a leaf needs many bags.
SURVIVAL_FOREST = {"max_features": "sqrt", "min_samples_leaf": 15}
# Parameters of logistic regression that do not change the optimization problem, apart from the penalty's size.
_CONVERTIBLE_PARAMETERS = {"C", "alpha", "tol", "solver", "max_iter", "random_state", "verbose", "warm_start"}


class PenalizedLogisticRegression(ClassifierMixin, BaseEstimator):
    """scikit-learn's binary `LogisticRegression` with `alpha = 1 / C`. Other parameters are passed through."""

    def __init__(
        self,
        C: float = 1.0,
        *,
        l1_ratio: float = 0.0,
        fit_intercept: bool = True,
        class_weight: Any = None,
        solver: str = "lbfgs",
        tol: float = 1e-4,
        max_iter: int = 1000,
        random_state: int | None = None,
    ) -> None:
        self.C = C
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state

    def fit(self, X: np.ndarray, y: np.ndarray, sample_weight: Any = None) -> Self:
        parameters = self.get_params()
        model = LogisticRegression(alpha=_invert_penalty(parameters.pop("C")), **parameters).fit(X, y, sample_weight)
        self.classes_ = model.classes_
        self.coef_ = model.coef_
        self.intercept_ = model.intercept_
        return self

    def decision_function(self, X: np.ndarray) -> np.ndarray:
        return (X @ self.coef_.T + self.intercept_).ravel()

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.classes_[(self.decision_function(X) > 0).astype(int)]

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        return expit(np.outer(self.decision_function(X), [-1, 1]))


class RidgeRegression(RegressorMixin, BaseEstimator):
    """scikit-learn's `Ridge` with `alpha = 1 / C`."""

    def __init__(self, C: float = 1.0) -> None:
        self.C = C

    def fit(self, X: np.ndarray, y: np.ndarray, sample_weight: Any = None) -> Self:
        ridge = Ridge(alpha=_invert_penalty(self.C)).fit(X, y, sample_weight)
        self.coef_ = ridge.coef_
        self.intercept_ = float(ridge.intercept_)
        return self

    def predict(self, X: np.ndarray) -> np.ndarray:
        return X @ self.coef_ + self.intercept_


class CoxRegression(BaseEstimator):
    """Cox regression with the penalty |w|² / (2 C). Predicts the log hazard relative to the mean row."""

    def __init__(self, C: float = 1.0) -> None:
        self.C = C

    def fit(self, X: np.ndarray, y: np.ndarray, sample_weight: Any = None) -> Self:
        _invert_penalty(self.C)
        fit = fit_ridge(X, check_survival(y, len(X)), check_sample_weight(sample_weight, len(X)), cox_loss, [self.C])
        if not fit.converged:
            warnings.warn("CoxRegression has not converged: decrease C.", ConvergenceWarning, stacklevel=2)
        self.coef_ = fit.coef
        self.intercept_ = fit.intercept
        return self

    def predict(self, X: np.ndarray) -> np.ndarray:
        return X @ self.coef_ + self.intercept_


LINEAR_MODELS: dict[str, Any] = {
    "binary": PenalizedLogisticRegression,
    "continuous": RidgeRegression,
    "survival": CoxRegression,
}


def convert_row_model(model: Any, kind: str) -> Any:
    """Return the classifier's equivalent for the target type `kind`, or None if a parameter would be lost.

    scikit-learn's `XClassifier` maps to `XRegressor` and `SVC` to `SVR`. A non-classifier is returned unchanged.
    """
    if model is None:
        return LINEAR_MODELS[kind]()
    if not is_classifier(model):
        return model
    if type(model) in (LogisticRegression, PenalizedLogisticRegression):
        changed = _get_changed_parameters(model)
        alpha = changed.get("alpha", 1.0)
        C = changed.get("C", 1 / alpha if alpha else np.inf)
        return LINEAR_MODELS[kind](C) if changed.keys() <= _CONVERTIBLE_PARAMETERS else None
    name = type(model).__name__.replace("Classifier", "Regressor").replace("SVC", "SVR")
    package = ".".join(type(model).__module__.split(".")[:2])
    regressor_class = getattr(sys.modules[package], name, type(model))
    if regressor_class is type(model):
        return None
    is_forest = regressor_class in (ExtraTreesRegressor, RandomForestRegressor)
    regressor = regressor_class(**SURVIVAL_FOREST) if is_forest and kind == "survival" else regressor_class()
    changed = _get_changed_parameters(model)
    return regressor.set_params(**changed) if changed.keys() <= regressor.get_params().keys() else None


def _get_changed_parameters(model: Any) -> dict[str, Any]:
    defaults = type(model)().get_params(deep=False)
    return {name: value for name, value in model.get_params(deep=False).items() if value != defaults[name]}


def _invert_penalty(C: Any) -> float:
    if not isinstance(C, int | float | np.number) or not C > 0:
        raise InputError(f"C must be a number above 0; got {C!r}.")
    return float(1 / C)
