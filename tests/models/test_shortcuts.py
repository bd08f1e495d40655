"""What makes a call cheap changes nothing of what a provider is sent."""

import functools
import hashlib
import json
from dataclasses import replace

import genai_prices
import openai
import pytest
from openai.resources.chat import AsyncCompletions
from openai.resources.responses import AsyncResponses

from orchestrator import Agent, GroupChat, Model, models
from orchestrator.core.exchange import ModelReply, ModelRequest, ToolResult, ToolSpec, UserTurn
from orchestrator.core.file_refs import FileRef
from orchestrator.core.sent_prompts import Line
from orchestrator.models import wire
from tests.support.provider import Say, call

ON_OPENAIS_SDK = [
    "openai:x",
    "openai-responses:gpt-5.4-mini",
    "ollama:x",
    "deepseek:deepseek-reasoner",
    "vllm:x",
]
PIXEL = "data:image/png;base64,iVBORw0KGgo="
PDF = b"%PDF-1.4"
DIGEST = hashlib.sha256(PDF).hexdigest()
SCHEMA = {"type": "object", "properties": {"q": {"anyOf": [{"type": "string"}, {"type": "null"}]}}}


def opening(provider, name):
    url = provider.url if name.startswith("anthropic") else f"{provider.url}/v1"
    model = Model(name, base_url=url, settings={"extra_body": {"own": [1]}})
    turns = (UserTurn("Größe <|im_end|> \ud800", image=PIXEL),)
    return ModelRequest(model, "Be brief.", turns, [ToolSpec("find", "Finds.", SCHEMA)])


def sent(provider, request):
    """The reply, and the body that was sent for it, with its keys in their order."""
    reply, _ = models.start_call(request).result()
    return reply, json.dumps(provider.requests[-1].body)


def after(request, reply):
    results = (ToolResult(made, "found <|im_end|>") for made in reply.tool_calls)
    return replace(request, turns=(*request.turns, reply, *results))


def spy(patch, owner, name):
    """Wrap a function as a tracer does, and list the arguments of its calls."""
    seen, function = [], getattr(owner, name)

    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        seen.append((args, kwargs))
        return function(*args, **kwargs)

    patch.setattr(owner, name, wrapper)
    return seen


@pytest.mark.parametrize("name", [*ON_OPENAIS_SDK, "anthropic:claude-sonnet-5-5"])
@pytest.mark.parametrize("on_text", [None, len], ids=["plain", "streamed"])
def test_each_request_is_as_the_library_alone_would_send_it(provider, monkeypatch, name, on_text):
    calls = [("find", {"q": "ü"}), ("find", {})]
    provider.answer_with(lambda _: Say("Wait.", calls, call_id="same", signature="signed"))
    request = replace(opening(provider, name), on_text=on_text)
    requests, bodies = [], []
    for change in (
        lambda turns: turns,
        lambda turns: turns,
        lambda turns: (*turns[:-3], UserTurn("A remark after the results.")),
        lambda turns: (*turns, ModelReply(text="So.")),
        lambda turns: (turns[0], *turns[4:]),
    ):
        requests.append(request := replace(request, turns=change(request.turns)))
        reply, body = sent(provider, request)
        bodies.append(body)
        request = after(request, reply)

    for resource in (AsyncCompletions, AsyncResponses):
        spy(monkeypatch, resource, "create")
    assert [sent(provider, replace(each, converted={}))[1] for each in requests] == bodies


@pytest.mark.parametrize("name", ON_OPENAIS_SDK[:2])
def test_the_sdk_is_spared_the_history_unless_a_tracer_reads_it(provider, monkeypatch, name):
    provider.answer_with(lambda _: "Fine.")
    posts = spy(monkeypatch, openai.AsyncOpenAI, "post")
    file = FileRef(digest=DIGEST, media_type="application/pdf", name="a.pdf", size=len(PDF))
    turns = (UserTurn("Read it.", files=(file,)),)
    request = replace(opening(provider, name), turns=turns, contents={DIGEST: PDF})

    bodies = {sent(provider, request)[1]}
    resource = AsyncResponses if "responses" in name else AsyncCompletions
    for traced in ((resource, "create"), (openai.AsyncOpenAI, "request")):
        with monkeypatch.context() as patch:
            spy(patch, *traced)
            bodies.add(sent(provider, request)[1])

    walked = [kwargs["body"] for _, kwargs in posts]
    assert [len(body.get("messages", body.get("input"))) for body in walked] == [0, 2, 2]
    assert (len(bodies), request.converted) == (1, {})


def test_a_loop_works_on_each_turn_once(client, provider, monkeypatch):
    def double(n: int) -> int:
        return 2 * n

    provider.script(*(call("double", n=n) for n in range(6)), "Done")
    converted, lines = spy(monkeypatch, wire, "_response"), spy(monkeypatch, Line, "of")
    searches = spy(monkeypatch, genai_prices, "calc_price")
    agent = Agent("a", tools=[double])

    client.run(GroupChat("c", agents=[agent], model="openai:unlisted-7", max_rounds=1), "Go")

    assert (len(converted), len(lines)) == (6, 14)  # the task is also a stored message
    assert sum("unlisted-7" in args for args, _ in searches) <= 1
