import errno
import json

import pytest

import mil
from mil.data import members
from tests.evaluation.toys import make_dataset, make_method, read_rows


def read_summaries(directory):
    return [json.loads(path.read_text()) for path in directory.rglob("summary.json")]


def test_run_prints_measured_and_published_metrics(milbench, tmp_path):
    line = "dataset=musk1 method=svrsvm method.gamma=scale 'method.C=[1,10]'"
    code, out, _ = milbench(line)
    [summary] = read_summaries(tmp_path)
    assert code == 0 and summary["accuracy_mean"] > 0.7
    assert f"{100 * summary['accuracy_mean']:.1f} %" in out and "87.9" in out and "witness rate" in out
    directory = tmp_path / out.partition("Files: ")[2].strip()
    assert {json.loads(row["parameters"])["C"] for row in read_rows(directory, "folds.csv")} <= {1, 10}
    assert [path.name for path in tmp_path.iterdir()] == ["results"]
    assert "already stored" in milbench(summary["command"].removeprefix("python run.py"))[1]


def test_optimistic_results_are_labelled(milbench):
    out = milbench("dataset=synthetic cv.folds=null method=best_threshold selection=best_of_grid")[1]
    assert all(words in out for words in ("oracle", "optimistic", "train/test draws", "instance error"))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("dataset=musk3", "Unknown data set 'musk3'. Valid values: adult"),
        ("dataset=data/bags.csv", "dataset=file dataset.path=data/bags.csv"),
        ("dataset=file", "needs the file's path"),
        ("method=svm", "svrsvm"),
        ("method=null", "Unknown method"),
        ("method=", "needs a value"),
        ("method.c=1", "Unknown parameter 'c' of mil.SVRSVM. Valid ones: C,"),
        ("method.C=abc", "got 'abc'"),
        ("method.C=[]", "is empty"),
        ("method.C=1,2", "--multirun"),
        ("method=pooled method.estimator.C=-1", "C must be a number above 0"),
        ("method=best_threshold method.oracle=false", "is an oracle"),
        ("method._target_=nowhere.Nothing", "Cannot load nowhere.Nothing"),
        ("musk1", "key=value"),
        ("repeats=2", "Unknown key 'repeats'"),
        ("cv.fold=2", "Valid keys: repeats, folds"),
        ("cv.folds=46", "45 or fewer"),
        ("cv.repeats=0", "at least 1"),
        ("cv.train_per_class=5", "cv.folds=null"),
        ("selection=best", "nested, best_of_grid"),
        ("'dataset.scaling=[standard,z]'", "Unknown scaling 'z'. Valid ones: standard"),
        ("task=fit model=m.mil dataset.scaling=z", "Unknown scaling 'z'"),
        ("n_jobs=0", "-1 for one per core"),
        ("memory_gb=0.1", "GB of memory"),
        ("results_dir=file/x", "Cannot write to the results directory file/x"),
        ("-m results_dir=file/x", "Cannot write to the results directory"),
        ("--config-dir nowhere", "is not a directory"),
    ],
)
def test_invalid_setting_prints_short_message(milbench, tmp_path, line, message):
    (tmp_path / "file").touch()
    code, _, err = milbench(line)
    assert code == 1 and message in err
    assert "Traceback" not in err and len(err.splitlines()) <= 5
    assert not read_summaries(tmp_path)


@pytest.mark.parametrize(
    ("line", "scaling"),
    [
        ("method=pooled", ["standard", "minmax"]),
        ("method=pooled dataset.scaling=minmax", "minmax"),
        ("method=pooled method.pooling=mean method.estimator.C=1", "standard"),
        ("method=max_norm", "standard"),
        ("method=max_norm 'dataset.scaling=[none,maxabs]'", ["none", "maxabs"]),
    ],
)
def test_auto_scaling_is_searched_only_with_grid(milbench, tmp_path, monkeypatch, line, scaling):
    monkeypatch.setattr("mil.data.load", lambda name: make_dataset())
    assert milbench(f"dataset=fox {line}")[0] == 0
    assert [summary["config"]["dataset"]["scaling"] for summary in read_summaries(tmp_path)] == [scaling]


def test_fit_selects_and_saves_scaling(milbench, tmp_path, monkeypatch):
    data = make_dataset(shift=3)
    data.bags = [bag * [1, 1e6, 1, 1] for bag in data.bags]  # unscaled, noise drowns the signal
    monkeypatch.setattr("mil.data.load", lambda name: data)
    code, out, _ = milbench("task=fit model=m.mil method=max_norm 'dataset.scaling=[none,standard]'")
    assert code == 0 and "Chosen: scaling=standard." in out
    assert mil.load_model(tmp_path / "m.mil").scaler.method == "standard"


def test_invalid_parameter_stores_no_failure(milbench, tmp_path):
    assert milbench("method.C=-1")[0] == 1
    assert not list(tmp_path.rglob("*.json"))


def test_ctrl_c_stops_sweep(milbench, monkeypatch):
    def interrupt(job):
        started.append(job)
        raise KeyboardInterrupt

    started = []
    monkeypatch.setattr("mil.cli.tasks.evaluate.run", interrupt)
    code, _, err = milbench("-m seed=1,2")
    assert (code, len(started)) == (130, 1) and "Traceback" not in err


def write_bags(path, labels=("no", "yes")):
    data = make_dataset()
    lines = [f"b{i},{labels[data.y[i]]},{x[0]},{x[1]}" for i, bag in enumerate(data.bags) for x in bag]
    path.write_text("\n".join(["bag,label,x,y", *lines, ""]))
    return path


