"""A *frame* is one run of a function that makes calls: a step's own, a tool, or an agent's loop.

A frame drives its `Scheduler` from real threads and tasks. A plain function makes each call on its
own thread; a coroutine's calls each get a thread, and a future. Frames nest as calls do. One that
rests makes the call around it rest, and when the outermost rests, the step is put aside.
"""

import asyncio
import contextlib
import contextvars
import sys
import threading
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from math import inf
from typing import Any

from orchestrator.core import jsontext
from orchestrator.core.background import in_thread
from orchestrator.core.errors import causes
from orchestrator.core.step import Interruption, PlannedCall
from orchestrator.core.task_watch import MAIN, Activity, TaskWatch, current_watch
from orchestrator.engine.step.call_future import CallFuture, Ending, ending_of
from orchestrator.engine.step.entries import JournalledCall, content_of, hint_of, mismatch_of
from orchestrator.engine.step.forgotten import places_of
from orchestrator.engine.step.frame_set import FrameSet, Withdrawn
from orchestrator.engine.step.scheduler import THREAD, Call, Mismatch, Rest, Scheduler
from orchestrator.store import calls


@dataclass(eq=False, kw_only=True)
class LiveCall(Call):
    """A call that has been made in this claim."""

    frame: "Frame"
    plan: PlannedCall
    body: Callable[["LiveCall"], Any]
    open_wait: Callable[["LiveCall"], None] | None = None
    """If the call is nothing but a wait, this opens it. `body` runs only once it has ended."""
    stops_with: Interruption | None = None
    """With this, the call is not made, and the step ends once no other is at work."""
    launch: Callable[[], object] = lambda: None
    abort: Callable[[], object] = lambda: None
    wake: threading.Event = field(default_factory=threading.Event)
    inner: list["Frame"] = field(default_factory=list)
    is_launched: bool = False
    is_open: bool = True
    """Whether the function still wants its outcome."""
    cancelled_at: float | None = None
    cancelled_after: int | None = None
    is_withdrawn: bool = False
    """Whether it is cancelled, and may make no more calls of its own."""
    runs_once_tool: bool = False
    has_row: bool = False

    @property
    def place(self) -> str:
        if isinstance(self.stored, JournalledCall):
            return self.stored.place
        return f"{self.frame.place}.{self.number}".lstrip(".")

    def columns(self) -> dict[str, Any]:
        """Those of a row that says what the call is, and where it stands among the others."""
        plan = self.plan
        content = {"name": calls.escaped(plan.name), "request": jsontext.encode(plan.request)}
        return {"kind": plan.kind, "agent": "", **content, **self.position()}

    def position(self) -> dict[str, Any]:
        where = {"parent": self.frame.place, "task": self.task, "made_after": self.after}
        return where | {"variant": self.plan.variant}

    @property
    def is_inside_once(self) -> bool:
        """Whether a `once` tool is at work here or around here. That must not be cut off."""
        around = self.frame.enclosing
        return self.runs_once_tool or (around is not None and around.is_inside_once)


