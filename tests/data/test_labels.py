"""Missing and ambiguous class labels."""

import numpy as np
import pandas as pd
import pytest

from mil import DataError, DataWarning
from mil.data import from_frame


def read_labels(labels, in_label_table=False, **options):
    table = pd.DataFrame({"bag": [f"b{index}" for index in range(len(labels))], "label": labels})
    frame = table.loc[table.index.repeat(2)].assign(u=np.random.default_rng(0).random(2 * len(labels)))
    if in_label_table:
        return from_frame(frame.drop(columns="label"), labels=table, **options)
    return from_frame(frame, **options)


@pytest.mark.parametrize("in_label_table", [False, True])
@pytest.mark.parametrize("positive_label", [None, "yes"])
@pytest.mark.parametrize("missing", ["Pending", "Not Performed", "None", "-999"])
def test_missing_label_is_excluded_unless_keep_labels_names_it(missing, positive_label, in_label_table):
    labels = ["yes", missing, "no", "yes", missing, "no"]
    with pytest.warns(DataWarning, match=r"\(2 of 6\): b1, b4"):
        data = read_labels(labels, in_label_table, positive_label=positive_label)
    assert data.y.tolist() == [1, 0, 1, 0]
    data = read_labels(labels, in_label_table, positive_label=positive_label, keep_labels=["yes", "no", missing])
    assert data.labels.tolist() == labels
    assert read_labels(labels, require_labels=False).labels is None


def test_missing_label_is_excluded_before_threshold():
    with pytest.warns(DataWarning, match="without a label"):
        assert read_labels(["7.5", "n.d.", "3", "6"], label_threshold=6).y.tolist() == [1, 0, 1]


@pytest.mark.parametrize(
    ("labels", "positive_label"),
    [(["None", "crack", "rust"], None), (["-", "crack", "rust"], "rust"), (["maybe", "yes", "no"], "yes")],
)
def test_ambiguous_label_raises_error_with_both_choices(labels, positive_label):
    with pytest.raises(DataError, match=rf"'{labels[0]}' may be a class.*keep_labels.*keep_labels"):
        read_labels(labels * 2, positive_label=positive_label)
    assert len(read_labels(labels * 2, positive_label=positive_label, keep_labels=labels).bags) == 6


def test_none_is_a_class_among_grades_and_negative_in_a_pair():
    assert read_labels(["None", "mild", "severe"] * 2).classes == ["None", "mild", "severe"]
    with pytest.warns(DataWarning, match="guess"):
        assert read_labels(["None", "Crack"] * 2).positive_label == "Crack"


def test_missing_instance_label_is_not_negative():
    frame = pd.DataFrame({"bag": list("aabb"), "witness": ["yes", "Pending", "no", "no"], "u": [0.1, 0.7, 0.2, 0.4]})
    data = from_frame(frame)
    assert data.y.tolist() == [1, 0] and np.concatenate(data.instance_labels).tolist() == [1, -1, 0, 0]


def test_trailing_punctuation_is_not_a_class():
    assert read_labels(["tumor.", "normal", "tumor", "normal"]).classes == ["normal", "tumor"]


@pytest.mark.parametrize("missing", ["N/A (no tissue)", "Not scored", "Unknown/Other"])
def test_missing_label_beside_class_names_is_excluded(missing):
    with pytest.warns(DataWarning, match="without a label"):
        assert read_labels([missing, "LUAD", "LUSC"], positive_label="LUAD").y.tolist() == [1, 0]


@pytest.mark.parametrize(
    "labels", [["Y", "N", "yes", "no"], ["pos", "0", "positive", "neg"], ["in_situ", "normal.", "in situ", "normal"]]
)
def test_spellings_of_class_are_merged(labels):
    assert read_labels(labels, positive_label=labels[2]).y.tolist() == [1, 0, 1, 0]


@pytest.mark.parametrize("labels", [["failed"] * 2 + ["0", "1"] * 8, ["tumour"] + ["tumor", "normal"] * 8])
def test_rare_third_label_raises_error_unless_keep_labels_names_it(labels):
    with pytest.raises(DataError, match=f"{labels[0]}.*keep_labels"):
        read_labels(labels)
    assert len(read_labels(labels, keep_labels=sorted(set(labels))).classes) == 3
