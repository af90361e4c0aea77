"""Target types. A new one is a subclass of `Target` with an `Objective`, imported here."""

from mil.evaluation.targets.base import Target
from mil.evaluation.targets.classification import BinaryTarget, ClassificationTarget, MulticlassTarget
from mil.evaluation.targets.multilabel import MultilabelTarget
from mil.evaluation.targets.regression import RegressionTarget
from mil.evaluation.targets.survival import SurvivalTarget

__all__ = [
    "BinaryTarget",
    "ClassificationTarget",
    "MulticlassTarget",
    "MultilabelTarget",
    "RegressionTarget",
    "SurvivalTarget",
    "Target",
]
