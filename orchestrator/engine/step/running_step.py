"""A claimed step as the code inside it sees it. `core.step.Step` documents each member."""

import contextlib
import itertools
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import AbstractContextManager
from functools import cached_property, partial
from typing import Any, TypeVar

from orchestrator.agents.deps import ClaimDeps
from orchestrator.core.conversations import History
from orchestrator.core.definitions.definition import walk
from orchestrator.core.errors import CodeError
from orchestrator.core.events import Fact, StepFact, ToolCalled, start_of
from orchestrator.core.file_refs import FileRef
from orchestrator.core.files import File
from orchestrator.core.requests import Question, RequestOpened
from orchestrator.core.result import TeamResult
from orchestrator.core.sent_prompts import Line
from orchestrator.core.step import (
    Charge,
    CodeMissing,
    Journal,
    Memory,
    Owner,
    Park,
    PastCall,
    Replay,
)
from orchestrator.engine.run import budgets, reports, run_ends
from orchestrator.engine.run.children import tree_nonce
from orchestrator.engine.run.history import StoredHistory
from orchestrator.engine.run.locked_run import LockedRun, step_fields
from orchestrator.engine.step.claim import Claim
from orchestrator.engine.step.entries import past_call
from orchestrator.engine.step.journal import StepJournal
from orchestrator.engine.step.live_reply import live_reply
from orchestrator.engine.step.outcomes import JournalPlace
from orchestrator.store import calls, conversations, files, memories, requests, runs, tenants
from orchestrator.store.tables import RunRow
from orchestrator.store.transaction import Transaction
from orchestrator.teams import views

T = TypeVar("T")


