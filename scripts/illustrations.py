"""The fits that the report draws but may not make itself: Figure 1(b, c), Figure 2(a-c) and the solver figure."""

import argparse
import json
import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits

import mil
from mil.bags import as_bags
from mil.data.synthetic import is_positive
from mil.utils.files import write_text

GRID = 81
C = 100


def synthetic_fit() -> dict[str, Any]:
    """Thirty bags at a witness rate of 40 %, with the paper's C = 5 and sigma = 1."""
    data = mil.data.load("synthetic", witness_rate=0.4, n_bags=30)
    bags, model = as_bags(data.bags), mil.SVRSVM(C=5, gamma=0.5).fit(data.bags, data.y)
    ratios = np.concatenate(model.instance_scores(bags))
    axis = np.linspace(-3, 3, GRID)
    plane = np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2)
    sample = {
        "points": bags.X.round(4),
        "bag_label": bags.repeat_per_instance(data.y),
        "instance_label": np.concatenate(data.instance_labels),
        "ratio": ratios.round(4),
        "is_top": np.isin(np.arange(len(ratios)), bags.argmax(ratios)[data.y == 1]),
        "threshold": np.round(model.instance_threshold_, 4),
    }
    grid = {
        "axis": axis.round(4),
        "truth": is_positive(plane).astype(int).reshape(GRID, GRID),
        "ratio": model.instance_scores([plane])[0].round(3).reshape(GRID, GRID),
    }
    return {name: {k: v.tolist() for k, v in part.items()} for name, part in (("sample", sample), ("grid", grid))}


def convergence(name: str) -> dict[str, Any]:
    """Each point is a whole fit, cut off after some steps or rounds, so both solvers pay for their kernel."""
    data = mil.data.load(name)
    bags = mil.BagScaler().fit_transform(data.bags)

    def point(**settings: Any) -> list[float]:
        start = time.process_time()
        model = mil.SVRSVM(C=C, gamma="auto", **settings).fit(bags, data.y)
        return [round(time.process_time() - start, 4), round(model.objective_, 5)]

    exact = mil.SVRSVM(C=C, gamma="auto", tol=1e-6).fit(bags, data.y)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # these fits are cut off on purpose
        point(solver="alternation", max_rounds=1), point(max_iter=1)  # compilation
        steps = np.geomspace(exact.n_iter_ / 30, exact.n_iter_, 8).astype(int)
        smo = [point(max_iter=count, tol=1e-5) for count in steps]
        alternation = [point(solver="alternation", max_rounds=2**k, tol=1e-5) for k in range(7)]
    curves = {"smo": sorted(smo), "alternation": sorted(alternation)}
    return {"dataset": name, "C": C, "optimum": round(exact.objective_, 5), **curves}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results_dir", type=Path)
    parser.add_argument("--datasets", nargs="+", default=["musk1", "elephant"], help="for the solver figure")
    args = parser.parse_args()
    with threadpool_limits(1):
        content = synthetic_fit() | {"convergence": [convergence(name) for name in args.datasets]}
    header = {"format_version": 1, "command": "python scripts/illustrations.py RESULTS_DIR"}
    args.results_dir.mkdir(parents=True, exist_ok=True)
    write_text(args.results_dir / "illustrations.json", json.dumps(header | content) + "\n")


if __name__ == "__main__":
    main()
