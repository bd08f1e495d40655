"""A step's changes to the state: taking in those of its calls, and merging them into the run.

Changes to different paths merge, and so do appends to one list. After any other clash the step
runs again on fresh state; or, if a finished call made the change, the run pauses.
"""

import threading
from collections.abc import Iterable
from typing import Any

from pydantic import BaseModel

from orchestrator.core import edits, jsontext, state
from orchestrator.core.edits import Edit, Path
from orchestrator.core.errors import StepError
from orchestrator.core.events import Failure
from orchestrator.core.log import Log
from orchestrator.core.state import StateChanged, StateClashed, StateDropped
from orchestrator.core.state_view import StateView, clashes
from orchestrator.core.step import Park
from orchestrator.engine.run.locked_run import LockedRun, step_fields
from orchestrator.engine.step.entries import CallIntent
from orchestrator.store import steps
from orchestrator.store.tables import CallRow, StepRow


class Clashes(BaseModel):
    """The clashes that a step has met, as its row stores them."""

    with_stored: list[Path] = []
    """At these paths the run's stored value wins, whatever the step does."""
    among_calls: list[Path] = []
    """At these paths the step's call that ended first wins."""
    rerun_for: list[Path] = []
    first_state_at: int | None = None
    """`rerun_for` and `first_state_at` are set while the step runs again on fresh state."""
    from_old_reads: list[Edit] = []
    """These changes clashed in a key that a finished call had read. `was` marks their result."""

    @classmethod
    def of(cls, step: StepRow) -> "Clashes":
        return cls.model_validate(jsontext.decode(step.clashes or "{}"))

    def encode(self) -> str:
        return jsontext.encode(self.model_dump(exclude_defaults=True))


class StateConflict(Park):
    """This pauses the run. `columns` go on the step's row, so that it yields once resumed."""

    def __init__(self, paths: Iterable[Path], who: str, **columns: Any) -> None:
        places = ", ".join(dict.fromkeys(f"ctx.state{edits.subscript(path)}" for path in paths))
        message = (
            f"{who} changed {places} while something else did, and the call that is behind it "
            "can't be made again. Resuming keeps the stored value and logs the change that is "
            "dropped; `update_state` can first set the right one. To avoid this, append to a "
            "list, or give each task a key of its own; and have a call reach the state through its "
            "own `ctx`."
        )
        super().__init__(cause=Failure(code="STATE_CONFLICT", message=message))
        self.columns = columns


