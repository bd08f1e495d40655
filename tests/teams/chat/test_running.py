"""Chats on the real engine."""

from pathlib import Path

import pytest

from orchestrator import (
    Agent,
    ConflictError,
    Crew,
    DefinitionError,
    Message,
    Reply,
    RunError,
    UsageError,
    load_team,
)
from orchestrator.selection import Choice, LLMSelector, PrioritySelector, Rule, Selector
from orchestrator.termination import (
    FunctionTermination,
    TextMentionTermination,
    TokenUsageTermination,
)
from tests.support import functions
from tests.support.activity import activity
from tests.support.provider import call
from tests.support.teams import chat_of, traced_chat
from tests.support.waiting import until
from tests.teams.chat.teams import chat, sources

pytestmark = pytest.mark.filterwarnings("ignore::orchestrator.NoWorkers")


def test_messages_have_ids_times_roles_and_types(client):
    agents = [
        Agent("a", policy=lambda: Reply("x = 1", content_type="code", output_tokens=7)),
        Agent("b", kind="tool"),
    ]

    result = client.run(chat(agents=agents), "Go", messages=[Message("z", "Hi")], sender="boss")

    assert [(m.source, m.role, m.content_type) for m in result.messages[:4]] == [
        ("z", "assistant", "text"),
        ("boss", "user", "text"),
        ("a", "assistant", "code"),
        ("b", "tool", "text"),
    ]
    assert len({m.id for m in result.messages}) == 5
    assert result.created_at <= result.started_at <= result.messages[-1].time <= result.ended_at
    assert result.metrics["participants"] == {
        "a": {"messages": 2, "tokens": 14},
        "b": {"messages": 1, "tokens": 0},
    }
    assert (result.rounds, result.participants, result.metrics["responses"]["succeeded"]) == (
        3,
        ["a", "b"],
        3,
    )


def test_max_history_bounds_what_is_shown_and_not_what_is_stored(client):
    def policy(messages, ctx):
        return f"{len(messages)} {ctx.message_count} {ctx.round} {ctx.previous_speaker}"

    result = client.run(chat(policy, max_history=2), "Go")

    assert [m.content for m in result.messages] == ["Go", "1 1 1 None", "2 2 2 a", "2 3 3 b"]


def test_tool_calls_are_not_counted_searched_or_shown(client, provider):
    provider.script(call("shout", text="STOP"), "One", "Two")
    agents = [Agent("a", tools=[shout], temperature=0.5, max_tokens=9), Agent("b")]
    team = chat(
        None, agents, model="openai:x", max_rounds=2, termination=TextMentionTermination("STOP")
    )

    result = client.run(team, "Go")

    assert (sources(result), result.stop_code) == ("user a b", "MAX_ROUNDS")
    assert "STOP" not in str(provider.requests[2].turns)
    assert [request.body.get("temperature") for request in provider.requests] == [0.5, 0.5, None]


def shout(text: str) -> str:
    return text


def test_tokens_that_policies_report_end_the_chat(client):
    team = chat(
        lambda: Reply("x", input_tokens=4, output_tokens=2), termination=TokenUsageTermination(10)
    )

    assert client.run(team, "Go").rounds == 2


def test_a_skipped_agent_is_in_error_until_its_status_is_set(client):
    agents = [Agent("a", policy=lambda ctx: ctx.state["word"]), Agent("h", kind="human")]
    run = client.submit(chat(agents=agents, on_error="skip", max_retries=0, max_rounds=2), "Go")
    [request] = run.wait().requests

    assert run.team.agent("a").status == "error"
    run.update_state(word="mended")
    run.amend(run.team.with_status("a", "active"))
    run.answer(request.id, "hi")

    result = run.wait()
    assert (result.output, result.metrics["responses"]) == ("mended", {"succeeded": 2, "failed": 1})


@pytest.mark.parametrize(
    "answer",
    [
        "**CY**",
        '"cy".',
        "I think Cy should go next",
        "cy\nSince ann asked",
        "Cy, since Ann has spoken",
    ],
)
def test_a_models_choice_is_matched_loosely_and_its_tokens_count(client, provider, answer):
    provider.script(answer)
    agents = [Agent("ann"), Agent("cy", "Counts beans", capabilities=["sums"])]

    result = client.run(
        chat(agents=agents, model="openai:x", selection="llm", max_rounds=1), "Cy, add it up"
    )

    for part in ("cy (Counts beans; good at sums)", "user: Cy, add it up", "The last one names cy"):
        assert part in provider.requests[0].last
    assert (sources(result), result.usage.input_tokens) == ("user cy", 100)


