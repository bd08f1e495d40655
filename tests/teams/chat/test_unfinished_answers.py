"""A conversation that gave no whole answer doesn't pass for one that did."""

import pytest

from orchestrator import Agent, Crew, GroupChat, NestedChat, Reply, RunError, Swarm, Task
from tests.support.provider import Say
from tests.teams.chat.play import Play
from tests.teams.chat.play import chat as flow_of
from tests.teams.chat.teams import chat

pytestmark = pytest.mark.filterwarnings("ignore::orchestrator.NoWorkers")

PING = Agent("ping", policy=lambda: Reply("", handoff="pong"))
PONG = Agent("pong", policy=lambda: Reply("", handoff="ping"))
ENDLESS = Swarm("endless", agents=[PING, PONG])
TERSE = Agent("terse", model="openai:m", max_tokens=5)
CUT = Say("The total is", cut_off=True)


@pytest.fixture
def short_backstop(monkeypatch):
    monkeypatch.setattr("orchestrator.teams.chat.base.DEFAULT_MAX_ROUNDS", 4)


def test_a_swarm_that_only_hands_off_fails_and_a_resume_gives_it_as_many_turns_again():
    play = Play(flow_of(kind=Swarm, summary="last")).say(*["x"] * 100, handoff="a")
    assert (play.ending, play.report()["output"], play.doing) == ("NO_ANSWER", None, None)

    assert play.resume().say(*["x"] * 99, handoff="a").doing == "turn a"
    assert play.say(handoff="a").ending == "NO_ANSWER"
    assert play.resume().say("At last").summarise().report()["output"] == "At last"


def test_a_swarm_that_talks_with_its_user_just_ends_at_the_backstop(short_backstop):
    play = Play(flow_of(kind=Swarm))
    for _ in range(3):
        play.say(handoff="user").reply("answer", "More")

    assert play.say(handoff="user").stop_code == "MAX_ROUNDS"


def test_a_group_chat_fails_only_if_nobody_ever_said_anything(client, short_backstop):
    silent = GroupChat("c", agents=[PING, PONG])
    wordy = Agent("ping", policy=lambda: Reply("I think so. And you?", handoff="pong"))

    assert client.submit(silent, "Help").wait().error.code == "NO_ANSWER"
    assert client.run(silent.with_agent(wordy), "Help").stop_code == "MAX_ROUNDS"


def test_an_amendment_mends_a_swarm_that_only_handed_off(client, short_backstop):
    run = client.submit(ENDLESS, "Help")
    assert "pong handed off to ping" in run.wait().error.message

    run.amend(ENDLESS.with_agent(Agent("ping", policy=lambda: "Here you are")))
    run.resume()

    assert run.wait().output == "Here you are"


@pytest.mark.parametrize(
    "outer", [Crew("c", tasks=[Task("t", "Help", agent=ENDLESS)]), chat(agents=[ENDLESS])]
)
def test_it_fails_the_team_that_it_is_nested_in(client, short_backstop, outer):
    with pytest.raises(RunError, match="nobody has answered"):
        client.run(outer, "Help")


def test_a_summary_says_that_the_last_message_was_cut_off(client, provider):
    provider.script(CUT)

    result = client.run(GroupChat("c", agents=[TERSE], max_rounds=1, summary="last"), "Sum up")

    assert result.summary == "The total is [cut off by a token limit]"


def test_a_model_that_sums_up_is_told_too(client, provider):
    provider.script(CUT, "Unclear")

    client.run(GroupChat("c", agents=[TERSE], model="openai:m", max_rounds=1, summary="llm"), "Go")

    assert "terse: The total is [cut off by a token limit]" in provider.requests[-1].last


@pytest.mark.parametrize(
    "team",
    [
        chat(agents=[Agent("a"), GroupChat("side", agents=[TERSE], max_rounds=1)]),
        chat(nested=[NestedChat("side", agents=[TERSE], after="a", max_rounds=1)]),
    ],
)
def test_what_a_nested_team_hands_up_stays_truncated(client, provider, team):
    provider.script(CUT)

    said = client.run(team.replace(max_rounds=2), "Go").messages[2]

    assert (said.source, said.content, said.status) == ("side", "The total is", "truncated")
