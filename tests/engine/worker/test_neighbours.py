"""One run's code harms no other run of its process."""

import asyncio
import logging
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from orchestrator import Agent, Crew, StepError, ToolError, tool
from orchestrator.agents import shared_loop
from orchestrator.testing import IsolatedClient
from tests.support.waiting import until


@pytest.fixture
def finish():
    """Starts a run of a policy, and gives the future of its result."""
    with IsolatedClient() as client, ThreadPoolExecutor(8) as threads:

        def finish(policy, **options):
            team = Crew("c", agents=[Agent("ann", policy=policy)], max_retries=0, **options)
            return threads.submit(client.submit(team, "Go").wait, 60)

        yield finish


class Blocker:
    """A policy that blocks the loop, from a task of its own, until it is released."""

    def __init__(self):
        self.blocking, self.released, self.entries = threading.Event(), threading.Event(), 0

    async def policy(self):
        async def block():
            self.blocking.set()
            self.released.wait(60)

        self.entries += 1
        await asyncio.gather(block())
        return "released"


@pytest.fixture
def blocker(finish):
    yield (blocker := Blocker())
    blocker.released.set()
    until(lambda: not any(loop.blocked_for for loop in shared_loop._loops._all))


async def which_loop():
    return id(asyncio.get_running_loop())


def cause(result):
    return result.tasks["task"].cause


@pytest.mark.parametrize("error", [SystemExit, KeyboardInterrupt])
@pytest.mark.parametrize("how", ["gather", "group", "callback"])
def test_an_exit_in_a_task_fails_only_its_own_run(finish, error, how):
    def leave():
        raise error(2)

    async def task():
        leave()

    async def policy():
        if how == "gather":
            await asyncio.gather(task())
        asyncio.get_running_loop().call_soon(leave if how == "callback" else int)
        async with asyncio.TaskGroup() as group:
            group.create_task(task())

    before = finish(which_loop).result().output

    assert cause(finish(policy).result()).message == f"{error.__name__}: 2"
    assert finish(which_loop).result().output == before


def test_a_short_block_is_waited_out_on_the_same_loop(finish, blocker):
    first = finish(which_loop).result().output
    blocked = finish(blocker.policy)
    until(lambda: shared_loop._loops._all[0].blocked_for)

    waiting = finish(which_loop)
    until(lambda: len(shared_loop._loops._all[0]._jobs) == 2)
    blocker.released.set()

    assert (waiting.result().output, blocked.result().output) == (first, "released")


def test_others_use_a_spare_loop_for_as_long_as_a_block_lasts(finish, blocker, monkeypatch):
    monkeypatch.setattr(shared_loop, "LONGEST_WAIT_TO_BEGIN", 0.5)
    first = finish(which_loop).result().output
    blocked = finish(blocker.policy)
    blocker.blocking.wait(60)

    spares = {finish(which_loop).result().output for _ in range(2)}
    blocker.released.set()

    assert blocked.result().output == "released"
    assert len(spares) == 1 and first not in spares
    until(lambda: finish(which_loop).result().output == first)


def test_a_neighbour_caught_midway_goes_on_before_its_time_is_up(finish, blocker):
    paid = []

    def pay() -> None:
        paid.append(1)

    async def neighbour(ctx):
        await ctx.call(pay)
        await asyncio.to_thread(blocker.blocking.wait, 60)
        return ctx.attempt

    caught = finish(neighbour, step_timeout=6)
    until(lambda: paid)
    finish(blocker.policy)

    assert (caught.result().output, paid, blocker.entries) == (1, [1], 1)


def test_threads_that_hang_leave_others_theirs(finish, blocker):
    waiting = []

    async def hog():
        def hang():
            waiting.append(blocker.released.wait(60))

        await asyncio.gather(*(asyncio.to_thread(hang) for _ in range(40)))
        return "released"

    async def neighbour():
        await asyncio.to_thread(blocker.released.set)
        return "fine"

    hogging = finish(hog)
    until(lambda: sum("to-thread" in thread.name for thread in threading.enumerate()) >= 40)

    assert (finish(neighbour).result().output, hogging.result().output) == ("fine", "released")
    assert all(waiting)


class Unshowable:
    def __repr__(self):
        raise RuntimeError


def broken(base, argument, **methods):
    methods = {"__str__": lambda self: self.args, "__repr__": lambda self: 1 / 0} | methods
    return type("Broken", (base,), methods)(argument)


BROKEN = {
    "plain": (lambda: broken(Exception, {"status": 400}), "Broken: {'status': 400}"),
    "arguments too": (lambda: broken(Exception, Unshowable()), "Broken: (its text can't be shown)"),
    "exits": (lambda: broken(Exception, 1, __str__=lambda self: sys.exit()), "Broken: 1"),
    "attributes": (lambda: broken(Exception, 1, __getattr__=lambda self, n: {}[n]), "Broken: 1"),
    "ours": (lambda: broken(ToolError, "no"), "'no'"),
    "a step's": (lambda: broken(StepError, "no"), "'no'"),
}


@pytest.mark.parametrize("name", BROKEN)
@pytest.mark.parametrize("where", ["policy", "coroutine", "tool"])
def test_an_exception_without_a_text_is_an_ordinary_failure(finish, caplog, name, where):
    caplog.set_level(logging.DEBUG, "orchestrator")
    (make, message), entries = BROKEN[name], []

    def fail() -> None:
        entries.append(1)
        raise make()

    async def coroutine():
        fail()

    policies = {"policy": fail, "coroutine": coroutine, "tool": lambda ctx: ctx.call(fail)}

    assert (cause(finish(policies[where]).result()).message, entries) == (message, [1])


@pytest.mark.parametrize("base", [Exception, ToolError])
def test_such_an_exception_from_a_once_call_or_its_reconcile_loses_nothing(finish, base):
    def reconcile():
        raise broken(base, "unsure")

    @tool(once=True, reconcile=reconcile)
    def pay() -> None:
        raise broken(Exception, "lost")

    result = finish(lambda ctx: ctx.call(pay)).result()

    assert "'unsure'" in (cause(result).message if base is ToolError else result.requests[0].prompt)
