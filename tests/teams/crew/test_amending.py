"""Changing a crew while it runs, and mending one that is stuck."""

import pytest

from orchestrator import Agent, ConflictError, Crew, DefinitionError, Model, Review, Verdict
from tests.support import functions
from tests.support.teams import traced_crew
from tests.teams.crew import play
from tests.teams.crew.play import Play
from tests.teams.crew.test_running import executed, task

pytestmark = pytest.mark.filterwarnings("ignore::orchestrator.NoWorkers")


def test_amend_changes_what_is_still_to_come(anywhere, trace, background):
    trace.hold("a")
    run = anywhere.submit(traced_crew, inputs=trace.inputs)
    waiting = background(run.wait)
    trace.reached("a")
    team = run.team
    agents = [*team.agents, Agent("new", policy=functions.count_visits)]

    with pytest.raises(DefinitionError, match="'extra' is missing"):
        run.amend(team.replace(description="{extra}"))
    with pytest.raises(DefinitionError, match="has started"):
        run.amend(team.replace(tasks=team.tasks[1:]))
    run.amend(team.replace(agents=agents, tasks=[team.tasks[0], task("z", agent="new")]))
    trace.release("a")

    result = waiting.result()
    assert (list(result.tasks), result.state) == (["a", "z"], {"visits": ["new"]})
    assert trace.order == ["a"]
    with pytest.raises(ConflictError, match="completed"):
        run.amend(team)


def mended(client, broken, whole):
    run = client.submit(broken)
    assert run.wait().error is not None
    run.amend(whole)
    run.resume()
    return run.wait()


def test_a_failed_task_is_retried_with_the_amended_code_and_limits(client):
    def on_the_third(ctx):
        return "mended" if ctx.attempt == 3 else 1 / 0

    broken = executed(lambda: 1 / 0, task(max_retries=0))

    assert mended(client, broken, executed(on_the_third, task(max_retries=1))).output == "mended"


def test_a_run_paused_for_a_cause_takes_up_the_amendment(client, provider):
    provider.script("Done")
    whole = play.crew(task(), agents="ann")
    keyless = whole.replace(model=Model("openai:x", api_key_env="NO_SUCH_KEY"))

    assert mended(client, keyless, whole).output == "Done"


def test_a_task_sees_dependencies_that_completed_after_it_was_cancelled_or_failed(client):
    def work(task, ctx):
        return 1 / 0 if (task.name, ctx.attempt) == ("a", 1) else list(ctx.outputs)

    def crew(*tasks):
        return executed(work, *tasks, max_retries=0, continue_on_failure=True)

    dependant = task("b", dependencies=["a"])
    whole = crew(task("a", dependencies=["new"]), task("new", share_context=False), dependant)

    tasks = mended(client, crew(task("a"), dependant), whole).tasks

    assert (tasks["a"].output, tasks["b"].output) == (["new"], ["a"])


def test_a_new_member_starts_without_the_old_draft_and_feedback(client):
    def work(task, agent, ctx):
        return [agent.name, ctx.draft, ctx.feedback]

    review = Review(strategy=lambda result: Verdict("rejected" if "ann" in result else "approved"))
    broken, whole = (executed(work, task(agent=name, review=review)) for name in ("ann", "cy"))

    assert mended(client, broken, whole).output == ["cy", None, None]


@pytest.mark.parametrize(("review", "steps"), [(Review("cy"), ["review t cy"]), (None, [])])
def test_a_failed_review_goes_to_the_new_reviewer(review, steps):
    game = Play(play.crew(task(review=Review("bob")))).draft().fail()

    assert game.amend(tasks=[task(review=review)], agents=[Agent("ann"), Agent("cy")]) == []
    assert game.resume().steps == steps
    assert len(game.facts("task:drafted")) == 1


def test_a_failed_task_whose_holder_is_gone_is_assigned_anew():
    game = Play(play.crew(task())).fail()

    assert game.amend(tasks=[task(agent=None)], agents=[Agent("bob")]) == []
    assert game.resume().steps == ["task t bob"]


def test_the_result_keeps_what_a_nested_crew_did_before_an_amendment_renamed_it(client):
    def outer(name):
        inner = executed(lambda: 0, task("deep", agent=executed(lambda: 0, task())), task(name))
        inner = inner if name == "old" else inner.replace(tasks=inner.tasks[1:])
        return Crew("outer", tasks=[task("top", agent=inner, human_input=True)])

    run = client.submit(outer("old"))
    [request] = run.wait().requests
    run.amend(outer("new"))
    run.approve(request.id)

    result = run.wait()
    assert (result.output, result.tasks["top/old"].status) == (0, "completed")
