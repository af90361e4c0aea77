"""Write the model files, results and public names of a release, on generated bags.

Run it once per released format, with PyTorch installed and that release's checkout first on the path:

    PYTHONPATH=/path/to/release python tests/released/write_fixtures.py tests/released/format3
"""

import ast
import inspect
import json
import pkgutil
import re
import shutil
import subprocess
import sys
import warnings
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pandas as pd
import yaml
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import mil

RELEASE_ROOT = Path(mil.__file__).parents[1]
PREDICTION_METHODS = ("decision_function", "predict", "predict_proba", "instance_scores", "predict_instances")
SEARCH_TYPES = [
    "scipy.sparse._csr.csr_array",
    "sklearn.metrics._scorer._PassthroughScorer",
    "sklearn.model_selection._split.StratifiedKFold",
]
LIBRARIES = ("numpy", "scipy", "scikit-learn", "skops", "pandas", "numba", "torch")
# `read` options that select each target of targets.csv.
TARGET_OPTIONS = {
    "binary": {"label_column": "label"},
    "multiclass": {"label_column": "grade"},
    "multilabel": {"label_column": ["TP53", "KRAS"]},
    "continuous": {"label_column": "potency", "outcome": "continuous"},
    "survival": {"time_column": "months", "event_column": "died"},
}
TARGET_COLUMNS = ("label", "grade", "TP53", "KRAS", "potency", "months", "died")
SMALL_NETWORK = {"module_options": {"width": 16}, "max_epochs": 3, "learning_rate": 0.01}
STUDY = (
    "dataset=file dataset.path=study.csv dataset.bag_column=slide dataset.label_column=diagnosis "
    "dataset.group_column=patient dataset.coordinate_columns=[x,y]"
)


def make_bags(seed, bag_count):
    rng, y = np.random.default_rng(seed), np.arange(bag_count) % 2
    bags = [rng.normal(size=(rng.integers(2, 5), 3)).round(2) for _ in y]
    for bag, label in zip(bags, y, strict=True):
        bag[0, :2] += 3 * label
    return bags, y


def make_large_bags(seed, bag_count):
    """Generate bags that are long enough for `route="linear"` to subsample them."""
    rng = np.random.default_rng(seed)
    y = np.arange(bag_count) % 2
    bags = [rng.normal(size=(300, 3)).astype(np.float32) for _ in y]
    for bag, label in zip(bags, y, strict=True):
        bag[:15, :2] += 4 * label
    return bags, y


def compute_predictions(model, bags):
    """Return the flattened output of each prediction method that `model` has."""
    outputs = {name: getattr(model, name)(bags) for name in PREDICTION_METHODS if hasattr(model, name)}
    return {name: np.concatenate([np.ravel(row) for row in values]).tolist() for name, values in outputs.items()}


def get_target_options(kind):
    options = TARGET_OPTIONS[kind]
    used = np.hstack(list(options.values()))
    return options | {"ignore_columns": [column for column in TARGET_COLUMNS if column not in used]}


def format_overrides(kind):
    values = {
        key: json.dumps(value, separators=",:").replace('"', "") for key, value in get_target_options(kind).items()
    }
    return f"dataset=file dataset.path={kind}.csv " + " ".join(f"dataset.{key}={text}" for key, text in values.items())


def write_tables(directory):
    """Write the input tables: binary labels, missing values, a grouped study, and one table per target."""
    for name, (bags, y) in {"train.csv": make_bags(0, 16), "new.csv": make_bags(1, 6)}.items():
        rows = [(f"m{k}", ("inactive", "active")[y[k]], *row) for k, bag in enumerate(bags) for row in bag]
        table = pd.DataFrame(rows, columns=["bag", "label", "length", "charge", "twist"])
        table.to_csv(directory / name, index=False)
    table = pd.read_csv(directory / "train.csv")
    table.loc[2::7, "twist"] = np.nan
    table.to_csv(directory / "gaps.csv", index=False)

    rng, rows = np.random.default_rng(2), []
    for slide in range(36):
        patient = slide // 2
        diagnosis = patient % 3
        part = "train" if patient < 9 else "validation" if patient < 12 else "test"
        bag = rng.normal(size=(4, 3))
        bag[0, diagnosis] += 4 * bool(diagnosis)
        metadata = (f"s{slide}", f"p{patient}", ("normal", "ductal", "lobular")[diagnosis], part)
        rows += [(*metadata, *divmod(index, 2), *row) for index, row in enumerate(bag.round(2))]
    columns = ["slide", "patient", "diagnosis", "split", "x", "y", "length", "charge", "twist"]
    pd.DataFrame(rows, columns=columns).to_csv(directory / "study.csv", index=False)

    rows = []
    for index in range(48):
        tp53, kras = index % 2, index // 2 % 2
        bag = rng.normal(size=(4, 3))
        bag[0, 0] += 3 * tp53
        bag[1, 1] += 3 * kras
        potency = round(bag[:, 0].max() + rng.normal(), 2)
        months = round(rng.exponential(60 * np.exp(-bag[:, 0].max() / 2)) + 0.1, 1)
        grade = ("low", "medium", "high")[tp53 * (1 + kras)]
        targets = (("inactive", "active")[tp53], grade, tp53, kras, potency, months, int(rng.random() < 0.75))
        rows += [(f"b{index}", *targets, *row) for row in bag.round(2)]
    table = pd.DataFrame(rows, columns=["bag", *TARGET_COLUMNS, "length", "charge", "twist"])
    for kind in TARGET_OPTIONS:
        table.to_csv(directory / f"{kind}.csv", index=False)


