"""The linear route's part of benchmark.py. Each function yields the lines of a Markdown table, which say MISSED of a
target that is not met. Times are CPU seconds of one fit.
"""

import multiprocessing
import resource
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import numpy as np
from sklearn.metrics import roc_auc_score
from slides import STRUCTURES, make_slides
from threadpoolctl import threadpool_limits

import mil
from mil.utils.memory import configure_allocator

OURS = {"svrsvm_plus": mil.SVRSVMPlus, "auto": mil.BagEnsemble}
GROWTH = 12
AUC_SLACK = 1


def growth(quick: bool) -> Iterator[str]:
    """Ten times the instances, as larger bags and as more bags. Each fit has a process of its own."""
    n_bags, size = (20, 100) if quick else (200, 500)
    yield "Rare witnesses. Peak memory is the whole process's, with the caller's own copy of the data.\n"
    yield "| method | bags | instances a bag | seconds | times the first | peak GB | limit, GB | target |"
    yield "|---|--:|--:|--:|--:|--:|--:|---|"
    # Unlike a spawned one, a child of the fork server does not inherit this process's peak.
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver"), max_tasks_per_child=1) as pool:
        for name in OURS:
            shapes = (n_bags, size), (n_bags, 10 * size), (10 * n_bags, size)
            found = [pool.submit(_cost, name, *shape).result() for shape in shapes]
            for (count, each), (seconds, peak, limit) in zip(shapes, found, strict=True):
                figures = f"{seconds:.1f} | {seconds / found[0][0]:.1f} | {peak:.2f} | {limit:.2f}"
                verdict = _verdict(seconds <= GROWTH * found[0][0] and peak < limit)
                yield f"| {name} | {count:,} | {each:,} | {figures} | {verdict} |"


def routes(quick: bool) -> Iterator[str]:
    """The linear route against the exact one. The ensemble holds a whole SVR-SVM+, so one fit serves both."""
    n_bags, size = (20, 20) if quick else (200, 100)
    yield f"Bag AUC after {n_bags} training bags of {size} x 384 on average, on {2 * n_bags} test bags.\n"
    yield "| structure | method | exact | linear | target |"
    yield "|---|---|--:|--:|---|"
    for title, structure in STRUCTURES.items():
        (bags, y, _), (new, truth, _) = (
            make_slides(structure, n_bags, size, 0),
            make_slides(structure, 2 * n_bags, size, 1),
        )
        both = [mil.BagEnsemble(route=route, cache_size=2000).fit(bags, y) for route in ("exact", "linear")]
        for name, models in zip(OURS, ([model.witness_model_ for model in both], both), strict=True):
            exact, linear = (100 * roc_auc_score(truth, model.decision_function(new)) for model in models)
            yield f"| {title} | {name} | {exact:.1f} | {linear:.1f} | {_verdict(linear >= exact - AUC_SLACK)} |"


ON_SLIDES: dict[str, Callable[[bool], Iterator[str]]] = {"growth": growth, "routes": routes}


def _seconds(model: Any, bags: list[np.ndarray], y: np.ndarray) -> float:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", mil.ConstantModelWarning)  # the AUC would show it
        type(model)(route="linear").fit([bag[:20] for bag in bags[:10]], y[:10])  # compilation is left out
        start = time.process_time()
        model.fit(bags, y)
    return time.process_time() - start


def _cost(name: str, n_bags: int, size: int) -> tuple[float, float, float]:
    """Seconds, the peak memory, and its limit of twice the data plus 1 GB."""
    configure_allocator()
    bags, y, _ = make_slides(STRUCTURES["rare witnesses"], n_bags, size, 0)
    with threadpool_limits(1):
        seconds = _seconds(OURS[name](route="linear"), bags, y)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return seconds, peak / 1e9, 2 * sum(bag.nbytes for bag in bags) / 1e9 + 1


def _verdict(met: bool) -> str:
    return "met" if met else "MISSED"
