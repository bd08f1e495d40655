"""The shared state: merging, clashes, limits and cost."""

import asyncio
import copy
import json
import sqlite3
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel

from orchestrator import Agent, Client, Crew, RunError, Task, UsageError, tool
from orchestrator.core import edits, jsontext
from orchestrator.core.state import State, StateChanged
from orchestrator.core.state_view import StateView, clashes
from orchestrator.testing import Crashed
from tests.support.teams import chat_of, crew_of

pytestmark = [
    pytest.mark.isolated_client,
    pytest.mark.filterwarnings("ignore::orchestrator.NoWorkers"),
]


def side_by_side(**work):
    """A crew whose tasks have all made their changes before any of them ends."""
    together, began = threading.Barrier(len(work)), set()

    def do(task, agent, ctx):
        work[task.name](ctx)
        if task.name not in began:
            began.add(task.name)
            together.wait(60)
        return "ok"

    tasks = [Task(name, "Work", agent=name, async_execution=True) for name in work]
    return Crew("c", executor=do, agents=[Agent(name) for name in work], tasks=tasks)


def count(ctx):
    ctx.state["count"] += 1


def note(ctx):
    ctx.state.setdefault("notes", {}).setdefault(ctx.task.name, 1)
    ctx.state.setdefault("seen", []).append(ctx.task.name)
    ctx.state["shop"]["log"].append(ctx.task.name)
    ctx.state["shop"]["rows"]["ab".index(ctx.task.name)]["done"] = True


def types_of(run):
    return [event.type for event in run.events() if event.type.startswith("state:")]


@pytest.mark.parametrize("change", [note, lambda ctx: ctx.call(note)], ids=["step", "call"])
def test_different_paths_and_appends_merge(database_url, change):
    start = {"shop": {"log": [], "rows": [{"id": 1}, {"id": 2}]}}

    with Client() as client:
        run = client.submit(side_by_side(a=change, b=change), state=start)
        state = run.wait().state

        assert types_of(run) == ["state:changed"] * 2
    assert (sorted(state["seen"]), sorted(state["shop"]["log"])) == (["a", "b"], ["a", "b"])
    assert state["notes"] == {"a": 1, "b": 1}
    assert state["shop"]["rows"] == [{"id": 1, "done": True}, {"id": 2, "done": True}]


def test_after_a_clash_the_step_runs_again_and_its_calls_do_not(database_url):
    made = []

    def work(ctx):
        ctx.call(tool(lambda ctx: made.append(ctx.state["log"].append(1)), name="log"))
        count(ctx)

    with Client() as client:
        run = client.submit(side_by_side(a=work, b=work, c=work), state={"count": 0, "log": []})

        assert (run.wait().state, len(made)) == ({"count": 3, "log": [1, 1, 1]}, 3)
        assert "state:clashed" in types_of(run)


def test_a_change_to_an_item_does_not_land_on_the_one_that_took_its_place(client):
    def finish_second(ctx):
        next(row for row in ctx.state["rows"] if row["id"] == 2)["is_new"] = False

    rows = [{"id": number, "is_new": True} for number in (1, 2, 3)]
    team = side_by_side(a=lambda ctx: ctx.state["rows"].pop(0), b=finish_second)

    assert client.run(team, state={"rows": rows}).state["rows"] == [
        {"id": 2, "is_new": False},
        {"id": 3, "is_new": True},
    ]


def test_a_task_that_starts_late_works_on_the_newest_state(client, monkeypatch):
    monkeypatch.setattr("orchestrator.client.embedded.THREADS", 1)
    tasks = [Task(name, "Work", agent=name, async_execution=True) for name in "abc"]
    agents = [Agent(name, policy=lambda ctx: ctx.call(count) or "ok") for name in "abc"]

    result = client.run(Crew("c", agents=agents, tasks=tasks), state={"count": 0})

    assert result.state == {"count": 3}


@pytest.mark.parametrize(("set_by_hand", "kept"), [(None, 1), (2, 2)])
def test_a_finished_calls_clash_pauses_and_resume_logs_what_it_drops(client, set_by_hand, kept):
    def work(ctx):
        ctx.call(count)
        ctx.state[ctx.task.name] = "done"

    run = client.submit(side_by_side(a=work, b=work), state={"count": 0})
    error = run.wait().error
    assert (run.status, error.code) == ("paused", "STATE_CONFLICT")
    assert "ctx.state['count']" in error.message

    if set_by_hand:
        run.update_state(count=set_by_hand)
    run.resume()

    assert run.wait().state == {"count": kept, "a": "done", "b": "done"}
    [dropped] = run.events(types="state:dropped")
    assert dropped.data.describe().endswith("set count 1")


