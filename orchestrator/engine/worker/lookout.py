"""The lookout revokes the leases of processes that have died, so that nobody waits them out.

On the same machine, a process's file lock says for certain whether it is alive. Of any other, it
takes all of these, since a false takeover repeats calls:

- Its sign in the broker was seen, and has then been gone for three looks in a row.
- The lookout's own sign never dropped in all that time, nor its session in those three looks.
  So the fault was not the server's.
- The process renewed no lease in those looks, though a live one that loses its sign beats quickly.
- It holds no lock in PostgreSQL, as one that is frozen or whose connection hangs would.

A process that fails any of these keeps its steps until its lease runs out.
"""

import logging
from functools import partial

from orchestrator.engine.worker.signs import Signs
from orchestrator.engine.worker.worker import Worker
from orchestrator.store import presence, session_locks, upkeep
from orchestrator.store.transaction import Transaction

logger = logging.getLogger(__name__)

LOOK_SECONDS = 0.5
_QUIET_LOOKS = 3
_MOST_LOOKS = _QUIET_LOOKS + 1  # a commit that was sent before the death may land after one look


class Lookout:
    def __init__(self, worker: Worker, signs: Signs) -> None:
        self._worker, self._signs = worker, signs
        self._database = worker.heartbeat.database
        self._showing: object | None = None
        self._shown: set[str] = set()
        self._watches: dict[str, list[object]] = {}
        """For each process whose sign has gone, what each look since then has found."""

    def look(self) -> None:
        """While every sign is up, this is one command to the broker and none to the database."""
        showing, shown = self._signs.look()
        watches = {process: list[object]() for process in self._shown} | self._watches
        if showing is None or showing is not self._showing:
            watches = {}
        self._showing, self._shown, self._watches = showing, shown, {}  # so an error ends all
        if presence.revoke_leases_of_the_dead(self._database, self._worker.process, *shown):
            self._worker.sweep_soon()
        self._watches = {
            process: found
            for process, found in watches.items()
            if process not in shown and self._watch(process, found)
        }

    def _watch(self, process: str, found: list[object]) -> bool:
        """Look at a process whose sign is gone. Returns whether to look again."""
        if presence.is_alive(self._database, process):
            return False
        if (pulse := self._database.write(partial(_pulse, process), patience=0)) is None:
            return False
        found.append(pulse)
        if found[-_QUIET_LOOKS:] != [pulse] * _QUIET_LOOKS:
            return len(found) < _MOST_LOOKS

        def revoke(tx: Transaction) -> bool:
            is_dead = _pulse(process, tx) == pulse and not session_locks.is_held(tx, process)
            if is_dead:
                upkeep.revoke(tx, process)
            return is_dead

        if self._database.write(revoke, patience=0):
            logger.warning("worker %s is gone from both servers, and loses its steps", process)
            self._worker.sweep_soon()
        return False


def _pulse(process: str, tx: Transaction) -> object | None:
    """A value that changes if that process beats, or we reconnect. None if it holds no lease."""
    newest = upkeep.newest_lease(tx, process)
    return (newest, session_locks.session_of(tx)) if newest else None
