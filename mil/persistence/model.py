"""A fitted estimator with the preprocessing that raw bags need."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import Pipeline
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from mil.bags import Bags, as_bags
from mil.data.dataset import Dataset
from mil.evaluation.execution.fold import get_checked_bags
from mil.evaluation.outputs import Outputs
from mil.evaluation.targets import Target
from mil.exceptions import InputError
from mil.methods.base.budget import iter_batches
from mil.methods.base.label_encoding import is_positive_first
from mil.methods.calibration import Calibration
from mil.methods.multioutput import OneVsRest
from mil.model_selection.grid_search import compute_raw_scores, to_model_input
from mil.model_selection.target_types import SCALAR_TARGETS, get_fitted_target
from mil.persistence.features import align_bags, align_features
from mil.persistence.prediction import Prediction
from mil.persistence.training import TrainingRecord
from mil.preprocessing import BagScaler, Imputer

if TYPE_CHECKING:
    import pandas as pd


def _estimator_has(name: str) -> Callable[[Model], bool]:
    return lambda model: hasattr(model.estimators[0], name)


@dataclass(eq=False, repr=False)
class Model:
    """The content of a model file. It takes unscaled bags, and predicts the training data's labels.

    Create one with `mil.fit` or `mil.load_model`. It has `predict_proba`, `instance_scores` and `predict_instances` if
    its estimator does. Each parameter is also an attribute. Every method accepts a `Dataset` in place of bags. The
    features of a `Dataset` or of DataFrames are matched to the model's by name.

    With more than two classes, scores and probabilities have one column per entry of the sorted `classes_`,
    `positive_label` is None, and the instance methods return the witnesses of each bag's predicted class. For a multi-
    label target, `classes_` names the labels, and every output has one column per label. A regression or survival model
    has no classes, and predicts a number or a risk.

    Parameters
    ----------
    estimator : estimator
        The fitted method. For a two-class method on more classes, a list: one for each class against the rest.
    scaler : BagScaler or None
        The fitted scaling.
    classes_ : ndarray
        The negative label and then the positive one, even if that sorts first; or more labels, sorted.
    labels : list
        Every label of the training data. With more than two, the negative class is `not <positive>`.
    feature_names : list of str, optional
        The training features, in order.
    reading : dict, optional
        The column options that the training file was read with.
    method : dict, optional
        The method's config, with its grid.
    parameters : dict, optional
        The selected grid point.
    versions : dict, optional
        The libraries that wrote the file; empty until the model is loaded from one.
    imputer : Imputer, optional
        Fills missing values with those of the training bags. Without it, NaN is an error.
    calibration : ClassCalibration, optional
        For a list of estimators, the map from their scores to probabilities.
    training : TrainingRecord, optional
        Checksums of the training bags and groups. `mil.fit` records them.
    held_out : dict, optional
        The metrics on held-out training bags.
    kind : str, optional
        The kind of target. By default "binary" or "multiclass", as `classes_` says.
    dropped_features : dict, optional
        The index and name of each feature that was removed from the training data. New bags may still contain them.
    thresholds : ndarray, optional
        One decision threshold per score column, if `scoring` tuned them. Scores and probabilities are unaffected.
    """

    estimator: Any
    scaler: BagScaler | None
    classes_: np.ndarray
    labels: list[Any]
    feature_names: list[str] | None = None
    reading: dict[str, Any] = field(default_factory=dict)
    method: dict[str, Any] = field(default_factory=dict)
    parameters: dict[str, Any] = field(default_factory=dict)
    versions: dict[str, str] = field(default_factory=dict)
    imputer: Imputer | None = None
    calibration: Calibration | None = None
    training: TrainingRecord | None = None
    held_out: dict[str, float] = field(default_factory=dict)
    kind: str = ""
    dropped_features: dict[int, str] = field(default_factory=dict)
    thresholds: np.ndarray | None = None

    def __post_init__(self) -> None:
        self.kind = self.kind or ("multiclass" if len(self.classes_) > 2 else "binary")
        if isinstance(self.estimator, OneVsRest):
            self.calibration = self.estimator.calibration_
            self.estimator = self.estimator.estimators_

    @classmethod
    def of(cls, fitted: Any) -> Model:
        """Wrap a fitted estimator or Pipeline.

        Parameters
        ----------
        fitted : estimator or Pipeline
            A fitted estimator over bags.

        Returns
        -------
        Model
            A Pipeline of a `BagScaler` and an estimator is split into those two.
        """
        try:
            check_is_fitted(fitted)
            kind = get_fitted_target(fitted)
            classes = np.empty(0) if kind in SCALAR_TARGETS else np.asarray(fitted.classes_)
        except (NotFittedError, TypeError, AttributeError) as error:
            raise InputError(
                f"This {type(fitted).__name__} is not a fitted classifier with classes_, or regressor. Call fit first."
            ) from error
        if kind not in SCALAR_TARGETS and (classes.ndim != 1 or len(classes) < 2):
            raise InputError(f"A model file holds a classifier of two classes or more; this one has {classes.size}.")
        scaler = None
        estimator = fitted
        steps = [step for _, step in fitted.steps] if type(fitted) is Pipeline else []
        if len(steps) == 2 and type(steps[0]) is BagScaler:  # a Pipeline would hide its last step's instance scores
            scaler, estimator = steps
        names = getattr(fitted, "feature_names_in_", None)
        ordered = classes[::-1] if is_positive_first(estimator) else classes
        return cls(estimator, scaler, ordered, classes.tolist(), None if names is None else list(names), kind=kind)

    def __repr__(self) -> str:
        if self.kind in SCALAR_TARGETS:
            return f"Model({self.estimator!r})"
        if self.positive_label is None:
            return f"Model({self.estimators[0]!r}, classes={self.classes_.tolist()!r})"
        return f"Model({self.estimator!r}, positive_label={self.positive_label!r})"

    @property
    def name(self) -> str:
        """The name of the method's config, or of the estimator's class."""
        return self.method.get("name", type(self.estimators[0]).__name__)

    @property
    def estimators(self) -> list[Any]:
        """The fitted estimator, or one estimator per class against the rest."""
        return self.estimator if isinstance(self.estimator, list) else [self.estimator]

    @property
    def target(self) -> Target:
        """The target that the model predicts."""
        return Target.get_type(self.kind).from_names(self.classes_)

    @property
    def predictor(self) -> Any:
        """The fitted estimators as one. It takes `prepared` bags, and returns classes as indices into `classes_`."""
        if isinstance(self.estimator, list):
            return OneVsRest.of(self.estimator, self.calibration)
        return self.target.encode_estimator(self.estimator)

    @property
    def positive_label(self) -> Any:
        """The label of high scores. None unless there are two classes."""
        return self.target.positive_label

    @property
    def n_features_in_(self) -> int | None:
        """The number of features that bags must have, if the estimator records it."""
        return getattr(self.estimators[0] if self.scaler is None else self.scaler, "n_features_in_", None)

    def predict(self, bags: Any) -> np.ndarray:
        """Predict bag labels.

        Parameters
        ----------
        bags : Dataset, or sequence of 2-D arrays
            Unscaled, with the training data's features.

        Returns
        -------
        ndarray of shape (n_bags,)
            One of `classes_` per bag.
        """
        if self.thresholds is not None:
            codes = self.target.apply_thresholds(self.decision_function(bags), self.thresholds)
            return self.target.decode_labels(codes)
        return self.target.decode_labels(self._call_predictor("predict", bags))

    def decision_function(self, bags: Any) -> np.ndarray:
        """Score bags. For an estimator without scores, this is its probability, or else 0 or 1.

        Parameters
        ----------
        bags : Dataset, or sequence of 2-D arrays
            Unscaled, with the training data's features.

        Returns
        -------
        ndarray of shape (n_bags,)
            One score per bag, higher for `positive_label`. More classes have a column each.
        """
        return self._apply_in_batches(partial(compute_raw_scores, self.predictor), bags)

    @available_if(_estimator_has("predict_proba"))
    def predict_proba(self, bags: Any) -> np.ndarray:
        """Estimate each class's probability.

        Parameters
        ----------
        bags : Dataset, or sequence of 2-D arrays
            Unscaled, with the training data's features.

        Returns
        -------
        ndarray of shape (n_bags, n_classes)
            One column for each of `classes_`.
        """
        return self._call_predictor("predict_proba", bags)

    @available_if(_estimator_has("instance_scores"))
    def instance_scores(self, bags: Any) -> list[np.ndarray]:
        """Score instances.

        Parameters
        ----------
        bags : Dataset, or sequence of 2-D arrays
            Unscaled, with the training data's features.

        Returns
        -------
        list of ndarray
            One array of scores per bag, high for witnesses.
        """
        return [np.asarray(scores, dtype=float) for scores in self._call_predictor("instance_scores", bags)]

    @available_if(_estimator_has("predict_instances"))
    def predict_instances(self, bags: Any) -> list[np.ndarray]:
        """Label instances.

        Parameters
        ----------
        bags : Dataset, or sequence of 2-D arrays
            Unscaled, with the training data's features.

        Returns
        -------
        list of ndarray
            One array per bag: labels for two classes, and otherwise 1 for a witness and 0 for any other instance.
        """
        witnesses = self._call_predictor("predict_instances", bags)
        return list(map(self.target.decode_instance_labels, witnesses))

    def predictions(self, data: Any) -> "pd.DataFrame":
        """Return the bag predictions as a table, as `task=predict` does.

        Parameters
        ----------
        data : Dataset, or sequence of 2-D arrays
            Unscaled, with the training data's features.

        Returns
        -------
        pandas.DataFrame
            One row per bag: `bag`, `score`, `predicted`, and if available, `probability` and the true `label`.
        """
        import pandas as pd

        return pd.DataFrame(self.apply(data, instances=False).bag_table())

    def instances(self, data: Any, label: Any = None) -> "pd.DataFrame":
        """Return the instance predictions as a table, as `task=predict` does.

        Parameters
        ----------
        data : Dataset, or sequence of 2-D arrays
            Unscaled, with the training data's features.
        label : label, optional
            The class whose witnesses to return. By default the positive one, or each bag's predicted one of several.

        Returns
        -------
        pandas.DataFrame
            One row per instance, in the data's order: `bag`, `instance`, `source_row`, `score`, `rank` in its bag and
            `witness`; then its coordinates and the source's other columns.
        """
        import pandas as pd

        if not hasattr(self, "instance_scores"):
            raise InputError(f"{self.name} scores whole bags only. Fit a method that scores instances, such as auto.")
        return pd.DataFrame(self.apply(data, label=label).instance_table())

    def apply(self, data: Any, instances: bool = True, label: Any = None) -> Prediction:
        """Compute all outputs at once.

        Parameters
        ----------
        data : Dataset, or sequence of 2-D arrays
            Unscaled, with the training data's features.
        instances : bool, default=True
            Whether to score the instances too, if the method can.
        label : label, optional
            As for `instances`.

        Returns
        -------
        Prediction
            The outputs from which `predictions` and `instances` build their tables.
        """
        bags = self.prepared(data)
        parts = [self._compute_outputs(batch, instances, label) for batch in iter_batches(bags)]
        outputs = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        if not isinstance(data, Dataset):
            data = Dataset(bags, None, np.arange(len(bags)))
        return Prediction(data, self.target, outputs)

    def aligned(self, data: Dataset) -> Dataset:
        """Match a data set's features to the model's: by name, or by position if either side has no names.

        Parameters
        ----------
        data : Dataset
            It is not changed.

        Returns
        -------
        Dataset
            With the features in the model's order, and a note on how they were matched.
        """
        return align_features(data, self.feature_names, self.n_features_in_, self.dropped_features)

    def prepared(self, bags: Any) -> Bags:
        """Validate, impute and scale bags.

        Parameters
        ----------
        bags : Dataset, or sequence of 2-D arrays
            Unscaled, with the training data's features.

        Returns
        -------
        sequence of 2-D arrays
            The bags as `estimators` need them.
        """
        if isinstance(bags, Dataset):
            bags = self._get_aligned_bags(bags)
        else:
            bags = as_bags(bags, allow_nan=self.imputer is not None)
            bags = align_bags(bags, self.feature_names, self.n_features_in_, self.dropped_features)
        if self.imputer is not None:
            bags = self.imputer(bags)
        bags = as_bags(bags, self.n_features_in_)
        fitted_names = getattr(self.scaler or self.estimators[0], "feature_names_in_", None)
        names = None if fitted_names is None else tuple(fitted_names)
        if names != bags.pool.names:
            bags = bags.with_feature_names(names)
        return bags if self.scaler is None else self.scaler.transform(bags)

    def parts(self) -> list[Model]:
        """Split the model by estimator.

        Returns
        -------
        list of Model
            A model for each of `estimators`. They take `prepared` bags, and share cached computations.
        """
        if isinstance(self.estimator, list):
            return [Model(part, None, np.array([0, 1]), [0, 1], method=self.method) for part in self.estimator]
        return [replace(self, scaler=None, imputer=None, feature_names=None, dropped_features={})]

    def _call_predictor(self, method: str, bags: Any) -> Any:
        predictor = self.predictor
        return self._apply_in_batches(lambda batch: getattr(predictor, method)(to_model_input(predictor, batch)), bags)

    def _apply_in_batches(self, function: Callable[[Bags], Any], bags: Any) -> Any:
        """Process large bags in batches, which bounds the memory of methods that do not stream."""
        parts = [function(batch) for batch in iter_batches(self.prepared(bags))]
        if len(parts) == 1:
            return parts[0]
        return np.concatenate(parts) if isinstance(parts[0], np.ndarray) else list(chain.from_iterable(parts))

    def _compute_outputs(self, bags: Bags, instances: bool, label: Any) -> Outputs:
        outputs = self.target.predict_outputs(self.predictor, bags, instances, self.thresholds)
        if label is not None and "instance_score" in outputs:
            outputs |= self.target.select_instance_outputs(self.predictor, bags, outputs, label)
        return outputs

    def _get_aligned_bags(self, data: Dataset) -> Bags:
        bags = get_checked_bags(self.aligned(data))
        if data.impute and self.imputer is None and not bags.streamed and np.isnan(bags.X.sum()):
            raise InputError(
                f"{data.name} has missing values, and the model has no imputer. "
                f"Run task=fit again with dataset.impute={data.impute}."
            )
        return bags
