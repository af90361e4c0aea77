"""The features of the boosted pool: int16 codes of standardized instances."""

from dataclasses import dataclass

import numpy as np

from mil.bags import Bags
from mil.methods.base import budget
from mil.methods.base.components import compute_principal_components, sample_standardized
from mil.methods.base.sampling import get_feature_statistics

CODES_PER_UNIT = 256  # a standard deviation spans this many codes
MAX_CODE = 2**15 - 1
MIN_BAG_SCALE = 0.1  # in standard deviations; added to a bag's median absolute deviation, which may be 0
BAG_SCALE_FACTOR = 0.4  # gives the features that are divided by that sum about the scale of the others
FEATURES_PER_NORM = 22  # the norm is a split candidate as often as one in this many features, and at least twice


@dataclass
class Quantizer:
    """Maps instances to `X @ projection - offset` and appends the root mean square, which marks outliers.

    For bags that are centered on their medians, `has_bag_scale` adds each feature divided by its spread in the bag.
    """

    projection: np.ndarray
    offset: np.ndarray
    has_bag_scale: bool

    @classmethod
    def fit(cls, bags: Bags, is_centered: bool) -> Quantizer:
        factor, sample = sample_standardized(bags)
        columns = np.flatnonzero(factor) if factor.any() else np.arange(1)
        limit = budget.get_boosted_feature_count(bags)
        if len(columns) <= limit or not sample.any():
            projection = np.zeros((bags.n_features, min(len(columns), limit)))
            projection[columns[:limit], np.arange(projection.shape[1])] = 1
        else:
            variances, basis = compute_principal_components(sample)
            signs = np.sign(np.cos(np.arange(len(basis))) @ basis)  # those from LAPACK depend on the processor
            projection = (basis * signs / np.sqrt(variances))[:, -limit:]
        projection = CODES_PER_UNIT * factor[:, None] * projection
        return cls(projection, (not is_centered) * get_feature_statistics(bags)[2] @ projection, is_centered)

    @property
    def feature_pool(self) -> np.ndarray:
        """The rows of the codes from which split candidates are drawn, with the last one, the norm, repeated."""
        count = self.projection.shape[1] * (1 + self.has_bag_scale)
        return np.minimum(np.arange(count + max(count // FEATURES_PER_NORM, 2)), count)

    def __call__(self, bags: Bags) -> np.ndarray:
        """Return codes of shape (features, instances)."""
        count = self.projection.shape[1]
        codes = np.empty((self.feature_pool[-1] + 1, bags.n_instances), np.int16)
        for rows, block in bags.blocks(dtype=np.float64):
            values = np.clip(block @ self.projection - self.offset, -MAX_CODE, MAX_CODE)
            codes[-1, rows] = np.rint(np.sqrt(np.einsum("ij,ij->i", values, values) / count))
            codes[:count, rows] = np.rint(values, out=values).T
        for bag_codes in np.split(codes, bags.offsets[1:-1], axis=1) if self.has_bag_scale else ():
            spread = np.sort(np.abs(bag_codes[:count]), axis=1)[:, bag_codes.shape[1] // 2, None] / CODES_PER_UNIT
            scaled = bag_codes[:count] * (BAG_SCALE_FACTOR / (spread + MIN_BAG_SCALE))
            bag_codes[count:-1] = np.clip(scaled, -MAX_CODE, MAX_CODE, out=scaled)
        return codes
