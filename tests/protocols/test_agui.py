"""AG-UI, as a front end sees it."""

import copy
import threading

import jsonschema
import pytest
from ag_ui import core

from tests.protocols.pacing import breaking, held
from tests.protocols.window import Window
from tests.support.provider import Fail, Say, call


@pytest.fixture
def window(server, run_id):
    return lambda team, tenant=None: Window(server, team, run_id, tenant)


@pytest.fixture
def conversation(server, run_id):
    return server.client.conversation(run_id)


@pytest.fixture
def asking(window, model):
    """A window in which a refund waits for approval."""
    model.script(call("transfer_to_refunds"), Say("One moment.", calls=[("refund", {"cents": 5})]))
    desk = window("desk")
    desk.say("Refund it")
    return desk


def stored(conversation):
    return [message.content for message in conversation.messages() if not message.is_call]


def tokens(event):
    return [(each.provider, each.model, each.total_tokens) for each in event.usage]


def test_a_thread_has_text_tool_calls_and_state_and_stores_each_message_once(
    window, model, conversation
):
    model.script(
        Say("Let me look.", calls=[("look_up", {"order": 7})]), Say("Shipped."), Say("Bye")
    )
    desk = window("desk")
    desk.messages = [
        core.SystemMessage(id="s", content="Be brief."),
        core.AssistantMessage(id="a", content="Welcome"),
    ]
    desk.state = {"stale": 1, "kept": 2}

    first = desk.say("Where is it?", context=[core.Context(description="Page", value="orders")])
    [delta] = (each.delta for each in desk.events if each.type == "STATE_DELTA")
    desk.say("Thanks")

    assert desk.said[2:] == [
        "user: Where is it?",
        "assistant: Let me look.",
        'assistant: look_up {"order": 7}',
        "tool: shipped",
        "assistant: Shipped.",
        "user: Thanks",
        "assistant: Bye",
    ]
    assert (first.outcome.type, first.result) == ("success", "Shipped.")
    assert tokens(first) == [("openai", "gpt-4.1-mini", 220)]
    assert [(step.op, step.path) for step in delta] == [("remove", "/stale"), ("add", "/order~1id")]
    assert desk.state == {"kept": 2, "order/id": 7}
    assert stored(conversation) == ["Welcome", "Where is it?", "Shipped.", "Thanks", "Bye"]
    assert "Be brief.\nPage: orders" in model.requests[0].system
    last = model.requests[-1].system + str(model.requests[-1].turns)
    assert [last.count(text) for text in ("Where is it?", "Be brief.", "Page:")] == [1, 1, 0]


def test_the_same_input_again_follows_the_same_run_and_doubles_nothing(window, model, conversation):
    reply, go_on = held("One two three four five six")
    model.script(reply)
    desk = window("desk")
    desk.type("Count")
    fresh = copy.deepcopy(desk)

    events = desk.follow(run_id="r")
    next(each for each in events if each.type == "TEXT_MESSAGE_CONTENT")
    events.close()
    assert "six" not in desk.said[-1]
    go_on.set()
    desk.run()
    fresh.run(run_id="r")

    assert desk.said == fresh.said == ["user: Count", "assistant: One two three four five six"]
    assert [run.status for run in conversation.runs()] == ["completed"]


def test_a_reply_that_starts_again_replaces_its_message(window, model):
    broken, fail = breaking("It is")
    model.script(broken, Say("We lost it."))
    desk = window("desk")
    desk.type("Where is it?")

    for _ in desk.follow():
        if desk.said[-1] == "assistant: It is":
            fail.set()
    started = [each.message_id for each in desk.events if each.type == "TEXT_MESSAGE_START"]
    desk.run()

    assert desk.said == ["user: Where is it?", "assistant: We lost it."]
    assert len(set(started)) == 2
    assert [each.type for each in desk.events] == ["RUN_STARTED", "RUN_FINISHED"]


def test_an_approval_is_an_interrupt_that_takes_other_arguments(asking, model, conversation):
    [interrupt], payload = asking.interrupts, {"approved": True, "editedArgs": {"cents": 3}}
    jsonschema.validate(payload, interrupt.response_schema)
    before = copy.deepcopy(asking)

    for wrong in ("yes", {"approved": "no"}, payload | {"editedArgs": {"cents": "all"}}, None):
        assert asking.reply(wrong).code == "INVALID_USAGE"
    model.script(Say("Done."))
    finished = asking.reply(payload)
    late = copy.deepcopy(before).reply({"approved": False})
    before.reply(payload)

    assert (interrupt.reason, late.code) == ("tool_call", "REQUEST_CLOSED")
    assert asking.said == before.said
    assert asking.said[1:] == [
        "assistant: One moment.",
        'assistant: refund {"cents": 5}',
        "tool: refunded 3",
        "assistant: Done.",
    ]
    assert (tokens(finished)[0][2], len(conversation.runs())) == (110, 1)


def test_a_client_that_keeps_no_history_is_sent_only_what_follows_its_reply(asking, model):
    model.script(Say("Sorry."))
    entry = {"interruptId": asking.interrupts[0].id, "status": "cancelled"}

    with asking.post(asking.body(messages=[]) | {"resume": [entry]}) as response:
        sent = response.read().decode()

    assert ("rejected this call" in sent, "Sorry." in sent) == (True, True)
    assert ("One moment" in sent, "TOOL_CALL_START" in sent) == (False, False)


def test_a_message_does_not_pass_an_approval_and_is_sent_once_after_it(asking, model, conversation):
    assert asking.say("yes").code == "CONVERSATION_BUSY"
    assert "yes" not in stored(conversation)

    model.script(Say("Not refunded."), Say("Noted."))
    asking.reply({"approved": False, "reason": "Too much"})

    assert asking.said[-3:] == [
        "tool: Error: agui rejected this call: Too much",
        "assistant: Not refunded.",
        "assistant: Noted.",
    ]
    assert stored(conversation)[-3:] == ["Not refunded.", "yes", "Noted."]


