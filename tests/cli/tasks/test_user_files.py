"""The tasks replace only files that milbench wrote, and otherwise stop before writing anything."""

from pathlib import Path

import pytest

from mil.exceptions import InputError
from tests.cli.tasks.jobs import run_task, table, write

TASKS = {
    "predict": {"model": "model.mil", "output": "out.csv"},
    "fit": {"model": "labels.xlsx"},
    "folds": {"output": "out.csv", "bags": "out.npz"},
    "describe": {"output": "out.png"},
}


@pytest.fixture(autouse=True)
def trained_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda _, file, **options: write_bytes(file))
    run_task("fit", write("train.csv", table()), model="model.mil")
    write("new.csv", table(1))


def write_bytes(file):
    return (getattr(file, "write", None) or Path(file).write_bytes)(b"image")


def read_directory():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("task", "name"),
    [
        ("predict", "out.csv"),
        ("predict", "out_instances.csv"),
        ("predict", "out_curves.png"),
        ("fit", "labels.xlsx"),
        ("folds", "out.csv"),
        ("folds", "out.npz"),
        ("describe", "out.png"),
    ],
)
def test_user_file_stops_task_unless_overwrite_is_set(task, name):
    Path(name).write_text("bag,score,predicted\nuser,1,1\n")
    before = read_directory()
    with pytest.raises(InputError, match=f"Refusing to replace {name}"):
        run_task(task, "new.csv", **TASKS[task])
    assert read_directory() == before

    run_task(task, "new.csv", overwrite=True, **TASKS[task])
    assert Path(name).read_bytes() != before[Path(name)]
    run_task(task, "train.csv", **TASKS[task])  # its own outputs need no permission


def test_predict_keeps_training_table():
    before = read_directory()
    with pytest.raises(InputError, match=r"train\.csv"):
        run_task("predict", "new.csv", model="model.mil", output="train.csv")
    assert read_directory() == before
