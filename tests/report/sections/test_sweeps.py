import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import stats

from tests.report.result_stores import build_named_sections, store_run


def build_sweep_sections(root):
    return {name: section for name, section in build_named_sections(root).items() if name.startswith("sweep_")}


def test_sweep_plots_parameter_with_interval_band(tmp_path):
    for C, accuracy in {100: 0.7, 1: 0.6, 10: 0.8}.items():
        store_run(tmp_path, "a", "svrsvm", [[accuracy - 0.01], [accuracy + 0.01]] * 2, config={"method.C": C})
    store_run(tmp_path, "a", "svrsvm", config={"method.C": [1, 10]})
    store_run(tmp_path, "a", "svrsvm", config={"method.C": 5, "seed": 1})
    (section,) = build_sweep_sections(tmp_path).values()
    assert section.name == "sweep_method_C"
    section.draw(figure := Figure(layout="constrained"))
    (axes,) = figure.axes
    assert axes.lines[0].get_xydata() == pytest.approx(np.array([[1, 60], [10, 80], [100, 70]]))
    top = axes.collections[0].get_paths()[0].vertices[:, 1].max()
    assert top == pytest.approx(80 + stats.t.ppf(0.975, 3) * stats.sem([79, 81] * 2))
    assert axes.get_xscale() == "log"


def test_sweep_of_two_settings_has_one_curve_per_fixed_value(tmp_path):
    for C in (1, 2):
        for size in (5, 10):
            store_run(tmp_path, "fox", "dd", config={"method.C": C, "cv.train_per_class": size})
    records = build_sweep_sections(tmp_path)["sweep_cv_train_per_class"].records
    assert [(r["settings"], r["value"]) for r in records] == [(f"method.C={C}", n) for C in "12" for n in ("5", "10")]


def test_sweep_of_witness_rate_spans_dataset_names(tmp_path):
    for rate in (0.2, 0.4):
        store_run(
            tmp_path, f"synthetic/{rate}", "dd", config={"dataset.name": "synthetic", "dataset.witness_rate": rate}
        )
    assert list(build_sweep_sections(tmp_path)) == ["sweep_dataset_witness_rate"]


def test_sweep_ignores_nominal_settings(tmp_path):
    for n in (1, 2):
        store_run(tmp_path, "a", "dd", config={"seed": n})
        store_run(tmp_path, "b", "dd", repeats=n)
        store_run(tmp_path, "c", "dd", config={"dataset.name": "file", "dataset.label_column": n})
        store_run(tmp_path, f"sival/{n}", "dd", config={"dataset.name": "sival", "dataset.target": n})
    assert build_sweep_sections(tmp_path) == {}
