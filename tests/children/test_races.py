"""Orders that overlap with other changes to a tree."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa

from orchestrator import Client
from orchestrator.engine.run import controls
from orchestrator.engine.run.coordinator import advance
from orchestrator.store import notices, runs
from tests.children.teams import fan_of_fans, items, job
from tests.support.waiting import until

_IS_BLOCKED = sa.text(
    "SELECT count(*) FROM pg_stat_activity "
    "WHERE wait_event_type = 'Lock' AND datname = current_database()"
)


@pytest.mark.filterwarnings("ignore::orchestrator.NoWorkers")
@pytest.mark.parametrize("control", ["pause", "cancel"])
def test_an_order_reaches_a_grandchild_that_is_just_being_started(
    postgres_url, trace, monkeypatch, control
):
    add_child, order_below, reached, stopping = runs.add_child, notices.order_below, [], []

    def add_while_the_root_is_stopped(tx, **columns):
        add_child(tx, **columns)
        if columns["parent_id"] != root.id:
            stopping.append(pool.submit(getattr(root, control)))
            until(lambda: stopping[0].done() or client._backend.query(is_blocked))

    def is_blocked(tx):
        return tx.execute(_IS_BLOCKED).scalar()

    def note_order(*arguments):
        reached.append(order_below(*arguments))
        return reached[-1]

    monkeypatch.setattr(runs, "add_child", add_while_the_root_is_stopped)
    monkeypatch.setattr(notices, "order_below", note_order)
    with Client() as client, ThreadPoolExecutor() as pool:
        inputs = {"team": "asker", "groups": [["a"]], **trace.inputs}
        root = client.submit(fan_of_fans, inputs=inputs)
        root.wait()
        stopping[0].result()
        [child] = root.children()
        [grandchild] = until(child.children)

    assert set(reached[0]) == {child.id, grandchild.id}


@pytest.mark.filterwarnings("ignore::orchestrator.NoWorkers")
def test_a_resume_that_a_child_passes_down_never_follows_a_newer_pause(
    postgres_url, trace, monkeypatch
):
    go_on = controls.go_on

    def pause_the_root_first(locked):
        if locked.row.id == child.id:
            root.pause()
        go_on(locked)

    with Client() as client:
        root = client.submit(
            fan_of_fans, inputs={"team": "asker", "groups": [["a"]], **trace.inputs}
        )
        root.wait()
        [child] = root.children()
        [grandchild] = child.children()
        root.pause()
        client._backend.engine.change(child.id, lambda locked: None)
        root.resume()
        monkeypatch.setattr(controls, "go_on", pause_the_root_first)
        for run in (child, grandchild):
            client._backend.engine.change(run.id, lambda locked: None)  # which takes its orders

        assert client._backend.query(lambda tx: runs.find(tx, grandchild.id)).status == "paused"


@pytest.mark.filterwarnings("ignore::orchestrator.NoWorkers")
def test_a_run_that_fails_between_a_resume_and_a_pause_can_be_resumed(client, trace):
    """A child may get both orders at once, and so may read both before its flow goes on."""
    trace.hold("a")
    trace.break_("a")
    run = client.submit(job, inputs=items("a", trace)[0])
    with ThreadPoolExecutor() as pool:
        halting = pool.submit(run.wait)
        trace.reached("a")
        run.pause()
        trace.release("a")
        halting.result()
    until(lambda: run.steps()[0].status == "failed")

    def resume_and_pause(locked):
        controls.resume(locked)
        controls.pause(locked)
        advance(client._backend.engine, locked)

    client._backend.engine.change(run.id, resume_and_pause)
    assert run.status == "failed"
    trace.mend("a")
    run.resume()

    assert run.wait(30).output == "A"
