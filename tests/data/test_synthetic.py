import numpy as np
import pytest

from mil.data import load
from mil.data.synthetic import is_positive, make_synthetic
from mil.exceptions import InputError


def test_positive_band_has_area_of_published_figure():
    axis = np.linspace(-3, 3, 600, endpoint=False)
    grid = np.stack(np.meshgrid(axis + 0.003, axis + 0.006), axis=-1)
    assert 36 * is_positive(grid).mean() == pytest.approx(17.625, abs=0.05)
    assert is_positive([[0, 0], [-2, -2], [-2, 2], [1, -2], [2.5, 1]]).tolist() == [1, 1, 0, 0, 0]


@pytest.mark.parametrize(
    ("rate", "numerator", "denominator"),
    [(k * 0.1, k, 10) for k in range(1, 11)]
    + [(1 / 3, 1, 3), (0.07, 7, 100), (np.float32(0.1), 1, 10), (1e-12, 1, 10**12), (0.3001, 3001, 10**4)],
)
def test_witness_counts_are_exact_ceilings(rate, numerator, denominator):
    data = make_synthetic(rate, n_bags=300, min_size=1, max_size=30)
    for bag, label, instance_labels in zip(data.bags, data.labels, data.instance_labels, strict=True):
        assert instance_labels.sum() == label * ((numerator * len(bag) + denominator - 1) // denominator)
    assert np.array_equal(is_positive(np.vstack(data.bags)), np.concatenate(data.instance_labels))


def test_labels_sizes_positions_and_points_are_uniform():
    data = make_synthetic(0.1, n_bags=10_000)
    assert data.labels.mean() == pytest.approx(0.5, abs=0.02)
    assert np.bincount([len(bag) for bag in data.bags]) / 10_000 == pytest.approx([0] + [0.1] * 10, abs=0.015)
    positions = [
        instance_labels.argmax()
        for instance_labels in data.instance_labels
        if len(instance_labels) == 10 and instance_labels.any()
    ]
    assert np.mean(positions) == pytest.approx(4.5, abs=0.5)
    points = np.vstack(data.bags)
    assert np.abs(points).max() <= 3
    witnesses = points[is_positive(points)]
    assert (np.abs(witnesses) < 0.5).all(axis=1).mean() == pytest.approx(1 / 17.625, abs=0.012)


def test_seed_determines_sample_and_rate_determines_name():
    assert load("synthetic").checksum() == load("synthetic/0.4", seed=0).checksum()
    assert load("synthetic").checksum() != load("synthetic", seed=1).checksum()
    assert load("synthetic", witness_rate=1).name == "synthetic/1.0"
    assert load("synthetic", witness_rate=0.1 + 0.2).name == "synthetic/0.3"


@pytest.mark.parametrize(
    ("option", "value"),
    [("witness_rate", value) for value in (0, 1.1, -0.1, np.nan, np.inf, "half", None, True, [0.1])]
    + [("n_bags", 0), ("n_bags", 2.5), ("n_bags", 10**12), ("min_size", 0), ("max_size", 0), ("seed", -1)],
)
def test_invalid_option_is_named(option, value):
    with pytest.raises(InputError, match=option):
        make_synthetic(**{option: value})


def test_raff_holt_bait_switches_class_between_parts():
    data = load("raff_holt", n_train=600, n_test=400)
    assert (data.split == "train").sum() == 600 and data.y[:600].sum() == 300 and data.y[600:].sum() == 200
    baits = [(bag < -9).all(axis=1) for bag in data.bags]
    assert np.array_equal([bait.sum() for bait in baits], data.y == (data.split == "test"))
    witnesses = np.array([instance_labels.sum() for instance_labels in data.instance_labels])
    background = np.array([(~bait).sum() for bait in baits]) - witnesses
    assert (set(witnesses[data.y == 0]), set(background[data.y == 0])) == ({0}, set(range(1, 10)))
    assert (set(witnesses[data.y == 1]), set(background[data.y == 1])) == ({1, 2, 3}, {1, 2, 3, 4})
    points, instance_labels, bait = (
        np.vstack(data.bags),
        np.concatenate(data.instance_labels) == 1,
        np.concatenate(baits),
    )
    assert points.shape[1] == 16
    for rows, mean, deviation in ((instance_labels, 0, 3), (bait, -10, 0.1), (~instance_labels & ~bait, 0, 1)):
        standardized = (points[rows] - mean) / deviation
        assert (standardized.mean(), standardized.std()) == pytest.approx((0, 1), abs=0.05)
    assert (
        {instance_labels[0] for instance_labels in data.instance_labels}
        == {instance_labels[-1] for instance_labels in data.instance_labels}
        == {0, 1}
    )


def test_raff_holt_test_bags_depend_only_on_seed():
    first, longer, other = (load("raff_holt", n_train=n, n_test=4, seed=seed) for n, seed in ((2, 0), (9, 0), (2, 1)))
    assert np.array_equal(np.vstack(first.bags[-4:]), np.vstack(longer.bags[-4:]))
    assert first.checksum() != other.checksum()
