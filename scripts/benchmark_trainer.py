"""The trainer's cost a step, against a bare PyTorch loop on the same module. It prints a Markdown table.

The bare loop has its bags as tensors already, and the same fused Adam. Both sides run an epoch in turn, on one thread.
"""

import argparse
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from machine import hardware
from torch import nn
from torch.nn.functional import binary_cross_entropy_with_logits

from mil.bags import as_bags
from mil.base import Training
from mil.methods.neural import runtime, trainer
from mil.methods.neural.modules import BUILTIN_MODULES
from mil.methods.neural.optimizers import OptimizerSettings
from mil.methods.neural.padded import PaddedModule, PaddedNetwork

TARGET = 1.2
SHAPES = {"TCGA": (40, 40, 192), "Fashion": (6, 450, 384)}  # bags an epoch, instances and features
RATE = 1e-4
DECAY = 1e-5


def trainer_epoch(name: str, bags: list[np.ndarray], y: np.ndarray) -> Callable[[], object]:
    every = np.arange(len(y))
    data = Training(as_bags(bags), y, np.ones(len(y)), folds=((every, every),))
    config = trainer.TrainingConfig([RATE], batch_size=1, max_epochs=1, patience=1, tol=0, refit=False, device="cpu")
    module = PaddedModule(BUILTIN_MODULES[name], bags[0].shape[1], 1, "cpu")
    network = PaddedNetwork(module, as_bags(bags), y, None, OptimizerSettings("adam", (0.9, 0.999), DECAY, None))
    run = trainer.Trial(network, data, config, RATE, np.random.default_rng(0), seed=0)
    return lambda: run.train_epoch(every)


def bare_epoch(name: str, bags: list[np.ndarray], y: np.ndarray) -> Callable[[], object]:
    module: nn.Module = BUILTIN_MODULES[name](bags[0].shape[1], 1)
    optimizer = torch.optim.Adam(module.parameters(), RATE, weight_decay=DECAY, fused=True)
    tensors = [torch.tensor(bag)[None] for bag in bags]
    mask = torch.ones(1, len(bags[0]), dtype=torch.bool)
    labels = torch.tensor(y)[:, None]
    targets = labels.float()

    def epoch() -> None:
        for X, label, target in zip(tensors, labels, targets, strict=True):
            optimizer.zero_grad()
            output = module(X, mask, label) if name == "clam" else module(X, mask)
            loss = binary_cross_entropy_with_logits(output["logits"][0], target)
            if "auxiliary_logits" in output:
                parts = output["auxiliary_logits"].flatten()
                loss = loss + binary_cross_entropy_with_logits(parts, target.expand_as(parts))
            if "loss" in output:
                loss = loss + output["loss"].mean()
            loss.backward()
            optimizer.step()

    return epoch


def milliseconds(name: str, shape: tuple[int, int, int], rounds: int) -> np.ndarray:
    """CPU time a step, with a row a round: the trainer's, and the bare loop's."""
    bags = list(np.random.default_rng(0).standard_normal(shape, np.float32))
    y = np.arange(len(bags)) % 2
    epochs = [trainer_epoch(name, bags, y), bare_epoch(name, bags, y)]
    seconds = np.empty((rounds + 1, 2))
    for number, side in np.ndindex(seconds.shape):
        start = time.process_time()
        epochs[side]()
        seconds[number, side] = time.process_time() - start
    return 1000 * seconds[1:] / len(bags)  # the first round warms up


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--networks", nargs="+", choices=list(BUILTIN_MODULES), default=list(BUILTIN_MODULES))
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--output", type=Path, metavar="FILE", help="write the table to this file too")
    args = parser.parse_args()
    lines = [f"{hardware()}, PyTorch {torch.__version__}. Medians of {args.rounds} epochs, at one bag a step.", ""]
    lines.append(f"| network | bags as large as | trainer, ms a step | bare loop | ratio | within {TARGET} |")
    lines.append("|---|---|--:|--:|--:|---|")
    with runtime.preserve_torch_state("cpu", n_threads=1):
        for name in args.networks:
            for title, shape in SHAPES.items():
                times = milliseconds(name, shape, args.rounds)
                ours, bare = np.median(times, axis=0)
                ratio = np.median(times[:, 0] / times[:, 1])
                verdict = "yes" if ratio <= TARGET else "no"
                lines.append(f"| `{name}` | {title} | {ours:.1f} | {bare:.1f} | {ratio:.2f} | {verdict} |")
    text = "\n".join(lines)
    print(text)
    if args.output:
        args.output.write_text(text + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
