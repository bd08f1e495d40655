"""A run under its row lock. Every change to a run goes through one, and commits as a whole."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, cast

from orchestrator.core import jsontext
from orchestrator.core.commands import Ask, RetryStep, StartStep, Work
from orchestrator.core.definitions.definition import seconds
from orchestrator.core.definitions.model import Usage
from orchestrator.core.events import Event, Fact, Failure, RunPaused, decode_payload
from orchestrator.core.requests import RequestOpened, RequestWithdrawn
from orchestrator.core.result import ENDED, LIVE, Status
from orchestrator.engine.run.depths import Depths
from orchestrator.engine.run.dispatch import Wakeup, sort_by_room
from orchestrator.store import backlog, conversations, notices, requests, runs, steps
from orchestrator.store.tables import BEHIND, RequestRow, RunRow, StepRow
from orchestrator.store.transaction import Transaction

NOTIFY_RETRIES, NOTIFY_TIMEOUT = 20, 300.0
PUT_ASIDE = ("asking", "sleeping")
"""The statuses of a step that goes on when one of its waits ends."""


class Notify(Work):
    """The work of telling a run's `notify` target that the run has halted."""

    type = "run:notify"
    event: int
    status: Status
    error: Failure | None = None


class LockedRun:
    def __init__(self, tx: Transaction, row: RunRow) -> None:
        self.tx = tx
        self.row = row
        self.moment = runs.moment(tx.now)
        self.outbox: list[Wakeup] = []
        """These messages are sent once the transaction has committed."""
        self.held: list[Wakeup] = []
        """These found no room, and are stored as unsent."""
        self._as_read = dict(vars(row))
        self.found_version, self.found_events = row.version, row.last_event
        """The run's version and last event before this change."""
        self.appended: list[Event] = []
        self.used: list[Usage] = []
        """`appended` and `used` feed the metrics, once the transaction has committed."""
        self.is_deciding = False
        """While this is set, appended events come from the flows, which need not read them."""
        self._after_read: list[int | None] = []
        self._texts: list[str] = []

    @property
    def live(self) -> bool:
        return self.row.status in LIVE

    @property
    def ended(self) -> bool:
        return self.row.status in ENDED

    @property
    def is_only_waiting(self) -> bool:
        """Whether it has halted for a reply, a signal or a child, and goes on once that comes."""
        return self.row.status == "waiting" or bool(self.row.is_paused_below)

    @property
    def has_just_halted(self) -> bool:
        return self._as_read["status"] in LIVE and not self.live

    @property
    def standing(self) -> str:
        """Its status as its parent counts it."""
        if not self.live:
            return self.row.status
        return "sleeping" if self.row.is_asleep and self.row.woken_at is None else "running"

    def admits(self, step: StepRow) -> bool:
        """Whether the step may be claimed, and start calls."""
        is_unwanted = self.row.is_interrupted and step.epoch == 0
        return (self.live and self.row.gate is None and not is_unwanted) or step.delivery

    @property
    def has_left_its_place(self) -> bool:
        """Whether it has stopped counting against its tenant's `max_running`."""
        return _holds_a_place(self._as_read) and not _holds_a_place(vars(self.row))

    def send_to_the_gate(self) -> None:
        """Have a tenant's root wait for a place, as a new one does."""
        if self.row.tenant and self.row.parent_id is None:
            self.row.gate = "new"

    def append(self, fact: Fact, scope: int = 0) -> Event:
        """Add to the log. The lock is what numbers events without gaps."""
        self.row.last_event += 1
        self.row.updated_at = self.tx.now
        event = Event.of(fact, self.row.last_event, self.moment, scope)
        self.appended.append(event)
        self._after_read.append(None if self.is_deciding else self.row.last_read)
        return event

    def note_progress(self) -> None:
        """Say that a step has begun or ended, or that one of its calls or waits has ended.

        Retries, outages and what people send are no progress, though they add events.
        """
        self.row.progressed_at = self.tx.now

    def set_status(self, status: Status, fact: Fact, error: Failure | None = None) -> None:
        self.show_status(status, error)
        event = self.append(fact)
        if not self.live:
            self.notify(event.id, error)

    def show_status(self, status: Status, error: Failure | None = None) -> None:
        """Change the status with no event, as for one that only follows from its waits."""
        self.row.status, self.row.is_paused_below = status, None
        self.row.error = None if error is None else jsontext.encode(error.model_dump())
        self.row.error_code = error.code if error else None

    def notify(self, event_id: int, error: Failure | None = None) -> None:
        if self.row.notify:
            work = Notify(
                agent="notify", event=event_id, status=cast(Status, self.row.status), error=error
            )
            # A run may wake and come to wait again while the same request stays open.
            if work.status != "waiting" or not steps.has_work(self.tx, self.row.id, work.encode()):
                self.add_step(StartStep(work, NOTIFY_RETRIES, NOTIFY_TIMEOUT, delivery=True), 0)

    def pause(self, cause: Failure | None = None) -> None:
        """Pause the run. Running steps notice at their next call, and ready ones when claimed."""
        if self.live or self.is_only_waiting:
            self.set_status("paused", RunPaused(error=cause), cause)

    def wake(self) -> None:
        """Ask for the coordinator to run."""
        self.row.woken_at = self.tx.now
        self.outbox.append(self._message(self.row.id))

    def wake_others(self, run_ids: Iterable[str]) -> None:
        """Send a message to each of these runs of its tree, for which it has left a notice."""
        self.outbox += map(self._message, run_ids)

    def _message(self, run_id: str, step: int | None = None, queue: str | None = None) -> Wakeup:
        row = self.row
        return Wakeup(run_id, step, self.tx.now, queue or row.queue, row.rank, row.tenant)

    def wake_at(self, *times: float | None) -> None:
        """Have the sweep wake the coordinator at the earliest of these times."""
        self.row.due_at = min((t for t in (*times, self.row.due_at) if t is not None), default=None)

    def open_request(
        self, ask: Ask, scope: int, step: int | None = None, place: str | None = None
    ) -> None:
        """Ask a person. `step` and `place` name the call that waits for the reply, if any does."""
        opened = RequestOpened(
            request=requests.new_id(self.row),
            question=ask.question,
            about=ask.about,
            default=ask.deadline.default if ask.deadline else None,
            step=step,
        )
        deadline = self.tx.now + seconds(ask.deadline.after) if ask.deadline else None
        requests.create(
            self.tx,
            run_id=self.row.id,
            id=opened.request,
            opened=self.append(opened, scope).id,
            scope=scope,
            deadline=deadline,
            step=step,
            place=place,
        )
        self.row.open_requests += 1

    def cancel_work(self, scope: int | None = None) -> None:
        """Drop the steps and requests of one scope, or of all. Callbacks still go out."""
        for step in steps.unfinished(self.tx, self.row.id):
            if scope in (None, step.scope) and not step.delivery:
                ended_at = self.row.last_event + (not self.is_deciding)
                steps.update(self.tx, step, status="cancelled", ended_at=ended_at)
        for request in requests.of_run(self.tx, self.row.id, "open"):
            if scope in (None, request.scope):
                self.withdraw_request(request)

    def withdraw_request(self, request: RequestRow) -> None:
        requests.close(self.tx, request, "withdrawn")
        self.append(RequestWithdrawn(request=request.id), request.scope)
        self.row.open_requests -= 1

    def event(self, number: int) -> Event:
        if number > self.found_events:
            return self.appended[number - self.found_events - 1]
        return runs.event(self.tx, self.row.id, number)

    def stop_waiting(self) -> None:
        """Have the flow look again, as soon as the run is allowed to go on."""
        if self.is_only_waiting:
            self.show_status("running")
        if not self.ended:
            self.wake()

    def add_step(self, start: StartStep, scope: int) -> None:
        queued = start.delivery and self.row.deliveries > 0
        self.row.deliveries += start.delivery
        self.row.last_step += 1
        if not start.delivery:
            self.note_progress()
        queue = start.queue or self.row.queue
        steps.create(
            self.tx,
            run_id=self.row.id,
            number=self.row.last_step,
            type=start.work.type,
            work=start.work.encode(),
            scope=scope,
            definition=self.row.definition,
            delivery=start.delivery,
            position=self.row.last_event,
            made_at=self.row.last_event,
            queue=queue,
            rank=self.row.rank,
            tenant=self.row.tenant,
            status="queued" if queued else "ready",
            max_retries=start.max_retries,
            timeout=start.timeout,
            sent_at=self.tx.now,
        )
        if not queued:
            self.outbox.append(self._message(self.row.id, self.row.last_step, queue))

    def retry_step(self, retry: RetryStep) -> None:
        step = self.step(retry.step)
        assert step is not None and step.status == "failed"
        self.adopt_amendment(step)
        limits = {"max_retries": retry.max_retries, "timeout": retry.timeout}
        self.make_ready(step, attempt=step.attempt + 1, retries=0, losses=0, worked=0, **limits)

    def adopt_amendment(self, step: StepRow) -> None:
        """Move a stuck step to the run's newest definition, which may be the fix that it needs."""
        if step.definition != self.row.definition:
            current = {"definition": self.row.definition, "position": self.row.last_event}
            steps.update(self.tx, step, **current)

    def step(self, number: int) -> StepRow | None:
        return steps.lock(self.tx, self.row.id, number)

    def make_ready(self, step: StepRow, **columns: Any) -> None:
        steps.update(self.tx, step, status="ready", sent_at=self.tx.now, due_at=None, **columns)
        self.outbox.append(self._message(self.row.id, step.number, step.queue))

    def park(
        self, step: StepRow, delay: float | None = None, why: str | None = None, **columns: Any
    ) -> None:
        """Make a step wait for `delay` seconds or, with no delay, until the run may go on.

        `why` says what the delay is for, in words that can follow "waiting on".
        """
        if delay:
            columns["parked_for"] = why and jsontext.encode(why)
            steps.update(self.tx, step, status="parked", due_at=self.tx.now + delay, **columns)
        elif self.admits(step):  # the run may have been resumed since the step saw it paused
            self.make_ready(step, **columns)
        else:
            steps.update(self.tx, step, status="parked", due_at=None, **columns)

    def hold_back(self, depths: Depths | None) -> None:
        """Store as unsent each message whose queue has no room. Call this before `save`."""
        self.outbox, self.held = sort_by_room(depths, self.outbox)
        own = self._message(self.row.id)
        if own in self.held and self.row.woken_at is not None:
            self.row.woken_at = notices.UNSENT
        backlog.hold(self.tx, [wakeup.as_sent for wakeup in self.held if wakeup != own])

    def save(self) -> None:
        if self.row.gate not in (None, BEHIND) and not self.live:  # it leaves the line
            self.row.gate = "new"
        if _is_awake(vars(self.row)) and not _is_awake(self._as_read):
            self.note_progress()  # the time for which it was held back is no stall
        if self.row.conversation and self.ended and self._as_read["status"] not in ENDED:
            self._call_successor()
        new = list(zip(self.appended, self._after_read, strict=True))
        self._texts = runs.append(self.tx, self.row.id, new)
        if self.ended and not self.row.deliveries:
            self.row.attended_by, self.row.attended_until = None, 0
        if self.row.parent_id and self.row.reported != self.standing:
            self.row.reported = self.standing
            notices.report(self.tx, self.row)
            self.wake_others([self.row.parent_id])
        self.row.version = runs.new_version()
        changed = {
            key: value for key, value in vars(self.row).items() if value != self._as_read[key]
        }
        runs.update(self.tx, self.row.id, **changed)

    def _call_successor(self) -> None:
        """A submit takes the same lock, so either it finds this run ended, or its run is found."""
        conversation = conversations.lock(self.tx, self.row)
        if conversation.last_ordinal == self.row.ordinal:
            return
        if successor := conversations.current(self.tx, conversation, after=self.row.ordinal or 0):
            self.outbox += give_order(self.tx, "turn", [successor])

    @property
    def saved_bytes(self) -> int:
        return sum(map(len, self._texts))

    @cached_property
    def saved_events(self) -> list[Event]:
        """The appended events, as another process will read them.

        An event that didn't come from a flow is decoded again, since the code that made it may
        still refer to its parts and change them.
        """
        return [
            event
            if read is None
            else event.model_copy(update={"data": decode_payload(event.type, text)})
            for event, read, text in zip(self.appended, self._after_read, self._texts, strict=True)
        ]


