"""An event loop that can tell what one function's tasks await, and when they have fallen quiet.

Many runs share a loop, so each callback, timer and task is put down to the `TaskWatch` in whose
context it was made.
"""

import asyncio
import contextvars
import enum
import sys
import zlib
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any
from weakref import WeakKeyDictionary, WeakSet

MAIN = "main"
"""The name of a function's own task. Any other's is its path of creation: `main/fetch#2`."""
BUSIEST = 1000
"""The passes of the loop after which tasks that keep each other busy count as quiet."""


class Activity(enum.IntEnum):
    """What tasks await. For several tasks, the highest counts."""

    STALLED = enum.auto()
    """Only `ctx` and each other."""
    QUEUED = enum.auto()
    """A Queue or a Condition."""
    LOCKED = enum.auto()
    """A Lock or a Semaphore."""
    PLAIN = enum.auto()
    """Anything else, such as I/O or an Event, which may end without `ctx`."""
    TIMED = enum.auto()
    """A timer is set, as by `asyncio.sleep` or `asyncio.timeout`."""


_MADE_BY = {
    "TaskGroup.__aexit__": Activity.STALLED,
    "TaskGroup._aexit": Activity.STALLED,
    "Queue.get": Activity.QUEUED,
    "Queue.put": Activity.QUEUED,
    "Queue.join": Activity.QUEUED,
    "Condition.wait": Activity.QUEUED,
    "Lock.acquire": Activity.LOCKED,
    "Semaphore.acquire": Activity.LOCKED,
}
"""What it means to await a future, by the function of asyncio that made it."""

current_watch: contextvars.ContextVar["TaskWatch | None"] = contextvars.ContextVar(
    "current_watch", default=None
)


class TaskWatch:
    """The tasks of one call of an async function. Make it in the task that awaits the function."""

    def __init__(
        self, on_quiet: Callable[[], None], on_error: Callable[[BaseException], None]
    ) -> None:
        """`on_quiet` is called whenever none of the tasks has a callback ready."""
        self.loop, root = asyncio.get_running_loop(), asyncio.current_task()
        assert root is not None
        self._on_quiet, self._on_error = on_quiet, on_error
        self._names: dict[asyncio.Future[Any], str] = {root: MAIN}
        self._children: Counter[str] = Counter()
        self._callers: WeakSet[asyncio.Task[Any]] = WeakSet()
        self._timers: WeakSet[asyncio.TimerHandle] = WeakSet()
        self._futures: WeakKeyDictionary[asyncio.Future[Any], Activity | list[Any]]
        self._futures = WeakKeyDictionary()
        """What each future stands for: an activity, or the futures that it waits on."""
        self._passes = 0
        self._is_stirred = self.is_closed = False
        self.judge: Callable[[], Activity] | None = None
        """A function that knows better than its tasks what it awaits may say so here."""
        current_watch.set(self)

    def caller(self) -> str | None:
        """The name of the running task, if it is one of these. It is noted as a user of `ctx`."""
        task = asyncio.current_task()
        if task not in self._names:
            return None
        assert task is not None
        self._callers.add(task)
        return self._names[task]

    def add_future(self, future: asyncio.Future[Any], meaning: Activity | list[Any]) -> None:
        self._futures[future] = meaning

    def add_timer(self, timer: asyncio.TimerHandle) -> None:
        self._timers.add(timer)

    def remove_timer(self, timer: asyncio.TimerHandle) -> None:
        self._timers.discard(timer)

    def new_task(self, coroutine: Any, **options: Any) -> asyncio.Task[Any]:
        name = self._next_name(getattr(coroutine, "__name__", "task"))
        task = _NamedTask(name, coroutine, loop=self.loop, **options)
        self._names[task] = name
        task.add_done_callback(self._forget)
        return task

    def next_hash(self) -> int:
        """A new future's hash, which is the same in each replay. See `_NamedTask`."""
        return zlib.crc32(self._next_name("").encode())

    def _next_name(self, kind: str) -> str:
        parent = asyncio.current_task(self.loop)
        path = f"{self._names.get(parent, MAIN) if parent else MAIN}/{kind}"
        self._children[path] += 1
        return f"{path}#{self._children[path]}"

    def activity(self) -> Activity:
        if self.judge:
            return self.judge()
        if not all(timer.cancelled() for timer in self._timers):
            return Activity.TIMED
        return self._highest(map(_awaited_by, self._names))

    def are_locked(self, names: Iterable[str]) -> bool:
        """Whether each of these tasks, or the one that has yet to make it, waits for a lock."""
        tasks = {name: task for task, name in self._names.items()}

        def nearest(name: str) -> asyncio.Future[Any]:
            return tasks[name] if name in tasks else nearest(name.rpartition("/")[0] or MAIN)

        return all(self._highest([_awaited_by(nearest(name))]) is Activity.LOCKED for name in names)

    def stir(self) -> None:
        """Have `on_quiet` called after the callbacks that are ready, and those that they cause."""
        self._is_stirred = True
        if not self._passes:
            self._look_again()

    def poke(self) -> None:
        """`stir`, from any thread."""
        self.loop.call_soon_threadsafe(self.stir, context=contextvars.Context())

    def cancel(self) -> None:
        """Cancel the function and the tasks that used `ctx`. Others may be a library's."""
        for task, name in list(self._names.items()):
            if name == MAIN or task in self._callers:
                task.cancel()

    def close(self) -> None:
        """The function has ended. A task that outlives it must not keep its step in memory."""
        self._names = {task: name for task, name in self._names.items() if name != MAIN}
        self.cancel()
        self._names, self.is_closed = {}, True
        self._on_quiet, self._on_error, self.judge = lambda: None, lambda _: None, None
        current_watch.set(None)

    def _look_again(self) -> None:
        self._passes, self._is_stirred = self._passes + 1, False
        self.loop.call_soon(self._look, context=contextvars.Context())

    def _look(self) -> None:
        if self._is_stirred and self._passes < BUSIEST:
            self._look_again()
        else:
            self._passes = 0
            self._on_quiet()

    def _forget(self, task: asyncio.Task[Any]) -> None:
        self._names.pop(task, None)
        # `exception()` would silence asyncio's report of an error that nobody retrieves.
        if (error := getattr(task, "_exception", None)) is not None:
            self._on_error(error)

    def _highest(self, futures: Iterable[asyncio.Future[Any] | None]) -> Activity:
        # Breadth first, so that a plain await is found before a wide `gather` is looked into.
        highest, groups = Activity.STALLED, [futures]
        for group in groups:
            for meaning in map(self._meaning_of, group):
                if not isinstance(meaning, Activity):
                    groups.append(meaning)
                elif (highest := max(highest, meaning)) is Activity.PLAIN:
                    return highest
        return highest

    def _meaning_of(self, future: asyncio.Future[Any] | None) -> Activity | list[Any]:
        if future is None:  # its task is ready to run
            return Activity.PLAIN
        if future in self._names or future.done():
            return Activity.STALLED
        return self._futures.get(future, getattr(future, "_children", Activity.PLAIN))


