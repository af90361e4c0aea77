# mine/naive.py
import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.linear_model import LogisticRegression


class Naive(ClassifierMixin, BaseEstimator):
    """Gives each instance its bag's label, and scores a bag by its top instance."""

    def __init__(self, C=1.0):
        self.C = C

    def fit(self, bags, y):
        self.classes_, y = np.unique(y, return_inverse=True)
        inherited = np.repeat(y, [bag.shape[0] for bag in bags])
        instances = sparse.vstack(bags) if sparse.issparse(bags[0]) else np.vstack(bags)
        self.model_ = LogisticRegression(alpha=1 / self.C).fit(instances, inherited)
        tops = np.array([self.model_.decision_function(bag).max() for bag in bags])
        self.threshold_ = (tops[y == 0].mean() + tops[y == 1].mean()) / 2
        return self

    def instance_scores(self, bags):
        return [self.model_.decision_function(bag) - self.threshold_ for bag in bags]

    def predict_instances(self, bags):
        return [self.classes_[(scores > 0).astype(int)] for scores in self.instance_scores(bags)]

    def decision_function(self, bags):
        return np.array([scores.max() for scores in self.instance_scores(bags)])

    def predict(self, bags):
        return self.classes_[(self.decision_function(bags) > 0).astype(int)]
