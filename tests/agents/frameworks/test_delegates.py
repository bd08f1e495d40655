"""Agents that a pydantic-ai agent runs itself, with `other.run(...)`."""

import asyncio

import pydantic_ai
import pytest
from pydantic_ai import RunContext
from pydantic_ai.models.test import TestModel

from orchestrator import Budget, tool
from tests.agents.frameworks.test_agents import Script, crew

pytestmark = pytest.mark.isolated_client


def by_a_tool(other):
    async def consult(ctx: RunContext) -> str:
        return (await other.run("Well?", usage=ctx.usage)).output

    return pydantic_ai.Agent(Script(("consult", {}), "ok"), tools=[consult])


def by_an_output_function(other):
    async def hand_over() -> str:
        return (await other.run("Well?")).output

    return pydantic_ai.Agent(Script(("final_result", {})), output_type=hand_over)


def two_deep(other):
    return by_a_tool(by_a_tool(other))


@pytest.mark.parametrize(
    ("delegating", "calls"), [(by_a_tool, 4), (by_an_output_function, 3), (two_deep, 6)]
)
def test_a_delegate_is_budgeted_counted_and_not_asked_twice(client, delegating, calls):
    looks = []

    def look() -> str:
        looks.append(1)
        return "seen"

    model = Script(("look", {}), "ok")
    other = pydantic_ai.Agent(model, tools=[look])
    run = client.submit(crew(delegating(other)), budget=Budget(model_calls=(calls + 1) // 2))

    assert (run.wait(60).status, len(model.asked)) == ("paused", 1)
    run.resume(budget=Budget(model_calls=calls))
    result = run.wait(60)

    assert (result.output, result.usage.model_calls) == ("ok", calls)
    assert (len(model.asked), looks) == (2, [1])
    assert other.run_sync("Well?").output == "ok"


def test_delegates_at_once_keep_their_own_answers_across_an_approval(client):
    paid = []

    @tool(once=True, approval=True)
    def pay(amount: int) -> None:
        paid.append(amount)

    payers = [
        pydantic_ai.Agent(Script(("pay", {"amount": n}), f"paid {n}"), tools=[pay]) for n in (1, 2)
    ]

    async def consult() -> list[str]:
        return [each.output for each in await asyncio.gather(*(p.run("Pay") for p in payers))]

    model = Script(("consult", {}), "ok")
    run = client.submit(crew(pydantic_ai.Agent(model, tools=[consult])))
    waiting = run.wait(60)
    assert (waiting.status, len(waiting.requests), paid) == ("waiting", 2, [])
    for request in waiting.requests:
        run.approve(request.id)

    assert (run.wait(60).output, sorted(paid)) == ("ok", [1, 2])
    assert model.results == [["paid 1", "paid 2"]]


def streamed(other):
    async def consult() -> str:
        async with other.run_stream("Well?") as stream:
            return await stream.get_output()

    return consult


def on_a_loop_of_its_own(other):
    return lambda: asyncio.run(other.run("Well?")).output


@pytest.mark.parametrize("running", [streamed, on_a_loop_of_its_own])
def test_a_delegate_is_counted_however_it_is_run(client, running):
    consult = running(pydantic_ai.Agent(TestModel(custom_output_text="Fine")))
    model = Script(("consult", {}), "ok")

    result = client.run(
        crew(pydantic_ai.Agent(model, tools=[pydantic_ai.Tool(consult, name="consult")]))
    )

    assert (model.results, result.usage.model_calls) == (["Fine"], 3)
