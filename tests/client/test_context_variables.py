"""The functions of an embedded run see the context variables of whoever started it."""

import asyncio
from contextvars import ContextVar, copy_context

import pytest

from orchestrator import workflow

account = ContextVar("account", default="nobody")


def whose() -> str:
    return account.get()


@workflow
def child() -> str:
    return account.get()


@workflow
async def parent(ctx) -> list[str]:
    return [account.get(), await ctx.call(whose), (await ctx.run(child)).output]


@workflow
def meddler() -> None:
    account.set("changed")


def test_runs_at_work_together_each_see_their_own(client):
    async def run_as(name):
        account.set(name)
        return (await client.run_async(parent)).output

    async def both():
        return await asyncio.gather(run_as("north"), run_as("south"))

    assert asyncio.run(both()) == [["north"] * 3, ["south"] * 3]


@pytest.mark.filterwarnings("ignore::orchestrator.NoWorkers")
def test_they_are_those_of_the_submit_and_not_of_the_wait(client):
    def submit():
        account.set("north")
        return client.submit(child)

    assert copy_context().run(submit).wait().output == "north"


def test_what_a_step_sets_reaches_no_caller_and_no_other_run(client):
    client.run(meddler)

    assert (account.get(), client.run(child).output) == ("nobody", "nobody")
