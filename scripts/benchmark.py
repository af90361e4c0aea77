"""Time milbench beside baselines written on scikit-learn, and check that its results are no worse.

Both sides run in this process with one BLAS thread, after a warm-up that leaves compilation out. It prints a
Markdown table, and exits with 1 if a target is missed or a check fails. Needs Linux or macOS.

growth and routes measure the linear route, and run only if --only names them.
"""

import argparse
import signal
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from baselines import AlternatingSVRSVM, relabelling_loop
from hydra import compose, initialize_config_dir
from large_bags import ON_SLIDES
from machine import hardware
from omegaconf import OmegaConf
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV
from threadpoolctl import threadpool_limits

import mil
from mil.bags import as_bags
from mil.evaluation import Method, Protocol, Run, evaluate
from mil.evaluation.splits import make_class_splits
from mil.methods.base import resolve_gamma
from mil.model_selection.grid_search import fit_point, predict_out_of_fold, rank_points
from mil.model_selection.splitters import Split, make_inner_splits
from mil.utils.files import get_resource_path, write_text
from mil.utils.memory import configure_allocator

DATASETS = ("musk1", "musk2", "elephant", "newsgroups/rec.sport.hockey", "newsgroups/sci.electronics")
C = 10.0
PATIENCE = 100  # the baseline's grid search is stopped once it has run this many times as long as ours
ACCURACY_SLACK = 0.02


@dataclass
class Case:
    """The first outer fold of a default run, scaled."""

    bags: list[np.ndarray]
    y: np.ndarray
    test: list[np.ndarray]
    method: Method
    protocol: Protocol
    gamma: float

    @classmethod
    def of(cls, name: str) -> Case:
        with initialize_config_dir(str(get_resource_path("conf")), version_base="1.3"):
            config: Any = OmegaConf.to_container(compose("config", [f"dataset={name.split('/')[0]}"]), resolve=True)
        scaling = config["dataset"]["scaling"].replace("auto", "standard")  # the times are those of one scaling
        data, protocol = mil.data.load(name), Protocol(**config["cv"], scaling=scaling)
        train, test = make_class_splits(data.y, None, protocol, 0)[0]
        scaler = mil.BagScaler(protocol.scaling).fit([data.bags[i] for i in train])
        bags, test_bags = (scaler.transform([data.bags[i] for i in part]) for part in (train, test))
        gamma = resolve_gamma("scale", as_bags(bags))
        return cls(bags, data.y[train], test_bags, Method.from_config(config["method"]), protocol, gamma)

    def inner_folds(self) -> list[Split]:
        return make_inner_splits(self.y, None, self.protocol.inner_folds, 0)


@dataclass
class Row:
    """`stopped` makes the baseline's time a lower bound."""

    ours: float
    baseline: float
    check: str
    passed: bool
    stopped: bool = False


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    """The best of up to five runs, as many as start within two seconds."""
    times: list[float] = []
    while len(times) < 5 and sum(times) < 2:
        start, result = time.perf_counter(), work()
        times.append(time.perf_counter() - start)
    return min(times), result


def one_fit(case: Case) -> Row:
    settings = {"C": C, "gamma": case.gamma, "epsilon": case.method.parameters["epsilon"]}
    ours, model = timed(lambda: mil.SVRSVM(**settings).fit(case.bags, case.y))
    theirs, baseline = timed(lambda: AlternatingSVRSVM(**settings).fit(case.bags, case.y))
    check = f"objective {model.objective_:.2f} against {baseline.objective_:.2f}"
    return Row(ours, theirs, check, model.objective_ <= baseline.objective_)


def nested_fold(case: Case) -> np.ndarray:
    """Choose, fit and predict as a run does. Returns each grid point's inner predictions."""
    bags, estimator, points = as_bags(case.bags), case.method.build(), case.method.points()
    scores, predicted = predict_out_of_fold(estimator, points, bags, case.y, case.inner_folds())
    fit_point(estimator, points[rank_points(case.y, scores, predicted)[0]], bags, case.y).predict(case.test)
    return predicted


def outer_fold(case: Case) -> Row:
    points, folds = case.method.points(), case.inner_folds()
    ours, predicted = timed(lambda: nested_fold(case))
    grid = [{k: [resolve_gamma(v, as_bags(case.bags)) if k == "gamma" else v] for k, v in p.items()} for p in points]
    accuracies: list[float] = []

    def accuracy(model: Any, bags: Any, y: np.ndarray) -> float:
        accuracies.append(model.score(bags, y))
        return accuracies[-1]

    baseline = AlternatingSVRSVM(C, case.gamma, case.method.parameters["epsilon"])
    search = GridSearchCV(baseline, grid, scoring=accuracy, cv=folds, error_score="raise")
    start, stopped = time.perf_counter(), False
    # Once the time is up, the baseline may still finish its first fit, so that there is an accuracy to compare.
    signal.signal(signal.SIGALRM, lambda *_: _give_up() if accuracies else None)
    signal.setitimer(signal.ITIMER_REAL, PATIENCE * ours, 0.5)
    try:
        search.fit(case.bags, case.y).predict(case.test)
    except _OutOfTime:
        stopped = True
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
    theirs = time.perf_counter() - start
    own = [np.mean(row[test] == case.y[test]) for row in predicted for _, test in folds][: len(accuracies)]
    check = f"inner accuracy {np.mean(own):.1%} against {np.mean(accuracies):.1%} ({len(own)} fits)"
    return Row(ours, theirs, check, bool(np.mean(own) >= np.mean(accuracies) - ACCURACY_SLACK), stopped)


