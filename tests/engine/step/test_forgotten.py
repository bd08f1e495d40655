"""Which failures a retry tries again, and which stand because something was done about them."""

import asyncio
import gc
import threading

import pytest

from orchestrator import Agent, StepError, ToolError, tool, workflow
from orchestrator.testing import ScriptedModel, call, error, replay

pytestmark = pytest.mark.isolated_client


@pytest.fixture
def made():
    return []


@pytest.fixture
def card(made):
    @tool(once=True)
    def card(ctx):
        if ctx.attempt == 1:
            raise ToolError("declined")
        made.append("card")

    return card


@pytest.fixture
def bank(made):
    return tool(lambda: made.append("bank"), name="bank", once=True)


@pytest.mark.parametrize(
    "make",
    [lambda ctx, pay: ctx.call(pay), lambda ctx, pay: ctx.ask(Agent("clerk", policy=pay), "Pay")],
    ids=["tool", "policy"],
)
def test_a_fallback_inside_a_call_that_then_fails_is_not_undone(client, made, card, bank, make):
    def pay(ctx):
        try:
            ctx.call(card)
        except StepError:
            ctx.call(bank)
        assert ctx.attempt == 2
        return "paid"

    result = client.run(workflow(lambda ctx: make(ctx, pay), name="flow"))

    assert (result.output, made) == ("paid", ["bank"])


def test_a_failure_that_a_model_has_replied_to_stands(client, made, card):
    model = ScriptedModel(call("card"), call("look"), error(400), "Declined")

    def look():
        return "nothing"

    clerk = Agent("clerk", model=model, tools=[card, look])

    run = client.submit(workflow(lambda ctx: ctx.ask(clerk, "Pay"), name="flow", max_retries=0))
    assert run.wait().status == "failed"
    run.resume()

    assert (run.wait().output, made) == ("Declined", [])


@pytest.mark.parametrize("in_a_task", [False, True])
def test_a_failure_that_was_made_good_and_raised_is_never_tried_again(
    client, made, card, bank, in_a_task
):
    async def settle(ctx, charging):
        try:
            await charging
        except StepError:
            await ctx.call(bank)
            raise

    @workflow(max_retries=1)
    async def checkout(ctx):
        async def charge():
            await ctx.call(card)

        settling = settle(ctx, asyncio.create_task(charge()) if in_a_task else charge())
        await (asyncio.create_task(settling) if in_a_task else settling)

    run = client.submit(checkout)
    assert "since bank has taken effect after it" in run.wait().error.message
    run.resume()

    assert (run.wait().status, made) == ("failed", ["bank"])


def reply_to_second_try(run, made, *, approve=False):
    """Nothing is paid again before a person has replied."""
    [request] = run.wait().requests
    assert (request.kind, made) == ("approval", ["bank"])
    assert "card {} failed, and the tool bank {} followed" in request.prompt.splitlines()[0]
    assert "to allow a retry" in run.result().waiting_on
    (run.approve if approve else run.reject)(request.id)
    return run.wait().status


@pytest.mark.parametrize("news", ["declined", "not paid"])
def test_a_fallback_that_a_variable_signals_is_not_paid_twice(client, made, card, bank, news):
    @workflow
    async def checkout(ctx):
        heard, one_at_a_time = {"declined": False, "not paid": True}, asyncio.Lock()

        async def pay(way):
            async with one_at_a_time:
                if way is card or heard[news]:
                    try:
                        await ctx.call(way)
                    except StepError:
                        heard["declined"] = True
                        raise
                    heard["not paid"] = False

        for result in await asyncio.gather(pay(card), pay(bank), return_exceptions=True):
            if result:
                raise result

    run = client.submit(checkout)
    assert reply_to_second_try(run, made) == "failed"
    assert "declined" in run.wait().error.message
    run.resume()

    assert (reply_to_second_try(run, made), made) == ("failed", ["bank"])


def test_a_loop_that_went_on_to_pay_fails_and_is_asked_about_at_its_resume(
    client, made, card, bank
):
    @workflow(max_retries=0)
    def rows(ctx):
        errors = []
        for way in (card, bank):
            try:
                ctx.call(way)
            except StepError as failure:
                errors.append(failure)
        if errors:
            raise errors[0]

    run = client.submit(rows)
    assert "a resume asks a person" in run.wait().error.message
    run.resume()

    assert (reply_to_second_try(run, made, approve=True), made) == ("completed", ["bank", "card"])
    assert not replay(run.export(), rows).differences


def test_a_child_that_another_has_followed_is_resumed_on_approval(client, made, card, bank):
    by_card = workflow(lambda ctx: ctx.call(card), name="by_card", max_retries=0)
    by_bank = workflow(lambda ctx: ctx.call(bank), name="by_bank")

    @workflow
    async def both(ctx):
        one_at_a_time = asyncio.Semaphore(1)

        async def start(child):
            async with one_at_a_time:
                await ctx.run(child)

        for result in await asyncio.gather(start(by_card), start(by_bank), return_exceptions=True):
            if result:
                raise result

    run = client.submit(both)
    assert run.wait().status == "failed"
    run.resume()
    [request] = run.wait().requests
    assert made == ["bank"]
    run.approve(request.id)

    assert (run.wait().status, made) == ("completed", ["bank", "card"])


