"""The result of one outer fold."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from operator import attrgetter
from typing import Any

import numpy as np

Outputs = dict[str, np.ndarray]  # `score`, `predicted`, and optionally `probability` and the INSTANCE_OUTPUTS
Columns = dict[str, np.ndarray]
INSTANCE_OUTPUTS = ("instance_score", "instance_predicted", "instance_scores")  # the last has one column per label


@dataclass
class FoldRecord:
    """The test predictions of every candidate, which is a scaling with a grid point. Both selections choose from it.

    Attributes
    ----------
    seconds, search_seconds : float
        The CPU time of the fold, and the part of it that only nested selection needs.
    candidates : list of dict
        Each candidate's `parameters`, `witness_rate`, `converged`, `warnings`, and `thresholds` if they were tuned.
    truth : dict of ndarray
        The test bags' `bag` (id), `index` and `label`; their `size` if instance outputs are stored; and
        `instance_label` if known.
    outputs : dict of ndarray
        `Outputs` with a leading axis for the candidate.
    selected : int or None
        The candidate that nested selection chooses; None if the inner folds were not run.
    instance_candidates : list of int or None
        The candidates that have a row in the `INSTANCE_OUTPUTS`; None if all do.
    """

    repeat: int
    fold: int
    n_train: int
    true_witness_rate: float | None
    seconds: float
    candidates: list[dict[str, Any]]
    truth: dict[str, np.ndarray]
    outputs: Outputs
    selected: int | None = None
    search_seconds: float = 0.0
    search_warnings: list[str] = field(default_factory=list)
    instance_candidates: list[int] | None = None
    processor: str = ""

    def select_nested(self) -> FoldRecord:
        """Reduce the record to the selected candidate, including the time and the warnings of the search."""
        assert self.selected is not None
        record = self.select_candidate(self.selected)
        metadata = record.candidates[0] | {"warnings": sorted(record.candidates[0]["warnings"] + self.search_warnings)}
        return replace(record, candidates=[metadata], seconds=self.seconds, search_seconds=self.search_seconds)

    def select_candidate(self, candidate: int) -> FoldRecord:
        """Reduce the record to one candidate, excluding the time and the warnings of the search."""
        row = candidate if self.instance_candidates is None else self.instance_candidates.index(candidate)
        outputs = {key: rows[[row if key in INSTANCE_OUTPUTS else candidate]] for key, rows in self.outputs.items()}
        return replace(
            self,
            seconds=self.seconds - self.search_seconds,
            candidates=[self.candidates[candidate]],
            outputs=outputs,
            selected=0,
            search_seconds=0.0,
            search_warnings=[],
            instance_candidates=None,
        )


def group_by_repeat(records: Iterable[FoldRecord]) -> list[list[FoldRecord]]:
    """Group records that are sorted by repeat."""
    return [list(folds) for _, folds in groupby(records, attrgetter("repeat"))]


def concatenate_truth(records: Sequence[FoldRecord], name: str) -> np.ndarray:
    return np.concatenate([record.truth[name] for record in records])


def concatenate_outputs(
    records: Sequence[FoldRecord], names: Iterable[str] = ("score", "predicted"), candidate: int = 0
) -> Outputs:
    return {name: np.concatenate([record.outputs[name][candidate] for record in records]) for name in names}
