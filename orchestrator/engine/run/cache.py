"""A least-recently-used cache that threads can share, bounded by the sizes of its values."""

import threading
from typing import Generic, TypeVar

from cachetools import LRUCache

T = TypeVar("T")


class Cache(Generic[T]):
    def __init__(self, capacity: int, most_values: int | None = None) -> None:
        self._lock = threading.Lock()
        least = capacity // most_values if most_values else 0
        # A value larger than the cache is held alone, or each step would read a long log whole.
        self._entries: LRUCache[str, tuple[T, int]] = LRUCache(
            capacity, getsizeof=lambda entry: min(max(entry[1], least), capacity)
        )

    def get(self, key: str) -> tuple[T, int] | None:
        with self._lock:
            return self._entries.get(key)

    def put(self, key: str, value: T, size: int) -> None:
        with self._lock:
            self._entries[key] = value, size

    def drop(self, key: str) -> None:
        with self._lock:
            self._entries.pop(key, None)
