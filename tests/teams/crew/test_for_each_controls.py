"""A task with `for_each` under way: failures, resumes, amendments, forks and workers."""

from pathlib import Path

import pytest

from orchestrator import Agent, Client, Crew, DefinitionError, RunError, Task
from tests.support.functions import Trace
from tests.support.waiting import until

pytestmark = pytest.mark.filterwarnings("ignore::orchestrator.NoWorkers")


def work(ctx):
    if ctx.task.name == "find":
        return list("abc")
    Trace.of(ctx).step(ctx.task.description, ctx)
    return ctx.task.description.upper()


def shop(description="{item}", *more, for_each="find", **options):
    tasks = [Task("find", "List"), Task("check", description, for_each=for_each, **options), *more]
    return Crew("shop", agents=[Agent("ann", policy=work)], tasks=tasks, max_retries=0)


def failed_run(client, trace, broken, team=None, **inputs):
    for name in broken:
        trace.break_(name)
    with pytest.raises(RunError) as failed:
        client.run(team or shop(), inputs=trace.inputs | inputs)
    return client.get(failed.value.result.run_id)


def test_resume_tries_only_the_failed_items(database_url, client, trace):
    team = shop("{item}", Task("sum_up", "end", dependencies=["check"]), max_retries=1)
    run = failed_run(client, trace, "b", team)
    failed = run.result()
    assert (failed.error.code, failed.children) == ("CHILD_FAILED", {"completed": 2, "failed": 1})
    assert failed.error.message.startswith("task 'check' failed: 1 of 3 runs of shop")
    assert "b is broken" in failed.error.message
    trace.mend("b")

    run.resume()

    assert run.wait().tasks["check"].output == [*"ABC"]
    assert sorted(trace.order) == [*"abbbc", "end"]


def test_no_more_items_than_the_concurrency_are_at_work(client, trace):
    for name in "ab":
        trace.hold(name)
    run = client.submit(shop(concurrency=2), inputs=trace.inputs)
    until(lambda: _attend(run) and len(trace.order) == 2)
    assert run.result().children == {"pending": 1, "running": 2}

    trace.release("b")
    trace.reached("c")
    trace.release("a")

    assert run.wait().output == [*"ABC"]


def _attend(run):
    with pytest.raises(TimeoutError):
        run.wait(0)
    return True


def test_a_failed_source_cancels_the_task(client, trace):
    tasks = [Task("list", "a"), Task("check", "{item}", for_each="list")]
    run = failed_run(client, trace, "a", shop().replace(tasks=tasks, continue_on_failure=True))

    assert run.result().errors["check"].code == "CREW_DEPENDENCY_NOT_MET"


def test_failed_items_take_an_amendment_unless_they_have_their_own(database_url, client, trace):
    run = failed_run(client, trace, "bc")
    own = run.children()[2]
    own.amend(own.team.replace(tasks=[Task("check", "own {item}")]))
    trace.break_("new b")
    run.amend(shop("new {item}"))
    run.resume()
    assert "new b is broken" in run.wait().error.message

    run.amend(shop("newer {item}"))
    run.resume()

    assert run.wait().output == ["A", "NEWER B", "OWN C"]


def test_items_that_have_not_started_take_an_amendment(client, trace):
    trace.hold("a")
    run = client.submit(shop(concurrency=1), inputs=trace.inputs)
    until(lambda: _attend(run) and trace.order and run.steps()[-1].status == "sleeping")

    with pytest.raises(DefinitionError, match="keeps its items"):
        run.amend(shop("x", for_each=None))
    run.amend(shop("new {item}", concurrency=2))
    trace.reached("new c")
    trace.release("a")

    assert run.wait().output == ["A", "NEW B", "NEW C"]


def test_a_failed_task_starts_afresh_on_another_list(client, trace):
    run = failed_run(client, trace, "y", shop(for_each="rows"), rows=["x", "y"])

    with pytest.raises(DefinitionError, match="started without the input 'rows'"):
        run.amend(shop("{item} of {rows}", for_each="rows"))
    run.amend(shop())
    run.resume()

    assert run.wait().output == [*"ABC"]


def test_a_fork_keeps_the_completed_items_and_makes_the_others_with_its_team(client, trace):
    run = failed_run(client, trace, "b")
    [found] = run.events(types="task:completed")

    assert run.fork(team=shop("new {item}")).wait().output == ["A", "NEW B", "C"]
    early = run.fork(at=found.id, team=shop("early {item}"))
    assert early.wait().output == ["EARLY A", "EARLY B", "EARLY C"]
    assert (trace.order.count("a"), run.status) == (1, "failed")


TEAM_FILE = """
kind: crew
name: buyer
tasks:
  all:
    description: Go
    queue: checks
    agent:
      kind: crew
      name: inner
      agents: {ann: {policy: "checking:check"}}
      tasks:
        check: {description: "Check {item}", for_each: rows}
"""


def test_workers_serve_the_items_of_a_nested_crew_in_a_team_file(cluster, shell):
    Path("checking.py").write_text("def check(ctx):\n    return ctx.task.description\n")
    Path("buyer.yaml").write_text(TEAM_FILE)
    shell.workers(1, "buyer.yaml", "--queues", "default,checks")

    done = shell.run("run", "buyer.yaml", "-i", 'rows=["a", "b"]', "--json").json

    assert done["output"] == ["Check a", "Check b"]
    with Client() as client:
        children = client.get(done["run_id"]).children()
        assert [step.queue for child in children for step in child.steps()] == ["checks"] * 2