class RunningStep:
    def __init__(self, claim: Claim) -> None:
        self.claim, self.row = claim, claim.row
        self.run_id, self.nonce, self.attempt = claim.run_id, claim.nonce, claim.row.attempt
        self.tenant = claim.run_row.tenant or None
        self.team = claim.teams[-1]
        self.parent = claim.teams[-2].name if len(claim.teams) > 1 else None
        self.is_dry = claim.teams[0].is_dry
        self.log = views.view(claim.log, claim.row.scope)
        self.number, key = claim.row.number, claim.run_row.conversation
        self.conversation = start_of(claim.log).conversation if key else None
        sees_history = views.sees_history(claim.log, claim.teams, claim.row.scope)
        self.history: History = StoredHistory(
            key if sees_history else None,
            claim.log,
            claim.host.engine.cache.histories,
            claim.quick_read,
        )
        self.started_at = self.log[0].time
        self.replay: Replay | None = (playback := claim.host.services.playback)
        if playback:
            self.started_at = playback.started_at(claim) if not self.row.scope else self.started_at
            self.conversation, earlier = playback.conversation(claim)
            self.history = earlier if earlier is not None and sees_history else self.history
        self.state = claim.shared.view
        self.calls = StepJournal(claim)
        self.journal: Journal = JournalPlace(self.calls)
        self.models = claim.host.services.models
        self.deps = ClaimDeps(claim.teams)
        self._labels: dict[str, str] | None = None
        self._kept_files = {ref.digest for ref in start_of(claim.log).files}

    @property
    def in_outage(self) -> bool:
        return self.claim.in_outage

    @property
    def labels(self) -> Mapping[str, str]:
        if self._labels is None:
            found = self.claim.quick_read(lambda tx: runs.labels_of(tx, [self.run_id]))
            self._labels = found[self.run_id]
        return self._labels

    def deps_at(self, site: Any) -> Any:
        if self.replay:
            return self.replay.deps if any(team.deps for team in self.claim.teams) else None
        return self.deps.value_at(site)

    def has_stored(self, digest: str) -> bool:
        return self.claim.host.engine.cache.stored_texts.get(self.nonce + digest) is not None

    def note_stored(self, digest: str) -> None:
        self.claim.host.engine.cache.stored_texts.put(self.nonce + digest, True, 1)

    def place_of_outcome(self, line: Line) -> str | None:
        return self.calls.known.places_of_lines.get(hash(line))

    def note(self, kind: type[StepFact], **fields: Any) -> None:
        fact = kind(**step_fields(self.row), **fields)
        self.claim.write(lambda run: run.append(fact, self.claim.fenced_step(run).scope))

    def latest(self, matches: Callable[[Fact], bool]) -> Fact | None:
        known = self.claim.log
        since = self.claim.quick_read(
            lambda tx: runs.log(tx, self.run_id, after=known.last_id, upto=2**31 - 1)
        )
        facts = (event.data for event in itertools.chain(reversed(since), reversed(known)))
        return next(filter(matches, facts), None)

    def last_of_earlier_runs(self, kinds: Sequence[type[Fact]]) -> list[Fact]:
        if not (row := self.claim.run_row).conversation:
            return []
        types = [kind.type for kind in kinds]
        found = self.claim.quick_read(lambda tx: conversations.last_events(tx, row, types))
        return [event.data for event in found]

    @cached_property
    def owner(self) -> Owner:
        root: RunRow | None = self.claim.run_row
        if root_id := self.claim.run_row.root_id:
            root = self.claim.quick_read(partial(runs.find, run_id=root_id))
        key = root.conversation if root else None
        return Owner(key or tree_nonce(self.nonce), key is not None)

    def at_tree_end(self, callback: Callable[[], None]) -> None:
        database = self.claim.host.engine.database
        run_ends.watch(database, self.claim.root_id, tree_nonce(self.nonce), callback)

    def time_left(self) -> float:
        return max(0.0, self.claim.ends_at - time.monotonic())

    def live_reply(self, place: Journal) -> AbstractContextManager[Callable[[str], None] | None]:
        assert isinstance(place, JournalPlace)
        return live_reply(self.claim, place.place)

    def pay(self, charge: Charge | None) -> None:
        def has_budget(tx: Transaction) -> bool:
            of_tenant = row.tenant and tenants.limits_of(tx, row.tenant).budget
            return bool(
                (of_tenant and of_tenant.tokens is not None) or budgets.budget_of_tree(tx, row)
            )

        def take(run: LockedRun) -> None:
            if not run.admits(self.claim.fenced_step(run)):
                raise Park
            self.claim.charge(run, charge, counted=True)

        row = self.claim.run_row
        if (
            charge
            or row.budget
            or ((row.root_id or row.tenant) and self.claim.quick_read(has_budget))
        ):
            self.claim.write(take)

    def question(self, request_id: str) -> Question:
        opened = self.claim.read(lambda tx: requests.opening(tx, self.run_id, request_id)).data
        assert isinstance(opened, RequestOpened)
        return opened.question

    def file(self, ref: FileRef) -> File:
        def read() -> bytes:
            return self.claim.read(lambda tx: files.read(tx, self.claim.run_row.tenant, ref))

        return File.stored(ref, ref.read or read)

    def keep_files(self, refs: Sequence[FileRef]) -> tuple[FileRef, ...]:
        if new := [ref for ref in refs if ref.digest not in self._kept_files]:
            self.claim.write(lambda run: files.attach(run.tx, self.run_id, run.row.tenant, new))
            self._kept_files.update(ref.digest for ref in new)
        return tuple(ref.bare() for ref in refs)

    def should_stop(self) -> bool:
        self.claim.told_to_stop = self.claim.interrupted.done()
        return self.claim.told_to_stop

    def resolve(self, function: Callable[..., Any]) -> Callable[..., Any]:
        try:
            return self.claim.host.resolver.resolve(self.claim.run_row, function)
        except CodeError as error:
            if inherited := self._of_an_ancestor(function):
                return inherited
            raise CodeMissing(str(error)) from error

    def _of_an_ancestor(self, function: Callable[..., Any]) -> Callable[..., Any] | None:
        """A child inherits its parent's model, whose functions a worker lends to that team only."""
        if all(part != function for _, part in walk(self.claim.teams[0].model)):
            return None
        row: RunRow | None = self.claim.run_row
        while row and row.parent_id:
            if row := self.claim.quick_read(partial(runs.find, run_id=row.parent_id)):
                with contextlib.suppress(CodeError):
                    return self.claim.host.resolver.resolve(row, function)
        return None

    def keep(self, functions: Mapping[str, Callable[..., Any]]) -> None:
        self.claim.host.resolver.keep(self.claim.run_row, functions)

    def wait(self, future: Future[T]) -> T:
        return self.claim.result_of(future)

    def report(self, child: int | None = None) -> TeamResult:
        row, log = self.claim.run_row, self.claim.log
        if child is not None:
            return self.claim.read(lambda tx: reports.nested_result(tx, row, self.team, log, child))
        fields = self.claim.read(lambda tx: reports.report(tx, row, self.team, log, self.row.scope))
        return TeamResult(status="running", **fields)

    def tokens(self) -> int:
        if self.row.epoch == 1:
            return sum(self.claim.tokens)
        return self.claim.quick_read(lambda tx: calls.tokens(tx, self.row))

    def past_calls(self, called: Sequence[ToolCalled]) -> list[PastCall]:
        called = [fact for fact in called if fact.step != self.row.number]
        if not called:
            return []
        of_steps = {fact.step for fact in called}
        rows = self.claim.read(lambda tx: calls.outcomes(tx, self.run_id, of_steps))
        found = {(row.step, row.place): row for row in rows}
        places = dict.fromkeys((fact.step, fact.place) for fact in called)
        return [past_call(found[place]) for place in places if place in found]

    def memories(self, scope: str, limit: int) -> list[Memory]:
        return self.claim.read(
            lambda tx: memories.of_other_runs(tx, self.claim.run_row, scope, limit)
        )

    def remember(self, scope: str, memory: Memory) -> None:
        def add(run: LockedRun) -> None:
            self.claim.fenced_step(run)
            memories.add(run.tx, run.row, scope, self.journal.key, memory)

        self.claim.write(add)
