"""Runs a program on the real scheduler and watch, with a journal in memory and seeded crashes.

`Execution` stands in for the engine's driver, and `Trial` for the rest of the engine.
"""

import asyncio
import contextvars
import itertools
import math
import sys
import threading
from collections import Counter
from dataclasses import dataclass, field

from orchestrator.core.task_watch import MAIN, Activity, TaskWatch
from orchestrator.engine.step.scheduler import (
    THREAD,
    Call,
    Mismatch,
    Patience,
    Rest,
    Scheduler,
    StoredCall,
)
from tests.engine.step.programs import DAY
from tests.engine.step.scene import BrokenPromise, Declined, Scene, slow
from tests.engine.step.virtual_loop import VirtualLoop

PATIENCE = Patience(stall=2, plain=2, locked=1)
STEP_TIMEOUT = 20
"""The seconds that an execution may live while nothing is stored or handed over."""
CRASHES = 4
WAITS = ("sleep", "receive")


@dataclass(eq=False, kw_only=True)
class Row(StoredCall):
    value: object = None
    has_failed: bool = False
    due: float = math.inf

    def forget(self):
        self.turn, self.has_failed, self.is_exempt = None, False, True


@dataclass(eq=False, kw_only=True)
class OpenCall(Call):
    future: asyncio.Future = field(init=False)
    row: Row | None = None
    cancelled_after: int | None = None


class Trial:
    """One run of a program. Its `ending` is "returned" or a `Mismatch`."""

    def __init__(self, program, seed, *, is_plain=False, crashes=CRASHES, has_lanes=False):
        self.program, self.has_lanes = program, has_lanes
        self.scene = Scene(seed, is_plain=is_plain)
        self.random, self.crashes_left = self.scene.random, crashes
        self.rows: dict[int, Row] = {}
        self.turns, self.attempt = itertools.count(1), 1
        self.signals = [self.random.choice([0, 0.5, DAY]) * (i + 1) for i in range(program.signals)]
        self.signals.sort()
        self.endings = Counter()
        self.most_made = Counter()
        """The most calls of each content that any one execution has made."""
        self.loop_errors = []

    def play(self):
        with asyncio.Runner(loop_factory=lambda: VirtualLoop(self.delay)) as runner:
            runner.get_loop().set_exception_handler(self._note_loop_error)
            self.ending = runner.get_loop().run_until_complete(self._run())
        if self.loop_errors:
            raise self.loop_errors[0]
        return self

    def delay(self):
        return self.random.choice([0, 0, 0.001, 0.01, 0.05, 0.2]) * self.random.random()

    def check(self):
        made = Counter(row.content for row in self.rows.values() if row.turn and not row.has_failed)
        if again := made - self.most_made:
            raise BrokenPromise(f"made again: {list(again)}")
        self.scene.check_records()
        if self.program.is_steady(self.scene.is_plain):
            if self.ending != "returned":
                raise BrokenPromise(f"paused wrongly: {self.ending}")
            self.scene.check_values()
        if self.ending == "returned":
            self._check_nothing_was_skipped()
        return self

    def _check_nothing_was_skipped(self):
        kept = (r for r in self.rows.values() if not r.is_exempt and r.cancelled_after is None)
        if skipped := Counter(row.content for row in kept) - self.last.made:
            raise BrokenPromise(f"returned early: {list(skipped)}")

    async def _run(self):
        for _ in range(100):
            life = self.random.randint(1, 3 * self.program.calls) if self.crashes_left else math.inf
            self.last = Execution(self, life)
            ending = await self.last.run()
            self.most_made |= self.last.made
            self.endings[ending if isinstance(ending, str) else type(ending).__name__] += 1
            if isinstance(ending, BrokenPromise):
                raise ending
            if ending == "returned" or isinstance(ending, Mismatch):
                return ending
            if ending == "crashed":
                self.crashes_left -= 1
            elif isinstance(ending, Rest):
                await asyncio.sleep(self._time_aside(ending))
            else:
                self.attempt += 1
            if self.has_lanes and self.endings.total() == 1:
                self._migrate()
        raise BrokenPromise(f"never ends: {dict(self.endings)}")

    def _time_aside(self, rest):
        waits = [r for r in self.rows.values() if r.turn is None and r.cancelled_after is None]
        seconds = min(map(self.end_of, waits)) - asyncio.get_running_loop().time()
        if rest.is_guess and (seconds == math.inf or self.random.random() < 0.3):
            return 5
        if seconds == math.inf:
            raise BrokenPromise("never ends: it is put aside, and nothing will wake it")
        return seconds

    def end_of(self, row):
        return self.signals[0] if row.content[0] == "receive" and self.signals else row.due

    def _migrate(self):
        """Name the tasks as the migration of an old journal does."""
        lanes = {MAIN: MAIN}
        for _, row in sorted(self.rows.items()):
            row.task = lanes.setdefault(row.task, f"lane{len(lanes)}")

    def _note_loop_error(self, loop, context):
        if "handle" in context:  # the others are of errors and tasks that a program left behind
            self.loop_errors.append(context["exception"])


