"""A process's cache of logs, so that a step reads only the events that are new to it.

A chat with `max_history` shows its agents only the latest turns, so its log is read and held
*abridged*, without the older ones. If one of its steps turns out to need them all, as a model that
chooses speakers does, the log is read again and then stays whole.
"""

from dataclasses import dataclass, replace

from orchestrator.core import transcript
from orchestrator.core.events import Event, decode_payload
from orchestrator.core.log import Log
from orchestrator.engine.run.cache import Cache
from orchestrator.engine.run.locked_run import LockedRun
from orchestrator.store import abridged_logs, runs
from orchestrator.store.tables import RunRow

_BYTES_AN_EVENT = 1000
_EVENTS_A_TURN = 4
_SLACK_BYTES = 64_000


@dataclass(frozen=True)
class _Prefix:
    """The start of a run's log, as far as it has been needed."""

    log: Log
    size: int
    version: int | None
    """The run's version when this was last checked. A failover or a restore can undo events."""
    abridged_to: int = 0
    """Its size when it was last abridged. That is done again once it has doubled."""
    stays_whole: bool = False


class LogCache:
    """Each method gives events that were stored before the change in hand, up to an id."""

    def __init__(self, capacity: int, most_runs: int) -> None:
        self._prefixes: Cache[_Prefix] = Cache(capacity, most_runs)

    def whole(self, run: LockedRun, upto: int) -> Log:
        known = self._known(run.row)
        if known.log.gap.messages:
            known = _Prefix(Log(), 0, None, stays_whole=True)
        return self._caught_up(run, known, upto).log.upto(min(upto, run.found_events))

    def outline(self, run: LockedRun, upto: int) -> Log:
        """The log as it is held, which may be abridged. It has the start, and all of the state."""
        return self._caught_up(run, self._known(run.row), upto).log.upto(upto)

    def recent(self, run: LockedRun, upto: int, turns: int, position: int) -> Log:
        """A log that may lack all but this many of the turns up to `position`."""
        known, upto = self._known(run.row), min(upto, run.found_events)
        position = min(position, upto)
        if not known.log and position > 2 * turns * _EVENTS_A_TURN:
            log, size = abridged_logs.read(run.tx, run.row.id, upto, turns, position)
            size += len(log) * _BYTES_AN_EVENT
            known = self._put(run.row, _Prefix(log, size, run.found_version, size))
        known = self._caught_up(run, known, upto)
        first = transcript.start_of_latest(known.log.upto(position), turns)
        if first < known.log.gap.before:  # an amendment has raised `max_history`
            self.drop(run.row)
            return self.recent(run, upto, turns, position)
        if first and not known.stays_whole and known.size > 2 * known.abridged_to + _SLACK_BYTES:
            log = transcript.abridged(known.log, before=first)
            size = sum(len(event.data.encode()) + _BYTES_AN_EVENT for event in log)
            known = self._put(run.row, _Prefix(log, size, known.version, size))
        return known.log.upto(upto)

    def unread(self, run: LockedRun) -> list[Event]:
        """The events that the flows have not seen. A log is cached only when its run begins."""
        after, known = run.row.last_read, self._known(run.row)
        if after >= run.found_events:
            stored = []
        elif after >= known.log.gap.before and (after == 0 or known.version == run.found_version):
            stored = self.outline(run, run.found_events).after(after)
        else:
            stored = runs.log(run.tx, run.row.id, after=after, upto=run.found_events)
        return [*stored, *(event for event in run.appended if event.id > after)]

    def begin(self, row: RunRow, first: Event) -> None:
        """Cache the log of a run that is being made."""
        text = first.data.encode()
        log = Log([first.model_copy(update={"data": decode_payload(first.type, text)})])
        self._put(row, _Prefix(log, len(text) + _BYTES_AN_EVENT, row.version))

    def committed(self, run: LockedRun) -> None:
        if (known := self._known(run.row)).version != run.found_version:
            return
        log, size = known.log, known.size
        if log.last_id == run.found_events:
            log = log.followed_by(run.saved_events)
            size += run.saved_bytes + len(run.appended) * _BYTES_AN_EVENT
        self._put(run.row, replace(known, log=log, size=size, version=run.row.version))

    def pin(self, row: RunRow) -> object:
        """The log stays while the result lives. A running step holds it, so no room is gained."""
        return self._prefixes.pin(row.nonce)

    def drop(self, row: RunRow) -> None:
        self._prefixes.drop(row.nonce)

    def _known(self, row: RunRow) -> _Prefix:
        cached = self._prefixes.get(row.nonce)
        return cached[0] if cached else _Prefix(Log(), 0, None)

    def _put(self, row: RunRow, prefix: _Prefix) -> _Prefix:
        self._prefixes.put(row.nonce, prefix, prefix.size)
        return prefix

    def _caught_up(self, run: LockedRun, known: _Prefix, upto: int) -> _Prefix:
        log, upto = known.log, min(upto, run.found_events)
        if known.version == run.found_version and log.last_id >= upto:
            return known
        last = log[-1:]  # it is read again, to check that it is still stored
        tail, size = runs.sized_log(
            run.tx, run.row.id, after=log.last_id - len(last), upto=max(upto, log.last_id)
        )
        if last and not (tail and tail[0].time == last[0].time):
            return self._caught_up(run, _Prefix(Log(), 0, None), upto)
        log = log.followed_by(tail[len(last) :])
        size += known.size + len(tail) * _BYTES_AN_EVENT
        return self._put(run.row, replace(known, log=log, size=size, version=run.found_version))
