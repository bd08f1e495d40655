"""The text of replies in a run's stream."""

import asyncio
import threading

import pytest
from pydantic import BaseModel

from orchestrator import Agent, GroupChat, RunNotFound, UsageError, workflow
from orchestrator.client import feed
from orchestrator.testing import Crashed, ScriptedModel, call
from tests.support.live_text import Halfway, Screen, chat_on, model_at
from tests.support.provider import Raw, Say
from tests.support.waiting import until

pytestmark = pytest.mark.filterwarnings("ignore::orchestrator.NoWorkers")


def scripted_chat(*replies, **options):
    agents = [Agent("ann", **options)]
    return GroupChat("c", agents=agents, model=ScriptedModel(*replies), max_rounds=1)


def test_late_and_rejoining_readers_get_the_reply_so_far(anywhere, provider, background):
    provider.script(reply := Halfway("It is", " on its way"))
    run, first, late = anywhere.submit(chat_on(provider), "Go"), Screen(), Screen()

    for event in run.stream():
        first.take(event)
        if first.texts == ["It is"]:
            break
    reading = [
        background(late.read, anywhere.get(run.id).stream()),
        background(first.read, run.stream(after=first.last_id)),
    ]
    late.shows("It is")
    until(lambda: first.taken_back)
    first.shows("It is")
    reply.go_on()

    for screen in (each.result(60) for each in reading):
        types = [event.type for event in screen.events]
        assert screen.texts == [run.result().output] == ["It is on its way"]
        assert "message:delta" not in types[len(types) - types[::-1].index("message:received") :]
    assert (late.taken_back, first.taken_back) == ([], ["It is"])
    assert Screen().read(run.stream()).texts == ["It is on its way"]
    assert run.result().usage.output_tokens == 10


def test_gathered_asks_are_told_apart(client, provider, background):
    replies = {"bees": Halfway("Bees", " hum"), "cows": Halfway("Cows", " moo")}
    provider.answer_with(lambda request: replies[request.last])

    @workflow(model=model_at(provider))
    async def both(ctx):
        return await asyncio.gather(*(ctx.ask(Agent(f"on_{name}"), name) for name in replies))

    reading = background((screen := Screen()).read, client.stream(both))
    screen.shows("Bees", "Cows")
    replies["cows"].go_on()
    screen.shows("Bees", "Cows moo")
    replies["bees"].go_on()

    assert sorted(reading.result(60).texts) == ["Bees hum", "Cows moo"]
    assert {event.data.agent for event in screen.events if not event.id} == {"on_bees", "on_cows"}


def test_selectors_and_summaries_are_not_shown(client):
    model = ScriptedModel("bob", "Hello", "They met.")
    agents = [Agent("ann"), Agent("bob")]
    chat = GroupChat("c", agents=agents, model=model, selection="llm", summary="llm", max_rounds=1)

    screen = Screen().read(client.stream(chat, "Go", run_id="r"))

    assert (screen.texts, screen.taken_back) == (["Hello"], [])
    assert client.get("r").result().summary == "They met."


class Count(BaseModel):
    n: int


def test_an_answer_that_is_refused_is_taken_back(client, provider, background):
    provider.script(wrong := Halfway("About", " three"), '{"n": 3}')
    team = chat_on(provider, output_type=Count)

    reading = background((screen := Screen()).read, client.stream(team, "Go", run_id="r"))
    screen.shows("About")
    wrong.go_on()

    assert reading.result(60).texts == ['{"n": 3}']
    assert Screen().read(client.get("r").stream()).texts == ['{"n": 3}']


def test_reasoning_is_not_shown_and_words_before_a_tool_call_stand(client, provider):
    def look() -> str:
        return "shipped"

    provider.script(Say("<think>Hm</think>Let me see.", [("look", {})]), "<think>So</think>Sent.")

    screen = Screen().read(client.stream(chat_on(provider, tools=[look]), "Go"))

    assert (screen.texts, screen.taken_back) == (["Let me see.", "Sent."], [])


