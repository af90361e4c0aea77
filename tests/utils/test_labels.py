import numpy as np
import pytest

from mil.utils.labels import find_missing_labels, infer_positive_label


@pytest.mark.parametrize(
    "positive, negative",
    [(1, 0), (1.0, -1.0), (True, False), (np.int8(1), np.int8(0)), ("Yes", "no"), (b"pos", b"neg"), ("+1", "-1"),
     ("active", "inactive"), ("musk", "non-musk"), ("infected", "uninfected"), ("cancer", "normal"),
     ("abnormal", "Normal"), ("malignant", "benign"), ("cases", "controls"), ("1:DECEASED", "0:LIVING")],
)  # fmt: skip
def test_positive_label_is_inferred_in_either_order(positive, negative):
    assert infer_positive_label([positive, negative]) is positive
    assert infer_positive_label([negative, positive]) is positive


@pytest.mark.parametrize(
    "classes",
    [[], [0], [1, 2], ["cat", "dog"], [0, 1, 2], ["yes", "true"], ["healthy", "unhealthy"], ["non-normal", "normal"],
     ["benign", "normal"], ["negative", "normal"]],
)  # fmt: skip
def test_ambiguous_labels_have_no_positive_label(classes):
    assert infer_positive_label(classes) is None


@pytest.mark.parametrize(
    "label", ["", "N/A", "n.a.", "<NA>", "[Not Evaluated]", "not_reported", "Pending", "UNKNOWN", "#REF!", "'--", "TBD"]
)
def test_missing_label_is_recognised_beside_any_classes(label):
    assert find_missing_labels(["cat", label, "dog"]) == [label]


@pytest.mark.parametrize("label", ["None", "-", "Equivocal", "-999", "99"])
def test_possible_class_is_missing_only_beside_complete_pair(label):
    assert find_missing_labels(["0", "1", label]) == [label]
    assert find_missing_labels(["mild", "severe", label]) == find_missing_labels(["+", label]) == []


def test_classes_that_resemble_missing_values_are_kept():
    assert find_missing_labels(["Not Detected", "not cancer", "Na+", "other", "no", "missing tooth"]) == []
