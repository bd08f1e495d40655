"""Teams inside chats, on the real engine."""

import pytest

from orchestrator import (
    Agent,
    Crew,
    Deadline,
    GroupChat,
    NestedChat,
    RunError,
    Task,
    UsageError,
)
from tests.support import functions
from tests.support.teams import chat_of
from tests.teams.chat.teams import chat, sources

pytestmark = pytest.mark.filterwarnings("ignore::orchestrator.NoWorkers")


def with_side(policy, **options):
    side = NestedChat(
        "side", **{"agents": [Agent("x", policy=policy)], "max_rounds": 1, "after": "a", **options}
    )
    return chat(agents="a b", nested=[side], max_rounds=2)


@pytest.mark.parametrize(
    ("options", "seen", "state"),
    [
        ({}, "a: a|chat|None", {"k": 1}),
        ({"prompt": "On {topic}", "share_transcript": True}, "Go a On bees|chat|None", {"k": 1}),
        ({"share_state": True}, "a: a|chat|1", {"k": 2}),
    ],
)
def test_what_a_nested_chat_shares(client, options, seen, state):
    def policy(messages, ctx):
        before, ctx.state["k"] = ctx.state.get("k"), 2
        return f"{' '.join(m.content for m in messages)}|{ctx.parent}|{before}"

    result = client.run(
        with_side(policy, **options), "Go", state={"k": 1}, inputs={"topic": "bees"}
    )

    assert (sources(result), result.messages[2].content, result.state) == (
        "user a side b",
        seen,
        state,
    )
    assert sources(result.nested[0]) == "user x"


def test_function_and_manual_triggers(client):
    by_function = with_side(lambda: "x", after=None, when=lambda messages: len(messages) == 2)
    by_key = with_side(lambda: "x", after=None, state_key="escalate").replace(max_rounds=3)

    result = client.run(by_key, "Go", state={"escalate": True})

    assert (sources(result), result.state) == ("user a side b a", {})
    assert sources(client.run(by_function, "Go")) == "user a side b"


def test_summaries(client, provider):
    provider.script("Short", "no JSON", '{"decisions": ["Ship"], "contributions": {"x": "yes"}}')

    def summary(how):
        return client.run(
            with_side(lambda: "yes", summary=how).replace(model="openai:x"), "Go"
        ).messages[2]

    assert summary(lambda messages: f"{len(messages)} said").content == "2 said"
    assert summary("llm").content == "Short"
    reflection = summary("reflection")
    assert reflection.content == "Decisions:\n- Ship\nOpen points: none\nWho said what:\n- x: yes"
    assert reflection.metadata["reflection"]["decisions"] == ["Ship"]


def test_send_and_stop_address_a_running_nested_chat(anywhere):
    side = NestedChat("side", agents=[Agent("h", kind="human")], after="ann")
    run = anywhere.submit(chat_of(functions.echo, nested=[side]), "Go")
    assert run.wait().requests[0].task == "side"

    with pytest.raises(UsageError, match="Valid: side"):
        run.send("x", to="other")
    run.send("Settled", to="side")
    run.stop(to="side")

    result = run.wait()
    assert (result.nested[0].stop_code, sources(result), result.output) == (
        "STOPPED",
        "user ann side bob",
        "Settled",
    )


def test_a_crew_is_a_participant(client):
    desk = Crew("desk", agents=[Agent("x", policy=functions.echo)], tasks=[Task("t", "Check")])

    result = client.run(chat(agents=[Agent("a"), desk], max_rounds=2), "Go")

    assert result.output == "The crew's request: user: Go\na: a\n\nYour task: Check"
    assert result.nested[0].tasks["t"].status == "completed"


def test_a_seated_team_is_not_asked_as_if_it_were_an_agent(client):
    inner = GroupChat("inner", agents=[Agent("bob", policy=lambda: "Hi")], max_rounds=1)
    asker = Agent("ann", policy=lambda ctx: ctx.ask("inner", "Hello?"))

    with pytest.raises(RunError, match="inner is a team"):
        client.run(GroupChat("outer", agents=[asker, inner], max_rounds=1, max_retries=0), "Go")


def test_the_chats_deadline_holds_for_a_person_whom_a_policy_asks(client):
    agents = [Agent("ann", policy=lambda ctx: ctx.ask("h", "Well?")), Agent("h", kind="human")]
    team = GroupChat("chat", agents=agents, max_rounds=1, deadline=Deadline("1h", "nothing"))

    [request] = client.run(team, "Go").requests

    assert request.deadline is not None