class _NamedTask(asyncio.Task[Any]):
    """Its hash comes from its name, so that the sets from `asyncio.wait` keep their order."""

    def __init__(self, path: str, coroutine: Any, **options: Any) -> None:
        self._hash = zlib.crc32(path.encode())
        super().__init__(coroutine, **options)

    def __hash__(self) -> int:
        return self._hash


def _awaited_by(task: asyncio.Future[Any]) -> asyncio.Future[Any] | None:
    return getattr(task, "_fut_waiter", None)


class WatchedLoop(asyncio.SelectorEventLoop):
    def call_soon(self, callback: Any, *args: Any, context: Any = None) -> asyncio.Handle:  # type: ignore[override]
        handle = super().call_soon(callback, *args, context=context)
        if watch := self._watch(context):
            watch.stir()
        return handle

    def call_at(self, when: float, callback: Any, *args: Any, context: Any = None) -> Any:  # type: ignore[override]
        if (watch := self._watch(context)) is None:
            return super().call_at(when, callback, *args, context=context)

        def fire() -> None:
            watch.remove_timer(timer)  # its maker may keep the handle
            callback(*args)

        timer = super().call_at(when, fire, context=context)
        watch.add_timer(timer)
        return timer

    def create_task(self, coro: Any, **options: Any) -> asyncio.Task[Any]:
        if asyncio.isfuture(coro):  # so that a TaskGroup takes `ctx.call(...)`
            task = self.create_task(_awaited(coro), **options)
            task.add_done_callback(lambda _: coro.cancel())
            return task
        if watch := self._watch(options.get("context")):
            return watch.new_task(coro, **options)
        return super().create_task(coro, **options)

    def create_future(self) -> asyncio.Future[Any]:
        future, maker = super().create_future(), sys._getframe(1)  # noqa: SLF001
        watch = self._watch(None)
        if watch and maker.f_globals.get("__package__") == "asyncio":
            name = maker.f_code.co_qualname
            if name == "Event.wait" and maker.f_back:  # which is how `Queue.join` waits
                name = maker.f_back.f_code.co_qualname
            if name == "_wait":
                watch.add_future(future, list(maker.f_locals["fs"]))
            elif name == "shield":
                watch.add_future(future, [maker.f_locals["inner"]])
            elif name in _MADE_BY:
                watch.add_future(future, _MADE_BY[name])
        return future

    def _watch(self, context: contextvars.Context | None) -> TaskWatch | None:
        watch = current_watch.get() if context is None else context.get(current_watch)
        return watch if watch and watch.loop is self and not watch.is_closed else None


async def _awaited(future: asyncio.Future[Any]) -> Any:
    return await future