def test_a_step_that_fresh_state_leads_to_other_calls_gives_way(client):
    shipped = []

    def ship_next(ctx):
        ctx.call(tool(lambda number: shipped.append(number), name="ship"), ctx.state["count"])
        count(ctx)

    run = client.submit(side_by_side(a=ship_next, b=ship_next), state={"count": 0})
    assert run.wait().error.code == "STATE_CONFLICT"
    run.resume()

    assert (run.wait().status, run.result().state, shipped) == ("completed", {"count": 1}, [0, 0])


def test_an_operators_update_wins(client):
    def policy(ctx):
        ctx.call(count)
        ctx.state["cart"].append("tea")
        ctx.state["own"] = 1
        return ctx.call(tool(lambda: "ok", name="wait", approval=True))

    run = client.submit(crew_of(policy), state={"count": 0, "cart": []})
    [request] = run.wait().requests

    run.update_state(count=50, cart=["jam"])
    run.approve(request.id)

    assert run.wait().state == {"count": 50, "cart": ["jam"], "own": 1}
    assert types_of(run) == ["state:changed", "state:dropped", "state:changed"]


def test_calls_of_one_step_merge_and_clash_as_steps_do(client):
    together = threading.Barrier(2)

    def add(item, ctx):
        ctx.state["items"].append(item)
        ctx.state["count"] += ctx.inputs["by"]
        together.wait(60)

    async def policy(ctx):
        await asyncio.gather(ctx.call(add, 1), ctx.call(add, 2), return_exceptions=True)
        return "ok"

    start = {"items": [], "count": 0}
    merged = client.run(crew_of(policy), inputs={"by": 0}, state=start)
    run = client.submit(crew_of(policy), inputs={"by": 1}, state=start)
    assert (sorted(merged.state["items"]), run.wait().error.code) == ([1, 2], "STATE_CONFLICT")
    run.resume()

    assert (sorted(run.wait().state["items"]), run.result().state["count"]) == ([1, 2], 1)
    assert "state:dropped" in types_of(run)


def test_calls_that_are_replayed_in_another_order_lose_nothing(client):
    async def policy(ctx):
        async def branch(name, other):
            await ctx.call(tool(lambda: None, name="begin"))
            await turns[name].wait()
            counting = ctx.call(count)
            if not is_replay:
                await counting
            turns[other].set()
            await counting

        is_replay, turns = ctx.attempt == 2, {"a": asyncio.Event(), "b": asyncio.Event()}
        turns["b" if is_replay else "a"].set()
        await asyncio.gather(branch("a", "b"), branch("b", "a"))
        assert is_replay
        return "ok"

    crew = crew_of(policy, step_timeout=4)  # an Event may be waited for half of that

    assert client.run(crew, state={"count": 0}).state == {"count": 2}


def test_changes_through_a_closure_or_an_argument_survive_a_crash(client):
    def finish(row):
        row["done"] = True

    def policy(ctx):
        def closed_over():
            ctx.state["count"] += 1

        ctx.call(closed_over)
        ctx.call(finish, ctx.state["rows"][0])
        return "ok"

    client.crash("after", "step")
    run = client.submit(crew_of(policy), state={"count": 0, "rows": [{}]})
    with pytest.raises(Crashed):
        run.wait()

    assert run.wait().state == {"count": 1, "rows": [{"done": True}]}


@pytest.mark.parametrize(("closed_over", "status"), [("items", "paused"), ("other", "completed")])
def test_an_async_callers_closure_never_loses_a_change_unseen(client, closed_over, status):
    async def policy(ctx):
        held = {"items": ctx.state["items"], "other": []}[closed_over]
        await ctx.call(tool(lambda: held.append(1), name="add"))
        return "ok"

    client.crash("after", "step")
    run = client.submit(crew_of(policy), state={"items": []})
    with pytest.raises(Crashed):
        run.wait()

    assert run.wait().status == status
    assert client.run(crew_of(policy), state={"items": []}).state["items"] == (
        [1] if closed_over == "items" else []
    )


def test_a_call_that_replaces_a_value_leaves_the_old_one_to_its_caller(client):
    def reset(ctx):
        ctx.state["batch"] = ctx.state["batch"][:0]

    def policy(ctx):
        batch = ctx.state["batch"]
        ctx.call(reset)
        return batch

    result = client.run(crew_of(policy), state={"batch": [1, 2]})

    assert (result.output, result.state) == ([1, 2], {"batch": []})


