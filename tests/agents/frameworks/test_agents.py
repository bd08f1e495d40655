"""A pydantic-ai agent as a member, and as one who is asked."""

import asyncio
import threading
from decimal import Decimal
from pathlib import Path

import pydantic_ai
import pytest
from openai import AsyncOpenAI
from pydantic import BaseModel
from pydantic_ai import ApprovalRequired, FunctionToolset, ModelRetry, RunContext
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from orchestrator import (
    Agent,
    Budget,
    Crew,
    DefinitionError,
    GroupChat,
    Message,
    Model,
    Review,
    Swarm,
    Task,
    tool,
    workflow,
)
from orchestrator.testing import Crashed, ScriptedModel, call
from tests.support import provider as wire
from tests.support.waiting import until

isolated = pytest.mark.isolated_client
pytestmark = pytest.mark.filterwarnings("ignore::orchestrator.NoWorkers")
KEY = "their-own-key-123456"


class Script(FunctionModel):
    """Its nth reply to a conversation is text, a `(name, arguments)`, or a list of those."""

    def __init__(self, *replies):
        self.asked = []

        def reply(messages, info):
            self.asked.append((messages, info))
            said = replies[sum(isinstance(m, ModelResponse) for m in messages)]
            if isinstance(said, str):
                return ModelResponse([TextPart(said)])
            calls = said if isinstance(said, list) else [said]
            return ModelResponse([ToolCallPart(*each) for each in calls])

        super().__init__(reply, model_name="script")

    @property
    def results(self):
        return [part.content for part in self.asked[-1][0][-1].parts]


class Invoice(BaseModel):
    total: Decimal


def crew(theirs, *, team=None, **fields):
    member = Agent("a", policy=theirs, **fields)
    return Crew("c", agents=[member], tasks=[Task("job", "Do it", agent="a")], **team or {})


def asking(theirs, **options):
    @workflow
    async def flow(ctx):
        return repr(await ctx.ask(theirs, "Go", **options))

    return flow


def on_the_wire(provider, name="gpt-4o"):
    client = AsyncOpenAI(base_url=f"{provider.url}/v1", api_key=KEY, max_retries=0)
    return OpenAIChatModel(name, provider=OpenAIProvider(openai_client=client))


@pytest.fixture
def paid():
    return []


@pytest.fixture
def pay(paid):
    def pay(amount: int, to: str = "shop") -> str:
        paid.append(amount)
        return f"paid {amount}"

    return pay


@isolated
def test_an_ask_gives_its_typed_output_and_a_crash_repeats_no_finished_call(client, pay, paid):
    model = Script(("pay", {"amount": 5}), ("final_result", {"total": "5.10"}))
    theirs = pydantic_ai.Agent(model, tools=[pay], output_type=Invoice)
    client.crash("before", "model", nth=2)
    with pytest.raises(Crashed):
        client.run(asking(theirs), run_id="r")

    result = client.get("r").wait()

    assert result.output == "Invoice(total=Decimal('5.10'))"
    assert (paid, len(model.asked), result.usage.model_calls) == ([5], 2, 2)
    assert (theirs.name, theirs.model) == (None, model)
    assert theirs.run_sync("Go").output == Invoice(total=Decimal("5.10"))


@isolated
@pytest.mark.parametrize("kind", [list[Invoice], [pydantic_ai.ToolOutput(Invoice), str]])
def test_any_output_type_is_restored_for_an_ask_and_is_data_for_a_task(client, kind):
    is_list = kind == list[Invoice]
    data = [{"total": "1"}] if is_list else {"total": "1"}
    model = Script(("final_result", {"response": data} if is_list else data))
    theirs = pydantic_ai.Agent(model, output_type=kind)

    assert client.run(asking(theirs)).output.strip("[]") == "Invoice(total=Decimal('1'))"
    assert client.run(crew(theirs)).output == data


def test_a_bare_member_or_a_wrapper_is_refused_with_the_cure():
    theirs = pydantic_ai.Agent()
    with pytest.raises(DefinitionError, match=r"Agent\(name, policy="):
        GroupChat("c", agents=[theirs])
    with pytest.raises(DefinitionError, match="has as `wrapped`"):
        Agent("a", policy=pydantic_ai.agent.WrapperAgent(theirs))