def test_a_queued_message_gets_the_interrupt_of_the_run_before_it(window, model, conversation):
    desk, is_queued = window("desk"), threading.Event()
    first = [call("transfer_to_refunds"), lambda _: is_queued.wait(60) and call("refund", cents=5)]
    model.script(*first, "Refunded", "No hurry now")
    desk.type("Refund me")
    with desk.post(desk.body()):
        desk.type("Hurry")

    for _ in desk.follow():
        is_queued.set()

    assert [each.reason for each in desk.interrupts] == ["tool_call"]
    assert desk.reply({"approved": True}).result == "No hurry now"
    assert desk.said[-2:] == ["assistant: Refunded", "assistant: No hurry now"]
    assert len(conversation.runs()) == 2


def test_what_follows_someone_elses_approval_comes_with_the_same_input(asking, model, conversation):
    model.script(Say("Done."))
    [run] = conversation.runs()
    run.approve(run.result().requests[0].id)

    assert asking.run().outcome.type == "success"
    assert asking.said[3:] == ["tool: refunded 5", "assistant: Done."]


def test_an_interrupt_is_answered_only_in_its_own_thread_and_tenant(asking, window, conversation):
    other_thread, other_tenant = window("desk"), window("desk", tenant="other")
    other_thread.thread += "-other"

    for other in (other_thread, other_tenant):
        other.interrupts = asking.interrupts
        assert other.reply({"approved": True}).code == "REQUEST_NOT_FOUND"
    assert conversation.runs()[0].status == "waiting"


def test_a_question_takes_a_message_or_a_payload_and_can_be_abandoned(window, model, conversation):
    asks = (Say(text, calls=[("transfer_to_user", {})]) for text in ("Which?", "When?", "Why?"))
    model.script(*asks)
    desk = window("desk")

    [interrupt] = desk.say("Help").outcome.interrupts
    desk.say("Order 7")
    desk.run()
    desk.reply("Monday")

    assert (interrupt.reason, interrupt.response_schema) == ("input_required", {"type": "string"})
    assert desk.reply(status="cancelled").outcome.type == "cancelled"
    assert stored(conversation) == ["Help", "Which?", "Order 7", "When?", "Monday", "Why?"]
    assert [text for text in desk.said if "assistant" in text] == [
        f"assistant: {text}" for text in ("Which?", "When?", "Why?")
    ]


def test_a_workflows_typed_question_and_its_childs_approval_and_doubt(window):
    form = window("form")

    [question] = form.say("Pay me").outcome.interrupts
    assert form.reply("five").code == "INVALID_USAGE"
    form.reply(13)
    [doubt] = form.reply({"approved": True}).outcome.interrupts
    finished = form.reply({"decision": "result", "result": "it arrived"})

    assert (question.response_schema, doubt.reason) == (
        {"type": "integer"},
        "orchestrator:in_doubt",
    )
    assert finished.result == {"paid": "it arrived"}
    assert form.said[1:] == [
        'assistant: refund {"cents": 13}',
        "tool: it arrived",
        'assistant: {"paid": "it arrived"}',
    ]


def test_a_crew_shows_only_the_draft_that_is_accepted(window, model):
    model.script(Say("A long draft"), Say("A short draft"))
    crew = window("confirmed")

    [first] = crew.say("On bees").outcome.interrupts
    crew.reply("Shorter")
    crew.reply({"approved": True})

    assert (first.reason, "A long draft" in first.message) == ("confirmation", True)
    assert crew.said == ["user: On bees", "assistant: A short draft"]


def test_a_failure_is_an_error_and_only_a_new_run_id_tries_again(window, tmp_path, conversation):
    form, props = window("form"), {"forwarded_props": {"inputs": {"gate": str(tmp_path / "a")}}}

    failed = form.say("flaky", run_id="r", **props)
    (tmp_path / "a").write_text("there")

    assert (failed.code, form.run(run_id="r", **props).code) == ("TOOL_FAILED",) * 2
    assert (form.run(**props).result, len(conversation.runs())) == ({"text": "there"}, 1)
    assert form.say("signal").code == "RUN_WAITING"


def test_a_message_after_a_failed_one_is_stored_alone(window, model, conversation):
    model.script(Fail(400), Fail(400), Say("Hi"))
    desk = window("desk")

    assert desk.say("Hello").code == "MODEL_REJECTED"
    desk.say("Hello")

    assert stored(conversation) == ["Hello", "Hello", "Hi"]


def test_what_cannot_be_honoured_is_refused_and_does_not_block_the_thread(
    window, model, conversation
):
    desk, data = window("desk"), core.DataSource(value="iVBORw0KGgo=", mime_type="image/png")
    desk.type([core.AudioPart(source=data)])
    tools = {"tools": [{"name": "paint", "description": "", "parameters": {}}]}

    for change in ({}, tools, {"state": [1]}, {"messages": []}, {"threadId": ""}, {"runId": None}):
        with desk.post(desk.body() | change) as response:
            assert response.status_code == 422
    with window("nobody").post(desk.body()) as response:
        assert response.status_code == 404
    assert conversation.runs() == []

    model.script(Say("A pixel"))
    desk.say([core.TextPart(text="And this?"), core.ImagePart(source=data)])
    assert stored(conversation) == [
        "[A part of the type audio is left out here.]",
        "And this?",
        "A pixel",
    ]
    assert [file.media_type for file in conversation.messages()[1].files] == ["image/png"]
    assert "data:image/png;base64,iVBORw0KGgo=" in str(model.requests[0].body)