@pytest.mark.parametrize(
    ("labels", "last", "message"),
    [(("no", "yes"), "b9,yes,nan,1\n", "row"), (("yes", "yes"), "", "two classes")],
)
def test_invalid_file_prints_short_message(milbench, tmp_path, labels, last, message):
    with write_bags(tmp_path / "bags.csv", labels).open("a") as file:
        file.write(last)
    code, _, err = milbench("dataset=file dataset.path=bags.csv")
    assert code == 1 and message in err and "Traceback" not in err


@pytest.mark.parametrize("mode", ["", "-m"])
def test_paths_accept_spaces_commas_and_equals_signs(milbench, tmp_path, mode):
    write_bags(tmp_path / "my bags, n=40.csv", labels=(1, 2))
    paths = "'dataset.path=my bags, n=40.csv' 'results_dir=out, a=b [1]'"
    assert milbench(f"{mode} dataset=file method=max_norm dataset.positive_label=1 {paths}")[0] == 0
    assert [s["positive_label"] for s in read_summaries(tmp_path / "out, a=b [1]")] == ["1"]


def test_sweep_continues_and_lists_failures(milbench, tmp_path, monkeypatch):
    (tmp_path / "own/method").mkdir(parents=True)
    (tmp_path / "own/method/faulty.yaml").write_text(f"_target_: {make_method('FaultyClassifier').target}")
    monkeypatch.setenv("TOY_FAULT", "raise")
    code, _, err = milbench("-m -cd own method=faulty,max_norm 'seed=${nowhere},1'")
    listed = err.partition("3 failed:\n")[2].splitlines()
    assert code == 1 and ["nowhere" in line for line in listed] == [True, False, True]
    assert "method=faulty seed=1: RuntimeError: fit failed" in listed[1]
    assert [s["method"] for s in read_summaries(tmp_path)] == ["max_norm"]
    assert len(list(tmp_path.rglob("failure.json"))) == 1

    monkeypatch.delenv("TOY_FAULT")
    assert milbench("-m -cd own method=faulty,max_norm seed=1")[0] == 0
    assert len(read_summaries(tmp_path)) == 2 and not list(tmp_path.rglob("failure.json"))


@pytest.mark.parametrize("task", ["", "task=fit model=m.mil"])
def test_system_exit_does_not_stop_sweep(milbench, tmp_path, monkeypatch, task):
    (tmp_path / "own/method").mkdir(parents=True)
    (tmp_path / "own/method/faulty.yaml").write_text(f"_target_: {make_method('FaultyClassifier').target}")
    monkeypatch.setenv("TOY_FAULT", "exit")
    code, _, err = milbench(f"-m -cd own method=faulty,max_norm {task}")
    assert code == 1 and "method=faulty" in err.partition("1 failed:")[2]
    assert (tmp_path / "m.mil").exists() if task else len(read_summaries(tmp_path)) == 1


def test_user_grid_prints_list_hint(milbench, tmp_path):
    (tmp_path / "own/method").mkdir(parents=True)
    (tmp_path / "own/method/net.yaml").write_text(
        f"_target_: {make_method('ListParameterClassifier').target}\nsizes: [16, 4]"
    )
    _, out, err = milbench("-cd own method=net")
    assert "Searching sizes in [16, 4]." in out and "nest it" not in out and "nest it: [[16, 4]]" in err
    _, out, err = milbench("-cd own method=net 'method.sizes=[[16,4]]'")
    assert "Files:" in out and "Searching" not in out and "Warning" not in err


def test_full_disk_is_reported_and_keeps_folds(milbench, tmp_path, monkeypatch):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr("pathlib.Path.write_text", full)
        code, _, err = milbench("method=max_norm")
    assert code == 1 and "Cannot write results/runs/musk1/" in err and "summary.json: No space left" in err
    assert "Traceback" not in err and not list(tmp_path.rglob("*.part"))
    assert "already stored" in milbench("method=max_norm")[1]


@pytest.mark.parametrize("mode", ["", "-m"])
def test_tilde_expands_to_home_directory(milbench, tmp_path, monkeypatch, mode):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    assert milbench(f"{mode} method=max_norm 'results_dir=~/runs'")[0] == 0
    assert len(read_summaries(tmp_path / "home/runs")) == 1 and [path.name for path in tmp_path.iterdir()] == ["home"]


@pytest.mark.slow
def test_group_all_runs_every_group(milbench, tmp_path, monkeypatch):
    def load(name, group):
        data = make_dataset()
        data.name = f"{name}/{group}"
        data.labels *= group != "rec.autos"
        return data

    monkeypatch.setattr("mil.data.load", load)
    code, _, err = milbench("dataset=newsgroups dataset.group=all method=max_norm")
    assert code == 1 and "1 failed" in err and "dataset.group=rec.autos: All 40 bags" in err
    expected = {f"newsgroups/{group}" for group in members("newsgroups")[1] if group != "rec.autos"}
    assert {s["dataset"] for s in read_summaries(tmp_path)} == expected and len(expected) == 19


def test_help_lists_choices(milbench):
    code, out, _ = milbench("--help")
    assert code == 0 and "synthetic" in out and "best_threshold" in out


def test_version_is_milbench_version(milbench):
    code, out, _ = milbench("--version")
    assert (code, out) == (0, f"milbench {mil.__version__}\n")


@pytest.mark.parametrize("line", ["method=svrsvm 'method.C=[1,10]'", "method=svrsvm 'method.C=[1,-1]'"])
def test_plain_grid_prints_no_list_hint(milbench, line):
    _, out, err = milbench(line)
    assert "Searching" in out
    assert "nest it" not in out + err
