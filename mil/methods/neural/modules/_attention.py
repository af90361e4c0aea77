"""Gated attention (Ilse, Tomczak & Welling 2018), the pooling of ABMIL, CLAM and DTFD."""

import torch
from torch import Tensor, nn


class GatedAttention(nn.Module):
    """An instance h gets the logit w . (tanh(V h) * sigmoid(U h)). V and U are the halves of one layer."""

    def __init__(self, width: int, attention_width: int) -> None:
        super().__init__()
        self.hidden = nn.Linear(width, 2 * attention_width)
        self.score = nn.Linear(attention_width, 1, bias=False)  # a softmax ignores a bias

    def forward(self, h: Tensor) -> Tensor:
        values, gates = self.hidden(h).chunk(2, dim=-1)
        return self.score(values.tanh() * gates.sigmoid()).squeeze(-1)


def masked_softmax(logits: Tensor, mask: Tensor) -> Tensor:
    """Softmax over the last axis, with weight 0 where the mask is False."""
    return torch.where(mask, logits, -torch.inf).softmax(dim=-1)


def pool_weighted(attention: Tensor, h: Tensor) -> Tensor:
    """Map (bags, instances) and (bags, instances, width) to (bags, width)."""
    return (attention[:, None] @ h).squeeze(1)


def compute_contributions(attention: Tensor, instance_logits: Tensor, mask: Tensor) -> Tensor:
    """Return each instance's logits times its attention, scaled so that their mean is the bag's logits.

    Attention alone has no sign and no class, and the logits of an instance without attention are meaningless.
    """
    sizes = mask.sum(dim=1, keepdim=True)
    return (sizes * attention)[:, :, None] * instance_logits
