"""A message that is sent during a turn comes after that turn."""

import pytest

from orchestrator import (
    Agent,
    Client,
    Crew,
    GroupChat,
    Message,
    NestedChat,
    Reply,
    Swarm,
    Task,
    tool,
)
from orchestrator.selection import PrioritySelector, Rule
from tests.support.provider import call
from tests.teams.chat.teams import chat

pytestmark = [
    pytest.mark.isolated_client,
    pytest.mark.filterwarnings("ignore::orchestrator.NoWorkers"),
]


@pytest.fixture
def interrupted(client):
    """Makes a policy that quotes the last message, and has `sent` arrive during its first turn."""

    def make(*sent, to=None, **reply):
        waiting = list(sent)

        def policy(messages, ctx):
            fields = reply if waiting else {}
            while waiting:
                client.get(ctx.run_id).send(waiting.pop(0), to=to)
            return Reply(f"re {messages[-1].content}", **fields)

        return policy

    return make


def contents(result):
    return [message.content for message in result.messages]


@tool(approval=True)
def refund(order: str) -> str:
    return "refunded"


@pytest.mark.parametrize("kind", [Swarm, GroupChat])
def test_what_is_sent_during_a_turn_is_shown_last_and_answered(client, interrupted, kind):
    team = kind("t", agents=[Agent("a", policy=interrupted("one", "two"))], max_rounds=2)

    assert contents(client.run(team, "Go")) == ["Go", "re Go", "one", "two", "re two"]


@pytest.mark.parametrize("kind", [Swarm, GroupChat])
def test_what_is_sent_during_an_approval_is_the_last_that_a_model_reads(provider, kind):
    provider.script(call("refund", order="A1"), "Refunded", "Nine to five")
    team = kind("t", agents=[Agent("a", model="openai:m", tools=[refund])], max_rounds=2)
    with Client() as client:
        run = client.submit(team, "Refund A1")
        [request] = run.wait().requests

        run.send("Your hours?")
        run.approve(request.id)

        said = [message.content for message in run.wait().messages if not message.is_call]
    assert said == ["Refund A1", "Refunded", "Your hours?", "Nine to five"]
    assert [turn[:2] for turn in provider.requests[-1].turns[-2:]] == [
        ("assistant", "Refunded"),
        ("user", "Your hours?"),
    ]


def test_a_person_who_can_read_it_before_answering_comes_after_it(client):
    team = chat(lambda messages: messages[-1].content, [Agent("h", kind="human"), Agent("a")])
    run = client.submit(team.replace(max_rounds=2), "Go")
    [request] = run.wait().requests

    run.send("Meanwhile")
    run.answer(request.id, "Mine")

    assert contents(run.wait()) == ["Go", "Meanwhile", "Mine", "Mine"]


def test_a_swarm_does_not_wait_for_a_user_who_has_spoken_meanwhile(client, interrupted):
    team = Swarm("s", agents=[Agent("a", policy=interrupted("Order 55", handoff="user"))])

    assert contents(client.run(team, "Go")) == ["Go", "re Go", "Order 55", "re Order 55"]


def test_the_receiver_of_a_handoff_answers_it(client, interrupted):
    policy = interrupted("And this", handoff="b")

    result = client.run(Swarm("s", agents=[Agent("a"), Agent("b")], policy=policy), "Go")

    assert (result.agent, result.output) == ("b", "re And this")


def test_a_seated_team_is_asked_again_about_what_it_never_saw(client, interrupted):
    seated = Swarm("desk", agents=[Agent("a", policy=interrupted("And this"))])

    said = contents(client.run(Swarm("s", agents=[seated]), "Go"))

    assert said[:3] == ["Go", "re Go", "And this"]
    assert said[3].endswith("user: And this")


def test_it_comes_after_the_summary_of_a_nested_chat_that_was_at_work(client, interrupted):
    lawyer = Agent("lawyer", policy=interrupted("And this"))
    side = NestedChat("legal", agents=[lawyer], after="a", max_rounds=1)

    result = client.run(chat(lambda m: m[-1].content.upper(), nested=[side], max_rounds=2), "Go")

    assert contents(result) == ["Go", "GO", "re a: GO", "And this", "AND THIS"]


def test_a_nested_chat_keeps_the_same_order(client, interrupted):
    inner = Swarm("desk", agents=[Agent("a", policy=interrupted("And this", to="t"))])

    result = client.run(Crew("c", tasks=[Task("t", "Go", agent=inner)]))

    assert contents(result.nested[0])[2:] == ["And this", "re And this"]
    assert result.output == "re And this"


def test_a_fork_from_the_middle_of_the_turn_keeps_it(client, interrupted):
    run = client.submit(Swarm("s", agents=[Agent("a", policy=interrupted("And this"))]), "Go")
    whole = contents(run.wait())

    for event in run.events(types="message:received"):
        assert contents(run.fork(at=event.id).wait()) == whole


def test_rules_and_conditions_take_it_for_the_last_message(client, interrupted):
    checked = []
    team = chat(
        interrupted("It is urgent"),
        selection=PrioritySelector(rules=[Rule("a", "c", contains="urgent")]),
        termination=lambda messages: checked.append(messages[-1].content),
        max_rounds=2,
    )

    result = client.run(team, "Go")

    assert (result.agent, checked) == ("c", contents(result))


def test_the_turn_and_the_message_each_trigger_in_their_order(client, interrupted):
    def side(name, word):
        agents = [Agent("x", policy=lambda: name)]
        return NestedChat(name, agents=agents, when=lambda m: m[-1].content == word, max_rounds=1)

    sides = [side("of the message", "And this"), side("of the turn", "re Go")]

    result = client.run(chat(interrupted("And this"), nested=sides, max_rounds=2), "Go")

    assert [nested.name for nested in result.nested] == ["of the turn", "of the message"]


def test_a_chat_that_its_limit_ends_says_what_was_left_unanswered(client, interrupted):
    result = client.run(chat(interrupted("Wait"), max_rounds=1), "Go")
    summed = client.run(chat(interrupted("Wait"), max_rounds=1, summary="last"), "Go")

    assert (contents(result), result.output) == (["Go", "re Go", "Wait"], "re Go")
    assert result.summary.endswith("1 sent during the last turn got no answer")
    assert summed.summary == "re Go"


def test_a_sent_tool_result_moves_with_the_rest(client, interrupted):
    found = Message("db", "42", content_type="function_result")
    team = chat(interrupted(found, "And this"), max_rounds=2)

    assert contents(client.run(team, "Go")) == ["Go", "re Go", "42", "And this", "re And this"]
