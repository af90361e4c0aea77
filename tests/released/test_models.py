"""Model files of every released format open, and predict what their release predicted. See write_fixtures.py."""

import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import mil
from tests.cli.tasks.jobs import run_task
from tests.released.write_fixtures import SEARCH_TYPES, TARGET_OPTIONS, compute_predictions

ROOT = Path(__file__).parent
EXPECTED = {path.parent.name: json.loads(path.read_text()) for path in sorted(ROOT.glob("format*/models.json"))}
# Format 2's instance scores for MILES did not follow the published rule. Its labels did, and are checked.
del EXPECTED["format2"]["MILES"]["instance_scores"]
# These hold a scikit-learn object that the user chose. All other files are of built-in methods.
WITH_EXTERNAL_OBJECTS = ("GridSearchCV", "searched_ensemble", "transformer")


def make_case(version, name):
    marks = [pytest.mark.torch] if name.startswith("torch-") else []
    if name in WITH_EXTERNAL_OBJECTS:
        marks.append(pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning"))
    else:
        marks.append(pytest.mark.filterwarnings("error"))
    return pytest.param(version, name, marks=marks)


def assert_predictions(model, version, name):
    actual = compute_predictions(model, [np.array(bag) for bag in EXPECTED[version]["bags"]])
    for method, values in EXPECTED[version][name].items():
        assert actual[method] == (values if isinstance(values[0], str) else pytest.approx(values, abs=1e-6)), method


def assert_contains_table(path, expected_path):
    """Check the expected rows and columns. `path` may have additional columns."""
    expected = pd.read_csv(expected_path)
    pd.testing.assert_frame_equal(pd.read_csv(path)[expected.columns], expected, rtol=1e-5)


@pytest.mark.parametrize(
    ("version", "name"),
    [make_case(version, name) for version in EXPECTED for name in EXPECTED[version] if name != "bags"],
)
def test_model_predicts_as_released_and_after_saving_again(version, name, tmp_path):
    model = mil.load_model(ROOT / version / "models" / f"{name}.mil", SEARCH_TYPES)
    assert_predictions(model, version, name)
    assert repr(clone(model.estimator)) == repr(model.estimator)  # requires every current parameter

    mil.save_model(model, tmp_path / "copy.mil")
    assert_predictions(mil.load_model(tmp_path / "copy.mil", SEARCH_TYPES), version, name)
    with zipfile.ZipFile(tmp_path / "copy.mil") as archive:
        assert any(member.endswith(".skops") for member in archive.namelist()) == (name in WITH_EXTERNAL_OBJECTS)


TASK_MODELS = [("fit", "new", "predicted"), ("classes", "study", "classes"), ("imputed", "gaps", "imputed")]


@pytest.mark.parametrize(
    ("version", "model", "table", "output"),
    [
        ("format1", *TASK_MODELS[0]),
        *((version, *case) for version in ("format2", "format3") for case in TASK_MODELS),
        *(("format3", kind, kind, f"{kind}_predicted") for kind in TARGET_OPTIONS),
    ],
)
def test_predict_task_writes_released_tables(version, model, table, output, tmp_path):
    directory = ROOT / version
    mil.save_model(mil.load_model(directory / f"{model}.mil"), tmp_path / "copy.mil")
    for path in (directory / f"{model}.mil", tmp_path / "copy.mil"):
        run_task("predict", directory / f"{table}.csv", model=path, output=tmp_path / f"{output}.csv", heatmaps=0)
        assert_contains_table(tmp_path / f"{output}.csv", directory / f"{output}.csv")
        for instances in directory.glob(f"{output}_instances.csv"):
            assert_contains_table(tmp_path / instances.name, instances)
