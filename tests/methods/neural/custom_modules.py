"""Custom modules for the tests of `NeuralMIL`."""

import torch
from torch import nn

CALLS = []  # the arguments of each call of a Spy


class Mean(nn.Module):
    def __init__(self, n_features, n_outputs):
        super().__init__()
        self.linear = nn.Linear(n_features, n_outputs)

    def forward(self, X, mask):
        return self.linear(X.sum(dim=1) / mask.sum(dim=1, keepdim=True))


class Spy(Mean):
    def forward(self, X, mask, y=None, coords=None):
        CALLS.append({"X": X, "mask": mask, "y": y, "coords": coords, "training": self.training})
        return super().forward(X, mask)


class LeftHalf(Mean):
    """Uses only the instances in the left half."""

    def forward(self, X, mask, coords):
        left = mask & (coords[:, :, 0] < 0.5)
        return super().forward(X * left[:, :, None], mask)


class DelayedLearner(Mean):
    """Returns zeros, and so learns nothing, in its first `delay` steps."""

    def __init__(self, n_features, n_outputs, delay):
        super().__init__(n_features, n_outputs)
        self.register_buffer("delay", torch.tensor(delay))

    def forward(self, X, mask):
        self.delay -= int(self.training)
        return super().forward(X, mask) * (self.delay < 0)


class Penalized(Mean):
    def forward(self, X, mask):
        return {"logits": super().forward(X, mask), "loss": self.linear.weight.square().sum()}


class TwoLogits(Mean):
    def __init__(self, n_features, n_outputs):
        super().__init__(n_features, 2)


class NoMask(Mean):
    def forward(self, X):
        return self.linear(X.mean(dim=1))


class Pair(Mean):
    def forward(self, X, mask):
        return super().forward(X, mask), mask
