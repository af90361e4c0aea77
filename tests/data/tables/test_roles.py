"""Column roles, labels and ids of tables."""

import re

import numpy as np
import pandas as pd
import pytest

from mil.data import from_frame, read
from mil.exceptions import DataError, DataWarning
from tests.data.tables.samples import BAG, BAG_COUNT, BAG_SIZE, CLEAN_CSV, X, Y, make_frame, read_text

pytestmark = pytest.mark.filterwarnings("error")


def make_csv(*labels):
    rows = (f"{bag},{label},{value}\n" for bag, label in enumerate(labels) for value in (bag, 9 - bag))
    return "bag,label,u\n" + "".join(rows)


def write_arff(path, **attributes):
    header = "@relation r\n@attribute id string\n@attribute bag relational\n"
    header += "@attribute u real\n@attribute v real\n@end bag\n"
    header += "".join(f"@attribute {name} {'real' if name == 'age' else '{0,1}'}\n" for name in attributes)
    bags = ["\\n".join(f"{u},{v}" for u, v in bag) for bag in np.split(X, BAG_COUNT)]
    rows = zip(range(BAG_COUNT), map('"{}"'.format, bags), *attributes.values(), strict=True)
    path.write_text(header + "@data\n" + "".join(",".join(map(str, row)) + "\n" for row in rows))
    return path


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (CLEAN_CSV.replace("é,1,3", "é,0,3"), {}, "dataset.instance_label_column=label"),
        (CLEAN_CSV.replace("é,1,3", "é,,3"), {}, "line 4, column 2 (label): the label is missing"),
        (CLEAN_CSV.replace("bag", "thing"), {}, "dataset.bag_column=NAME"),
        (CLEAN_CSV.replace("label", "kind"), {}, "dataset.label_column=NAME"),
        (CLEAN_CSV.replace(",u,", ",class,"), {}, "could both be the label"),
        (CLEAN_CSV.replace(",u,", ",v,"), {}, "more than one column is named v"),
        (CLEAN_CSV, {"group_column": "u"}, "A bag belongs to one group"),
        (CLEAN_CSV, {"ignore_columns": ["w"]}, "has no column 'w'"),
        (CLEAN_CSV, {"positive_label": "yes"}, "The labels are 0, 1"),
        (CLEAN_CSV, {"format": "word"}, "Choose from csv"),
        ("1,a,0.5\n1,a,0.1\n0,b,0.2\n1,b,0.3\n", {}, "dataset.instance_label_column=1"),
        ("a,1,0.5,0\na,1,0.1,0\nb,0,0.2,1\nc,0,0.3,0\n", {}, "the second and the last column"),
        (make_csv("a", "b", "c"), {}, "dataset.positive_label=LABEL"),
        (make_csv(1, 1), {}, "two classes"),
    ],
)
def test_role_error_names_cause_and_option(tmp_path, text, options, message):
    with pytest.raises(DataError, match=re.escape(message)):
        read_text(tmp_path, text, **options)


@pytest.mark.parametrize("labels", [("+1", "-1"), ("Yes", "no"), ("active", "inactive"), ("musk", "non-musk")])
def test_positive_label_is_inferred(tmp_path, labels):
    data = read_text(tmp_path, make_csv(*labels))
    assert (data.labels.tolist(), data.y.tolist()) == (list(labels), [1, 0])


def test_positive_label_option_matches_across_types(tmp_path):
    with pytest.warns(DataWarning, match=r"dataset\.positive_label"):
        assert read_text(tmp_path, make_csv(10, 9)).positive_label == 10
    assert read_text(tmp_path, make_csv("x", "1", "z"), positive_label=1).y.tolist() == [0, 1, 0]
    assert read_text(tmp_path, make_csv("yes", "no"), positive_label=False).y.tolist() == [0, 1]


@pytest.mark.parametrize(("positive", "negative"), [("unhealthy", "healthy"), ("non-normal", "normal")])
def test_baseline_label_is_not_inferred_as_positive(positive, negative):
    frame = make_frame(label=np.array([negative, positive])[Y[BAG]])
    with pytest.warns(DataWarning, match=r"dataset\.positive_label"):
        assert from_frame(frame).positive_label == positive
    assert from_frame(frame, positive_label=negative).positive_label == negative


