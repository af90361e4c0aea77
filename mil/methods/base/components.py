"""Principal components, estimated from a sample of standardized instances."""

import numpy as np
from scipy.linalg import eigh

from mil.bags import Bags, to_dense
from mil.methods.base.sampling import get_feature_statistics

MAX_COMPONENTS = 64  # the remaining directions have little variance
SAMPLE_VALUES = 2**21  # feature values from which the directions are estimated
MIN_SAMPLE_SIZE = 4 * MAX_COMPONENTS  # instances, for any number of features


def sample_standardized(bags: Bags) -> tuple[np.ndarray, np.ndarray]:
    """Return each feature's inverse standard deviation, or 0 if it is constant, and a sample of z-scores."""
    low, high, center, deviation = get_feature_statistics(bags)
    varies = (high - low > 4 * np.spacing(np.abs(high))) & (deviation > 0)
    factor = np.divide(1.0, deviation, np.zeros(len(deviation)), where=varies)
    sample = to_dense(bags.sample_evenly(max(SAMPLE_VALUES // bags.n_features, MIN_SAMPLE_SIZE)))
    return factor, (sample - center) * factor


def estimate_sample_bytes(bags: Bags) -> float:
    return 24.0 * bags.n_features * min(max(SAMPLE_VALUES / bags.n_features, MIN_SAMPLE_SIZE), bags.n_instances)


def compute_principal_components(sample: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the largest eigenvalues of the second moment, and their eigenvectors as columns."""
    is_wide = sample.shape[1] > len(sample)
    eigenvalues, vectors = eigh(sample @ sample.T if is_wide else sample.T @ sample, driver="evd")
    selected = np.flatnonzero(eigenvalues > 1e-9 * eigenvalues[-1])[-MAX_COMPONENTS:]
    basis = sample.T @ vectors[:, selected] / np.sqrt(eigenvalues[selected]) if is_wide else vectors[:, selected]
    return eigenvalues[selected] / len(sample), basis
