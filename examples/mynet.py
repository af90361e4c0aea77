"""A small network on the folds of `task=folds`. It writes the table that `task=import` takes."""

import numpy as np
import pandas as pd
import torch

data = np.load("musk1.npz")
X, y = torch.tensor(data["X"]).float(), torch.tensor(data["labels"]).float()
owner = torch.repeat_interleave(torch.tensor(data["bag_sizes"]))
place = {bag: k for k, bag in enumerate(data["bag_ids"])}
table = pd.read_csv("folds.csv", dtype={"bag": str})


def bag_scores(net, instances):
    return torch.zeros(len(y)).scatter_reduce(0, owner, net(instances)[:, 0], "amax", include_self=False)


for _, fold in table.groupby(["repeat", "fold"]):
    test = [place[bag] for bag in fold.bag]
    train = torch.ones(len(y), dtype=bool)
    train[test] = False
    scaled = (X - X[train[owner]].mean(0)) / X[train[owner]].std(0).clamp(min=1e-9)
    torch.manual_seed(0)
    net = torch.nn.Sequential(torch.nn.Linear(X.shape[1], 32), torch.nn.ReLU(), torch.nn.Linear(32, 1))
    optimiser = torch.optim.Adam(net.parameters(), lr=0.01)
    for _ in range(40):
        optimiser.zero_grad()
        torch.nn.functional.binary_cross_entropy_with_logits(bag_scores(net, scaled)[train], y[train]).backward()
        optimiser.step()
    table.loc[fold.index, "score"] = bag_scores(net, scaled)[test].detach().numpy()

table.assign(predicted=table.score > 0).to_csv("mine.csv", index=False)