def test_bag_without_label_is_excluded(tmp_path):
    with pytest.warns(DataWarning, match=r"without a label \(1 of 3\): 1"):
        assert read_text(tmp_path, make_csv(1, "", 0)).bag_ids.tolist() == [0, 2]


def test_role_columns_are_not_features(tmp_path):
    text = "id,patient,slide,tile,instance_label,u\n1,5,007,1,0,.5\n2,5,007,2,1,.1\n3,6,7,1,0,.2\n4,6,7,2,0,.4\n"
    data = read_text(tmp_path, text)
    assert (data.bag_ids.tolist(), data.groups.tolist(), data.feature_names) == (["007", "7"], [5, 6], ["u"])
    assert (data.y.tolist(), np.concatenate(data.instance_labels).tolist()) == ([1, 0], [0, 1, 0, 0])
    assert data.instance_ids[1].tolist() == [1, 2]


@pytest.mark.parametrize("dtype", ["int64", "str", "object", "category"])
def test_frame_ids_keep_their_type(dtype):
    ids = pd.Series(BAG if dtype == "int64" else BAG.astype(str)).astype(dtype)
    data = from_frame(make_frame(bag=ids, instance_id=ids))
    assert (data.bag_ids.tolist(), np.concatenate(data.instance_ids).tolist()) == (ids.unique().tolist(), ids.tolist())


def test_label_column_can_be_instance_label_column(tmp_path):
    data = read_text(tmp_path, CLEAN_CSV.replace("é,1,1.5", "é,0,1.5"), instance_label_column="label")
    assert (data.y.tolist(), data.instance_labels[0].tolist()) == ([1, 0], [0, 1])


def test_text_columns_and_label_copies_are_reported():
    with pytest.warns(DataWarning, match="w restates the label"):
        from_frame(make_frame(w=5 - 3 * Y[BAG]))
    with pytest.warns(DataWarning, match="w .* instance labels"):
        from_frame(make_frame(w=Y[BAG] * (np.arange(len(BAG)) % BAG_SIZE == 1)))
    data = from_frame(make_frame(w="CCO"))
    assert (data.feature_names, list(data.bag_columns)) == (["u", "v"], ["w"])
    assert "Non-numeric columns are not features: column 5 (w)." in data.notes


def test_complex_column_is_rejected():
    with pytest.raises(DataError, match=r"row 1, column 5 \(w\).*not a finite number"):
        from_frame(make_frame(w=X[:, 0] + 1j))


def test_sequences_with_only_counts_are_rejected():
    sequences = ["CASS" + "".join(letters) for letters in np.random.default_rng(0).choice(list("GLY"), (len(BAG), 6))]
    frame = make_frame(cdr3=sequences, duplicate_count=1 + np.arange(len(BAG)) * 7 % 11)
    assert from_frame(frame).feature_names == ["u", "v", "duplicate_count"]
    with pytest.raises(DataError, match=r"\(cdr3\) contains sequences.*ignore_columns=\[3\]"):
        from_frame(frame.drop(columns=["u", "v"]))
    assert from_frame(frame.drop(columns=["u", "v"]), ignore_columns=[3]).feature_names == ["duplicate_count"]


