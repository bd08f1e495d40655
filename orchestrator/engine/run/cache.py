"""A least-recently-used cache that threads can share, bounded by the sizes of its values."""

import threading
from dataclasses import dataclass
from typing import Generic, TypeVar
from weakref import WeakValueDictionary

from cachetools import LRUCache

T = TypeVar("T")


@dataclass
class _Pin(Generic[T]):
    entry: tuple[T, int] | None


class Cache(Generic[T]):
    def __init__(self, capacity: int, most_values: int | None = None) -> None:
        self._lock = threading.Lock()
        least = capacity // most_values if most_values else 0
        # A value larger than the cache is held alone, or each step would read a long log whole.
        self._entries: LRUCache[str, tuple[T, int]] = LRUCache(
            capacity, getsizeof=lambda entry: min(max(entry[1], least), capacity)
        )
        self._pins: WeakValueDictionary[str, _Pin[T]] = WeakValueDictionary()

    def get(self, key: str) -> tuple[T, int] | None:
        with self._lock:
            if entry := self._entries.get(key):
                return entry
            return pin.entry if (pin := self._pins.get(key)) else None

    def put(self, key: str, value: T, size: int) -> None:
        with self._lock:
            self._entries[key] = value, size
            if pin := self._pins.get(key):
                pin.entry = value, size

    def drop(self, key: str) -> None:
        with self._lock:
            self._entries.pop(key, None)
            if pin := self._pins.get(key):
                pin.entry = None

    def pin(self, key: str) -> object:
        """Keep this key's value, however full the cache gets, for as long as the result lives."""
        with self._lock:
            return self._pins.setdefault(key, _Pin(self._entries.get(key)))
