"""A guarded tool that a step calls on a thread of its own making."""

import asyncio
import functools
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from orchestrator import RunError, tool
from orchestrator.core import direct_calls
from orchestrator.testing import IsolatedClient
from tests.support.teams import crew_of

paid = []


@tool(once=True)
def pay(cents: int) -> str:
    paid.append(cents)
    return "Paid"


@pytest.fixture
def client():
    paid.clear()
    with IsolatedClient() as client:
        yield client


@pytest.fixture
def pool():
    with ThreadPoolExecutor(1) as pool:
        yield pool


def test_it_is_refused_in_every_step_that_uses_the_pool_and_in_none_else(client, pool, monkeypatch):
    monkeypatch.setattr(direct_calls, "_in_progress", [])  # other tests leave steps that hang

    async def in_the_loops_executor():
        with ThreadPoolExecutor() as own:
            return await asyncio.get_running_loop().run_in_executor(own, pay, 2)

    for policy in (*[lambda: pool.submit(pay, 1).result()] * 2, in_the_loops_executor):
        with pytest.raises(RunError, match=r"write ctx.call\(pay, "):
            client.run(crew_of(policy, max_retries=0))

    assert (pool.submit(pay, 3).result(), paid) == ("Paid", [3])


def test_a_wrapper_may_run_it_on_a_thread(client, pool):
    @functools.wraps(pay)
    def with_a_timeout(cents):
        return pool.submit(pay, cents).result(60)

    result = client.run(crew_of(lambda ctx: ctx.call(with_a_timeout, 1)))

    assert (result.output, paid) == ("Paid", [1])


def test_the_programs_own_threads_may_call_it_while_a_step_is_at_work(client, pool):
    began, go_on = threading.Event(), threading.Event()
    pool.submit(lambda: began.wait(60) and (pay(1), go_on.set()))

    client.run(crew_of(lambda: str(began.set() or go_on.wait(60))))

    assert paid == [1]
