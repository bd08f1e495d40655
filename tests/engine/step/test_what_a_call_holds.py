"""Arguments that change, and functions and agents that are made on the spot."""

import asyncio
import functools
import threading
from dataclasses import dataclass, field
from datetime import UTC, datetime

import pytest
from pydantic import BaseModel, RootModel

from orchestrator import Agent, Swarm, tool, workflow

pytestmark = pytest.mark.isolated_client


class Line(BaseModel):
    item: str


class Order(BaseModel):
    total: int = 0
    note: str = ""
    lines: list[Line] = []


@dataclass(slots=True)
class Basket:
    seen: set[str] = field(default_factory=set)


def woken(client, function, **options):
    run = client.submit(workflow(function, name="flow"), **options)
    assert run.wait().status == "waiting", run.result().error
    run.signal("go")
    return run.wait()


def test_a_coroutines_call_gets_its_arguments_as_they_were_when_it_was_made(client):
    paid, is_changed = [], threading.Event()

    @tool(approval=lambda payment: is_changed.wait(60) and payment["to"] == "stranger")
    def pay(payment):
        paid.append(payment["to"])

    @workflow
    async def payroll(ctx):
        payment, calls = {}, []
        for payment["to"] in ("stranger", "ann", "bob"):
            calls.append(ctx.call(pay, payment))
        is_changed.set()
        await asyncio.gather(*calls)

    [request] = client.run(payroll).requests

    assert (request.arguments, sorted(paid)) == ({"payment": {"to": "stranger"}}, ["ann", "bob"])


def price(order: Order, basket: Basket, lines: list[Line]):
    order.total = 450
    order.lines.append(Line(item="mug"))
    basket.seen.add("mug")
    lines.append(Line(item="tea"))


def test_a_tools_changes_to_models_and_dataclasses_are_replayed(client):
    seen = []

    def flow(ctx):
        order, basket, lines = Order(), Basket(), []
        ctx.call(price, order, basket, lines)
        seen.append((order, basket, lines))
        ctx.receive("go")

    woken(client, flow)

    priced = Order(total=450, lines=[Line(item="mug")])
    assert seen == [(priced, Basket({"mug"}), [Line(item="tea")])] * 2


def test_changes_of_gathered_calls_and_of_their_caller_merge(client):
    seen = []

    def add(order, names, name):
        order.lines.append(Line(item=name))
        names.append(name)

    async def flow(ctx):
        order, names = Order(), []
        both = asyncio.gather(*(ctx.call(add, order, names, name) for name in "ab"))
        order.note = "urgent"
        await both
        seen.append((order, names))
        await ctx.receive("go")

    woken(client, flow)

    (order, names), replayed = seen
    assert (order.note, sorted(names), replayed) == ("urgent", ["a", "b"], (order, names))
    assert [line.item for line in order.lines] == names


def rank(offers):
    offers.sort(key=lambda offer: offer["price"])
    for place, offer in enumerate(offers):
        offer["notes"].append(place)


def swap_in_another(offers):
    offers[0] = {"by": "cy", "price": 5, "notes": []}


def drop_the_last_and_repeat_the_first(offers):
    offers[0]["notes"].append("twice")
    offers[1] = offers[0]


@pytest.mark.parametrize("change", [rank, swap_in_another, drop_the_last_and_repeat_the_first])
@pytest.mark.parametrize("is_async", [False, True])
def test_a_part_that_the_caller_holds_never_turns_into_another(client, change, is_async):
    seen = []

    def offers_and_held():
        offers = [{"by": "ann", "price": 9, "notes": []}, {"by": "bob", "price": 1, "notes": []}]
        return offers, list(offers)

    def plain(ctx):
        seen.append(offers_and_held())
        ctx.call(change, seen[-1][0])
        ctx.receive("go")

    async def coroutine(ctx):
        seen.append(offers_and_held())
        await ctx.call(change, seen[-1][0])
        await ctx.receive("go")

    woken(client, coroutine if is_async else plain)

    expected = offers_and_held()
    change(expected[0])
    assert seen == [expected] * 2


class Lookup(BaseModel):
    keys: list[str]


class Names(RootModel[list[str]]):
    def __iter__(self):
        return iter(self.root)


class Frozen(dict):
    def __setitem__(self, key, value):
        raise TypeError("frozen")


@pytest.mark.parametrize("given", [Lookup(keys=["ann"]), Names(["ann"]), Frozen(name="ann")])
def test_an_argument_may_have_ways_of_its_own(client, given):
    def is_given(value):
        return value == given

    assert client.run(workflow(lambda ctx: ctx.call(is_given, given), name="flow")).output