class StepState:
    def __init__(self, log: Log, owner: int, step: StepRow, who: str) -> None:
        """`log` ends where the step's view was taken. `owner` is the scope of that state."""
        self._owner, self._who, self._taken_at = owner, who, log.last_id
        self._stored = state.state_after(log, owner)
        self.view = StateView(self._stored.data)
        self._clashes = Clashes.of(step)
        self._changed_by_calls: set[Path] = set()
        self._read_by_calls: set[str] = set()
        self._dropped: list[Edit] = []
        self._applying = threading.Lock()

    def changes_of(self, view: StateView) -> list[Edit]:
        """The changes made through a view. Raises StepError if they can't be stored."""
        changes, growth = view.changes()
        if growth > 0 and (problem := state.size_problem(self._stored.size + growth)):
            raise StepError(problem, code="TOO_LARGE", retry=False)
        return changes

    def record_of(self, entry: CallIntent) -> dict[str, Any]:
        """What a call read and changed in the state, to be stored. This can raise StepError."""
        if entry.state is None:
            return {}
        record = {
            "state": _dumped(self.changes_of(entry.state)),
            "read": sorted(key for key in entry.state.read if isinstance(key, str)),
            "held": entry.side and _dumped(entry.side.state_edits()),
        }
        if entry.side and entry.side.arguments:
            record |= entry.side.arguments.record()
        return {part: found for part, found in record.items() if found}

    def replay(self, entry: CallIntent, record: dict[str, Any]) -> None:
        """Apply a call's changes to its caller's view, the first time and on replay alike."""
        view = self.view if entry.state is None else entry.state.around
        self._read_by_calls.update(record.get("read", ()))
        if isinstance(view, StateView):  # if that is a call's, it has read these too
            view.read.update(record.get("read", ()))
        is_made = entry.side is not None and entry.side.ran_here
        if "held" in record:
            held = StateChanged(**record["held"])
            self._changed_by_calls |= {edit.checked_path for edit in held.edits}
            if not is_made:
                self._apply_call_changes(held, view)
        if entry.side and entry.side.arguments:
            entry.side.arguments.replay(record)
        if "state" in record:
            self._apply_call_changes(StateChanged(**record["state"]), view)

    def drop_changes_of(self, call: CallRow) -> None:
        """Have the changes of a call that was cancelled, and finished all the same, logged."""
        record = jsontext.decode(call.outcome or "")
        self._dropped += StateChanged(**record.get("state", {})).as_edits()

    def _apply_call_changes(self, changed: StateChanged, view: dict[str, Any]) -> None:
        changes = list(changed.edits)
        with self._applying:
            clashing = clashes(changes, view)
            settled = [*self._clashes.with_stored, *self._clashes.among_calls]
            if new := [edit.checked_path for edit in _apart_from(clashing, settled)]:
                self._clashes.among_calls += new
                raise StateConflict(new, self._who, clashes=self._clashes.encode())
            self._dropped += clashing
            self._changed_by_calls |= {edit.checked_path for edit in changed.as_edits()}
            for key, value in changed.values.items():
                view[key] = edits.update_in_place(view.get(key), value)
            for key in changed.removed:
                view.pop(key, None)
            for edit in _without(changes, clashing):
                edits.apply(edit, view)

    def merge(self, changes: list[Edit], log: Log, run: LockedRun, step: StepRow) -> bool:
        """Add the step's changes to the run, whose `log` this is.

        Returns False if the step must run again. Raises StateConflict, or StepError if the state
        would be too large.
        """
        stored, met = state.state_after(log, self._owner), self._clashes.model_copy(deep=True)
        since = state.changes_since(log, self._owner, self._taken_at)
        met.with_stored += [(key,) for new in since if new.by_operator for key in new.values]
        given_up = self._check_old_reads(met)
        kept = _apart_from(changes, met.with_stored)
        replaced = {edit.path for new in since for edit in new.as_edits() if edit.replaces}
        undermined = [
            edit for edit in kept if not replaced.isdisjoint(edits.prefixes_of(edit.path))
        ]
        if clashing := [*undermined, *(clashes(kept, stored.data) if since else ())]:
            self._run_again(clashing, met, run, step)
            return False
        if problem := state.size_problem(stored.after(kept).size):
            raise StepError(problem, code="TOO_LARGE", retry=False)
        dropped = _without(changes, kept)
        self.drop([*dropped, *_apart_from(given_up, (e.checked_path for e in dropped))], run, step)
        if kept:
            run.append(StateChanged.of(kept), self._owner)
        return True

    def drop(self, changes: list[Edit], run: LockedRun, step: StepRow) -> None:
        """Log these changes as dropped, along with any that were dropped from the step's calls."""
        if dropped := [*self._dropped, *changes]:
            fact = StateDropped(**step_fields(step), edits=state.for_the_log(dropped))
            run.append(fact, step.scope)

    @property
    def has_clashed(self) -> bool:
        return bool(self._dropped or self._clashes.from_old_reads)

    def _check_old_reads(self, met: Clashes) -> list[Edit]:
        """Raise StateConflict if a change may rest on a value that a finished call read earlier.

        A finished call is not made again, so a change that comes out the same on fresh state is
        suspect. Returns the suspect changes that have already yielded to the stored value.
        """
        unsettled = _apart_from(met.from_old_reads, met.with_stored)
        if paths := [edit.checked_path for edit in unsettled if edit.mark(self.view) == edit.was]:
            met.with_stored += paths
            raise StateConflict(paths, self._who, clashes=met.encode())
        return _without(met.from_old_reads, unsettled)

    def _run_again(self, clashing: list[Edit], met: Clashes, run: LockedRun, step: StepRow) -> None:
        paths = list(dict.fromkeys(edit.checked_path for edit in clashing))
        if by_calls := _without(clashing, _apart_from(clashing, self._changed_by_calls)):
            met.with_stored += [edit.checked_path for edit in by_calls]
            raise StateConflict([e.checked_path for e in by_calls], self._who, clashes=met.encode())
        met.rerun_for, met.first_state_at = paths, self._taken_at
        met.from_old_reads = [
            edit.model_copy(update={"was": edit.mark(self.view)})
            for edit in clashing
            if edit.op in ("set", "splice") and edit.key in self._read_by_calls
        ]
        keys = tuple(dict.fromkeys(edit.key for edit in clashing))
        run.append(StateClashed(**step_fields(step), keys=keys), step.scope)
        steps.update(run.tx, step, state_at=None, clashes=met.encode())
        run.park(step, worked=0)

    def explained(self, park: Park) -> Park:
        """Report a replay mismatch as a state conflict, if fresh state is what caused it."""
        met = self._clashes.model_copy(deep=True)
        if not (met.rerun_for and park.cause and park.cause.code == "REPLAY_MISMATCH"):
            return park
        paths, met.rerun_for = met.rerun_for, []
        met.with_stored += paths
        return StateConflict(paths, self._who, clashes=met.encode(), state_at=met.first_state_at)


def _dumped(changes: list[Edit]) -> dict[str, Any]:
    dumped = [edit.model_dump(exclude_defaults=True) for edit in changes]
    return {"edits": dumped} if dumped else {}


def _apart_from(changes: list[Edit], paths: Iterable[Path]) -> list[Edit]:
    """The changes that are neither above nor below any of the paths."""
    ends = set(paths)
    ways = {above for path in ends for above in edits.prefixes_of(path)}
    return [
        e
        for e in changes
        if e.checked_path not in ways and ends.isdisjoint(edits.prefixes_of(e.checked_path))
    ]


def _without(changes: list[Edit], some: list[Edit]) -> list[Edit]:
    left_out = set(map(id, some))
    return [edit for edit in changes if id(edit) not in left_out]
