"""Calls made at the same time, and what becomes of them when their function runs again."""

import asyncio
import contextlib
import itertools
import threading
from collections import Counter

import pytest

from orchestrator import Agent, Budget, StepError, ToolError, tool, workflow
from orchestrator.core.step import Park
from orchestrator.engine.step import journal
from orchestrator.engine.step.frame_set import FrameSet
from orchestrator.testing import Crashed, IsolatedClient
from tests.support.teams import crew_of
from tests.support.waiting import until

pytestmark = pytest.mark.filterwarnings("ignore::orchestrator.NoWorkers")


class Tools:
    def __init__(self):
        self.made, self.tickets, self.released = [], itertools.count(1), threading.Event()

    def note(self, what):
        self.made.append(what)
        return what

    def ticket(self):
        return next(self.tickets)

    def slow(self, what):
        assert self.released.wait(60)
        return self.note(what)

    def flaky(self, what, ctx):
        self.note(what)
        if ctx.attempt == 1:
            raise OSError("down")
        return what


@pytest.fixture
def tools():
    return Tools()


def redeployed(client, old, new):
    """Run `old` until it waits for the signal `go`, and then wake it as `new`."""
    code = [old]
    run = client.submit(workflow(lambda ctx: code[0](ctx), name="flow"))
    assert run.wait().status == "waiting"
    code[0] = new
    run.signal("go")
    return run, code


def test_identical_calls_keep_their_results_and_a_race_its_winner(client, tools):
    seen = []

    @workflow
    async def race(ctx):
        async def branch(first):
            await first
            tools.released.set()
            return await ctx.call(tools.ticket)

        slow, quick = ctx.call(tools.slow, "slow"), ctx.call(tools.note, "quick")
        branches = asyncio.gather(branch(slow), branch(quick))
        order = [await each for each in asyncio.as_completed([slow, quick])]
        seen.append((order, await branches))
        assert ctx.attempt == 3

    client.run(race)

    assert (seen, seen[0][0], next(tools.tickets)) == ([seen[0]] * 3, ["quick", "slow"], 3)


def test_a_task_group_that_fails_lets_its_tools_finish_and_is_retried(client, tools):
    @workflow
    async def group(ctx):
        async def breaks():
            try:
                return await ctx.call(tools.flaky, "flaky")
            finally:
                asyncio.get_running_loop().call_later(0.05, tools.released.set)

        async with asyncio.TaskGroup() as tasks:
            started = [ctx.call(tools.slow, "slow"), breaks(), ctx.receive("go")]
            started = [tasks.create_task(each) for each in started]
        return [task.result() for task in started]

    run = client.submit(group)
    assert run.wait().status == "waiting"
    run.signal("go", "gone")

    assert run.wait().output == ["slow", "flaky", "gone"]
    assert Counter(tools.made) == {"slow": 1, "flaky": 2}


def test_failures_that_a_gather_never_showed_are_all_tried_again(client, tools):
    @workflow(max_retries=1)
    async def many(ctx):
        return await asyncio.gather(*(ctx.call(tools.flaky, n) for n in range(5)))

    assert client.run(many).output == list(range(5))


def test_a_call_that_timed_out_is_recorded_and_never_handed_back(client, tools):
    def change(ctx):
        ctx.state["late"] = tools.slow("slow")

    @workflow
    async def impatient(ctx):
        try:
            async with asyncio.timeout(0.1):
                return await ctx.call(change)
        except TimeoutError:
            tools.released.set()
            return await ctx.receive("go")

    run = client.submit(impatient)
    run.wait()
    run.signal("go", "fell back")

    assert (run.wait().output, tools.made, run.result().state) == ("fell back", ["slow"], {})
    assert [edit.key for e in run.events(types="state:dropped") for edit in e.data.edits] == [
        "late"
    ]


def test_cancelling_a_call_withdraws_its_request(client, tools):
    @workflow
    async def either(ctx):
        asked = [ctx.call(tool(lambda: tools.note("no"), name="no", approval=True))]
        asked.append(ctx.ask("user", "Well?"))
        await ctx.receive("stop")
        for each in asked:
            each.cancel()
        return await ctx.receive("end")

    run = client.submit(either)
    assert len(run.wait().requests) == 2
    run.signal("stop")
    assert (run.wait().status, run.result().requests) == ("waiting", [])
    run.signal("end", 1)

    assert (run.wait().output, tools.made) == (1, [])
    assert len([*run.events(types="request:opened")]) == 2


