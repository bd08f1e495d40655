"""What real servers say and do that the standard wires don't lead one to expect."""

import json

import pytest
from pydantic_ai.usage import RequestUsage

from orchestrator import Agent, GroupChat, Message, Model, Price, RunError
from orchestrator.core.definitions.model import Usage
from orchestrator.models.prices import usage_of
from tests.support.provider import Fail, Raw, Say, call
from tests.support.teams import crew_of, model_crew

OLD = [Message("b", "one old word " * 2000)]


def chat(model, *tools):
    return GroupChat("c", agents=[Agent("a", tools=tools)], model=model, max_rounds=1)


def trims(client):
    events = client.get("r").events(types="context:trimmed")
    return [(event.data.dropped, event.data.shortened) for event in events]


def read(characters: int):
    return "x" * characters


@pytest.mark.parametrize(
    "refusal",
    [
        Fail(400, "litellm.ContextWindowExceededError: no room"),
        Fail(400, f"{'wrapped ' * 200} prompt is too long: 9 tokens > 8 maximum"),
        Fail(400, 'The "input" (9 tokens) is longer than the model\'s context length (8 tokens).'),
        Fail(400, "Input length (9 tokens) exceeds the maximum allowed length (8 tokens)."),
        Fail(422, "`inputs` tokens + `max_new_tokens` must be <= 8. Given: 9"),
        Raw([{"error": {"message": "It exceeds the maximum number of tokens allowed (8)."}}], 400),
        Raw({"error": {"code": 400, "message": "prompt is too long"}}),
    ],
)
def test_each_wording_of_an_overflow_trims(client, provider, refusal):
    provider.refuses_summaries = True
    provider.script(refusal, "Done")

    assert client.run(chat("openai:x"), "Task", messages=OLD, run_id="r").output == "Done"
    assert trims(client) == [(1, 0)]


@pytest.mark.parametrize(
    ("failure", "status", "code"),
    [
        (Fail(422, "Budget has been exceeded!", "budget_exceeded"), "paused", "MODEL_QUOTA"),
        (Fail(429, "Budget has been exceeded!", "budget_exceeded"), "paused", "MODEL_QUOTA"),
        (Fail(402, "Insufficient credits"), "paused", "MODEL_QUOTA"),
        (Fail(403, "This key may not use that model"), "paused", "MODEL_AUTH"),
        (Fail(403, "x requires moderation. Your input was flagged"), "failed", "MODEL_REFUSED"),
        (Fail(403, "Request blocked by a guardrail"), "failed", "MODEL_REFUSED"),
    ],
)
def test_a_gateways_error_gets_its_own_meaning(client, provider, failure, status, code):
    provider.script(failure)

    with pytest.raises(RunError) as raised:
        client.run(model_crew())

    result = raised.value.result
    assert (result.status, (result.tasks["job"].cause or result.error).code) == (status, code)


def test_a_402_for_too_much_in_flight_is_waited_out(client, provider):
    crowded = {"code": 402, "metadata": {"limit_source": "openrouter_in_flight_budget"}}
    provider.script(Raw({"error": crowded | {"message": "Wait"}}, 402), "Done")

    assert client.run(model_crew(max_retries=0)).output == "Done"


@pytest.mark.parametrize(
    ("name", "field"),
    [("llama3", "max_tokens"), ("gpt-oss:20b", "max_tokens"), ("gpt-5.4", "max_completion_tokens")],
)
def test_a_compatible_server_gets_the_limit_by_the_name_that_it_obeys(
    client, provider, name, field
):
    provider.script("Hi")

    client.run(model_crew(model=Model(f"openai:{name}", max_tokens=9)))

    assert [key for key in provider.requests[0].body if key.startswith("max_")] == [field]


@pytest.mark.parametrize("name", ["openai:x", "openai-responses:x", "anthropic:x"])
def test_a_long_timeout_leaves_the_wait_for_a_connection_short(client, provider, monkeypatch, name):
    import httpx2

    seen, send = [], httpx2.AsyncClient.send

    def spy(self, request, **options):
        seen.append(request.extensions["timeout"])
        return send(self, request, **options)

    monkeypatch.setattr(httpx2.AsyncClient, "send", spy)
    provider.script("Hi")

    client.run(model_crew(model=Model(name, timeout=900)))

    assert [(timeout["connect"], timeout["read"]) for timeout in seen] == [(5, 900)]


@pytest.mark.parametrize(
    ("vendor", "window", "kept"),
    [
        ("ollama", 4096, 30),  # it left the old message out
        ("ollama", None, 3000),
        ("openai", None, 2050),  # it kept half of its window
    ],
)
def test_a_prompt_that_the_server_cut_is_an_overflow(client, provider, vendor, window, kept):
    provider.refuses_summaries = True
    provider.loaded = window and [{"name": "x:latest", "context_length": window}]
    provider.script(Say("A guess", read=kept), "Done")
    model = Model(f"{vendor}:x", base_url=f"{provider.url}/v1")

    result = client.run(chat(model), "Task", messages=OLD, run_id="r")

    assert (result.output, trims(client), len(result.lost_calls)) == ("Done", [(1, 0)], 1)


