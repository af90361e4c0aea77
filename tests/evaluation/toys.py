"""Fast scikit-learn estimators and small data sets for testing the harness."""

import csv
import os
import sys
import time
import warnings
from pathlib import Path

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning

from mil.data import Dataset
from mil.evaluation import Method, Protocol, Run
from tests.samples import planted


class Centroid(ClassifierMixin, BaseEstimator):
    """Nearest class centroid of the bag means. It implements only `fit` and `predict`."""

    def __init__(self, shift=0.0):
        self.shift = shift

    def fit(self, bags, y):
        assert type(bags) is list
        means = np.array([bag.mean(axis=0) for bag in bags])
        self.direction_ = means[y == 1].mean(axis=0) - means[y == 0].mean(axis=0)
        self.threshold_ = (means @ self.direction_).mean() + self.shift
        return self

    def predict(self, bags):
        return np.array([bag.mean(axis=0) @ self.direction_ > self.threshold_ for bag in bags]).astype(int)


class Scorer(Centroid):
    """Adds instance scores and a decision function."""

    def instance_scores(self, bags):
        return [bag @ self.direction_ - self.threshold_ for bag in bags]

    def predict_instances(self, bags):
        return [(scores > 0).astype(int) for scores in self.instance_scores(bags)]

    def decision_function(self, bags):
        return np.array([scores.mean() for scores in self.instance_scores(bags)])


class OneFeature(ClassifierMixin, BaseEstimator):
    """Predicts the sign of one feature, so that on noise its grid points are independent guesses."""

    def __init__(self, feature=0):
        self.feature = feature

    def fit(self, bags, y):
        return self

    def predict(self, bags):
        return np.array([bag[0, self.feature] > 0 for bag in bags]).astype(int)


class RecordingClassifier(OneFeature):
    """Logs the (training, predicted) bags, which their first feature identifies."""

    log: list = []  # noqa: RUF012

    def fit(self, bags, y):
        self.seen_ = [bag[0, 0] for bag in bags]
        return self

    def predict(self, bags):
        self.log.append((self.seen_, [bag[0, 0] for bag in bags]))
        return super().predict(bags)


class FaultyClassifier(Centroid):
    """Fails as $TOY_FAULT specifies, so that the failure is independent of config and code."""

    def fit(self, bags, y):
        if os.environ.get("TOY_FAULT") == "raise":
            raise RuntimeError("fit failed")
        if os.environ.get("TOY_FAULT") == "exit":
            sys.exit(0)
        if os.environ.get("TOY_FAULT") == "warn":
            warnings.warn("did not converge", ConvergenceWarning, stacklevel=1)
        return super().fit(bags, y)

    def predict(self, bags):
        return super().predict(bags) - (os.environ.get("TOY_FAULT") == "labels")


class WarningScorer(Scorer):
    """Issues a ConvergenceWarning unless `shift` is 0."""

    def fit(self, bags, y):
        if self.shift:
            warnings.warn(f"shifted by {self.shift}", ConvergenceWarning, stacklevel=1)
        return super().fit(bags, y)


class ListParameterClassifier(Centroid):
    """Has a parameter whose default is a tuple."""

    def __init__(self, sizes=(8,), shift=0.0):
        self.sizes, self.shift = sizes, shift


class ExitingClassifier(Centroid):
    """Terminates its process. Use it only in workers."""

    def fit(self, bags, y):
        os._exit(0)


class BlockingScorer(Scorer):
    """While the directory $TOY_GATE exists, each process blocks in its third fit and records its pid there."""

    def fit(self, bags, y):
        gate = Path(os.environ.get("TOY_GATE", "no gate"))
        if gate.is_dir():
            with (gate / f"fits-{os.getpid()}").open("a") as counter:
                counter.write(".")
                if counter.tell() > 2:
                    (gate / f"waiting-{os.getpid()}").touch()
            while (gate / f"waiting-{os.getpid()}").exists():
                time.sleep(0.05)
        return super().fit(bags, y)


def make_method(name="Scorer", oracle=False, **parameters):
    return Method(name.lower(), f"{__name__}.{name}", parameters, oracle)


def make_dataset(seed=0, **options):
    bags, y, truth = planted(seed, **({"shift": 0.8} | options))
    return Dataset(bags, y, np.arange(len(y)), truth, name="toy")


def make_run(method=None, data=None, **protocol):
    data = data or make_dataset()
    defaults = {"repeats": 2, "folds": 4} if data.split is None else {}
    return Run(data, method or make_method(), Protocol(**defaults | protocol))


def read_rows(directory, name="predictions.csv"):
    with (directory / name).open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def wait_until(condition, timeout=180):
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)
    return result


def list_blocked_pids(gate):
    return [int(path.name.removeprefix("waiting-")) for path in gate.glob("waiting-*")]
