"""An assertion for methods that share work between grid points."""

import numpy as np
from sklearn.base import clone

from mil.bags import as_bags
from mil.model_selection.grid_search import iter_held_out_fits
from mil.model_selection.parameter_grid import expand_grid
from tests.samples import shifted


def assert_search_equals_separate_fits(estimator, grid, atol=1e-6):
    """Compare on held-out bags, which are in the training pool, and on new bags, whose cache the models share."""
    (bags, y), new = shifted(3, 14, 14, 2), shifted(4, 3, 3, 2)[0]
    points, shared = expand_grid(grid), as_bags(new)
    folds = [(np.arange(20), np.arange(20, 28)), (np.arange(8, 28), np.arange(8))]
    fits = list(iter_held_out_fits(estimator, points, as_bags(bags), y, folds))
    assert len(fits) == 2 * len(points)
    for point, fold, model, scores, _ in fits:
        train, test = folds[fold]
        separate = clone(estimator).set_params(**points[point]).fit([bags[k] for k in train], y[train])
        np.testing.assert_allclose(scores, separate.decision_function([bags[k] for k in test]), atol=atol)
        np.testing.assert_allclose(model.decision_function(shared), separate.decision_function(new), atol=atol)
