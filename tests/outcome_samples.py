"""Small regression, multilabel and survival data sets, determined by two features of each bag's first instance."""

import numpy as np

from mil.data import Dataset

KINDS = ("continuous", "multilabel", "survival")
MAIN_METRIC = {"continuous": "r2", "multilabel": "auc", "survival": "concordance"}


def make_outcome_dataset(kind, n_bags=60, seed=0, **fields):
    rng = np.random.default_rng(seed)
    bags = list(rng.normal(scale=0.3, size=(n_bags, 3, 3)))
    strength = rng.uniform(0, 1, (n_bags, 2))
    if kind == "multilabel":
        strength = strength.round()
    for bag, (first, second) in zip(bags, strength, strict=True):
        bag[0, :2] += 8 * first, 8 * second
    times = np.ceil(40 * np.exp(-3 * strength[:, 0] + rng.normal(scale=0.1, size=n_bags)))
    labels = {
        "continuous": 100 + 50 * strength[:, 0],
        "multilabel": strength,
        "survival": np.column_stack((times, rng.random(n_bags) < 0.7)),
    }
    names = ["TP53", "KRAS"] if kind == "multilabel" else None
    ids = np.array([f"s{seed}b{k}" for k in range(n_bags)])
    return Dataset(bags, labels[kind], ids, name=kind, outcome=kind, label_names=names, **fields)
