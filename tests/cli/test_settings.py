"""A setting has its effect, or is an error."""

import pytest


@pytest.mark.parametrize(
    ("command", "key"),
    [
        ("model=model.mil", "model"),
        ("output=table.csv", "output"),
        ("report.reference=true", "report.reference"),
        ("+repeats=2", "+repeats"),
        ("task=fit model=model.mil cv.folds=5", "cv.folds"),
        ("task=fit model=model.mil selection=best_of_grid", "selection"),
        ("task=predict model=model.mil output=out.csv dataset.scaling=minmax", "dataset.scaling"),
        ("task=predict model=model.mil output=out.csv method.C=1", "method.C"),
        ("task=describe method=misvm", "method"),
        ("task=folds output=folds.csv scoring=auc", "scoring"),
        ("task=report dataset=fox", "dataset"),
    ],
)
def test_ignored_setting_is_an_error(milbench, tmp_path, command, key):
    code, _, error = milbench(command)
    assert code == 1
    assert f"Error: {key}=" in error and "has no effect" in error
    assert list(tmp_path.iterdir()) == []


def test_added_key_is_accepted_if_interpolated(milbench):
    code, output, _ = milbench("task=describe +count=22 dataset=synthetic 'dataset.n_bags=${count}'")
    assert code == 0
    assert "22 bags" in output


def test_help_lists_only_selectable_groups(milbench):
    _, output, _ = milbench("--help")
    assert all(f"  {group}: " in output for group in ("task", "dataset", "method", "experiment"))
    assert "_overrides" not in output
