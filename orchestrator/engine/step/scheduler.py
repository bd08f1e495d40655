"""The scheduler matches one function's calls with its journal, and says when each may go on.

A function runs again from the top after a crash, a retry or a wait. It then does as it did before,
provided that it gets the same outcomes in the same order. These rules see to that:

1. A call takes the oldest unreached stored call of its own task that has the same content. It takes
   another task's only at a *stall*, when no task can go on without the scheduler.
2. Outcomes are numbered as they are stored. That number is their *turn*. They are handed over one
   at a time, each once the calls and cancels that came before it have come again, or at a stall.
3. A call that matches nothing is held while stored calls are *owed*. At a stall that is a mismatch,
   unless the tasks that owe them only wait for a lock.
4. A call that was cancelled is not handed over, since the function will cancel it again.
5. With a wait open and no call at work, the function *rests*.

It does no I/O and is not thread-safe. `frames.py` drives it.
"""

import heapq
import itertools
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from typing import Protocol

from orchestrator.core.task_watch import MAIN, Activity

THREAD = f"{MAIN}/thread"
"""The task of every call that comes from a thread which the function has started."""
HEIR = "*"
"""A task that has taken a call of `main/old#1` stores identical later ones as `main/old#1*`.

Under its own name, the next replay would give it those first.
"""


@dataclass(eq=False, kw_only=True)
class StoredCall:
    number: int
    content: Hashable
    task: str
    hint: Hashable = None
    after: int = 0
    """The turn of the last outcome that was handed over before the call was made."""
    turn: int | None = None
    cancelled_after: int | None = None
    is_exempt: bool = False
    """Whether the function may go on without making this call again."""
    had_effect: bool = False
    """Whether it is or holds a child, or a `once` call with an effect. That is always owed."""


@dataclass(eq=False, kw_only=True)
class Call:
    content: Hashable
    task: str
    """The name to store it under. Read it after `go`, since it may change until then."""
    go: Callable[[], None]
    """This is called when work on it may start, and when its outcome is to be handed over."""
    revive: Callable[[], None] = lambda: None
    """This is called if the function has not cancelled it again, so that it goes on after all."""
    hint: Hashable = None
    """If just one stored call has this and the same content, that is its own. It need not match."""
    number: int = 0
    """Its number among the function's calls, or 0 while it is held."""
    stored: StoredCall | None = None
    twin: "Call | None" = None
    """The last new call of the same task and content. It must be stored first, or they'd swap.

    That goes for one that has been cancelled too, even while it was held.
    """
    after: int = 0
    turn: int | None = None


class Tasks(Protocol):
    def activity(self) -> Activity: ...

    def are_locked(self, names: Iterable[str]) -> bool: ...


@dataclass(frozen=True)
class Patience:
    """The seconds without any use of `ctx` after which an await stops counting."""

    stall: float = 300
    """For a plain await, in a replay that can't go on in order."""
    plain: float = 300
    """For a plain await, beside a wait."""
    locked: float = 1
    """For a lock, a queue or a thread, beside a wait."""


@dataclass(frozen=True)
class Rest:
    is_guess: bool
    """Whether some task might have gone on without any wait ending."""


@dataclass(frozen=True)
class Mismatch:
    came: Call | None
    """The call that matches nothing, or None if the function has returned or stands still."""
    expected: StoredCall


