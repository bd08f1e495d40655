"""A run is dry as a whole, and for good."""

from pathlib import Path

import pytest

from orchestrator import Agent, Crew, Task, UsageError

TASKS = [Task("first", "Draft", human_input=True), Task("second", "Polish")]
REAL = Crew("c", agents=[Agent("ann", policy=lambda: "Done")], tasks=TASKS, model="openai:m")
DRY = REAL.with_model("echo")


def test_a_dry_run_is_never_made_real(client):
    run = client.get(client.run(DRY).run_id)

    for change in (run.amend, lambda team: run.fork(team=team)):
        with pytest.raises(UsageError, match="is a dry run"):
            change(REAL)
    run.amend(DRY.replace(max_retries=1))

    assert (run.team.max_retries, run.fork().team.is_dry) == (1, True)


def test_a_real_run_is_made_dry_only_in_a_fork(client):
    run = client.get(client.run(REAL).run_id)

    with pytest.raises(UsageError, match="is a real run"):
        run.amend(DRY)

    assert (run.fork(team=DRY).team.is_dry, run.team.is_dry) == (True, False)


def test_a_crew_that_works_on_echoes_writes_no_file(client):
    inner = REAL.replace(tasks=[Task("t", "Save", output_file="report.md")])
    tasks = [Task("draft", "Draft", agent="bob"), Task("save", "Save", agent=inner)]

    assert client.run(Crew("outer", agents=[Agent("bob", model="echo")], tasks=tasks)).success
    assert not Path("report.md").exists()
