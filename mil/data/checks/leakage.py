"""Detection of features that leak the target, or that are identifiers, fold numbers or labels."""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.special import gammaln

from mil.bags import to_dense
from mil.bags.matrices import iterate_slices
from mil.data.checks import restatement
from mil.data.checks.groups import is_fold_name, looks_like_ids, repeats_like_patient_ids
from mil.data.checks.ranges import FeatureRanges
from mil.data.checks.restatement import MARKER_EFFECT_SIZES, MIN_BAGS, TargetComponent
from mil.data.dataset import Dataset
from mil.data.duplicates import encode_groups
from mil.data.tables.cells import format_cells, is_counter
from mil.data.tables.names import has_id_suffix, is_covariate

_ALPHA = 0.015  # expected number of false detections per test, over all features
_STRICT_ALPHA = 0.002
_DEMOGRAPHIC_ALPHA = 2e-5  # age and sex are often strongly associated with a label
_DEMOGRAPHIC_PATTERN = re.compile(r"(?i)(?<![a-z])(age|sex|gender|male|female)(?![a-z])")
_MAX_ERROR_FRACTION = 0.025  # of each class, for a separating threshold; a marker with d = 3 has 0.067
_MAX_NOISE_FRACTION = 0.05  # of the range of a feature, or of the bags with a missing value
_MANY_SEPARATING_FEATURES = 3  # the classes are then well separated, and no single feature is suspect
_MANY_INTEGER_FEATURES = 5  # the data then consists of counts or bits
_MANY_BINARY_FEATURES = 30  # such bag-level features are a fingerprint, not a set of labels
_MANY_VALUES = 10  # a column with fewer values repeats like patient ids by chance
_BLOCK_VALUES = 4_000_000  # loaded at once, for tests that need every value of a feature


@dataclass(frozen=True)
class Finding:
    """Why a feature is suspect. An ambiguous one may be a measurement. `option` would give the column its role."""

    reason: str
    option: str | None = None
    is_ambiguous: bool = False


PATIENT_ID = Finding("looks like an id of bags or of groups", "group_column")
_POSSIBLE_ID = Finding(PATIENT_ID.reason, "group_column", is_ambiguous=True)
_FOLD = Finding("looks like a fold number", "split_column")
_POSSIBLE_FOLD = Finding(_FOLD.reason, "split_column", is_ambiguous=True)
_SECOND_LABEL = Finding("is constant in each bag and has two values, so it may be a label or a fold", None, True)
_SEPARATOR = Finding("alone decides the label by a threshold", is_ambiguous=True)
_COUNTER = Finding("looks like an id or a counter of instances", "instance_id_column")


