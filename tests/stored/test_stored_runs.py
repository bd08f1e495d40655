"""Each SQL file here holds runs as a release stored them. None is ever edited or removed."""

from pathlib import Path

import pytest

from orchestrator import Budget, Client, UsageError
from orchestrator.store import schema
from orchestrator.store.database import Database
from tests.stored import journal_teams, teams, trees, workflows

FILES = sorted(Path(__file__).parent.glob("????.sql"))

JOURNALS = sorted(Path(__file__).parent.glob("????-journals.sql"))

WORKFLOWS = sorted(Path(__file__).parent.glob("????-workflows.sql"))

TREES = sorted(Path(__file__).parent.glob("????-trees.sql"))

FOUND_AS = {
    "approval": "waiting",
    "arena": "running",
    "chat": "running",
    "completed": "completed",
    "failed": "failed",
    "in-doubt": "running",
    "model": "running",
    "paused": "paused",
    "pending": "pending",
    "reviewed": "running",
    "swarm": "waiting",
}


def load(url, file, monkeypatch):
    database = Database(url)
    with monkeypatch.context() as that_release:
        that_release.setattr(schema, "HEAD", file.name[:4])
        schema.migrate(database)

    def insert(tx):
        for statement in file.read_text().split(";\n\n")[:-1]:
            tx.connection.exec_driver_sql(statement, execution_options={"no_parameters": True})

    database.write(insert)
    schema.migrate(database)
    database.close()


def finish(run):
    if run.status in ("paused", "failed"):
        run.resume()
    for request in run.wait().requests:
        match request.kind:
            case "approval":
                run.approve(request.id)
            case "in_doubt":
                run.resolve(request.id, result="paid, says the bank")
            case "input":
                run.answer(request.id, "A customer")
    return run.wait()


def test_the_newest_schema_has_its_files():
    newest = [files[-1].stem for files in (FILES, JOURNALS, WORKFLOWS, TREES)]

    assert newest == [schema.HEAD + kind for kind in ("", "-journals", "-workflows", "-trees")]


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.stem)
def test_stored_runs_finish_and_repeat_no_finished_call(file, database_url, provider, monkeypatch):
    load(database_url, file, monkeypatch)
    monkeypatch.setattr(teams, "called", [])
    provider.answer_with(teams.model)

    with Client() as client:
        assert {run.id: run.status for run in client.list()} == FOUND_AS
        results = {run_id: finish(client.get(run_id)) for run_id in FOUND_AS}

    assert {result.status for result in results.values()} == {"completed"}
    assert {run_id: result.output for run_id, result in results.items()} == {
        **dict.fromkeys(["completed", "failed", "paused", "pending"], "found second draft"),
        "approval": "paid 500",
        "arena": "found bob 1",
        "chat": "found ann 4",
        "in-doubt": "paid, says the bank",
        "model": "It says found it's \\ é",
        "reviewed": "found job again",
        "swarm": "found bob 4",
    }
    assert teams.called == [
        ("approval", 500),
        ("arena", "bob 1"),
        ("chat", "ann 4"),
        ("failed", "second draft"),
        ("paused", "second draft"),
        ("pending", "first draft"),
        ("pending", "second draft"),
        ("reviewed", "job again"),
        ("swarm", "bob 4"),
    ]
    assert [said.source for said in results["chat"].messages] == [
        "user",
        "ann",
        "bob",
        "aside",
        "ann",
    ]
    assert (len(provider.requests), results["model"].state) == (1, {"last": "it's \\ é"})
    assert results["completed"].labels == {"kept": "yes"}


