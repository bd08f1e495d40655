"""A list holds every match, or says that there are more."""

import pytest

from orchestrator import Agent, Task
from orchestrator.cli.commands import controls, runs
from orchestrator.core.events import Failure
from orchestrator.store import searches
from tests.support import functions
from tests.support.teams import crew_of
from tests.teams.chat.teams import chat

pytestmark = pytest.mark.filterwarnings("ignore::orchestrator.NoWorkers")

ECHO = crew_of(functions.echo)
ASKING = ECHO.replace(tasks=[Task("t", "x", human_input=True)])


def test_with_no_limit_every_match_is_listed(client, monkeypatch, capsys):
    monkeypatch.setattr("orchestrator.queries.overview._IDS_A_QUERY", 7)
    ids = [client.submit(ECHO, run_id=f"r{n:02}", labels={"n": str(n)}).id for n in range(55)]

    assert [run.id for run in client.list(status="pending")] == ids[::-1]
    assert [run.labels["n"] for run in client.summaries()] == [str(n) for n in range(55)][::-1]
    runs.list_runs()
    assert "There are more. For all, add --all" in capsys.readouterr().err
    for options in ({"show_all": True}, {"limit": 55}):
        runs.list_runs(**options)
        printed = capsys.readouterr()
        assert ("r00" in printed.out, printed.err) == (True, "")
    controls.cancel(team=ECHO.name)
    assert capsys.readouterr().out.split() == ids


def test_requests_are_all_listed_or_the_oldest_with_a_word_of_the_rest(
    database_url, client, capsys
):
    for name in ("first", "second", "third"):
        client.run(chat(agents=[Agent("h", kind="human")]), "Go", run_id=name)
    client.get("first").update_state(touched=True)

    assert [request.run_id for request in client.requests()] == ["first", "second", "third"]
    assert [request.run_id for request in client.requests(limit=1)] == ["first"]
    runs.requests(limit=2)
    assert "There are more" in capsys.readouterr().err
    runs.requests(limit=3)
    assert capsys.readouterr().err == ""


def test_a_bulk_pause_also_holds_runs_that_only_wait_for_their_code(client, capsys):
    for code in ("CODE_NOT_FOUND", "MODEL_AUTH"):
        cause = Failure(code=code, message="it is missing")
        run = client.submit(ASKING, run_id=code)
        client._backend.engine.change(run.id, lambda locked, cause=cause: locked.pause(cause))

    controls.pause(team=ASKING.name)

    assert capsys.readouterr().out == "CODE_NOT_FOUND\n"
    assert [run.id for run in client.list(error_code="CODE_NOT_FOUND")] == []


def test_a_bulk_pause_misses_no_run_that_a_worker_resumes_meanwhile(client, monkeypatch, capsys):
    run, newest = client.submit(ASKING), searches.newest
    cause = Failure(code="CODE_NOT_FOUND", message="it is missing")
    client._backend.engine.change(run.id, lambda locked: locked.pause(cause))

    def look_and_resume(*arguments):
        found = newest(*arguments)
        run.resume()
        return found

    monkeypatch.setattr(searches, "newest", look_and_resume)
    controls.pause(team=ASKING.name)

    assert (capsys.readouterr().out, run.status) == (f"{run.id}\n", "paused")
