"""A process's cache of teams, logs and runs, so that a step reads only what is new to it."""

from dataclasses import dataclass

from orchestrator.core.commands import Work
from orchestrator.core.definitions.team import Team
from orchestrator.core.log import Log
from orchestrator.engine.run import stored_team
from orchestrator.engine.run.cache import Cache
from orchestrator.engine.run.history import Stretch
from orchestrator.engine.run.locked_run import LockedRun, takes_orders, work_of
from orchestrator.engine.run.log_cache import LogCache
from orchestrator.store import runs
from orchestrator.store.drafts import Draft
from orchestrator.store.tables import RunRow, StepRow
from orchestrator.store.transaction import Transaction
from orchestrator.teams.kinds import KINDS

_MEGABYTE = 2**20
_LOG_BYTES = 48 * _MEGABYTE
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


class RunCache:
    def __init__(self) -> None:
        self._teams: Cache[Team] = Cache(8 * _MEGABYTE)
        self.logs = LogCache(_LOG_BYTES, _MOST_RUNS)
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

    def log_for(self, run: LockedRun, step: StepRow, work: Work, upto: int) -> Log:
        """The log up to an event, or as much of it as this step reads."""
        team = self.team(run.tx, step.definition)
        if not step.scope and (turns := KINDS[team.kind].turns_needed(team, work)):
            return self.logs.recent(run, upto, turns, step.position)
        return self.logs.whole(run, upto)

    def draft(self, run_id: str, now: float) -> LockedRun | None:
        """A draft on the cached copy of the run. Only its commit can tell if that is stale."""
        if (cached := self._snapshots.get(run_id)) is None:
            return None
        row = RunRow.of(vars(cached[0].row))
        now = max(now, row.updated_at)
        draft = Draft(run_id, row.version, now, takes_orders=takes_orders(row))
        draft.cached_steps = cached[0].steps
        return LockedRun(draft, row)

    def catch_up(self, tx: Transaction, row: RunRow, step: StepRow) -> None:
        """Cache a run as another process has left it, with all that claiming this step reads."""
        self.log_for(LockedRun(tx, row), step, work_of(step), row.last_event)
        self._keep(row, row.version, {(row.id, step.number): step})

    def committed(self, run: LockedRun) -> None:
        """Bring the cache up to date with a change that this process has just committed."""
        row = run.row
        if run.ended and not row.deliveries:
            self.logs.drop(row)
            self._snapshots.drop(row.id)
            return
        self.logs.committed(run)
        self._keep(row, run.found_version, run.tx.steps)

    def _keep(self, row: RunRow, follows: int, changed: dict[tuple[str, int], StepRow]) -> None:
        """Keep a snapshot. The last one's other steps still hold if it has version `follows`."""
        last = self._snapshots.get(row.id)
        steps = dict(last[0].steps) if last and last[0].row.version == follows else {}
        for key, step in changed.items():
            if step.status in ("ready", "running"):
                steps[key] = step
            else:
                steps.pop(key, None)
        size = len(row.flow_state or "") + (2 + len(steps)) * _BYTES_AN_OBJECT
        self._snapshots.put(row.id, _Snapshot(RunRow.of(vars(row)), steps), size)
