"""Arenas on the real engine."""

from pathlib import Path

import pytest

from orchestrator import Agent, Crew, DefinitionError, RunError, Task, load_team
from orchestrator.arena import Arena, ConversationEnvironment, Environment, Orchestrator
from tests.support import functions
from tests.support.games import Dealer, Hands, card_game

pytestmark = pytest.mark.filterwarnings("ignore::orchestrator.NoWorkers")

AGENTS = [Agent(name, policy=lambda messages: f"<{messages[-1].content}>") for name in "ab"]


def test_by_default_agents_act_in_turn_and_see_everything(client):
    result = client.run(Arena("talk", AGENTS, max_steps=2))

    assert [(m.source, m.content) for m in result.messages] == [("a", "<>"), ("b", "<a: <>>")]
    assert (result.stop_code, result.rounds, result.agent) == ("MAX_STEPS", 2, "b")


def test_the_description_reaches_policies_and_models(client, provider):
    provider.script("Hello")
    agents = [Agent("m", model="openai:x"), Agent("p", policy=lambda messages: messages[0].content)]
    room = ConversationEnvironment(description="A quiet room")

    result = client.run(Arena("talk", agents, room, max_steps=2), "Begin")

    assert ("A quiet room" in provider.requests[0].system, provider.requests[0].last) == (
        True,
        "user: Begin",
    )
    assert result.output == "A quiet room"


def test_fields_are_checkpointed_and_hidden_information_stays_hidden(anywhere, trace):
    result = anywhere.run(card_game, inputs=trace.inputs)

    cards = result.checkpoint["environment"]["cards"]
    assert [m.content for m in result.messages] == [f"I hold {cards[name]}" for name in "abab"]
    assert (result.stop_code, result.checkpoint["orchestrator"]["deals"]) == ("TERMINAL", 1)


def test_a_step_that_runs_again_draws_the_same_and_repeats_no_act(client, trace):
    trace.break_("b acts")
    brittle = card_game.replace(max_retries=0)
    with pytest.raises(RunError, match="step 1 failed"):
        client.run(brittle, inputs=trace.inputs, run_id="r")
    trace.mend("b acts")

    result = client.run(brittle, inputs=trace.inputs, run_id="r")

    assert trace.order == ["a acts", "b acts", "b acts", "a acts", "b acts"]
    assert result.messages[0].content == f"I hold {result.checkpoint['environment']['cards']['a']}"


def test_true_ends_the_run_also_from_an_async_step(client):
    class Once(Orchestrator):
        async def step(self, agents):
            self.environment.add_message("host", await self.act(agents[1], {"n": 1}))
            return True

    result = client.run(Arena("once", AGENTS, orchestrator=Once))

    assert (result.output, result.stop_code) == ('<{"n": 1}>', "DONE")


def test_a_human_acts_through_a_request_and_the_arena_can_be_stopped(client):
    run = client.submit(Arena("duel", [Agent("me", kind="human"), AGENTS[0]]), "Your move")
    [request] = run.wait().requests
    run.answer(request.id, "e4")
    run.send("Hurry")

    assert (request.agent, run.wait().requests[0].prompt.count("e4")) == ("me", 2)
    run.stop()
    assert (run.result().stop_code, run.result().requests) == ("STOPPED", [])


def test_an_arena_is_a_team_like_any_other(client, trace):
    Path("game.yaml").write_text("""
kind: arena
name: game
agents: {a: {policy: "tests.support.games:player"}}
environment: {cls: "tests.support.games:Hands", fields: {rounds: 1}}
orchestrator: tests.support.games:Dealer
""")
    crew = Crew("c", tasks=[Task("play", "Play", agent=load_team("game.yaml"))])

    assert client.run(crew, inputs=trace.inputs).output.startswith("I hold")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"environment": Dealer()}, "subclass of Environment"),
        ({"environment": Environment}, "abstract"),
        ({"environment": {"cls": Hands, "fields": {"rounds": "many"}}}, "rounds"),
        ({"orchestrator": functions.echo}, "subclass of Orchestrator"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(DefinitionError, match=message):
        Arena("bad", AGENTS, **options)


@pytest.mark.parametrize("change", [{"board": {1: "x"}}, {"moves": 0.5}])
def test_fields_that_would_not_come_back_the_same_fail_their_own_step(client, change):
    class Careless(Orchestrator):
        board: dict | None = None
        moves: int = 0

        def step(self, agents):
            vars(self).update(change)

    with pytest.raises(RunError, match=f"(?s)step 1 failed.*{next(iter(change))}"):
        client.run(Arena("bad", AGENTS, orchestrator=Careless))


def test_removing_the_human_withdraws_the_request_and_nobody_left_ends_it(client):
    run = client.submit(
        Arena("duel", [Agent("me", kind="human"), AGENTS[0].replace(status="busy")])
    )
    run.wait()

    run.amend(run.team.without_agent("me"))

    assert (run.wait().stop_code, run.result().requests) == ("NO_SPEAKER", [])
