"""Running a task in this process, on small files."""

import csv
from importlib import import_module
from pathlib import Path

import yaml

from mil.api.job import Job
from mil.utils.files import get_resource_path
from tests.samples import planted

SVRSVM = {"name": "svrsvm", "_target_": "mil.SVRSVM", "C": 3}
FEATURES = ["a", "b", "c", "d"]


def run_task(task, path=None, method=SVRSVM, dataset=None, **settings):
    config = yaml.safe_load((get_resource_path("conf") / "config.yaml").read_text())
    source = {"name": "file", "path": path and str(path)} if path else {}
    config |= {"task": {"name": task}, "dataset": source | (dataset or {}), "method": method, "n_jobs": 1}
    import_module(f"mil.cli.tasks.{task}").run(Job(config | settings, "milbench"))


def table(seed=0, labels=("inactive", "active"), n_bags=20):
    """One dict an instance. Odd bags have the second label."""
    bags, y, _ = planted(seed, n_bags)
    return [
        {"bag": f"{k:03}", "label": labels[y[k]], **dict(zip(FEATURES, 100 * row + 7, strict=True))}
        for k, bag in enumerate(bags)
        for row in bag
    ]


def write(path, rows, columns=None, header=True):
    with open(path, "w", newline="") as file:
        writer = csv.DictWriter(file, columns or list(rows[0]), extrasaction="ignore")
        if header:
            writer.writeheader()
        writer.writerows(rows)
    return Path(path)


def read(path):
    with open(path, newline="") as file:
        return list(csv.DictReader(file))
