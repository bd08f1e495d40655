"""The watch reads asyncio's insides, so these tests matter most on a new Python."""

import asyncio
import contextvars
import gc
import weakref

import pytest

from orchestrator.core.task_watch import BUSIEST, MAIN, Activity, TaskWatch
from tests.engine.step.virtual_loop import VirtualLoop


class Watched:
    """A function that runs under a watch. Awaiting this gives the watch once it is quiet."""

    def __init__(self, function):
        self.errors, self._quiet = [], asyncio.Event()
        self.root = asyncio.create_task(self._run(function), context=contextvars.Context())

    async def _run(self, function):
        self.watch = TaskWatch(self._quiet.set, self.errors.append)
        self.watch.stir()
        try:
            await function(self)
        finally:
            self.watch.close()

    def __await__(self):
        yield from self._quiet.wait().__await__()
        self._quiet.clear()
        return self.watch

    def call(self):
        """A future like those of `ctx`."""
        future = asyncio.Future()
        self.watch.add_future(future, Activity.STALLED)
        return future

    async def calling(self):
        self.watch.caller()
        await self.call()


def run(test):
    with asyncio.Runner(loop_factory=VirtualLoop) as runner:
        return runner.run(test())


async def in_a_group(*works):
    async with asyncio.TaskGroup() as group:
        for work in works:
            group.create_task(work)


async def twice(acquire):
    await acquire()
    await acquire()


async def join(_):
    queue = asyncio.Queue()
    queue.put_nowait(1)
    await queue.join()


async def overfill(_):
    queue = asyncio.Queue(1)
    await twice(lambda: queue.put(1))


async def await_a_condition(_):
    async with (condition := asyncio.Condition()):
        await condition.wait_for(lambda: False)


async def within_a_timeout(ctx):
    async with asyncio.timeout(5):
        await ctx.call()


async def after_a_timeout_block(ctx):
    async with asyncio.timeout(5):
        await asyncio.sleep(0)
    await ctx.call()


async def beside_an_event(ctx):
    waiter = asyncio.create_task(asyncio.Event().wait())
    await ctx.call()
    await waiter


AWAITS = {
    Activity.STALLED: {
        "a call": lambda ctx: ctx.call(),
        "a task": lambda ctx: asyncio.create_task(ctx.calling()),
        "gather": lambda ctx: asyncio.gather(ctx.call(), asyncio.gather(ctx.calling())),
        "wait": lambda ctx: asyncio.wait([ctx.call(), asyncio.create_task(ctx.calling())]),
        "wait_for without a limit": lambda ctx: asyncio.wait_for(ctx.calling(), None),
        "shield": lambda ctx: asyncio.shield(ctx.call()),
        "TaskGroup": lambda ctx: in_a_group(ctx.calling(), ctx.call()),
        "after a timeout": after_a_timeout_block,
    },
    Activity.QUEUED: {
        "as_completed": lambda ctx: next(iter(asyncio.as_completed([ctx.call()]))),
        "Queue.get": lambda _: asyncio.Queue().get(),
        "Queue.put": overfill,
        "Queue.join": join,
        "Condition": await_a_condition,
        "Barrier": lambda _: asyncio.Barrier(2).wait(),
    },
    Activity.LOCKED: {
        "Lock": lambda _: twice(asyncio.Lock().acquire),
        "Semaphore": lambda _: twice(asyncio.BoundedSemaphore().acquire),
        "a lock beside a queue": lambda ctx: in_a_group(join(ctx), asyncio.Semaphore(0).acquire()),
    },
    Activity.PLAIN: {
        "Event": lambda _: asyncio.Event().wait(),
        "another task's Event": beside_an_event,
        "a future": lambda _: asyncio.get_running_loop().create_future(),
        "a gathered future": lambda ctx: asyncio.gather(ctx.call(), asyncio.Future()),
        "wait for a future": lambda ctx: asyncio.wait([ctx.call(), asyncio.Future()]),
        "a shielded future": lambda _: asyncio.shield(asyncio.Future()),
    },
    Activity.TIMED: {
        "sleep": lambda _: asyncio.sleep(5),
        "timeout": within_a_timeout,
        "wait with a limit": lambda ctx: asyncio.wait([ctx.call()], timeout=5),
        "wait_for": lambda ctx: asyncio.wait_for(ctx.call(), 5),
    },
}


