"""The CPU time of one fit, against plain attention, on the tasks with over 100 instances per bag.

The baseline is gated attention of width 256 with dropout 0.25: Adam at 2e-4, one bag per step, 20 epochs. It runs in a
bare PyTorch loop, without validation passes. Every method gets z-scores of the first training fold, and one thread.
"""

import argparse
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from machine import hardware
from threadpoolctl import threadpool_limits

import mil
from mil.evaluation import Protocol
from mil.evaluation.splits import make_class_splits
from mil.methods.neural.modules.abmil import ABMIL
from mil.methods.neural.runtime import preserve_torch_state

TASKS = ["mitbih/ventricular", "mitbih/supraventricular", "fashion/bag/1", "fashion/sneaker/1", "fashion/shirt/1"]
EPOCH_COUNT = 20

type FitFunction = Callable[[list[np.ndarray], np.ndarray], Any]


def fit_attention(bags: list[np.ndarray], y: np.ndarray, epoch_count: int = EPOCH_COUNT) -> None:
    with preserve_torch_state("cpu", n_threads=1):
        torch.manual_seed(0)
        module = ABMIL(bags[0].shape[1], 1, width=256, attention_width=128, dropout=0.25)
        optimizer = torch.optim.Adam(module.parameters(), 2e-4, fused=True)
        tensors = [torch.tensor(bag, dtype=torch.float32)[None] for bag in bags]
        targets = torch.tensor(y, dtype=torch.float32)[:, None, None]
        for _ in range(epoch_count):
            for index in torch.randperm(len(bags)).tolist():
                optimizer.zero_grad()
                logits = module(tensors[index], torch.ones(tensors[index].shape[:2], dtype=torch.bool))["logits"]
                torch.nn.functional.binary_cross_entropy_with_logits(logits, targets[index]).backward()
                optimizer.step()


def load_training_fold(task: str) -> tuple[list[np.ndarray], np.ndarray]:
    data = mil.data.load(task)
    if data.split is None:
        (train, _), *_ = make_class_splits(data.y, data.groups, Protocol(folds=3), repeat=0)
    else:
        train = np.flatnonzero(data.split == "train")
    return list(mil.BagScaler().fit_transform([data.bags[index] for index in train])), data.y[train]


def measure_seconds(fit: FitFunction, bags: list[np.ndarray], y: np.ndarray) -> float:
    start = time.process_time()
    fit(bags, y)
    return time.process_time() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--datasets", nargs="+", default=TASKS)
    parser.add_argument("--output", type=Path, metavar="FILE", help="write the table to this file too")
    args = parser.parse_args()
    methods: dict[str, FitFunction] = {"`auto`": mil.BagEnsemble().fit, "`softpool`": mil.SoftPoolClassifier().fit}
    seconds = {}
    with threadpool_limits(1):
        for task in args.datasets:
            bags, y = load_training_fold(task)
            fit_attention(bags, y, epoch_count=1)
            for warm_up in methods.values():  # excludes compilation
                warm_up(bags, y)
            seconds[task] = [measure_seconds(fit, bags, y) for fit in (fit_attention, *methods.values())]
    totals = np.sum(list(seconds.values()), axis=0)
    rows = seconds | {"sum": totals, "speed relative to attention": totals[0] / totals}
    lines = [f"{hardware()}, PyTorch {torch.__version__}. CPU seconds of one fit.", ""]
    lines += [f"| task | attention | {' | '.join(methods)} |", "|---|" + "--:|" * len(totals)]
    lines += [f"| {name} | {' | '.join(f'{value:.1f}' for value in values)} |" for name, values in rows.items()]
    text = "\n".join(lines)
    print(text)
    if args.output:
        args.output.write_text(text + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