@isolated
def test_an_answer_that_does_not_fit_is_asked_for_again(client):
    theirs = pydantic_ai.Agent(Script("Perhaps", "true"))
    assert client.run(asking(theirs, output_type=bool)).output == "True"


@isolated
def test_it_sees_the_chat_its_own_prompts_ours_and_the_deps(client):
    model = Script("unused", "Hello again")
    theirs = pydantic_ai.Agent(model, system_prompt="Be kind.")
    theirs.instructions(lambda ctx: f"The shop is {ctx.deps}.")
    member = Agent("a", policy=theirs, instructions="Be brief.", max_tokens=50)
    chat = GroupChat("c", agents=[member], max_rounds=1, deps=lambda: "Acme")

    result = client.run(chat, "And now?", messages=[Message("user", "Hi"), Message("a", "Hello")])

    [(messages, info)] = model.asked
    assert result.messages[-1].content == "Hello again"
    said = [part.content for message in messages for part in message.parts]
    assert said == ["Be kind.", "Hi", "Hello", "And now?"]
    assert "Be brief." in info.instructions and "The shop is Acme." in info.instructions
    assert info.model_settings["max_tokens"] == 50


@isolated
def test_it_hands_off_in_a_swarm_and_uses_our_tools(client, pay, paid):
    model = Script(("pay", {"amount": 5}), ("transfer_to_b", {}))
    first = Agent("a", policy=pydantic_ai.Agent(model), tools=[pay], handoffs=["b"])
    swarm = Swarm("s", agents=[first, Agent("b", policy=lambda messages: "Bye")])

    result = client.run(swarm, "Go")

    assert (result.output, paid) == ("Bye", [5])
    assert "paid 5" in [message.content for message in result.messages]


@isolated
def test_as_a_reviewer_it_gives_a_verdict_and_has_no_once_tool(client, pay):
    model = Script(("submit_review", {"decision": "approved", "feedback": "Good"}))
    judge = Agent("judge", policy=pydantic_ai.Agent(model, tools=[tool(pay, once=True)]))
    writer = pydantic_ai.Agent(Script(("final_result", {"total": "1"})), output_type=Invoice)
    task = Task("job", "Do it", agent="a", review=Review(by="judge"))

    result = client.run(Crew("c", agents=[Agent("a", policy=writer), judge], tasks=[task]))

    assert result.output == {"total": "1"}
    assert [offered.name for offered in model.asked[0][1].function_tools] == ["submit_review"]


@isolated
def test_its_calls_run_in_parallel_and_keep_their_results(client):
    together = threading.Barrier(3, timeout=60)
    counter = iter(range(100))

    def roll() -> int:
        together.wait()
        return next(counter)

    model = Script([("roll", {})] * 3, "ok")
    client.crash("after", "model", nth=2)
    with pytest.raises(Crashed):
        client.run(crew(pydantic_ai.Agent(model, toolsets=[FunctionToolset([roll])])), run_id="r")
    before = model.results

    assert client.get("r").wait().output == "ok"
    assert model.results == before and sorted(before) == [0, 1, 2]


def asks_for_approval(pay):
    def checked(ctx: RunContext, amount: int) -> str:
        if not ctx.tool_call_approved:
            raise ApprovalRequired
        return pay(amount)

    return checked


GUARDS = {
    "theirs": lambda pay: FunctionToolset([pydantic_ai.Tool(pay, requires_approval=True)]),
    "toolset": lambda pay: FunctionToolset([tool(pay, once=True)]).approval_required(),
    "raised": lambda pay: FunctionToolset([pydantic_ai.Tool(asks_for_approval(pay), name="pay")]),
    "both": lambda pay: FunctionToolset(
        [tool(pay, approval=lambda amount: False)], requires_approval=True
    ),
    "adapted": lambda pay: FunctionToolset([tool(pydantic_ai.Tool(pay), approval=True)]),
    "dynamic": lambda pay: lambda ctx: FunctionToolset([tool(pay, approval=True)]),
}


