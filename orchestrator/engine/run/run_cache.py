"""A process's cache of teams, logs and runs, so that a step reads only what is new to it."""

from collections.abc import Sequence
from dataclasses import dataclass

from orchestrator.core.definitions.team import Team
from orchestrator.core.events import Event, decode_payload
from orchestrator.core.log import Log
from orchestrator.engine.run import stored_team
from orchestrator.engine.run.cache import Cache
from orchestrator.engine.run.history import Stretch
from orchestrator.engine.run.locked_run import LockedRun, takes_orders
from orchestrator.store import runs
from orchestrator.store.drafts import Draft
from orchestrator.store.tables import RunRow, StepRow
from orchestrator.store.transaction import Transaction

_MEGABYTE = 2**20
_BYTES_AN_OBJECT = 1000
_MOST_STORED_TEXTS = 10_000
_MOST_RUNS = 1000
"""A run that ends in another process is never dropped here, and a batch has thousands."""


@dataclass(frozen=True)
class _Snapshot:
    """A run as this process's last commit left it."""

    row: RunRow
    steps: dict[tuple[str, int], StepRow]
    """Only ready or running steps are kept: their status can't change without a new version."""


@dataclass(frozen=True)
class _LogPrefix:
    """The start of a run's log, as far as it has been needed."""

    log: Log
    version: int | None
    """The run's version when this was last checked. A failover or a restore can undo events."""


class RunCache:
    def __init__(self) -> None:
        self._teams: Cache[Team] = Cache(8 * _MEGABYTE)
        self._logs: Cache[_LogPrefix] = Cache(48 * _MEGABYTE, _MOST_RUNS)
        self._snapshots: Cache[_Snapshot] = Cache(16 * _MEGABYTE, _MOST_RUNS)
        self.stored_texts: Cache[bool] = Cache(_MOST_STORED_TEXTS)
        """By a run's nonce and a digest, the instructions and tools that its journal has."""
        self.histories: Cache[Stretch] = Cache(16 * _MEGABYTE, _MOST_RUNS)

    def known_team(self, digest: str) -> Team | None:
        cached = self._teams.get(digest)
        return cached[0] if cached else None

    def team(self, tx: Transaction, digest: str) -> Team:
        if (team := self.known_team(digest)) is not None:
            return team
        body = runs.definition(tx, digest)
        team = stored_team.thaw(body)
        self._teams.put(digest, team, len(body))
        return team

    def log(self, run: LockedRun, upto: int) -> Log:
        """The events that were stored before this change, up to a position."""
        row, upto = run.row, min(upto, run.found_events)
        known, size = self._logs.get(row.nonce) or (_LogPrefix(Log(), None), 0)
        log = known.log
        if known.version != run.found_version or len(log) < upto:
            last = log[-1:]  # it is read again, to check that it is still stored
            tail, tail_size = runs.sized_log(
                run.tx, row.id, after=len(log) - len(last), upto=max(upto, len(log))
            )
            if last and not (tail and tail[0].time == last[0].time):
                self._logs.drop(row.nonce)
                return self.log(run, upto)
            log = log.followed_by(tail[len(last) :])
            size += tail_size + len(tail) * _BYTES_AN_OBJECT
            self._logs.put(row.nonce, _LogPrefix(log, run.found_version), size)
        return log.first(upto)

    def unread(self, run: LockedRun) -> list[Event]:
        """The events that the flows have not seen. A log is cached only when its run begins."""
        after, cached = run.row.last_read, self._logs.get(run.row.nonce)
        stored: Sequence[Event]
        if after >= run.found_events:
            stored = ()
        elif after == 0 or (cached and cached[0].version == run.found_version):
            stored = self.log(run, run.found_events)[after:]
        else:
            stored = runs.log(run.tx, run.row.id, after=after, upto=run.found_events)
        return [*stored, *(event for event in run.appended if event.id > after)]

    def begin(self, row: RunRow, first: Event) -> None:
        """Cache the log of a run that is being made."""
        text = first.data.encode()
        log = Log([first.model_copy(update={"data": decode_payload(first.type, text)})])
        self._logs.put(row.nonce, _LogPrefix(log, row.version), len(text) + _BYTES_AN_OBJECT)

    def draft(self, run_id: str, now: float) -> LockedRun | None:
        """A draft on the cached copy of the run. Only its commit can tell if that is stale."""
        if (cached := self._snapshots.get(run_id)) is None:
            return None
        row = RunRow.of(vars(cached[0].row))
        now = max(now, row.updated_at)
        draft = Draft(run_id, row.version, now, takes_orders=takes_orders(row))
        draft.steps = dict(cached[0].steps)
        return LockedRun(draft, row)

    def catch_up(self, tx: Transaction, row: RunRow, step: StepRow) -> None:
        """Cache a run as another process has left it, with all that claiming this step reads."""
        self.team(tx, step.definition)
        self.log(LockedRun(tx, row), row.last_event)
        self._keep(row, row.version, {(row.id, step.number): step})

    def committed(self, run: LockedRun) -> None:
        """Bring the cache up to date with a change that this process has just committed."""
        row = run.row
        if run.ended and not row.deliveries:
            self._logs.drop(row.nonce)
            self._snapshots.drop(row.id)
            return
        if (cached := self._logs.get(row.nonce)) and cached[0].version == run.found_version:
            log, size = cached[0].log, cached[1]
            if len(log) == run.found_events:
                log = log.followed_by(run.saved_events)
                size += run.saved_bytes + len(run.appended) * _BYTES_AN_OBJECT
            self._logs.put(row.nonce, _LogPrefix(log, row.version), size)
        self._keep(row, run.found_version, run.tx.steps)

    def _keep(self, row: RunRow, follows: int, steps: dict[tuple[str, int], StepRow]) -> None:
        """Keep a snapshot. The last one's other steps still hold if it has version `follows`."""
        if (last := self._snapshots.get(row.id)) and last[0].row.version == follows:
            steps = last[0].steps | steps
        steps = {key: step for key, step in steps.items() if step.status in ("ready", "running")}
        size = len(row.flow_state or "") + (2 + len(steps)) * _BYTES_AN_OBJECT
        self._snapshots.put(row.id, _Snapshot(RunRow.of(vars(row)), steps), size)
