"""Each option of a model does its work, on every wire and for embedders too."""

import asyncio
import os
import threading

import pytest
from openai import AsyncOpenAI

from orchestrator import Agent, Crew, DefinitionError, Model, RunError
from orchestrator.models.providers import connect, endpoint_for, speaks_chat_completions
from tests.support.teams import model_crew


@pytest.mark.parametrize("name", ["openai:x", "openai-responses:x", "anthropic:claude-haiku-4-5"])
def test_a_temperature_is_sent_on_every_wire(client, provider, name):
    provider.script("Done")

    client.run(model_crew(model=Model(name, temperature=0)))

    assert provider.requests[0].body["temperature"] == 0


def test_a_model_that_refuses_a_temperature_is_sent_none(client, provider):
    provider.script("Done")

    with pytest.warns(UserWarning, match="temperature"):
        client.run(model_crew(model=Model("anthropic:claude-opus-5", temperature=0)))

    assert "temperature" not in provider.requests[0].body


def test_a_client_function_that_blocks_holds_up_no_other_run(client, provider, background):
    reached, released, made = threading.Event(), threading.Event(), []

    def slow_client():
        made.append(None)
        reached.set()
        released.wait()
        return AsyncOpenAI(base_url=os.environ["OPENAI_BASE_URL"])

    provider.answer_with(lambda request: "Done")
    slow = model_crew(model=Model("openai:x", client=slow_client))
    waiting = [background(client.run, slow) for _ in range(2)]
    try:
        assert reached.wait(30)
        assert background(client.run, model_crew()).result(30).output == "Done"
    finally:
        released.set()

    assert [each.result(30).output for each in waiting] == ["Done", "Done"]
    assert len(made) == 1


def remembering(embedder):
    agents = [Agent("ann", policy=lambda ctx: list(ctx.memories))]
    return Crew("c", agents=agents, memory="acme", embedder=embedder)


def test_an_embedders_fallback_answers_under_its_own_name(client, provider):
    crew = remembering(Model("openai:first", fallbacks=["openai:second"]))
    provider.embedder = lambda text: [1.0, 0.0]
    provider.embedders_down = {"first"}

    kept = client.run(crew, "Feed the cat")
    by_the_same_model = client.run(crew, "Find a kitten")
    provider.embedders_down = set()
    by_another_model = client.run(crew, "Sell shares")

    assert list(kept.usage_by_model) == ["openai:second"]
    assert by_the_same_model.output == ["Task: Feed the cat\nResult: []"]
    assert by_another_model.output == []


def test_an_embedders_fallback_must_embed_and_is_not_replaced_by_a_chat_model():
    embedder = Model("openai:first", fallbacks=["openai:second"])

    assert remembering(embedder).with_model("anthropic:x").embedder == embedder
    with pytest.raises(DefinitionError, match="embedding model"):
        remembering(embedder.replace(fallbacks=["anthropic:x"]))


@pytest.mark.parametrize(
    ("name", "settings", "sent"),
    [
        (
            "openai:x",
            {"reasoning_effort": "low", "top_p": 0.5, "top_k": 4, "seed": 7, "stop": "END"},
            {"reasoning_effort": "low", "top_p": 0.5, "top_k": 4, "seed": 7, "stop": ["END"]},
        ),
        (
            "openai-responses:x",
            {"reasoning_effort": "high", "openai_store": True},
            {"reasoning": {"effort": "high"}, "store": True},
        ),
        (
            "anthropic:claude-haiku-4-5",
            {"top_p": 0.5, "stop": ["END"], "anthropic_metadata": {"user_id": "ann"}},
            {"top_p": 0.5, "stop_sequences": ["END"], "metadata": {"user_id": "ann"}},
        ),
        (
            "anthropic:claude-opus-5",
            {"reasoning_effort": "low"},
            {"output_config": {"effort": "low"}},
        ),
    ],
)
def test_settings_reach_the_request(client, provider, name, settings, sent):
    provider.script("Done")
    extras = {"extra_body": {"min_p": 0.1}, "extra_headers": {"X-Title": "Shop"}}

    client.run(model_crew(model=Model(name, settings=settings | extras)))

    [request] = provider.requests
    assert {key: request.body.get(key) for key in [*sent, "min_p"]} == sent | {"min_p": 0.1}
    assert {name.lower(): text for name, text in request.headers.items()}["x-title"] == "Shop"


@pytest.mark.parametrize(
    ("make", "name", "key"),
    [
        (lambda model: model_crew(model=model), "anthropic:claude-haiku-4-5", "seed"),
        (lambda model: model_crew(model=model), "openai:x", "openai_truncation"),
        (remembering, "openai:x", "seed"),
    ],
)
def test_a_setting_that_a_wire_lacks_is_not_dropped(client, provider, make, name, key):
    with pytest.raises(RunError, match=f"can't be sent the setting {key}") as raised:
        client.run(make(Model(name, settings={key: 1})), "Go")

    assert raised.value.code == "MODEL_SETTINGS"


def test_openais_own_host_is_asked_through_the_api_that_has_the_setting(provider, monkeypatch):
    monkeypatch.delenv("OPENAI_BASE_URL")
    models = (Model("openai:gpt-4.1", settings=each) for each in ({"top_p": 1}, {"seed": 1}))

    connected = (asyncio.run(connect(endpoint_for(model))) for model in models)

    assert list(map(speaks_chat_completions, connected)) == [False, True]


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"topp": 1}, "top_p"),
        ({"top_p": 2}, "less than or equal to 1"),
        ({"temperature": 1}, "the model's own `temperature`"),
        ({"openai_stor": True}, "openai_store"),
        ({"anthropic_effort": "low"}, "for anthropic models"),
        ({"extra_body": {"messages": []}}, "set for each request"),
        ({"extra_body": {"when": object()}}, "JSON data"),
        ({"extra_headers": {"Authorization": "hunter2"}}, "secret"),
        ({"extra_headers": {"X-Account": "hunter2hunter2hunter2hunter2"}}, "secret"),
        ({"extra_body": {"sources": [{"apiKey": "hunter2"}]}}, "secret"),
        ({"extra_body": {"store": "redis://ann:hunter2@db"}}, "secret"),
        ({"seed": "sk-hunter2hunter2hunter2"}, "secret"),
        ({"api_key": "hunter2"}, "secret"),
    ],
)
def test_a_wrong_setting_or_a_secret_is_refused(settings, said):
    with pytest.raises(DefinitionError, match=said) as raised:
        Model("openai:x", settings=settings)

    assert "hunter2" not in str(raised.value)


def test_settings_stay_when_the_model_is_replaced_by_one_of_its_provider():
    settings = {"openai_prompt_cache_key": "shop", "extra_body": {"max_new_tokens": 5}}
    crew = model_crew(model=Model("openai:x", settings=settings))

    assert crew.with_model("openai:y").model.settings == settings
    assert crew.with_model("anthropic:y").model.settings is None