def takes_orders(run: RunRow) -> bool:
    return bool(run.parent_id or run.conversation)


def give_order(tx: Transaction, order: notices.Order, roots: Sequence[RunRow]) -> list[Wakeup]:
    """Store an order for some runs of a conversation, and return the messages to send them."""
    notices.order_in_conversation(tx, order, roots)
    return [Wakeup(row.id, None, tx.now, row.queue, row.rank, row.tenant) for row in roots]


def _is_awake(run: dict[str, Any]) -> bool:
    """This follows `tables.IS_AWAKE`."""
    if run["status"] not in (*LIVE, "waiting") or run["gate"] == "waiting":
        return False
    return run["woken_at"] is not None or not (run["status"] == "waiting" or run["is_asleep"])


def _holds_a_place(run: dict[str, Any]) -> bool:
    if not run["tenant"] or run["parent_id"] or run["status"] not in LIVE:
        return False
    is_awake = not run["is_asleep"] or run["woken_at"] is not None
    return run["gate"] == "called" or (run["gate"] is None and is_awake)


def work_of(step: StepRow) -> Work:
    work: Work = decode_payload(step.type, step.work)
    return work


def step_fields(step: StepRow) -> dict[str, Any]:
    """The fields of a `StepFact` about this step."""
    work = work_of(step)
    return {"step": step.number, "agent": work.agent, "task": work.task}


def claim_fields(step: StepRow) -> dict[str, Any]:
    """The fields of a `ClaimEnded` event about this step's last claim."""
    began = runs.moment(step.claimed_at) if step.claimed_at else None
    return step_fields(step) | {"worker": step.worker or "", "claimed_at": began}