class Scheduler:
    def __init__(self, stored: Iterable[StoredCall], clock: Callable[[], float]) -> None:
        self.handed = 0
        """The highest turn that has been handed over."""
        self.handing: Call | None = None
        self.owed: dict[StoredCall, None] = {}
        self._clock, self._active_at = clock, clock()
        self._last_number = 0
        self._unreached: defaultdict[Hashable, dict[StoredCall, None]] = defaultdict(dict)
        self._by_task: defaultdict[tuple[str, Hashable], deque[StoredCall]] = defaultdict(deque)
        self._by_hint: defaultdict[Hashable, list[StoredCall]] = defaultdict(list)
        self._adopted: dict[str, str] = {}
        """A task also owns the stored calls of the first other task whose call it took."""
        self._heirs: dict[str, str] = {}
        """The reverse of `_adopted`."""
        self._heir_names: dict[tuple[str, Hashable], str] = {}
        self._ownerless: defaultdict[Hashable, deque[StoredCall]] = defaultdict(deque)
        """The stored calls whose task has a name that is no path of creation."""
        self._owed_by_threads: set[StoredCall] = set()
        self._has_swapped = False
        self._newest: dict[tuple[str, Hashable], Call] = {}
        self._held: dict[Call, None] = {}
        self._working: set[Call] = set()
        self._resting: dict[Call, bool] = {}
        self._to_cancel: dict[Call, None] = {}
        self._finished: list[tuple[int, int, Call]] = []
        self._due: list[tuple[int, int, StoredCall | Call]] = []
        """The owed calls and cancels, by the turn after which each came."""
        self._ties = itertools.count()
        for call in sorted(stored, key=lambda call: call.number):
            self._last_number = call.number
            self._unreached[call.content][call] = None
            self._by_task[call.task, call.content].append(call)
            if call.hint is not None:
                self._by_hint[call.content, call.hint].append(call)
            if not call.task.startswith(MAIN):
                self._ownerless[call.content].append(call)
            if call.had_effect or not (call.is_exempt or call.cancelled_after is not None):
                self.owed[call] = None
                heapq.heappush(self._due, (call.after, next(self._ties), call))
                if call.task == THREAD:
                    self._owed_by_threads.add(call)

    def reach(self, call: Call) -> None:
        """The function has made this call."""
        call.after, self._active_at = self.handed, self._clock()
        if stored := self._own(call):
            self._match(call, stored)
            return
        key = (self._name_to_store(call), call.content)
        call.twin, self._newest[key] = self._newest.get(key), call
        if self._held or self.owed or self._unreached.get(call.content):
            self._held[call] = None
        else:
            self._add(call)

    def finish(self, call: Call, turn: int) -> None:
        """The outcome of a call that was at work or resting has been stored."""
        self.drop(call)
        call.turn = turn
        heapq.heappush(self._finished, (turn, next(self._ties), call))

    def rest(self, call: Call, *, is_guess: bool = False) -> None:
        """The call can't go on until a wait ends."""
        self.drop(call)
        self._resting[call] = is_guess

    def work(self, call: Call) -> None:
        self.drop(call)
        self._working.add(call)

    def done(self, call: Call) -> None:
        """The function has been given what the call returned or raised."""
        self.handed = max(self.handed, call.turn or 0)
        self.drop(call)

    def drop(self, call: Call) -> None:
        """Take a call out of the schedule, as when it is cancelled."""
        self._active_at, call.turn = self._clock(), None
        self._working.discard(call)
        for calls in (self._held, self._resting, self._to_cancel):
            calls.pop(call, None)
        if self.handing is call:
            self.handing = None

    @property
    def is_idle(self) -> bool:
        """Whether some call rests, and none is at work."""
        return bool(self._resting) and not (self._working or self.handing)

    @property
    def is_undecided(self) -> bool:
        """Whether the mere passing of time may change what `advance` does."""
        is_stuck = self._held or self._to_cancel or self._next_finished()
        return self.handing is None and bool(is_stuck or self.is_idle)

    def advance(self, tasks: Tasks, patience: Patience) -> Rest | Mismatch | None:
        """Do whatever comes next. Call this when none of the tasks has a callback ready."""
        if not self.owed:
            self._add_held(call for call in self._held if not self._unreached.get(call.content))
        finished = self._next_finished()
        if self.handing is None and finished and (finished.turn or 0) <= self._earliest_due():
            self._hand_over(finished)
        if not self.is_undecided:
            return None
        activity, quiet = tasks.activity(), self._clock() - self._active_at
        if activity < Activity.PLAIN and self._owed_by_threads:
            activity = Activity.PLAIN
        is_timing_out = activity is Activity.TIMED and self._to_cancel
        is_stall = activity < Activity.PLAIN or (quiet >= patience.stall and not is_timing_out)
        if self._held or finished:
            return self._break_stall(tasks, patience) if is_stall else None
        is_stuck = activity is Activity.STALLED or (is_stall and quiet >= patience.stall)
        if self._to_cancel and is_stuck and not self.owed:
            self._revive()
            return self.advance(tasks, patience)
        if self.is_idle:
            return self._rest_after(quiet, activity, patience)
        return self.unreached() if is_stuck and not self._working else None

    def unreached(self) -> Mismatch | None:
        """The mismatch that it would be for the function to return now."""
        return Mismatch(None, next(iter(self.owed))) if self.owed else None

    def _break_stall(self, tasks: Tasks, patience: Patience) -> Rest | Mismatch | None:
        if alike := [call for call in self._held if self._unreached.get(call.content)]:
            self._has_swapped = True
            for call in alike:
                if others := self._unreached[call.content]:
                    self._match(call, self._own(call) or next(iter(others)))
            return self.advance(tasks, patience)
        if finished := self._next_finished():
            self._hand_over(finished)
        elif self._may_overtake(tasks):
            self._add_held(self._held)
        elif not self._working:
            came = next(iter(self._held))
            own = (owed for owed in self.owed if owed.task == came.task)
            return Mismatch(came, next(own, next(iter(self.owed))))
        return None

    def _may_overtake(self, tasks: Tasks) -> bool:
        """Whether the held calls' tasks merely got a lock before those that owe calls."""
        if self._has_swapped or any(owed.had_effect for owed in self.owed):
            return False
        stored = {owed.task.removesuffix(HEIR) for owed in self.owed}
        names = {self._heirs.get(name, name) for name in stored}
        paths = {name for name in names if name.startswith(MAIN)}
        # Calls that nobody owns yet may be those of any task that waits for a lock.
        return tasks.are_locked(paths) and (paths == names or tasks.activity() is Activity.LOCKED)

    def _rest_after(self, quiet: float, activity: Activity, patience: Patience) -> Rest | None:
        if activity is Activity.STALLED:
            return Rest(any(self._resting.values()))
        # A function that waits for its own thread looks as if it were at work.
        is_locked = activity < Activity.PLAIN or any(call.task == THREAD for call in self._resting)
        return Rest(True) if quiet >= (patience.locked if is_locked else patience.plain) else None

    def _own(self, call: Call) -> StoredCall | None:
        unreached, found = self._unreached.get(call.content), []
        if not unreached:
            return None
        hinted = self._by_hint.get((call.content, call.hint), ())
        if len(hinted) == 1 and hinted[0] in unreached:
            return hinted[0]
        adopted = self._adopted.get(call.task)
        theirs = (adopted, adopted + HEIR, self._name_to_store(call)) if adopted else ()
        for task in (call.task, *theirs):
            queue = self._by_task.get((task, call.content))
            while queue and queue[0] not in unreached:
                queue.popleft()
            found += [queue[0]] if queue else []
        if found or adopted:
            return min(found, key=lambda stored: stored.number, default=None)
        # A name that is no path of creation can't be any task's own, so it is the first taker's.
        free = self._ownerless.get(call.content)
        while free and (free[0] not in unreached or free[0].task.removesuffix(HEIR) in self._heirs):
            free.popleft()
        return free[0] if free else None

    def _name_to_store(self, call: Call) -> str:
        return self._heir_names.get((call.task, call.content), call.task)

    def _match(self, call: Call, stored: StoredCall) -> None:
        del self._unreached[stored.content][stored]
        self.owed.pop(stored, None)
        self._owed_by_threads.discard(stored)
        self.drop(call)
        if stored.task != call.task:
            theirs = stored.task.removesuffix(HEIR)
            self._heirs[self._adopted.setdefault(call.task, theirs)] = call.task
            self._heir_names.setdefault((call.task, call.content), theirs + HEIR)
        call.stored, call.number, call.twin = stored, stored.number, None
        call.task = self._name_to_store(call)
        if stored.cancelled_after is None:
            self._begin(call)
        else:
            self._to_cancel[call] = None
            heapq.heappush(self._due, (stored.cancelled_after, next(self._ties), call))

    def _add_held(self, calls: Iterable[Call]) -> None:
        for call in list(calls):
            self._add(call)

    def _add(self, call: Call) -> None:
        chain = [call]  # and its twins that were cancelled while they were held
        while (twin := chain[-1].twin) and not twin.number:
            chain.append(twin)
        if twin and twin.stored:
            chain[-1].twin = None
        for new in reversed(chain):
            self._last_number += 1
            new.number, new.task = self._last_number, self._name_to_store(new)
        self._begin(call)

    def _begin(self, call: Call) -> None:
        if call.stored and call.stored.turn is not None:
            self.finish(call, call.stored.turn)
        else:
            self.work(call)
            call.go()

    def _revive(self) -> None:
        for call in list(self._to_cancel):
            call.revive()
            self._begin(call)

    def _hand_over(self, call: Call) -> None:
        heapq.heappop(self._finished)
        self.handing = call
        call.go()

    def _next_finished(self) -> Call | None:
        while self._finished and self._finished[0][2].turn != self._finished[0][0]:
            heapq.heappop(self._finished)
        return self._finished[0][2] if self._finished else None

    def _earliest_due(self) -> float:
        """The last turn that may be handed over before some owed call or cancel has come."""
        while self._due and not (
            self._due[0][2] in self.owed or self._due[0][2] in self._to_cancel
        ):
            heapq.heappop(self._due)
        return self._due[0][0] if self._due else float("inf")
