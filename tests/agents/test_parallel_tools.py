"""The calls of one reply, made at the same time."""

import threading

import pytest

from orchestrator import Agent, Crew, tool
from orchestrator.testing import Crashed, IsolatedClient, ScriptedModel, call
from tests.support.scripted import results_shown
from tests.support.waiting import until

pytestmark = pytest.mark.filterwarnings("ignore::orchestrator.NoWorkers")


def desk(function, model, **options):
    return Crew("desk", model=model, agents=[Agent("clerk", tools=[function], **options)])


def test_they_overlap_and_their_results_keep_their_order(client):
    everyone = threading.Barrier(8)

    def quote(n: int, ctx) -> int:
        everyone.wait(60)
        ctx.state.setdefault("asked", []).append(n)
        return 10 // n

    model = ScriptedModel([call("quote", n=n) for n in range(8)], "Done")

    result = client.run(desk(quote, model, parallel_tools=True), "Go")

    assert results_shown(model)[1:] == [str(10 // n) for n in range(1, 8)]
    assert "ZeroDivisionError" in results_shown(model)[0]
    assert sorted(result.state["asked"]) == list(range(8))


def test_they_run_in_order_unless_asked(client):
    threads = set()

    def look(n: int) -> None:
        threads.add(threading.current_thread().name)

    client.run(desk(look, ScriptedModel([call("look", n=1), call("look", n=2)], "Done")), "Go")

    assert threads == {"orchestrator-step"}


def test_their_approvals_open_together(client):
    refund = tool(lambda order: f"refunded {order}", name="refund", approval=True)
    model = ScriptedModel([call("refund", order="A"), call("refund", order="B")], "Done")
    run = client.submit(desk(refund, model, parallel_tools=True), "Go")
    asked = {request.arguments["order"]: request.id for request in run.wait().requests}

    run.approve(asked["B"])
    assert [request.id for request in run.wait().requests] == [asked["A"]]
    run.reject(asked["A"], by="kim")

    assert run.wait().output == "Done"
    assert results_shown(model) == ["Error: kim rejected this call.", "refunded B"]


def test_the_same_once_call_twice_in_one_reply_needs_approval(client):
    paid = []
    pay = tool(lambda to: paid.append(to), name="pay", once=True)
    model = ScriptedModel([call("pay", to="ann")] * 2, "Done")
    run = client.submit(desk(pay, model, parallel_tools=True), "Go")

    [request] = run.wait().requests
    run.reject(request.id)

    assert (run.wait().output, paid) == ("Done", ["ann"])


def test_a_crash_repeats_only_those_that_had_not_finished():
    made = []

    def fetch(n: int) -> int:
        if n == 0:
            until(lambda: len([*run.events(types="tool:called")]) >= 2)
        made.append(n)
        return n

    model = ScriptedModel([call("fetch", n=n) for n in range(3)], "Done")
    with IsolatedClient() as client:
        client.crash("after", "tool", nth=3)
        run = client.submit(desk(fetch, model, parallel_tools=True), "Go")
        with pytest.raises(Crashed):
            run.wait()

        assert (run.wait().output, sorted(made)) == ("Done", [0, 0, 1, 2])
    assert results_shown(model) == ["0", "1", "2"]
