"""Remembering what follows from an immutable value, for as long as that value lives."""

import functools
import weakref
from collections.abc import Callable
from typing import TypeVar

V = TypeVar("V")
R = TypeVar("R")


def once_per_object(derive: Callable[[V], R]) -> Callable[[V], R]:
    """Cache a function of one object by its identity, since teams can't be hashed."""
    known: dict[int, R] = {}

    @functools.wraps(derive)
    def look_up(value: V) -> R:
        if id(value) not in known:
            known[id(value)] = derive(value)
            weakref.finalize(value, known.pop, id(value), None)
        return known[id(value)]

    return look_up
