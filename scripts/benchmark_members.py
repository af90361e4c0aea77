"""What each member adds to `auto`, on the first task of each family that it was developed on and on Table 1's sets.

The members are fitted once a fold of a 5-fold split, and weighed again without each. It prints a Markdown table.
"""

import argparse
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold

import mil
from mil.base import Training
from mil.methods.base.held_out import TrainingScores
from mil.methods.calibration import fit_calibration
from mil.methods.ensemble._members import BOOSTED, create_default_members
from mil.methods.ensemble._stacking import fit_stacking_weights

TASKS = ["musk1", "musk2", "elephant", "tiger", "fox", "newsgroups/alt.atheism", "birds/Brown Creeper", "spam/210"]
TASKS += ["adult/210/600"]
MEMBERS = [name for name in create_default_members(0) if name != BOOSTED]  # these tasks have small bags


class Watched(mil.BagEnsemble):
    """It keeps its members' held-out log-odds of the training bags."""

    def _fit_members(self, data: Training) -> dict[str, TrainingScores]:
        scores = super()._fit_members(data)
        self.data_ = data
        self.held_out_ = np.column_stack([own.held_out for own in scores.values()])
        return scores

    def variants(self, bags: list[np.ndarray]) -> dict[str, np.ndarray]:
        """The bags' log-odds under each variant."""
        log_odds = np.column_stack([member.decision_function(bags) for member in self.named_members_.values()])
        names, data, found = np.array(list(self.weights_)), self.data_, {}
        parts = {"all": names != "", "equal weights": names != "", f"{names[0]} alone": names == names[0]}
        for title, member_mask in (parts | {f"without {name}": names != name for name in MEMBERS}).items():
            held_out = self.held_out_[:, member_mask]
            weights = np.ones(len(names)) if title == "equal weights" else fit_stacking_weights(held_out, data)
            calibration = fit_calibration(data.objective, (held_out @ weights)[:, None], data.y, data.weights)
            found[title] = calibration((log_odds[:, member_mask] @ weights)[:, None])
        return found


def measure(name: str, seed: int) -> dict[str, float]:
    data, scores = mil.data.load(name), dict[str, np.ndarray]()
    for train, test in StratifiedKFold(5, shuffle=True, random_state=seed).split(data.y, data.y):
        scaler = mil.BagScaler("none" if name.startswith("newsgroups") else "standard")
        model = Watched().fit(scaler.fit_transform([data.bags[i] for i in train]), data.y[train])
        for title, log_odds in model.variants(scaler.transform([data.bags[i] for i in test])).items():
            scores.setdefault(title, np.empty(len(data.y)))[test] = log_odds
    return {title: 100 * roc_auc_score(data.y, column) for title, column in scores.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--datasets", nargs="+", default=TASKS)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--output", type=Path, metavar="FILE", help="write the table to this file too")
    args = parser.parse_args()
    columns = [measure(name, args.seed) for name in args.datasets]
    lines = [f"| bag AUC | {' | '.join(name.split('/')[0] for name in args.datasets)} | mean |"]
    lines.append("|---|" + "--:|" * (len(columns) + 1))
    for title in columns[0]:
        row = [column[title] for column in columns]
        lines.append(f"| {title} | {' | '.join(f'{auc:.1f}' for auc in row)} | {np.mean(row):.2f} |")
    print(text := "\n".join(lines))
    if args.output:
        args.output.write_text(text + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
