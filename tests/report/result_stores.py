"""Synthetic result stores, with arbitrary values."""

import csv
import json
import zlib
from itertools import cycle

import numpy as np

from mil.data import catalogue
from mil.evaluation.results import store
from mil.migrations.results import migrate_summary
from mil.report.build import build_sections
from mil.report.results.options import ReportOptions
from mil.utils.checksums import hash_text


def store_run(root, dataset, method, accuracy=0.8, selection="nested", repeats=10, config=None, **summary):
    """Store a run of format 1 whose folds scatter around `accuracy`, or are exactly the rows of an array."""
    config = {"dataset.name": dataset, "method.C": 1, "cv.repeats": repeats, "cv.folds": 10, "seed": 0} | (config or {})
    code = zlib.crc32(repr((dataset, method, selection, config, summary)).encode())
    folds = np.asarray(accuracy, dtype=float)
    if folds.ndim == 0:
        noise = np.random.default_rng(code).normal(0, 0.03, (repeats, 10))
        folds = accuracy + noise - noise.mean()
    folds = folds.clip(0, 1)
    by_repeat = folds.mean(axis=1)
    nested = {}
    for key, value in config.items():
        group, _, name = key.rpartition(".")
        (nested.setdefault(group, {}) if group else nested)[name] = value
    record = {
        "format_version": 1,
        "dataset": dataset,
        "method": method,
        "selection": selection,
        "oracle": method == "best_threshold",
        "protocol": "draws" if dataset.startswith(("synthetic/", "sival/")) else "cv",
        "repeats": len(folds),
        "folds": folds.shape[1],
        "per_repeat": {},
        "converged": True,
        "warnings": {},
        "config": nested | {"selection": selection},
        "command": f"milbench dataset={dataset} method={method} selection={selection}",
        "data_checksum": catalogue.load_catalogue()["checksums"].get(dataset, f"{zlib.crc32(dataset.encode()):08x}"),
        "source_checksum": "0" * 8,
        "true_witness_rate_mean": 0.4,
    }
    metrics = dict.fromkeys(["accuracy", "balanced_accuracy", "auc", "instance_ap"], by_repeat)
    for name, values in (metrics | {"instance_error": 1 - by_repeat, "witness_rate": by_repeat / 2}).items():
        record[f"{name}_mean"] = values.mean()
        record[f"{name}_std"] = values.std(ddof=1) if len(values) > 1 else None
        record["per_repeat"][name] = values.tolist()
    directory = root / f"{code:08x}"
    directory.mkdir(parents=True)
    (directory / "summary.json").write_text(json.dumps(record | summary))
    rows = [f"{r},{f},90,10,{value}" for (r, f), value in np.ndenumerate(folds)]
    (directory / "folds.csv").write_text("\n".join(["repeat,fold,n_train,n_test,accuracy", *rows, ""]))
    return directory


def upgrade_run(directory, **changes):
    """Convert a synthetic run to the current format, with these changes to its summary."""
    summary = migrate_summary(json.loads((directory / "summary.json").read_text()))
    files = {path.name: hash_text(path.read_text()) for path in directory.glob("*.csv")}
    store.write_summary(directory, summary | changes | {"files": files})
    return directory


def store_failure(root, dataset, method, error="MemoryError"):
    directory = root / f"failed-{zlib.crc32(repr((dataset, method)).encode()):08x}"
    directory.mkdir(parents=True)
    record = {"format_version": 1, "dataset": dataset, "method": method, "selection": "nested"}
    (directory / "failure.json").write_text(json.dumps(record | {"error": error, "command": "milbench again"}))
    return directory


def store_predictions(directory, probabilities, labels):
    """Store one prediction per test bag, cycling through these values."""
    test_bags = [(row["repeat"], row["fold"], bag) for row in read_csv(directory / "folds.csv") for bag in range(10)]
    values = zip(test_bags, cycle(probabilities), cycle(labels))
    rows = [f"{r},{f},{f}{bag},{label},{round(p)},{p}\n" for (r, f, bag), p, label in values]
    (directory / "predictions.csv").write_text("".join(["repeat,fold,bag,label,predicted,probability\n", *rows]))
    return directory


def build_named_sections(root, **options):
    return {section.name: section for section in build_sections(root, ReportOptions(**options))[0]}


def get_rows(table):
    """Map each row's labels to the text of its other cells, with a leading star for bold."""
    texts = [["*" * cell.bold + cell.text for cell in row] for row in table.rows]
    return {tuple(row[: table.label_count]): row[table.label_count :] for row in texts}


def get_row_labels(table):
    return [row[0].text for row in table.rows]


def make_constant_scores(value, repeats=10):
    return np.full((repeats, 10), value)


def store_illustrations(root):
    rng = np.random.default_rng(0)
    points, axis = rng.uniform(-3, 3, (150, 2)), np.linspace(-3, 3, 60)
    distance = np.abs(points[:, 0] - points[:, 1])
    positive = distance < 1
    plane = np.abs(axis[None] - axis[:, None])
    seconds = np.geomspace(1e-3, 1, 20)
    record = {
        "format_version": 1,
        "command": "python make_illustrations.py",
        "sample": {
            "points": points.tolist(),
            "bag_label": (positive | (np.arange(150) % 3 == 0)).tolist(),
            "instance_label": positive.tolist(),
            "ratio": np.exp(-distance).tolist(),
            "is_top": (distance < 0.3).tolist(),
            "threshold": 0.4,
        },
        "grid": {"axis": axis.tolist(), "truth": (plane < 1).tolist(), "ratio": np.exp(-plane).tolist()},
        "convergence": [
            {
                "dataset": "musk1",
                "C": 100,
                "optimum": 20,
                "smo": np.c_[seconds / 50, 20 + 1 / seconds].tolist(),
                "alternation": np.c_[seconds, 24 + 0.1 / seconds].tolist(),
            }
        ],
    }
    (root / "illustrations.json").write_text(json.dumps(record))


def read_csv(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))
