import pytest

from orchestrator import (
    Agent,
    Budget,
    Crew,
    GroupChat,
    Price,
    Reply,
    Review,
    RunError,
    Task,
    UsageError,
)
from orchestrator.testing import Crashed, ScriptedModel
from tests.support.activity import activity
from tests.support.processes import CODE
from tests.support.provider import INPUT_TOKENS
from tests.support.teams import chat_of, model_crew
from tests.support.waiting import until

pytestmark = pytest.mark.isolated_client


def talk(model, **options):
    return GroupChat(
        "talk", agents=[Agent("a"), Agent("b")], model=model, **{"max_rounds": 3, **options}
    )


def test_every_kind_of_call_is_checked_and_resume_raises_the_budget(client):
    model = ScriptedModel("Plan", "a", "Hi", "Approved")
    task = Task("t", "Do", agent=talk(None, selection="llm", max_rounds=1), review=Review("judge"))
    crew = Crew("c", model=model, planning_model=model, agents=[Agent("judge")], tasks=[task])
    run = client.submit(crew, budget=Budget(model_calls=0, tokens=10**6))

    for allowed in range(4):
        assert (run.wait().error.code, len(model.requests)) == ("BUDGET_EXCEEDED", allowed)
        run.resume(budget=Budget(model_calls=allowed + 1))

    result = run.wait()
    assert (result.status, result.budget) == ("completed", Budget(model_calls=4, tokens=10**6))
    assert list(result.usage_by_agent) == ["planner", "moderator", "a", "judge"]
    assert result.usage_by_model == {model.name: result.usage}


def test_model_calls_is_exact_across_workers_and_the_ledger_equals_what_was_served(
    cluster, shell, provider
):
    shell.workers(2, CODE)
    provider.answer_with("Done")
    tasks = [Task(f"t{n}", "Do", async_execution=True) for n in range(12)]
    run = cluster.submit(model_crew(), tasks=tasks, budget=Budget(model_calls=5))

    assert run.wait().error.code == "BUDGET_EXCEEDED"
    until(lambda: {step.status for step in activity(run).steps} == {"parked"})

    assert len(provider.requests) == len(run.ledger()) == 5
    assert run.result().usage.input_tokens == 5 * INPUT_TOKENS


@pytest.mark.parametrize("budget", [Budget(tokens=1500), Budget(usd=1.5)])
def test_tokens_and_dollars_overshoot_by_one_call_at_most(client, budget):
    team = talk(ScriptedModel("x" * 4000, "x" * 4000, "Last", price=Price(0, 1000)))

    with pytest.raises(RunError, match="is spent") as raised:
        client.run(team, "Go", run_id="r", budget=budget)

    assert (raised.value.result.rounds, raised.value.result.usage.cost_usd) == (
        2,
        pytest.approx(2.002),
    )
    assert client.run(team, "Go", run_id="r", budget=Budget(usd=9, tokens=9999)).output == "Last"


def test_a_job_that_runs_again_does_not_lower_what_an_operator_raised(client):
    run = client.submit(talk("echo"), "Go", run_id="r", budget=Budget(model_calls=1))
    run.resume(budget=Budget(model_calls=3))

    assert client.run(talk("echo"), "Go", run_id="r", budget=Budget(model_calls=1)).rounds == 3


def test_tokens_that_policies_report_count(client):
    run = client.submit(
        chat_of(lambda: Reply("x", output_tokens=6), messages=9), "Go", budget=Budget(tokens=10)
    )

    assert (run.wait().error.code, run.result().rounds) == ("BUDGET_EXCEEDED", 2)


def test_dollars_need_a_known_price(client):
    with pytest.raises(UsageError, match="cost of openai:home-made is unknown"):
        client.submit(talk("openai:home-made"), "Go", budget=Budget(usd=1))
    assert client.list() == []
    asking = chat_of(lambda ctx: ctx.ask(Agent("x", model="openai:home-made"), "Hi"))

    assert client.submit(asking, "Go", budget=Budget(usd=1)).wait().error.code == "PRICE_UNKNOWN"
    assert (
        client.submit(talk("openai:gpt-4.1-mini"), "Go", budget=Budget(usd=1)).status == "pending"
    )


def test_a_call_lost_in_a_crash_is_listed_apart_and_counts_towards_the_budget(client):
    client.crash("after", "model")
    run = client.submit(talk(ScriptedModel("Lost", "Kept")), "Go", budget=Budget(model_calls=2))
    with pytest.raises(Crashed):
        run.wait()

    result = run.wait()

    assert (result.error.code, result.usage.model_calls) == ("BUDGET_EXCEEDED", 1)
    assert [call.agent for call in result.lost_calls] == ["a"]
    assert [entry.status for entry in run.ledger()] == ["lost", "served"]


@pytest.mark.parametrize("budget", [Budget(tokens=1500), Budget(usd=1.5)], ids=["tokens", "usd"])
def test_a_request_that_was_never_answered_counts_with_its_estimate(client, budget):
    model = ScriptedModel("Hi", "Hi", price=Price(1000, 1000))
    run = client.submit(talk(model), "word " * 600, budget=budget)

    for _ in range(2):
        client.crash("after", "model")
        with pytest.raises(Crashed):
            run.wait()

    result = run.wait()
    assert (result.error.code, len(result.lost_calls)) == ("BUDGET_EXCEEDED", 2)