def test_unselected_arff_labels_are_not_features(tmp_path):
    other, age = np.roll(Y, 1), np.random.default_rng(0).integers(20, 80, BAG_COUNT)
    path = write_arff(tmp_path / "a.arff", age=age, frog=Y, toad=other, newt=np.roll(Y, 2))
    with pytest.raises(DataError, match=r"several labels: frog, toad, newt.*dataset\.label_column"):
        read(path)
    data = read(path, label_column="toad")
    assert (data.feature_names, data.y.tolist()) == (["u", "v", "age"], other.tolist())
    assert read(path, ignore_columns=["toad", "newt"]).y.tolist() == Y.tolist()
    model_features = ["u", "v", "age", "frog", "toad"]
    for options in ({"feature_names": model_features}, {"n_features": 5}):
        assert read(path, require_labels=False, **options).feature_names == model_features
    with pytest.warns(DataWarning, match="may be labels too: frog"):
        assert read(write_arff(path, frog=other, label=Y)).feature_names == ["u", "v"]
    assert read(write_arff(path, patient=np.arange(BAG_COUNT) // 2, toxic=Y)).groups is not None


@pytest.mark.parametrize("ids", [700 + BAG // 2, [f"c{bag // 2}" for bag in BAG]])
@pytest.mark.parametrize("blank", ["no blank", None, "NA"])
@pytest.mark.parametrize("name", ["case_id", "MRN"])
def test_patient_column_with_blank_cell_is_group_column(ids, blank, name):
    column = [blank if row == 0 and blank != "no blank" else value for row, value in enumerate(ids)]
    data = from_frame(make_frame(**{name: column}))
    assert (data.feature_names, data.groups.tolist()) == (["u", "v"], list(ids)[::BAG_SIZE])


def test_binary_case_column_is_not_group_column():
    frame = make_frame(case=np.roll(Y, 1)[BAG])
    with pytest.raises(DataError, match="case is constant in each bag and has two values"):
        from_frame(frame)
    assert from_frame(frame, keep_columns="case").groups is None


def test_measurement_with_role_like_name_stays_feature():
    integers = np.random.default_rng(0).integers(9, size=len(BAG))
    columns = {"level1": X[:, 1] + 1, "row": integers, "index": X[:, 1] + 2, "mol": X[:, 1] + 3, "patch": X[:, 1] + 4}
    assert from_frame(make_frame(**columns)).feature_names == ["u", "v", *columns]
    for name, values in (("row", np.arange(len(BAG))), ("image", integers), ("index", integers)):
        with pytest.warns(DataWarning, match=rf"Not used.*\({name}\).*keep_columns"):
            assert from_frame(make_frame(**{name: values})).feature_names == ["u", "v"]
    assert from_frame(make_frame(tile=integers), keep_columns="tile").feature_names == ["u", "v", "tile"]


@pytest.mark.parametrize(
    ("layout", "options"), [("iby", {}), ("iyb", {}), ("iby", {"bag_column": 2, "label_column": 3})]
)
def test_headerless_row_counter_is_not_feature(layout, options, tmp_path):
    columns = {"i": 1 + np.arange(len(BAG)), "b": BAG, "y": Y[BAG]}
    np.savetxt(path := tmp_path / "a.data", np.c_[*(columns[letter] for letter in layout), X], "%g", ",")
    data = read(path, **options)
    assert (np.vstack(data.bags).tolist(), data.y.tolist()) == (X.tolist(), Y.tolist())
    if options:
        assert read(path, require_labels=False, n_features=3, **options).bags[0].shape[1] == 3


@pytest.mark.parametrize("template", ["{y},{b},{x}", "{b},{y},{x}", "{b},{x},{y}", "{b},{x}"])
@pytest.mark.parametrize("labels", [(1, 0, 1), (0, 0, 0)])
def test_headerless_prediction_file_matches_n_features(tmp_path, template, labels):
    values = [[3, 8], [9, 2], [4, 4], [1, 7], [6, 5], [2, 9]]
    lines = [template.format(y=labels[row // 2], b=11 + row // 2, x=f"{u},{v}") for row, (u, v) in enumerate(values)]
    data = read_text(tmp_path, "\n".join(lines), require_labels=False, n_features=2)
    assert (np.vstack(data.bags).tolist(), data.bag_ids.tolist()) == (values, [11, 12, 13])
    assert (data.labels.tolist() == list(labels)) if "{y}" in template else (data.labels is None)


def test_prediction_file_matches_feature_names(tmp_path):
    assert read_text(tmp_path, make_csv("?", "?"), require_labels=False).labels is None
    assert read_text(tmp_path, make_csv("a", "b", "c"), require_labels=False).positive_label is None
    data = read_text(tmp_path, "bag,activity\na,0.5\na,0.7\n", require_labels=False, feature_names=["activity"])
    assert (data.labels, data.feature_names) == (None, ["activity"])
