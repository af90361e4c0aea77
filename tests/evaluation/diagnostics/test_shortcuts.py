import numpy as np
import pytest

from mil.data import Dataset
from mil.evaluation.diagnostics.shortcut_search import find_shortcuts
from mil.evaluation.diagnostics.shortcuts import format_shortcut_message
from mil.model_selection.splitters import make_stratified_folds

NAMES = np.array(["normal", "tumour", "cyst"])


def search_shortcuts(y, columns=(), sizes=None, groups=None, method_auc=0.6):
    sizes = np.full(len(y), 3) if sizes is None else sizes
    positive = "tumour" if y.max() == 1 else None
    bags = [np.zeros((size, 1)) for size in sizes]
    data = Dataset(bags, NAMES[y], np.arange(len(y)), positive_label=positive, groups=groups, bag_columns=dict(columns))
    classes = [1] if positive else [0, 1, 2]
    aucs = None if method_auc is None else dict.fromkeys(classes, method_auc)
    return find_shortcuts(data, make_stratified_folds(data.y, groups, 5, 0), classes, aucs)


@pytest.mark.parametrize("n_bags", [16, 100])
def test_bag_size_shortcut_is_detected(n_bags):
    y = np.arange(n_bags) % 2
    sizes = np.random.default_rng(0).integers(5, 15, n_bags) * (1 + 3 * y)
    (shortcuts,) = search_shortcuts(y, sizes=sizes, method_auc=0.85)
    assert (
        "the bag's size alone gives an AUC of 1.00 for 'tumour', where the method has 0.85" in shortcuts.describe_auc()
    )


def test_column_shortcuts_are_detected_in_every_encoding():
    rng = np.random.default_rng(0)
    y = np.arange(200) % 2
    site = 2 * rng.integers(6, size=200) + (y ^ (rng.random(200) < 0.05))
    is_missing = rng.random(200) < 0.1
    columns = {
        "site": np.where(is_missing, None, np.char.add("s", site.astype(str))),
        "site number": np.where(is_missing, np.nan, site),
        "thickness as text": (3 * y + rng.normal(size=200)).astype(str),
        "far from usual": rng.choice([-4, 4], 200) * y + rng.normal(size=200),
        "filled in tumours": np.where(y, rng.random(200), np.nan),
    }
    uninformative = {"empty": np.full(200, None), "constant": np.ones(200), "noise": rng.random(200)}
    shortcuts = search_shortcuts(y, columns | uninformative, method_auc=None)
    assert {shortcut.column for shortcut in shortcuts} == set(columns)
    assert "and 2 more" in format_shortcut_message(shortcuts)


def test_multiclass_shortcut_names_class():
    y = np.arange(90) % 3
    (shortcuts,) = search_shortcuts(y, {"scanner": np.where(y == 2, "old", "new")}, method_auc=0.99)
    assert (shortcuts.column, shortcuts.label, shortcuts.auc) == ("scanner", "cyst", 1)


def test_shortcut_must_approach_method_auc():
    y = np.arange(400) % 2
    column = {"site": y ^ (np.arange(400) % 5 == 0)}
    assert search_shortcuts(y, column, method_auc=0.82)[0].auc == pytest.approx(0.8, abs=0.05)
    assert search_shortcuts(y, column, method_auc=0.97) == []


def test_patient_constant_is_no_shortcut_on_grouped_folds():
    groups = np.repeat(range(20), 6)
    column = {"born": np.random.default_rng(0).random(20)[groups]}
    assert search_shortcuts(groups % 2, column)[0].column == "born"
    assert search_shortcuts(groups % 2, column, groups=groups) == []


@pytest.mark.parametrize(("n_patients", "slides"), [(12, 1), (12, 4), (30, 2), (150, 1)])
def test_unconfounded_data_has_no_shortcut(n_patients, slides):
    rng = np.random.default_rng(0)
    y = np.arange(n_patients) % 2
    groups = np.repeat(range(n_patients), slides)
    warned = 0
    for _ in range(10):
        columns = {"sex": rng.random(n_patients) < 0.4 + 0.2 * y, "age": rng.normal(60 + 5 * y, 10).round()}
        columns |= {f"answer {k}": rng.integers(k, size=n_patients) for k in range(2, 10)}
        bag_columns = {name: values[groups] for name, values in columns.items()}
        warned += bool(search_shortcuts(y[groups], bag_columns, rng.integers(5, 50, len(groups)), groups))
    assert warned == 0


def test_label_copies_do_not_hide_shortcuts():
    y = np.repeat([0, 1], 30)
    restated = {"row": np.arange(60), "is_tumour": y, "label_code": 5 - y, "dx": np.char.upper(NAMES[y])}
    assert search_shortcuts(y, restated) == []
    ambiguous = {f"code {k}": y + k for k in range(5)}
    message = format_shortcut_message(search_shortcuts(y, restated | ambiguous | {"site": np.arange(60) // 11}))
    assert message.startswith("Possible shortcut: the column 'site' alone")
    assert "one to one from 'code 0', 'code 1', 'code 2', and 2 more" in message