def fit_models(directory):
    """Yield a name and a fitted model for each estimator class, and for each target of the main methods."""
    bags, y = make_bags(0, 16)
    exported = [getattr(mil, name) for name in mil.__all__]
    for cls in exported:
        if isinstance(cls, type) and getattr(cls, "__abstractmethods__", True) == frozenset():
            if cls in (mil.OneVsRest, mil.BinaryRelevance, mil.CalibratedClassifier) or "Neural" in cls.__name__:
                continue
            if is_classifier(cls()):
                yield cls.__name__, make_pipeline(mil.BagScaler(), cls()).fit(bags, y)
    yield "CalibratedClassifier", mil.CalibratedClassifier(mil.MIKernelSVM()).fit(bags, y)
    yield "words", mil.SVRSVMPlus().fit(bags, np.where(y, "active", "inactive"))
    yield "sparse", make_pipeline(mil.BagScaler(), mil.SVRSVM()).fit([sparse.csr_array(bag) for bag in bags], y)
    yield "nystroem", mil.SVRSVM(solver="nystroem", n_components=10).fit(bags, y)
    yield "linear_route", mil.SVRSVMPlus(route="linear").fit(*make_large_bags(0, 16))
    yield "linear_ensemble", mil.BagEnsemble(route="linear").fit(*make_large_bags(0, 16))
    yield "transformer", make_pipeline(mil.InstanceTransformer(PCA(2)), mil.SVRSVM()).fit(bags, y)
    yield "random_forest", mil.PooledClassifier(RandomForestClassifier(5)).fit(bags, y)
    yield "GridSearchCV", GridSearchCV(mil.SVRSVM(), {"C": [1, 10]}, cv=2).fit(bags, y)
    yield "searched_ensemble", GridSearchCV(mil.BagEnsemble(), {"cv": [2]}, cv=2).fit(bags, y)
    for module in ("clam", "dsmil", "dtfd", "transmil"):
        yield f"torch-{module}", mil.NeuralMIL(module, **SMALL_NETWORK).fit(bags, y)

    for kind in TARGET_OPTIONS:
        data = mil.data.read(directory / f"{kind}.csv", **get_target_options(kind))
        methods = ["auto", "pooled_trees", "pooled", "softpool", "linear_probe"]
        methods += {"binary": ["sil_trees"], "multiclass": ["svrsvm"], "multilabel": ["svrsvm"]}.get(kind, [])
        for method in methods:
            yield f"{kind}-{method}", mil.fit(data, method)
        yield f"torch-{kind}-abmil", mil.fit(data, mil.NeuralMIL("abmil", **SMALL_NETWORK))


def write_models(directory):
    new_bags, _ = make_bags(1, 6)
    (directory / "models").mkdir()
    expected = {"bags": [bag.tolist() for bag in new_bags]}
    for name, model in fit_models(directory):
        path = directory / "models" / f"{name}.mil"
        mil.save_model(model, path)
        expected[name] = compute_predictions(mil.load_model(path, SEARCH_TYPES), new_bags)
    write_json(directory / "models.json", expected)


def run_command(directory, arguments):
    command = [sys.executable, RELEASE_ROOT / "run.py", *arguments.split(), "n_jobs=1"]
    subprocess.run(command, cwd=directory, check=True)