class LeakDetector:
    """Columns are positions in `ranges.features`, and each mask has one entry per column."""

    def __init__(self, data: Dataset, targets: list[TargetComponent], ranges: FeatureRanges) -> None:
        self.data = data
        self.targets = targets
        self.binary_targets = [target for target in targets if target.is_binary]
        self.ranges = ranges
        self.names = [data.feature_names[feature] if data.feature_names else "" for feature in ranges.features]
        self.is_present = ~np.isnan(ranges.low)
        self.minimum = np.fmin.reduce(ranges.low)
        self.maximum = np.fmax.reduce(ranges.high)
        varies = self.minimum < self.maximum
        is_constant = ((ranges.low == ranges.high) | ~self.is_present).all(axis=0)
        is_integer = (((ranges.low % 1 == 0) & (ranges.high % 1 == 0)) | ~self.is_present).all(axis=0)
        self.is_bag_level = varies & is_constant
        self.is_instance_level = varies & ~is_constant
        self.is_integer = varies & is_integer
        self.instance_integer_count = int((self.is_integer & self.is_instance_level).sum())

    def find_identifiers(self, classes: np.ndarray) -> dict[int, Finding]:
        """Find ids, counters, fold numbers and further labels. `classes` are the label codes of the bags."""
        findings = self._inspect_instance_integers()
        if self.ranges.sizes.max() > 1:
            for column in np.flatnonzero(self.is_bag_level).tolist():
                if finding := self._inspect_bag_values(column, classes):
                    findings[column] = finding
        if sum(finding is _SECOND_LABEL for finding in findings.values()) > _MANY_BINARY_FEATURES:
            return {column: finding for column, finding in findings.items() if finding is not _SECOND_LABEL}
        return findings

    def find_target_leaks(self) -> dict[int, Finding]:
        """Find features whose values, or whose pattern of missing values, determine a part of the target."""
        findings = {}
        groups = encode_groups(self.data)
        separated_classes: Counter[int] = Counter()
        for target in self.binary_targets:
            for column in self._find_separating_columns(target, groups):
                separated_classes[column] += 1 if target.is_partial else 2
                if separated_classes[column] >= 2:  # a marker of a single class is a measurement
                    findings[column] = _SEPARATOR
            findings |= self._inspect_missing_values(target)
        spread = np.fmax.reduce(self.ranges.high - self.ranges.low)
        is_nearly_constant = spread < _MAX_NOISE_FRACTION * (self.maximum - self.minimum)
        test_count = is_nearly_constant.sum() * len(self.targets)
        for column in np.flatnonzero(is_nearly_constant).tolist():
            is_demographic = bool(_DEMOGRAPHIC_PATTERN.search(self.names[column]))
            alpha = _DEMOGRAPHIC_ALPHA if is_demographic else _ALPHA / test_count
            values = self.ranges.low[:, column]
            for target in (target for target in self.targets if self.is_bag_level[column] or not target.is_binary):
                p_value = restatement.compute_restatement_p_value(values, target, groups, is_demographic)
                if p_value < alpha and restatement.may_be_marker(values, target, p_value):
                    findings[column] = _SEPARATOR
                elif p_value < alpha:
                    findings[column] = Finding(f"restates {target.description}")
                    break
        return findings

    def _find_separating_columns(self, target: TargetComponent, groups: np.ndarray) -> list[int]:
        """A feature that separates only the witnesses is what a method should find, and is not returned."""
        low, high = self.ranges.low, self.ranges.high
        is_known = ~np.isnan(target.values)
        is_positive = target.values == 1
        p_values = _compute_separation_p_values(low[is_known], high[is_known], is_positive[is_known], groups[is_known])
        for column in np.flatnonzero(~self.is_present.all(axis=0)).tolist():
            bags = is_known & self.is_present[:, column]
            bounds = (low[bags, column, None], high[bags, column, None])
            p_values[column] = _compute_separation_p_values(*bounds, is_positive[bags], groups[bags])[0]
        is_bag_level, is_instance_level = (
            mask & (p_values * mask.sum() * len(self.targets) < _STRICT_ALPHA)
            for mask in (self.is_bag_level, self.is_instance_level)
        )
        if is_instance_level.sum() >= min(_MANY_SEPARATING_FEATURES, self.is_instance_level.sum() / 2):
            is_instance_level[:] = False
        for column in np.flatnonzero(is_instance_level).tolist():
            y = np.repeat(target.values, self.ranges.sizes)
            effect_size = restatement.compute_effect_size(self._load_columns([column])[:, 0], y)
            is_instance_level[column] = not MARKER_EFFECT_SIZES[0] < effect_size < MARKER_EFFECT_SIZES[1]
        columns = np.flatnonzero(is_bag_level | is_instance_level).tolist()
        return [column for column in columns if not _DEMOGRAPHIC_PATTERN.search(self.names[column])]

    def _inspect_missing_values(self, target: TargetComponent) -> dict[int, Finding]:
        findings = {}
        columns = np.flatnonzero(self.ranges.has_missing.any(axis=0)).tolist()
        for column in columns:
            masks = (self.is_present[:, column], self.ranges.has_missing[:, column])
            pairs = list(product([*masks, *map(np.invert, masks)], [target.values == 0, target.values == 1]))
            if any(_is_confined(marked, side, len(columns) * len(self.targets)) for marked, side in pairs):
                is_exact = any(np.array_equal(*pair) for pair in pairs)
                findings[column] = Finding(f"reveals {target.description} by its missing values", None, not is_exact)
        return findings

    def _inspect_bag_values(self, column: int, classes: np.ndarray) -> Finding | None:
        bags = self.is_present[:, column]
        values = self.ranges.low[bags, column]
        name = self.names[column]
        distinct, counts = np.unique(values, return_counts=True)
        if self.is_integer[column] and has_id_suffix(name):
            return _FOLD if is_fold_name(name) else PATIENT_ID
        if is_covariate(name):
            return None
        if len(distinct) == 2:
            # An instance-level bit can be constant in every bag by chance.
            sizes = self.ranges.sizes[bags]
            frequency = np.average(values == distinct[0], weights=sizes)
            p_value = np.prod(frequency**sizes + (1 - frequency) ** sizes)
            return _SECOND_LABEL if p_value * (self.instance_integer_count + 1) < _ALPHA else None
        if not self.is_integer[column] or len(values) < 2 * MIN_BAGS:
            return None
        are_consecutive = np.ptp(distinct) + 1 == len(distinct)
        cells = format_cells(values)
        if self.data.groups is None and repeats_like_patient_ids(cells, name, classes[bags]):
            if looks_like_ids(cells, name) or (are_consecutive and len(distinct) >= _MANY_VALUES):
                return PATIENT_ID
            if len(distinct) >= _MANY_VALUES:
                return _POSSIBLE_ID
        are_even = counts.min() > 1 and np.ptp(counts) <= max(1, counts.min() / 10)
        if are_consecutive and are_even and distinct[0] in (0, 1):
            # The multinomial probability of these counts, in any order, for uniformly distributed values.
            log_orders = sum(gammaln(x.sum() + 1) - gammaln(x + 1).sum() for x in (counts, np.bincount(counts)))
            p_value = np.exp(log_orders - len(values) * np.log(len(distinct)))
            if p_value < 2 * _ALPHA:
                return _FOLD if p_value < _STRICT_ALPHA else _POSSIBLE_FOLD
        if len(distinct) >= MIN_BAGS and (np.diff(values) >= 0).all():
            return PATIENT_ID if are_consecutive else _POSSIBLE_ID
        return PATIENT_ID if are_consecutive and counts.max() == 1 else None

    def _inspect_instance_integers(self) -> dict[int, Finding]:
        """The ranges exclude nearly all columns, so that few are loaded."""
        sizes = self.ranges.sizes
        columns = np.flatnonzero(self.is_integer & ~(self.is_bag_level & (sizes.max() > 1))).tolist()
        findings = {column: _COUNTER for column in columns if has_id_suffix(self.names[column])}
        witnesses = {column: self._match_witnesses(column) for column in columns}
        candidates = [column for column in columns if witnesses[column] or self._may_be_counter(column)]
        for block in iterate_slices(len(candidates), max(_BLOCK_VALUES // int(sizes.sum()), 1)):
            matrix = self._load_columns(candidates[block])
            bag_indices = np.repeat(np.arange(len(sizes)), sizes)
            for column, values in zip(candidates[block], matrix.T, strict=True):
                known = ~np.isnan(values)
                if (finding := witnesses[column]) and len(np.unique(values[known])) == 2:
                    findings[column] = finding
                elif known.sum() >= 2 * MIN_BAGS and is_counter(values[known], bag_indices[known], MIN_BAGS):
                    findings[column] = _COUNTER
        return findings

    def _load_columns(self, columns: list[int]) -> np.ndarray:
        features = self.ranges.features[columns]
        return np.concatenate([to_dense(bag[:, features]) for bag in self.data.bags], dtype=np.float64)

    def _match_witnesses(self, column: int) -> Finding | None:
        """Test whether an extreme value occurs in the bags of one class only."""
        is_count_data = self.instance_integer_count > _MANY_INTEGER_FEATURES
        test_count = max(self.instance_integer_count, 1) * len(self.targets)
        has_maximum = self.ranges.high[:, column] == self.maximum[column]
        has_minimum = self.ranges.low[:, column] == self.minimum[column]
        for target, mask, label in product(self.binary_targets, (has_maximum, has_minimum), (1, 0)):
            is_known = ~np.isnan(target.values)
            marked, side = mask[is_known], target.values[is_known] == label
            is_match = np.array_equal(marked, side) if is_count_data else marks_positive_bags(marked, side)
            if is_match and _compute_overlap_probability(marked, side) * test_count < _ALPHA:
                return Finding("looks like a copy of the instance labels", "instance_label_column", is_count_data)
        return None

    def _may_be_counter(self, column: int) -> bool:
        """Return whether the ranges allow values that increase through the file, or number its rows or a bag's."""
        bags = ~self.ranges.has_missing[:, column]
        low = self.ranges.low[bags, column]
        high = self.ranges.high[bags, column]
        spans_all_rows = self.maximum[column] - self.minimum[column] + 1 == self.ranges.sizes.sum()
        return bool((low[1:] > high[:-1]).all() or spans_all_rows or (high - low + 1 == self.ranges.sizes[bags]).all())


def _compute_separation_p_values(low: np.ndarray, high: np.ndarray, y: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Test each feature for a threshold between all instances of nearly all positive and negative bags."""
    separates = np.zeros(low.shape[1], dtype=bool)
    positive_count, negative_count = (len(set(groups[side])) for side in (y, ~y))
    if not positive_count or not negative_count:
        return np.ones(low.shape[1])
    for upper in (y, ~y):
        lower_bound = np.quantile(low[upper], _MAX_ERROR_FRACTION, axis=0, method="lower")
        separates |= lower_bound > np.quantile(high[~upper], 1 - _MAX_ERROR_FRACTION, axis=0, method="higher")
    log_orders = _log_binomial(positive_count, int(_MAX_ERROR_FRACTION * (negative_count - 1)))
    log_orders += _log_binomial(negative_count, int(_MAX_ERROR_FRACTION * (positive_count - 1)))
    return np.where(separates, 2 * np.exp(log_orders - _log_binomial(positive_count, negative_count)), 1.0)


def _is_confined(marked: np.ndarray, side: np.ndarray, test_count: int) -> bool:
    """Return whether nearly all `marked` bags are in `side`, and significantly so among `test_count` tests."""
    is_confined = marked.sum() >= MIN_BAGS and side[marked].mean() >= 1 - _MAX_NOISE_FRACTION
    return bool(is_confined and _compute_overlap_probability(marked, side) * test_count < _STRICT_ALPHA)


def _compute_overlap_probability(marked: np.ndarray, side: np.ndarray) -> float:
    """Return the hypergeometric probability of the overlap of two masks."""
    log_ways = sum(_log_binomial(marked[bags].sum(), (~marked[bags]).sum()) for bags in (side, ~side))
    return float(np.exp(log_ways - _log_binomial(marked.sum(), (~marked).sum())))


def marks_positive_bags(marked: np.ndarray, y: np.ndarray) -> bool:
    """Return whether the `marked` bags are the positive ones, up to the error rate of real instance labels."""
    return bool(y.any() and not y.all() and marked[y].mean() >= 0.75 and marked[~y].mean() <= 0.1)


def _log_binomial(a: int, b: int) -> float:
    """Return log((a + b)! / (a! b!))."""
    return gammaln(a + b + 1) - gammaln(a + 1) - gammaln(b + 1)
