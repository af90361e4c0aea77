"""CLAM: attention MIL with an auxiliary loss that separates the most and the least attended instances."""

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from mil.methods.neural.modules._attention import masked_softmax
from mil.methods.neural.modules._initialization import initialize_he
from mil.methods.neural.modules.abmil import ABMIL


class CLAM(ABMIL):
    """Lu et al. 2021, "Data-efficient and weakly supervised computational pathology on whole-slide images".

    This is its single-branch form: `ABMIL`, and for each class a two-way linear head on instances. The head of the
    bag's class learns the bag's `n_picked` most attended instances as positive, and as many of its least attended as
    negative. With `subtyping`, the other heads learn the most attended as negative, and the heads' losses are averaged.
    That is the default for more than two classes. The bag's loss has the weight `bag_weight` in the total.

    A bag with under twice `n_picked` instances contributes half of them to each side; a bag of size 1 none.
    """

    def __init__(
        self,
        n_features: int,
        n_outputs: int,
        width: int = 512,
        attention_width: int = 256,
        dropout: float = 0.25,
        n_picked: int = 8,
        bag_weight: float = 0.7,
        subtyping: bool | None = None,
    ) -> None:
        super().__init__(n_features, n_outputs, width, attention_width, dropout)
        self.instance_heads = nn.ModuleList(nn.Linear(width, 2) for _ in range(max(n_outputs, 2)))
        initialize_he(self.instance_heads)
        self.n_picked = n_picked
        self.instance_weight = (1 - bag_weight) / bag_weight  # the trainer gives the bag's loss the weight 1
        self.subtyping = n_outputs > 1 if subtyping is None else subtyping

    def forward(self, X: Tensor, mask: Tensor, y: Tensor | None = None) -> dict[str, Tensor]:
        h = self.embed(X)
        attention_logits = self.attention(h)
        output = self.pool(h, masked_softmax(attention_logits, mask), mask)
        if y is not None:
            bags = zip(h, attention_logits, mask, y.tolist(), strict=True)
            output["loss"] = self.instance_weight * torch.stack([self.compute_instance_loss(*bag) for bag in bags])
        return output

    def compute_instance_loss(self, h: Tensor, attention_logits: Tensor, mask: Tensor, label: int) -> Tensor:
        """Return the instance loss of one bag."""
        size = int(mask.sum())
        count = min(self.n_picked, size // 2)
        if count == 0:
            return h.new_zeros(())
        ranked = torch.where(mask, attention_logits.detach(), -torch.inf).argsort(descending=True)
        selected = h[torch.cat((ranked[:count], ranked[size - count : size]))]
        is_top = (torch.arange(2 * count, device=h.device) < count).long()
        loss = cross_entropy(self.instance_heads[label](selected), is_top)
        if not self.subtyping:
            return loss
        for other, head in enumerate(self.instance_heads):
            if other != label:
                loss = loss + cross_entropy(head(selected[:count]), is_top.new_zeros(count))
        return loss / len(self.instance_heads)
