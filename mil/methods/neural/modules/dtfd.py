"""DTFD-MIL: attention within parts of a bag, and then over the parts."""

import torch
from torch import Tensor, nn

from mil.methods.neural.modules._attention import GatedAttention, compute_contributions, masked_softmax, pool_weighted
from mil.methods.neural.modules._initialization import initialize_he


class DTFD(nn.Module):
    """Zhang et al. 2022, "DTFD-MIL: double-tier feature distillation multiple instance learning".

    A ReLU layer maps each instance to h. The bag is split at random into `n_parts` that inherit its label, and the
    first tier, a gated attention, pools and classifies each. The second tier does the same with the parts' pooled
    vectors, and gives the bag's logits. Each tier has its own loss. An instance's score is its contribution to the
    first tier's logits for the whole bag.

    The authors also predict on a random split. Here the instances are assigned round-robin by their attention,
    so that a prediction is deterministic and independent of their order. A bag with fewer instances than parts repeats
    some.
    """

    def __init__(
        self, n_features: int, n_outputs: int, width: int = 512, attention_width: int = 128, n_parts: int = 4
    ) -> None:
        super().__init__()
        self.embed = nn.Sequential(nn.Linear(n_features, width, bias=False), nn.ReLU())
        self.part_attention = GatedAttention(width, attention_width)
        self.part_classifier = nn.Linear(width, n_outputs)
        self.attention = GatedAttention(width, attention_width)
        self.classifier = nn.Linear(width, n_outputs)
        self.n_parts = n_parts
        initialize_he(self)

    def forward(self, X: Tensor, mask: Tensor) -> dict[str, Tensor]:
        h = self.embed(X)
        attention_logits = self.part_attention(h)
        order = torch.rand_like(attention_logits) if self.training else attention_logits
        parts = masked_softmax(attention_logits[:, None], self.assign_parts(order, mask)) @ h  # (bags, parts, width)
        logits = self.classifier(pool_weighted(self.attention(parts).softmax(dim=1), parts))
        if self.training:
            return {"logits": logits, "auxiliary_logits": self.part_classifier(parts)}
        scores = compute_contributions(masked_softmax(attention_logits, mask), self.part_classifier(h), mask)
        return {"logits": logits, "instance_scores": scores}

    def assign_parts(self, order: Tensor, mask: Tensor) -> Tensor:
        """Return masks of shape (bags, parts, instances), assigned round-robin by decreasing `order`."""
        ranks = torch.where(mask, order, -torch.inf).argsort(dim=1, descending=True).argsort(dim=1)
        part_ranks = torch.arange(self.n_parts, device=mask.device) % mask.sum(dim=1, keepdim=True)
        return (ranks[:, None] % self.n_parts == part_ranks[:, :, None]) & mask[:, None]
