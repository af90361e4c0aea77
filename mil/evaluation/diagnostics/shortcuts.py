"""Shortcuts and their messages. A shortcut is the bag size, or an unused column, that predicts the label."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from mil.exceptions import ShortcutWarning

_MAX_LISTED = 3


class Shortcut(NamedTuple):
    """A variable that separates a class from the rest without using any feature.

    Attributes
    ----------
    column : str or None
        The unused column; None for the bag size.
    label : str
        The class that it separates best.
    auc : float
        Its out-of-fold AUC for that class.
    method_auc : float or None
        The evaluated method's AUC for that class, if there is a method.
    one_to_one : bool
        Whether its values correspond one to one with the labels.
    """

    column: str | None
    label: str
    auc: float
    method_auc: float | None = None
    one_to_one: bool = False

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Shortcut:
        column = None if stored["column"] is None else str(stored["column"])
        method_auc = None if stored["method_auc"] is None else float(stored["method_auc"])
        return cls(column, str(stored["label"]), float(stored["auc"]), method_auc, bool(stored["one_to_one"]))

    @property
    def source(self) -> str:
        return "the bag's size" if self.column is None else f"the column {self.column!r}"

    def describe_auc(self) -> str:
        comparison = "" if self.method_auc is None else f", where the method has {self.method_auc:.2f}"
        return f"{self.source} alone gives an AUC of {self.auc:.2f} for {self.label!r}{comparison}"


def parse_shortcuts(summary: Mapping[str, Any]) -> list[Shortcut]:
    return [Shortcut.from_dict(stored) for stored in summary.get("shortcuts", ())]


def format_shortcut_message(shortcuts: Sequence[Shortcut]) -> str:
    descriptions = [shortcut.describe_auc() for shortcut in shortcuts if not shortcut.one_to_one]
    prefix = f"Possible shortcut: {_join_truncated(descriptions, '; ')}. " if descriptions else ""
    return prefix + format_shortcut_advice(shortcuts)


def format_shortcut_advice(shortcuts: Sequence[Shortcut]) -> str:
    """Explain how to check the shortcuts, which may come from several runs."""
    correlated = [shortcut for shortcut in shortcuts if not shortcut.one_to_one]
    identical = list(dict.fromkeys(repr(shortcut.column) for shortcut in shortcuts if shortcut.one_to_one))
    sentences = []
    if correlated:
        sentences.append("A method can learn this confounder instead of the target.")
    if any(shortcut.column is None for shortcut in correlated):
        sentences.append("To control for size, sample the same number of instances from each bag.")
    if any(shortcut.column is not None for shortcut in correlated):
        sentences.append("To control for a site or a batch, keep it within folds with dataset.group_column.")
    if identical:
        sentences.append(
            f"The label follows one to one from {_join_truncated(identical, ', ')}. A renamed copy of the label is "
            "harmless, but a site or a batch would be a confounder that no split can control for."
        )
    return " ".join(sentences)


def warn_about_shortcuts(shortcuts: Sequence[Shortcut]) -> None:
    if shortcuts:
        warnings.warn(format_shortcut_message(shortcuts), ShortcutWarning, stacklevel=3)


def _join_truncated(items: Sequence[str], separator: str) -> str:
    listed = list(items[:_MAX_LISTED])
    if len(items) > _MAX_LISTED:
        listed.append(f"and {len(items) - _MAX_LISTED:,} more")
    return separator.join(listed)
