"""A run and its forks make a `once` call once between them, unless a person says otherwise."""

import pytest

from orchestrator import Client, tool
from tests.support.teams import crew_of

pytestmark = pytest.mark.filterwarnings("ignore::orchestrator.NoWorkers")

paid = []


@tool(once=True)
def pay(cents: int) -> str:
    paid.append(cents)
    return "paid"


def pay_once(ctx):
    return ctx.call(pay, cents=5)


def pay_twice(ctx):
    return ctx.call(pay, cents=5) + ctx.call(pay, cents=5)


@pytest.fixture
def client(database_url):
    paid.clear()
    with Client() as client:
        yield client


@pytest.mark.parametrize("first", range(4))
def test_the_first_of_a_family_pays_and_the_others_ask(client, first):
    source = client.submit(crew_of(pay_once))
    child = source.fork()
    family = [source, child, source.fork(), child.fork()]

    assert family.pop(first).wait().status == "completed"

    requests = [run.wait().requests[0] for run in family]
    assert paid == [5]
    assert all("made already" in request.prompt for request in requests)
    family[0].approve(requests[0].id)
    assert (family[0].wait().status, paid) == ("completed", [5, 5])


def test_members_that_run_side_by_side_pay_once(client, background):
    source = client.submit(crew_of(pay_once))

    waits = [background(run.wait) for run in [source, *(source.fork() for _ in range(5))]]

    assert sorted(wait.result(60).status for wait in waits) == ["completed", *["waiting"] * 5]
    assert paid == [5]


def test_a_fork_that_may_repeat_effects_is_on_its_own(client):
    source = client.submit(crew_of(pay_once))
    fork = source.fork(repeat_effects=True)

    assert [run.wait().status for run in (source, fork)] == ["completed", "completed"]
    assert paid == [5, 5]


def test_a_forked_run_may_still_make_a_call_twice_on_purpose(client):
    source = client.submit(crew_of(pay_twice))
    source.fork()

    assert (source.wait().output, paid) == ("paidpaid", [5, 5])
