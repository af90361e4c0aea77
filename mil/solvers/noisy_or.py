"""The noisy-OR probabilities of bags given a point, in log space."""

import numpy as np
from numba import njit

MIN_COMPLEMENT = 1e-12  # lower bound on 1 - s, so that the logarithm is finite for duplicates
UNDERFLOW_THRESHOLD = 1e-200  # smaller sums and products are computed in log space


def compute_log_probabilities(t: np.ndarray, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return ln(1 - prod(1 - s)) and ln prod(1 - s) per point and bag, for s = exp(-t) per point and instance."""
    s = np.minimum(t, 600.0)  # avoids slow denormal results
    return _reduce_bags(t, np.exp(np.negative(s, out=s), out=s), offsets)


@njit(cache=True)
def _reduce_bags(t: np.ndarray, s: np.ndarray, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    shape = len(t), len(offsets) - 1
    log_positive, log_negative = np.empty(shape), np.empty(shape)
    for i in range(shape[0]):
        for B in range(shape[1]):
            # `p_positive` is accumulated separately, since 1 - p_negative would lose every s below 1e-16.
            p_positive, p_negative, log_scale = 0.0, 1.0, 0.0
            for similarity in s[i, offsets[B] : offsets[B + 1]]:
                p_positive += similarity * p_negative
                p_negative *= max(1 - similarity, MIN_COMPLEMENT)
                if p_negative < UNDERFLOW_THRESHOLD:
                    log_scale, p_negative = log_scale + np.log(p_negative), 1.0
            if log_scale < 0:
                p_positive = 1.0
            log_negative[i, B] = np.log1p(-p_positive) if p_positive < 0.5 else log_scale + np.log(p_negative)
            if p_positive > UNDERFLOW_THRESHOLD:
                log_positive[i, B] = np.log(min(p_positive, 1.0))
            else:
                bag_t = t[i, offsets[B] : offsets[B + 1]]
                min_t, total = bag_t.min(), 0.0
                for value in bag_t:
                    total += np.exp(min_t - value)
                log_positive[i, B] = np.log(total) - min_t
    return log_positive, log_negative
