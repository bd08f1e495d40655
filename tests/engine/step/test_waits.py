"""Sleeps and signals, and what a function sees when its step is put aside."""

import asyncio
import contextlib
import gc
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from orchestrator import Agent, Crew, WaitTimeout, Workflow, tool, workflow
from orchestrator.engine.step import journal
from orchestrator.engine.step.journal import StepJournal
from orchestrator.testing import Crashed, IsolatedClient
from tests.support.teams import crew_of
from tests.support.waiting import until

pytestmark = pytest.mark.filterwarnings("ignore::orchestrator.NoWorkers")


@tool(approval=True)
def publish(what: str = "it") -> str:
    return f"published {what}"


def status_of_step(run):
    return [step.status for step in run.steps()]


def how_waits_ended(run):
    return [(event.data.signal, event.data.how) for event in run.events(types="wait:ended")]


def test_a_sleeping_run_stays_running_and_holds_no_claim(client, background):
    run = client.submit(workflow(lambda ctx: ctx.sleep("3d"), name="nap"))
    waiting = background(run.wait)

    until(lambda: status_of_step(run) == ["sleeping"])

    [started] = run.events(types="wait:started")
    assert (run.status, started.data.until - started.time) == ("running", timedelta(days=3))
    run.cancel()
    assert waiting.result(30).status == "cancelled"


def test_a_sleep_is_stored_once_and_wakes_its_step(database_url, client):
    starts = []

    @workflow
    def nap(ctx):
        starts.append(ctx.attempt)
        ctx.sleep(1.5)
        ctx.sleep(datetime.now(UTC) - timedelta(hours=1))
        ctx.sleep(0)

    run = client.submit(nap)

    assert (run.wait().status, set(starts)) == ("completed", {1})
    first, *_ = run.events(types="wait:started")
    assert next(run.events(types="wait:ended")).time >= first.data.until
    assert how_waits_ended(run) == [(None, "due")] * 3


@pytest.mark.isolated_client
def test_a_timeout_stands_though_the_signal_comes_before_the_step_wakes(client):
    @workflow
    def patient(ctx):
        try:
            return ctx.receive("reply", timeout="7d")
        except WaitTimeout:
            assert ctx.attempt == 2  # a retry doesn't wait again
            return f"late {ctx.receive('reply')}"

    run = client.submit(patient)
    assert run.wait().status == "waiting"
    client.advance("8d")
    run.signal("reply", "yes")

    assert run.wait().output == "late yes"


@pytest.mark.isolated_client
def test_a_timeout_that_fails_the_run_is_waited_for_anew_on_resume(client):
    run = client.submit(workflow(lambda ctx: ctx.receive("reply", "1h"), name="strict"))
    run.wait()
    client.advance("2h")
    assert run.wait().error.code == "WAIT_TIMEOUT"

    run.resume()

    assert run.wait().status == "waiting"
    run.signal("reply", 5)
    assert run.wait().output == 5


@workflow
async def first_of(ctx, other: str):
    waits = {"signal": ctx.receive("go"), "person": ctx.ask("user", "Go?")}
    rival, timer = waits.pop(other), ctx.sleep("1d")
    waits.popitem()[1].cancel()
    await asyncio.wait([timer, rival], return_when=asyncio.FIRST_COMPLETED)
    return other if rival.done() else "timer"


@pytest.mark.parametrize("other", ["signal", "person"])
@pytest.mark.parametrize("is_in_time", [True, False])
@pytest.mark.isolated_client
def test_waits_that_ended_while_nobody_ran_the_step_end_in_their_order(client, other, is_in_time):
    run = client.submit(first_of, inputs={"other": other})
    asked = run.wait().requests

    client.advance("1h" if is_in_time else "2d")
    run.answer(asked[0].id, "yes") if other == "person" else run.signal("go")
    client.advance("2d")

    assert run.wait().output == (other if is_in_time else "timer")


def test_a_wait_ends_while_a_long_call_goes_on_beside_it(client, background):
    released, starts = threading.Event(), []

    @workflow
    async def busy(ctx):
        async def beside():
            got = [await ctx.call(publish), await ctx.receive("go")]
            released.set()
            return got

        starts.append(1)
        return await asyncio.gather(ctx.call(released.wait, 60), beside())

    run = client.submit(busy)
    finishing = background(run.wait)
    [request] = until(lambda: run.result().requests)
    assert run.status == "running"
    run.approve(request.id)
    run.signal("go", 1)

    assert (finishing.result(60).output, starts) == ([True, ["published it", 1]], [1])


