# mine/top_k.py
import torch
from torch import nn


class TopK(nn.Module):
    """A bag's logits are the mean of its k highest instance scores."""

    def __init__(self, n_features, n_outputs, k=3):
        super().__init__()
        self.scorer = nn.Sequential(nn.Linear(n_features, 64), nn.ReLU(), nn.Linear(64, n_outputs))
        self.k = k

    def forward(self, X, mask):
        scores = self.scorer(X)
        ranked = scores.masked_fill(~mask[:, :, None], -torch.inf).sort(dim=1, descending=True).values
        top = ranked[:, : self.k].nan_to_num(neginf=torch.nan)
        return {"logits": top.nanmean(dim=1), "instance_scores": scores}
