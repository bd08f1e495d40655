"""Which `receive` gets which signal."""

import asyncio
import threading

import pytest

from orchestrator import ConflictError, UsageError, workflow
from orchestrator.engine.run import signals

pytestmark = pytest.mark.filterwarnings("ignore::orchestrator.NoWorkers")


def test_signals_are_received_in_order_whether_early_or_late(database_url, client):
    @workflow
    async def collect(ctx):
        early = await asyncio.gather(ctx.receive("n"), ctx.receive("n"))
        return [*early, await ctx.receive("other"), await ctx.receive("n")]

    run = client.submit(collect)
    assert [run.signal("n", n, id=f"id{n}") for n in (1, 2, 1)] == [True, True, False]
    assert (run.wait().status, run.result().requests) == ("waiting", [])
    run.signal("n", {"a": [0]})
    assert run.status == "waiting"
    run.signal("other")

    assert run.wait().output == [1, 2, None, {"a": [0]}]
    assert run.signal("n", 1, id="id1") is False
    with pytest.raises(ConflictError, match="is completed, so it can't be signalled"):
        run.signal("n", 3)


def test_a_bad_signal_is_refused_and_stores_nothing(client, monkeypatch):
    run = client.submit(workflow(lambda ctx: ctx.receive("go"), name="gate"))
    monkeypatch.setattr(signals, "MAX_INBOX", 1)
    run.signal("stray")

    for name, data in (("go", object()), ("go", {1: 2}), ("", 1), (7, 1), ("a\0", 1)):
        with pytest.raises(UsageError):
            run.signal(name, data)
    with pytest.raises(ConflictError) as raised:
        run.signal("go")

    assert (raised.value.code, len([*run.events(types="signal:received")])) == ("INBOX_FULL", 1)


def test_a_signal_that_a_cancelled_receive_had_taken_goes_to_the_next(client):
    @workflow
    async def choose(ctx):
        await ctx.receive("start")
        both = [ctx.receive("a"), ctx.receive("b")]
        done, [lost] = await asyncio.wait(both, return_when=asyncio.FIRST_COMPLETED)
        lost.cancel()
        return [done.pop().result(), await ctx.receive("b")]

    run = client.submit(choose)
    for name in ("a", "b", "start"):
        run.signal(name, name.upper())

    assert run.wait().output == ["A", "B"]


def test_a_fork_has_the_signals_from_before_its_point_and_takes_each_once(client):
    @workflow
    def three(ctx):
        return [ctx.receive("n") for _ in range(3)]

    run = client.submit(three)
    run.signal("n", 1)
    run.wait()
    run.signal("n", 2)
    at = list(run.events())[-1].id
    run.signal("n", 3)
    assert run.wait().output == [1, 2, 3]

    fork = run.fork(at=at)
    assert fork.wait().status == "waiting"
    fork.signal("n", 4)

    assert fork.wait().output == [1, 2, 4]


def test_a_signal_that_a_cancelled_tool_was_to_get_goes_to_the_next(client):
    may_listen = threading.Event()

    def listen(ctx):
        may_listen.wait(60)  # or it could have the signal before it is cancelled
        return ctx.receive("b")

    @workflow
    async def choose(ctx):
        listening = ctx.call(listen)
        await ctx.receive("a")
        listening.cancel()
        may_listen.set()
        return await ctx.receive("b")

    may_listen.set()
    run = client.submit(choose)
    run.wait()
    may_listen.clear()
    run.signal("a")
    run.signal("b", "B")

    assert run.wait().output == "B"
