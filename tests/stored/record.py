"""Stops runs of every kind midway, and prints their rows as SQL that both databases take.

python -m tests.stored.record kinds > tests/stored/SCHEMA.sql
python -m tests.stored.record journals > tests/stored/SCHEMA-journals.sql
python -m tests.stored.record workflows > tests/stored/SCHEMA-workflows.sql
python -m tests.stored.record trees > tests/stored/SCHEMA-trees.sql
"""

import contextlib
import os
import sys
import time
from unittest import mock

from orchestrator import Budget, RunError, WaitTimeout, models
from orchestrator.store import steps, tables
from orchestrator.testing import Crashed, IsolatedClient
from tests.stored import journal_teams, teams, trees, workflows
from tests.support.provider import Provider
from tests.support.waiting import until

LONG_AGO = 1_600_000_000
"""When the workflows are recorded, so that their sleep is over by any reader's clock."""

# By run: its team, its inputs, and where it dies.
CRASHES = {
    "chat": (teams.chat, {}, "after", "step:ann", 3),
    "arena": (teams.arena, {}, "before", "tool", 4),
    "reviewed": (teams.reviewed_crew, {}, "before", "tool", 2),
    "model": (teams.model_crew, {}, "before", "model", 2),
    "in-doubt": (teams.paying_crew, {"cents": 50}, "after", "tool", 1),
    "paused": (teams.plain_crew, {}, "before", "step:second", 1),
}


def stop_runs_midway(client):
    client.run(teams.plain_crew, run_id="completed", labels={"kept": "yes"})
    client.run(teams.swarm, "Hello", run_id="swarm")
    client.run(teams.paying_crew, run_id="approval", inputs={"cents": 500})
    client.submit(teams.plain_crew, run_id="pending")
    with mock.patch.object(teams, "is_broken", True), contextlib.suppress(RunError):
        client.run(teams.plain_crew, run_id="failed")
    for run_id, (team, inputs, when, at, nth) in CRASHES.items():
        client.crash(when, at, nth=nth)
        with contextlib.suppress(Crashed):
            client.run(team, "Go", run_id=run_id, inputs=inputs, budget=Budget(model_calls=9))
    client.get("paused").pause()


def stop_journals_midway(client):
    def crash(run_id, team, when, at, nth=1, **options):
        client.crash(when, at, nth=nth)
        with contextlib.suppress(Crashed):
            client.run(team, "Go", run_id=run_id, **options)

    crew_of = journal_teams.crew_of
    paying = crew_of(journal_teams.wire_beside_a_fetch)
    basket = {"basket": {"items": [], "owner": "kim"}, "count": 0, "coupon": "SPRING"}
    crash("branches", crew_of(journal_teams.in_branches), "before", "tool", 4)
    crash("identical", crew_of(journal_teams.draw_alike), "before", "tool:fetch")
    crash("typed", crew_of(journal_teams.double_the_price), "before", "tool:fetch")
    crash("state", crew_of(journal_teams.shop), "before", "tool", 3, state=basket)
    crash("cut-off", paying, "after", "tool:wire", inputs={"cents": 50})
    crash("in-doubt", paying, "after", "tool:wire", inputs={"cents": 60})
    client.get("in-doubt").wait()
    client.run(paying, "Go", run_id="approval", inputs={"cents": 500})
    [request] = client.run(paying, "Go", run_id="approved", inputs={"cents": 600}).requests
    client.get("approved").approve(request.id, by="kim")
    client.run(journal_teams.paying_chat(700), "Go", run_id="model-approval")
    crash("next-turn", journal_teams.paying_chat(70), "before", "step", 2)
    crash("budget", journal_teams.talk, "after", "model", 2, budget=Budget(model_calls=3))
    client.run(journal_teams.remembering, run_id="memory", inputs={"answer": "Open from nine"})
    client.submit(journal_teams.remembering, run_id="recall", inputs={"answer": ""})


def stop_workflows_midway(client):
    def is_asleep():
        with contextlib.suppress(WaitTimeout):
            asleep.wait(0)
        found = client._backend.read(asleep.id, lambda tx, run: steps.of_run(tx, run.id))
        return [step.status for step in found] == ["sleeping"]

    client._backend.offset = LONG_AGO - time.time()
    shipping = client.submit(workflows.ship, run_id="signal")
    shipping.signal("paid", 40)
    shipping.signal("address", "Quay 7", id="address-1")
    shipping.wait()
    client.run(workflows.race, run_id="cancelled")
    client.run(workflows.order, run_id="question")
    asleep = client.submit(workflows.remind, run_id="asleep")
    until(is_asleep)


def stop_trees_midway(client):
    client._backend.offset = LONG_AGO - time.time()
    with contextlib.suppress(RunError):
        client.run(trees.buying, run_id="budget", budget=Budget(model_calls=1))
    with mock.patch.object(trees, "is_broken", True), contextlib.suppress(RunError):
        client.run(trees.order, each=["sound", "broken"], run_id="failed")
    client.run(trees.depot, inputs={"names": ["large crate"]}, run_id="paused")
    client.crash("before", "tool:note", nth=2)
    with contextlib.suppress(Crashed):
        names = ["first", "large box", "cut off", "unstarted"]
        client.run(trees.depot, inputs={"names": names}, run_id="in-flight")
    client.get("paused").pause()  # with no worker, so its descendants' orders stay unread


SETS = {
    "kinds": (stop_runs_midway, teams.model),
    "journals": (stop_journals_midway, journal_teams.model),
    "workflows": (stop_workflows_midway, teams.model),
    "trees": (stop_trees_midway, trees.model),
}


def literal(column, value):
    if column == "origin":  # it holds this machine's folders
        return "'{}'"
    if isinstance(value, str):
        return "'" + value.replace("'", "''") + "'"
    return "NULL" if value is None else repr(value).upper()


def inserts(tx):
    for table in tables.metadata.sorted_tables:
        names = ", ".join(f'"{column.name}"' for column in table.c)
        rows = [
            f"({', '.join(literal(name, value) for name, value in row.items())})"
            for row in tx.execute(table.select().order_by(*table.primary_key)).mappings()
        ]
        if rows:
            yield f"INSERT INTO {table.name} ({names}) VALUES\n" + ",\n".join(rows) + ";\n\n"


if __name__ == "__main__":
    stop_midway, model = SETS[sys.argv[1]]
    provider = Provider()
    provider.answer_with(model)
    os.environ.update(OPENAI_BASE_URL=f"{provider.url}/v1", OPENAI_API_KEY="none")
    with mock.patch("socket.gethostname", return_value="host"), IsolatedClient() as client:
        client._backend.services.models = models
        stop_midway(client)
        sys.stdout.write(client._backend.database.read(lambda tx: "".join(inserts(tx))))
