"""The execution of one root and its children in this process, when there is no broker."""

import contextlib
import math
import os
import warnings
from collections.abc import Callable
from contextvars import Context, copy_context
from functools import partial

from orchestrator.client.backend import Backend
from orchestrator.client.embedded import Attendance, Stay
from orchestrator.code.origin import Origin
from orchestrator.code.program import ProgramCode
from orchestrator.code.resolver import Functions, StoredRun, kept_for_children
from orchestrator.core.code import LOCAL_PREFIX, Function
from orchestrator.core.direct_calls import in_step
from orchestrator.core.errors import CodeError, OrchestratorError, RunNotFound
from orchestrator.core.result import LIVE, Result
from orchestrator.core.step import Park
from orchestrator.core.tenants import CAPPED
from orchestrator.engine.run import step_waits, stored_team, tenant_controls, tree_controls
from orchestrator.engine.run.coordinator import advance
from orchestrator.engine.run.submissions import Submission
from orchestrator.engine.step import deliveries
from orchestrator.queries.activity import is_unattended
from orchestrator.queries.results import result_from_memory
from orchestrator.store import conversations, notices, upkeep
from orchestrator.store.presence import revoke_leases_of_the_dead
from orchestrator.store.tables import BEHIND, RunRow
from orchestrator.store.transaction import Transaction
from orchestrator.teamfiles import loader

_SECONDS_FOR_A_REPLAY = 0.1
_ATTENDED_AHEAD = 20