def test_a_bad_choice_is_asked_for_again_and_then_falls_back(client, provider):
    provider.script("nobody", "b", "b or c", "zed", "hm")

    result = client.run(chat(selection=LLMSelector("openai:picker"), max_rounds=2), "Go")

    selected = client.get(result.run_id).events(types="speaker:selected")
    assert [(event.data.speaker, event.data.fallback) for event in selected] == [
        ("b", False),
        ("c", True),
    ]
    assert "exactly one of these names: a, b, c" in provider.requests[1].last


def test_a_model_chooses_outside_any_run_too(provider):
    provider.script("?", "senior writer")

    assert (
        LLMSelector("openai:x").select([Message("user", "Hi")], ["writer", "Senior_Writer"])
        == "Senior_Writer"
    )
    assert not Path(".orchestrator").exists()


@pytest.mark.parametrize("options", [{"selection": "llm"}, {"summary": "llm"}, {"policy": None}])
def test_whatever_needs_a_model_is_refused_without_one(client, options):
    with pytest.raises(DefinitionError) as raised:
        client.run(chat(**options), "Go")

    assert raised.value.code == "NO_MODEL"


def test_functions_choose_speakers_and_see_only_those_eligible(client):
    async def last(messages, agents):
        return agents[-1] if len(messages) != 2 else None

    rule = Rule("a", "c", when=lambda messages, state: state["skip"])

    assert (
        sources(client.run(chat(selection=last, allowed_transitions={"user": ["a", "b"]}), "Go"))
        == "user b c c"
    )
    assert (
        sources(client.run(chat(selection=PrioritySelector(rules=[rule])), "Go", state={"skip": 1}))
        == "user a c b"
    )


def test_an_unknown_speaker_fails_the_run_and_lists_the_valid_ones(client):
    with pytest.raises(RunError, match=r"'zed'\. Valid: a, b, c") as raised:
        client.run(chat(selection=lambda: "zed"), "Go")

    assert raised.value.code == "UNKNOWN_SPEAKER"


def test_a_selectors_fields_are_checkpointed(anywhere):
    selector = functions.EveryOther(step=2)
    agents = [Agent(name) for name in "abc"]

    result = anywhere.run(chat(functions.echo, agents, selection=selector), "Go")

    assert (sources(result), selector.place) == ("user c b a", 0)


def test_a_choice_records_its_reason(client):
    class Sure(Selector):
        def select(self, messages, agents):
            return Choice("b", "a hunch", 0.5)

    [event] = (
        e for e in chat(selection=Sure(), max_rounds=1).stream("Go") if e.type == "speaker:selected"
    )

    assert (event.data.reason, event.data.confidence, event.data.alternatives) == (
        "a hunch",
        0.5,
        ("a", "c"),
    )


def test_a_manual_choice_must_name_a_candidate(client):
    run = client.submit(chat(selection="manual", max_rounds=1), "Go")
    [request] = run.wait().requests

    for reply in (lambda: run.answer(request.id, "zed"), lambda: run.approve(request.id)):
        with pytest.raises(UsageError):
            reply()
    run.answer(request.id, "'B'")

    assert (request.choices, sources(run.wait())) == (("a", "b", "c"), "user b")


def test_a_function_ends_the_chat_by_its_messages_and_state(client):
    enough = FunctionTermination(
        lambda messages, state: "Full" if len(state.get("visits", "")) == 2 else None
    )

    result = client.run(chat(functions.count_visits, termination=enough), "Go")

    assert (result.rounds, result.stop_code, result.stop_reason) == (2, "FUNCTION", "Full")


def test_a_timeout_ends_a_turn_that_never_would(anywhere, trace):
    result = anywhere.run(
        chat_of(functions.watch_for_cancel, timeout=0.5), "Go", inputs=trace.inputs
    )

    assert (result.status, result.stop_code, sources(result)) == ("completed", "TIMEOUT", "user")


def test_live_controls_are_in_force_from_the_next_turn(anywhere, trace, background):
    trace.hold("turn 1")
    trace.hold("turn 3")
    run = anywhere.submit(traced_chat, "Go", inputs=trace.inputs)
    waiting = background(run.wait)
    trace.reached("turn 1")

    run.send("Be brief", source="ops", role="system")
    run.update_state({"tone": "dry"})
    run.amend(run.team.with_agent(Agent("cy", policy=functions.speak)).without_agent("bob"))
    trace.release("turn 1")
    trace.reached("turn 3")
    run.stop("Enough")
    trace.release("turn 3")

    result = waiting.result()
    assert [m.content for m in result.messages] == ["Go", "ann 1", "Be brief", "cy 3"]
    assert (result.stop_code, result.stop_reason, result.state) == (
        "STOPPED",
        "Enough",
        {"tone": "dry"},
    )
    for control in (run.stop, lambda: run.send("x"), lambda: run.update_state(a=1)):
        with pytest.raises(ConflictError, match="is completed"):
            control()


