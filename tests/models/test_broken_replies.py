"""Replies that break off, or that the token limit cuts off, on every wire."""

import json

import pytest
from pydantic import BaseModel

from orchestrator import Agent, Crew, GroupChat, Model, RunError, StepError, Swarm, Task
from orchestrator.agents import loop
from orchestrator.agents.standalone import ask_outside_a_run
from tests.support import functions
from tests.support.provider import OUTPUT_TOKENS, Fail, Raw, Say, call
from tests.support.teams import crew_of, model_crew

CHAT, RESPONSES, CLAUDE = WIRES = ["openai:x", "openai-responses:gpt-5.4-mini", "anthropic:x"]
CUT = Say("Sign only", cut_off=True)
PAY = [("act", {"name": "pay"})]

every_wire = pytest.mark.parametrize("model", WIRES)
heard_or_not = pytest.mark.parametrize("heard", [False, True])


def finish(client, team, *, heard=False, **options):
    if heard:
        list(client.stream(team, "Go", run_id="r", **options))
        return client.get("r").result()
    return client.run(team, "Go", run_id="r", **options)


def limit_of(request):
    names = ("max_tokens", "max_completion_tokens", "max_output_tokens")
    return next((request.body[name] for name in names if name in request.body), 0)


def chat(model, **options):
    return GroupChat("c", agents=[Agent("a", **options)], model=model, max_rounds=1)


def stream_of(*chunks):
    head = {"id": "c", "object": "chat.completion.chunk", "created": 1, "model": "x"}
    lines = (f"data: {json.dumps(head | chunk)}\n\n" for chunk in chunks)
    return Raw("".join(lines), content_type="text/event-stream")


def words(text):
    return {"choices": [{"index": 0, "delta": {"role": "assistant", "content": text}}]}


COUNTED = {"usage": {"prompt_tokens": 5, "completion_tokens": 4, "total_tokens": 9}}


@heard_or_not
@pytest.mark.parametrize(
    ("model", "reason"),
    [
        *((CHAT, reason) for reason in ("error", "abort", "cancelled")),
        (CHAT, "insufficient_system_resource"),
        *((RESPONSES, status) for status in ("failed", "cancelled", "incomplete", "in_progress")),
        *((CLAUDE, reason) for reason in ("error", "abort", "pause_turn")),
    ],
)
def test_a_reply_that_ends_badly_is_asked_for_again(client, provider, trace, model, reason, heard):
    provider.script(Say("Paying", PAY, reason=reason), "Whole")

    team = model_crew(functions.act, model=model, max_retries=0)
    result = finish(client, team, heard=heard, inputs=trace.inputs)

    assert (result.output, trace.order, len(result.lost_calls)) == ("Whole", [], 1)
    assert provider.requests[0].turns == provider.requests[1].turns


@heard_or_not
def test_claudes_stream_that_ends_early_runs_no_tool(client, provider, trace, heard):
    provider.script(Say(calls=PAY, breaks_off=True), "Whole")

    team = model_crew(functions.act, model="anthropic:claude-sonnet-5-5")
    result = finish(client, team, heard=heard, inputs=trace.inputs)

    assert provider.requests[0].body["stream"]
    assert (result.output, trace.order, len(result.lost_calls)) == ("Whole", [], 1)


@pytest.mark.parametrize(
    ("heard", "broken"),
    [
        (True, stream_of(words("Do") | COUNTED, words(" not") | COUNTED)),
        (True, Raw('data: {"id": "c", "choi\n\n', content_type="text/event-stream")),
        (True, stream_of()),
        (True, stream_of(words("Do"), {"error": {"message": "oh", "type": "unheard_of"}})),
        (False, Raw('{"id": "c", "choices": [{"mess')),
        (False, Raw({"id": "c", "object": "chat.completion", "model": "x", "choices": []})),
        (False, Raw({"error": {"message": "upstream broke", "code": 502}})),
        (False, Raw({"error": "upstream broke"})),
        (False, Fail(504)),
    ],
)
def test_what_is_no_whole_reply_is_lost_and_falls_back(client, provider, heard, broken):
    provider.script(broken, "Whole")

    team = model_crew(model=Model(CHAT, fallbacks=["openai:spare"]), max_retries=0)
    result = finish(client, team, heard=heard)

    assert (result.output, list(result.usage_by_model)) == ("Whole", ["openai:spare"])
    assert [entry.model for entry in result.lost_calls] == [CHAT]


