"""A run's sleeps, its waits for signals, and the signals that nothing has taken."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from orchestrator.core.events import Event
from orchestrator.engine.run.locked_run import work_of
from orchestrator.store import calls, runs, signals, trees, windows
from orchestrator.store.tables import RunRow, StepRow
from orchestrator.store.transaction import Transaction

_SIGNALS_SHOWN = 20


@dataclass(frozen=True)
class OpenWait:
    """One step's sleeps, or its waits for the signals of one name."""

    step: int
    who: str
    signal: str | None
    until: datetime | None
    """When the first of them ends by itself."""
    count: int


@dataclass(frozen=True)
class Untaken:
    """The signals in a run's inbox."""

    oldest: list[Event]
    count: int


def waits_of(tx: Transaction, run_id: str, unfinished: Sequence[StepRow]) -> list[OpenWait]:
    """Return the open waits of these steps, oldest first."""
    who = {step.number: work_of(step).who for step in unfinished}
    alike = defaultdict[tuple[int, str | None], dict[str, float | None]](dict)
    for row in calls.open_waits(tx, run_id, who) if who else ():
        if row.epoch or row.due_at:  # else it has only been reached
            name = calls.unescaped(row.name) if row.kind == "signal" else None
            alike[row.step, name][row.place] = row.due_at

    def wait(step: int, name: str | None) -> OpenWait:
        first = min(filter(None, alike[step, name].values()), default=None)
        until = None if first is None else runs.moment(first)
        return OpenWait(step, who[step], name, until, len(alike[step, name]))

    return [wait(*key) for key in alike]


def untaken(tx: Transaction, run: RunRow) -> Untaken:
    numbers = windows.untaken_signals(tx, run.id, _SIGNALS_SHOWN)
    is_all = len(numbers) < _SIGNALS_SHOWN
    count = len(numbers) if is_all else signals.count_untaken(tx, run.id)
    return Untaken(windows.numbered(tx, run.id, numbers), count)


def asleep_until(tx: Transaction, run: RunRow) -> float | None:
    """Return when a run next has work to do, if until then it only sleeps."""
    if not (run.status == "running" and run.is_asleep and run.woken_at is None):
        return None
    root_id, times = run.root_id or run.id, [run.due_at]
    if run.has_open_batches:
        if trees.is_at_work(tx, root_id):
            return None
        times.append(trees.next_due(tx, root_id))
    due = min(filter(None, times), default=None)
    return due if due is not None and due > tx.now and not run.deliveries else None
