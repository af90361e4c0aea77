"""How often SVR-SVM+'s 95 % interval holds the true witness rate, on fresh draws. It prints a Markdown table."""

import argparse
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

import mil

Draw = tuple[list[np.ndarray], np.ndarray, np.ndarray | None, float]  # bags, labels, groups and the true rate


def clusters(distance: float, rate: float, n_bags: int, seed: int) -> Draw:
    """Bags of 20 normal points in 5 dimensions. Witnesses are shifted by `distance`; at 0 there are none."""
    rng, y = np.random.default_rng(seed), np.arange(n_bags) % 2
    X, witness = rng.normal(size=(n_bags, 20, 5)), rng.random((n_bags, 20)) < rate
    witness[:, 0] |= ~witness.any(axis=1)
    X[witness & (y[:, None] == 1), 0] += distance
    return list(X), y, None, float(witness[y == 1].mean()) if distance else 0.0


def paper(rate: float, seed: int) -> Draw:
    data = mil.data.load("synthetic", witness_rate=rate, seed=seed)
    assert data.instance_labels is not None
    truth = np.concatenate([data.instance_labels[k] for k in np.flatnonzero(data.y)]).mean()
    return data.bags, data.y, None, float(truth)


def patients(distance: float, groups: np.ndarray, y: np.ndarray, seed: int) -> Draw:
    """As `clusters`, but each group has an offset and a witness rate of its own. The truth is the mean of all rates."""
    rng = np.random.default_rng(seed)
    n_groups = groups.max() + 1
    X = rng.normal(size=(len(y), 20, 5)) + rng.normal(0, 0.3, (n_groups, 1, 5))[groups]
    witness = rng.random((len(y), 20)) < rng.beta(1, 4, (n_groups, 1))[groups]
    witness[:, 0] = True
    X[witness & (y[:, None] == 1), 0] += distance
    return list(X), y, groups, (1 + 19 * 0.2) / 20


CASES: dict[str, Callable[[int], Draw]] = {
    f"{name}, rate {rate}, {n_bags} bags": partial(clusters, distance, rate, n_bags)
    for name, distance in (("6 apart", 6.0), ("3 apart", 3.0), ("1.5 apart", 1.5))
    for rate, n_bags in ((0.1, 100), (0.4, 100), (0.2, 30))
}
CASES |= {f"the paper's synthetic set, rate {rate}": partial(paper, rate) for rate in (0.2, 0.7)}
STUDIES = {
    "5 positive bags of 30": (np.arange(30), np.arange(30) < 5),
    "5 groups of 8 bags, of both classes": (np.arange(40) // 8, np.arange(40) % 2),
    "5 groups of 4 bags in each class": (np.arange(40) // 4, np.arange(40) // 4 % 2),
}
CASES |= {
    f"{distance} apart, unequal rates, {name}": partial(patients, distance, *study)
    for distance in (6, 3)
    for name, study in STUDIES.items()
}
CASES |= {f"noise, {n_bags} bags": partial(clusters, 0.0, 0.1, n_bags) for n_bags in (30, 100)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=30)
    parser.add_argument("--seed", type=int, default=0, help="of the first draw")
    parser.add_argument("--output", type=Path, metavar="FILE", help="write the table to this file too")
    args = parser.parse_args()
    warnings.simplefilter("ignore", mil.ConstantModelWarning)  # on noise that is the right model
    warnings.simplefilter("ignore", mil.ChanceWarning)
    lines = [
        "| data | draws | covered | median width, points | mean error of `witness_rate_`, points |",
        "|---|--:|--:|--:|--:|",
    ]
    for name, draw in CASES.items():
        found = []
        for seed in range(args.seed, args.seed + args.draws):
            bags, y, groups, truth = draw(seed)
            model = mil.SVRSVMPlus().fit(bags, y, groups=groups)
            low, high = model.witness_rate_interval_
            found.append((low <= truth <= high, 100 * (high - low), 100 * abs(model.witness_rate_ - truth)))
        covered, width, error = np.array(found).T
        lines.append(f"| {name} | {args.draws} | {covered.sum():.0f} | {np.median(width):.1f} | {error.mean():.1f} |")
    print(text := "\n".join(lines))
    if args.output:
        args.output.write_text(text + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
