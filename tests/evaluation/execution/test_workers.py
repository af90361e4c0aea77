"""Worker processes, signals and concurrent runs."""

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest
from joblib.externals.loky import get_reusable_executor

from mil.data import load
from mil.evaluation import Method, Protocol, Run, evaluate
from mil.exceptions import InputError
from tests.evaluation import toys
from tests.evaluation.toys import list_blocked_pids, make_method, make_run, read_rows, wait_until

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[3]


@contextmanager
def start_command(directory, *arguments, **environment):
    """Start milbench in its own process group, as a shell does."""
    (directory / "conf/method").mkdir(parents=True, exist_ok=True)
    (directory / "conf/method/blockingscorer.yaml").write_text(f"_target_: {make_method('BlockingScorer').target}")
    command = [sys.executable, ROOT / "run.py", "-cd", "conf", "method=blockingscorer", "cv.repeats=1", *arguments]
    with subprocess.Popen(
        command,
        cwd=directory,
        env=os.environ | {"PYTHONPATH": str(ROOT)} | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
        # A test run that was started in the background would pass on an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def make_blocking_run():
    return Run(load("musk1"), make_method("BlockingScorer"), Protocol(repeats=1))


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def test_workers_match_serial_run_and_report_exits(tmp_path, monkeypatch):
    monkeypatch.setenv("TOY_GATE", str(gate := tmp_path / "gate"))
    in_script = type("InScript", (toys.Scorer,), {"__module__": "__main__"})
    monkeypatch.setattr(sys.modules["__main__"], "InScript", in_script, raising=False)
    svrsvm = Method("svrsvm", "mil.SVRSVM", {"gamma": ["scale/4", "scale"], "C": [1, 10]})
    try:
        for run in (
            Run(load("musk1"), svrsvm, Protocol(repeats=1, folds=4)),
            make_run(svrsvm, selection="best_of_grid", scaling="none"),
            make_run(Method("in_script", "__main__.InScript")),
        ):
            one, two = (evaluate(run, tmp_path / str(n), n_jobs=n).folder for n in (1, 2))
            assert read_rows(one) == read_rows(two)
        with pytest.raises(InputError, match="exit code 0: the method"):
            evaluate(make_run(make_method("ExitingClassifier")), tmp_path, n_jobs=2)
        gate.mkdir()
        with ThreadPoolExecutor(1) as thread, pytest.raises(InputError, match="worker process was killed"):
            thread.submit(lambda: os.kill(wait_until(lambda: list_blocked_pids(gate))[0], signal.SIGKILL))
            evaluate(make_blocking_run(), tmp_path, n_jobs=2)
    finally:
        get_reusable_executor(reuse=True).shutdown(kill_workers=True)


@pytest.mark.parametrize("stop_method", ["kill -9", "Ctrl-C"])
def test_interrupted_run_stops_workers_and_resumes(tmp_path, stop_method):
    (gate := tmp_path / "gate").mkdir()
    with start_command(tmp_path, "n_jobs=2", "results_dir=out", TOY_GATE=str(gate)) as process:
        wait_until(lambda: process.poll() is not None or len(list(tmp_path.rglob("*.npz"))) == 4)
        assert process.poll() is None, process.stdout.read()
        children = psutil.Process(process.pid).children(recursive=True)
        if stop_method == "Ctrl-C":
            os.killpg(process.pid, signal.SIGINT)
        else:
            process.kill()
        output, _ = process.communicate(timeout=120)
        assert len(children) >= 2
        wait_until(lambda: not any(map(is_alive, children)), 60)
    assert "Traceback" not in output
    if stop_method == "Ctrl-C":
        assert (process.returncode, "Interrupted" in output, "Warning" in output) == (130, True, False)
    assert not list(tmp_path.rglob("summary.json"))
    resumed, reference = (evaluate(make_blocking_run(), tmp_path / name, n_jobs=1) for name in ("out", "plain"))
    assert resumed.computed == 6
    assert read_rows(resumed.folder) == read_rows(reference.folder)


def test_concurrent_runs_share_results_directory(tmp_path):
    (gate := tmp_path / "gate").mkdir()
    with start_command(tmp_path, "n_jobs=1", "results_dir=out", TOY_GATE=str(gate)) as process:
        assert wait_until(lambda: list_blocked_pids(gate) or process.poll() is not None) == [process.pid]
        second = evaluate(make_blocking_run(), tmp_path / "out", n_jobs=1)
        expected = read_rows(second.folder)
        gate.rename(tmp_path / "open")
        output, _ = process.communicate(timeout=120)
    assert process.returncode == 0, output
    assert second.computed == 8
    assert read_rows(second.folder) == expected
    assert not list(tmp_path.rglob("*.part"))


def test_submitit_sweep_stores_results(tmp_path):
    pytest.importorskip("hydra_plugins.hydra_submitit_launcher")
    sweep = ["-m", "hydra/launcher=submitit_local", "cv.folds=99,10", "n_jobs=1", "results_dir=a b"]
    with start_command(tmp_path, *sweep) as process:
        output, _ = process.communicate(timeout=300)
    assert process.returncode == 1 and "Traceback" not in output
    assert "1 failed" in output and "cv.folds=99 is more than" in output
    stored, reference = (evaluate(make_blocking_run(), tmp_path / name, n_jobs=1) for name in ("a b", "plain"))
    assert stored.computed == 0
    assert read_rows(stored.folder) == read_rows(reference.folder)
