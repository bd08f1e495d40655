"""A draft lands whole or not at all, and only on the run as this process left it."""

import time

import pytest

from orchestrator import Client
from orchestrator.core.state import StateChanged
from orchestrator.engine.run.coordinator import coordinate
from orchestrator.engine.run.dispatch import RecordOnly, Wakeup
from orchestrator.engine.run.engine import Engine
from orchestrator.engine.worker.worker import Worker
from orchestrator.store import schema, steps
from orchestrator.store.database import Database
from orchestrator.store.tables import events
from tests.support import functions
from tests.support.teams import chat_of

pytestmark = pytest.mark.filterwarnings("ignore::orchestrator.NoWorkers")

AWKWARD = "nul \x00, surrogate \ud800, quotes '\" \\ %s"


@pytest.fixture
def run(database_url):
    with Client() as client:
        yield client.submit(chat_of(functions.echo), "Go")


@pytest.fixture
def engine(database_url, run):
    """It has made the run's first step, and remembers that."""
    engine = Engine(Database(database_url, idle_timeout=120), RecordOnly())
    coordinate(engine, run.id)
    yield engine
    engine.database.close()


def touch(locked):
    steps.update(locked.tx, locked.step(1), attempt=7)
    return locked.append(StateChanged(values={"note": AWKWARD})).id


def traces_of_touch(run):
    return run.result().state, run.steps()[0].attempt


def test_a_draft_lands(engine, run):
    assert engine.draft(run.id, touch) == (list(run.events())[-1].id,)
    assert traces_of_touch(run) == ({"note": AWKWARD}, 7)


def test_a_draft_is_refused_whole_once_another_process_has_changed_the_run(engine, run):
    run._backend.engine.change(run.id, lambda locked: None)

    assert engine.draft(run.id, touch) is None
    assert traces_of_touch(run) == ({}, 1)


def test_a_draft_that_needs_to_read_writes_nothing(engine, run):
    assert engine.draft(run.id, lambda locked: (touch(locked), locked.cancel_work())) is None
    assert traces_of_touch(run) == ({}, 1)


@pytest.mark.parametrize("database_url", ["postgres"], indirect=True)
def test_a_draft_that_is_ahead_of_the_servers_clock_is_refused_once(engine, run):
    engine.database._clock_offset += 3600

    assert engine.draft(run.id, touch) is None
    assert engine.draft(run.id, touch) is not None
    assert list(run.events())[-1].time.timestamp() <= time.time()


@pytest.mark.parametrize("database_url", ["postgres"], indirect=True)
def test_a_draft_that_is_held_up_too_long_is_refused(engine, run):
    engine.database.idle_timeout = 0

    assert engine.draft(run.id, touch) is None
    assert traces_of_touch(run) == ({}, 1)


def test_a_remembered_log_is_dropped_once_the_database_has_gone_back(engine, run):
    def note(text):
        return lambda locked: locked.append(StateChanged(values={"note": text}))

    def last_note(locked):
        return engine.cache.logs.whole(locked, locked.found_events)[-1].data.values["note"]

    def fail_over(locked):
        locked.tx.execute(events.delete().where(events.c.number == locked.row.last_event))
        locked.row.last_event -= 1

    engine.change(run.id, note("lost"))
    assert engine.change(run.id, last_note) == "lost"
    run._backend.engine.change(run.id, fail_over)
    run._backend.engine.change(run.id, note("kept"))

    assert engine.change(run.id, last_note) == "kept"


def test_a_draft_lands_after_catching_up_unless_the_run_changes_again(engine, run):
    def change_elsewhere():
        run._backend.engine.change(run.id, lambda locked: None)

    engine.database.schema = schema.HEAD
    change_elsewhere()
    assert engine.catch_up(run.id, 1)
    change_elsewhere()
    assert engine.draft(run.id, touch) is None

    assert engine.catch_up(run.id, 1)
    assert engine.draft(run.id, touch) is not None
    assert traces_of_touch(run) == ({"note": AWKWARD}, 7)


@pytest.mark.parametrize("database_url", ["postgres"], indirect=True)
def test_a_process_of_another_schema_does_not_catch_up(engine, run):
    engine.database.schema = "0001"

    assert not engine.catch_up(run.id, 1)


def test_a_step_of_a_newer_release_is_left_ready(engine, run):
    run._backend.engine.change(
        run.id, lambda locked: steps.update(locked.tx, locked.step(1), type="chat:newer")
    )

    Worker(engine, lease=10, resolver=None).handle(Wakeup(run.id, 1, 0))

    assert engine.change(run.id, lambda locked: locked.step(1).status) == "ready"