class CallFuture(asyncio.Future):
    on_cancel = None

    def cancel(self, msg=None):
        if not self.done() and self.on_cancel:
            self.on_cancel()
        return super().cancel(msg)


class Execution:
    """One execution of the function, for which it is also the `ctx`."""

    def __init__(self, trial, life):
        """It crashes after `life` writes and hand-overs."""
        self.trial, self.life, self.attempt = trial, life, trial.attempt
        self.loop = asyncio.get_running_loop()
        self.scheduler = Scheduler(trial.rows.values(), self.loop.time)
        self.ending = self.loop.create_future()
        self.made = Counter()
        self.open: dict[OpenCall, None] = {}
        self.unstored_cancels: list[OpenCall] = []
        self.errors_seen: dict[BaseException, int] = {}
        self.failed_rows: dict[BaseException, Row] = {}
        self.at_work, self.active_at = 0, self.loop.time()
        self.has_ended, self.tick, self.watch = False, None, None

    def call(self, function, *args):
        return self._make((function, *args))

    def sleep(self, seconds):
        return self._make(("sleep", seconds))

    def receive(self, name):
        return self._make(("receive", name))

    async def run(self):
        root = self.loop.create_task(self._function(), context=contextvars.Context())
        while not (await asyncio.wait([self.ending], timeout=STEP_TIMEOUT))[0]:
            if self.loop.time() - self.active_at >= STEP_TIMEOUT:
                self._end(BrokenPromise("stands still, and is not put aside"))
        self.has_ended = True
        for call in list(self.open):
            call.future.on_cancel = None
        self.watch.cancel()
        for call in list(self.open):
            call.future.cancel()
        await root
        return self.ending.result()

    async def _function(self):
        self.watch = TaskWatch(self._advance, self._see)
        try:
            await self.trial.program.function(self, self.trial.scene.take())
            error = None
        except (Exception, asyncio.CancelledError) as raised:
            error = raised
        if not self.has_ended:
            self.has_ended, mismatch = True, self.scheduler.unreached()
            for call in list(self.open):
                call.future.cancel()
            self._later(self._conclude, error, mismatch)
        self.watch.close()

    def _conclude(self, error, mismatch):
        if self.ending.done():
            return
        if self.at_work:
            self.loop.later(0.1, self._conclude, error, mismatch)
        else:
            self._store_cancels()
            if error:
                self._forget_failure(error)
            self._end("failed" if error else mismatch or "returned")

    def _forget_failure(self, error):
        handed, chain = self.scheduler.handed, list(_chain(error))
        failed = [self.failed_rows[each] for each in chain if each in self.failed_rows]
        seen = [self.errors_seen.get(each, handed) for each in chain]
        point = min(seen + [row.turn for row in failed])
        for row in failed:
            row.forget()
        for row in self.trial.rows.values():
            row.is_exempt |= point <= row.after <= handed
            if row.cancelled_after is not None and point <= row.cancelled_after <= handed:
                row.cancelled_after = None
                if row.has_failed:
                    row.forget()

    def _end(self, ending):
        if not self.ending.done():
            self.ending.set_result(ending)

    def _see(self, error):
        if error is not None:
            self.errors_seen.setdefault(error, self.scheduler.handed)

    def _later(self, action, *args, seconds=0):
        """Do something in a while, as the engine's threads would, unless a crash comes first."""

        def act():
            self.life -= 1
            if self.life < 0:
                self._end("crashed")
            if not self.ending.done():
                self.active_at = self.loop.time()
                action(*args)
                self.watch.poke()

        self.loop.later(seconds + self.trial.delay(), act)

    def _advance(self):
        if self.has_ended or self.ending.done():
            return
        decision = self.scheduler.advance(self.watch, PATIENCE)
        if isinstance(decision, Rest) and self.at_work:
            return  # a cancelled tool is yet to be recorded
        if decision:
            self._store_cancels()
            self._end(decision)
        elif self.scheduler.is_undecided and not self.tick:
            self.tick = self.loop.later(0.1, self._on_tick)

    def _on_tick(self):
        self.tick = None
        self.watch.poke()

    def _make(self, content):
        thread = threading.current_thread()
        if not hasattr(thread, "suspend"):
            return self._reach(content, self.watch.caller() or THREAD)
        made = []

        def reach():
            made.append(self._reach(content, THREAD))
            made[0].add_done_callback(lambda _: self.loop.later(self.trial.delay(), thread.resume))
            self.watch.poke()

        self.loop.later(self.trial.delay(), reach)
        thread.suspend()
        return made[0].result()

    def _reach(self, content, task):
        future = CallFuture(loop=self.loop)
        if self.has_ended or self.ending.done():
            self.loop.later(0, future.cancel)
            return future
        self._see(sys.exception())
        self.made[content] += 1
        call = OpenCall(
            content=content, task=task, go=lambda: self._go(call), revive=lambda: self._revive(call)
        )
        call.future, future.on_cancel = future, lambda: self._cancel(call)
        self.open[call] = None
        self.watch.add_future(future, Activity.STALLED)
        self.scheduler.reach(call)
        self.watch.poke()
        return future

    def _go(self, call):
        if call.turn is None:
            self.at_work += 1
            self._later(self._start, call)
        else:
            self._later(self._hand_over, call)

    def _start(self, call):
        if call not in self.open:
            self.at_work -= 1
            return
        self._store_cancels()
        chain = [call]
        while (twin := chain[-1].twin) and not twin.row:
            chain.append(twin)
        *_, row = map(self._store_intent, reversed(chain))
        kind, *args = call.content
        if kind in WAITS:
            self.at_work -= 1
            if kind == "sleep":
                row.due = min(row.due, self.loop.time() + args[0])
            self.scheduler.rest(call)
            self._watch_wait(call)
            return
        try:
            self._later(self._store_outcome, call, kind(*args), False, seconds=int(kind is slow))
        except Declined as error:
            self._later(self._store_outcome, call, str(error), True)

    def _store_intent(self, call):
        row = call.row or call.stored
        if row is None:
            row = Row(number=call.number, content=call.content, task=call.task)
            assert self.trial.rows.setdefault(call.number, row) is row
        assert row.turn is None, f"a finished call is started again: {row}"
        row.task, row.after, row.is_exempt = call.task, call.after, False
        row.cancelled_after, call.row = call.cancelled_after, row
        return row

    def _store_outcome(self, call, value, has_failed):
        self.at_work -= call.content[0] not in WAITS
        call.row.value, call.row.has_failed = value, has_failed
        call.row.turn = next(self.trial.turns)
        if call in self.open:
            self.scheduler.finish(call, call.row.turn)

    def _watch_wait(self, call):
        if (left := self.trial.end_of(call.row) - self.loop.time()) < STEP_TIMEOUT * 10:
            self._later(self._end_wait, call, seconds=max(left, 0))

    def _end_wait(self, call):
        if call not in self.open:
            return
        if self.trial.end_of(call.row) > self.loop.time():
            self._watch_wait(call)
        elif call.content[0] == "sleep":
            self._store_outcome(call, None, False)
        else:
            self.trial.signals.pop(0)
            self._store_outcome(call, next(self.trial.scene.serials), False)

    def _hand_over(self, call):
        if call not in self.open:
            return
        del self.open[call]
        row = call.row or call.stored
        if row.has_failed:
            error = Declined(row.value)
            self.failed_rows[error] = row
            call.future.set_exception(error)
        else:
            call.future.set_result(row.value)
        self.scheduler.done(call)

    def _cancel(self, call):
        if self.ending.done():
            return
        self._see(sys.exception())
        del self.open[call]
        self.scheduler.drop(call)
        if call.number:
            call.cancelled_after = self.scheduler.handed
            self.unstored_cancels.append(call)
            self._later(self._store_cancels)
        self.watch.poke()

    def _store_cancels(self):
        for call in self.unstored_cancels:
            if row := call.row or call.stored:
                row.cancelled_after = call.cancelled_after
        self.unstored_cancels.clear()

    def _revive(self, call):
        call.stored.cancelled_after = None


def _chain(error):
    yield error
    for cause in (error.__cause__, error.__context__, *getattr(error, "exceptions", ())):
        if cause is not None:
            yield from _chain(cause)