def test_a_reply_that_is_cancelled_is_taken_back(client, provider, background):
    provider.script(reply := Halfway("Wait", " for it"))
    run = client.submit(chat_on(provider), "Go")
    reading = background((screen := Screen()).read, run.stream())
    screen.shows("Wait")

    run.cancel()

    assert (reading.result(60).texts, screen.taken_back) == ([], ["Wait"])
    reply.go_on()


@pytest.mark.parametrize("at_once", [1, 3, 500])
def test_a_long_log_is_read_in_parts_with_each_reply_once_and_in_place(
    client, monkeypatch, at_once
):
    def look() -> str:
        return "found"

    model = ScriptedModel("One", call("look"), "Two", "Three")
    agents = [Agent(name, tools=[look]) for name in ("ann", "bob")]
    client.run(GroupChat("c", agents=agents, model=model, max_rounds=3), "Go", run_id="r")
    monkeypatch.setattr(feed, "_EVENTS_AT_ONCE", at_once)

    events = Screen().read(client.get("r").stream()).events

    wanted = ("message:delta", "tool:called", "message:received")
    said = [event.data.describe() for event in events if event.type in wanted]
    assert said[-7:] == [
        *("One", "ann: One"),
        *("bob called look", "Two", "bob: Two"),
        *("Three", "ann: Three"),
    ]


def test_a_call_that_failed_is_shown_when_a_resume_makes_it_again(client, provider):
    provider.script(Raw("<html>", content_type="text/html"), "Whole")
    run = client.submit(chat_on(provider).replace(max_retries=0), "Go")
    assert run.wait().status == "failed"
    reader = feed.Feed(client._backend, run.id, after=0, with_text=True)
    screen = Screen().read(reader.read())

    run.resume()
    run.wait()

    assert screen.read(reader.read(is_last=True)).texts == ["Whole"]


@pytest.mark.isolated_client
def test_a_reader_may_drop_after_any_event_of_a_run_that_crashed(client):
    @workflow(model=ScriptedModel("Lost", "One", "Two"))
    def twice(ctx):
        first = ctx.ask(Agent("ann"), "1")
        ctx.sleep(1)
        return [first, ctx.ask(Agent("ann"), "2")]

    client.crash("after", "model")
    run = client.submit(twice)
    with pytest.raises(Crashed):
        run.wait()
    events = list(run.stream())

    for count in range(len(events)):
        screen = Screen().read(events[:count])
        assert screen.read(run.stream(after=screen.last_id)).texts == ["One", "Two"]


def test_a_reader_never_goes_over_to_another_run_with_the_same_id(client):
    old = client.submit(scripted_chat(), "Go", run_id="r", start_at="1d")
    events = old.events(follow=True)
    next(events)

    old.cancel()
    old.delete()
    client.run(scripted_chat("Secret"), "Go", run_id="r")

    with pytest.raises(RunNotFound):
        list(events)


@pytest.mark.parametrize("after", [-1, "3", 1.5])
def test_after_is_an_events_id(client, after):
    with pytest.raises(UsageError, match="after is the id of an event"):
        client.submit(scripted_chat(), "Go").stream(after=after)


def test_cancelling_run_async_leaves_the_run_going(client):
    reached, let_go = threading.Event(), threading.Event()

    def slow():
        reached.set()
        return "Done" if let_go.wait(60) else "Late"

    async def main():
        team = GroupChat("c", agents=[Agent("ann", policy=slow)], max_rounds=1)
        task = asyncio.create_task(client.run_async(team, "Go", run_id="r"))
        await asyncio.to_thread(reached.wait, 60)
        task.cancel()
        await asyncio.wait([task])

    asyncio.run(main())
    let_go.set()

    until(lambda: client.get("r").status == "completed")
