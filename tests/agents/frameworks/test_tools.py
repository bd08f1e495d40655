"""Tools of LangChain and pydantic-ai as they are, and of CrewAI by their shape."""

import asyncio
import subprocess
import sys
from decimal import Decimal
from pathlib import Path
from typing import Annotated

import pydantic_ai
import pytest
from langchain_core import tools as langchain
from pydantic import AfterValidator, BaseModel, create_model
from pydantic_ai import RunContext
from pydantic_ai.tools import ToolAnnotations

from orchestrator import Agent, Crew, DefinitionError, Task, load_team, tool, workflow
from orchestrator.core.code import reference_to
from orchestrator.core.definitions.tool import is_once
from orchestrator.testing import Crashed, ScriptedModel, call
from tests.agents.frameworks import desk
from tests.agents.frameworks.desk import double

pytestmark = pytest.mark.isolated_client

Cents = Annotated[int, AfterValidator(lambda dollars: dollars * 100)]


class ToolFailure(BaseModel):
    message: str


class CrewAITool(BaseModel):
    name: str
    description: str
    args_schema: type[BaseModel]
    func: object
    result_as_answer: bool = False
    max_usage_count: int | None = None

    def _run(self, **arguments):
        return self.func(**arguments)

    def run(self, **arguments):
        return self._run(**self.args_schema(**arguments).model_dump())

    async def arun(self, **arguments):
        return await self.run(**arguments)


def crewai(function, **more):
    schema = create_model("Pay", amount=(Cents, ...), to=(str, "shop"))
    fields = {"name": "pay", "description": "Pay a bill.", "args_schema": schema, "func": function}
    return CrewAITool(**fields | more)


@pytest.fixture
def paid():
    return []


@pytest.fixture
def pay(paid):
    def pay(amount: Cents, to: str = "shop") -> Decimal:
        """Pay a bill."""
        paid.append((amount, to))
        return Decimal(amount)

    return pay


@pytest.fixture(params=[pydantic_ai.Tool, langchain.tool, crewai], ids=["pydantic", "lc", "crewai"])
def make(request):
    return request.param


def crew(model, *tools):
    return Crew(
        "c", agents=[Agent("a", model=model, tools=tools)], tasks=[Task("job", "Pay", agent="a")]
    )


@pytest.mark.parametrize("is_async", [False, True])
def test_a_model_calls_it_by_its_own_schema_and_validators_apply_once(
    client, make, pay, paid, is_async
):
    async def later(amount: Cents, to: str = "shop") -> Decimal:
        """Pay a bill."""
        await asyncio.sleep(0)
        return pay(amount, to)

    later.__name__ = "pay"
    model = ScriptedModel(
        call("pay", amount="x"), call("pay", amont=1), call("pay", amount=5), "ok"
    )

    assert client.run(crew(model, make(later if is_async else pay))).output == "ok"

    [spec] = model.requests[0].tools
    assert (spec.name, spec.description) == ("pay", "Pay a bill.")
    assert (list(spec.parameters["properties"]), spec.parameters["required"]) == (
        ["amount", "to"],
        ["amount"],
    )
    results = [request.turns[-1].text for request in model.requests[1:]]
    assert [text.startswith("Error: bad arguments") for text in results] == [True, True, False]
    assert paid == [(500, "shop")]


def test_ctx_call_restores_its_result_and_makes_it_once(client, make, pay, paid):
    theirs = make(pay)

    @workflow
    async def flow(ctx):
        return repr(await ctx.call(theirs, 5, to="bank"))

    client.crash("after", "step")
    with pytest.raises(Crashed):
        client.run(flow, run_id="r")

    assert client.get("r").wait().output == "Decimal('500')"
    assert paid == [(500, "bank")]


def test_a_once_call_that_is_cut_off_is_in_doubt(client, pay, paid):
    team = crew(ScriptedModel(call("pay", amount=5), "ok"), tool(langchain.tool(pay), once=True))
    client.crash("after", "tool:pay")
    with pytest.raises(Crashed):
        client.run(team, run_id="r")

    run = client.get("r")
    [request] = run.wait().requests
    run.resolve(request.id, result="500")

    assert (request.kind, run.wait().output, paid) == ("in_doubt", "ok", [(500, "shop")])


def test_an_approval_sees_validated_arguments_and_may_change_them(client, make, pay, paid):
    guarded = tool(make(pay), approval=lambda amount: amount > 1000)
    model = ScriptedModel(call("pay", amount="5"), call("pay", amount="50"), "ok")
    run = client.submit(crew(model, guarded))

    [request] = run.wait().requests
    assert (request.arguments, paid) == ({"amount": "50"}, [(500, "shop")])
    run.approve(request.id, arguments={"amount": 20})

    assert (run.wait().output, paid) == ("ok", [(500, "shop"), (2000, "shop")])


