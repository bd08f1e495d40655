"""Controls that come between turns, together, or late."""

import pytest

from orchestrator import Agent, ConflictError, Crew, DefinitionWarning, NestedChat, Swarm, Task
from orchestrator.engine.run.coordinator import coordinate
from orchestrator.selection import PrioritySelector, Rule
from orchestrator.termination import (
    FunctionTermination,
    SourceMatchTermination,
    TextMentionTermination,
)
from tests.support import functions
from tests.teams.chat.test_running import chat, sources

HUMAN = Agent("h", kind="human")
STOP = TextMentionTermination("STOP")


pytestmark = pytest.mark.isolated_client


def contents(result):
    return [message.content for message in result.messages]


def test_an_answer_and_a_message_keep_their_order(client):
    run = client.submit(chat(agents=[HUMAN, Agent("a")], max_rounds=2), "Go")

    run.answer(run.wait().requests[0].id, "first")
    run.send("second")

    assert contents(run.wait()) == ["Go", "first", "second", "a"]


@pytest.mark.parametrize("is_chosen", [False, True])
@pytest.mark.parametrize(("text", "speakers"), [("STOP", "user user"), ("urgent", "user user c")])
def test_a_turn_that_has_not_begun_is_decided_anew(client, is_chosen, text, speakers):
    selection = PrioritySelector(rules=[Rule("user", "c", contains="urgent")])
    run = client.submit(chat(selection=selection, termination=STOP, max_rounds=1), "Go")
    if is_chosen:
        coordinate(client._backend.engine, run.id)

    run.send(text)

    assert sources(run.wait()) == speakers


def test_a_control_does_not_start_the_clock(client):
    run = client.submit(chat(agents=[HUMAN, Agent("a")], timeout=600, max_rounds=2), "Go")
    run.answer(run.wait().requests[0].id, "hi")
    run.update_state(k=1)

    client.advance("1h")

    assert run.wait().stop_code == "MAX_ROUNDS"


def test_a_message_that_nobody_would_see_is_refused(client):
    run = client.submit(chat(max_messages=2), "Go")
    run.send("one")

    with pytest.raises(ConflictError, match="is ending"):
        run.send("two")
    assert contents(run.wait()) == ["Go", "one"]


def test_a_swarm_answers_what_is_sent_while_its_reply_is_checked(client):
    def check(messages):
        if len(messages) == 2:
            run.send("More")

    team = Swarm("s", agents=[Agent("a", policy=functions.echo)], termination=check)
    run = client.submit(team, "Go")

    assert contents(run.wait()) == ["Go", "Go", "More", "More"]


@pytest.mark.parametrize(
    "team",
    [
        chat(agents=[HUMAN], termination=STOP | FunctionTermination(lambda: None)),
        chat(termination=STOP, nested=[NestedChat("side", agents=[HUMAN], after="a")]),
    ],
)
def test_a_chat_that_is_over_waits_for_nobody(client, team):
    run = client.submit(team, "Go")
    run.wait()

    run.send("STOP")

    assert (run.wait().stop_code, run.result().requests) == ("TEXT_MENTION", [])


def test_each_message_triggers_its_own_nested_chat(client):
    sides = [
        NestedChat(name, agents=[Agent("x", policy=functions.echo)], keywords=name, max_rounds=1)
        for name in ("legal", "billing")
    ]
    run = client.submit(chat(nested=sides, max_rounds=1), "Go")

    run.send("ask legal")
    run.send("ask billing")

    assert [(n.name, n.summary) for n in run.wait().nested] == [
        ("legal", "user: ask legal"),
        ("billing", "user: ask billing"),
    ]


def test_stop_drops_a_seated_crew_after_its_step_at_work(client):
    tasks = [Task(name, "Do it", human_input=name == "c") for name in "abc"]
    crew = Crew("desk", agents=[Agent("x", policy=lambda: run.stop() or "done")], tasks=tasks)
    run = client.submit(chat(agents=[crew]), "Go")

    result = run.wait()

    assert result.stop_code == "STOPPED"
    assert [task.status for task in result.nested[0].tasks.values()] == [
        "completed",
        "cancelled",
        "cancelled",
    ]


def test_a_turn_that_fails_after_a_stop_is_not_retried(client):
    tries, summaries = [], []

    def flaky(ctx):
        tries.append(ctx.attempt)
        if len(tries) == 1:
            run.stop()
            raise ConnectionError
        return "Late"

    team = chat(agents=[Agent("a", policy=flaky)], summary=lambda: summaries.append(1) or "Sum")
    run = client.submit(team, "Go")

    result = run.wait()

    assert (result.stop_code, contents(result), tries, summaries) == ("STOPPED", ["Go"], [1], [1])


def test_an_amendment_keeps_an_old_lambda_beside_a_new_one(client):
    run = client.submit(chat(termination=[lambda messages: len(messages) == 2 and "old"]), "Go")

    run.amend(run.team.replace(termination=[lambda: None, *run.team.termination.conditions]))

    assert run.wait().stop_reason == "old"


def test_any_participant_can_be_removed(client):
    sides = [
        NestedChat("s1", agents=["a", "b"], keywords="x"),
        NestedChat("s2", agents=["b"], after="a"),
    ]
    run = client.submit(chat(nested=sides), "Go", agent="a")

    run.amend(run.team.without_agent("a"))

    assert (sources(run.wait()), [side.agents for side in run.team.nested]) == (
        "user b c b",
        [("b",)],
    )


def test_a_status_leaves_the_chats_policy_with_the_chat():
    assert chat().with_status("a", "idle").agents[0].policy is None


@pytest.mark.parametrize(
    ("guest", "status"), [(HUMAN, "waiting"), (Agent("g", status="busy"), "completed")]
)
def test_a_handoff_to_an_unlisted_human_or_a_busy_agent(client, guest, status):
    assert client.run(Swarm("s", agents=[Agent("a", policy=lambda: guest)]), "Go").status == status


def test_a_swarm_goes_on_with_an_agent_that_had_said_its_most(client):
    team = Swarm("s", agents=[Agent("a", policy=functions.echo, max_consecutive_replies=1)])
    first = client.run(team, "One")

    assert client.run(team, "Two", messages=first.messages, agent=first.agent).output == "Two"


def test_a_condition_that_names_nobody_warns():
    with pytest.warns(DefinitionWarning, match="unknown agent 'z'"):
        chat(termination=SourceMatchTermination("z"))