class Execution:
    def __init__(self, backend: Backend, owner: object, run_id: str, functions: Functions) -> None:
        self._backend, self._owner, self._run_id = backend, owner, run_id
        self.code = ProgramCode(run_id, functions, backend.local_functions)
        self.parent: Execution | None = None
        """For a child: that of an ancestor, which may have functions that can't be imported."""
        self._is_behind = False
        self._ahead: dict[str, Execution] = {}
        """Those of the runs that come before it in its conversation."""
        # A step's own variables, such as its place in a journal, must not reach another run.
        self._variables = Context() if in_step.get() else copy_context()
        """The caller's context variables, which the run's functions see."""
        self._stay: Stay | None = None
        self._new_row: RunRow | None = None
        """The row that `begin_new` has stored, which saves the first `attend` a read."""
        self._imported: dict[str, Function] = {}
        """The functions of children that were started by an earlier process."""

    @property
    def is_at_work(self) -> bool:
        """Whether this process has begun to execute the run, and has not stopped."""
        stay = self._stay
        return stay is not None and not stay.is_over and stay.pid == os.getpid()

    @property
    def has_completed(self) -> bool:
        """Whether this process has seen the run through, so that nothing is left to attend to."""
        return self._stay is not None and self._stay.has_completed

    def known_end(self) -> tuple[RunRow, Result] | None:
        """The row and result of a completed run, if this process has them without a read."""
        replica = self._stay.replica if self._stay and self._stay.has_completed else None
        if not (replica and (row := replica.run) and row.status == "completed"):
            return None
        result = result_from_memory(self._backend.engine, row, replica.rows())
        return (row, result) if result else None

    def attend(self, check: Callable[[RunRow], None]) -> tuple[RunRow, bool]:
        """Start what can be done for the run in this process, once `check` has seen its row.

        It returns the row, and whether the run is executing here. The hub is rung when that ends.
        """
        backend, new_row, self._new_row = self._backend, self._new_row, None
        if new_row and self.is_at_work:
            check(new_row)
            return new_row, True
        while True:
            check(row := backend.row(self._run_id))
            is_halted = row.status == "waiting" or (row.status == "paused" and row.conversation)
            if is_halted and backend.read(row.id, _is_due):
                tree_controls.change(backend.engine, row.id, partial(advance, backend.engine))
            elif row.error_code == CAPPED and tenant_controls.release(backend.engine, row.tenant):
                continue  # its budget's period has turned, and there may be no worker to see that
            elif not self._catch_up(row):
                return row, self._execute(row)

    def may_take_over(self, row: RunRow, has_workers: Callable[[str], bool]) -> bool:
        """Whether `attend` is worth another try, since those who had the run may be gone."""
        if self._backend.settings.broker_url is not None:
            return False
        if self.is_at_work:
            return self._is_behind
        if row.root_id is not None:
            return not self._of_root(row.root_id).is_at_work
        return not (Origin.decode(row.origin).registered and has_workers(row.queue))

    def give_up(self, interrupt: KeyboardInterrupt) -> None:
        """Hand the run back, if it is executing here."""
        if self.is_at_work:
            for other in self._ahead:
                self._backend.leave(self._owner, other)
            self._backend.leave(self._owner, self._run_id)
            interrupt.add_note(f"The same call with run_id={self._run_id!r} resumes the run.")

    def tidy_up(self, status: str) -> None:
        if status in ("completed", "cancelled"):
            self._backend.local_functions.pop(self._run_id, None)

    def _catch_up(self, row: RunRow) -> bool:
        """Act on what is due below a run that only waits for its children, if anything is."""
        waits = row.has_open_batches and (row.status == "waiting" or row.is_paused_below)
        return bool(waits) and tree_controls.catch_up(self._backend.engine, row)

    def _execute(self, row: RunRow) -> bool:
        """Return False if there is nothing to execute here."""
        backend = self._backend
        if backend.settings.broker_url is not None:
            return False
        if row.root_id is not None:  # a child is executed as a part of its root
            if row.status in LIVE:
                self._of_root(row.root_id).begin(backend.row(row.root_id))
            return False
        self._is_behind = row.gate == BEHIND and row.status in LIVE
        if self._is_behind:
            self._attend_runs_ahead(row)
            self.begin(row)
            return False  # so that it is attended again, as the line moves
        if row.status in LIVE or (
            (row.deliveries or row.has_children) and backend.read(row.id, deliveries.are_imminent)
        ):
            return self.begin(row)
        return False

    def _attend_runs_ahead(self, row: RunRow) -> None:
        """With no broker, there may be nobody else to execute the runs before it."""
        line = self._backend.query(partial(conversations.ahead_of, run=row, most=_ATTENDED_AHEAD))
        self._ahead = {each.id: self._ahead.get(each.id) or self._of(each, row) for each in line}
        for execution in self._ahead.values():
            with contextlib.suppress(RunNotFound):
                execution._attend_alone()  # noqa: SLF001

    def _attend_alone(self) -> None:
        row = self._backend.row(self._run_id)
        if row.gate != BEHIND or row.status not in LIVE:
            self.attend(lambda row: None)
        else:
            self.begin(row)

    def _of(self, other: RunRow, row: RunRow) -> "Execution":
        own = self._backend.local_functions.get(other.id)
        functions = own or (self.code.known() if other.definition == row.definition else {})
        given = self._backend, self._owner, other.id, functions
        return self._variables.copy().run(Execution, *given)

    def _of_root(self, root_id: str) -> "Execution":
        if self._run_id == root_id:
            return self
        if self.parent is None:
            self.parent = self._variables.copy().run(
                Execution, self._backend, self._owner, root_id, {}
            )
        return self.parent._of_root(root_id)  # noqa: SLF001

    def begin(self, row: RunRow) -> bool:
        """Have the run executed here, and return whether it is.

        It may be left to a worker, or to a process that has its code.
        """
        if self.is_at_work:
            return True
        if Origin.decode(row.origin).registered and self._backend.read(self._run_id, _has_workers):
            return False
        try:
            self.gather_code(row)
        except CodeError:
            revoke_leases_of_the_dead(self._backend.database)
            if self._backend.read(self._run_id, is_unattended):
                raise
            return False
        self._stay = self._backend.execute(self._run_id, self._wanted(row.nonce))
        return True

    def begin_new(self, submission: Submission) -> bool:
        """Try to store the run and have it executed here, at one stroke."""
        if stored_team.references(submission.team):  # its code has yet to be found
            return False
        wanted = self._wanted(submission.nonce)
        self._new_row = self._backend.worker().execute_new(submission, wanted)
        self._stay = wanted.stay if self._new_row else None
        return self._new_row is not None

    def _wanted(self, nonce: str) -> Attendance:
        return Attendance(nonce, self._resolve, self._variables, {self._owner})

    def gather_code(self, row: RunRow, *also: str) -> None:
        """Find every function that the run names, or raise CodeError."""
        engine = self._backend.engine
        team = engine.cache.known_team(row.definition) or engine.database.read(
            lambda tx: engine.team(tx, row.definition)
        )
        names = [*stored_team.references(team), *also]
        self.code.gather(names, Origin.decode(row.origin), _functions_at)

    def _resolve(self, run: StoredRun, name: str) -> Function:
        if run.batch is not None:
            return self._resolve_for_child(run, run.batch, name)
        if name not in self.code.known():  # an amendment has added it
            self.gather_code(self._backend.row(self._run_id), name)
        return self.code.known()[name]

    def _resolve_for_child(self, run: StoredRun, batch: str, name: str) -> Function:
        """The step that started the child has left its functions, if it ran in this process."""
        local, kept = self._backend.local_functions, kept_for_children(batch)
        if function := local.get(run.id, {}).get(name) or (kept or {}).get(name):
            return function
        known = {} if name.startswith(LOCAL_PREFIX) else self.code.known()
        code = ProgramCode(run.id, {**known, **self._imported}, {})
        try:
            code.gather([name], Origin.decode(run.origin), _functions_at)
        except CodeError:
            replay = partial(step_waits.wake_caller, batch=batch)
            if kept is None and self._backend.engine.change(run.parent_id or "", replay):
                raise Park(delay=_SECONDS_FOR_A_REPLAY) from None
            raise
        self._imported[name] = code.known()[name]
        return self._imported[name]


def _functions_at(source: str) -> Functions:
    """A team that fails to load gives none, so that the error names the missing function."""
    with contextlib.suppress(OrchestratorError), warnings.catch_warnings(action="ignore"):
        return stored_team.freeze(loader.load(source).team).functions
    return {}


def _is_due(tx: Transaction, run: RunRow) -> bool:
    """Return whether a waiting run needs its coordinator, as when a deadline has passed."""
    if run.conversation and notices.orders(tx, run.id):
        return True
    is_due = run.woken_at is not None or (run.due_at or math.inf) <= tx.now
    return is_due and bool(run.status == "waiting" or run.is_interrupted)


def _has_workers(tx: Transaction, run: RunRow) -> bool:
    return bool(upkeep.serving(tx, run.queue))
