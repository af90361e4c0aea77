"""Small problems that the tests share."""

import numpy as np


def planted(seed=0, n_bags=40, n_features=4, sizes=(2, 7), shift=2.5):
    """Noise around the origin; every second bag also has witnesses near one point. Returns bags, y, truth."""
    rng = np.random.default_rng(seed)
    bags, truth = [], []
    y = np.arange(n_bags) % 2
    for label in y:
        size = rng.integers(*sizes)
        witness = rng.permutation(size) < label * max(1, size // 2)
        bags.append(
            np.where(
                witness[:, None],
                shift + 0.3 * rng.normal(size=(size, n_features)),
                rng.normal(size=(size, n_features)),
            )
        )
        truth.append(witness.astype(int))
    return bags, y, truth


def shifted(seed, positive, negative, shift=3.5):
    """Noise in four features. In a positive bag a quarter of the instances are moved in two. Returns bags, y."""
    rng, y = np.random.default_rng(seed), np.array([1] * positive + [0] * negative)
    rng.shuffle(y)
    bags = []
    for label in y:
        bags.append(rng.normal(size=(rng.integers(4, 9), 4)))
        bags[-1][: len(bags[-1]) // 4, :2] += shift * label
    return bags, y


def three_kinds(seed=0, n_bags=36, shift=3.0):
    """Noise in four features. The first two instances of a bag are moved in its class's own. Returns bags, y."""
    rng, y = np.random.default_rng(seed), np.arange(n_bags) % 3
    bags = [rng.normal(size=(rng.integers(3, 7), 4)) for _ in y]
    for bag, label in zip(bags, y, strict=True):
        bag[:2, label] += shift
    return bags, y


def make_baseline_bags(seed, baseline, bag_count=60, size=40, distance=7):
    """Return bags with offsets of scale `baseline`, labels and flags. Witnesses lie at `distance` in any direction."""
    rng, y = np.random.default_rng(seed), np.arange(bag_count) % 2
    flags = y[:, None] * (np.arange(size) < size / 10)
    directions = rng.normal(size=(bag_count, size, 5))
    directions /= np.linalg.norm(directions, axis=2, keepdims=True)
    bags = rng.normal(size=directions.shape) + distance * flags[..., None] * directions
    return list(bags + baseline * rng.normal(size=(bag_count, 1, 5))), y, list(flags)
