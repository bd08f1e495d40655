"""One worker's hold on one step: what the step's code sees, and the fence on its writes."""

import concurrent.futures
import contextlib
import itertools
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from orchestrator.core import code
from orchestrator.core.commands import Work
from orchestrator.core.definitions.team import Team
from orchestrator.core.errors import CodeError, RunNotFound, StorageError
from orchestrator.core.events import (
    Fact,
    StepFact,
    TextReset,
    TextStreamed,
    ToolCalled,
)
from orchestrator.core.log import Log
from orchestrator.core.requests import Question, RequestOpened
from orchestrator.core.result import TeamResult
from orchestrator.core.step import (
    Charge,
    ClaimLost,
    CodeMissing,
    Interruption,
    Journal,
    Memory,
    Park,
    PastCall,
)
from orchestrator.engine.run import budgets, reports, run_ends
from orchestrator.engine.run.cache import Cache
from orchestrator.engine.run.locked_run import LockedRun, about, work_of
from orchestrator.engine.step.entries import past_call
from orchestrator.engine.step.journal import JournalPlace
from orchestrator.engine.step.repeats import Repeats
from orchestrator.engine.step.state_merge import StepState
from orchestrator.store import calls, memories, requests, runs, steps
from orchestrator.store.tables import CallRow, StepRow
from orchestrator.store.transaction import Transaction
from orchestrator.store.upkeep import ClaimKey
from orchestrator.teams import nested_flows, views

if TYPE_CHECKING:
    from orchestrator.engine.worker.worker import Worker

T = TypeVar("T")

_met_on_the_way: Cache[Callable[..., Any]] = Cache(10_000)


@dataclass(frozen=True)
class Taken:
    """A claim that has yet to commit, with all that can fail to be read: then it is undone."""

    run: LockedRun
    step: StepRow
    work: Work
    root: Team
    earlier: Log
    settled: dict[str, CallRow]

    def log(self) -> Log:
        """Once it has committed. A step made in the same change also sees that change's events.

        It reaches as far as the step's view of the state, which may be past its position.
        """
        if len(self.earlier) == _reach(self.step):
            return self.earlier
        return self.earlier.followed_by(self.run.saved_events).first(_reach(self.step))


def _reach(step: StepRow) -> int:
    return max(step.position, step.state_at or 0)


def take(worker: "Worker", run: LockedRun, number: int, token: str) -> Taken | None:
    """None if the message was late or doubled, or the step can't run here and now."""
    if (step := run.step(number)) is None:
        return None
    if step.status != "running" or step.claim_token != token:  # else only the reply was lost
        if step.status != "ready" or not worker.may_take(run.row, step, token):
            return None
        if not run.admits(step):
            run.park(step)
            return None
        steps.update(
            run.tx,
            step,
            status="running",
            epoch=step.epoch + 1,
            worker=worker.id,
            claim_token=token,
            claimed_at=run.tx.now,
            lease_until=run.tx.now + worker.lease,
            state_at=step.state_at or (step.position if step.delivery else run.row.last_event),
        )
    return Taken(
        run,
        step,
        work_of(step),
        worker.engine.team(run.tx, step.definition),
        worker.engine.recall.log(run, _reach(step)),
        calls.settled(run.tx, step) if step.epoch > 1 else {},
    )