@pytest.mark.parametrize(
    ("vendor", "window", "counted"),
    [
        ("ollama", 32_768, 30),  # it left cached tokens out of the count
        ("ollama", None, 6100),
        ("openai", None, 3000),
    ],
)
def test_a_prompt_that_fitted_is_not_taken_for_cut(client, provider, vendor, window, counted):
    provider.loaded = window and [{"name": "x:latest", "context_length": window}]
    provider.script(Say("Done", read=counted))
    model = Model(f"{vendor}:x", base_url=f"{provider.url}/v1")

    assert client.run(chat(model), "Task", messages=OLD).output == "Done"


@pytest.mark.parametrize(
    ("earlier", "counted", "dropped"),
    [
        (["one old word " * 30] * 40, 4050, [(14, 0)]),  # only the oldest few were left out
        (["\u6f22\u5b57\u3002" * 2000], 30, [(1, 0)]),
        (["some older words " * 800], 3000, []),  # it all fitted, though it might not have
    ],
)
def test_ollamas_window_tells_what_the_count_alone_cannot(
    client, provider, earlier, counted, dropped
):
    provider.refuses_summaries = True
    provider.loaded = [{"name": "x:7b", "context_length": 4096}]
    provider.script(Say("First", read=counted), *[Say("Second", read=2700)] * len(dropped))
    model = Model("ollama:x:7b", base_url=f"{provider.url}/v1")

    client.run(chat(model), "Task", messages=[Message("b", text) for text in earlier], run_id="r")

    assert trims(client) == dropped


def test_a_task_that_the_server_cut_fails_with_the_cure(client, provider):
    provider.script(Say("A guess", read=4096))

    with pytest.raises(RunError, match="OLLAMA_CONTEXT_LENGTH"):
        client.run(chat("openai:x"), OLD[0].content)


def test_each_gap_in_a_history_is_marked_where_it_is(client, provider):
    provider.refuses_summaries = True
    provider.script(call("read", characters=9000), call("read", characters=5), "Done")
    model = Model("openai:x", context_size=1000)

    client.run(chat(model, read), "Task", messages=OLD, run_id="r")

    before, task, after = provider.requests[2].turns[0][1].split("\n\n")
    assert ("context: 1." in before, task, "context: 2." in after) == (True, "Task", True)
    assert trims(client) == [(1, 0), (1, 1), (3, 0)]


def test_a_result_that_is_shortened_to_fit_says_so(client, provider):
    provider.script(call("read", characters=9000), Fail(413), "Done")

    client.run(model_crew(read), run_id="r")

    assert provider.requests[2].last.endswith("x [... the rest is left out, to fit your context]")
    assert trims(client) == [(0, 1)]


def test_a_result_too_long_to_show_is_marked_and_is_one_event(client, provider):
    provider.script(call("read", characters=25_000), call("read", characters=5), "Done")

    client.run(model_crew(read), run_id="r")

    assert provider.requests[1].last.endswith("x [... 5,000 more characters]")
    assert trims(client) == [(0, 1)]


@pytest.mark.filterwarnings("ignore:.*thinking block")
def test_a_claude_that_rejects_thoughts_after_a_trim_is_asked_without_them(client, provider):
    provider.refuses_summaries = True
    thought = Say(calls=[("read", {"characters": 5})], signature="SEALED")
    stale = Fail(400, "The block is bound to a different conversation", "invalid_request_error")
    provider.script(thought, Fail(413), stale, "Done")

    result = client.run(chat("anthropic:claude-sonnet-5-5", read), "Task", messages=OLD)

    assert (result.output, "drop_block" in json.dumps(provider.requests[3].body)) == ("Done", True)


def test_a_remark_about_a_result_never_outlives_it(client, provider):
    provider.refuses_summaries = True
    provider.script(*[call("read", characters=3000)] * 2, "Done")

    client.run(model_crew(read, model=Model("openai:x", context_size=1000)))

    assert (len(provider.requests[2].results), "already" in provider.requests[2].last) == (1, True)


def test_claudes_tool_loop_asks_for_caching_and_a_lone_question_does_not(client, provider):
    provider.script(call("read", characters=5), "Done", "Hi")

    client.run(model_crew(read, model="anthropic:claude-sonnet-5-5"))
    client.run(model_crew(model="anthropic:claude-sonnet-5-5"))

    cached = ["cache_control" in json.dumps(request.body) for request in provider.requests]
    assert cached == [True, True, False]


@pytest.mark.parametrize(
    ("price", "cost"),
    [(Price(1, 2), 0.1 + 0.07 + 0.25 + 2), (Price(1, 2, cache_read=0.5, cache_write=0), 2.45)],
)
def test_an_own_price_knows_of_cached_tokens(price, cost):
    cached = {"cache_read_tokens": 700_000, "cache_write_tokens": 200_000}
    used = RequestUsage(input_tokens=10**6, output_tokens=10**6, **cached)

    assert usage_of(Model("openai:x", price=price), used).cost_usd == pytest.approx(cost)


def test_no_calls_cost_nothing_and_an_unknown_price_stays_unknown(client):
    result = client.run(crew_of(lambda ctx: "Done"))

    costs = (result.usage, *(task.usage for task in result.tasks.values()))
    assert {usage.cost_usd for usage in costs} == {0}
    assert Usage.total([Usage(), Usage(model_calls=1, cost_usd=2)]).cost_usd == 2
    assert Usage.total([Usage(), Usage(input_tokens=1)]).cost_usd is None