def test_a_response_that_cannot_be_read_is_lost_and_spends_an_attempt(client, provider):
    provider.script(Raw("<html>", content_type="text/html"), "Whole")

    result = finish(client, model_crew())

    [retry] = client.get("r").events(types="step:retrying")
    assert (retry.data.error.code, len(result.lost_calls)) == ("MODEL_FAILED", 1)


@heard_or_not
@pytest.mark.parametrize(
    "beside", [{"error": {"message": "upstream broke"}}, {"native_finish_reason": "MAX_TOKENS"}]
)
def test_a_gateways_stop_does_not_hide_how_the_reply_ended(client, provider, heard, beside):
    said = {"role": "assistant", "content": "Sign only"}
    ending = {"index": 0, "finish_reason": "stop"} | beside
    whole = {"id": "c", "object": "chat.completion", "created": 1, "model": "x"} | COUNTED
    provider.script(
        stream_of({"choices": [ending | {"delta": said}]} | COUNTED)
        if heard
        else Raw(whole | {"choices": [ending | {"message": said}]}),
        "Whole",
    )

    assert finish(client, model_crew(), heard=heard).output == "Whole"


def test_a_stream_with_no_reason_is_whole_if_its_count_of_tokens_follows(client, provider):
    provider.script(stream_of(words("All"), words(" here"), {"choices": []} | COUNTED))

    assert finish(client, model_crew(), heard=True).output == "All here"


@every_wire
@heard_or_not
def test_cut_text_is_asked_for_anew_with_a_higher_limit(client, provider, model, heard):
    provider.script(CUT, CUT, "Whole")

    result = finish(client, model_crew(model=model, max_iterations=1), heard=heard)

    first, second, third = provider.requests
    assert (result.output, result.usage.output_tokens) == ("Whole", 30)
    assert limit_of(first) < limit_of(second) < limit_of(third)
    assert first.turns == second.turns
    assert "shorter" in third.last  # the higher limit had brought no more
    assert len(list(client.get("r").events(types="model:truncated"))) == 2


def test_the_limit_rises_above_what_was_cut(client, provider):
    provider.script(*(Say("Sign", cut_off=True, wrote=n) for n in (9000, 18_000)), "Whole")

    finish(client, model_crew())

    assert [limit_of(request) for request in provider.requests] == [0, 18_000, 72_000]
    assert provider.requests[0].turns == provider.requests[2].turns


@every_wire
def test_the_users_limit_stays_and_a_shorter_answer_is_asked_for(client, provider, model):
    provider.script(CUT, "Whole")

    result = finish(client, model_crew(model=Model(model, max_tokens=20)))

    assert (result.output, limit_of(provider.requests[1])) == ("Whole", 20)
    assert "shorter" in provider.requests[1].last
    assert "Sign only" not in json.dumps(provider.requests[1].body)


@pytest.mark.parametrize("why", ["max_tokens is too large", "maximum context length is 4096"])
def test_where_a_higher_limit_is_refused_a_shorter_answer_is_asked_for(client, provider, why):
    provider.script(CUT, Fail(400, why), "Whole")

    assert finish(client, model_crew(max_retries=0)).output == "Whole"
    assert (limit_of(provider.requests[2]), "shorter" in provider.requests[2].last) == (0, True)


def test_a_claude_that_had_its_maximum_is_asked_for_a_shorter_answer(client, provider):
    provider.script(CUT, "Whole")

    finish(client, model_crew(model="anthropic:claude-sonnet-5-5"))

    assert "shorter" in provider.requests[1].last


class Count(BaseModel):
    n: int


def asking(ctx):
    return ctx.ask(Agent("oracle"), "Why?")


CAPPED = Model(CHAT, max_tokens=20)
CUT_THRICE = {
    "task": lambda: model_crew(model=CAPPED),
    "plan": lambda: model_crew(model=CAPPED).replace(planning_model=CAPPED),
    "selector": lambda: GroupChat(
        "c", agents=[Agent("a"), Agent("b")], model=CAPPED, selection="llm", max_rounds=1
    ),
    "ask": lambda: crew_of(asking, model=CAPPED),
    "swarm": lambda: Swarm("s", agents=[Agent("a")], model=CAPPED),
    "chat with no limit set": lambda: chat(CHAT),
    "chat with an output type": lambda: chat(CAPPED, output_type=Count),
    "swarm that does a task": lambda: Crew(
        "o", tasks=[Task("t", "Do", agent=CUT_THRICE["swarm"]())]
    ),
}


