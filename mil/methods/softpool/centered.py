"""The soft pool of `auto` for bags with baselines."""

import numpy as np
from scipy import sparse

from mil.bags import Bags, Matrix
from mil.base import Training
from mil.methods.base.baselines import get_centered_bags
from mil.methods.base.held_out import TrainingScores
from mil.methods.softpool._cross_fit import SETTINGS, fit_pools
from mil.methods.softpool.estimators import SoftPoolClassifier
from mil.utils.cache import CacheSlot

CENTERED_SETTINGS = SETTINGS[2:5]  # without mean pooling, since centering removes most of the mean

_DEVIATIONS: CacheSlot[Bags] = CacheSlot("signed and absolute deviations from the bag's median", latest_only=True)


class CenteredSoftPool(SoftPoolClassifier):
    """A soft pool of two classes on each instance's deviations from its bag's median, and their absolute values."""

    center_bags = True
    native_targets = ("binary",)  # type: ignore[assignment]

    def for_target(self, kind: str) -> None:
        return None

    def memory_needed(self, bags: Bags) -> float:
        return 2.0 * super().memory_needed(bags) + (0.0 if bags.streamed else 3.0 * bags.nbytes)

    def _fit_folded(self, data: Training) -> TrainingScores:
        data = data.with_bags(_get_deviations(data.bags))
        return self._set_pool(data, fit_pools(data, self.random_state, CENTERED_SETTINGS)[0])

    def _decision(self, bags: Bags) -> np.ndarray:
        return super()._decision(_get_deviations(bags))

    def _instance_scores(self, bags: Bags) -> np.ndarray:
        return super()._instance_scores(_get_deviations(bags))


def _get_deviations(bags: Bags) -> Bags:
    return bags.pool.shared.fetch(
        _DEVIATIONS, lambda: get_centered_bags(bags).transformed(_append_absolute_values), bags.members.tobytes()
    )


def _append_absolute_values(X: Matrix) -> Matrix:
    return sparse.hstack((X, abs(X)), format="csr") if sparse.issparse(X) else np.hstack((X, np.abs(X)))
