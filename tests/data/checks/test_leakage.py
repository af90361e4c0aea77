"""Suspect features are removed or rejected, and honest features are unchanged."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.io import savemat

from mil.bags import storage
from mil.data import from_frame, load, read
from mil.data.checks import leakage, validate_dataset
from mil.data.dataset_builder import DatasetBuilder
from mil.data.source import Source
from mil.exceptions import DataError, DataWarning

pytestmark = pytest.mark.filterwarnings("error")

BAG_COUNT, SIZE = 24, 3
BAG = np.repeat(np.arange(BAG_COUNT), SIZE)
RNG = np.random.default_rng(0)
Y = RNG.permutation(BAG_COUNT) % 2
X = RNG.normal(size=(len(BAG), 2))
X[::SIZE, 0] += 9 * Y  # an honest feature may identify the witnesses by itself
X = X.round(3)
WITNESS = Y[BAG] * (np.arange(len(BAG)) % SIZE == 0)
SCORE = RNG.lognormal(size=BAG_COUNT)
GRADE = SCORE.argsort().argsort() // 8
SOURCE = 6 + (2 * Y - 1) * RNG.uniform(0.01, 2, BAG_COUNT)
DROPPED = {
    "copy": (3 - Y[BAG], "restates the label"),
    "copy with a missing value": (np.r_[np.nan, Y[BAG][1:]], "restates the label"),
    "finer classes": ((Y + 2 * RNG.integers(2, size=BAG_COUNT))[BAG], "restates the label"),
    "missing in one class": (np.where(Y[BAG], X[:, 1] + 1, np.nan), "by its missing values"),
    "witnesses": (WITNESS, "instance labels"),
    "witnesses but one": (2 * WITNESS * (Y.argmax() != BAG) - 1, "instance labels"),
    "shuffled bag number": (RNG.permutation(BAG_COUNT)[BAG], "id of bags"),
    "row": (900 + np.arange(len(BAG)), "counter"),
    "increasing row": (RNG.integers(1, 9, len(BAG)).cumsum(), "counter"),
    "shuffled row": (RNG.permutation(len(BAG)), "counter"),
    "row within bag": (np.arange(len(BAG)) % SIZE, "counter"),
}
AMBIGUOUS = {
    "source or marker of a small study": (SOURCE[BAG], "alone decides"),
    "instance-level source": (-(2 * Y[BAG] - 1) * RNG.uniform(0.01, 2, len(BAG)), "alone decides"),
    "noisy copy": (Y[BAG] + X[:, 1] / 100, "alone decides"),
    "second label": (RNG.integers(2, size=BAG_COUNT)[BAG], "may be a label"),
    "fold": (RNG.permutation(BAG_COUNT)[BAG] % 5, "fold"),
    "sorted integers": (RNG.integers(1, 9, BAG_COUNT).cumsum()[BAG], "id of bags"),
}
SURVIVAL = {"time_column": "months", "event_column": "died"}
CONTINUOUS = {"label_column": "score", "outcome": "continuous"}


def make_frame(**columns):
    return pd.DataFrame({"bag": BAG, "label": Y[BAG], "u": X[:, 0], "v": X[:, 1], **columns})


def save_bags(format, matrix, directory):
    path = directory / f"bags.{format}"
    if format == "npz":
        np.savez(path, X=matrix, bag_ids=BAG, y=Y)
    elif format == "mat":
        savemat(path, {"features": matrix, "bag_ids": BAG, "labels": Y[BAG]})
    elif format == "svm":
        cells = [" ".join(f"{k}:{value}" for k, value in enumerate(row, 1)) for row in matrix]
        path.write_text("".join(f"{k}:{bag}:{Y[bag]} {cells[k]}\n" for k, bag in enumerate(BAG)))
    else:
        np.savetxt(path, np.c_[Y[BAG], BAG, matrix], "%g", ",")
    return path


def validate_bags(bags, labels):
    return validate_dataset(DatasetBuilder(list(bags), np.arange(len(bags)), labels=labels), Source("bags"))


@pytest.mark.parametrize("kind", DROPPED)
def test_leak_is_dropped_and_keep_columns_restores_it(kind):
    values, reason = DROPPED[kind]
    with pytest.warns(DataWarning, match=rf"Feature w .*{reason}.*keep_columns=\[w\]") as caught:
        data = from_frame(make_frame(w=values), impute="mean")
    assert (data.feature_names, data.dropped_features) == (["u", "v"], {2: "w"})
    assert str(caught[0].message).removeprefix("frame: ") in data.notes
    np.testing.assert_array_equal(np.vstack(data.bags), X)
    for options in ({"keep_columns": "w"}, {"require_labels": False}, {"n_features": 3}):
        assert from_frame(make_frame(w=values), impute="mean", **options).feature_names == ["u", "v", "w"]


@pytest.mark.parametrize("kind", AMBIGUOUS)
def test_possible_measurement_raises_error_with_both_options(kind):
    values, reason = AMBIGUOUS[kind]
    frame = make_frame(w=values, noise=X[::-1, 1])
    with pytest.raises(DataError, match=rf"Feature w .*{reason}.*ignore_columns=\[w\].*keep_columns=\[w\]"):
        from_frame(frame)
    assert from_frame(frame, ignore_columns="w", group_column=False).feature_names == ["u", "v", "noise"]
    assert from_frame(frame, keep_columns="w").feature_names == ["u", "v", "w", "noise"]


@pytest.mark.parametrize(
    ("options", "leak"),
    [
        (SURVIVAL, (30.44 * SCORE).round()),
        (SURVIVAL, np.where(Y, 30.44 * SCORE, 0)),
        (SURVIVAL, 1 - Y),
        (CONTINUOUS, 10**-SCORE),
        (CONTINUOUS, 1 * (SCORE > 1)),
        (CONTINUOUS, np.r_[99, SCORE[1:]]),
        ({"label_column": "grade"}, SCORE),
        ({"label_column": "grade"}, np.array([7, 1, 4])[GRADE]),
        ({"label_column": "grade"}, 1 * (GRADE == 1)),
        ({"label_column": "grade", "positive_label": 1}, SCORE),
        ({"label_column": ["died", "high"]}, 1 * (SCORE <= 1)),
        ({"label_column": ["died", "high"]}, Y + (SCORE > 1)),
    ],
)
def test_restatement_of_any_target_is_dropped(options, leak):
    table = pd.DataFrame({"months": SCORE, "score": SCORE, "died": Y, "grade": GRADE, "high": SCORE > 1})
    frame = make_frame(os_days=leak[BAG]).drop(columns="label")
    with pytest.warns(DataWarning, match="os_days restates"):
        data = from_frame(frame, labels=table.assign(bag=range(BAG_COUNT)), **options)
    assert data.feature_names == ["u", "v"]


def make_study(marker, **targets):
    frame = pd.DataFrame({"bag": range(len(marker)), "w": marker, **targets})
    return frame.loc[frame.index.repeat(2)].assign(u=np.random.default_rng(0).random(2 * len(frame)))


@pytest.mark.parametrize("label_column", ["high", ["other", "high"]])
def test_source_of_label_is_dropped_among_enough_bags(label_column):
    rng = np.random.default_rng(0)
    source = rng.normal(6, 1, 40)
    frame = make_study(source, high=source > 6, other=rng.integers(2, size=40))
    options = {"label_column": label_column, "ignore_columns": ["other"] * (label_column == "high")}
    with pytest.warns(DataWarning, match=r"Feature w restates the label.*keep_columns=\[w\]"):
        assert from_frame(frame, **options).dropped_features == {0: "w"}
    assert from_frame(frame, keep_columns="w", **options).feature_names == ["w", "u"]


@pytest.mark.parametrize(("bag_count", "class_count", "shift"), [(16, 2, 4), (12, 3, 5), (60, 2, 8)])
def test_marker_that_separates_classes_raises_error_with_both_options(bag_count, class_count, shift):
    y = np.arange(bag_count) % class_count
    frame = make_study(np.random.default_rng(0).normal(shift * y), label=y)
    with pytest.raises(DataError, match=r"Feature w alone decides.*ignore_columns=\[w\].*keep_columns=\[w\]"):
        from_frame(frame)
    assert from_frame(frame, keep_columns="w").feature_names == ["w", "u"]


@pytest.mark.parametrize("format", ["csv", "npz", "mat", "svm"])
def test_advice_applies_to_every_format(format, tmp_path):
    path = save_bags(format, np.c_[X[:, 0], WITNESS, X[:, 1]], tmp_path)
    with pytest.warns(DataWarning) as caught:
        data = read(path)
    np.testing.assert_array_equal(np.vstack(data.bags), X)
    assert data.dropped_features == {1: ""}
    number = int(re.search(r"keep_columns=\[(\d+)\].*instance_label_column=\1", str(caught[0].message))[1])
    np.testing.assert_array_equal(np.vstack(read(path, ignore_columns=[number]).bags), X)
    data = read(path, instance_label_column=number)
    np.testing.assert_array_equal(np.vstack(data.bags), X)
    np.testing.assert_array_equal(np.concatenate(data.instance_labels), WITNESS)
    assert read(path, keep_columns=[number]).bags[0].shape[1] == 3
    new = read(path, ignore_columns=[number], require_labels=False, n_features=2)
    np.testing.assert_array_equal(np.vstack(new.bags), X)


@pytest.mark.parametrize("is_streamed", [False, True])
def test_leak_is_dropped_from_directory(is_streamed, tmp_path, monkeypatch):
    if is_streamed:
        monkeypatch.setattr(storage, "LARGE_VALUES", 10)
    for index, bag in enumerate(np.split(np.c_[Y[BAG], X], BAG_COUNT)):
        np.save(tmp_path / f"{index:02}.npy", bag)
    labels = pd.DataFrame({"bag": [f"{index:02}" for index in range(BAG_COUNT)], "label": Y})
    with pytest.warns(DataWarning, match="number 1 restates"):
        data = read(tmp_path, labels=labels)
    assert getattr(data.bags, "on_disk", False) == is_streamed and data.notes[-1] == "Features (2): columns 2, 3."
    np.testing.assert_array_equal(np.vstack(list(data.bags)), X)


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_wide_and_sparse_bags_are_checked_in_blocks(convert, monkeypatch):
    monkeypatch.setattr(leakage, "_BLOCK_VALUES", 1)
    matrix = np.c_[np.zeros((len(BAG), 5)), np.tile(X, 15), WITNESS]
    with pytest.warns(DataWarning, match="number 36 looks like a copy of the instance labels"):
        data = validate_bags([convert(bag) for bag in np.split(matrix, BAG_COUNT)], Y)
    assert data.bags[0].shape[1] == 35


def test_honest_features_are_unchanged():
    for seed in range(30):
        rng = np.random.default_rng(seed)
        honest = {
            "years": rng.integers(20, 90, BAG_COUNT)[BAG],
            "weight": (rng.normal(70, 9, BAG_COUNT) + 5 * Y)[BAG],
            "sex": rng.integers(2, size=BAG_COUNT)[BAG],
            "marker": rng.normal(size=len(BAG)) + 6 * Y[BAG],
            "count": rng.poisson(3, len(BAG)),
            "bit": rng.integers(2, size=len(BAG)),
            "lipid": rng.integers(1000, size=len(BAG)),
            "same": 1,
            "dose_mg": rng.choice([50, 100], BAG_COUNT)[BAG],
            "ever_smoked": rng.integers(2, size=BAG_COUNT)[BAG],
            "timepoint": BAG % 3,
        }
        assert from_frame(make_frame(**honest)).feature_names == ["u", "v", *honest]


def test_strong_correlate_of_number_and_well_separated_classes_are_unchanged():
    marker = np.log(SCORE) + np.random.default_rng(1).normal(0, 0.3, BAG_COUNT)
    frame = make_frame(score=SCORE[BAG], marker=marker[BAG]).drop(columns="label")
    assert from_frame(frame, **CONTINUOUS).feature_names == ["u", "v", "marker"]
    assert not validate_bags(np.split(X + 30 * Y[BAG, None], BAG_COUNT), Y).dropped_features


@pytest.mark.parametrize("name", ["cell_id", "CellID", "cv fold"])
def test_integers_with_id_name_are_dropped(name):
    with pytest.warns(DataWarning, match=f"{name} looks like an id"):
        data = from_frame(make_frame(**{name: np.random.default_rng(0).integers(10**6, size=len(BAG))}))
    assert data.feature_names == ["u", "v"]


def test_fold_number_is_dropped_and_patient_number_becomes_group():
    with pytest.warns(DataWarning) as caught:
        data = from_frame(make_frame(kfold=AMBIGUOUS["fold"][0], w=700 + BAG // 2))
    assert data.feature_names == ["u", "v"] and data.groups.tolist() == (700 + np.arange(BAG_COUNT) // 2).tolist()
    assert any("kfold looks like a fold number" in str(warning.message) for warning in caught)


def test_padding_is_removed_unless_keep_padding_is_set():
    frame = make_frame()
    frame.loc[[2, 7, 8], ["u", "v"]] = 0
    with pytest.warns(DataWarning, match="3 rows .* padding"):
        data = from_frame(frame)
    np.testing.assert_array_equal(np.vstack(data.bags), np.delete(X, [2, 7, 8], axis=0))
    assert data.source_rows[2].tolist() == [7]
    assert len(np.vstack(from_frame(frame, keep_padding=True).bags)) == len(BAG)


def test_notes_list_features():
    assert from_frame(make_frame()).notes[-1] == "Features (2): u, v."
    note = from_frame(make_frame(**{f"e{k}": X[:, 1] + k for k in range(98)})).notes[-1]
    assert note == "Features (100): u, v, e0, e1, e2, e3, e4, e5, e6, ..., e97."


def test_benchmarks_have_no_suspect_features(mirror):
    for name in ("musk1", "musk2", "elephant", "fox", "tiger", "synthetic", "newsgroups"):
        data = load(name)
        assert len(validate_bags(data.bags, data.labels).notes) == 1
    for path in sorted((mirror / "formats").iterdir()):
        if path.suffix != ".names":
            assert read(path).notes[-1].startswith("Features")


@pytest.mark.parametrize("has_unmarked_bag", [False, True])
def test_instance_labels_in_last_column_of_cell_array_are_not_features(has_unmarked_bag, tmp_path, recwarn):
    flags = WITNESS * ((Y.argmax() != BAG) | (not has_unmarked_bag))
    cells = np.empty((BAG_COUNT, 2), dtype=object)
    cells[:, 0], cells[:, 1] = [*np.split(np.c_[X, flags], BAG_COUNT)], Y
    savemat(path := tmp_path / "bags.mat", {"data": cells})
    np.testing.assert_array_equal(np.vstack(read(path).bags), X)
    assert any("keep_columns=[3]" in str(warning.message) for warning in recwarn) == has_unmarked_bag == bool(recwarn)
    assert read(path, ignore_columns=[3]).instance_labels is None
    assert read(path, keep_columns=[3]).bags[0].shape[1] == 3
    for width in (2, 3):
        assert read(path, require_labels=False, n_features=width).bags[0].shape[1] == width
    with pytest.raises(DataError, match="fixed by the format"):
        read(path, label_column=1)


def test_copy_of_number_with_instance_noise_is_dropped():
    frame = make_frame(score=SCORE[BAG], w=SCORE[BAG] + X[:, 1] / 1000).drop(columns="label")
    with pytest.warns(DataWarning, match="w restates the label"):
        assert from_frame(frame, **CONTINUOUS).feature_names == ["u", "v"]


@pytest.mark.parametrize("seed", range(5))
def test_strong_marker_among_many_bags_is_unchanged(seed):
    y = np.arange(200) % 2
    assert from_frame(make_study(np.random.default_rng(seed).normal(3 * y), label=y)).feature_names == ["w", "u"]


def test_column_cannot_be_both_kept_and_ignored():
    with pytest.raises(DataError, match="both list 'u'"):
        from_frame(make_frame(), keep_columns="u", ignore_columns="u")