def write_runs(directory):
    one_repeat = "cv.repeats=1 cv.folds=3 results_dir=results"
    commands = [
        "task=fit dataset=file dataset.path=train.csv model=fit.mil",
        "task=predict dataset=file dataset.path=new.csv model=fit.mil output=predicted.csv",
        f"task=fit {STUDY} dataset.ignore_columns=[split] method=svrsvm_plus model=classes.mil",
        "task=predict dataset=file dataset.path=study.csv model=classes.mil output=classes.csv heatmaps=0",
        "task=fit dataset=file dataset.path=gaps.csv dataset.impute=median method=mikernel model=imputed.mil",
        "task=predict dataset=file dataset.path=gaps.csv model=imputed.mil output=imputed.csv",
        "-m dataset=file dataset.path=train.csv method=svrsvm,mikernel selection=nested,best_of_grid "
        "cv.repeats=2 cv.folds=2 results_dir=results",
        "task=folds dataset=file dataset.path=train.csv cv.repeats=2 cv.folds=2 output=folds.csv",
        "-m dataset=synthetic dataset.n_bags=40 method=svrsvm,best_threshold cv.repeats=2 results_dir=results",
        f"-m {STUDY} dataset.split_column=split dataset.positive_label=ductal method=svrsvm,auto results_dir=results",
        f"{format_overrides('binary')} method=abmil +method.max_epochs=3 {one_repeat}",
    ]
    for kind in TARGET_OPTIONS:
        commands += [
            f"-m {format_overrides(kind)} method=softpool,pooled {one_repeat}",
            f"task=fit {format_overrides(kind)} method=softpool model={kind}.mil",
            f"task=predict dataset=file dataset.path={kind}.csv model={kind}.mil output={kind}_predicted.csv",
        ]
    for arguments in commands:
        run_command(directory, arguments)

    folds = pd.read_csv(directory / "folds.csv")[["repeat", "fold", "bag"]]
    folds["score"] = folds["bag"].map(pd.read_csv(directory / "train.csv").groupby("bag")["length"].max() - 1.5)
    folds["predicted"] = np.where(folds["score"] > 0, "active", "inactive")
    folds.to_csv(directory / "external.csv", index=False)
    source = "dataset=file dataset.path=train.csv cv.repeats=2 cv.folds=2"
    run_command(directory, f"task=import {source} predictions=external.csv results_dir=results")
    run_command(directory, "task=report results_dir=results output=tables")

    for image in directory.rglob("*.png"):
        image.unlink()
    for name in (".folds", ".sweeps"):
        shutil.rmtree(directory / "results" / name)
    for path in (directory / "tables").iterdir():
        if path.suffix != ".csv":
            path.unlink()


def write_names(directory):
    """Write the documented names with their parameters, and the keys of each config."""
    signatures = {name: get_signatures(pkgutil.resolve_name(name)) for name in sorted(find_documented_names())}
    keys = {}
    for path in sorted((RELEASE_ROOT / "conf").glob("*/*.yaml")):
        if path.parent.name in ("dataset", "method", "task", "experiment"):
            keys[f"{path.parent.name}={path.stem}"] = list(yaml.safe_load(path.read_text()))
    write_json(directory / "names.json", signatures)
    write_json(directory / "keys.json", keys)


def find_documented_names():
    """Return the names in the API reference, and those that the manual imports."""
    names = {"mil.persistence.model.Model", "mil.report.witnesses.maps.HeatMap"}
    for package in ("mil", "mil.data", "mil.evaluation"):
        names |= {f"{package}.{name}" for name in import_module(package).__all__}
    for module in ("mil.theory", "mil.data.synthetic"):
        members = inspect.getmembers(import_module(module), callable)
        names |= {f"{module}.{name}" for name, value in members if value.__module__ == module and name[0] != "_"}
    for page in (RELEASE_ROOT / "docs").glob("*.md"):
        for module, imported in re.findall(r"from (mil[\w.]*) import ([\w, ]+)", page.read_text()):
            names |= {f"{module}.{name.strip()}" for name in imported.split(",")}
    return names


def get_signatures(value):
    """Return the parameters of a function or class, and of each member that the API reference shows."""
    if inspect.isclass(value) and value.__module__.startswith("mil.solvers"):
        return {}  # not in the reference; the doctests of docs/internals.md cover its documented calls
    signatures = {"": get_parameters(value)}
    for owner in getattr(value, "__mro__", ()):
        if owner.__module__.startswith("mil."):
            (definition,) = ast.parse(inspect.getsource(owner)).body
            documented = [
                node.name for node in definition.body if isinstance(node, ast.FunctionDef) and ast.get_docstring(node)
            ]
            signatures |= {name: get_parameters(getattr(value, name)) for name in documented if name[0] != "_"}
    return signatures


def get_parameters(value):
    is_class = inspect.isclass(value) and not issubclass(value, Exception)
    has_signature = inspect.isfunction(value) or inspect.ismethod(value) or is_class
    return list(inspect.signature(value).parameters) if has_signature else []


def write_json(path, entries):
    path.write_text("{\n" + ",\n".join(f" {json.dumps(k)}: {json.dumps(v)}" for k, v in entries.items()) + "\n}\n")


if __name__ == "__main__":
    warnings.simplefilter("ignore")  # small generated data sets trigger ChanceWarning and ConvergenceWarning
    output_directory = Path(sys.argv[1]).resolve()
    output_directory.mkdir()
    write_json(output_directory / "versions.json", {name: version(name) for name in LIBRARIES})
    write_tables(output_directory)
    write_models(output_directory)
    write_runs(output_directory)
    write_names(output_directory)