def test_a_call_neither_reads_nor_stores_more_than_it_changes(tmp_path, monkeypatch):
    sizes, packed = [], edits.packed
    monkeypatch.setattr(
        edits, "packed", lambda data: sizes.append(len(packed(data))) or packed(data)
    )
    add = tool(lambda ctx: ctx.state["log"].append("y" * 1000), name="add")
    team = chat_of(lambda ctx: ctx.call(add) or "ok", messages=31, max_rounds=30)

    with Client(database_url=f"sqlite:///{tmp_path}/runs.db") as client:
        result = client.run(team, "Go", state={"log": [], "untouched": "x" * 1_000_000})

    stored = "".join(sqlite3.connect(tmp_path / "runs.db").iterdump())
    assert (len(result.state["log"]), stored.count("y" * 1000)) == (30, 60)
    assert max(sizes) < 100_000


def test_the_limit_holds_for_the_whole_state(client, monkeypatch):
    monkeypatch.setattr(jsontext, "MAX_BYTES", 10_000)

    def grow(ctx):
        ctx.state[f"part{ctx.round}"] = "x" * 4000
        return "ok"

    def swap(ctx):
        ctx.state["only"] = str(ctx.round) * 8000
        return "ok"

    for policy in (grow, lambda ctx: ctx.call(grow)):
        with pytest.raises(RunError) as raised:
            client.run(chat_of(policy, messages=9), "Go")
        assert (raised.value.code, len(raised.value.result.state)) == ("TOO_LARGE", 2)
    assert client.run(chat_of(swap, messages=5), "Go").status == "completed"
    with pytest.raises(UsageError, match="over its limit"):
        client.submit(chat_of(swap), "Go", state={"a": "x" * 6000}).update_state(b="x" * 6000)


def test_a_once_call_whose_state_is_refused_is_not_made_again(client):
    paid = []

    @tool(once=True)
    def pay(ctx) -> str:
        paid.append(1)
        ctx.state["receipt"] = object()
        return "R-7"

    run = client.submit(crew_of(lambda ctx: ctx.call(pay)))
    [request] = run.wait().requests
    run.resolve(request.id, result="R-7")

    assert "it returned R-7, but ctx.state['receipt']" in request.prompt
    assert (run.wait().output, paid) == ("R-7", [1])


class Holder(BaseModel):
    rows: dict


@pytest.mark.parametrize(
    "read",
    [
        lambda view: view.get("rows"),
        lambda view: view.setdefault("rows"),
        lambda view: dict(view)["rows"],
        lambda view: {**view}["rows"],
        lambda view: (view | {})["rows"],
        lambda view: ({} | view)["rows"],
        lambda view: view.copy()["rows"],
        lambda view: copy.copy(view)["rows"],
        lambda view: next(iter(view.values())),
        lambda view: next(iter(view.items()))[1],
        lambda view: view.pop("rows"),
        lambda view: view.popitem()[1],
        lambda view: Holder.model_validate(view).rows,
    ],
)
def test_no_way_of_reading_a_view_reaches_what_is_stored(read):
    stored = {"rows": {"a": [1]}}
    view = StateView(stored)

    read(view)["a"].append(2)

    assert (stored, view.changes()[0] != []) == ({"rows": {"a": [1]}}, True)


KEYS = st.sampled_from("abc")
DATA = st.recursive(
    st.sampled_from([None, True, 0, 1, 1.0, "", "a"]),
    lambda inner: st.lists(inner, max_size=5) | st.dictionaries(KEYS, inner),
    max_leaves=12,
)


@given(st.dictionaries(KEYS, DATA), st.dictionaries(KEYS, DATA))
def test_the_stored_changes_make_exactly_the_new_state(old, new):
    before, view = json.dumps(old), StateView(old)
    for key in old.keys() - new.keys():
        del view[key]
    for key, value in new.items():
        view[key] = edits.update_in_place(view.get(key), copy.deepcopy(value))

    changes, _ = view.changes()
    stored = StateChanged.model_validate_json(StateChanged.of(changes).encode())
    after = State(old, 0).after(stored.as_edits()).data

    assert {key: json.dumps(after[key]) for key in after} == {k: json.dumps(new[k]) for k in new}
    assert (json.dumps(old), clashes(changes, old)) == (before, [])
