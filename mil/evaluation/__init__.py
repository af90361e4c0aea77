"""Cross-validation of a method on a data set, with resumable stored results."""

from mil.evaluation.protocol import Method, Protocol
from mil.evaluation.runner import Result, Run, evaluate

__all__ = ["Method", "Protocol", "Result", "Run", "evaluate"]
