"""Telling this process when a run ends, so that it can close what it keeps open for that run."""

import logging
import os
from collections.abc import Callable
from dataclasses import dataclass, field

from orchestrator.core.result import ENDED
from orchestrator.store import runs
from orchestrator.store.database import Database

logger = logging.getLogger(__name__)


@dataclass
class _Watch:
    database: str
    run_id: str
    callbacks: list[Callable[[], None]] = field(default_factory=list)


# By nonce. They outlive an embedded worker, which closes while its run waits for a person.
_watches: dict[str, _Watch] = {}
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_watches.clear)


def watch(database: Database, run_id: str, nonce: str, callback: Callable[[], None]) -> None:
    _watches.setdefault(nonce, _Watch(str(database), run_id)).callbacks.append(callback)


def announce(nonce: str) -> None:
    if ended := _watches.pop(nonce, None):
        for callback in ended.callbacks:
            try:
                callback()
            except Exception:
                logger.exception("cleaning up after run %s raised", ended.run_id)


def poll(database: Database) -> None:
    """Announce the watched runs that another process has ended or deleted."""
    ids = {nonce: w.run_id for nonce, w in list(_watches.items()) if w.database == str(database)}
    if ids:
        rows = database.quick_read(lambda tx: runs.find_all(tx, ids.values()), patience=0).values()
        going_on = {row.nonce for row in rows if row.status not in ENDED or row.deliveries}
        for nonce in ids.keys() - going_on:
            announce(nonce)
