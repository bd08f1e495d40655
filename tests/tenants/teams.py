"""Teams that any process can import."""

from orchestrator import Agent, Crew, Task, workflow
from tests.children.teams import do, job, payment, writer

__all__ = ["job", "payment", "writer"]


@workflow(max_retries=0)
def waiter(ctx, name: str, trace: str) -> str:
    ctx.receive("go")
    return ctx.call(do, name)


@workflow(max_retries=0)
def essay(ctx, name: str, trace: str, depth: int = 0) -> str:
    """Only its descendants call a model."""
    if depth:
        return ctx.run(essay, inputs={"name": name, "trace": trace, "depth": depth - 1}).output
    ctx.run(writer, inputs={"name": name})
    return ctx.call(do, name)


@workflow
def whose(ctx) -> str | None:
    return ctx.tenant


def recalled(ctx):
    return f"{ctx.inputs['note']} after {len(ctx.memories)}"


diarist = Crew(
    "diarist",
    agents=[Agent("ann", policy=recalled)],
    tasks=[Task("write", "Write down the {note}", agent="ann")],
    memory="diary",
)


def start(client, team, name, trace, tenant="acme", **options):
    inputs = {"name": name, **trace.inputs}
    return client.submit(team, inputs=inputs, run_id=name, tenant=tenant, **options)


def standing(client, tenant="acme"):
    info = client.tenant(tenant)
    return info.running, info.pending