def test_a_change_that_cannot_be_stored_is_refused_by_name(client):
    def stamp(times):
        times.append(datetime.now(UTC))

    result = client.submit(workflow(lambda ctx: ctx.call(stamp, []), name="flow")).wait()

    assert result.status == "failed" and "changed its argument times" in result.error.message


def quote(supplier):
    return supplier


def by_a_partial(ctx, supplier):
    return ctx.call(functools.partial(quote, supplier))


def by_a_closure(ctx, supplier):
    return ctx.call(lambda: quote(supplier))


def by_a_default(ctx, supplier):
    return ctx.call(lambda name=supplier: quote(name))


def by_an_agent(ctx, supplier):
    agent = Agent("buyer", role=f"{supplier}!", policy=lambda ctx: ctx.agent.role.rstrip("!"))
    return ctx.ask(agent, "Who?")


ON_THE_SPOT = [by_a_partial, by_a_closure, by_a_default, by_an_agent]


@pytest.mark.parametrize("ask", ON_THE_SPOT)
def test_calls_that_differ_only_inside_keep_their_results_in_another_order(client, ask):
    orders = ["abc", "cab"]  # as a set's, in two processes

    async def flow(ctx):
        order = orders.pop(0)
        answers = await asyncio.gather(*(ask(ctx, supplier) for supplier in order))
        await ctx.receive("go")
        return dict(zip(order, answers, strict=True))

    assert woken(client, flow).output == {"a": "a", "b": "b", "c": "c"}


@pytest.mark.parametrize("ask", ON_THE_SPOT)
def test_a_call_never_takes_the_result_of_one_that_differs_inside(client, ask):
    suppliers = ["a", "b"]

    def flow(ctx):
        return [ask(ctx, suppliers.pop(0)), ctx.receive("go")]

    error = woken(client, flow).error

    assert error.code == "REPLAY_MISMATCH" and "with other values inside it" in error.message


def test_sleeps_until_given_times_keep_their_ends_in_another_order(client):
    orders, woke = [[2100, 2101], [2101, 2100], [2101, 2100], [2101, 2100]], []

    async def flow(ctx):
        async def wake_in(year):
            await ctx.sleep(datetime(year, 1, 1, tzinfo=UTC))
            await ctx.call(woke.append, year)

        await asyncio.gather(*map(wake_in, orders.pop(0)))

    client.run(workflow(flow))

    assert woke == [2100, 2101]


def test_the_sets_from_asyncio_wait_keep_their_order(client):
    seen = []

    async def flow(ctx):
        async def quoted(number):
            return await ctx.call(quote, number)

        calls = [ctx.call(quote, number) for number in range(20)]
        tasks = [asyncio.create_task(quoted(number)) for number in range(20, 40)]
        done, _ = await asyncio.wait([*calls, *tasks])
        seen.append([future.result() for future in done])
        await ctx.receive("go")

    woken(client, flow)

    assert seen[0] == seen[1] and sorted(seen[0]) == list(range(40))


@pytest.mark.parametrize("use", [bool, "{}".format])
def test_a_future_that_is_taken_for_its_result_fails_the_run(client, use):
    async def flow(ctx):
        return use(ctx.ask("user", "Pay?", output_type=bool))

    error = client.submit(workflow(flow)).wait().error

    assert "Put `await` before it" in error.message and __file__ in error.message


def tell_instructions(ctx):
    return ctx.agent.instructions


def test_text_that_a_step_puts_into_an_agent_is_no_template(client):
    declared = Agent("clerk", role="{margin}", policy=lambda ctx: ctx.agent.role + ctx.agent.goal)

    @workflow
    def answer(ctx, wish: str, margin: int):
        agents = [
            Agent("clerk", instructions=f"Grant {wish}", policy=tell_instructions),
            Agent("clerk", instructions="Keep {margin}", policy=tell_instructions),
            declared.replace(goal=f" and {wish}"),
        ]
        return [ctx.ask(agent, "Well?") for agent in agents]

    result = client.run(answer, inputs={"wish": "{margin}", "margin": 40})

    assert result.output == ["Grant {margin}", "Keep 40", "40 and {margin}"]


class Prompts:
    CLERK = "Mind {margin}"


def test_a_constant_of_a_class_or_another_module_is_a_template(client):
    @workflow
    def answer(ctx, margin: int):
        return ctx.ask(Agent("clerk", instructions=Prompts.CLERK, policy=tell_instructions), "So?")

    assert client.run(answer, inputs={"margin": 40}).output == "Mind 40"


def test_text_that_a_step_puts_into_a_handoff_is_no_template(client):
    def hand_off(messages):
        wish = messages[0].content
        return Agent("clerk", instructions=f"Grant {wish}", policy=tell_instructions)

    desk = Swarm("desk", agents=[Agent("triage", policy=hand_off)])

    assert client.run(desk, "{margin}", inputs={"margin": 40}).output == "Grant {margin}"
