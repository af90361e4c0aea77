import numpy as np
import pytest

from mil.evaluation import Protocol
from mil.evaluation.splits import make_class_splits
from mil.exceptions import InputError
from mil.model_selection.splitters import make_inner_splits


def make_labels(seed):
    rng = np.random.default_rng(seed)
    return rng.permutation(np.repeat([0, 1], rng.integers(12, 40, 2)))


def list_test_indices(splits):
    return [test.tolist() for _, test in splits]


@pytest.mark.parametrize("seed", range(5))
def test_folds_are_stratified_partition(seed):
    y = make_labels(seed)
    splits = make_class_splits(y, None, Protocol(folds=7, seed=seed), 0)
    assert sorted(np.concatenate(list_test_indices(splits))) == list(range(len(y)))
    for train, test in splits:
        assert sorted([*train, *test]) == list(range(len(y)))
        assert (abs(np.bincount(y[test]) - np.bincount(y) / 7) < 1).all()


def test_folds_depend_only_on_seed_and_repeat():
    def folds(repeat, **protocol):
        return list_test_indices(make_class_splits(make_labels(0), None, Protocol(**protocol), repeat))

    assert folds(1) == folds(1, repeats=2, selection="best_of_grid", scaling="none", inner_folds=3)
    assert folds(1) != folds(0) != folds(0, seed=1) != folds(1)


@pytest.mark.parametrize("seed", range(5))
def test_splits_keep_groups_disjoint(seed):
    y = make_labels(seed)
    groups = np.array([f"patient {n}" for n in np.random.default_rng(seed).integers(25, size=len(y))])
    splits = make_class_splits(y, groups, Protocol(folds=4), 0)
    assert list_test_indices(splits) != list_test_indices(make_class_splits(y, groups, Protocol(folds=4), 1))
    splits += make_inner_splits(y, groups, 3, seed)
    splits += make_class_splits(y, groups, Protocol(folds=None, train_per_class=2), 0)
    for train, test in splits:
        assert len(test) and not set(groups[train]) & set(groups[test])


def test_draw_uses_train_per_class():
    y, protocol = make_labels(0), Protocol(folds=None, train_per_class=8)
    [(train, test)], [(other, _)] = (make_class_splits(y, None, protocol, repeat) for repeat in (0, 1))
    assert np.bincount(y[train]).tolist() == [8, 8]
    assert sorted([*train, *test]) == list(range(len(y)))
    assert set(train) != set(other)


def test_inner_fold_count_is_limited_by_smallest_class():
    assert len(make_inner_splits(np.repeat([0, 1], [20, 3]), None, 5, 0)) == 3
    with pytest.raises(InputError, match="at least 2 training bags"):
        make_inner_splits(np.repeat([0, 1], [20, 1]), None, 5, 0)


@pytest.mark.parametrize(
    ("counts", "protocol", "message"),
    [
        ([9, 0], {}, "one class"),
        ([20, 4], {"folds": 5}, "4 or fewer"),
        ([20, 4], {"folds": None, "train_per_class": 4}, "leaves no test bag"),
    ],
)
def test_infeasible_split_is_rejected(counts, protocol, message):
    with pytest.raises(InputError, match=message):
        make_class_splits(np.repeat([0, 1], counts), None, Protocol(**protocol), 0)


@pytest.mark.parametrize("seed", range(5))
def test_draw_keeps_groups_whole(seed):
    y = np.repeat([0, 1], 30)
    patients = np.arange(60) // 3
    [(train, test)] = make_class_splits(y, patients, Protocol(folds=None, train_per_class=18, seed=seed), 0)
    assert np.bincount(y[train]).tolist() == [18, 18]
    assert sorted([*train, *test]) == list(range(60))
    assert not set(patients[train]) & set(patients[test])


def test_small_class_error_names_class():
    y = np.repeat([0, 1, 2], [6, 6, 1])
    with pytest.raises(InputError, match=r"'rare' has 1.*keep_labels=\[ductal,lobular\]"):
        make_class_splits(y, None, Protocol(folds=2), 0, ["ductal", "lobular", "rare"])
