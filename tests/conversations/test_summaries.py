"""Prompts that outgrow their model's window."""

import re

import pytest

from orchestrator import Agent, Budget, GroupChat, Message, Model, RunError, Swarm, models
from orchestrator.client.operator import OperatorClient
from orchestrator.client.start import StartOptions
from orchestrator.termination import MaxMessageTermination
from orchestrator.testing import Crashed, IsolatedClient
from tests.support.provider import Fail, Say, call
from tests.support.teams import model_crew

pytestmark = pytest.mark.filterwarnings("ignore::orchestrator.NoWorkers")

SMALL = Model("openai:gpt-4.1-mini", context_size=2000)
FILLER = " lorem" * 100


def is_summary(request):
    return request.asks_for_a_summary


def facts_in(request):
    return re.findall(r"fact\d+", "".join(text for _, text, _ in request.turns))


def remember(request):
    """A model whose summaries keep the facts, and whose replies list all that it knows."""
    known = list(dict.fromkeys(facts_in(request)))
    return " ".join(known) if is_summary(request) else f"I know {len(known)}."


def summarised(provider):
    """The facts of each message that was given to be summarised."""
    texts = (r.last.partition("to summarise:")[2] for r in provider.requests if is_summary(r))
    return [fact for text in texts for fact in re.findall(r"fact\d+", text)]


def tell(client, team, count, **options):
    return [
        client.run(team, f"fact{number}{FILLER}", conversation="c", **options)
        for number in range(count)
    ]


def refusing_over(most):
    def answer(request):
        if sum(len(text) for _, text, _ in request.turns) > most:
            return Fail(400, "too long", code="context_length_exceeded")
        return remember(request)

    return answer


@pytest.mark.parametrize("window", ["declared", "listed", "found"])
def test_a_long_conversation_loses_nothing_and_summarises_each_message_once(
    client, provider, monkeypatch, window
):
    provider.answer_with(refusing_over(6000))
    model = SMALL if window == "declared" else Model("openai:gpt-4.1-mini")
    if window == "listed":
        assert models.listed_window(model) > 100_000
        monkeypatch.setattr(models, "listed_window", lambda model: 2000)

    results = tell(client, Swarm("help", model=model, agents=[Agent("ann")]), 24)

    assert [result.output for result in results] == [f"I know {n}." for n in range(1, 25)]
    facts = summarised(provider)
    assert facts == [f"fact{number}" for number in range(len(facts))]
    events = [e for run in client.conversation("c").runs() for e in run.events()]
    made = [event for event in events if event.type == "context:summarised"]
    assert 2 <= len(made) == sum(map(is_summary, provider.requests)) <= 6
    assert sum(result.usage.model_calls for result in results) == 24 + len(made)
    assert not any(event.type == "context:trimmed" for event in events)
    assert (len(provider.requests) > 24 + len(made)) == (window == "found")
    assert len(client.conversation("c").messages()) == 48


def test_instructions_for_one_run_do_not_shift_what_a_summary_covers(client, provider):
    numbers, operator = iter(range(100)), OperatorClient.beside(client)
    provider.answer_with(
        lambda r: remember(r) if is_summary(r) else f"fact{next(numbers)}{FILLER * 3}"
    )
    agents = [Agent("ann"), Agent("bob")]
    chat = GroupChat("chat", model=SMALL, agents=agents, termination=MaxMessageTermination(7))
    how = StartOptions(history=[Message("system", "Be brief.", role="system")] * 2)

    for _ in range(2):
        operator.start(chat, "Go", {"conversation": "c"}, how).wait()

    assert set(facts_in(provider.requests[-1])) == {f"fact{number}" for number in range(11)}


