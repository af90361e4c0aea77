"""TransMIL: a small transformer over a bag's instances."""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d, pad, scaled_dot_product_attention

PSEUDO_INVERSE_STEPS = 6  # as in Nystromformer


class TransMIL(nn.Module):
    """Shao et al. 2021, "TransMIL: transformer based correlated multiple instance learning".

    A ReLU layer maps each instance to a token. The first tokens are repeated to fill a square, and a class token is
    prepended. Two residual self-attention layers follow, with convolutions over the square between them, so the
    result depends on the instances' order. A linear map of the class token gives the logits. An instance's score is the
    logits of a bag that contains only it, since the class token's attention is unsigned and applies to mixed tokens.

    The authors always approximate the attention through `n_landmarks` (Nystromformer: Xiong et al. 2021). That costs
    more than the attention itself on up to about `exact_up_to` tokens, where it is exact here. With 0, it is exact only
    where there are no more tokens than landmarks.
    """

    def __init__(
        self,
        n_features: int,
        n_outputs: int,
        width: int = 512,
        n_heads: int = 8,
        n_landmarks: int = 256,
        dropout: float = 0.1,
        exact_up_to: int = 2048,
    ) -> None:
        super().__init__()
        self.embed = nn.Sequential(nn.Linear(n_features, width), nn.ReLU())
        self.class_token = nn.Parameter(torch.randn(1, width))
        self.first = SelfAttention(width, n_heads, n_landmarks, dropout, exact_up_to)
        self.convolutions = nn.ModuleList(nn.Conv2d(width, width, size, groups=width) for size in (7, 5, 3))
        self.last = SelfAttention(width, n_heads, n_landmarks, dropout, exact_up_to)
        self.norm = nn.LayerNorm(width)
        self.classifier = nn.Linear(width, n_outputs)

    def forward(self, X: Tensor, mask: Tensor) -> dict[str, Tensor]:
        bags = [self.embed(bag[is_real]) for bag, is_real in zip(X, mask, strict=True)]  # each has its own square
        output = {"logits": torch.cat([self.compute_logits(h[None]) for h in bags])}
        if not self.training:
            scores = X.new_zeros((*mask.shape, self.classifier.out_features))
            scores[mask] = self.compute_logits(torch.cat(bags)[:, None])
            output["instance_scores"] = scores
        return output

    def compute_logits(self, h: Tensor) -> Tensor:
        """`h` has the shape (bags, instances, width), without padding."""
        bag_count, size, _ = h.shape
        side = math.ceil(math.sqrt(size))
        tokens = self.first(torch.cat((self.class_token.expand(bag_count, 1, -1), h, h[:, : side**2 - size]), dim=1))
        tokens = torch.cat((tokens[:, :1], self.add_positional_encoding(tokens[:, 1:], side)), dim=1)
        return self.classifier(self.norm(self.last(tokens, query_count=1)[:, 0]))

    def add_positional_encoding(self, tokens: Tensor, side: int) -> Tensor:
        """Add the three depthwise convolutions. Their kernels are summed first, which leaves one to compute."""
        layers: list[Any] = list(self.convolutions)
        kernel: Any = sum(pad(layer.weight, [margin] * 4) for margin, layer in enumerate(layers))
        bias: Any = sum(layer.bias for layer in layers)
        square = tokens.unflatten(1, (side, side)).permute(0, 3, 1, 2)
        return tokens + conv2d(square, kernel, bias, padding=3, groups=tokens.shape[2]).flatten(2).mT


class SelfAttention(nn.Module):
    """A residual, pre-normalized layer without a feed-forward part, on (bags, tokens, width)."""

    def __init__(self, width: int, n_heads: int, n_landmarks: int, dropout: float, exact_up_to: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.query = nn.Linear(width, width, bias=False)
        self.key = nn.Linear(width, width, bias=False)
        self.value = nn.Linear(width, width, bias=False)
        self.output = nn.Sequential(nn.Linear(width, width), nn.Dropout(dropout))
        self.n_heads = n_heads
        self.n_landmarks = n_landmarks
        self.exact_up_to = max(exact_up_to, n_landmarks)

    def forward(self, tokens: Tensor, query_count: int | None = None) -> Tensor:
        """Return the outputs of the first `query_count` tokens, or of all."""
        mix = self._attend_exact if tokens.shape[1] <= self.exact_up_to else self._attend_nystrom
        mixed = mix(self.norm(tokens), query_count)
        return tokens[:, :query_count] + self.output(mixed.transpose(1, 2).flatten(2))

    def _attend_exact(self, normalized: Tensor, query_count: int | None) -> Tensor:
        queries = self._split_heads(self.query(normalized[:, :query_count]))
        return scaled_dot_product_attention(
            queries, self._split_heads(self.key(normalized)), self._split_heads(self.value(normalized))
        )

    def _attend_nystrom(self, normalized: Tensor, query_count: int | None) -> Tensor:
        """A landmark is the mean of a segment of tokens. Leading zeros give the segments equal lengths."""
        padding = -normalized.shape[1] % self.n_landmarks
        padded = pad(normalized, (0, 0, padding, 0))
        queries, keys, values = (self._split_heads(layer(padded)) for layer in (self.query, self.key, self.value))
        query_landmarks = queries.unflatten(2, (self.n_landmarks, -1)).mean(dim=3)
        key_landmarks = keys.unflatten(2, (self.n_landmarks, -1)).mean(dim=3)
        inverse = _compute_pseudo_inverse(_compute_attention(query_landmarks, key_landmarks))
        landmark_values = inverse @ (_compute_attention(query_landmarks, keys) @ values)
        return _compute_attention(queries[:, :, padding:][:, :, :query_count], key_landmarks) @ landmark_values

    def _split_heads(self, rows: Tensor) -> Tensor:
        return rows.unflatten(2, (self.n_heads, -1)).transpose(1, 2)


def _compute_attention(queries: Tensor, keys: Tensor) -> Tensor:
    return (queries @ keys.mT / math.sqrt(keys.shape[-1])).softmax(dim=-1)


def _compute_pseudo_inverse(matrices: Tensor) -> Tensor:
    """Nystromformer's iteration, on one matrix per head whose rows are positive and sum to 1."""
    identity = torch.eye(matrices.shape[-1], device=matrices.device)
    inverse = matrices.mT / matrices.sum(dim=-2).max()
    for _ in range(PSEUDO_INVERSE_STEPS):
        product = matrices @ inverse
        inverse = inverse @ (13 * identity - product @ (15 * identity - product @ (7 * identity - product))) / 4
    return inverse
