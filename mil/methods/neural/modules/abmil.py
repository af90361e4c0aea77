"""Attention MIL, in its standard form for embeddings."""

from torch import Tensor, nn

from mil.methods.neural.modules._attention import GatedAttention, compute_contributions, masked_softmax, pool_weighted
from mil.methods.neural.modules._initialization import initialize_he


class ABMIL(nn.Module):
    """Ilse, Tomczak & Welling 2018, "Attention-based deep multiple instance learning", with MIL-Lab's sizes.

    One ReLU layer with dropout maps each instance to h. The logits are C sum(a h) + b, where a is the softmax over
    the bag of a gated attention. An instance's score is its contribution to those logits.
    """

    def __init__(
        self, n_features: int, n_outputs: int, width: int = 512, attention_width: int = 384, dropout: float = 0.25
    ) -> None:
        super().__init__()
        self.embed = nn.Sequential(nn.Linear(n_features, width), nn.ReLU(), nn.Dropout(dropout))
        self.attention = GatedAttention(width, attention_width)
        self.classifier = nn.Linear(width, n_outputs)
        initialize_he(self)

    def forward(self, X: Tensor, mask: Tensor) -> dict[str, Tensor]:
        h = self.embed(X)
        return self.pool(h, masked_softmax(self.attention(h), mask), mask)

    def pool(self, h: Tensor, attention: Tensor, mask: Tensor) -> dict[str, Tensor]:
        output = {"logits": self.classifier(pool_weighted(attention, h))}
        if not self.training:
            output["instance_scores"] = compute_contributions(attention, self.classifier(h), mask)
        return output