@isolated
@pytest.mark.parametrize("guard", GUARDS)
def test_a_person_approves_changes_or_rejects_its_calls(client, pay, paid, guard):
    model = Script([("pay", {"amount": amount}) for amount in (1, 2, 3)], "ok")
    run = client.submit(asking(pydantic_ai.Agent(model, toolsets=[GUARDS[guard](pay)])))

    waiting = run.wait(60)
    requests = {request.arguments["amount"]: request for request in waiting.requests}
    assert (waiting.status, paid, sorted(requests)) == ("waiting", [], [1, 2, 3])
    [offered] = model.asked[0][1].function_tools
    assert offered.parameters_json_schema["properties"]["amount"] == {"type": "integer"}
    assert not any("again" in request.prompt for request in requests.values())
    run.approve(requests[1].id)
    run.approve(requests[2].id, arguments={"amount": 20})
    run.reject(requests[3].id, "Too much")

    assert (run.wait(60).output, sorted(paid), len(model.asked)) == ("'ok'", [1, 20], 2)
    approved, (note, changed), rejected = model.results
    assert (approved, changed) == ("paid 1", "paid 20")
    assert "A person changed" in note and "Too much" in rejected


@isolated
def test_a_once_call_is_in_doubt_after_a_crash_and_its_repeat_needs_a_person(client, paid):
    model = Script(("pay", {"amount": 5}), ("pay", {"amount": 5, "to": "shop"}), "ok")
    theirs = pydantic_ai.Agent(model)

    @theirs.tool
    @tool(once=True)
    async def pay(ctx: RunContext, amount: int, to: str = "shop") -> str:
        paid.append(amount)
        return "paid"

    client.crash("after", "tool:pay")
    with pytest.raises(Crashed):
        client.run(crew(theirs), run_id="r")
    run = client.get("r")

    [doubt] = run.wait(60).requests
    run.resolve(doubt.id, result="it went through")
    [repeat] = run.wait(60).requests
    assert (doubt.kind, repeat.kind, model.results) == ("in_doubt", "approval", ["it went through"])
    run.reject(repeat.id)

    assert (run.wait(60).output, paid) == ("ok", [5])


@isolated
def test_a_model_retry_goes_to_its_model_and_any_other_error_fails_the_attempt(client):
    errors = [ModelRetry("Try again"), OSError("down")]

    def look() -> str:
        if errors:
            raise errors.pop(0)
        return "found"

    model = Script(("look", {}), ("look", {}), "ok")
    run = client.submit(crew(pydantic_ai.Agent(model, tools=[look])))

    result = run.wait(60)

    assert (result.output, result.tasks["job"].attempts, len(model.asked)) == ("ok", 2, 3)
    assert model.asked[1][0][-1].parts[0].content == "Try again"


@isolated
def test_budgets_and_limits_stop_it_between_calls(client, pay, paid):
    model = Script(("pay", {"amount": 1}), ("pay", {"amount": 2}), "ok")
    theirs = pydantic_ai.Agent(model, tools=[pay])
    run = client.submit(crew(theirs), budget=Budget(model_calls=2))

    assert (run.wait(60).status, len(model.asked)) == ("paused", 2)
    run.resume(budget=Budget(model_calls=3))
    assert (run.wait(60).output, paid, len(model.asked)) == ("ok", [1, 2], 3)

    client.set_tenant("acme", budget=Budget(model_calls=1))
    assert client.submit(crew(theirs), tenant="acme").wait(60).status == "paused"
    assert len(model.asked) == 4

    result = client.submit(crew(theirs, max_iterations=1, team={"max_retries": 0})).wait(60)
    assert result.error.code == "CREW_MAX_ITERATIONS_EXCEEDED"


@isolated
def test_a_rate_limit_holds_its_second_request(client, pay, paid, background):
    model = Script(("pay", {"amount": 1}), "ok")
    run = client.submit(crew(pydantic_ai.Agent(model, tools=[pay]), team={"max_rpm": 1}))
    ending = background(run.wait, 120)

    until(lambda: paid and [step.status for step in run.steps()] == ["parked"])
    assert len(model.asked) == 1
    client.advance("2m")

    assert (ending.result().output, paid) == ("ok", [1])


@isolated
def test_a_reply_that_the_token_limit_cut_off_is_never_the_answer(client):
    def reply(messages, info):
        if len(messages) == 1:
            return ModelResponse([TextPart("It is")], finish_reason="length")
        return ModelResponse([TextPart("Short")])

    assert client.run(crew(pydantic_ai.Agent(FunctionModel(reply)))).output == "Short"


