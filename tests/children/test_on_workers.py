"""Trees on real workers, PostgreSQL and Redis."""

import re
import threading
from collections import Counter
from pathlib import Path

from orchestrator import Budget, workflow
from tests.children.teams import items, writer
from tests.support.processes import ROOT
from tests.support.provider import Fail, call
from tests.support.waiting import until

CODE = "tests.children.teams"
SURVEY = ROOT / "examples/supplier_survey"


def test_the_survey_outlives_a_worker_and_resumes_only_three_rows(cluster, shell, provider):
    refused, asked, killed = {"Coda", "Fixa", "Hexa"}, [], threading.Event()

    def model(request):
        if "submit_review" in request.tools:
            return call("submit_review", decision="approved", feedback="", score=1)
        if not (row := re.search(r"Write a brief on (\w+)", request.last)):
            return " ".join(re.findall(r"About (\w+)", request.last))
        asked.append(row[1])
        assert killed.wait(60)
        return Fail(400) if row[1] in refused else f"About {row[1]}"

    provider.answer_with(model)
    workers = shell.workers(2, SURVEY / "survey.py", "--concurrency", 2)
    shell.run("submit", "survey", "-i", f"file={SURVEY / 'suppliers.csv'}", "--id", "s")
    run = cluster.get("s")
    until(lambda: len(asked) == 4, "both workers to be in a model call")
    workers[0].kill()
    killed.set()

    failed = run.wait(90)
    assert (failed.error.code, failed.children) == ("CHILD_FAILED", {"completed": 5, "failed": 3})
    assert sum(child.result().metrics["takeovers"] for child in run.children()) == 2
    asked.clear(), refused.clear()
    shell.run("resume", "s")
    [request] = run.wait(60).requests
    assert Counter(asked) == {"Coda": 1, "Fixa": 1, "Hexa": 1}
    assert not Path("survey.log").exists()
    run.answer(request.id, True)

    summary = "Acme Brix Coda Dyno Elmo Fixa Glim Hexa"
    assert run.wait(60).output == summary
    assert Path("survey.log").read_text() == f"mailed purchasing: {summary}\n"


def test_a_trees_budget_is_exact_across_workers(cluster, shell):
    shell.workers(2, CODE)
    each = [{"name": str(n)} for n in range(40)]

    run = cluster.submit("writer", each=each, concurrency=30, budget=Budget(model_calls=37))

    assert (run.wait(60).error.code, len(run.ledger())) == ("BUDGET_EXCEEDED", 37)
    run.resume(budget=Budget(model_calls=80))
    assert (run.wait(60).status, len(run.ledger())) == ("completed", 80)


def test_a_cancel_reaches_a_child_that_holds_the_only_slot(cluster, shell, trace):
    shell.workers(1, CODE, "--concurrency", 1)
    trace.hold("a")
    run = cluster.submit("job", each=items("ab", trace))
    trace.reached("a")

    run.cancel()

    def have_ended():
        return all(list(child.events(types="run:cancelled")) for child in run.children())

    until(have_ended, "the children's logs to end")
    assert trace.order == ["a"]


@workflow
def by_name(ctx, team: str):
    return ctx.run(team, inputs={"name": "a"}).status


@workflow
def with_a_lambda(ctx):
    ctx.run(workflow(lambda: 1, name="local"))


@workflow
def with_unserved_code(ctx):
    from tests.children.test_calls import square

    return ctx.run(square, inputs={"n": 3}).output


def test_a_child_runs_only_code_that_a_worker_was_started_with(cluster, shell):
    shell.workers(1, __name__)
    assert cluster.run(by_name, inputs={"team": writer.name}).output == "completed"
    assert cluster.submit(with_a_lambda).wait(60).error.code == "LOCAL_CODE"

    run = cluster.submit(with_unserved_code)
    paused = run.wait(60)
    assert (paused.status, paused.error.code) == ("paused", "CODE_NOT_FOUND")
    shell.workers(1, __name__, "tests.children.test_calls")

    until(lambda: run.result().output == 9, "a worker with that code to take it up")
