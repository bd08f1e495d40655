"""State that a call reaches in other ways than through its own `ctx`, or has only read."""

import functools
import threading

import pytest

from orchestrator import Agent, Client, tool
from orchestrator.core import edits
from orchestrator.core.state_view import StateView
from tests.engine.step.test_state import side_by_side
from tests.support.teams import crew_of

pytestmark = [
    pytest.mark.isolated_client,
    pytest.mark.filterwarnings("ignore::orchestrator.NoWorkers"),
]

wait = tool(lambda: "ok", name="wait", approval=True)


def add(cart):
    cart.append("tea")


def add_to_state(state):
    state["cart"].append("tea")


def by_a_held_list(ctx):
    cart = ctx.state["cart"]
    ctx.call(lambda: add(cart))


def by_the_held_state(ctx):
    state = ctx.state
    ctx.call(lambda: add_to_state(state))


def by_the_state_as_an_argument(ctx):
    ctx.call(add_to_state, ctx.state)


def by_a_partial(ctx):
    ctx.call(functools.partial(add, ctx.state["cart"]))


def by_an_object(ctx):
    class Cart:
        items = ctx.state["cart"]

        def add(self):
            add(self.items)

    ctx.call(Cart().add)


def by_a_thread(ctx):
    def on_a_thread():
        thread = threading.Thread(target=lambda: add_to_state(ctx.state))
        thread.start()
        thread.join()

    ctx.call(on_a_thread)


def by_an_argument_that_is_also_held(ctx):
    cart = ctx.state["cart"]
    ctx.call(lambda given: add(given if given is cart else []), cart)


def by_a_call_that_fails(ctx):
    def add_and_fail(cart):
        add(cart)
        raise ValueError

    with pytest.raises(Exception, match="ValueError"):
        ctx.call(add_and_fail, ctx.state["cart"])


def by_an_agent(ctx):
    cart = ctx.state["cart"]
    ctx.ask(Agent("helper", policy=lambda: add(cart) or "Added"), "Add tea")


@pytest.mark.parametrize("change", [f for name, f in dict(globals()).items() if name[:3] == "by_"])
def test_a_change_is_there_once_whether_or_not_the_call_is_replayed(client, change):
    seen = []

    def policy(ctx):
        change(ctx)
        seen.append(list(ctx.state["cart"]))
        return ctx.call(wait)

    run = client.submit(crew_of(policy), state={"cart": ["jam"]})
    run.approve(run.wait().requests[0].id)

    assert (run.wait().state, seen) == ({"cart": ["jam", "tea"]}, [["jam", "tea"]] * 2)


def test_changes_through_an_argument_and_through_ctx_are_both_kept(client):
    def add_two(cart, ctx):
        cart.append("jam")
        ctx.state["cart"].append("tea")

    team = crew_of(lambda ctx: ctx.call(add_two, ctx.state["cart"]) or ctx.call(wait))
    run = client.submit(team, state={"cart": []})
    run.approve(run.wait().requests[0].id)

    assert run.wait().state == {"cart": ["jam", "tea"]}


def stock(ctx):
    return ctx.state.get("count", 0)


@pytest.mark.parametrize("read", [stock, lambda ctx: ctx.call(stock)], ids=["call", "inner call"])
def test_a_change_that_rests_on_what_a_call_read_is_not_lost_in_silence(database_url, read):
    def work(ctx):
        ctx.state["count"] = ctx.call(read) + 1

    with Client() as client:
        run = client.submit(side_by_side(a=work, b=work))
        assert run.wait().error.code == "STATE_CONFLICT"
        run.resume()

        assert (run.wait().status, run.result().state) == ("completed", {"count": 1})
        [dropped] = run.events(types="state:dropped")
        assert dropped.data.describe().endswith("set count 1")


def test_a_change_that_is_worked_out_anew_needs_no_pause(client):
    def work(ctx):
        ctx.call(stock)
        ctx.state["count"] += 1

    assert client.run(side_by_side(a=work, b=work), state={"count": 0}).state == {"count": 2}


def test_an_append_is_found_without_comparing_the_items(monkeypatch):
    monkeypatch.delattr(edits, "between")
    view = StateView({"rows": [{"id": number} for number in range(300)]})

    view["rows"] += [{"id": "new"}]

    assert [(edit.op, edit.value) for edit in view.changes()[0]] == [("append", [{"id": "new"}])]