def test_a_summary_keeps_stored_instructions_and_not_those_for_one_run(client, provider):
    provider.answer_with(remember)
    swarm = Swarm("help", model=SMALL, agents=[Agent("ann")])
    earlier = [Message("system", "Be kind.", role="system"), *[Message("user", FILLER)] * 12]
    how = StartOptions(history=[Message("system", "The cart is empty.", role="system")])
    options = {"conversation": "c", "messages": earlier}
    OperatorClient.beside(client).start(swarm, "Hello", options, how).wait()
    assert is_summary(provider.requests[0])
    assert "The cart" in provider.requests[-1].system

    client.run(swarm, "And now?", conversation="c")

    assert "Be kind." in provider.requests[-1].system
    assert "The cart" not in str(provider.requests[-1].body)


def test_a_chats_agents_share_a_summary_and_keep_its_task_and_system_messages(client, provider):
    numbers = iter(range(100))
    provider.answer_with(lambda r: remember(r) if is_summary(r) else f"fact{next(numbers)}{FILLER}")
    agents = [Agent("ann"), Agent("bob")]
    chat = GroupChat("chat", model=SMALL, agents=agents, termination=MaxMessageTermination(20))
    rules = [Message("system", "Speak French.", role="system")]

    client.run(chat, "The task", messages=rules, conversation="c")
    last = provider.requests[-1]
    assert facts_in(last) == [f"fact{number}" for number in range(17)]
    assert ("The task" in last.turns[0][1], "Speak French." in last.system) == (True, True)

    client.run(chat, "Go on", conversation="c")
    facts = summarised(provider)
    assert facts == [f"fact{number}" for number in range(len(facts))]
    assert "Speak French." in provider.requests[-1].system


def test_a_history_of_many_windows_is_summarised_in_parts(client, provider):
    provider.answer_with(refusing_over(6000))
    earlier = [Message("user", f"fact{number}{FILLER}") for number in range(60)]
    swarm = Swarm("help", model="openai:gpt-4.1-mini", agents=[Agent("ann")])

    assert client.run(swarm, "Well?", messages=earlier).output == "I know 60."


def read(page: int) -> str:
    return f"fact{page}{FILLER}"


def reader(request):
    known = len(set(facts_in(request)))
    return remember(request) if is_summary(request) or known == 20 else call("read", page=known)


def test_a_long_tool_loop_is_summarised_and_a_crash_repeats_no_summary(provider):
    provider.answer_with(reader)
    with IsolatedClient() as client:
        client._backend.services.models = models
        client.crash("before", "tool", nth=16)
        run = client.submit(model_crew(read, model=SMALL, max_iterations=21))
        with pytest.raises(Crashed):
            run.wait()

        assert run.wait().output == "I know 20."
        made = list(run.events(types="context:summarised"))

    facts = summarised(provider)
    assert facts == [f"fact{number}" for number in range(len(facts))]
    assert len(provider.requests) == 21 + len(made) > 22
    assert "Do the job" in provider.requests[-1].turns[0][1]


@pytest.mark.parametrize("failure", [Fail(400, "no"), Say(refusal="no"), Say("")])
def test_the_gap_is_marked_if_no_summary_can_be_had(client, provider, failure):
    provider.script(failure, "Hello")
    earlier = [Message("user", f"fact{number}{FILLER}") for number in range(12)]
    swarm = Swarm("help", model=SMALL, agents=[Agent("ann")])

    result = client.run(swarm, "Well?", messages=earlier)

    assert result.output == "Hello"
    assert "Earlier turns are left out" in provider.requests[-1].turns[0][1]
    assert len(list(client.get(result.run_id).events(types="context:trimmed"))) == 1


def test_a_summary_is_paid_from_the_budget(client, provider):
    provider.answer_with(remember)
    earlier = [Message("user", f"fact{number}{FILLER}") for number in range(9)]
    swarm = Swarm("help", model=SMALL, agents=[Agent("ann")])
    with pytest.raises(RunError, match="BUDGET_EXCEEDED"):
        client.run(swarm, "Well?", messages=earlier, run_id="r", budget=Budget(model_calls=1))

    client.get("r").resume(budget=Budget(model_calls=2))

    assert client.get("r").wait().output == "I know 9."
    assert list(map(is_summary, provider.requests)) == [True, False]
