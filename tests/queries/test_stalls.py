"""Which runs are stalled."""

import pytest
import sqlalchemy as sa

from orchestrator import UsageError
from orchestrator.cli.commands import controls
from orchestrator.store import stalls, upkeep
from orchestrator.testing import ScriptedModel, error
from tests.queries import holdups
from tests.queries.holdups import an_hour_passes, started
from tests.support import functions
from tests.support.teams import chat_of, crew_of, model_crew
from tests.support.waiting import until

pytestmark = pytest.mark.filterwarnings("ignore::orchestrator.NoWorkers")

ECHO = crew_of(functions.echo)


def stalled(client, **filters):
    return {run.id for run in client.list(stalled="30m", **filters)}


def test_only_runs_that_should_be_going_on_are_stalled(database_url, client, capsys):
    client.set_tenant("full", max_running=0)
    client.run(ECHO, run_id="done")
    started(client.submit(holdups.sleeping), "a sleep")
    started(client.submit(holdups.listening), "the signal").wait()
    started(client.submit(holdups.refunding), "a person").wait()
    at_gate = started(client.submit(ECHO, tenant="full"), "a place")
    until(lambda: client._backend.row(at_gate.id).gate == "waiting")
    until(lambda: any(client._backend.row(run.id).is_asleep for run in client.list()))
    client.submit(ECHO, start_at="1d")
    (paused := client.submit(ECHO)).pause()
    client.submit(ECHO, run_id="unserved", queue="gpu")
    for name in ("first", "second"):
        client.submit(chat_of(functions.echo), "Hello", conversation="c", run_id=name)
    assert stalled(client) == set()

    an_hour_passes(client)

    assert stalled(client) == {"unserved", "first"}
    assert client._backend.query(stalls.longest) >= 3600
    paused.resume()
    controls.cancel(stalled="30m")
    assert capsys.readouterr().out.split() == ["unserved", "first"]
    assert stalled(client) == set()  # the clocks of the resumed run and the second have just begun


@pytest.mark.isolated_client
def test_a_run_is_stalled_from_when_it_should_have_gone_on(client):
    later = client.submit(ECHO, start_at="1d")
    timed = client.submit(holdups.listening, inputs={"timeout": "1d"})
    assert timed.wait().status == "waiting"
    client._backend._embedded.close()  # so that nothing wakes it

    client.advance("1d")
    assert stalled(client) == set()
    client.advance("31m")

    assert stalled(client) == {later.id, timed.id}


def test_a_hung_tool_is_stalled_until_a_call_ends(client, trace):
    trace.hold("a"), trace.hold("b")
    run = started(client.submit(holdups.fetching, inputs=trace.inputs | {"names": ["a", "b"]}))
    trace.reached("a")

    an_hour_passes(client)
    run.signal("unrelated")
    assert stalled(client) == {run.id}
    trace.release("a")
    trace.reached("b")
    assert stalled(client) == set()

    trace.release("b")
    run.wait()
    assert client._backend.query(stalls.longest) == 0


@pytest.mark.isolated_client
def test_the_retries_of_an_outage_are_no_progress(client):
    model = ScriptedModel(*[error(503, retry_after=1000)] * 3, "Done")
    run = started(client.submit(model_crew(model=model)), "next try")

    for tries in (2, 3):
        client.advance(1001)
        until(lambda tries=tries: len(list(run.events(types="model:unavailable"))) == tries)

    assert stalled(client) == {run.id}
    client.advance(1001)
    assert run.wait().output == "Done"


def test_a_tree_is_stalled_by_a_hung_child_and_not_by_waiting(database_url, client, trace):
    for name in ("a1", "a2", "b1", "b2"):
        trace.hold(name)
    lists = [["a1", "a2"], ["b1", "b2"]]
    root = started(client.submit(holdups.delegating, inputs=trace.inputs | {"lists": lists}))
    trace.reached("a1"), trace.reached("b1")
    [middle] = root.children()
    first, second = middle.children()
    until(
        lambda: [step.status for run in (root, middle) for step in run.steps()] == ["sleeping"] * 2
    )

    an_hour_passes(client)
    trace.release("a1")
    trace.reached("a2")

    assert stalled(client) == {root.id}
    assert stalled(client, children=True) == {root.id, middle.id, second.id}
    assert root.result().waiting_on.startswith(
        f"its child {middle.id}, which waits on its child {second.id} (one of 2), "
        "which waits on the tool fetch, for "
    )
    trace.release("b1")
    trace.reached("b2")
    assert stalled(client, children=True) == set()
    trace.release("a2"), trace.release("b2")
    assert root.wait().status == first.status == "completed"


def test_a_child_in_the_backlog_shares_its_trees_progress_if_its_queue_is_served(client, trace):
    trace.hold("a"), trace.hold("b")
    inputs = trace.inputs | {"lists": [["a"], ["b"]]}
    root = started(client.submit(holdups.fanning_out, inputs=inputs))
    trace.reached("a"), trace.reached("b")
    first, second = root.children()
    engine = client._backend.engine
    client._backend._embedded.close()
    until(lambda: [run.steps()[0].status for run in (first, second)] == ["ready"] * 2)
    engine.database.write(lambda tx: upkeep.announce(tx, "w", tx.now + 3600, ["x", "default"], 1))

    an_hour_passes(client)
    assert root.id in stalled(client)
    engine.change(first.id, lambda run: run.note_progress())
    assert stalled(client, children=True) == set()
    engine.database.write(lambda tx: upkeep.retire(tx, "w"))
    assert stalled(client, children=True) == {root.id, second.id}
    trace.release("a"), trace.release("b")


def test_the_search_reads_runs_only_through_indexes(client):
    def plan(tx):
        query = stalls.ids(tx.now, 60).compile(
            tx.connection, compile_kwargs={"literal_binds": True}
        )
        return [row.detail for row in tx.execute(sa.text(f"EXPLAIN QUERY PLAN {query}"))]

    client.submit(ECHO)

    reads = [line for line in client._backend.query(plan) if " orchestrator_runs" in line]

    assert [line for line in reads if not line.startswith("SEARCH") or "by_status" in line] == []
    assert any("orchestrator_runs_awake" in line for line in reads)


def test_a_bad_duration_is_refused(client):
    with pytest.raises(UsageError, match="stalled: "):
        client.list(stalled="ages")
