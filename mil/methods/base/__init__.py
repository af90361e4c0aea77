"""Base classes and helpers that the method families share."""

from mil.base import Training
from mil.methods.base.classifier import BagClassifier, PoolScorer
from mil.methods.base.gamma import resolve_gamma
from mil.methods.base.instance import InstanceClassifier

__all__ = ["BagClassifier", "InstanceClassifier", "PoolScorer", "Training", "resolve_gamma"]
