"""The words for what a run is waiting on."""

import re

import pytest
import sqlalchemy as sa

from orchestrator import Agent, Budget, GroupChat
from orchestrator.cli.commands import runs
from orchestrator.core.events import Failure
from orchestrator.queries.waiting_on import waiting_on
from orchestrator.store import searches, upkeep
from orchestrator.testing import ScriptedModel, error
from tests.queries import holdups
from tests.queries.holdups import started
from tests.support import functions
from tests.support.teams import chat_of, crew_of, model_crew
from tests.support.waiting import until

pytestmark = pytest.mark.filterwarnings("ignore::orchestrator.NoWorkers")

ECHO = crew_of(functions.echo)
TIME = r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d UTC"


def comes_to(run, pattern):
    until(lambda: re.fullmatch(pattern, run.result().waiting_on), f"a wait on {pattern}")


def test_each_run_names_what_it_needs_and_a_list_agrees(database_url, client):
    client.set_tenant("full", max_running=0)
    client.set_tenant("broke", budget=Budget(model_calls=1))
    talk = GroupChat("talk", agents=[Agent("ann"), Agent("bob")], model="echo", max_rounds=2)
    asking = GroupChat("asking", agents=[Agent("eve", kind="human")], max_rounds=1)
    executed = {
        f"a sleep, until {TIME}": client.submit(holdups.sleeping),
        "the signal paid": client.submit(holdups.listening),
        r"a person to approve a call of refund \(request r\d+\)": client.submit(holdups.refunding),
        r"a person \(eve\) to answer \(request r\d+\)": client.submit(asking, "Go"),
        r"a higher budget, and a resume \(BUDGET_EXCEEDED: .+\)": client.submit(
            talk, "Go", budget=Budget(model_calls=1)
        ),
        "the budget of its tenant broke, to be raised or to renew": client.submit(
            talk, "Go", tenant="broke"
        ),
    }
    first, second = (client.submit(chat_of(functions.echo), "Hi", conversation="c") for _ in "12")
    paused, lacking = client.submit(ECHO), client.submit(ECHO)
    paused.pause()
    cause = Failure(code="CODE_NOT_FOUND", message="shop:pay is gone.")
    client._backend.engine.change(lacking.id, lambda locked: locked.pause(cause))
    expected = executed | {
        "a worker for the queue default, which has none": first,
        f"the run {first.id}, which is ahead of it in its conversation": second,
        f"its start time, {TIME}": client.submit(ECHO, start_at="1h"),
        "a place, since its tenant full has max_running=0": client.submit(ECHO, tenant="full"),
        "a resume, since an operator has paused it": paused,
        r"a worker that has its code \(CODE_NOT_FOUND: shop:pay is gone\)": lacking,
        "a free worker of the queue busy": client.submit(ECHO, queue="busy"),
    }
    database = client._backend.engine.database
    database.write(lambda tx: upkeep.announce(tx, "w", tx.now + 3600, ["busy"], 1))
    done = client.run(ECHO)

    for run in executed.values():
        started(run)

    for pattern, run in expected.items():
        comes_to(run, pattern)
    words = {run.id: run.result().waiting_on for run in expected.values()}
    assert {s.run_id: s.waiting_on for s in client.summaries()} == words | {done.run_id: None}
    assert done.waiting_on is None


def test_a_call_at_work_is_named_with_its_age_in_show_and_list(client, trace, capsys):
    trace.hold("a")
    run = started(client.submit(holdups.fetching, inputs=trace.inputs | {"names": ["a"]}))
    trace.reached("a")

    runs.show(run.id)
    assert re.search(r"^waiting on +the tool fetch, for \d+ s$", capsys.readouterr().out, re.M)
    runs.list_runs()
    assert re.search(r"WAITING ON\n.* the tool fetch, for \d+ s$", capsys.readouterr().out)
    trace.release("a")
    assert run.wait().waiting_on is None


@pytest.mark.isolated_client
def test_an_outage_and_a_rate_limit_are_told_apart(client):
    down = ScriptedModel(error(503, "Overloaded", retry_after=900), "Done")
    run = started(client.submit(model_crew(model=down)))

    comes_to(run, rf"a provider that is down: .*Overloaded.* \(next try at {TIME}\)")
    client.advance(900)
    assert run.wait().output == "Done"

    limited = ScriptedModel("One", "Two", max_rpm=1)
    team = GroupChat("talk", agents=[Agent("ann"), Agent("bob")], model=limited, max_rounds=2)
    run = started(client.submit(team, "Go"))
    comes_to(run, rf"a rate limit, before a call of \S+ \(next try at {TIME}\)")
    client.advance(62)
    assert run.wait().output == "Two"


def test_an_errors_text_stays_on_one_harmless_line(client):
    run, cause = client.submit(ECHO), Failure(code="MODEL_AUTH", message="no\n\x1b[2Jkey" * 999)
    client._backend.engine.change(run.id, lambda locked: locked.pause(cause))

    words = run.result().waiting_on

    assert words.startswith(r"a fix, and a resume (MODEL_AUTH: no \x1b[2Jkey")
    assert words.isprintable() and words.endswith("more characters])")


def test_a_longer_page_takes_no_more_statements_and_ended_runs_none(client):
    def statements(**filters):
        def look(tx):
            rows, made = searches.newest(tx, searches.Filter(**filters), None), []
            sa.event.listen(tx.connection, "before_execute", lambda *_: made.append(1))
            waiting_on(tx, rows)
            return len(made)

        return client._backend.query(look)

    def add_runs():
        client.run(ECHO)
        client.submit(ECHO)
        client.submit(holdups.listening).wait()
        client.submit(holdups.refunding).wait()
        return statements()

    assert add_runs() == add_runs() == add_runs()
    assert statements(statuses=["completed"]) == 0
