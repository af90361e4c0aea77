"""Bags like the patch embeddings of whole slides, with known witnesses."""

from dataclasses import dataclass

import numpy as np

TISSUES, DIMENSIONS = 12, 24


@dataclass(frozen=True)
class Structure:
    """The range of a positive bag's share of witnesses, how many kinds there are, and how far each is from a tissue."""

    rates: tuple[float, float]
    kinds: int
    distance: float


STRUCTURES = {
    "rare witnesses": Structure((0.005, 0.035), 2, 4.5),
    "mostly witnesses": Structure((0.5, 0.9), 2, 3.0),
    "six kinds of witness": Structure((0.02, 0.1), 6, 4.5),
}


def make_slides(
    structure: Structure, n_bags: int, size: int, seed: int, world: int = 0, n_features: int = 384
) -> tuple[list[np.ndarray], np.ndarray, np.ndarray]:
    """Return float32 bags of `size` instances on average, their labels, and one witness flag an instance.

    Instances come from normal clusters in 24 dimensions, which are rotated into `n_features` with some noise. Each bag
    has its own size, mixture and shift. Every second bag holds one kind of witness. `world` fixes the clusters.
    """
    fixed, rng = np.random.default_rng(world), np.random.default_rng([world, seed, 1])
    tissues = fixed.normal(0, 1.2, (TISSUES, DIMENSIONS))
    rotation = np.linalg.qr(fixed.normal(size=(n_features, DIMENSIONS)))[0].T.astype(np.float32)
    away = fixed.normal(size=(structure.kinds, DIMENSIONS))
    kinds = tissues[: structure.kinds] + structure.distance * away / np.linalg.norm(away, axis=1, keepdims=True)
    sizes, y, bags, flags = rng.lognormal(0, 0.5, n_bags), np.arange(n_bags) % 2, [], []
    for n, label in zip(np.ceil(size * sizes / sizes.mean()).astype(int), y, strict=True):
        centres = tissues[rng.choice(TISSUES, n, p=rng.dirichlet(np.ones(TISSUES)))]
        flags.append(rng.permutation(n) < label * max(round(n * rng.uniform(*structure.rates)), 1))
        centres[flags[-1]] = kinds[rng.integers(structure.kinds)]
        points = centres + rng.normal(size=centres.shape) + rng.normal(0, 0.3, DIMENSIONS)
        bags.append(points.astype(np.float32) @ rotation + 0.15 * rng.standard_normal((n, n_features), np.float32))
    return bags, y, np.concatenate(flags)
