"""The optimizers of `NeuralMIL`."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import nn


@dataclass(frozen=True)
class OptimizerSettings:
    """`NeuralMIL` documents the fields."""

    name: str
    betas: tuple[float, ...]
    weight_decay: float
    max_grad_norm: float | None

    def create_optimizer(self, module: nn.Module, learning_rate: float) -> torch.optim.Optimizer:
        weights = [weight for weight in module.parameters() if weight.requires_grad]
        settings: dict[str, Any] = {"lr": learning_rate, "betas": self.betas, "weight_decay": self.weight_decay}
        optimizer: torch.optim.Optimizer
        if self.name == "lookahead_radam":
            optimizer = torch.optim.RAdam(weights, **settings, decoupled_weight_decay=True, foreach=True)
            optimizer.register_step_post_hook(Lookahead(weights))
        else:
            optimizer_class = torch.optim.AdamW if self.name == "adamw" else torch.optim.Adam
            optimizer = optimizer_class(weights, **settings, fused=True)
        if self.max_grad_norm is not None:
            optimizer.register_step_pre_hook(partial(_clip_gradients, weights, self.max_grad_norm))
        return optimizer


def _clip_gradients(weights: list[nn.Parameter], max_norm: float, *_: Any) -> None:
    nn.utils.clip_grad_norm_(weights, max_norm)


class Lookahead:
    """Lookahead (Zhang et al. 2019), as a hook after each step: every sixth moves the weights halfway back."""

    PERIOD = 6
    SLOW_STEP_SIZE = 0.5

    def __init__(self, weights: list[nn.Parameter]) -> None:
        self._fast = weights
        self._slow = [weight.detach().clone() for weight in weights]
        self._steps = 0

    @torch.no_grad()
    def __call__(self, *_: Any) -> None:
        self._steps += 1
        if self._steps % self.PERIOD == 0:
            for slow, fast in zip(self._slow, self._fast, strict=True):
                slow.lerp_(fast, self.SLOW_STEP_SIZE)
                fast.copy_(slow)
