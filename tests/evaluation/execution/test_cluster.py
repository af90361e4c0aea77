import os
import shutil
import signal
import socket
import sys
import threading
from pathlib import Path

import pytest

import mil
from mil.evaluation import Method, Protocol, Run, evaluate
from mil.evaluation.execution import cluster, source_hashing
from mil.exceptions import InputError
from tests.evaluation import toys
from tests.evaluation.toys import list_blocked_pids, make_method, make_run, read_rows, wait_until
from tests.on_disk import open_folders_lazily, write_study

distributed = pytest.importorskip("distributed")


@pytest.fixture(scope="module")
def gate(tmp_path_factory):
    return tmp_path_factory.mktemp("dask") / "gate"


@pytest.fixture(scope="module")
def dask(gate):
    with distributed.LocalCluster(
        host="127.0.0.1",
        processes=True,
        n_workers=2,
        threads_per_worker=1,
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        local_directory=str(gate.parent),
        env={"TOY_GATE": str(gate)},
    ) as started:
        yield started


@pytest.mark.slow
def test_cluster_matches_local_results_under_worker_failures(dask, gate, tmp_path, monkeypatch):
    """The steps share one cluster, which is slow to start, and must run in order."""

    def matches_local_run(run):
        remote = evaluate(run, tmp_path / "remote", scheduler=dask.scheduler_address)
        local = evaluate(run, tmp_path / "plain", n_jobs=1)
        return remote.computed == local.computed > 0 and read_rows(remote.folder) == read_rows(local.folder)

    # A method whose file the workers cannot import.
    shutil.copy(toys.__file__, tmp_path / "client_only.py")
    monkeypatch.syspath_prepend(tmp_path)
    assert matches_local_run(make_run(Method("own", "client_only.Scorer", {"shift": [0, 1]})))
    del sys.modules["client_only"]
    assert sum(str(t[0]).startswith("loads") and t[2] == "memory" for t in dask.scheduler.transition_log) == 1

    # Bags on disk, which the workers read directly.
    write_study(tmp_path)
    with monkeypatch.context() as patch:
        open_folders_lazily(patch)
        patch.chdir(tmp_path)
        study = mil.data.read("slides", labels="labels.csv")
    assert study.bags.on_disk
    assert matches_local_run(Run(study, Method("pooled", "mil.PooledClassifier"), Protocol(repeats=1, folds=2)))

    # A worker is killed in the middle of a fold.
    def kill_worker():
        killed.append(wait_until(lambda: list_blocked_pids(gate))[0])
        os.kill(killed[0], signal.SIGKILL)
        gate.rename(gate.with_name("open"))

    killed = []
    gate.mkdir()
    threading.Thread(target=kill_worker, daemon=True).start()
    assert matches_local_run(make_run(make_method("BlockingScorer"), repeats=3))
    assert killed

    # With one worker, folds still run remotely and errors reach the client.
    dask.scale(1)
    wait_until(lambda: len(dask.scheduler.workers) == 1)
    assert matches_local_run(make_run(Method("svrsvm", "mil.SVRSVM", {"C": [1, 10]}), repeats=1))
    read = Path.read_bytes
    monkeypatch.setattr(Path, "read_bytes", lambda p: read(p) + b"\nx = 1" * p.match("solvers/kernel/smo.py"))
    with pytest.raises(InputError, match="other milbench code"):
        matches_local_run(make_run(Method("svrsvm", "mil.SVRSVM")))


def test_unreachable_scheduler_raises_input_error(tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_TIMEOUT", 0.3)
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        with pytest.raises(InputError, match="No Dask scheduler answers"):
            evaluate(make_run(), tmp_path, scheduler=f"tcp://127.0.0.1:{reserved.getsockname()[1]}")


def test_list_user_modules_excludes_pip_target_installs(tmp_path, monkeypatch):
    (tmp_path / "own_net.py").write_text("import own_layers, targeted\nclass Net: ...")
    (tmp_path / "own_layers.py").touch()
    (tmp_path / "targeted.py").touch()
    (tmp_path / "targeted-1.0.dist-info").mkdir()
    monkeypatch.syspath_prepend(tmp_path)
    assert set(source_hashing.list_user_modules(["own_net.Net"])) == {"own_net", "own_layers"}


def test_list_user_modules_excludes_libraries():
    assert source_hashing.list_user_modules(["mil.SVRSVM", "sklearn.svm.SVC"]) == []
    assert set(source_hashing.list_user_modules([make_method().target])) == {"tests.evaluation.toys", "tests.samples"}
