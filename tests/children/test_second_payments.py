"""Forks and resumes of trees, where another run or branch has paid meanwhile."""

import asyncio

import pytest

from orchestrator import ConflictError, workflow
from tests.children.teams import do, items, job, pay, payment

pytestmark = pytest.mark.filterwarnings("ignore::orchestrator.NoWorkers")


def one(name, trace):
    return items([name], trace)[0]


@workflow(max_retries=0)
def check_and_pay(ctx, name: str, trace: str):
    return ctx.call(do, name), ctx.call(pay, name)


def test_a_fork_of_a_fork_knows_the_payments_of_a_deleted_source(client, trace):
    run = client.submit(payment, each=items("a", trace))
    run.wait()
    fork = run.fork()
    fork.wait()
    run.delete()

    with pytest.raises(ConflictError, match="could make again"):
        fork.fork(at=1).wait()

    assert trace.order.count("pay a") == 1


def test_a_fork_of_a_child_knows_what_a_fork_of_its_root_has_paid(client, trace):
    trace.break_("a")
    run = client.submit(check_and_pay, each=items("a", trace))
    run.wait()
    trace.mend("a")
    run.fork().wait()

    with pytest.raises(ConflictError, match="could make again"):
        run.children()[0].fork().wait()

    assert trace.order.count("pay a") == 1


def test_a_row_is_resumed_on_approval_if_another_went_on_to_start_children(client, trace):
    trace.break_("b")

    @workflow
    async def parent(ctx, trace):
        async def work(name):
            await ctx.run(job, inputs=one(name, trace))

        async def row(name):
            await work(name)
            await ctx.receive(name)
            await asyncio.gather(work(f"{name}1"), work(f"{name}2"))

        for result in await asyncio.gather(*map(row, "ab"), return_exceptions=True):
            if result:
                raise result

    run = client.submit(parent, inputs=trace.inputs)
    run.wait()
    run.signal("a"), run.signal("b")
    assert run.wait().status == "failed"
    trace.mend("b")
    run.resume()
    [request] = run.wait().requests
    run.approve(request.id)

    assert run.wait().status == "completed"
