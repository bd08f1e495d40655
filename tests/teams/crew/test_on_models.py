"""The tools that a crew offers to models, through the real SDK."""

import pytest

from orchestrator import Agent, Client, Review, RunError
from orchestrator.core.definitions.model import RateLimit
from orchestrator.store import rates, schema
from orchestrator.store.database import Database
from tests.support import functions
from tests.support.activity import activity
from tests.support.processes import CODE
from tests.support.provider import Say, call
from tests.support.waiting import until
from tests.teams.crew.play import crew, task
from tests.teams.crew.test_running import Size


def test_a_model_delegates_and_the_receiver_is_told_why(client, provider):
    provider.script(call("delegate", reason="Needs maths", to="'BOB'"), "Sum")

    result = client.run(crew(task()))

    asked, handed = provider.requests
    assert "- bob" in asked.system
    assert list(asked.tools["delegate"]["parameters"]["properties"]) == ["reason", "to"]
    assert "ann handed it on: Needs maths" in handed.last
    assert (result.tasks["t"].delegation_chain, result.tasks["t"].usage.model_calls) == (
        ["ann", "bob"],
        2,
    )


def test_a_refused_model_is_told_why_and_loses_the_tool(client, provider):
    provider.script(call("delegate", reason="x", to="zed"), "Fine")

    assert client.run(crew(task())).tasks["t"].delegation_chain == []
    assert "Valid: ann, bob, cy" in provider.requests[1].last
    assert provider.requests[1].tools == {}


def test_a_manager_assigns_and_reviews_and_mends_its_mistakes(client, provider):
    provider.script(
        call("assign", agent="nobody", reason="x"),
        call("assign", agent="Cy", reason="Knows it"),
        "First",
        "Looks fine to me",
        call("submit_review", decision="approved", feedback="", score=9),
        call("submit_review", decision="needs_revision", feedback="Longer", score=0.4),
        "Second",
        "Approved.",
    )

    result = client.run(crew(task(agent=None), process="hierarchical", manager_model="openai:big"))

    done = result.tasks["t"]
    assert (done.agent, done.assignment, done.output) == ("cy", "Knows it", "Second")
    assert [(r.reviewer, r.decision) for r in done.reviews] == [
        ("manager", "needs_revision"),
        ("manager", "approved"),
    ]
    assert [r.body["model"] for r in provider.requests] == [
        "big",
        "big",
        "x",
        "big",
        "big",
        "big",
        "x",
        "big",
    ]
    assert provider.requests[6].last.endswith("First\n\nFeedback: Longer")


def test_a_reviewer_that_is_never_clear_fails_the_task_and_has_no_once_tools(client, provider):
    agents = [Agent("ann"), Agent("bob", max_iterations=2, tools=[functions.pay, functions.act])]
    provider.script("Draft", "Hmm", "Well")

    with pytest.raises(RunError) as raised:
        client.run(crew(task(review=Review("bob"), max_retries=0), agents=agents))

    assert raised.value.code == "CREW_REVIEW_FAILED"
    assert list(provider.requests[-1].tools) == ["act", "submit_review"]


def test_models_vote_on_anonymous_candidates(client, provider):
    answers = {"ann": "Red", "bob": "Green", "cy": "Blue"}

    def member(request):
        if "cast_vote" not in request.tools:
            return answers[request.system.removeprefix("You are ").rstrip(".")]
        assert not any(name in request.turns[0][1].split() for name in answers)
        if len(request.turns) == 1:
            return call("cast_vote", choice=9, reason="")
        number = request.turns[0][1].partition(":\nGreen")[0][-1]
        return call("cast_vote", choice=int(number), reason="Calm")

    provider.answer_with(member)

    result = client.run(crew(task(agent=None), process="consensus"))

    assert (result.output, {vote.reason for vote in result.tasks["t"].votes}) == ("Green", {"Calm"})


def test_output_that_does_not_fit_is_asked_for_again_with_the_error(client, provider):
    provider.script('{"units": "many"}', 'Here:\n```json\n{"units": 5}\n```')

    done = client.run(crew(task(output_type=Size), agents="ann")).tasks["t"]

    assert '"units"' in provider.requests[0].last
    assert "units: Input should be a valid integer" in provider.requests[1].last
    assert (done.output, done.raw[:5], done.iterations) == ({"units": 5}, "Here:", 2)


def test_the_plan_is_written_once_and_tool_calls_use_their_own_model(client, provider):
    agents = [Agent("ann", allow_delegation=False), Agent("bob", tools=[functions.echo])]
    provider.script("Go slowly", "A", Say(calls=[("echo", {})]), "B")
    models = {"planning_model": "openai:planner", "function_calling_model": "openai:caller"}

    result = client.run(crew(task("a"), task("b", "bob"), agents=agents, **models))

    assert [request.body["model"] for request in provider.requests] == [
        "planner",
        "x",
        "caller",
        "caller",
    ]
    assert all("Go slowly" in request.turns[0][1] for request in provider.requests[1:])
    assert result.plan == "Go slowly"


def test_a_nested_team_inherits_the_model_and_counts_towards_its_task(client, provider):
    inner = crew(task("x"), agents="ann").model_copy(update={"model": None})
    provider.script("Inner")

    result = client.run(crew(task(agent=inner)))

    assert (result.output, result.tasks["t"].usage) == ("Inner", result.usage)
    assert result.usage.model_calls == 1


def test_max_rpm_holds_across_workers_and_holds_no_slot(cluster, shell, provider):
    shell.workers(2, CODE, "--concurrency", "2")
    provider.answer_with("Done")
    tasks = [task(str(n), async_execution=True) for n in range(8)]

    run = Client().submit(crew(*tasks, agents="ann", max_rpm=3))

    until(lambda: [step.status for step in activity(run).steps] == ["parked"] * 5)
    assert (len(provider.requests), run.result().metrics["retries"]) == (3, 0)


def test_the_limiter_frees_each_call_after_a_minute(database_url):
    now = [1000.5]
    database = Database(database_url, clock=lambda: now[0])
    schema.prepare(database)

    def take_at(moment):
        now[0] = moment
        return database.write(lambda tx: rates.take(tx, [RateLimit("a", 2), RateLimit("b", 9)]))

    assert [take_at(t) for t in (1000.5, 1030, 1031, 1060.5, 1061, 1062)] == [0, 0, 30, 0.5, 0, 28]
    database.close()


def test_a_vote_that_is_both_a_number_and_an_answer_is_asked_for_again(client, provider):
    answers = {"ann": "1", "bob": "2", "cy": "3"}

    def member(request):
        if "cast_vote" not in request.tools:
            return answers[request.system.removeprefix("You are ").rstrip(".")]
        prompt = request.turns[0][1]
        assert "The crew's request: Pick" in prompt
        misplaced = next(n for n in "123" if f"Candidate {n}:\n{n}" not in prompt)
        meant = int(prompt.partition(":\n2")[0][-1])
        return misplaced if len(request.turns) == 1 else call("cast_vote", choice=meant)

    provider.answer_with(member)

    assert client.run(crew(task(agent=None), process="consensus"), "Pick").output == "2"
