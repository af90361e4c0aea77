"""Import of another program's prediction table on milbench's folds, as a stored run."""

import hashlib
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.stats import spearmanr

import mil
from mil.data.dataset import Dataset
from mil.data.source import Source
from mil.evaluation.prediction_file import PredictionFile
from mil.evaluation.protocol import Protocol
from mil.evaluation.record import FoldRecord, Outputs
from mil.evaluation.results.store import write_run
from mil.evaluation.results.tables import build_tables
from mil.evaluation.runner import Result, Run, build_summary
from mil.evaluation.targets import Target
from mil.evaluation.targets.base import take_outputs
from mil.utils.files import escape_csv_formula
from mil.utils.formatting import format_values
from mil.utils.labels import normalize_label

_SETTINGS_ADVICE = "Give task=import the data set, seed and cv settings that task=folds had."
_MIN_CORRELATION_ROWS = 5
_MIN_CORRELATION = 0.5  # a monotonic function of the score has 1, and a separate probability head nearly 1
_PROBABILITY_WARNING = (
    "The probability does not rise with the score. Both must be high for the positive class: check that it is not "
    "the probability of the negative class, or of the predicted class."
)


@dataclass(frozen=True)
class OuterFold:
    """One fold, with the indices `test` and the ids `bags` of its test bags."""

    data: Dataset
    repeat: int
    number: int
    n_train: int
    test: np.ndarray
    bags: list[str]


def list_outer_folds(datasets: Sequence[Dataset], protocol: Protocol) -> list[OuterFold]:
    """List the folds that all methods share. `datasets` has one data set, or one per repeat."""
    folds = []
    for repeat in range(protocol.repeats):
        data = datasets[repeat % len(datasets)]
        for number, (train, test) in Target.from_dataset(data).make_outer_splits(protocol, repeat).items():
            folds.append(OuterFold(data, repeat, number, len(train), test, [str(data.bag_ids[k]) for k in test]))
    return folds


def import_run(run: Run, path: Path, results_dir: Path) -> Result:
    """Verify that the table at `path` predicts exactly the run's test bags, and store it as the run's result."""
    target = Target.from_dataset(run.data)
    source = Source(str(path))
    datasets = run.samples()
    folds = list_outer_folds(datasets, run.protocol)
    file = PredictionFile(path, source)
    predictions = target.read_predictions(file, run.data)
    indices = _match_rows(folds, file.read_keys(), source)
    table_warnings = _check_probabilities(predictions)
    records = []
    for fold in folds:
        rows = take_outputs(predictions, np.array([indices[fold.repeat, bag] for bag in fold.bags]))
        outputs = {name: values[None] for name, values in rows.items()}
        messages = _check_probabilities(rows) if len(fold.bags) >= _MIN_CORRELATION_ROWS else table_warnings
        fit: dict = {"parameters": {}, "witness_rate": None, "converged": None, "warnings": messages}
        truth = {"bag": np.array(fold.bags), "label": fold.data.y[fold.test], "index": fold.test}
        records.append(FoldRecord(fold.repeat, fold.number, fold.n_train, None, math.nan, [fit], truth, outputs, 0))
    summary = build_summary(run, datasets, records) | {
        "imported": True,
        "data_notes": [*run.data.notes, *source.notes],
        "converged": None,
        "cpu_seconds": None,
        "source_checksum": hashlib.sha256(path.read_bytes()).hexdigest(),
        "versions": {"milbench": mil.__version__},
    }
    directory = run.folder(results_dir)
    return Result(directory, write_run(directory, summary, build_tables(records, target)), len(records))


def _check_probabilities(outputs: Outputs) -> list[str]:
    """Return a warning to store if the probabilities do not increase with the scores."""
    if "probability" not in outputs or not np.ptp(outputs["score"]):
        return []
    scores, probabilities = outputs["score"], outputs["probability"]
    # Probabilities that are rounded to 0 or 1 can be monotonic and still have a low correlation.
    if (np.diff(probabilities[np.lexsort((probabilities, scores))]) >= 0).all():
        return []
    return [_PROBABILITY_WARNING] if spearmanr(scores, probabilities).statistic < _MIN_CORRELATION else []


def _match_rows(
    folds: Sequence[OuterFold], rows: Sequence[tuple[int, int, int, str]], source: Source
) -> dict[tuple[int, str], int]:
    """Return the row index of each (repeat, bag id), and reject any difference from `folds`."""
    expected = {(fold.repeat, bag): fold.number for fold in folds for bag in fold.bags}
    ids = _map_id_variants({str(bag) for fold in folds if fold.number == folds[0].number for bag in fold.data.bag_ids})
    repeats = folds[-1].repeat + 1
    lines: dict[tuple[int, str], int] = {}
    for line, repeat, number, text in rows:
        if (bag := ids.get(text) or ids.get(_normalize_bag_id(text))) is None:
            examples = format_values(folds[0].bags, 3)
            raise source.make_error(f"{folds[0].data.name} has no bag {text!r}. Its ids are like {examples}.", line)
        if repeat >= repeats:
            raise source.make_error(
                f"there is no repeat {repeat}: they are 0 to {repeats - 1}. {_SETTINGS_ADVICE}", line
            )
        if first_line := lines.get((repeat, bag)):
            raise source.make_error(f"bag {text!r} is in repeat {repeat} again, after line {first_line}.", line)
        if (expected_number := expected.get((repeat, bag))) != number:
            expected_fold = "no fold" if expected_number is None else f"fold {expected_number}"
            raise source.make_error(
                f"in repeat {repeat}, bag {text!r} is tested in {expected_fold}, not in fold {number}: these are not "
                f"milbench's folds. {_SETTINGS_ADVICE}",
                line,
            )
        lines[repeat, bag] = line
    if missing := [(repeat, number, bag) for (repeat, bag), number in expected.items() if (repeat, bag) not in lines]:
        repeat, number, bag = missing[0]
        others = f", nor for {len(missing) - 1:,} more test bags" if len(missing) > 1 else ""
        ends_early = all(present < repeat for present, _ in lines)
        advice = f" If you meant to stop after repeat {repeat - 1}, set cv.repeats={repeat}." if ends_early else ""
        raise source.make_error(f"has no row for repeat {repeat}, fold {number}, bag {bag!r}{others}.{advice}")
    return {key: index for index, key in enumerate(lines)}


def _map_id_variants(ids: set[str]) -> dict[str, str]:
    """Map each unambiguous variant to its id. Other programs turn 007 into 7 or 7.0, and keep formula escapes."""
    by_variant = defaultdict(list)
    for bag in ids:
        by_variant[_normalize_bag_id(bag)].append(bag)
    unambiguous = {variant: bags[0] for variant, bags in by_variant.items() if len(bags) == 1}
    return unambiguous | {str(escape_csv_formula(bag)): bag for bag in ids} | {bag: bag for bag in ids}


def _normalize_bag_id(text: str) -> str:
    normalized = normalize_label(text)
    return (normalized.lstrip("0") or "0") if normalized.isdecimal() else normalized
