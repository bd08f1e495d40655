"""A pydantic-ai agent in a conversation that outgrows its model."""

import re
from dataclasses import replace

import pydantic_ai
import pytest
from pydantic_ai.capabilities import ProcessHistory

from orchestrator import Agent, GroupChat, Model
from tests.agents.frameworks.test_agents import Script, crew, on_the_wire
from tests.support.provider import Fail, call

FILLER = " lorem" * 100
pytestmark = pytest.mark.filterwarnings("ignore::orchestrator.NoWorkers")


def remember(request):
    """A small model, which checks the stock and then counts the facts that it knows."""
    text = "".join(text for _, text, _ in request.turns)
    if len(text) > 4000:
        return Fail(400, "maximum context length exceeded", "context_length_exceeded")
    known = list(dict.fromkeys(re.findall(r"fact\d+", text)))
    if request.asks_for_a_summary:
        return " ".join(known)
    assert "Be brief" in request.system
    return f"I know {len(known)}." if request.results else call("stock")


def desk(provider, checks, model=None, **options):
    def stock() -> int:
        checks.append(1)
        return 14

    provider.answer_with(remember)
    own = on_the_wire(provider)
    theirs = pydantic_ai.Agent(own, system_prompt="Be brief", tools=[stock], **options)
    return GroupChat("desk", agents=[Agent("a", policy=theirs, model=model)], max_rounds=1)


def tell(client, team, count):
    return [client.run(team, f"fact{n}{FILLER}", conversation="c") for n in range(count)]


@pytest.mark.parametrize("model", [None, Model("openai:m")])
def test_the_oldest_messages_are_summarised_once_for_all_later_runs(client, provider, model):
    checks = []

    results = tell(client, desk(provider, checks, model), 12)

    assert [result.output for result in results] == [f"I know {n + 1}." for n in range(12)]
    texts = [r.last.partition("to summarise:")[2] for r in provider.requests]
    facts = re.findall(r"fact\d+", "".join(texts))
    assert facts and len(facts) == len(set(facts))
    assert len(checks) == 12


def test_what_its_hooks_take_out_is_not_sent_for_a_summary(client, provider):
    def mask(messages):
        def masked(part):
            is_said = part.part_kind == "user-prompt"
            return replace(part, content=part.content.replace("fact", "****")) if is_said else part

        return [replace(each, parts=[*map(masked, each.parts)]) for each in messages]

    team = desk(provider, [], capabilities=[ProcessHistory(mask)])
    tell(client, team, 6)

    failed = client.submit(team, FILLER, conversation="c").wait()

    assert failed.error.code == "MODEL_OVERFLOW"
    assert not any("fact" in str(request.turns) for request in provider.requests)


@pytest.mark.isolated_client
def test_what_may_be_a_call_written_as_text_is_asked_for_again(client):
    def stock(item: str) -> int:
        return 14

    model = Script('Checking:\n{"name": "stock", "arguments": {"item": "mug"}}', "There are 14.")

    assert client.run(crew(pydantic_ai.Agent(model, tools=[stock]))).output == "There are 14."
