"""DSMIL: a bag's top instance, and attention to the instances that resemble it."""

import math

import torch
from torch import Tensor, nn

from mil.methods.neural.modules._attention import masked_softmax


class DSMIL(nn.Module):
    """Li, Li & Eliceiri 2021, "Dual-stream multiple instance learning network for whole slide image classification".

    In the first stream a linear scorer selects each output's top instance, whose score is the stream's logit. In the
    second, each instance has a query q, and each output pools the features under softmax(q . q_top / sqrt(width)). A
    linear map of all pooled vectors gives that stream's logits. Each stream has its own loss, and a prediction is the
    mean of their logits. Instance scores are those of the first stream.
    """

    def __init__(self, n_features: int, n_outputs: int, width: int = 128) -> None:
        super().__init__()
        self.scorer = nn.Linear(n_features, n_outputs)
        self.query = nn.Sequential(nn.Linear(n_features, width), nn.ReLU(), nn.Linear(width, width), nn.Tanh())
        self.classifier = nn.Linear(n_outputs * n_features, n_outputs)

    def forward(self, X: Tensor, mask: Tensor) -> dict[str, Tensor]:
        scores = self.scorer(X)
        top_logits, top = torch.where(mask[:, :, None], scores, -torch.inf).max(dim=1)
        queries = self.query(X)
        top_queries = queries.take_along_dim(top[:, :, None], dim=1)
        similarities = top_queries @ queries.mT / math.sqrt(queries.shape[-1])  # (bags, outputs, instances)
        pooled = masked_softmax(similarities, mask[:, None]) @ X
        bag_logits = self.classifier(pooled.flatten(1))
        if self.training:
            return {"logits": bag_logits, "auxiliary_logits": top_logits[:, None]}
        return {"logits": (bag_logits + top_logits) / 2, "instance_scores": scores}
