"""Who is sent a key, and what a provider may keep."""

import json

import pytest
from pydantic_ai.models.test import TestModel

from orchestrator import Agent, Crew, Model, RunError, Task
from orchestrator.core.step import Park
from orchestrator.models import start_embedding
from orchestrator.models.providers import endpoint_for
from tests.support.provider import Fail, Provider, Say
from tests.support.teams import model_crew

SECRET = "not-for-strangers"
PATHS = {
    **dict.fromkeys(("openai", "openai-responses", "cerebras", "deepseek", "fireworks"), "/v1"),
    **dict.fromkeys(("ollama", "together", "vllm"), "/v1"),
    **dict.fromkeys(("anthropic", "groq"), ""),
}


@pytest.fixture
def stranger(monkeypatch, provider):
    """A second server, in an environment that is full of other providers' secrets."""
    for vendor in PATHS:
        monkeypatch.setenv(f"{vendor.upper()}_API_KEY", SECRET)
        monkeypatch.setenv(f"{vendor.upper()}_CUSTOM_HEADERS", f"X-Gateway: {SECRET}")
    for name in ("ANTHROPIC_AUTH_TOKEN", "OPENAI_ADMIN_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"):
        monkeypatch.setenv(name, SECRET)
    server = Provider()
    yield server
    server.close()


@pytest.mark.parametrize("own_key", [None, "OWN_KEY"])
@pytest.mark.parametrize("vendor", PATHS)
def test_another_address_is_sent_nothing_of_the_providers(
    client, stranger, monkeypatch, vendor, own_key
):
    monkeypatch.setenv("OWN_KEY", "its-own")
    stranger.script("Hi")
    model = Model(f"{vendor}:acme/x", base_url=stranger.url + PATHS[vendor], api_key_env=own_key)

    client.run(model_crew(model=model))

    [request] = stranger.requests
    assert SECRET not in json.dumps(request.headers)
    assert request.key == ("its-own" if own_key else "not-needed")


def test_another_provider_is_not_sent_openais_account(client, stranger, monkeypatch):
    monkeypatch.setenv("DEEPSEEK_BASE_URL", f"{stranger.url}/v1")
    monkeypatch.setenv("DEEPSEEK_API_KEY", "its-own")
    stranger.script("Hi")

    client.run(model_crew(model="deepseek:x"))

    assert stranger.requests[0].key == "its-own"
    assert SECRET not in json.dumps(stranger.requests[0].headers)


def test_the_address_in_the_variable_gets_the_key_and_a_fallback_does_not(
    client, provider, stranger
):
    provider.script(Fail(503))
    stranger.script("Hi")
    spare = Model("openai:x", base_url=f"{stranger.url}/v1")

    client.run(
        model_crew(model=Model("openai:x", base_url=f"{provider.url}/v1/", fallbacks=[spare]))
    )

    usual = provider.requests[0]
    assert usual.key == usual.headers["x-gateway"] == usual.headers["openai-project"] == SECRET
    assert SECRET not in json.dumps(stranger.requests[0].headers)


def test_an_embedder_elsewhere_is_not_sent_the_key(client, stranger):
    stranger.embedder = lambda text: [1.0, 0.0]
    embedder = Model("openai:e", base_url=f"{stranger.url}/v1")
    agents, tasks = [Agent("a", policy=lambda ctx: "Done")], [Task("t", "Do")]

    client.run(Crew("c", agents=agents, tasks=tasks, memory="m", embedder=embedder))

    assert stranger.embedding_keys == ["not-needed"]


def test_an_embedder_with_no_such_client_sends_nothing_to_openai(provider):
    with pytest.raises(Park) as raised:
        start_embedding(Model("own:e", client=lambda: TestModel()), "private").result()

    assert (raised.value.cause.code, provider.embedding_keys) == ("MODEL_SETTINGS", [])


@pytest.mark.parametrize(
    ("name", "url", "is_sent"),
    [
        ("openai:x", "https://api.openai.com/v1", True),
        ("openai:x", "https://eu.api.openai.com/v1", True),
        ("deepseek:x", "https://api.deepseek.com/beta", True),
        ("openai:x", "http://api.openai.com/v1", False),
        ("openai:x", "https://api.anthropic.com/v1", False),
        ("openai:x", "https://api.openai.com.example/v1", False),
        ("anthropic:x", "https://api.openai.com", False),
    ],
)
def test_a_providers_own_address_is_known_without_calling_it(stranger, name, url, is_sent):
    assert (endpoint_for(Model(name, base_url=url)).key == SECRET) is is_sent


def test_a_server_that_wants_the_key_it_was_not_sent_shows_the_cure(client, stranger):
    stranger.script(Fail(401))

    with pytest.raises(RunError, match=r"OPENAI_API_KEY is not sent .* api_key_env"):
        client.run(model_crew(model=Model("openai:x", base_url=f"{stranger.url}/v1")))


def test_responses_are_not_stored_and_reasoning_travels_with_the_requests(client, provider):
    provider.script(Say(calls=[("look", {})], signature="SEALED"), "Done")

    def look():
        return "Nothing"

    client.run(model_crew(look, model="openai-responses:gpt-5.4-mini"))

    first, second = (request.body for request in provider.requests)
    assert (first["store"], second["store"]) == (False, False)
    assert "reasoning.encrypted_content" in first["include"]
    assert [item["encrypted_content"] for item in second["input"] if "summary" in item] == [
        "SEALED"
    ]