@pytest.mark.parametrize("is_async", [False, True])
def test_a_function_that_catches_everything_is_put_aside_all_the_same(client, is_async):
    tries, tasks = [], []

    def stubborn(ctx):
        while len(tries) < 1000:
            try:
                return ctx.receive("go")
            except BaseException:
                tries.append(1)
        return None

    async def stubborn_async(ctx):
        tasks.append(asyncio.current_task())
        while len(tries) < 1000:
            try:
                return await ctx.receive("go")
            except BaseException:
                tries.append(1)
        return None

    run = client.submit(workflow(stubborn_async if is_async else stubborn))
    assert run.wait().status == "waiting"
    until(lambda: len(tries) > 100)
    for task in list(tasks):  # the step's own cancel may come this late
        task.get_loop().call_soon_threadsafe(task.cancel)
    run.signal("go", "gone")

    assert (run.wait().output, len(tries)) == ("gone", 101)


def test_the_garbage_collector_never_runs_a_coroutine_that_was_abandoned():
    caught, tasks = [], []

    async def stubborn(ctx):
        tasks.append(weakref.ref(asyncio.current_task()))
        while GeneratorExit not in caught:
            try:
                return await ctx.receive("go")
            except BaseException as error:
                caught.append(type(error))
        return None

    for _ in range(2):  # the shared loop keeps the step that started it in memory
        with IsolatedClient() as client:
            assert client.run(workflow(stubborn)).status == "waiting"
        gc.collect()

    assert GeneratorExit not in caught
    assert [task() is not None for task in tasks] == [True, True]


def test_putting_aside_runs_plain_clean_up_and_leaves_a_librarys_task_alone(client):
    cleaned, pool = [], []

    async def serve(queue):
        await queue.get()

    @workflow
    async def tidy(ctx):
        if not pool:
            pool.append(asyncio.create_task(serve(asyncio.Queue())))
        try:
            return await ctx.receive("go")
        finally:
            cleaned.append(1)

    run = client.submit(tidy)
    assert (run.wait().status, cleaned, pool[0].done()) == ("waiting", [1], False)
    run.signal("go", 1)

    assert (run.wait().output, cleaned) == (1, [1, 1])
    pool[0].get_loop().call_soon_threadsafe(pool[0].cancel)


def test_approvals_behind_a_semaphore_open_as_it_frees(client):
    @workflow
    async def limited(ctx):
        places = asyncio.Semaphore(2)

        async def one(what):
            async with places:
                return await ctx.call(publish, what)

        return await asyncio.gather(*map(one, "abc"))

    run, asked = client.submit(limited), []
    while requests := run.wait().requests:
        asked.append(sorted(request.arguments["what"] for request in requests))
        for request in requests:
            run.approve(request.id)

    assert (asked, len(run.result().output)) == ([["a", "b"], ["c"]], 3)


@pytest.mark.isolated_client
def test_a_step_that_was_put_aside_on_a_guess_is_woken(client):
    shared = asyncio.Queue()

    @workflow
    async def fed(ctx):
        fed_from_outside = asyncio.create_task(shared.get())
        await asyncio.wait([fed_from_outside, ctx.receive("never")], return_when="FIRST_COMPLETED")
        return fed_from_outside.result()

    run = client.submit(fed)
    assert run.wait().status == "waiting"
    for item in ("for the task that was left", "for the next"):
        shared._loop.call_soon_threadsafe(shared.put_nowait, item)
    client.advance(journal.FIRST_WAKE_UP_AFTER_A_GUESS)

    assert run.wait().output == "for the next"


def test_a_wait_beside_plain_code_that_hangs_never_times_the_step_out(client):
    @workflow(timeout=1, max_retries=0)
    async def hanging(ctx):
        beside = asyncio.create_task(asyncio.sleep(3600))
        got = await ctx.receive("go")
        beside.cancel()
        return got

    run = client.submit(hanging)
    assert run.wait().status == "waiting"
    run.signal("go", 1)

    assert run.wait().output == 1


def test_a_thread_can_wait(client):
    def policy(ctx):
        with ThreadPoolExecutor(2) as pool:
            return " and ".join(pool.map(lambda what: ctx.call(publish, what), "ab"))

    run = client.submit(crew_of(policy))
    while requests := run.wait().requests:
        run.approve(requests[-1].id)

    assert run.result().output == "published a and published b"