@isolated
def test_a_file_that_its_tool_returns_comes_back_from_the_journal(client):
    picture = pydantic_ai.BinaryImage(b"\x89PNG\x00", media_type="image/png")
    model = Script(("look", {}), "ok")
    theirs = pydantic_ai.Agent(model, tools=[pydantic_ai.Tool(lambda: picture, name="look")])

    client.run(crew(theirs))

    assert [result.data for result in model.results] == [picture.data]


def test_its_own_client_is_priced_outlasts_an_outage_and_its_key_is_never_stored(client, provider):
    theirs = pydantic_ai.Agent(on_the_wire(provider))
    down = wire.Fail(503, f"down, {KEY}", headers={"retry-after": "0.01"})
    provider.script(down, wire.Fail(401, f"bad key {KEY}"), "Hello")
    run = client.submit(crew(theirs))

    paused = run.wait(60)
    assert (paused.status, paused.error.code) == ("paused", "MODEL_AUTH")
    run.resume()
    result = run.wait(60)

    assert (result.output, result.tasks["job"].attempts) == ("Hello", 1)
    assert result.usage.input_tokens == wire.INPUT_TOKENS and result.usage.cost_usd > 0
    assert {request.key for request in provider.requests} == {KEY}
    stored = b"".join(file.read_bytes() for file in Path.cwd().rglob("*.db*") if file.is_file())
    assert b"bad key ***" in stored and KEY.encode() not in stored


def test_a_fallback_model_is_charged_under_the_name_that_answered(client, provider):
    model = FallbackModel(on_the_wire(provider), Script("Hello"))
    provider.script(wire.Fail(500))

    run = client.submit(crew(pydantic_ai.Agent(model)))

    assert run.wait(60).output == "Hello"
    assert [entry.model for entry in run.ledger()] == ["function:script"]


def test_one_of_our_models_stands_in_with_a_key_for_each_tenant(client, provider, pay):
    theirs = pydantic_ai.Agent(instructions="Be kind.", tools=[pay], output_type=Invoice)
    model = Model("openai:x", api_key=lambda ctx: f"key-of-{ctx.tenant}")
    provider.script(wire.call("pay", amount=5), wire.call("final_result", total=5))

    assert client.run(crew(theirs, model=model), tenant="acme").output == {"total": "5"}

    last = provider.requests[-1]
    assert (last.key, last.results) == ("key-of-acme", ["paid 5"])
    assert "Be kind." in last.system


@isolated
def test_tests_and_dry_runs_never_reach_its_provider(client, provider, pay, paid):
    theirs = pydantic_ai.Agent(on_the_wire(provider), tools=[pay], output_type=Invoice)

    for team in (crew(theirs), asking(theirs)):
        assert "a test tried to reach" in client.submit(team).wait(60).error.message
        assert client.run(team.with_model("echo")).status == "completed"
        scripted = ScriptedModel(call("pay", amount=5), call("final_result", total=5))
        assert "5" in str(client.run(team.with_model(scripted)).output)

    assert (provider.requests, paid) == ([], [5, 5])


@isolated
def test_one_agent_serves_many_asks_at_once(client):
    arrived = []

    async def reply(messages, info):
        if len(messages) == 1:
            return ModelResponse([ToolCallPart("echo", {"text": messages[0].parts[0].content})])
        return ModelResponse([TextPart(messages[-1].parts[0].content)])

    def echo(text: str) -> str:
        arrived.append(text)
        until(lambda: len(arrived) == 8)
        return text

    theirs = pydantic_ai.Agent(FunctionModel(reply), tools=[echo])

    @workflow
    async def flow(ctx):
        return await asyncio.gather(*(ctx.ask(theirs, str(number)) for number in range(8)))

    assert client.run(flow).output == list("01234567")


def test_its_reasoning_and_its_written_calls_are_not_its_answer(client, pay, paid):
    model = Script('{"name": "pay", "arguments": {"amount": 5}}', "Hmm.\n</think>\nNothing is due.")
    theirs = pydantic_ai.Agent(model, tools=[pay])

    result = client.run(crew(theirs, instructions=lambda ctx: f"Be {ctx.agent}."))

    assert (result.output, paid) == ("Nothing is due.", [])
    assert "\nBe " in model.asked[0][1].instructions