def test_a_once_call_that_lost_a_race_is_waited_for(client, tools):
    pay = tool(lambda: tools.slow("paid"), name="pay", once=True)

    @workflow
    async def hasty(ctx):
        calls = [ctx.call(pay), ctx.call(tools.note, "quick")]
        await asyncio.wait(calls, return_when=asyncio.FIRST_COMPLETED)
        threading.Timer(0.2, tools.released.set).start()

    assert (client.run(hasty).unsettled, tools.made) == ([], ["quick", "paid"])


def test_a_spent_budget_lets_a_once_call_finish_and_runs_no_clean_up(client, tools, provider):
    provider.answer_with(lambda request: "Hello")
    writer = Agent("writer", model="openai:gpt-4.1-mini")

    @tool(once=True)
    def pay(ctx):
        until(lambda: ctx._site.step.calls.frames.halted)
        return ctx.call(tools.note, "paid")

    @workflow
    async def spender(ctx):
        async def write():
            try:
                return [await ctx.ask(writer, prompt) for prompt in ("One", "Two")]
            finally:
                await ctx.call(tools.note, "cleaned up")

        return await asyncio.gather(ctx.call(pay), write(), return_exceptions=True)

    run = client.submit(spender, budget=Budget(model_calls=1))
    assert (run.wait().error.code, tools.made) == ("BUDGET_EXCEEDED", ["paid"])
    run.resume(budget=Budget(model_calls=2))

    assert (run.wait().output, tools.made) == (["paid", ["Hello"] * 2], ["paid", "cleaned up"])


def test_a_retry_never_pays_by_card_after_the_bank_has_paid(client, tools):
    @tool(once=True)
    def card(ctx):
        if ctx.attempt == 1:
            raise ToolError("declined")
        return tools.note("card")

    @workflow
    def checkout(ctx):
        try:
            return ctx.call(card)
        except StepError:
            paid = ctx.call(tool(lambda: tools.note("bank"), name="bank", once=True))
            assert ctx.attempt == 2
            return paid

    assert (client.run(checkout).output, tools.made) == ("bank", ["bank"])


def test_clean_up_after_a_passing_error_is_no_mismatch(client, tools):
    @workflow
    def tidy(ctx):
        try:
            assert ctx.attempt == 2
            ctx.call(tools.note, "work")
        finally:
            ctx.call(tools.note, f"clean up {ctx.attempt}")

    client.run(tidy)

    assert tools.made == ["clean up 1", "work", "clean up 2"]


def test_a_tool_that_closes_over_its_callers_ctx_replays(client, tools):
    def policy(ctx):
        def outer():
            return ctx.call(tools.note, "inner")

        got = ctx.call(outer) + ctx.call(tools.note, " next")
        assert ctx.attempt == 2
        return got

    assert (client.run(crew_of(policy)).output, len(tools.made)) == ("inner next", 2)


def test_a_coroutine_on_the_functions_own_loop_can_make_calls(client, tools):
    def policy(ctx):
        async def both():
            return await asyncio.gather(ctx.call(tools.note, "a"), ctx.call(tools.note, "b"))

        got = asyncio.run(both())
        assert ctx.attempt == 2
        return "".join(got)

    assert (client.run(crew_of(policy)).output, len(tools.made)) == ("ab", 2)


def test_a_mismatch_names_both_calls_the_line_and_the_ways_on(client, tools):
    def old(ctx):
        return [ctx.call(tools.note, "old"), ctx.receive("go")]

    def new(ctx):
        return [ctx.call(tools.note, "new"), ctx.receive("go")]

    run, code = redeployed(client, old, new)

    error, line = run.wait().error, new.__code__.co_firstlineno + 1
    assert (error.code, tools.made) == ("REPLAY_MISMATCH", ["old"])
    for words in ('note {"what": "old"}', f'{{"what": "new"}}, from {__file__}:{line}', "patched"):
        assert words in error.message
    code[0] = old
    run.resume()
    assert run.wait().output == ["old", None]


def test_returning_before_a_stored_call_pauses_and_loses_nothing(client, tools):
    async def old(ctx):
        return await asyncio.gather(ctx.receive("go"), ctx.call(tools.note, "old"))

    async def new(ctx):
        ctx.receive("go")

    run, code = redeployed(client, old, new)

    assert "did not come to it" in run.wait().error.message
    code[0] = old
    run.resume()
    assert (run.wait().output, tools.made) == ([None, "old"], ["old"])


