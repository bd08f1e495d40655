"""Servers that refuse to stream, ignore the request to, or give no usage in a stream."""

import pytest

from orchestrator import Agent, GroupChat, RunError
from tests.support import provider as wire
from tests.support.live_text import Screen
from tests.support.provider import INPUT_TOKENS, OUTPUT_TOKENS, Fail, Raw, Say

WIRES = ["openai:x", "openai-responses:gpt-5.4-mini", "anthropic:x"]


def two_turns(client, model="openai:x"):
    chat = GroupChat("c", agents=[Agent("a"), Agent("b")], model=model, max_rounds=2, max_retries=0)
    screen = Screen().read(client.stream(chat, "Go", run_id="r"))
    result = client.get("r").result()
    assert (screen.texts, screen.taken_back, result.lost_calls) == (["All here"] * 2, [], [])
    return [(e.usage.input_tokens, e.usage.output_tokens) for e in client.get("r").ledger()]


def streamed(provider):
    return [bool(request.body.get("stream")) for request in provider.requests]


@pytest.mark.parametrize(
    "refusal",
    [Fail(400, "Bad request"), Fail(500, "Cannot use tools with stream"), Fail(501)],
)
def test_a_server_that_refuses_is_asked_plainly(client, provider, refusal):
    provider.answer_with(lambda request: refusal if request.body.get("stream") else "All here")

    assert two_turns(client) == [(INPUT_TOKENS, OUTPUT_TOKENS)] * 2
    assert streamed(provider) == [True, False, False]


def test_a_request_that_is_wrong_either_way_fails_for_its_own_cause(client, provider):
    provider.script(Fail(404, "no such model"), Fail(404, "no such model"))

    with pytest.raises(RunError, match="no such model"):
        two_turns(client)


@pytest.mark.parametrize("model", WIRES)
def test_the_plain_reply_of_a_server_that_ignores_it_is_used(client, provider, model):
    provider.answer_with(lambda request: Raw(wire._WRITERS[request.path](Say("All here"), "x")))

    assert two_turns(client, model) == [(INPUT_TOKENS, OUTPUT_TOKENS)] * 2
    assert streamed(provider) == [True, False]


def uncounted(content_type="text/event-stream"):
    chunks = list(wire._stream_chat(wire._write_chat(Say("All here"), "x")))[:-1]
    return Raw("".join(map(wire._event, chunks)), content_type=content_type)


@pytest.mark.parametrize("content_type", ["text/event-stream", "application/json"])
def test_only_the_first_call_is_estimated_if_streams_have_no_usage(
    client, provider, caplog, content_type
):
    provider.script(uncounted(content_type), "All here")

    (read, written), exact = two_turns(client)

    assert (read > 0, written, exact) == (True, 3, (INPUT_TOKENS, OUTPUT_TOKENS))
    assert streamed(provider) == [True, False]
    assert "gave no usage in a stream" in caplog.text