def test_waking_gives_fresh_retries(client):
    @workflow(max_retries=1)
    def twice_flaky(ctx):
        assert ctx.attempt > 1
        ctx.receive("go")
        assert ctx.attempt > 2

    run = client.submit(twice_flaky)
    run.wait()
    run.signal("go")

    assert run.wait().status == "completed"


@pytest.mark.isolated_client
def test_a_tool_that_waits_runs_again_from_the_top(client):
    made = []

    def note(what):
        made.append(what)

    def confirm(ctx) -> str:
        ctx.call(note, "sent")
        ctx.sleep("3d")
        return ctx.receive("reply")

    run = client.submit(crew_of(lambda ctx: ctx.call(confirm)))
    client.crash("after", "tool:confirm")
    run.signal("reply", "yes")
    with pytest.raises(Crashed):
        run.wait()

    assert (run.wait().output, made) == ("yes", ["sent"])


@pytest.mark.parametrize(
    "wait",
    [
        lambda ctx: ctx.sleep(1),
        lambda ctx: ctx.receive("go"),
        lambda ctx: ctx.call(publish),
        lambda ctx: ctx.ask("user", "Well?"),
    ],
)
def test_a_once_tool_cannot_wait(client, wait):
    @tool(once=True)
    def pay(ctx) -> str:
        try:
            return wait(ctx)
        except Exception as error:
            return str(error)

    assert "a `once` tool can't sleep" in client.run(crew_of(lambda ctx: ctx.call(pay))).output


def test_a_callback_cannot_wait(client):
    crew = Crew(
        "told",
        agents=[Agent("ann", policy=lambda: "ok")],
        task_callback=lambda task, ctx: ctx.sleep("1d"),
    )
    run = client.submit(crew, "Go")

    assert run.wait().status == "completed"
    [failed] = run.events(types="callback:failed")
    assert "a callback can't wait for a sleep" in failed.data.error.message


@pytest.mark.parametrize(
    ("wait", "words"),
    [
        (lambda ctx: ctx.sleep(-1), "not a duration"),
        (lambda ctx: ctx.sleep("soon"), "not a duration"),
        (lambda ctx: ctx.sleep(1e300), "over the limit"),
        (lambda ctx: ctx.sleep(datetime(2030, 1, 1)), "no time zone"),
        (lambda ctx: ctx.sleep(datetime.max.replace(tzinfo=UTC)), "over the limit"),
        (lambda ctx: ctx.receive(7), "a name as text"),
        (lambda ctx: ctx.receive("go", timeout=float("nan")), "not a duration"),
        (lambda ctx: ctx.patched(""), "can't be used"),
    ],
)
def test_a_mistake_in_a_wait_fails_the_run_with_its_cure(client, wait, words):
    error = client.submit(crew_of(wait)).wait().error

    assert words in error.message


@pytest.mark.isolated_client
def test_a_paused_run_keeps_its_signals_and_its_sleep(client):
    @workflow
    def both(ctx):
        got = ctx.receive("go")
        ctx.sleep("1d")
        return got

    run = client.submit(both)
    run.wait()
    run.pause()
    run.signal("go", 1)
    assert run.wait().status == "paused"

    run.resume()

    assert run.wait().output == 1


def test_a_run_that_comes_back_to_the_same_request_notifies_once(client):
    told = []

    @workflow
    async def both(ctx):
        await asyncio.gather(ctx.call(publish), ctx.receive("go"))

    run = client.submit(both, notify=lambda notice: told.append(notice.status))
    [request] = run.wait().requests
    run.signal("go")
    run.wait()
    run.approve(request.id)
    run.wait()

    assert told == ["waiting", "completed"]


def test_a_wait_is_opened_though_the_call_that_was_to_store_it_has_failed(client, monkeypatch):
    store, serve, refused = StepJournal._store, StepJournal.serve, []

    def refuse_once(*arguments):
        if not refused:
            refused.append(True)
            raise OSError("not now")
        return store(*arguments)

    async def nap_beside_a_call(ctx):
        nap = ctx.sleep(0.01)
        with contextlib.suppress(Exception):
            await ctx.call(lambda: 1)
        await nap
        return "rested"

    monkeypatch.setattr(StepJournal, "_store", refuse_once)
    monkeypatch.setattr(StepJournal, "serve", lambda self: until(lambda: refused) and serve(self))

    assert client.submit(Workflow("flow", nap_beside_a_call)).wait(60).output == "rested"