@pytest.mark.parametrize("is_async", [False, True])
def test_patched_is_false_only_where_older_code_has_passed(client, tools, is_async):
    def old(ctx):
        ctx.call(tools.note, "a")
        ctx.receive("go")

    def new(ctx):
        answers = [ctx.patched("early")]
        ctx.call(tools.note, "a")
        ctx.receive("go")
        answers += [ctx.patched("late"), ctx.patched("early")]
        ctx.receive("again")
        return answers

    async def new_async(ctx):
        answers = [bool(ctx.patched("early"))]
        await ctx.call(tools.note, "a")
        await ctx.receive("go")
        answers += [await ctx.patched("late"), await ctx.patched("early")]
        await ctx.receive("again")
        return answers

    run, _ = redeployed(client, old, new_async if is_async else new)
    run.wait()
    run.signal("again")

    assert run.wait().output == [False, True, False]


def test_an_amended_function_may_make_fewer_calls(client, tools):
    def broken(ctx):
        ctx.call(tools.note, "first")
        raise RuntimeError("broken")

    run = client.submit(crew_of(broken, max_retries=0))
    assert run.wait().status == "failed"

    run.amend(crew_of(lambda: "mended"))
    run.resume()

    assert run.wait().output == "mended"


def test_a_fork_keeps_what_was_finished_inside_and_beside_an_open_call(client, tools):
    def confirm(ctx):
        return [ctx.call(tools.ticket), ctx.receive("go")]

    @workflow
    async def nested(ctx):
        return await asyncio.gather(ctx.call(confirm), ctx.call(tools.note, "beside"))

    run = client.submit(nested)
    run.wait()
    fork = run.fork()
    fork.signal("go", 7)

    assert (fork.wait().output, tools.made) == ([[1, 7], "beside"], ["beside"])


def test_a_crash_repeats_only_the_calls_that_had_not_finished(tools):
    @workflow
    async def pair(ctx):
        async def second():
            await ctx.call(tools.note, "a")
            return await ctx.call(tools.ticket)

        return await asyncio.gather(ctx.sleep("3d"), second())

    with IsolatedClient() as client:
        client.crash("after", "tool:ticket")
        run = client.submit(pair)
        with pytest.raises(Crashed):
            run.wait()
        client.advance("3d")

        assert (run.wait().output, tools.made) == ([None, 2], ["a"])


def test_a_full_journal_pauses_the_run(client, tools, monkeypatch):
    monkeypatch.setattr(journal, "MAX_CALLS", 3)

    run = client.submit(workflow(lambda ctx: [ctx.call(tools.note, n) for n in range(9)], name="w"))

    assert (run.wait().error.code, tools.made) == ("JOURNAL_FULL", [0, 1, 2])


def test_an_error_early_in_a_replay_undoes_nothing_that_was_acted_on(client, tools):
    starts = itertools.count(1)

    @workflow
    async def checkout(ctx):
        card = ctx.call(tools.flaky, "card")
        assert next(starts) != 2
        with contextlib.suppress(StepError):
            return await card
        return [await ctx.call(tools.note, "bank"), await ctx.receive("go")]

    run = client.submit(checkout)
    run.wait()
    run.signal("go")

    assert (run.wait().output, tools.made) == (["bank", None], ["card", "bank"])


@pytest.mark.isolated_client
def test_the_cancels_that_an_interruption_causes_are_not_stored(client, tools, monkeypatch):
    unwound, end = threading.Event(), FrameSet.end

    def end_late(frames, reason):
        if not tools.released.is_set():
            assert unwound.wait(60)
            frames.keeper.flush()  # as a thread of the step does before its next call
            tools.released.set()
        end(frames, reason)

    @workflow
    async def flow(ctx):
        napping = ctx.sleep("1d")
        if not unwound.is_set():
            ctx._site.step.claim.interrupt(Park(delay=0))
        try:
            await napping
        finally:
            unwound.set()

    monkeypatch.setattr(FrameSet, "end", end_late)
    run = client.submit(flow)

    assert run.wait().status == "completed"
    assert [event.data.how for event in run.events(types="wait:ended")] == ["due"]
