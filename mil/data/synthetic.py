"""Synthetic bags: Gehler & Chapelle's (2007) with a known witness rate, and Raff & Holt's (2023) test."""

from fractions import Fraction
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike

from mil.data.dataset import Dataset
from mil.data.tables.limits import MAX_VALUES
from mil.exceptions import InputError

HALF_WIDTH = 3.0
_RAFF_HOLT_FEATURES = 16
_RAFF_HOLT_MAX_SIZE = 10


def is_positive(points: ArrayLike) -> np.ndarray:
    """Whether each (x, y) of the square [-3, 3]^2 lies in the positive band.

    Parameters
    ----------
    points : array-like of shape (..., 2)
        The last axis holds x and y.

    Returns
    -------
    ndarray of bool
        One value per point.
    """
    points = np.asarray(points, dtype=np.float64)
    if points.shape[-1:] != (2,):
        raise InputError(f"points must have two columns, x and y; got shape {points.shape}.")
    x = points[..., 0]
    y = points[..., 1]
    upper_left = (x < 0) & (y > 0) & (y > x + 2)
    bottom = (x > -1) & (y < -1)
    right = (y < x - 2) | ((y < x - 1) & (y > 5 - 3 * x))
    return ~(upper_left | bottom | right)


def make_synthetic(
    witness_rate: float = 0.4, n_bags: int = 130, min_size: int = 1, max_size: int = 10, seed: int = 0
) -> Dataset:
    """Draw bags with known instance labels.

    A fair coin labels each bag, and its size m is uniform on `min_size`..`max_size`. A positive bag has
    ceil(witness_rate * m) points from the positive band, at random rows. All other points come from the
    rest of the square. Points are uniform in their region.

    Parameters
    ----------
    witness_rate : float, default=0.4
        The fraction of witnesses in a positive bag, above 0 and at most 1.
    n_bags : int, default=130
        The number of bags.
    min_size, max_size : int, default=1 and 10
        The range of bag sizes, both ends included.
    seed : int, default=0
        The same seed gives the same bags.

    Returns
    -------
    Dataset
        Bags of two features, with `instance_labels`.

    Examples
    --------
    >>> make_synthetic(n_bags=4, min_size=5, max_size=5)
    Dataset('synthetic/0.4', 4 bags, 20 instances)
    """
    rate = _parse_rate(witness_rate)
    _check_integer("n_bags", n_bags, 1)
    _check_integer("min_size", min_size, 1)
    _check_integer("max_size", max_size, min_size)
    _check_integer("seed", seed, 0)
    if 2 * int(n_bags) * int(max_size) > MAX_VALUES:
        raise InputError(f"n_bags x max_size must be at most {MAX_VALUES // 2:,}; got {n_bags} x {max_size}.")

    rng = np.random.default_rng(seed)
    labels = rng.integers(0, 2, n_bags)
    sizes = rng.integers(min_size, max_size + 1, n_bags)
    unique_sizes, size_indices = np.unique(sizes, return_inverse=True)
    witness_count = labels * np.array([-(-rate * int(size) // 1) for size in unique_sizes])[size_indices]

    ends = np.cumsum(sizes)
    starts = ends - sizes
    bag_indices = np.repeat(np.arange(n_bags), sizes)
    is_witness = np.arange(len(bag_indices)) - starts[bag_indices] < witness_count[bag_indices]
    # Shuffle inside each bag, or a method that breaks ties by position would have an advantage.
    is_witness = is_witness[np.lexsort((rng.random(len(bag_indices)), bag_indices))]

    points = np.empty((len(bag_indices), 2))
    points[is_witness] = _sample_region(rng, int(is_witness.sum()), positive=True)
    points[~is_witness] = _sample_region(rng, int((~is_witness).sum()), positive=False)
    instance_labels = is_witness.astype(np.int64)
    bag_slices = [slice(start, end) for start, end in zip(starts.tolist(), ends.tolist(), strict=True)]
    return Dataset(
        bags=[points[rows] for rows in bag_slices],
        labels=labels,
        bag_ids=np.arange(1, n_bags + 1),
        instance_labels=[instance_labels[rows] for rows in bag_slices],
        name=f"synthetic/{float(rate)}",
        feature_names=["x", "y"],
    )


def make_raff_holt(n_train: int = 200, n_test: int = 200, seed: int = 0) -> Dataset:
    """Draw Raff & Holt's (2023) test of whether a method obeys the standard assumption.

    In each of 16 features, background is N(0, 1), a witness N(0, 3^2) and bait N(-10, 0.1^2). A negative bag has 1 to 9
    background points. A positive one has 1 to 3 witnesses and 1 to 4 background points. One bait point is added to each
    negative training bag and to each positive test bag.

    Under the assumption, no instance is evidence for a negative bag, so the bait is uninformative. A method that learns
    from it ranks the test bags in reverse, and gets a test AUC below 0.5.

    Parameters
    ----------
    n_train, n_test : int, default=200
        The number of bags in each part. Every second bag is positive.
    seed : int, default=0
        The same seed gives the same bags.

    Returns
    -------
    Dataset
        Bags with their `split` and `instance_labels`, in which bait is negative.

    Examples
    --------
    >>> data = make_raff_holt(n_train=2, n_test=2)
    >>> data.split.tolist(), data.labels.tolist()
    (['train', 'train', 'test', 'test'], [0, 1, 0, 1])
    >>> [bool((bag.mean(axis=1) < -9).any()) for bag in data.bags]
    [True, False, False, True]
    """
    _check_integer("n_train", n_train, 2)
    _check_integer("n_test", n_test, 2)
    _check_integer("seed", seed, 0)
    max_bags = MAX_VALUES // (_RAFF_HOLT_FEATURES * _RAFF_HOLT_MAX_SIZE)
    if int(n_train) + int(n_test) > max_bags:
        raise InputError(f"n_train + n_test must be at most {max_bags:,}; got {n_train} + {n_test}.")

    split = np.repeat(["train", "test"], [n_train, n_test])
    labels = np.concatenate([np.arange(n_train), np.arange(n_test)]) % 2
    # One generator per part, so that the size of one part does not change the bags of the other.
    generators = dict(
        zip(("train", "test"), map(np.random.default_rng, np.random.SeedSequence(seed).spawn(2)), strict=True)
    )
    samples = [
        _sample_raff_holt_bag(generators[part], positive, has_bait=positive == (part == "test"))
        for part, positive in zip(split.tolist(), (labels == 1).tolist(), strict=True)
    ]
    return Dataset(
        bags=[points for points, _ in samples],
        labels=labels,
        bag_ids=np.arange(1, len(labels) + 1),
        instance_labels=[is_witness for _, is_witness in samples],
        name="raff_holt",
        split=split,
    )


def _sample_raff_holt_bag(rng: np.random.Generator, positive: bool, has_bait: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return the shuffled points of one bag and their labels."""
    witness_count, background_count = (rng.integers(1, 4), rng.integers(1, 5)) if positive else (0, rng.integers(1, 10))
    component = rng.permutation(np.repeat([0, 1, 2], np.array([background_count, witness_count, int(has_bait)])))
    mean, std = np.array([[0, 0, -10], [1, 3, 0.1]])[:, component, None]
    return rng.normal(mean, std, (len(component), _RAFF_HOLT_FEATURES)), (component == 1).astype(np.int64)


def _parse_rate(value: object) -> Fraction:
    """Return the fraction that a float approximates: 7 * 0.1 means 7/10, so a bag of 10 gets 7 witnesses, not 8."""
    message = f"witness_rate must be a number above 0 and at most 1; got {value!r}."
    try:
        exact = Fraction(str(value))
    except ValueError, ZeroDivisionError:
        raise InputError(message) from None
    rate = exact.limit_denominator(10**9) or exact
    if not 0 < rate <= 1:
        raise InputError(message)
    return rate


def _check_integer(name: str, value: object, minimum: int) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        raise InputError(f"{name} must be an integer of at least {minimum}; got {value!r}.")


def _sample_region(rng: np.random.Generator, count: int, positive: bool) -> np.ndarray:
    """Sample one region by rejection. Each covers about half of the square."""
    points = np.empty((0, 2))
    while len(points) < count:
        candidates = rng.uniform(-HALF_WIDTH, HALF_WIDTH, (2 * (count - len(points)) + 16, 2))
        points = np.vstack([points, candidates[is_positive(candidates) == positive]])
    return points[:count]
