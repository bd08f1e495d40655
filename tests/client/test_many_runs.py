"""One run after another, on a client whose embedded worker stays."""

import shutil

import pytest

from orchestrator import Agent, Client, ConflictError, GroupChat
from orchestrator.client import embedded
from orchestrator.store.database import Database
from orchestrator.store.drafts import NewRunDraft
from tests.support.waiting import until

pytestmark = pytest.mark.filterwarnings("ignore::orchestrator.NoWorkers")

heard = []


def speak(messages):
    heard.append(messages[0].content)
    return messages[0].content.upper()


CHAT = GroupChat("chat", agents=[Agent("ann", policy=speak)], max_rounds=1)


@pytest.fixture
def warm(database_url):
    """A client that has stored the team, and so can start a run of it in one statement."""
    with Client() as client:
        client.run(CHAT, "first")
        heard.clear()
        yield client


def test_a_run_that_starts_in_one_statement_is_stored_like_any_other(warm):
    def stored(run):
        events = [(event.id, event.type, event.data.describe()) for event in run.events()]
        result = run.result()
        return events[1:], result.output, result.labels, result.state, result.metrics["steps"]

    options = {"labels": {"é": "'\\"}, "state": {"text": "\0\ud800"}}
    at_once = warm.get(warm.run(CHAT, "hi", **options).run_id)
    (later := warm.submit(CHAT, "hi", **options)).wait()

    assert stored(at_once) == stored(later)


def test_an_id_that_is_taken_starts_nothing(warm):
    theirs = warm.submit(CHAT, "theirs", run_id="r")

    with pytest.raises(ConflictError, match="differs in its task"):
        warm.run(CHAT, "ours", run_id="r")

    assert (theirs.status, len(list(theirs.events())), heard) == ("pending", 1, [])


def test_a_start_whose_acknowledgement_is_lost_runs_once(warm, monkeypatch):
    commit, lost = Database.commit, []

    def lose_the_answer(database, draft):
        has_landed = commit(database, draft)
        if isinstance(draft, NewRunDraft):
            lost.append(has_landed)
            return False
        return has_landed

    monkeypatch.setattr(Database, "commit", lose_the_answer)

    assert warm.run(CHAT, "hi").output == "HI"
    assert (lost, heard, len(warm.list())) == ([True], ["hi"], 2)


def test_a_team_whose_definition_was_pruned_runs_again(warm):
    assert warm.prune(0) == 1

    assert warm.run(CHAT, "hi").output == "HI"


def test_the_worker_stays_until_the_last_client_closes(warm):
    worker = warm._backend.worker()
    with Client() as other:
        other.run(CHAT, "hi")
    assert warm._backend.worker() is worker

    warm.close()

    assert worker.is_closed


def test_an_idle_worker_closes_and_the_next_run_gets_another(warm, monkeypatch):
    worker = warm._backend.worker()
    monkeypatch.setattr(embedded, "_IDLE_SECONDS", 0)
    until(lambda: worker.is_closed)

    assert warm.run(CHAT, "hi").output == "HI"


def test_a_program_with_no_client_may_delete_its_database_between_runs():
    for _ in range(3):
        assert CHAT.run("hi").output == "HI"
        shutil.rmtree(".orchestrator")
