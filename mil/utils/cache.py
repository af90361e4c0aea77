"""A typed cache for computations that several fits share."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class CacheSlot[T]:
    """A category of cached values. With `latest_only`, a new key evicts the previous one."""

    name: str
    latest_only: bool = False


class Cache:
    """Values by slot and key. Eviction may only cost time, so results must never be returned through the cache."""

    def __init__(self) -> None:
        self._slots: dict[CacheSlot[Any], dict[Hashable, Any]] = {}

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Cache, ()  # copies start empty, because keys may contain object ids

    def __contains__(self, slot: CacheSlot[Any]) -> bool:
        return bool(self._slots.get(slot))

    def get[T](self, slot: CacheSlot[T], key: Hashable = None) -> T | None:
        return self._slots.get(slot, {}).get(key)

    def put[T](self, slot: CacheSlot[T], value: T, key: Hashable = None) -> T:
        self._prepare_slot(slot)[key] = value
        return value

    def fetch[T](self, slot: CacheSlot[T], compute: Callable[[], T], key: Hashable = None) -> T:
        """Return the cached value of `key`, computing it on a miss."""
        if (value := self.get(slot, key)) is None:
            entries = self._prepare_slot(slot)  # evict first, so that the new value can reuse the memory
            value = entries[key] = compute()
        return value

    def _prepare_slot[T](self, slot: CacheSlot[T]) -> dict[Hashable, T]:
        if slot.latest_only:
            self._slots.pop(slot, None)
        return self._slots.setdefault(slot, {})
