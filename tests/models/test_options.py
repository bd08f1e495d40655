"""Each option of a model does its work, on every wire and for embedders too."""

import os
import threading

import pytest
from openai import AsyncOpenAI

from orchestrator import Agent, Crew, DefinitionError, Model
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
