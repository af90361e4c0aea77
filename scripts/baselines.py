"""What a careful user would write on scikit-learn: the yardsticks of benchmark.py.

Each computes its kernel once a fit and hands it to LIBSVM, which is the fastest way to use it here.
"""

from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC, SVR

from mil.solvers.kernel.ratio import project_targets
from mil.theory import bag_bound


def _stack(bags: Any) -> tuple[Any, np.ndarray]:
    X = np.vstack(bags)
    sizes = np.array([len(bag) for bag in bags])
    return sparse.csr_array(X) if np.count_nonzero(X) < 0.03 * X.size else X, sizes


class AlternatingSVRSVM(ClassifierMixin, BaseEstimator):
    """The paper's algorithm: SVR and projection in turn, until the objective changes by less than 1e-4."""

    def __init__(self, C: float = 10.0, gamma: float = 1.0, epsilon: float = 0.1) -> None:
        self.C, self.gamma, self.epsilon = C, gamma, epsilon

    def fit(self, bags: Any, y: np.ndarray) -> Self:
        X, sizes = _stack(bags)
        K, inside = rbf_kernel(X, gamma=self.gamma), np.repeat(y == 1, sizes)
        D, starts = bag_bound(sizes[y == 1]), np.concatenate(([0], np.cumsum(sizes[y == 1])))
        eta, self.objective_ = np.zeros(len(K)), np.inf
        eta[inside] = np.repeat(D / sizes[y == 1], sizes[y == 1])
        while True:
            svr = SVR(kernel="precomputed", C=self.C, epsilon=self.epsilon).fit(K, eta)
            coef = np.bincount(svr.support_, svr.dual_coef_[0], len(K))
            Ka = K @ coef
            f = Ka + svr.intercept_[0]
            eta[inside] = project_targets(f[inside], starts, D)
            previous = self.objective_
            self.objective_ = coef @ Ka / 2 + self.C * np.maximum(np.abs(f - eta) - self.epsilon, 0).sum()
            if previous - self.objective_ <= 1e-4 * self.objective_:
                break
        self.vectors_, self.coef_, self.intercept_ = X[svr.support_], svr.dual_coef_[0], svr.intercept_[0]
        self.width_, self.classes_ = sizes.max(), np.array([0, 1])
        # Without a cap, LIBSVM can spend longer on this small problem than on all the rest.
        self.bag_svm_ = SVC(kernel="linear", C=1000, max_iter=100_000).fit(self._sorted(f, sizes), y)
        return self

    def predict(self, bags: Any) -> np.ndarray:
        X, sizes = _stack(bags)
        f = rbf_kernel(X, self.vectors_, gamma=self.gamma) @ self.coef_ + self.intercept_
        return self.bag_svm_.predict(self._sorted(f, sizes))

    def _sorted(self, f: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        rows = np.zeros((len(sizes), self.width_))
        for row, ratios in zip(rows, np.split(f, np.cumsum(sizes)[:-1]), strict=True):
            row[: len(ratios)] = np.sort(ratios)[::-1][: self.width_]
        return rows


def relabelling_loop(bags: Any, y: np.ndarray, C: float, gamma: float) -> list[np.ndarray]:
    """mi-SVM on SVC. Returns each training bag's instance scores."""
    X, sizes = _stack(bags)
    K, inside, cuts = rbf_kernel(X, gamma=gamma), np.repeat(y == 1, sizes), np.cumsum(sizes)[:-1]
    labels, seen = inside, set()
    while labels.tobytes() not in seen:
        seen.add(labels.tobytes())
        svc = SVC(kernel="precomputed", C=C).fit(K, labels)
        f = K @ np.bincount(svc.support_, svc.dual_coef_[0], len(K)) + svc.intercept_[0]
        tops = np.concatenate([np.arange(len(s)) == s.argmax() for s in np.split(f, cuts)])
        labels = inside & ((f > 0) | tops)
    return np.split(f, cuts)
