"""One run after another, on a client whose embedded worker stays."""

import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar, copy_context

import pytest

from orchestrator import (
    Agent,
    Client,
    ConflictError,
    Crew,
    GroupChat,
    RunError,
    RunNotFound,
    Swarm,
    Task,
    ToolError,
)
from orchestrator.client import embedded
from orchestrator.store import run_rows
from orchestrator.store.database import Database
from orchestrator.store.drafts import NewRunDraft
from orchestrator.testing import ScriptedModel, call
from tests.support.waiting import until

pytestmark = pytest.mark.filterwarnings("ignore::orchestrator.NoWorkers")

heard = []


def speak(messages):
    heard.append(messages[0].content)
    return messages[0].content.upper()


def halve(number: int) -> int:
    if number % 2:
        raise ToolError("it is odd")
    return number // 2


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


@pytest.mark.parametrize("kind", [GroupChat, Swarm, Crew])
def test_a_result_from_memory_is_the_stored_one(warm, kind, monkeypatch):
    read, reads = run_rows.read, []
    monkeypatch.setattr(run_rows, "read", lambda *args: reads.append(1) or read(*args))
    options = {GroupChat: {"max_rounds": 1}, Crew: {"tasks": [Task("sum", "Add", agent="ann")]}}
    replies = [call("halve", number=4), call("halve", number=3), "Done"]

    def is_from_memory():
        with ScriptedModel(*replies) as model:
            ann = Agent("ann", model=model, tools=[halve])
            team = kind("team", agents=[ann], **options.get(kind, {}))
            warm.submit(team, "Go").result()  # which stores the team, and caches it
            reads.clear()
            result = warm.run(team, "Go", labels={"b": "1", "a": "2"}, state={"n": 1})
        was_read = bool(reads)
        assert result == warm.get(result.run_id).result()
        assert (result.output, result.usage.model_calls, result.failed_calls) == ("Done", 3, 1)
        return not was_read

    assert any(is_from_memory() for _ in range(10))  # a draft may be refused now and then


def test_a_result_has_what_another_writer_has_added(warm):
    def interfere(messages, ctx):
        if messages[0].content == "r":
            warm.get("r").update_state({"seen": True})
        return "Yes"

    team = GroupChat("chat", agents=[Agent("ann", policy=interfere)], max_rounds=1)
    warm.run(team, "first")

    assert warm.run(team, "r", run_id="r").state == {"seen": True}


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


def test_late_news_of_a_deleted_run_does_not_end_one_that_has_taken_its_id(warm, monkeypatch):
    monkeypatch.setattr(embedded, "_IDLE_SECONDS", 3600)
    worker, held_back, has_heard = warm._backend.worker(), [], threading.Event()
    halting = worker._halting

    class Recorded:
        get, get_nowait = halting.get, halting.get_nowait

        def put(self, halt):
            held_back.append(halt)
            halting.put(halt)

    def look_at(run_ids, look=worker._look_at):
        look(run_ids)
        if heard and halting.empty():
            has_heard.set()

    def pay(messages):
        if messages[0].content == "second":
            halting.put(held_back[0])  # as when the watcher's poll had seen that end first
            heard.append("paid")
            assert has_heard.wait(30)
        return "Yes"

    monkeypatch.setattr(worker, "_halting", Recorded())
    monkeypatch.setattr(worker, "_look_at", look_at)
    team = GroupChat("chat", agents=[Agent("ann", policy=pay)], max_rounds=1)
    warm.run(team, "first", run_id="r")
    until(lambda: held_back)
    warm.get("r").delete()

    assert warm.run(team, "second", run_id="r").metrics["takeovers"] == 0
    assert heard == ["paid"]


def test_a_run_that_takes_a_deleted_ones_id_has_its_own_callers_variables(warm, monkeypatch):
    customer, is_over = ContextVar("customer"), threading.Event()

    def serve(messages):
        heard.append((messages[0].content, customer.get()))
        assert messages[0].content == "bob" or is_over.wait(30)
        return "Yes"

    def run_for(name):
        customer.set(name)
        return warm.run(team, name, run_id="r", tenant=name)

    team = GroupChat("chat", agents=[Agent("ann", policy=serve)], max_rounds=1)
    monkeypatch.setattr(warm._backend.worker(), "_poll", lambda: None)  # which has yet to come
    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(run_for, "ada")
        until(lambda: heard)
        warm.get("r").cancel()
        warm.get("r").delete()
        try:
            copy_context().run(run_for, "bob")
        finally:
            is_over.set()
        assert isinstance(first.exception(30), RunNotFound | RunError)

    assert heard == [("ada", "ada"), ("bob", "bob")]