def test_a_turn_that_has_not_begun_sees_what_was_sent_and_amended(client):
    run = client.submit(
        chat(
            lambda messages: messages[-1].content,
            [Agent("h", kind="human"), Agent("a"), Agent("b")],
            max_rounds=2,
        ),
        "Go",
    )
    run.answer(run.wait().requests[0].id, "hi")
    run.update_state(x=1)

    run.send("late")
    run.amend(run.team.with_status("a", "busy"))

    assert (run.wait().output, run.result().agent) == ("late", "b")


@pytest.mark.parametrize("paused", [False, True])
def test_stop_withdraws_a_humans_request_at_once(client, paused):
    run = client.submit(chat(agents=[Agent("h", kind="human")]), "Your name?")
    [request] = run.wait().requests
    if paused:
        run.pause()

    run.stop()

    assert (request.agent, request.prompt.endswith("Your name?")) == ("h", True)
    assert (run.status, run.result().requests) == ("completed", [])
    with pytest.raises(ConflictError, match="withdrawn"):
        run.answer(request.id, "Too late")


def test_a_crew_takes_new_state_and_no_messages(client):
    run = client.submit(Crew("c", agents=[Agent("a", policy=lambda ctx: ctx.state["x"])]), "Go")

    run.update_state(x="new")

    with pytest.raises(UsageError, match="no conversation"):
        run.send("hi")
    assert run.wait().output == "new"


def test_stream_yields_every_event_as_it_happens(anywhere, trace, run_id):
    trace.hold("turn 2")
    streamed = []

    for event in anywhere.stream(traced_chat, "Go", inputs=trace.inputs, run_id=run_id):
        streamed.append(event)
        if event.type == "message:received" and event.data.message.content == "ann 1":
            trace.release("turn 2")

    assert streamed == list(anywhere.get(run_id).events())
    assert streamed[-1].type == "run:completed"


def test_a_stream_raises_as_run_does_and_leaving_it_leaves_the_run_resumable(client, trace):
    with pytest.raises(RunError):
        list(chat(lambda: 1 / 0, max_retries=0).stream("Go"))
    trace.hold("turn 1")
    stream = client.stream(traced_chat, "Go", inputs=trace.inputs, run_id="r")
    next(stream)
    trace.reached("turn 1")

    stream.close()

    until(lambda: [step.status for step in activity(client.get("r")).steps] == ["ready"])
    trace.release("turn 1")
    assert client.get("r").wait().rounds == 5


def test_all_of_it_can_be_written_in_a_file(client):
    Path("team.yaml").write_text("""
kind: chat
name: all
policy: tests.support.functions:echo
agents:
  a: {max_consecutive_replies: 1}
  h: {kind: human, status: offline}
  panel: {kind: swarm, agents: {x: {policy: "tests.support.functions:echo"}}}
selection: {weighted: {a: 2, panel: 1}}
allowed_transitions: {user: a}
termination:
  - approval
  - {quick_discussion: 3}
  - {all: [{timeout: 1h}, {source_match: h}, {handoff: user}, {consensus: 0.5}, {token_usage: 9}]}
nested:
  side: {agents: [a], after: panel, max_rounds: 1, selection: "tests.support.functions:EveryOther"}
""")

    assert sources(client.run(load_team("team.yaml"), "Go")) == "user a panel side a"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"selection": "randum"}, "Did you mean 'random'"),
        ({"selection": {"weighted": {"z": 1}}}, "selection.weighted.weights: unknown agent 'z'"),
        ({"selection": {"weighted": {"a": 1.5}}}, "integer"),
        ({"selection": dict}, "subclass of Selector"),
        ({"selection": PrioritySelector(rules=[Rule("a", "z")])}, "rules.0.to: unknown agent"),
        ({"allowed_transitions": {"a": ["z"]}}, "allowed_transitions.a: unknown agent 'z'"),
        ({"agents": [Agent("a", handoffs="z")]}, "handoffs: unknown agent 'z'"),
        ({"nested": {"s": {"agents": ["z"], "after": "a"}}}, "nested.s.agents: unknown agent 'z'"),
        ({"nested": {"s": {"agents": ["a"]}}}, "nothing would start it"),
        ({"nested": {"a": {"agents": ["a"], "after": "a"}}}, "used 2 times"),
        ({"summary": "lmm"}, "Valid: last, llm, reflection"),
        ({"termination": {"long_running": "soon"}}, "not a duration"),
        ({"termination": {"approval": 3}}, "approval"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(DefinitionError, match=message):
        chat(**options)
