"""What a model in a conversation is shown of earlier turns."""

import pytest

from orchestrator import Agent, GroupChat, Swarm
from orchestrator.selection import LLMSelector
from tests.support.provider import call
from tests.teams.chat.teams import chat


def look_up(order: int) -> str:
    return f"order {order} is late" + "!" * 3000


def text_of(request):
    return "\n".join(text for _, text, _ in request.turns)


def test_an_agent_is_reminded_of_its_own_tool_calls_and_nobody_else_is(client, provider):
    provider.script(call("look_up", order=7), "Checked", "Sure?", "Yes")
    team = GroupChat(
        "c", agents=[Agent("a", tools=[look_up]), Agent("b")], model="openai:m", max_rounds=3
    )

    result = client.run(team, "Go")

    other, own = map(text_of, provider.requests[2:])
    assert own.index('look_up {"order": 7}') < own.index("order 7 is late") < own.index("Checked")
    assert "more characters]" in own
    assert "order 7" not in other
    assert [message.content for message in result.messages] == ["Go", "Checked", "Sure?", "Yes"]


def test_max_history_tells_a_model_what_is_left_out(client, provider):
    provider.script("one", "two", "three", "four")
    team = GroupChat(
        "c", agents=[Agent("a"), Agent("b")], model="openai:m", max_rounds=4, max_history=2
    )

    client.run(team, "Go")

    assert [request.turns[0][1] for request in provider.requests] == [
        "Go",
        "Go\n\na: one",
        "(1 earlier message is left out here.)",
        "(2 earlier messages are left out here.)",
    ]


@pytest.mark.parametrize(("seated", "first"), [(True, "user: (2 earlier"), (False, "one")])
def test_a_seated_team_is_told_too_and_a_policy_gets_only_messages(client, seated, first):
    last = Agent("z", policy=lambda messages: messages[0].content)
    agents = [Agent("a"), Agent("b"), Swarm("desk", agents=[last]) if seated else last]

    result = client.run(chat(lambda: "one", agents, max_history=1), "Go")

    assert result.output.startswith(first)


def test_a_selector_is_told_what_it_is_not_shown(client, provider):
    provider.script("a", "b", "c")

    client.run(chat(selection=LLMSelector("openai:m", recent=2)), "Go")

    assert ["1 earlier message is left out" in asked.last for asked in provider.requests] == [
        False,
        False,
        True,
    ]
