"""The one way in which a step turns a function's stored name into the function.

A process gives its `Resolver` a source of functions. A worker's source is its `Registry`, which
has only the code that the worker was started with. A program that executes a run itself, with no
broker, uses that run's `ProgramCode`.
"""

import threading
from collections.abc import Callable, Mapping
from typing import Protocol

from cachetools import LRUCache

from orchestrator.core.code import Function, Reference
from orchestrator.core.errors import CodeError

Functions = Mapping[str, Function]
"""Functions by their stored names."""

# The key is a run's `_owner` and a name. This belongs to the process and not to one resolver, since
# an embedded worker and its resolver may be gone by the time that a waiting run goes on.
_kept: LRUCache[tuple[str, str], Function] = LRUCache(10_000)
_kept_lock = threading.Lock()
_of_batches: LRUCache[str, Functions] = LRUCache(10_000)


class StoredRun(Protocol):
    """The columns of a run's row that decide which functions it may have."""

    id: str
    nonce: str
    conversation: str | None
    team: str
    origin: str
    parent_id: str | None
    root_id: str | None
    batch: str | None


def keep_for_children(batch: str, functions: Functions) -> None:
    """Remember the functions of a batch's team, in a program that executes its own runs."""
    with _kept_lock:
        _of_batches[batch] = functions


def kept_for_children(batch: str) -> Functions | None:
    with _kept_lock:
        return _of_batches.get(batch)


class Resolver:
    def __init__(self, source: Callable[[StoredRun, str], Function]) -> None:
        """`source(run, name)` returns a function, or raises CodeError with the reason."""
        self._source = source

    def resolve(self, run: StoredRun, function: Function) -> Function:
        """Return the real function behind one that may be a reference. Raises CodeError."""
        if not isinstance(function, Reference):
            return function
        try:
            return function.target or self._source(run, function.name)
        except CodeError:
            with _kept_lock:
                kept = _kept.get((_owner(run), function.name))
            if kept is None:
                raise
            return kept

    def keep(self, run: StoredRun, functions: Functions) -> None:
        """Remember, for this run only, the functions of an agent that a tool handed off to.

        The team need not list that agent, so the source may not know them.
        """
        with _kept_lock:
            _kept.update({(_owner(run), name): each for name, each in functions.items()})


def _owner(run: StoredRun) -> str:
    """A conversation's next run starts with the agent at which the last one ended."""
    return run.conversation or run.nonce
