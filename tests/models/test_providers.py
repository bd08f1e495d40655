"""The real SDK clients, against the strict server."""

import json
import os
import sys

import pytest
from pydantic import BaseModel

from orchestrator import Agent, DefinitionError, GroupChat, Message, Model, RunError
from tests.support.provider import Fail, Hang, Say, call
from tests.support.teams import model_crew

WIRES = ["openai:x", "openai-responses:gpt-5.4-mini", "anthropic:claude-sonnet-5-5"]
PIXEL = "data:image/png;base64,iVBORw0KGgo="


def alone(model, **options):
    return GroupChat("c", agents=[Agent("a", **options)], model=model, max_rounds=1)


def add(a: int, b: int) -> int:
    return a + b


@pytest.mark.parametrize("model", WIRES)
def test_text_streams_before_its_message_and_is_not_stored(client, provider, model):
    provider.script(call("add", a=1, b=2), "It is three")

    events = list(client.stream(alone(model, tools=[add]), "Go", run_id="r"))

    types = [event.type for event in events]
    assert "".join(e.data.delta for e in events if e.type == "message:delta") == "It is three"
    assert (
        types.index("speaker:selected")
        < types.index("message:delta")
        < types.index("message:received")
    )
    assert [event for event in events if event.id] == list(client.get("r").events())
    assert (provider.requests[1].results, client.get("r").result().usage.output_tokens) == (
        ["3"],
        20,
    )


@pytest.mark.parametrize("model", WIRES)
def test_images_reach_the_model(client, provider, model):
    provider.script("A dot")
    images = [
        Message("user", url, content_type="image") for url in (PIXEL, "https://example.com/a")
    ]

    client.run(alone(model), "What is it?", messages=images)

    sent = json.dumps(provider.requests[0].body)
    assert all(part in sent for part in ("iVBORw0KGgo=", "https://example.com/a"))
    assert "iVBOR" not in provider.requests[0].last


@pytest.mark.parametrize("model", WIRES)
def test_retry_after_is_read_and_a_timeout_backs_off(client, provider, model):
    provider.script(Fail(429, headers={"Retry-After": "0.05"}), Hang(), "Done")

    client.run(model_crew(model=Model(model, timeout=2), max_retries=0), run_id="r")

    waits = [event.data for event in client.get("r").events(types="model:unavailable")]
    assert (len(waits), waits[0].delay) == (2, 0.05)
    assert [entry.status for entry in client.get("r").ledger()] == ["served", "lost"]


@pytest.mark.parametrize("model", WIRES)
def test_a_stream_that_ends_early_is_no_answer(client, provider, model):
    provider.script(Say("Do not pay this", breaks_off=True), "Do not pay this")

    list(client.stream(alone(model), "Go", run_id="r"))

    result = client.get("r").result()
    assert (result.output, len(result.lost_calls)) == ("Do not pay this", 1)


@pytest.mark.parametrize(("model", "kind"), [(WIRES[0], "server_error"), (WIRES[2], "api_error")])
def test_a_server_error_inside_a_stream_spends_no_attempt(client, provider, model, kind):
    provider.script(Say("Half", breaks_off=True, then_fails=kind), "Whole")

    types = [event.type for event in client.stream(alone(model), "Go")]

    assert ("model:unavailable" in types, "step:retrying" in types) == (True, False)


@pytest.mark.parametrize(
    ("model", "refusal"),
    [
        (WIRES[0], Fail(400, "the request exceeds the context size", "exceed_context_size_error")),
        (WIRES[1], Fail(400, "Your input exceeds the context window", "context_length_exceeded")),
        (WIRES[2], Fail(400, "prompt is too long: 9 tokens > 8 maximum", "invalid_request_error")),
    ],
)
def test_each_providers_overflow_trims_and_keeps_signatures(client, provider, model, refusal):
    provider.refuses_summaries = True
    provider.script(Say(calls=[("add", {"a": 1, "b": 1})], signature="SEALED"), refusal, "Done")

    client.run(alone(model, tools=[add]), "Task", messages=[Message("b", "old " * 999)])

    assert provider.requests[2].turns[0][1].endswith("Don't guess at them.]\n\nTask")
    assert "SEALED" in json.dumps(provider.requests[2].body)


class Sum(BaseModel):
    total: int


def test_an_agents_output_type_is_validated_and_asked_for_again(client, provider):
    provider.script('{"total": "lots"}', '```json\n{"total": 3}\n```')

    assert client.run(alone("openai:x", output_type=Sum), "Go").output_as(Sum) == Sum(total=3)
    assert "total: Input should be a valid integer" in provider.requests[1].last


def own_client():
    from openai import AsyncOpenAI

    return AsyncOpenAI(base_url=os.environ["OPENAI_BASE_URL"], api_key="from-the-vault")


def test_a_function_supplies_the_client_and_its_key_is_never_stored(client, provider):
    provider.script(lambda request: Fail(401, f"Bad key {request.key}"))

    with pytest.raises(RunError, match=r"Bad key \*\*\*"):
        client.run(alone(Model("vault:x", client=own_client)), "Go")
    with pytest.raises(RunError, match="not str"):
        client.run(alone(Model("openai:x", client=lambda: "x")), "Go")

    assert provider.requests[0].key == "from-the-vault"


@pytest.mark.parametrize(("name", "path"), [("groq:llama", ""), ("ollama:llama", "/v1")])
def test_the_provider_librarys_other_providers(client, provider, monkeypatch, name, path):
    monkeypatch.setenv("MY_KEY", "another-secret")
    provider.script(Fail(500), "Hello")

    result = client.run(
        alone(Model(name, base_url=provider.url + path, api_key_env="MY_KEY")), "Go"
    )

    assert (result.output, provider.requests[0].key) == ("Hello", "another-secret")
    assert len(list(client.get(result.run_id).events(types="model:unavailable"))) == 1


@pytest.mark.parametrize(
    ("name", "message"), [("cohere:x", "the extra `cohere`"), ("groq:x", "GROQ_API_KEY")]
)
def test_a_missing_extra_or_key_pauses_the_run(client, monkeypatch, name, message):
    monkeypatch.delenv("GROQ_API_KEY", raising=False)
    monkeypatch.delenv("CO_API_KEY", raising=False)
    monkeypatch.setitem(sys.modules, "cohere", None)

    with pytest.raises(RunError, match=message) as raised:
        client.run(alone(name), "Go")

    assert raised.value.result.status == "paused"


@pytest.mark.parametrize(
    ("fields", "fix"),
    [
        ({"name": "groq:x", "api_key_env": "gsk_Ab3dEf6hIj9kLm2nOp5qRs8t"}, "not the key itself"),
        ({"name": "openai:x", "base_url": "http://h/v1?api-key=x"}, "Use api_key_env"),
        ({"name": "claude-x"}, "'anthropic:claude-x'"),
        (
            {"name": "openai:x", "base_url": "http://h/v1/chat/completions"},
            r"Write it as http://h/v1\.",
        ),
    ],
)
def test_a_common_mistake_shows_its_fix(fields, fix):
    with pytest.raises(DefinitionError, match=fix):
        Model(**fields)
