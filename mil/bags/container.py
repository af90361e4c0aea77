"""The instance pool, and bags as views of it."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from mil.bags.matrices import Matrix, compute_offsets, iterate_slices
from mil.bags.statistics import Summary
from mil.bags.storage import MatrixStore, Store, Transform, TransformedStore
from mil.bags.transforms import Rescale
from mil.exceptions import InputError
from mil.utils.cache import Cache, CacheSlot

type Coords = Sequence[np.ndarray]

_IN_MEMORY: CacheSlot[Pool] = CacheSlot("streamed bags loaded into one matrix", latest_only=True)


class Pool:
    """The instances behind a set of bags and all its subsets, as a matrix or a `Store`.

    `shared` caches computations for all subsets. `names` are the feature names, and `coords` has one (instances, 2)
    array per bag, if available.
    """

    def __init__(
        self,
        X: Matrix | Store,
        offsets: np.ndarray,
        shared: Cache | None = None,
        names: tuple[str, ...] | None = None,
        coords: Coords | None = None,
    ) -> None:
        self.store = X if isinstance(X, Store) else MatrixStore(X, offsets)
        self.offsets = offsets
        self.shared = Cache() if shared is None else shared
        self.names = names
        self.coords = coords

    @property
    def X(self) -> Matrix:
        """All instances. For a streamed pool this is a float64 copy, subject to the memory check."""
        if isinstance(self.store, MatrixStore):
            return self.store.X
        return Bags(self).in_memory().X


class Bags(Sequence[Matrix]):
    """A validated sequence of bags: `members` of a pool. Create one with `as_bags`.

    Subsets keep their pool, so that the folds of a search share distances and kernel rows.

    Large dense bags are `streamed`: they stay in their files or arrays and are read on each use. Code that supports
    them uses `blocks`, `instances`, `select_instances`, `summaries` or one bag at a time, and never `X`.
    """

    def __init__(self, pool: Pool, members: np.ndarray | None = None) -> None:
        self.pool = pool
        self._is_whole_pool = members is None
        self.members = np.arange(len(pool.offsets) - 1) if members is None else members
        self.sizes = pool.store.sizes(self.members)
        self.offsets = compute_offsets(self.sizes)
        self.n_instances = int(self.offsets[-1])
        self.n_features = pool.store.n_features

    @classmethod
    def of(cls, store: Store, names: tuple[str, ...] | None = None, coords: Coords | None = None) -> Bags:
        """Return all bags of `store`, in a new pool."""
        return cls(Pool(store, store.offsets, names=names, coords=coords))

    def __len__(self) -> int:
        return len(self.members)

    def __getitem__(self, index: Any) -> Any:
        if not isinstance(index, int | np.integer):
            return self.take(index)
        return self.pool.store.bag(self.members[index])

    def __iter__(self) -> Iterator[Matrix]:
        return (self[i] for i in range(len(self)))

    @property
    def streamed(self) -> bool:
        return not isinstance(self.pool.store, MatrixStore)

    @property
    def on_disk(self) -> bool:
        return self.pool.store.on_disk

    @property
    def dtype(self) -> np.dtype:
        """The dtype of a bag or block: float64, or float32 for float32 and float16 input that was not widened."""
        return self.pool.store.dtype

    @property
    def coords(self) -> Coords | None:
        return None if self.pool.coords is None else [self.pool.coords[bag] for bag in self.members.tolist()]

    @property
    def nbytes(self) -> float:
        """The size of `X`, without building it."""
        store = self.pool.store
        if isinstance(store, MatrixStore):
            return store.nbytes * self.n_instances / store.X.shape[0]
        return 8.0 * self.n_instances * self.n_features

    def blocks(self, n_rows: int | None = None, dtype: Any = None) -> Iterator[tuple[slice, Matrix]]:
        """Yield row slices, each with the read-only equivalent of `X[slice]`.

        Blocks span bag boundaries and are identical for every store. By default they fit in the CPU cache.
        """
        store = self.pool.store
        n_rows = n_rows or store.block_rows
        blocks = store.blocks(self.members, n_rows, self.dtype if dtype is None else dtype)
        return zip(iterate_slices(self.n_instances, n_rows), blocks, strict=True)

    def instances(self, index: int, indices: np.ndarray, dtype: Any = None) -> Matrix:
        """Return `self[index][indices]` without reading the rest of the bag. `indices` must be non-negative."""
        return self.pool.store.read_rows(
            self.members[index], np.asarray(indices), self.dtype if dtype is None else dtype
        )

    def select_instances(self, indices: Sequence[np.ndarray]) -> Bags:
        """Return the instances at `indices` of each bag, as float64 bags in a new in-memory pool."""
        sizes = [len(part) for part in indices]
        if self.streamed:
            X = np.concatenate([self.instances(i, part, np.float64) for i, part in enumerate(indices)])
        else:
            rows = np.concatenate(indices) + np.repeat(self.pool.offsets[self.members], sizes)
            X = self.pool.X[rows].astype(np.float64, copy=False)
        return Bags(Pool(X, compute_offsets(sizes)))

    def sample_evenly(self, count: int) -> Matrix:
        """Return at most `count` instances, evenly spaced over all bags, as one float64 matrix."""
        step = math.ceil(self.n_instances / max(count, 1))
        indices = [np.arange(-start % step, size, step) for start, size in zip(self.offsets, self.sizes, strict=False)]
        return self.select_instances(indices).X

    def summaries(self) -> Iterator[Summary]:
        """Yield each bag's feature statistics. Streamed bags are read once, regardless of scaling."""
        return map(self.pool.store.summary, self.members.tolist())

    def get_cached[T](self, slot: CacheSlot[tuple[Any, T]], fitted: Any, compute: Callable[[], T]) -> T:
        """Return `compute()`, cached for these bags and the model component `fitted`."""
        key = id(fitted), self.members.tobytes()  # the cached reference to `fitted` prevents reuse of its id
        return self.pool.shared.fetch(slot, lambda: (fitted, compute()), key)[1]

    def take(self, indices: Any) -> Bags:
        """Select bags by index or mask, without copying instances."""
        return Bags(self.pool, self.members[indices])

    def detach(self) -> Bags:
        """Return the same bags in a new pool, so that other bags cannot affect even their rounding."""
        return self.with_feature_names(self.pool.names)

    def with_feature_names(self, names: tuple[str, ...] | None) -> Bags:
        """Return the same bags in a new pool with the feature names `names`."""
        return Bags.of(self._get_member_store(), names, self.coords)

    def transformed(self, transform: Transform) -> Bags:
        """Return the transformed bags in a new pool without feature names. Streamed bags are not copied."""
        return Bags.of(self._get_member_store().transformed(transform), None, self.coords)

    def split_scaling(self) -> tuple[Bags, Rescale]:
        """Return the bags before scaling, and that scaling, so that a linear model can scale its weights instead."""
        store = self.pool.store
        if (
            isinstance(store, TransformedStore)
            and isinstance(store.transform, Rescale)
            and store.transform.is_well_conditioned
        ):
            return Bags(Pool(store.base, store.offsets), self.members), store.transform
        return self, Rescale(np.zeros(self.n_features), np.ones(self.n_features))

    def with_instances(self, X: Matrix) -> Bags:
        """Return bags of the same sizes with the instances `X`, in a new pool."""
        return Bags(Pool(X, self.offsets, coords=self.coords))

    def with_coords(self, coords: Coords | None) -> Bags:
        """Return the same bags in a new pool with instance coordinates."""
        if coords is not None and [np.shape(indices) for indices in coords] != [(size, 2) for size in self.sizes]:
            raise InputError("coords must hold one array per bag, with an x and a y for each instance.")
        return Bags.of(self._get_member_store(), self.pool.names, coords)

    def in_memory(self) -> Bags:
        """Return the same bags backed by one float64 matrix."""
        if not self.streamed:
            return self

        def load() -> Pool:
            X = self.pool.store.matrix(self.members, np.float64)
            return Pool(X, self.offsets, names=self.pool.names, coords=self.coords)

        return Bags(self.pool.shared.fetch(_IN_MEMORY, load, self.members.tobytes()))

    def _get_member_store(self) -> Store:
        return self.pool.store if self._is_whole_pool else self.pool.store.take(self.members)

    @property
    def X(self) -> Matrix:
        """The stacked instances. For streamed bags this is a float64 copy, subject to the memory check."""
        return self.in_memory().X if self.streamed else self._matrix

    @cached_property
    def _matrix(self) -> Matrix:
        return self.pool.X if self._is_whole_pool else self.pool.X[self.rows]

    @cached_property
    def rows(self) -> np.ndarray:
        """Each instance's row in the pool."""
        return np.arange(self.n_instances) + self.repeat_per_instance(
            self.pool.offsets[self.members] - self.offsets[:-1]
        )

    @cached_property
    def owner(self) -> np.ndarray:
        """Each instance's bag index."""
        return self.repeat_per_instance(np.arange(len(self)))

    @cached_property
    def index_in_bag(self) -> np.ndarray:
        """Each instance's index within its bag."""
        return np.arange(self.n_instances) - self.repeat_per_instance(self.offsets[:-1])

    def repeat_per_instance(self, per_bag: np.ndarray) -> np.ndarray:
        """Repeat each per-bag value for the instances of that bag."""
        return np.repeat(per_bag, self.sizes, axis=0)

    def split(self, values: np.ndarray) -> list[np.ndarray]:
        """Split per-instance values into one array per bag."""
        return np.split(values, self.offsets[1:-1])

    def sum(self, values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values, self.offsets[:-1])

    def max(self, values: np.ndarray) -> np.ndarray:
        return np.maximum.reduceat(values, self.offsets[:-1])

    def min(self, values: np.ndarray) -> np.ndarray:
        return np.minimum.reduceat(values, self.offsets[:-1])

    def argmax(self, values: np.ndarray) -> np.ndarray:
        """Return the index in `values` of each bag's first maximum."""
        is_maximum = values == self.repeat_per_instance(self.max(values))
        return self.min(np.where(is_maximum, np.arange(self.n_instances), self.n_instances))
