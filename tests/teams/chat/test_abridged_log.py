"""A chat with `max_history` works on a log without its old turns, and nobody can tell."""

import pytest

from orchestrator import Agent, Client, GroupChat, Message, Reply, Swarm
from orchestrator.core import transcript
from orchestrator.core.log import Log
from orchestrator.engine.run import log_cache
from orchestrator.engine.run.run_cache import RunCache
from orchestrator.store import abridged_logs, runs
from orchestrator.termination import FunctionTermination
from orchestrator.testing import ScriptedModel, call

pytestmark = pytest.mark.filterwarnings("ignore::orchestrator.NoWorkers")


@pytest.fixture(autouse=True)
def abridges_at_once(monkeypatch):
    monkeypatch.setattr(log_cache, "_SLACK_BYTES", -(10**9))


@pytest.fixture
def gaps(monkeypatch):
    """How many messages the log of each step lacked, by the step's number."""
    found, log_for = {}, RunCache.log_for

    def noted(cache, run, step, *more):
        log = log_for(cache, run, step, *more)
        found[step.number] = log.gap.messages
        return log

    monkeypatch.setattr(RunCache, "log_for", noted)
    return found


@pytest.mark.parametrize("is_cold", [False, True], ids=["cached", "read for each step"])
def test_a_policy_is_shown_the_same_as_from_the_whole_log(database_url, gaps, is_cold, monkeypatch):
    if is_cold:
        monkeypatch.setattr(log_cache.LogCache, "_put", lambda cache, row, prefix: prefix)
    seen = []

    def speak(messages, ctx):
        if ctx.round % 5 == 2:
            client.get(ctx.run_id).send(f"sent in {ctx.round}")
        ctx.state["turns"] = ctx.state.get("turns", 0) + 1
        seen.append(([said.content for said in messages], ctx.message_count, ctx.previous_speaker))
        return f"turn {ctx.round}"

    chat = GroupChat("chat", agents=[Agent("ann"), Agent("bob")], policy=speak, max_rounds=15)
    with Client() as client:
        result = client.run(chat.replace(max_history=3), "Go")

    said = [message.content for message in result.messages]
    places = [said.index(f"turn {number}") for number in range(1, 16)]
    speakers = [None, *["ann", "bob"] * 7]
    assert seen == [(said[:at][-3:], at, who) for at, who in zip(places, speakers, strict=True)]
    assert (result.state, len(said)) == ({"turns": 15}, 19)
    assert gaps[15] >= 9


def look_up(number: int) -> str:
    return f"found {number}"


def test_a_swarms_model_is_sent_the_same_prompts_and_they_can_be_read_back(
    client, gaps, monkeypatch
):
    def play():
        turns = [
            (call("look_up", number=number), call(f"transfer_to_{'ba'[number % 2]}"))
            for number in range(6)
        ]
        with ScriptedModel(*sum(turns, ()), "Done") as model:
            agents = [Agent(a, tools=[look_up], handoffs=[b]) for a, b in ("ab", "ba")]
            swarm = Swarm("swarm", agents=agents, model=model, max_history=2)
            run = client.get(client.run(swarm, "Go").run_id)
            return [each.turns for each in model.requests], [each.request for each in run.calls()]

    abridged = play()
    assert gaps[7] >= 2
    monkeypatch.setattr(
        RunCache, "log_for", lambda cache, run, _, __, to: cache.logs.whole(run, to)
    )

    assert abridged == play()
    assert "5 earlier messages are left out" in str(abridged[1][-1])


def test_steps_that_read_every_message_get_them_all_for_one_more_read(client, gaps):
    counts = []

    def is_enough(messages):
        counts.append(len(messages))

    def speak(ctx):
        if ctx.round == 6:
            client.get(ctx.run_id).amend(chat.replace(termination=FunctionTermination(is_enough)))
        return "Yes"

    chat = GroupChat("chat", agents=[Agent("ann")], policy=speak, max_rounds=9, max_history=1)
    client.run(chat, "Go")

    assert counts == [7, 8, 9, 10]
    assert gaps[6] > 0 == max(gap for step, gap in gaps.items() if step > 6)


def test_a_raised_max_history_shows_the_turns_that_were_left_out(client, gaps):
    shown = []

    def speak(messages, ctx):
        shown.append(len(messages))
        if ctx.round == 7:
            client.get(ctx.run_id).amend(chat.replace(max_history=6))
        return "Yes"

    chat = GroupChat("chat", agents=[Agent("ann")], policy=speak, max_rounds=9, max_history=1)
    client.run(chat, "Go")

    assert shown == [1] * 7 + [6, 6]
    assert gaps[7] > 2


def test_the_database_leaves_out_the_same_events_as_the_cache(database_url):
    def speak(ctx):
        if ctx.round == 2:
            client.get(ctx.run_id).send(Message("user", "Also"))
        return guest if ctx.round == 3 else Reply('I say "sent" and "guest".')

    guest = Agent("guest", policy=speak)
    chat = GroupChat("chat", agents=[Agent("ann", policy=speak)], max_rounds=8)
    with Client() as client:
        run_id = client.run(chat, "Go").run_id

        def both(tx, row):
            last = row.last_event
            return runs.log(tx, run_id, upto=last), abridged_logs.read(tx, run_id, last, 2, last)[0]

        events, stored = client._backend.read(run_id, both)

    cached = transcript.abridged(Log(events), before=transcript.start_of_latest(Log(events), 2))
    assert (list(stored), stored.gap) == (list(cached), cached.gap)
    assert stored.gap.messages == 5
