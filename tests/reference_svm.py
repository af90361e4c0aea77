"""A reference implementation of the weighted SVM, based on scikit-learn's SVC."""

import numpy as np
from sklearn.svm import SVC


def reference_scores(K, columns, positive_cost, negative_cost, squared=False):
    """Return f at every column of K. A squared hinge equals a hard margin with 1 / (2 cost) on the diagonal."""
    cost, y = np.concatenate((positive_cost, negative_cost)), np.repeat([1, -1], len(columns))
    mask = cost > 1e-6
    indices, cost, y = np.tile(columns, 2)[mask], cost[mask], y[mask]
    svc, Q = SVC(kernel="precomputed", tol=1e-8), K[np.ix_(indices, indices)]
    if squared:
        svc.set_params(C=1e9).fit(Q + np.diag(0.5 / cost), y)
    else:
        svc.fit(Q, y, sample_weight=cost)
    return svc.decision_function(K[:, indices])
