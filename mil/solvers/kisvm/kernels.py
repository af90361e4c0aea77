"""The kernels K^d of KI-SVM, one per assignment d of key instances, and the search for the next assignment.

The examples are the positive bags followed by the negative instances. For multipliers `a`, w_d = sum_B a_B phi(key of
B) - sum_n a_n phi(x_n). Assignment 0 is the uniform d, whose keys are the bag means.
"""

import numpy as np
from numba import njit

from mil.bags import Bags
from mil.solvers.kernel.dual import add_to_scores
from mil.solvers.kernel.rows import RowCache


class KeyKernels:
    """The current assignments, on a row cache that stores the kernel minus `shift`.

    `bags` are the positive bags. Their instances have the kernel columns `columns` and the kernel diagonal `diagonal`,
    and their summed rows are `bag_rows`. An assignment has one index into `columns` per bag.
    """

    def __init__(
        self,
        rows: RowCache,
        shift: float,
        bags: Bags,
        columns: np.ndarray,
        diagonal: np.ndarray,
        bag_rows: np.ndarray,
        negatives: np.ndarray,
    ) -> None:
        self.rows, self.shift, self.bags = rows, shift, bags
        self.columns, self.diagonal, self.negatives = columns, diagonal, negatives
        self.p = len(bags)
        self._spans = find_spans(np.unique(columns))
        self.keys: list[np.ndarray] = []
        self._sources = [(bag_rows, 1 / bags.sizes)]  # per assignment: the rows of its keys, and their factors
        means = np.empty((self.p, self.p))
        for batch, slots in self.rows.fetch_batches(bag_rows):
            means[batch] = bags.sum(rows.values[np.ix_(slots, columns)].T.astype(float)).T
        self.key_blocks = [means / np.outer(bags.sizes, bags.sizes)]

    def add(self, keys: np.ndarray) -> None:
        ids, ones, block = self.columns[keys], np.ones(self.p), np.zeros((self.p, self.p))
        self._add_kernel_block(block, ids, ones, ids)
        self.keys.append(keys)
        self._sources.append((ids, ones))
        self.key_blocks.append(block)

    def get_mixed_block(self, mu: np.ndarray, selected: np.ndarray, leading: np.ndarray) -> np.ndarray:
        """Return sum_d mu_d K^d between the selected examples, multiplied by their labels.

        The rows are the selected bags, followed by the selected negative instances at the indices `leading`.
        """
        bags, negatives = np.flatnonzero(selected[: self.p]), self.negatives[selected[self.p :]]
        k, Q = len(bags), np.zeros((len(bags) + len(leading), selected.sum()))
        Q[:k, :k] = np.tensordot(mu, self.key_blocks, 1)[np.ix_(bags, bags)] + self.shift
        Q[:k, k:], Q[k:, k:] = -self.shift, self.shift
        for t in np.flatnonzero(mu):
            ids, factor = self._sources[t]
            self._add_kernel_block(Q[:k, k:], ids[bags], -mu[t] * factor[bags], negatives)
        Q[k:, :k] = Q[:k, k + leading].T
        self._add_kernel_block(Q[k:, k:], negatives[leading], np.ones(len(leading)), negatives)
        return Q

    def evaluate_all(self, a: np.ndarray) -> np.ndarray:
        """Return w_d.phi for each assignment d and each kernel column."""
        common = self._compute_common_terms(a)
        return np.array([self._add_rows(common, ids, a[: self.p] * factor) for ids, factor in self._sources])

    def evaluate_mixture(self, mu: np.ndarray, a: np.ndarray) -> np.ndarray:
        """Return the mixture of `evaluate_all` with the weights `mu`."""
        f = self._compute_common_terms(a)
        for weight, (ids, factor) in zip(mu, self._sources, strict=True):
            f = self._add_rows(f, ids, weight * a[: self.p] * factor)
        return f

    def compute_margins(self, functions: np.ndarray) -> np.ndarray:
        """Return each example's margin under each w_d. The product of a row with `a` is |w_d|^2."""
        key_scores = [self.bags.sum(functions[0, self.columns]) / self.bags.sizes]
        key_scores += [f[self.columns[keys]] for f, keys in zip(functions[1:], self.keys, strict=True)]
        return np.hstack((key_scores, -functions[:, self.negatives]))

    def compute_key_shares(self, mu: np.ndarray) -> np.ndarray:
        """Return the mixture sum_d mu_d d: one weight per instance of the positive bags."""
        fractions = self.bags.repeat_per_instance(mu[0] / self.bags.sizes)
        for weight, keys in zip(mu[1:], self.keys, strict=True):
            fractions[keys] += weight
        return fractions

    def find_most_violated(self, a: np.ndarray, squared_norms: np.ndarray) -> tuple[np.ndarray, float]:
        """Search for the keys that maximise |w_d|^2, and return them with that value.

        `squared_norms` is |w_d|^2 for the current assignments. The starting points are these assignments and the
        top-scoring instances under each w_d. The best one is improved until no single change of a key increases it.
        """
        weight, offsets = a[: self.p], self.bags.offsets
        # |w_d|^2 = constant + weight.(f + linear_term)[keys], where f combines the keys' rows.
        common = self._combine_rows(self.negatives, -a[self.p :]) + self.shift * (weight.sum() - a[self.p :].sum())
        linear_term = 2 * common - self.shift * weight.sum()
        by_assignment = [self._combine_rows(ids, weight * factor) for ids, factor in self._sources]
        constant = squared_norms[0] - weight @ (self.bags.sum(by_assignment[0] + linear_term) / self.bags.sizes)

        def evaluate_keys(keys: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
            f = self._combine_rows(self.columns[keys], weight)
            return constant + weight @ (f[keys] + linear_term[keys]), keys, f

        starts = [evaluate_keys(_argmax_per_bag(f + common, offsets)) for f in by_assignment]
        starts += zip(squared_norms[1:], self.keys, by_assignment[1:], strict=True)
        value, keys, f = max(starts, key=lambda start: start[0])
        while True:
            similarities = self._get_key_similarities(keys)
            best, gain = _find_best_changes(f + common, similarities, self.diagonal, weight, keys, offsets)
            improving = np.argsort(-gain, kind="stable")[: np.count_nonzero(gain > 1e-9 * abs(value))]
            # Changing many keys at once is faster, but only a single change is guaranteed to improve.
            while len(improving):
                new_keys = keys.copy()
                new_keys[improving] = best[improving]
                if (trial := evaluate_keys(new_keys))[0] > value:
                    value, keys, f = trial
                    break
                improving = improving[: len(improving) // 2]
            else:
                return keys, float(value)

    def get_bag_block(self, t: int, columns: np.ndarray) -> np.ndarray:
        """Return the kernel between the keys of assignment `t` and `columns`."""
        block = np.full((self.p, len(columns)), self.shift)
        self._add_kernel_block(block, *self._sources[t], columns)
        return block

    def get_instance_block(self, ids: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Return the kernel between the instances `ids` and `columns`."""
        block = np.full((len(ids), len(columns)), self.shift)
        self._add_kernel_block(block, ids, np.ones(len(ids)), columns)
        return block

    def _combine_rows(self, ids: np.ndarray, coef: np.ndarray) -> np.ndarray:
        """Return coef @ K[ids] at the instances of the positive bags."""
        f = np.zeros(self.rows.values.shape[1])
        for batch, slots in self.rows.fetch_batches(ids):
            _add_spans(f, self.rows.values, slots, coef[batch], self._spans)
        return f[self.columns]

    def _get_key_similarities(self, keys: np.ndarray) -> np.ndarray:
        values, offsets = np.empty(len(self.columns)), self.bags.offsets
        for batch, slots in self.rows.fetch_batches(self.columns[keys]):
            span = slice(offsets[batch.start], offsets[batch.stop])
            values[span] = self.rows.values[np.repeat(slots, self.bags.sizes[batch]), self.columns[span]]
        return values + self.shift

    def _compute_common_terms(self, a: np.ndarray) -> np.ndarray:
        """Return the terms common to all assignments: those of the negative instances, and the shift."""
        constant = self.shift * (a[: self.p].sum() - a[self.p :].sum())
        return self._add_rows(np.full(self.rows.values.shape[1], constant), self.negatives, -a[self.p :])

    def _add_rows(self, f: np.ndarray, ids: np.ndarray, coef: np.ndarray) -> np.ndarray:
        f = f.copy()
        add_to_scores(self.rows, f, ids[coef != 0], coef[coef != 0])
        return f

    def _add_kernel_block(self, out: np.ndarray, ids: np.ndarray, factor: np.ndarray, columns: np.ndarray) -> None:
        for batch, slots in self.rows.fetch_batches(ids):
            _add_block(out[batch], self.rows.values, slots, factor[batch], columns)


@njit(cache=True)
def _add_block(out: np.ndarray, values: np.ndarray, slots: np.ndarray, factor: np.ndarray, columns: np.ndarray) -> None:
    for i in range(len(slots)):
        row, target, scale = values[slots[i]], out[i], factor[i]
        for j in range(len(columns)):
            target[j] += scale * row[columns[j]]


def find_spans(columns: np.ndarray) -> np.ndarray:
    """Return ranges (start, stop) that cover the sorted `columns`. Short gaps are faster to read than to skip."""
    breaks = np.flatnonzero(np.diff(columns) > 64)
    return np.column_stack((columns[np.append(0, breaks + 1)], columns[np.append(breaks, -1)] + 1))


@njit(cache=True, fastmath={"contract"})
def _add_spans(total: np.ndarray, values: np.ndarray, slots: np.ndarray, coef: np.ndarray, spans: np.ndarray) -> None:
    for k in range(len(slots)):
        scale = coef[k]
        if scale != 0:
            for s in range(len(spans)):
                row, out = values[slots[k], spans[s, 0] : spans[s, 1]], total[spans[s, 0] : spans[s, 1]]
                for j in range(len(out)):
                    out[j] += scale * row[j]


@njit(cache=True)
def _argmax_per_bag(values: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Return the index of the first maximum in each bag."""
    indices = offsets[:-1].copy()
    for b in range(len(indices)):
        for i in range(offsets[b], offsets[b + 1]):
            if values[i] > values[indices[b]]:
                indices[b] = i
    return indices


@njit(cache=True)
def _find_best_changes(
    f: np.ndarray,
    similarities: np.ndarray,
    diagonal: np.ndarray,
    weight: np.ndarray,
    keys: np.ndarray,
    offsets: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return each bag's best key with the other keys fixed, and the resulting increase of |w_d|^2."""
    objective = np.empty(len(f))
    for b in range(len(keys)):
        for i in range(offsets[b], offsets[b + 1]):
            objective[i] = weight[b] * (2 * (f[i] - weight[b] * similarities[i]) + weight[b] * diagonal[i])
    best = _argmax_per_bag(objective, offsets)
    return best, objective[best] - objective[keys]