@pytest.mark.parametrize(
    ("function", "expected"),
    [pytest.param(AWAITS[kind][name], kind, id=name) for kind in AWAITS for name in AWAITS[kind]],
)
def test_each_await_has_its_activity(function, expected):
    async def test():
        return (await Watched(function)).activity()

    assert run(test) is expected


def test_a_timer_that_has_fired_no_longer_counts_though_its_handle_is_kept():
    async def function(ctx):
        ctx.handle = asyncio.get_running_loop().call_later(1, lambda: None)
        await ctx.call()

    async def test():
        watch = await Watched(function)
        before = watch.activity()
        await asyncio.sleep(2)
        return before, watch.activity()

    assert run(test) == (Activity.TIMED, Activity.STALLED)


def test_another_functions_tasks_and_timers_do_not_count():
    async def test():
        sleeper, caller = Watched(lambda _: asyncio.sleep(5)), Watched(Watched.calling)
        return (await sleeper).activity(), (await caller).activity()

    assert run(test) == (Activity.TIMED, Activity.STALLED)


def test_tasks_are_named_by_their_path_of_creation():
    names = []

    async def leaf(ctx):
        names.append(ctx.watch.caller())

    async def branch(ctx):
        await in_a_group(leaf(ctx), leaf(ctx))

    async def function(ctx):
        await leaf(ctx)
        await asyncio.gather(branch(ctx), branch(ctx))

    async def test():
        await Watched(function).root

    run(test)
    assert names == [MAIN, *(f"main/branch#{i}/leaf#{j}" for i in (1, 2) for j in (1, 2))]


def test_a_task_that_is_yet_to_be_made_is_locked_if_its_maker_is():
    async def locked():
        await asyncio.Semaphore(0).acquire()

    async def test():
        watch = await Watched(lambda ctx: asyncio.gather(locked(), ctx.calling()))
        names = ["main/locked#1", "main/locked#1/leaf#1", "main/calling#1", "main/locked#2"]
        return [watch.are_locked([name]) for name in names]

    assert run(test) == [True, True, False, False]


@pytest.mark.parametrize(("passes", "is_cut_short"), [(BUSIEST - 10, False), (2 * BUSIEST, True)])
def test_quiet_comes_when_no_callback_is_ready_or_after_many_passes(passes, is_cut_short):
    async def function(ctx):
        for _ in range(passes):
            await asyncio.sleep(0)
        await ctx.call()

    async def test():
        return (await Watched(function)).activity()

    assert run(test) is (Activity.PLAIN if is_cut_short else Activity.STALLED)


def test_a_tasks_error_is_reported_when_the_task_ends():
    error = ValueError()

    async def fail():
        raise error

    async def function(ctx):
        await asyncio.gather(fail(), ctx.call(), return_exceptions=True)

    async def test():
        await (watched := Watched(function))
        return watched.errors

    assert run(test) == [error]


def test_a_librarys_task_outlives_the_function_without_keeping_its_step():
    tasks = {}

    async def function(ctx):
        tasks["library"] = asyncio.create_task(asyncio.Event().wait())
        tasks["caller"] = asyncio.create_task(ctx.calling())
        await ctx.call()

    async def test():
        watched = Watched(function)
        (await watched).cancel()
        await asyncio.wait([watched.root, tasks["caller"]])
        were_cancelled = watched.root.cancelled(), tasks.pop("caller").cancelled()
        listener = weakref.ref(watched._quiet)
        del watched
        gc.collect()
        return were_cancelled, tasks["library"].done(), listener()

    assert run(test) == ((True, True), False, None)
