"""What a run takes over from those before it, and what is kept of a conversation."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from orchestrator import (
    Agent,
    Client,
    ConflictError,
    Crew,
    GroupChat,
    Message,
    Model,
    RunError,
    RunNotFound,
    Swarm,
    Task,
    UsageError,
    workflow,
)
from orchestrator.store import conversations
from orchestrator.termination import MaxMessageTermination
from tests.conversations import teams
from tests.conversations.teams import said
from tests.support.provider import call

pytestmark = pytest.mark.filterwarnings("ignore::orchestrator.NoWorkers")

MODEL = Model("openai:gpt-4.1-mini")


def talk(client, team, *texts, **options):
    return [client.run(team, text, conversation="c", **options).output for text in texts]


def broken(messages):
    if messages[-1].content == "break":
        raise ValueError("broken")
    return f"{len(messages)} messages"


brittle = Swarm("brittle", agents=[Agent("ann", policy=broken)], max_retries=0)


def test_a_swarm_keeps_its_history_its_agent_and_its_state(database_url):
    with Client() as client:
        assert talk(client, teams.counter, "a", "b") == [
            "1 messages, turn 1, on a",
            "3 messages, turn 2, on b",
        ]
        assert talk(client, teams.desk, "my bill", "thanks")[1] == "billing has thanks"
        assert talk(client, teams.desk, "hi", agent="front") == ["front desk"]
        conversation = client.conversation("c")

        results = [run.result() for run in conversation.runs()]
        assert said(conversation.messages()) == [x for r in results for x in said(r.messages)]
        assert len({message.id for message in conversation.messages()}) == 11
        assert {(r.conversation, r.state["turns"]) for r in results[1:]} == {("c", 2)}


def test_given_state_replaces_only_the_keys_that_it_names(client):
    talk(client, teams.counter, "a", state={"name": "Ada", "plan": "free"})
    result = client.run(teams.counter, "b", conversation="c", state={"plan": "paid"})

    assert result.state == {"name": "Ada", "plan": "paid", "turns": 2}


guest = Agent("guest", policy=teams.count)


def hand_to_guest():
    return guest


@pytest.mark.parametrize("is_importable", [True, False])
def test_a_guest_keeps_the_conversation(client, is_importable):
    def make_one():
        return Agent("guest", policy=lambda: "here")

    host = Agent("host", policy=hand_to_guest if is_importable else make_one)
    guest_swarm = Swarm("guests", agents=[host])
    client.run(guest_swarm, "a", conversation="c")
    results = [client.run(guest_swarm, text, conversation="c") for text in "bc"]

    assert [[m.source for m in r.messages] for r in results] == [["user", "guest"]] * 2


def test_a_group_chats_limits_count_each_run_alone_and_its_window_spans_runs(client):
    agents = [Agent("ann", policy=teams.count), Agent("bob", policy=teams.count)]
    chat = GroupChat("chat", agents=agents, termination=MaxMessageTermination(3), max_history=5)

    counts = [output.split()[0] for output in talk(client, chat, "a", "b", "c")]

    assert counts == ["2", "5", "5"]
    assert len(client.conversation("c").messages()) == 9


def test_a_crew_and_a_workflow_reply_with_their_outputs(client):
    first, second = talk(client, teams.counting_crew, "a", "b")
    assert second.startswith("3 messages, turn 2")
    assert talk(client, teams.counting, "c") == ["4 before c"]

    assert said(client.conversation("c").messages()) == [
        *[("user", "a"), ("ann", first), ("user", "b"), ("ann", second)],
        *[("user", "c"), ("counting", "4 before c")],
    ]


@pytest.mark.parametrize("kind", ["swarm", "crew", "workflow", "seated"])
def test_every_kind_shows_its_models_the_earlier_messages(client, provider, kind):
    ann = Agent("ann", model=MODEL)
    swarm = Swarm("help", agents=[ann])
    team = {
        "swarm": swarm,
        "crew": Crew("help", agents=[ann]),
        "workflow": workflow(name="help")(lambda ctx, task: ctx.ask(ann, task)),
        "seated": Crew("outer", agents=[ann], tasks=[Task("job", "Help", agent=swarm)]),
    }[kind]
    provider.script("Hello Ada", "Ada")

    assert talk(client, team, "I am Ada", "Who am I?") == ["Hello Ada", "Ada"]

    sent = "\n".join(text for _, text, _ in provider.requests[1].turns)
    assert sent.index("I am Ada") < sent.index("Hello Ada") < sent.index("Who am I?")


def test_in_a_group_chat_only_their_author_sees_earlier_tool_calls(client, provider):
    agents = [Agent("ann", tools=[teams.refund]), Agent("bob")]
    chat = GroupChat("chat", model=MODEL, agents=agents, termination=MaxMessageTermination(3))
    provider.script(call("refund", order=7), "Done", "Good", "Again", "Fine")

    talk(client, chat, "a", "b")

    assert ["refunded 7" in str(request.turns) for request in provider.requests[3:]] == [
        True,
        False,
    ]
    assert "refunded 7" not in str(client.conversation("c").messages())


def test_a_message_is_stored_once_however_long_the_conversation_gets(client):
    quiet = Swarm("quiet", agents=[Agent("ann", policy=lambda: "ok")])
    talk(client, quiet, "needle", *"abcd")

    with closing(sqlite3.connect(client._backend.database.file)) as database:
        assert "".join(database.iterdump()).count("needle") == 1


def test_a_late_message_reads_only_what_is_new_to_its_process(client, monkeypatch):
    talk(client, teams.counter, *"abcdefgh")
    read, pointers = [], conversations.pointers

    def counted(tx, key, first, end):
        read.append(end - first)
        return pointers(tx, key, first, end)

    monkeypatch.setattr(conversations, "pointers", counted)
    assert talk(client, teams.counter, "i") == ["17 messages, turn 9, on i"]
    assert read == [3]


def test_each_tenant_has_conversations_of_its_own(database_url):
    with Client() as client:
        for tenant in ("acme", "bolt", None, "acme"):
            output = talk(client, teams.counter, str(tenant), tenant=tenant)

        assert output == ["3 messages, turn 2, on acme"]
        assert said(client.conversation("c", tenant="bolt").messages())[0] == ("user", "bolt")
        assert len(client.conversation("c").messages()) == 2

        client.erase("acme")
        assert client.conversation("c", tenant="acme").runs() == []
        assert client._backend.query(lambda tx: conversations.named(tx, "acme", "c")) is None
        assert talk(client, teams.counter, "x", tenant="acme") == ["1 messages, turn 1, on x"]


def test_a_failed_run_can_be_resumed_until_the_next_has_begun(client):
    for _ in range(2):
        with pytest.raises(RunError):
            client.run(brittle, "break", conversation="c", run_id="first")
    assert sum(e.type == "run:resumed" for e in client.get("first").events()) == 1
    assert talk(client, brittle, "go on") == ["2 messages"]

    for control in (client.get("first").resume, client.get("first").delete):
        with pytest.raises(ConflictError, match="its conversation has gone on"):
            control()
    with pytest.raises(RunError, match="has failed"):
        client.run(brittle, "break", conversation="c", run_id="first")


def test_the_last_run_can_be_deleted_and_the_whole_conversation(database_url):
    with Client() as client:
        talk(client, teams.counter, "a", "b")
        conversation = client.conversation("c")
        conversation.runs()[-1].delete()
        assert talk(client, teams.counter, "c") == ["3 messages, turn 2, on c"]

        waiting = client.submit(teams.counter, "d", conversation="c")
        with pytest.raises(ConflictError, match="Cancel it first"):
            conversation.delete()
        assert len(conversation.runs()) == 3
        waiting.cancel()
        conversation.delete()

        assert (conversation.messages(), client.list()) == ([], [])
        assert talk(client, teams.counter, "e") == ["1 messages, turn 1, on e"]


@pytest.mark.isolated_client
def test_a_conversation_is_pruned_whole_once_all_of_it_is_old(client):
    with pytest.raises(RunError):
        talk(client, brittle, "a", "break")
    client.advance("2d")
    assert client.prune("1d") == 0
    talk(client, brittle, "b")
    assert client.prune("1d", failed=True) == 0

    client.advance("2d")
    assert (client.prune("1d", dry_run=True), client.prune("1d")) == (3, 3)
    assert client.list() == []


def test_a_fork_keeps_the_history_and_leaves_the_conversation_alone(client):
    talk(client, teams.counter, "a", "b")
    conversation = client.conversation("c")
    source = conversation.runs()[-1]
    fork = source.fork(at=1)
    conversation.delete()

    result = fork.wait()
    assert (result.output, result.conversation) == ("3 messages, turn 2, on b", None)
    assert fork.fork(at=1).wait().output == result.output
    with pytest.raises(RunNotFound):
        source.result()


def test_earlier_messages_can_be_brought_along(client):
    earlier = [Message("user", "old"), Message("ann", "older")]
    talk(client, teams.counter, "a", messages=earlier)

    assert talk(client, teams.counter, "b") == ["5 messages, turn 2, on b"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"if_busy": "queue"}, "Give `conversation` too"),
        ({"conversation": "c", "if_busy": "wait"}, "if_busy"),
        ({"conversation": ""}, "the conversation"),
        ({"conversation": 17}, "give text"),
        ({"conversation": "c", "each": ["a"]}, "can't be part of a conversation"),
    ],
)
def test_bad_options_are_refused_before_anything_is_stored(client, options, message):
    with pytest.raises(UsageError, match=message):
        client.submit(teams.counter, "a", **options)

    assert not list(Path().glob("**/*.db"))
