"""Only a whole answer of a nested conversation becomes a task's output."""

import pytest

from orchestrator import Agent, Crew, GroupChat, Reply, RunError, Swarm, Task
from tests.support.provider import Say

CUT = Say("The total is", cut_off=True)
TERSE = GroupChat("g", agents=[Agent("a", model="openai:m", max_tokens=5)], max_rounds=1)


def crew_around(team):
    return Crew("c", tasks=[Task("t", "Add up", agent=team)], max_retries=1)


def test_a_team_whose_last_message_was_cut_off_is_asked_again(client, provider):
    provider.script(CUT, "42")

    assert client.run(crew_around(TERSE)).output == "42"
    assert "It must be shorter" in provider.requests[-1].last


def test_the_task_fails_if_it_is_cut_off_each_time(client, provider):
    provider.script(CUT, CUT)

    with pytest.raises(RunError) as raised:
        client.run(crew_around(TERSE))

    assert raised.value.result.tasks["t"].error.code == "OUTPUT_TRUNCATED"


def test_a_handoff_that_nobody_took_up_is_no_output(client):
    agents = [Agent("a", policy=lambda: Reply("", handoff="b")), Agent("b", status="offline")]

    with pytest.raises(RunError, match="a only handed off to b"):
        client.run(crew_around(Swarm("s", agents=agents, policy=lambda: "hi")))


@pytest.mark.parametrize("kind", [GroupChat, Swarm])
def test_nor_is_one_that_a_seated_team_handed_up(client, kind):
    agents = [Agent("a", policy=lambda: Reply("", handoff="b")), Agent("b", status="offline")]
    seated = Swarm("s", agents=agents, policy=lambda: "hi")

    with pytest.raises(RunError, match="a only handed off to b"):
        client.run(crew_around(kind("g", agents=[seated], max_rounds=1)))
