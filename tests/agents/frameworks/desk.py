"""Other frameworks' tools and agents, at the top of a module, where a worker finds them."""

from langchain_core.tools import tool as langchain_tool
from pydantic_ai import Agent as TheirAgent
from pydantic_ai import RunContext
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

from orchestrator import Agent, Crew, Task, tool, workflow
from tests.support.functions import Trace
from tests.support.waiting import until


def trace_of(ctx):
    return Trace.of(ctx)


def two_steps(messages, info):
    said = sum(isinstance(message, ModelResponse) for message in messages)
    if said < 2:
        return ModelResponse([ToolCallPart("act", {"name": ("first", "second")[said]})])
    return ModelResponse([TextPart("Both done")])


clerk = TheirAgent(FunctionModel(two_steps), deps_type=Trace)


@clerk.tool
def act(ctx: RunContext[Trace], name: str) -> str:
    ctx.deps.note(name)
    until(lambda: not (ctx.deps.folder / f"hold {name}").exists(), f"{name} to be released", 170)
    return "ok"


office = Crew(
    "office",
    agents=[Agent("clerk", policy=clerk)],
    tasks=[Task("job", "Do both", agent="clerk")],
    deps=trace_of,
)


@langchain_tool
def double(number: int) -> int:
    """Double a number."""
    return number * 2


guarded_double = tool(double, once=True, name="guarded_double")


def use_both(messages, ctx):
    return str(ctx.call("guarded_double", ctx.call("double", 3)))


@workflow
def calls_theirs(ctx):
    return ctx.call(double, 21)