def test_a_failure_that_stands_for_good_can_be_caught_by_new_code(client, made, card, bank):
    is_mended = threading.Event()

    @workflow(max_retries=0)
    def checkout(ctx):
        try:
            ctx.call(card)
        except StepError:
            ctx.call(bank)
            if not is_mended.is_set():
                raise

    run = client.submit(checkout)
    assert "have the function catch it" in run.wait().error.message
    is_mended.set()
    run.resume()

    assert (run.wait().status, made) == ("completed", ["bank"])


def test_a_failure_that_nothing_awaits_is_not_logged_by_asyncio(client, card, caplog):
    @workflow
    async def careless(ctx):
        ctx.call(card)
        await ctx.receive("go")

    run = client.submit(careless)
    run.wait()
    run.signal("go")
    assert run.wait().status == "completed"
    gc.collect()

    assert "never retrieved" not in caplog.text


@pytest.mark.parametrize("forked", [False, True], ids=["the run", "a fork asks again"])
def test_a_branchs_failure_is_tried_again_on_approval(client, made, card, bank, forked):
    @workflow
    async def both(ctx):
        one_at_a_time = asyncio.Semaphore(1)

        async def pay(way):
            async with one_at_a_time:
                await ctx.call(way)

        for result in await asyncio.gather(pay(card), pay(bank), return_exceptions=True):
            if result:
                raise result

    run = client.submit(both)
    if forked:
        run.approve(run.wait().requests[0].id)
        run.cancel()
        run = run.fork()

    assert reply_to_second_try(run, made, approve=True) == "completed"
    assert made == ["bank", "card"]


@pytest.mark.parametrize("look", [None, "done", "exception"])
def test_a_failure_stands_only_if_it_was_looked_at_before_the_payment(
    client, made, card, bank, look
):
    @workflow(max_retries=1)
    async def checkout(ctx):
        charging = ctx.call(card)
        await ctx.receive("go")
        if look:
            getattr(charging, look)()
        await ctx.call(bank)
        await charging

    run = client.submit(checkout)
    run.wait()
    run.signal("go")

    if look:
        reply_to_second_try(run, made)
    expected = ("failed", ["bank"]) if look else ("completed", ["bank", "card"])
    assert (run.wait().status, made) == expected


def test_a_task_that_watched_a_failure_and_paid_keeps_it(client, made, card, bank):
    @workflow(max_retries=1)
    async def checkout(ctx):
        async def charge():
            await ctx.call(card)

        async def fall_back():
            await asyncio.wait([charging])
            if charging.exception():
                await ctx.call(bank)

        charging = asyncio.create_task(charge())
        await asyncio.create_task(fall_back())
        await charging

    assert (reply_to_second_try(client.submit(checkout), made), made) == ("failed", ["bank"])


def test_a_cancel_that_was_made_good_stands(client, made, bank):
    approved = tool(lambda: made.append("card"), name="card", approval=True)

    @workflow(max_retries=1)
    async def checkout(ctx):
        charging = ctx.call(approved)
        await asyncio.sleep(0.3 * (ctx.attempt - 1))  # time for the call to go on, if it could
        await ctx.receive("too slow")
        charging.cancel()
        try:
            await charging
        except asyncio.CancelledError:
            await ctx.call(bank)
            assert ctx.attempt == 2

    run = client.submit(checkout)
    run.wait()
    run.signal("too slow")

    assert (run.wait().status, made) == ("completed", ["bank"])
    assert len(list(run.events(types="request:opened"))) == 1


def test_a_back_off_that_grows_earns_no_fresh_retries(client):
    def down():
        raise OSError("down")

    @workflow(max_retries=2)
    def patient(ctx):
        assert ctx.attempt < 9
        try:
            ctx.call(down)
        except StepError:
            ctx.sleep(60 * 2**ctx.attempt)
            raise

    run = client.submit(patient)

    assert "down" in run.wait().error.message
    assert len(list(run.events(types="step:retrying"))) == 2


def test_resume_rescues_a_loop_of_tries_that_gave_up(client):
    is_up = threading.Event()

    def fetch():
        assert is_up.is_set()
        return "fetched"

    @workflow(max_retries=0)
    def persistent(ctx):
        for minutes in (1, 2):
            try:
                return ctx.call(fetch)
            except StepError:
                pass
            ctx.sleep(60 * minutes)
        raise RuntimeError("gave up")

    run = client.submit(persistent)
    assert run.wait().status == "failed"
    is_up.set()
    run.resume()

    assert run.wait().output == "fetched"


@pytest.mark.parametrize("news", ["queue", "flag"])
def test_a_fallback_that_another_task_heard_of_stands(client, made, card, bank, news):
    @workflow(max_retries=1)
    async def checkout(ctx):
        declined = asyncio.Queue()

        async def charge():
            try:
                await ctx.call(card)
            except StepError:
                declined.put_nowait(True)
                raise

        async def fall_back():
            await (declined.get() if news == "queue" else ctx.receive("go"))
            if news == "queue" or declined.qsize():
                await ctx.call(bank)

        async def branch(work):
            await work()

        both = map(branch, (charge, fall_back)) if news == "queue" else (charge(), fall_back())
        for result in await asyncio.gather(*both, return_exceptions=True):
            if result:
                raise result

    run = client.submit(checkout)
    if news == "flag":
        run.wait()
        run.signal("go")

    assert (reply_to_second_try(run, made), made) == ("failed", ["bank"])