@pytest.mark.parametrize("team", CUT_THRICE)
def test_a_third_cut_fails_the_step_without_retries(client, provider, team):
    provider.script(CUT, CUT, CUT)

    with pytest.raises(RunError, match="3 times in a row") as raised:
        finish(client, CUT_THRICE[team]())

    failed = next(client.get("r").events(types="step:failed")).data
    assert (failed.error.code, failed.attempt) == ("OUTPUT_TRUNCATED", 1)
    assert raised.value.result.usage.model_calls == 3


def test_a_resumed_step_asks_again(client, provider):
    provider.script(CUT, CUT, CUT, CUT, "Whole")
    with pytest.raises(RunError):
        finish(client, model_crew())

    assert finish(client, model_crew()).output == "Whole"


def test_cut_calls_never_run_and_only_cuts_in_a_row_count(client, provider, trace):
    cut = Say(calls=PAY, cut_off=True)
    provider.script(cut, cut, call("act", name="look"), cut, cut, cut)

    with pytest.raises(RunError, match="3 times in a row"):
        finish(client, model_crew(functions.act), inputs=trace.inputs)

    assert trace.order == ["look"]
    assert len(provider.requests[-1].results) == 1
    assert provider.requests[2].last.count("none of its tool calls were run") == 1


def test_a_response_that_is_called_completed_right_at_the_limit_is_cut(client, provider):
    provider.script(*["Once upon a"] * 3)

    with pytest.raises(RunError, match="3 times in a row"):
        finish(client, model_crew(model=Model(RESPONSES, max_tokens=OUTPUT_TOKENS)))


def test_a_journal_that_goes_on_past_three_cuts_is_replayed(client, provider, trace, monkeypatch):
    provider.script(*[Say(calls=PAY, cut_off=True)] * 3, call("act", name="pay"), Fail(401), "Paid")
    with monkeypatch.context() as lenient, pytest.raises(RunError, match="valid key"):
        lenient.setattr(loop, "MOST_CUTS_IN_A_ROW", 9)
        finish(client, model_crew(functions.act), inputs=trace.inputs)

    result = finish(client, model_crew(functions.act), inputs=trace.inputs)

    assert (result.output, trace.order) == ("Paid", ["pay"])


def test_a_chat_message_stays_cut_at_the_users_limit_and_others_are_told(client, provider):
    provider.script(CUT, "Go on")
    agents = [Agent("a", max_tokens=20), Agent("b")]

    result = finish(client, GroupChat("c", agents=agents, model=CHAT, max_rounds=2))

    assert [message.status for message in result.messages[1:]] == ["truncated", "complete"]
    assert provider.requests[1].last.endswith("Sign only [... cut off by the token limit]")


def test_the_limit_that_counts_is_that_of_the_model_which_answered(client, provider):
    provider.script(Fail(503), CUT, Fail(503), "Whole")

    result = finish(client, chat(CAPPED.replace(fallbacks=["openai:spare"])))

    assert (result.output, limit_of(provider.requests[3])) == ("Whole", 8192)


def test_a_summary_is_never_a_cut_one(client, provider):
    provider.script("Hello", CUT, "They met.")

    assert finish(client, chat(CAPPED).replace(summary="llm")).summary == "They met."


@pytest.mark.parametrize("spoilt", [CUT, Say("Sign only if you must", breaks_off=True)])
def test_listeners_are_told_to_drop_text_that_is_asked_for_again(client, provider, spoilt):
    provider.script(spoilt, "Do not sign")
    shown = ""

    for event in client.stream(chat(CHAT), "Go"):
        if event.type in ("message:delta", "message:reset"):
            shown = shown + event.data.delta if event.type == "message:delta" else ""

    assert shown == "Do not sign"


@pytest.mark.parametrize("reason", ["LENGTH", "MAX_TOKENS", "ERROR"])
def test_a_finish_reason_is_read_in_any_letter_case(client, provider, reason):
    provider.script(Say("Do not", reason=reason), "Whole")

    assert client.run(model_crew(model=CHAT)).output == "Whole"


def test_a_question_outside_a_run_gets_only_a_whole_answer(provider):
    agent = Agent("a", model=CHAT)
    provider.script(Say("an", reason="abort"), CUT, "anna", CUT, CUT, CUT)

    assert ask_outside_a_run(agent, "Who?", str, str) == "anna"
    with pytest.raises(StepError) as raised:
        ask_outside_a_run(agent, "Who?", str, str)
    assert raised.value.code == "OUTPUT_TRUNCATED"