class _OutOfTime(BaseException):
    """Not an Exception, which a grid search might take for a failed fit."""


def _give_up() -> None:
    raise _OutOfTime


def misvm_fit(case: Case) -> Row:
    ours, model = timed(lambda: mil.InstanceMISVM(C=C, gamma=case.gamma).fit(case.bags, case.y))
    theirs, scores = timed(lambda: relabelling_loop(case.bags, case.y, C, case.gamma))
    own, other = model.score(case.bags, case.y), np.mean([s.max() > 0 for s in scores] == case.y)
    return Row(ours, theirs, f"training accuracy {own:.1%} against {other:.1%}", own >= other - ACCURACY_SLACK)


def plus_fold(case: Case) -> Row:
    model = mil.SVRSVMPlus()
    ours, _ = timed(lambda: model.fit(case.bags, case.y).predict(case.test))
    theirs, _ = timed(lambda: nested_fold(case))
    return Row(ours, theirs, "converged" if model.converged_ else "not converged", model.converged_)


def two_workers(name: str, repeats: int) -> Row:
    case, data = Case.of(name), mil.data.load(name)
    times, busy, predictions = [], [], []
    for n_jobs in (2, 1):  # the workers' start is part of the time
        with tempfile.TemporaryDirectory() as folder:
            start = time.perf_counter()
            result = evaluate(Run(data, case.method, Protocol(repeats=repeats)), folder, n_jobs)
            times.append(time.perf_counter() - start)
            busy.append(result.summary["cpu_seconds"])
            predictions.append((result.folder / "predictions.csv").read_bytes())
    same = predictions[0] == predictions[1]
    # Cores that share a cache or a physical core slow each other down, which caps the ratio whatever we do.
    check = (
        f"{'the same' if same else 'other'} predictions; the folds' CPU time {busy[0]:.0f} s against {busy[1]:.0f} s"
    )
    return Row(times[0], times[1], check, same)


WORK: dict[str, tuple[str, float, Callable[[Case], Row] | None]] = {
    "fit": ("one `SVRSVM.fit`", 15, one_fit),
    "fold": ("one nested outer fold", 50, outer_fold),
    "misvm": ("one mi-SVM fit", 4, misvm_fit),
    "plus": ("one outer fold of SVR-SVM+, against nested SVR-SVM", 0.5, plus_fold),
    "workers": ("a whole run, 2 workers against 1", 1.7, None),
}


def measure(work: str, quick: bool) -> dict[str, Row]:
    rows, function = {}, WORK[work][2]
    for name in DATASETS[:1] if quick else DATASETS if function else ("elephant",):
        print(f"{work}: {name}", file=sys.stderr, flush=True)
        case = Case.of(name)
        for estimator in (mil.SVRSVM(), mil.SVRSVMPlus(), mil.InstanceMISVM(), AlternatingSVRSVM(C=0.01)):
            estimator.fit(case.bags[:3] + case.bags[-3:], np.arange(6) % 2)
        rows[name] = function(case) if function else two_workers(name, 1 if quick else 10)
    return rows


def speed_up(rows: dict[str, Row]) -> float:
    return float(np.exp(np.mean([np.log(row.baseline / row.ours) for row in rows.values()])))


def table(results: dict[str, dict[str, Row]]) -> Iterator[str]:
    yield "| work | data set | ours, s | baseline, s | ratio | check: ours against the baseline |"
    yield "|---|---|--:|--:|--:|---|"
    for work, rows in results.items():
        title, target, _ = WORK[work]
        for name, row in rows.items():
            over, verdict = "> " * row.stopped, "" if row.passed else ": FAILED"
            figures = f"{row.ours:.3f} | {over}{row.baseline:.3f} | {over}{row.baseline / row.ours:.1f}"
            yield f"| {title} | {name.split('/')[-1]} | {figures} | {row.check}{verdict} |"
        over, verdict = (
            "> " * any(r.stopped for r in rows.values()),
            "met" if speed_up(rows) >= target else "MISSED",
        )
        yield f"| | **geometric mean** | | | **{over}{speed_up(rows):.1f}** | target {target:g}: {verdict} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=[*WORK, *ON_SLIDES], default=list(WORK))
    parser.add_argument("--quick", action="store_true", help="Musk1 alone, or tiny slides; the targets do not apply")
    parser.add_argument("--output", type=Path, metavar="FILE", help="write the table to this file too")
    args = parser.parse_args()
    configure_allocator()  # as the command line does; it serves both sides
    warnings.filterwarnings("ignore", "Solver terminated early", ConvergenceWarning)  # the baseline's cap
    with threadpool_limits(1):
        results = {work: measure(work, args.quick) for work in args.only if work in WORK}
        large = ["\n".join(ON_SLIDES[work](args.quick)) for work in args.only if work in ON_SLIDES]
    report = "\n\n".join(["\n".join(table(results))] * bool(results) + large) + f"\n\nHardware: {hardware()}.\n"
    print(report, end="")
    if args.output:
        write_text(args.output, report)
    checked = all(row.passed for rows in results.values() for row in rows.values())
    fast = args.quick or "MISSED" not in report
    sys.exit(0 if checked and fast else 1)


if __name__ == "__main__":
    main()
