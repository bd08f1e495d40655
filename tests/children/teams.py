"""Teams that any process can import. Each child's work is a `Trace.step` of its name."""

from orchestrator import Agent, Crew, Task, tool, workflow
from tests.support.functions import Trace


def do(name: str, ctx) -> str:
    Trace.of(ctx).step(name, ctx)
    return name.upper()


@tool(once=True)
def pay(name: str, ctx) -> str:
    Trace.of(ctx).step(f"pay {name}", ctx)
    return f"paid {name}"


@workflow(max_retries=0)
def job(ctx, name: str, trace: str) -> str:
    return ctx.call(do, name)


@workflow(max_retries=0)
def payment(ctx, name: str, trace: str) -> str:
    return f"{ctx.call(pay, name)}, {ctx.call(do, name)}"


@workflow
def asker(ctx, name: str, trace: str = "") -> str:
    return ctx.ask("user", f"What about {name}?")


@workflow
def fan(ctx, team: str, names: list[str], trace: str, concurrency: int = 10) -> list:
    results = ctx.map(TEAMS[team], items(names, trace), concurrency)
    return [result.output for result in results]


@workflow
def fan_of_fans(ctx, team: str, groups: list[list[str]], trace: str) -> list:
    inputs = [{"team": team, "names": names, "trace": trace} for names in groups]
    return [result.output for result in ctx.map(fan, inputs)]


writer = Crew(
    "writer",
    agents=[Agent("ann", model="echo")],
    tasks=[Task("draft", "Draft {name}", agent="ann"), Task("polish", "Polish it", agent="ann")],
)
TEAMS = {team.name: team for team in (job, payment, asker, writer)}


def items(names, trace):
    return [{"name": name, "trace": str(getattr(trace, "folder", trace))} for name in names]


def statuses(run):
    return [child.status for child in run.children()]
