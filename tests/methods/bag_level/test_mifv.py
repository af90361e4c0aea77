"""miFV against scikit-learn's mixture and SVM, and finite differences."""

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import approx_fprime
from scipy.special import logsumexp, softmax
from scipy.stats import norm
from sklearn.decomposition import PCA
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture
from sklearn.svm import SVC

import mil
from mil.solvers.mixture import fit_mixture, init_posteriors
from tests.methods.sharing import assert_search_equals_separate_fits
from tests.samples import shifted

(BAGS, Y), (NEW, _) = shifted(0, 8, 8), shifted(1, 3, 3)


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_em_matches_sklearn_gaussian_mixture(storage):
    X = np.vstack(BAGS)
    counts = np.random.default_rng(0).integers(1, 4, len(X))
    start = init_posteriors(X, counts, 2, 0)
    first, last = (fit_mixture(storage(X), counts, start, 1e-9, -np.inf, steps)[0] for steps in (1, 6))
    init = {"weights_init": first.weights, "means_init": first.means, "precisions_init": 1 / first.variances}
    reference = GaussianMixture(2, covariance_type="diag", reg_covar=0, tol=0, max_iter=5, **init)
    reference.fit(np.repeat(X, counts, axis=0))
    np.testing.assert_allclose(last.weights, reference.weights_)
    np.testing.assert_allclose(last.means, reference.means_)
    np.testing.assert_allclose(last.variances, reference.covariances_)


def compute_numerical_fisher_vector(bag, mixture, mixing):
    w, deviations = mixture.weights, np.sqrt(mixture.variances)

    def compute_likelihood(flat):
        means, stds = flat[:-2].reshape(2, 2, -1)
        return logsumexp(norm.logpdf(bag[:, None], means, stds).sum(axis=2), axis=1, b=softmax(flat[-2:])).mean()

    gradient = approx_fprime(np.r_[mixture.means.ravel(), deviations.ravel(), np.log(w)], compute_likelihood)
    unit = deviations / np.sqrt(w)[:, None]
    vector = (gradient * np.r_[unit.ravel(), unit.ravel() / np.sqrt(2), w**-0.5])[: None if mixing else -2]
    return np.sign(vector) * np.sqrt(np.abs(vector) / np.abs(vector).sum())


@pytest.mark.parametrize("mixing", [False, True])
def test_scores_match_svc_on_numerical_gradients(mixing):
    model, centre = mil.MIFV(mixing=mixing, tol=1e-8).fit(BAGS, Y), np.vstack(BAGS).mean(axis=0)
    old, new = (
        [compute_numerical_fisher_vector(bag - centre, model.encoder_.mixture, mixing) for bag in bags]
        for bags in (BAGS, NEW)
    )
    expected = SVC(kernel="linear", tol=1e-8).fit(old, Y).decision_function(new)
    np.testing.assert_allclose(model.decision_function(NEW), expected, atol=2e-3)


def test_pca_is_fitted_on_training_instances():
    pca = PCA(0.7).fit(np.vstack(BAGS))
    assert pca.n_components_ < 4
    reference_model = mil.MIFV(n_components=1, tol=1e-8).fit(list(map(pca.transform, BAGS)), Y)
    actual = mil.MIFV(n_components=1, pca=0.7, tol=1e-8).fit(BAGS, Y).decision_function(NEW)
    np.testing.assert_allclose(actual, reference_model.decision_function(list(map(pca.transform, NEW))), atol=1e-6)


def test_singleton_component_has_variance_floor():
    model = mil.MIFV(n_components=5, variance_floor=0.1).fit([[[0.0], [0.0]], [[0.0], [4.0]]], [0, 1])
    np.testing.assert_allclose(model.encoder_.mixture.variances, [[0.3], [0.3]])


def test_unconverged_mixture_warns(monkeypatch):
    monkeypatch.setattr("mil.methods.bag_level.mifv.EM_MAX_ITER", 1)
    with pytest.warns(ConvergenceWarning, match="mixture"):
        assert not mil.MIFV().fit(BAGS, Y).converged_


def test_search_matches_separate_fits():
    grid = {"n_components": [1, 2], "mixing": [False, True], "C": [1, 10]}
    assert_search_equals_separate_fits(mil.MIFV(tol=1e-9), grid)
