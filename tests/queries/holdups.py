"""Runs that are held up in each way, and the means to get them there."""

import contextlib

import sqlalchemy as sa

from orchestrator import WaitTimeout, tool, workflow
from orchestrator.store.tables import runs
from tests.support.functions import Trace
from tests.support.waiting import until


def fetch(name: str, ctx) -> str:
    Trace.of(ctx).step(name, ctx)
    return name


@tool(approval=True)
def refund(amount: int) -> int:
    return amount


@workflow
def fetching(ctx, trace: str, names: list[str]):
    return [ctx.call(fetch, name) for name in names]


@workflow
def fanning_out(ctx, trace: str, lists: list[list[str]]):
    ctx.map(fetching, [{"trace": trace, "names": names} for names in lists])


@workflow
def delegating(ctx, trace: str, lists: list[list[str]]):
    ctx.run(fanning_out, inputs={"trace": trace, "lists": lists})


@workflow
def sleeping(ctx):
    ctx.sleep("3d")


@workflow
def listening(ctx, name: str = "paid", timeout: str | None = None):
    ctx.receive(name, timeout=timeout)


@workflow
def refunding(ctx):
    ctx.call(refund, 5)


def started(run, words=""):
    """Have this process execute the run, until it is waiting on something with these words."""
    with contextlib.suppress(WaitTimeout):
        run.wait(0)
    until(lambda: words in (run.result().waiting_on or ""), f"a wait on {words!r}")
    return run


def an_hour_passes(client):
    """Move the runs' last progress back, so that no lease or timer notices."""
    earlier = sa.update(runs).values(progressed_at=runs.c.progressed_at - 3600)
    client._backend.engine.database.write(lambda tx: tx.execute(earlier))