@pytest.mark.parametrize("file", JOURNALS, ids=lambda file: file.stem)
def test_stored_journals_replay_as_they_were(file, database_url, provider, monkeypatch):
    load(database_url, file, monkeypatch)
    monkeypatch.setattr(journal_teams, "called", [])
    provider.answer_with(journal_teams.model)

    with Client() as client:
        runs = {run.id: run for run in client.list()}
        asked = {
            run_id: [request.kind for request in run.wait().requests]
            for run_id, run in runs.items()
        }
        for run_id in ("approval", "model-approval"):
            runs[run_id].approve(runs[run_id].result().requests[0].id)
        for run_id in ("cut-off", "in-doubt"):
            runs[run_id].resolve(runs[run_id].result().requests[0].id, result={"receipt": "found"})
        spent = runs["budget"].result()
        runs["budget"].resume(budget=Budget(model_calls=5))
        for run_id in ("model-approval", "next-turn"):
            [repeat] = runs[run_id].wait().requests
            assert "made already" in repeat.prompt
            runs[run_id].reject(repeat.id)
        results = {run_id: run.wait() for run_id, run in runs.items()}

    assert {run_id: kinds for run_id, kinds in asked.items() if kinds} == {
        **{run_id: ["approval"] for run_id in ("approval", "model-approval", "next-turn")},
        **{run_id: ["in_doubt"] for run_id in ("cut-off", "in-doubt")},
    }
    assert (spent.error.code, spent.usage.model_calls) == ("BUDGET_EXCEEDED", 2)
    assert {run_id: result.output for run_id, result in results.items()} == {
        **dict.fromkeys(["budget", "model-approval", "next-turn"], "Done"),
        **{run_id: ["got invoice", "found"] for run_id in ("cut-off", "in-doubt")},
        "approval": ["got invoice", "R-500"],
        "approved": ["got invoice", "R-600"],
        "branches": [["got a1", "got a2"], ["got b1", "got b2"]],
        "identical": [1, 2, 3, 4],
        "memory": "Open from nine",
        "recall": "Task: Harbour hours\nResult: Open from nine",
        "state": "3 items",
        "typed": "9.00",
    }
    assert sorted(journal_teams.called) == [
        ("approval", "500 EUR"),
        ("approved", "600 EUR"),
        ("branches", "b2"),
        ("identical", "last"),
        ("model-approval", "700 EUR"),
        ("state", "rye"),
        ("typed", "last"),
    ]
    basket = {"items": ["bag", "tea", "jam", "rye"], "owner": "kim"}
    assert results["state"].state == {"basket": basket, "count": 3}


@pytest.mark.parametrize("file", WORKFLOWS, ids=lambda file: file.stem)
def test_stored_workflows_go_on_from_their_waits(file, database_url, monkeypatch):
    load(database_url, file, monkeypatch)
    monkeypatch.setattr(workflows, "called", [])

    with Client() as client:
        runs = {run.id: run for run in client.list()}
        found_as = {run_id: run.status for run_id, run in runs.items()}
        is_new = runs["signal"].signal("address", "Elsewhere", id="address-1")
        runs["signal"].signal("packed", "a box")
        runs["cancelled"].signal("offer", 9)
        runs["cancelled"].signal("go", "now")
        [question] = runs["question"].result().requests
        with pytest.raises(UsageError, match="price"):
            runs["question"].answer(question.id, {"item": "tea"})
        runs["question"].answer(question.id, {"item": "tea", "price": "4.50"})
        outputs = {run_id: run.wait().output for run_id, run in runs.items()}

    waiting = dict.fromkeys(["signal", "cancelled", "question"], "waiting")
    assert (found_as, is_new) == ({"asleep": "running", **waiting}, False)
    assert outputs == {
        "asleep": ["invoice", "reminder"],
        "cancelled": ["own price", "now", "late offer of 9"],
        "question": "two of tea for 9.00",
        "signal": ["paid 40", "a box", "sent to Quay 7"],
    }
    assert sorted(workflows.called) == [
        ("asleep", "reminder"),
        ("cancelled", "late offer of 9"),
        ("question", "two of tea for 9.00"),
        ("signal", "sent to Quay 7"),
    ]


@pytest.mark.parametrize("file", TREES, ids=lambda file: file.stem)
def test_stored_trees_finish_and_repeat_no_finished_child(
    file, database_url, provider, monkeypatch
):
    load(database_url, file, monkeypatch)
    monkeypatch.setattr(trees, "called", [])
    provider.answer_with(trees.model)

    with Client() as client:
        runs = {run.id: run for run in client.list()}
        found_as = {run_id: run.status for run_id, run in runs.items()}
        in_flight = runs["in-flight"].children()[0].result().children
        runs["budget"].resume(budget=Budget(model_calls=3))
        results = {run_id: finish(run) for run_id, run in runs.items()}

    paused = dict.fromkeys(["budget", "paused"], "paused")
    assert found_as == {"in-flight": "running", "failed": "failed", **paused}
    assert in_flight == {"completed": 1, "waiting": 1, "running": 1, "pending": 1}

    def ordered(*names):
        return [[f"pay {name}", f"ship {name}"] for name in names]

    assert {run_id: result.output for run_id, result in results.items()} == {
        "budget": ["Acme is sound", "Brix is sound", "Corr is sound"],
        "failed": ordered("sound", "broken"),
        "in-flight": ordered("first", "large box", "cut off", "unstarted"),
        "paused": ordered("large crate"),
    }
    assert sorted(trees.called) == [
        *("pay large box", "pay large crate", "pay unstarted"),
        *("ship broken", "ship cut off", "ship large box", "ship large crate", "ship unstarted"),
    ]
    assert (len(provider.requests), results["budget"].usage.model_calls) == (2, 3)
