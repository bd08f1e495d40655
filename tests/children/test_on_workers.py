"""Trees on real workers, PostgreSQL and Redis."""

from orchestrator import Budget, workflow
from tests.children.teams import items, writer
from tests.support.waiting import until

CODE = "tests.children.teams"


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