class Frame:
    def __init__(
        self,
        frames: FrameSet,
        place: str,
        stored: Sequence[JournalledCall],
        enclosing: LiveCall | None,
        owner: int,
    ) -> None:
        """`owner` is the id of the thread that runs the function."""
        self.place, self.enclosing = place, enclosing
        self.scheduler = Scheduler(stored, time.monotonic)
        self._contents = {call.content for call in stored}
        self._acted_on = max((call.after for call in stored), default=0)
        """Earlier claims have acted on the outcomes up to this turn, so no cancel can undo one."""
        self.refusal: Interruption | None = None
        """What every call raises, once the frame has been closed."""
        self._frames, self._lock, self._owner = frames, frames.lock, owner
        self._open: dict[LiveCall, None] = {}
        self._watch: TaskWatch | None = None
        self._is_owner_blocked = self._is_resting = False
        self._is_whole = True
        self._errors: dict[int, tuple[BaseException, int]] = {}
        """Each exception that has been seen, with the turn after which it was raised."""
        with self._lock:
            frames.add(self)
            if enclosing is not None:
                enclosing.inner.append(self)
                if enclosing.is_withdrawn:
                    self.close(Withdrawn())
            if frames.ending is not None:
                self.close(frames.ending)

    # Making calls

    def new_call(self, plan: PlannedCall, body: Callable[[LiveCall], Any]) -> LiveCall:
        task = MAIN if threading.get_ident() == self._owner else THREAD
        content = content_of(plan.kind, plan.name, plan.request, plan.variant)
        if plan.variant and content not in self._contents:
            # A migrated call has no variant, so it stands for any.
            plain = content_of(plan.kind, plan.name, plan.request)
            content = plain if plain in self._contents else content
        call = LiveCall(
            frame=self, plan=plan, content=content, task=task, body=body, go=lambda: None
        )
        call.hint = hint_of(plan.kind, plan.variant)
        call.go, call.revive = partial(self._go, call), partial(self._frames.keeper.revive, call)
        return call

    def call(self, call: LiveCall) -> Any:
        """Make a call on this thread."""
        call.launch = call.wake.set
        with self._blocking(call.task):
            self._reach(call)
            try:
                return self._run(call, inline=True)
            finally:
                self._done(call)

    def call_all(self, together: Sequence[LiveCall]) -> list[Any]:
        """Make calls at the same time, each on a thread, and return their results in order."""
        endings: dict[LiveCall, Ending] = {}
        over = threading.Event()

        def deliver(call: LiveCall, ending: Ending) -> None:
            with self._lock:
                endings[call] = ending
                self._done(call)
                if len(endings) == len(together):
                    over.set()

        with self._blocking(MAIN):
            with self._lock:
                if self.refusal:
                    raise self.refusal
                for call in together:
                    call.abort = over.set
                    self._launch_on_a_thread(call, partial(deliver, call))
                    self._reach(call, is_last=call is together[-1])
            over.wait()
        if self.refusal:
            raise self.refusal
        return [endings[call]() for call in together]

    def start(self, call: LiveCall) -> asyncio.Future[Any]:
        """Make a call for a coroutine."""
        hooks = (partial(hook, call) for hook in (self._cancel, self._done, self._note_late_look))
        future = CallFuture(call.plan, *hooks)
        call.abort = future.abandon_soon
        self._launch_on_a_thread(call, future.settle_soon)
        with self._lock:
            if self.refusal or ((own := current_watch.get()) and own.is_closed):
                if self._frames.still_answers():
                    future.abandon_soon()
                else:
                    future.hang()
                return future
            # A coroutine on a loop of the function's own making is as unseen as a thread.
            call.task = THREAD
            if (watch := self._watch) and watch.loop is future.get_loop():
                call.task = watch.caller() or THREAD
                watch.add_future(future, Activity.STALLED)
            self._reach(call)
        return future

    def _launch_on_a_thread(self, call: LiveCall, deliver: Callable[[Ending], None]) -> None:
        def work() -> None:
            deliver(ending_of(partial(context.run, self._run, call)))

        context = contextvars.copy_context()
        call.launch = partial(in_thread, work, "orchestrator-call")

    def _reach(self, call: LiveCall, *, is_last: bool = True) -> None:
        with self._lock:
            if self.refusal is None:
                self._note_error(sys.exception(), call)
                self._open[call] = None
                if call.stops_with is None:
                    self.scheduler.reach(call)
                else:
                    self._frames.halt(call.stops_with)
                    self.scheduler.rest(call)
                return self._changed() if is_last else None
        if not self._frames.still_answers():
            threading.Event().wait()
        raise self.refusal

    def _go(self, call: LiveCall) -> None:
        if call.turn is None and call.stored is None:
            self._frames.keeper.count(call)
        if call.is_launched:
            call.wake.set()
        elif call.open_wait and call.turn is None:
            call.open_wait(call)
        else:
            call.is_launched = True
            self._frames.running.add(call)
            call.launch()

    def _run(self, call: LiveCall, *, inline: bool = False) -> Any:
        """Run a call's body. An interruption never reaches the function while its frame is open."""
        outer_watch = current_watch.set(None)
        try:
            if inline:
                self.block(call, lambda: call.is_launched)
            return call.body(call)
        except Interruption as reason:
            if call.is_open:
                self._frames.halt(reason)
                self.rest(call)
                self.block(call, lambda: False)
            raise
        finally:
            current_watch.reset(outer_watch)
            self._frames.has_run(call)

    @contextlib.contextmanager
    def _blocking(self, task: str) -> Iterator[None]:
        self._is_owner_blocked |= task == MAIN
        try:
            yield
        finally:
            self._is_owner_blocked &= task != MAIN

    # What becomes of a call

    def block(self, call: LiveCall, is_ready: Callable[[], bool]) -> None:
        """Hold up a call's thread. Raises an interruption if the call is no longer wanted."""
        while True:
            with self._lock:
                if not call.is_open:
                    raise self.refusal or Withdrawn()
                if is_ready():
                    return
                call.wake.clear()
            call.wake.wait()

    def finish(self, call: LiveCall, turn: int) -> None:
        self._tell(call, partial(self.scheduler.finish, call, turn))

    def work(self, call: LiveCall) -> None:
        self._tell(call, partial(self.scheduler.work, call))

    def rest(self, call: LiveCall, *, is_guess: bool = False) -> None:
        with self._lock:
            self._tell(call, partial(self.scheduler.rest, call, is_guess=is_guess))
            if not call.is_open:  # nobody wants what it waits for
                self._withdraw_inside(call)

    def _done(self, call: LiveCall) -> None:
        with self._lock:
            self._tell(call, partial(self.scheduler.done, call))
            self._open.pop(call, None)
            call.is_open = False

    def _tell(self, call: LiveCall, change: Callable[[], None]) -> None:
        with self._lock:
            if call.is_open:
                change()
                self._changed()

    def _cancel(self, call: LiveCall, *, is_stored: bool = True) -> None:
        with self._lock:
            if call not in self._open:
                return
            self._note_error(sys.exception())
            del self._open[call]
            call.is_open, call.cancelled_at = False, time.monotonic()
            call.cancelled_after = self.scheduler.handed
            self.scheduler.drop(call)
            was = call.stored
            stands = was and was.cancelled_after is None and (was.turn or inf) <= self._acted_on
            if is_stored and call.number and not stands:
                was_waiting = self._frames.keeper.cancel(call)
                # A tool that is at work finishes. An agent is only asked for nothing more.
                if was_waiting or call.plan.kind == "ask" or any(f.has_rests for f in call.inner):
                    self._withdraw_inside(call)
            call.wake.set()
            call.abort()
            self._changed()

    def _withdraw_inside(self, call: LiveCall) -> None:
        call.is_withdrawn = True
        for frame in list(call.inner):
            frame.close(Withdrawn(), is_stored=True)

    # Scheduling

    @property
    def has_rests(self) -> bool:
        return self._is_resting or self.scheduler.is_idle

    def activity(self) -> Activity:
        return Activity.STALLED if self._is_owner_blocked else Activity.PLAIN

    def are_locked(self, names: Iterable[str]) -> bool:
        return False

    def poke(self) -> None:
        """Have the scheduler advance: at once, or when the function's tasks have fallen quiet."""
        if self._watch is None:
            self._advance()
        else:
            self._watch.poke()

    def _changed(self) -> None:
        if self.refusal is None:
            if self._is_resting and self.enclosing:
                self.enclosing.frame.work(self.enclosing)
            self._is_resting = False
            self.poke()

    def _advance(self) -> None:
        with self._lock:
            if self.refusal is not None or self._is_resting:
                return
            verdict = self.scheduler.advance(self._watch or self, self._frames.patience)
            if isinstance(verdict, Mismatch):
                self._frames.halt(_as_pause(verdict))
            if self._frames.halted and self.scheduler.is_idle:
                verdict = Rest(is_guess=False)
            self._frames.keep_watching(self, verdict is not None or self.scheduler.is_undecided)
            if verdict is not None:
                self.give_way(is_guess=isinstance(verdict, Rest) and verdict.is_guess)

    def give_way(self, *, is_guess: bool) -> None:
        """Nothing more happens here until a wait ends, so tell the frame around, or the step."""
        if self.enclosing is None:
            self._frames.put_aside(is_guess=is_guess)
        elif not self._is_resting:
            self._is_resting = True
            self._frames.keep_watching(self, False)
            self.enclosing.frame.rest(self.enclosing, is_guess=is_guess)

    # The function's end

    async def watch(self, awaitable: Awaitable[Any]) -> Any:
        """Await the function, and follow its tasks meanwhile."""
        watch = TaskWatch(self._advance, self._note_error)
        error = None
        with self._lock:
            self._watch = watch
        try:
            return await awaitable
        except BaseException as raised:
            error = raised
            raise
        finally:
            with self._lock:
                self.wind_up(error)
                self._watch = None
                watch.close()

    def wind_up(self, error: BaseException | None) -> bool:
        """The function has returned or raised, so cancel what it has left open.

        Returns False if it has left out a call that it owed.
        """
        with self._lock:
            if self.refusal is not None or isinstance(error, Interruption):
                return True
            owed = [s for s in self.scheduler.owed if s.had_effect or not self._frames.is_amended]
            if error is None and owed:
                self._is_whole = False
                self._frames.halt(_as_pause(Mismatch(None, owed[0])))
            self._changed()
            for call in list(self._open):
                self._cancel(call, is_stored=self._is_whole)
            if error is not None and self.enclosing is None:
                handed = self.scheduler.handed
                seen = (self._errors.get(id(cause), (cause, handed))[1] for cause in causes(error))
                self._frames.failed(min(seen), handed)
            return self._is_whole

    def close(self, refusal: Interruption, *, is_stored: bool = False) -> None:
        """Refuse all calls from now on, and unwind the function if it is still running."""
        with self._lock:
            if self.refusal is not None:
                return
            self.refusal = refusal
            self._frames.remove(self)
            if self.enclosing is not None:
                self.enclosing.inner.remove(self)
            for call in list(self._open):
                self._cancel(call, is_stored=is_stored)
            if watch := self._watch:
                watch.loop.call_soon_threadsafe(watch.cancel, context=contextvars.Context())

    def _note_error(self, error: BaseException | None, handled_by: LiveCall | None = None) -> None:
        if error is not None and self.enclosing is None:
            self._errors.setdefault(id(error), (error, self.scheduler.handed))
            if handled_by:
                made = handled_by.task, self.scheduler.handed
                places = places_of(error, with_handled=True)
                self._frames.attempt.handlers.update((*made, place) for place in places)

    def _note_late_look(self, call: LiveCall) -> None:
        if self.enclosing is None:
            self._frames.attempt.first_seen_after[call.place] = self.scheduler.handed


def _as_pause(mismatch: Mismatch) -> Interruption:
    came, expected = mismatch.came, mismatch.expected
    assert isinstance(expected, JournalledCall)
    return mismatch_of(came.plan if isinstance(came, LiveCall) else None, expected)
