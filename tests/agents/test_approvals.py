"""What an approval shows, and what it stands for."""

import functools
from dataclasses import dataclass

import pytest
from pydantic import BaseModel, Field

from orchestrator import Agent, Crew, Deadline, Task, tool
from orchestrator.core import values
from orchestrator.testing import ScriptedModel, call
from tests.support.teams import chat_of, crew_of, model_crew

pytestmark = [
    pytest.mark.isolated_client,
    pytest.mark.filterwarnings("ignore::orchestrator.DefinitionChanged"),
]


@pytest.fixture
def paid():
    return []


@pytest.fixture
def pay(paid):
    def pay(to: str, cents: int) -> str:
        paid.append((to, cents))
        return "Paid"

    return pay


def test_an_approval_from_before_the_same_call_was_made_does_not_repeat_it(client, pay, paid):
    pay = tool(pay, once=True, approval=True, deadline=Deadline(60, "approve"))
    source = client.submit(crew_of(lambda ctx: ctx.call(pay, "kim", 5)))
    source.wait()
    fork = source.fork()
    fork.wait()

    client.advance(60)
    source.wait()
    [again] = fork.wait().requests
    assert ("made already" in again.prompt, again.deadline, len(paid)) == (True, None, 1)
    fork.approve(again.id)

    assert (fork.wait().status, len(paid)) == ("completed", 2)


def test_what_a_partial_gives_is_checked_shown_and_bound(client, pay, paid):
    pay = tool(pay, approval=lambda arguments: arguments.get("to") == "kim")
    model = ScriptedModel(call("pay", cents=5), "Done")

    def deploy(to):
        return client.submit(model_crew(functools.partial(pay, to), model=model), run_id="r")

    [first] = deploy("kim").wait().requests
    run = deploy("bob")
    run.approve(first.id)
    [second] = run.wait().requests

    assert [first.arguments, second.arguments] == [{"to": to, "cents": 5} for to in ("kim", "bob")]
    run.approve(second.id)
    assert (run.wait().output, paid) == ("Done", [("bob", 5)])


def test_a_store_that_a_partial_gives_is_not_shown_and_hides_no_repeat(client):
    def enter(ledger, cents: int):
        ledger.append(cents)

    book = ["another customer's"]
    enter = functools.partial(tool(enter, once=True), book)
    model = ScriptedModel(call("enter", cents=5), call("enter", cents=5))

    [by_model] = client.run(model_crew(enter, model=model)).requests
    [by_policy] = client.run(chat_of(lambda ctx: ctx.call(enter, 6) or "Done"), "Go").requests

    assert (by_model.arguments, by_policy.tool, book[1:]) == ({"cents": 5}, "enter", [5, 6])


def test_a_key_that_a_partial_gives_is_masked(client, pay, paid, monkeypatch):
    monkeypatch.setenv("BANK_KEY", "a-long-secret")
    pay = functools.partial(tool(pay, approval=True), to="a-long-secret")

    run = client.submit(crew_of(lambda ctx: ctx.call(pay, cents=5)))
    [request] = run.wait().requests
    run.approve(request.id)

    assert request.arguments == {"to": "***", "cents": 5}
    assert (run.wait().output, paid) == ("Paid", [("a-long-secret", 5)])


def test_a_partial_neither_hides_a_repeat_nor_makes_one_up(client, pay, paid):
    pay = tool(pay, once=True)
    calls = [
        lambda ctx: ctx.call(functools.partial(pay, "kim", 5)),
        lambda ctx: ctx.call(functools.partial(pay, "kim", cents=6)),
        lambda ctx: ctx.call(pay, "kim", 5),
    ]

    result = client.run(chat_of(lambda messages, ctx: calls[len(messages) - 1](ctx)), "Pay")

    assert (paid, "made already" in result.requests[0].prompt) == ([("kim", 5), ("kim", 6)], True)


def test_a_tool_never_gets_a_copy_of_its_default(client):
    book = []

    @tool(approval=True)
    def enter(cents, ledger=book):
        ledger.append(cents)
        return "Done"

    run = client.submit(crew_of(lambda ctx: ctx.call(enter, 5)))
    [first] = run.wait().requests
    book.append(4)
    run.approve(first.id)
    run.approve(run.wait().requests[0].id)

    assert (run.wait().output, book) == ("Done", [4, 5])


def test_members_of_a_consensus_make_one_once_call_between_them(client, pay, paid):
    pay = tool(pay, once=True)
    agents = [
        Agent(name, policy=lambda ctx: ctx.call(pay, f"Kim, says {ctx.agent.name}", 5))
        for name in "abc"
    ]

    result = client.run(Crew("c", process="consensus", agents=agents, tasks=[Task("t", "Pay")]))

    assert (len(paid), len(result.requests)) == (1, 2)


@dataclass
class Line:
    sizes: frozenset[int]


class Order(BaseModel):
    tags: set[str] = Field(alias="labels")
    lines: list[Line]


def test_sets_are_shown_in_the_same_order_by_every_process():
    order = Order(labels=set("qwertyuiop"), lines=[Line(frozenset({16, 8, 1}))])

    shown = values.shown([order, {10, 9}])

    assert shown[0]["labels"] == sorted("qwertyuiop")
    assert (shown[0]["lines"], shown[1]) == ([{"sizes": [1, 8, 16]}], [9, 10])


def test_keys_with_the_same_text_are_both_shown():
    assert values.shown({1: "a", "1": "b"}) == {"1": "a", "'1'": "b"}