def test_guards_that_it_already_has_are_kept(client, pay, paid):
    marked = langchain.tool(tool(pay, approval=True))
    for theirs in (marked, pydantic_ai.Tool(pay, requires_approval=True)):
        paid.clear()
        run = client.submit(crew(ScriptedModel(call("pay", amount=5), "ok"), theirs))
        [request] = run.wait().requests
        assert not paid
        run.approve(request.id)
        assert (run.wait().output, paid) == ("ok", [(500, "shop")])


def test_a_crewai_folder_takes_it_by_its_name(pay):
    Path("agents.yaml").write_text("a: {role: R, goal: G, backstory: B, tools: [pay_the_bill]}")
    Path("tasks.yaml").write_text("job: {description: Pay, expected_output: Done, agent: a}")

    team = load_team(".", tools=[crewai(pay, name="Pay the Bill")])

    assert team.agents[0].tool_names == ["pay_the_bill"]


def test_a_destructive_tool_is_once(pay):
    theirs = pydantic_ai.Tool(pay, annotations=ToolAnnotations(destructive=True))
    assert is_once(Agent("a", tools=[theirs]).tools[0])


def test_langchains_other_forms(client):
    class Echo(langchain.BaseTool):
        name: str = "echo"
        description: str = "Echo."

        def _run(self, text: str):
            raise NotImplementedError

        async def _arun(self, text: str):
            return text * 2

    schema = {"type": "object", "properties": {"from": {"type": "integer"}}, "required": ["from"]}
    tools = [
        Echo(),
        langchain.Tool("shout", str.upper, "Shout."),
        langchain.StructuredTool(name="raw", args_schema=schema, func=lambda **given: given),
    ]
    calls = [call("echo", text="a"), call("shout", tool_input="b"), call("raw", **{"from": 1})]
    model = ScriptedModel([*calls, call("raw", **{"from": "x"})], "ok")

    client.run(crew(model, *tools))

    *results, refused = [turn.text for turn in model.requests[1].turns[-4:]]
    assert results == ["aa", "B", '{"from": 1}']
    assert "'x' is not of type 'integer'" in refused


def test_a_crewai_name_is_made_valid_and_its_failure_is_an_error(client):
    theirs = crewai(lambda **_: ToolFailure(message="no funds"), name="Pay the Bill")
    model = ScriptedModel(call("pay_the_bill", amount=1), "ok")

    client.run(crew(model, theirs))

    assert model.requests[1].turns[-1].text == "Error: no funds"


def with_run_context(ctx: RunContext[dict], account: str):
    """Look it up."""


def with_unimported_context(ctx: "ToolContext", account: str):  # noqa: F821
    """Look it up."""


def with_injected(account: str, user: Annotated[str, langchain.InjectedToolArg]):
    """Look it up."""


def plain(account: str):
    """Look it up."""


@pytest.mark.parametrize(
    ("theirs", "said"),
    [
        (with_run_context, "ctx of with_run_context is another framework's context"),
        (with_unimported_context, "another framework's context"),
        (pydantic_ai.Tool(with_run_context), "takes a RunContext"),
        (pydantic_ai.Tool(plain, prepare=lambda ctx, tool: None), "has `prepare`"),
        (pydantic_ai.Tool(plain, args_validator=lambda ctx, account: None), "args_validator"),
        (pydantic_ai.Tool(plain, sequential=True), "is `sequential`"),
        (langchain.tool(with_injected), "needs user injected"),
        (langchain.tool(return_direct=True)(plain), "return_direct"),
        (crewai(plain, result_as_answer=True), "result_as_answer"),
        (crewai(plain, max_usage_count=1), "max_usage_count"),
        (desk.clerk, "is not a tool"),
    ],
)
def test_what_cannot_be_honoured_is_refused(theirs, said):
    with pytest.raises(DefinitionError, match=said):
        Agent("a", tools=[theirs], parallel_tools=True)


def test_it_is_named_for_the_module_that_made_it_and_not_one_that_imports_it(pay):
    tools = Agent("a", tools=[double, desk.guarded_double, langchain.tool(pay)]).tools

    assert list(map(reference_to, tools)) == [
        f"{desk.__name__}:double",
        f"{desk.__name__}:guarded_double",
        None,
    ]


@pytest.mark.slow
def test_the_agent_loop_imports_no_framework():
    program = """
import sys, orchestrator.agents.context
orchestrator.Agent("a", tools=[orchestrator.tool(lambda: 1, name="one")])
assert not {"pydantic_ai", "langchain_core"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", program], check=True)
