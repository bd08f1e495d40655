"""What users' own tests are given."""

from pathlib import Path

import pytest
from pydantic import BaseModel, Field

from orchestrator import Agent, Crew, GroupChat, RunError, Task
from orchestrator.testing import Crashed, IsolatedClient, ScriptedModel
from tests.support.teams import crew_of, model_crew


def test_an_unexpected_request_fails_the_run_and_an_unused_reply_the_test():
    with pytest.raises(RunError, match="no reply left for request 1"), IsolatedClient() as client:
        client.run(model_crew(model=ScriptedModel()))
    with (
        pytest.raises(AssertionError, match=r"never asked for \['Two'\]"),
        IsolatedClient() as client,
    ):
        client.run(model_crew(model=ScriptedModel("One", "Two")))
    with pytest.raises(AssertionError, match="never asked"), ScriptedModel("One"):
        pass


def test_the_client_ignores_the_environment_and_reaches_no_provider(monkeypatch, provider):
    monkeypatch.setenv("ORCHESTRATOR_DATABASE_URL", "postgresql://127.0.0.1:1/nowhere")
    team = model_crew()

    with IsolatedClient() as client:
        with pytest.raises(RunError, match="a test tried to reach openai"):
            client.run(team)
        scripted = team.with_model(ScriptedModel(lambda request: request.turns[-1].text))
        assert client.run(scripted).output == "Your task: Do the job"

    assert list(Path().iterdir()) == []


@pytest.mark.parametrize(("when", "done"), [("before", "ab"), ("after", "abb")])
def test_a_crash_at_a_chosen_point_and_the_same_call_resumes(when, done):
    made = []
    crew = crew_of(lambda ctx: made.append(ctx.task.name) or "x", "a", "b")

    with IsolatedClient() as client:
        client.crash(when, "step:b")
        with pytest.raises(Crashed):
            client.run(crew, run_id="r")
        result = client.run(crew, run_id="r")

    assert ("".join(made), result.metrics["takeovers"]) == (done, 1)


def test_a_crash_that_never_comes_fails_the_test():
    with pytest.raises(AssertionError, match="never happened"), IsolatedClient() as client:
        client.crash("after", "tool:pya")


class Part(BaseModel):
    count: int = Field(gt=2)


class Report(BaseModel):
    title: str
    parts: list[Part] = Field(min_length=1)
    note: str | None


def test_echo_stands_in_for_unlisted_agents_and_needs_no_exact_fit():
    class Coded(BaseModel):
        code: str = Field(pattern="^[0-9]+$")

    stranger = Agent("x", model="openai:x", output_type=Coded)

    with IsolatedClient() as client:
        assert (
            "[echo]"
            in client.run(crew_of(lambda ctx: ctx.ask(stranger, "Hi")).with_model("echo")).output
        )


def test_echo_dry_runs_any_team():
    agents = [Agent(name) for name in "abc"]
    chat = GroupChat("talk", agents=agents, selection="llm", summary="reflection", max_rounds=2)
    board = Crew("board", agents=agents, tasks=[Task("rule", "Rule")], process="consensus")
    tasks = [
        Task("talk", "Talk", agent=chat),
        Task("board", "Meet", agent=board),
        Task("sum", "Sum up", output_type=Report),
    ]
    crew = Crew(
        "all",
        agents=agents,
        tasks=tasks,
        process="hierarchical",
        manager_model="openai:x",
        planning_model="openai:x",
        memory="m",
        embedder="openai:e",
    )

    with IsolatedClient() as client:
        result = client.run(crew.with_model("echo"))

    assert result.output == {"title": "[echo]", "parts": [{"count": 3}], "note": None}
    assert result.tasks["talk"].output.startswith("[echo] ")
    assert (list(result.usage_by_model), result.usage.cost_usd) == (["echo"], 0)