class Claim:
    """Implements `core.step.Step`."""

    def __init__(self, worker: "Worker", taken: Taken) -> None:
        run, step, root = taken.run, taken.step, taken.root
        self.worker = worker
        self.row, self._run = step, run.row
        self.run_id = step.run_id
        self.attempt = step.attempt
        self.nonce, self.notify = run.row.nonce, run.row.notify
        self.work = taken.work
        newest = taken.log()
        self._whole_log = newest.first(step.position)
        teams = nested_flows.lineage(root, views.path_of(self._whole_log, step.scope))
        self.team = teams[-1]
        self.rate_limits = [limit for team in teams for limit in team.rate_limits()]
        self.log = views.view(self._whole_log, step.scope)
        self.parent = teams[-2].name if len(teams) > 1 else None
        self.is_dry = root.is_dry
        owner = views.state_owner(self._whole_log, step.scope)
        self.shared = StepState(newest, owner, step, self.work.who, taken.settled)
        self.state = self.shared.view
        self.has_calls = step.epoch > 1
        self.settled = taken.settled
        self.journal: Journal = JournalPlace(self)
        self.models = worker.services.models
        self.in_outage = step.outage_since is not None
        self._has_budget = run.row.budget is not None
        self.repeats = Repeats(self._whole_log, teams, step, self.work.task)
        self.held_to: Interruption | None = None
        self.ends_at = time.monotonic() + step.timeout - step.worked
        self.interrupted: Future[Interruption] = Future()
        self.last_failures: list[str] = []
        """The places of the calls that have failed on user code since one last succeeded."""
        self.told_to_stop = False
        """User code has seen `ctx.cancelled` set, so what it returns may be unfinished."""

    @property
    def key(self) -> ClaimKey:
        return self.run_id, self.row.number, self.row.epoch

    def fenced_step(self, run: LockedRun) -> StepRow:
        """The step's row, if this is still its newest claim. Time plays no part."""
        step = run.step(self.row.number)
        if step is None or step.status != "running" or step.epoch != self.row.epoch:
            raise ClaimLost
        if step.claim_token != self.row.claim_token:  # a restored database counts epochs again
            raise ClaimLost
        return step

    def write(self, work: Callable[[LockedRun], T]) -> T:
        """Change the run, holding on through any outage: there may be a paid result in hand."""
        change = partial(self.worker.engine.change, self.run_id, self._if_its_run(work), patience=2)
        try:
            return self._patiently(change)
        except RunNotFound:
            raise ClaimLost from None

    def write_quickly(self, work: Callable[[LockedRun], T]) -> T:
        """`write`, for what each turn does: it is tried as a draft first."""
        drafted = self.worker.engine.draft(self.run_id, self._if_its_run(work))
        return drafted[0] if drafted else self.write(work)

    def _if_its_run(self, work: Callable[[LockedRun], T]) -> Callable[[LockedRun], T]:
        def checked(run: LockedRun) -> T:
            if run.row.nonce != self.nonce:  # its own was deleted, and the id has been used again
                raise ClaimLost
            return work(run)

        return checked

    def read(self, look: Callable[[Transaction], T]) -> T:
        return self._patiently(lambda: self.worker.engine.database.read(look, patience=2))

    def _quick_read(self, look: Callable[[Transaction], T]) -> T:
        return self._patiently(lambda: self.worker.engine.database.quick_read(look, patience=2))

    def _patiently(self, use_database: Callable[[], T]) -> T:
        while True:
            try:
                return use_database()
            except StorageError as error:
                if error.code != StorageError.code:
                    raise
                if self.worker.stopped.is_set():
                    raise ClaimLost from error

    def interrupt(self, reason: Interruption) -> None:
        """Give up on the step's code, from any thread. The first reason counts."""
        with contextlib.suppress(concurrent.futures.InvalidStateError):
            self.interrupted.set_result(reason)

    def note(self, kind: type[StepFact], **fields: Any) -> None:
        fact = kind(**about(self.row), **fields)
        self.write(lambda run: run.append(fact, self.fenced_step(run).scope))

    def latest(self, matches: Callable[[Fact], bool]) -> Fact | None:
        known = self._whole_log
        since = self._quick_read(
            lambda tx: runs.log(tx, self.run_id, after=len(known), upto=2**31 - 1)
        )
        facts = (event.data for event in itertools.chain(reversed(since), reversed(known)))
        return next(filter(matches, facts), None)

    def at_run_end(self, callback: Callable[[], None]) -> None:
        run_ends.watch(self.worker.engine.database, self.run_id, self.nonce, callback)

    def time_left(self) -> float:
        return max(0.0, self.ends_at - time.monotonic())

    def listener(self, agent: str) -> Callable[[str], None] | None:
        def tell(text: str) -> None:
            kind = TextStreamed if text else TextReset
            part = kind(step=self.row.number, agent=agent, task=task, delta=text)
            for listener in tuple(listeners):
                listener(self.row.position, part)

        task = self.work.task
        listeners = self.worker.services.listeners.get(self.run_id, [])
        return tell if listeners else None

    def pay(self, charge: Charge | None) -> None:
        def take(run: LockedRun) -> None:
            if not run.admits(self.fenced_step(run)):
                raise Park
            self.charge(run, charge, counted=True)

        if charge is not None or self._has_budget:
            self.write(take)

    def charge(self, run: LockedRun, charge: Charge | None, *, counted: bool = False) -> None:
        model = charge.model if charge else None
        budgets.check_budget(
            run.tx, run.row, model, self.models.has_price, counted=counted and bool(model)
        )
        if charge is not None:
            budgets.take_turn(run.tx, charge, self.rate_limits)

    def question(self, request_id: str) -> Question:
        opened = self.read(lambda tx: requests.opening(tx, self.run_id, request_id)).data
        assert isinstance(opened, RequestOpened)
        return opened.question

    def hold_to(self, interruption: Interruption) -> None:
        self.held_to = self.held_to or interruption

    def should_stop(self) -> bool:
        self.told_to_stop = self.interrupted.done()
        return self.told_to_stop

    def resolve(self, function: Callable[..., Any]) -> Callable[..., Any]:
        if not isinstance(function, code.Reference):
            return function
        try:
            return function.target or self.worker.resolve(self._run, function.name)
        except CodeError as error:
            if kept := _met_on_the_way.get(f"{self.nonce} {function.name}"):
                return kept[0]
            raise CodeMissing(str(error)) from error

    def keep(self, functions: Mapping[str, Callable[..., Any]]) -> None:
        for name, function in functions.items():
            _met_on_the_way.put(f"{self.nonce} {name}", function, 1)

    def wait(self, future: Future[T], timeout: float | None = None) -> T:
        either: list[Future[Any]] = [future, self.interrupted]
        concurrent.futures.wait(
            either,
            timeout and min(timeout, threading.TIMEOUT_MAX),
            concurrent.futures.FIRST_COMPLETED,
        )
        if future.done():
            return future.result()
        self.interrupt(TimedOut())
        future.cancel()
        raise self.interrupted.result()

    def report(self, child: int | None = None) -> TeamResult:
        fields = self.read(
            lambda tx: reports.report(tx, self.run_id, self.team, self._whole_log, self.row.scope)
        )
        own = TeamResult(status="running", **fields)
        return own if child is None else next(team for team in own.nested if team.scope == child)

    def tokens(self) -> int:
        return self._quick_read(lambda tx: calls.tokens(tx, self.row)) if self.has_calls else 0

    def past_calls(self, called: Sequence[ToolCalled]) -> list[PastCall]:
        called = [fact for fact in called if fact.step != self.row.number]
        if not called:
            return []
        rows = self.read(lambda tx: calls.outcomes(tx, self.run_id, {fact.step for fact in called}))
        found = {(row.step, row.place): row for row in rows}
        places = dict.fromkeys((fact.step, fact.place) for fact in called)
        return [past_call(found[place]) for place in places if place in found]

    def memories(self, scope: str, limit: int) -> list[Memory]:
        return self.read(lambda tx: memories.of_other_runs(tx, scope, self.nonce, limit))

    def remember(self, scope: str, memory: Memory) -> None:
        def add(run: LockedRun) -> None:
            self.fenced_step(run)
            memories.add(run.tx, scope, self.journal.key, self.nonce, memory)

        self.write(add)


class TimedOut(Interruption):
    """The attempt has used up its time."""
