"""Users' functions inside a step: ctx, the journal, and their mistakes."""

import asyncio
import functools
import sys

import pytest

from orchestrator import Agent, Client, CodeError, GroupChat, NoWorkers, Reply, RunError, StepError
from orchestrator.termination import MaxMessageTermination, TextMentionTermination
from orchestrator.testing import ScriptedModel, call
from tests.support import functions
from tests.support.teams import chat_of, crew_of, model_crew
from tests.support.waiting import until


def failure(client, team, *task, **options):
    with pytest.raises(RunError) as raised:
        client.run(team, *task, **options)
    return raised.value


def test_the_haiku_chat_runs_from_the_team_itself():
    def write(messages):
        return f"draft {len(messages)}"

    def edit(messages):
        return "APPROVED" if len(messages) > 3 else "again"

    chat = GroupChat(
        "haiku",
        agents=[Agent("writer", policy=write), Agent("editor", policy=edit)],
        selection="round_robin",
        termination=TextMentionTermination("APPROVED") | MaxMessageTermination(20),
    )

    result = chat.run("Write a haiku", run_id="haiku-1")

    assert [m.source for m in result.messages] == ["user", "writer", "editor", "writer", "editor"]


def test_ctx_describes_the_chat(client):
    seen = []

    def look(ctx, messages):
        seen.append((ctx.agent.name, ctx.round, ctx.message_count, ctx.previous_speaker))
        assert (ctx.run_id, ctx.participants, ctx.inputs) == ("r", ("ann", "bob"), {"n": [1]})
        ctx.inputs["n"].append(2)  # later turns must not see this
        messages.clear()
        return "ok"

    client.run(chat_of(look, messages=3, max_retries=0), "Go", inputs={"n": [1]}, run_id="r")

    assert seen == [("ann", 1, 1, None), ("bob", 2, 2, "ann")]


def test_keys_differ_between_databases_for_one_run_id(tmp_path):
    crew = crew_of(lambda ctx: ctx.key)
    clients = [Client(database_url=f"sqlite:///{tmp_path}/{name}.db") for name in "ab"]

    assert len({client.run(crew, run_id="same").output for client in clients}) == 2


def test_a_reply_reports_tokens_and_metadata(client):
    reply = Reply("hi", input_tokens=7, output_tokens=2, metadata={"mood": "good"})

    result = client.run(chat_of(lambda messages: reply, messages=3), "Go")

    assert result.messages[-1].metadata == {"mood": "good"}
    assert result.usage.model_dump() == {
        "model_calls": 0,
        "input_tokens": 14,
        "output_tokens": 4,
        "cost_usd": None,
    }


def test_async_functions_can_make_calls_side_by_side(client):
    both_started = asyncio.Barrier(2)

    async def double(n):
        await both_started.wait()
        return n * 2

    async def policy(messages, ctx):
        return str(await asyncio.gather(ctx.call(double, 1), ctx.call(double, n=2)))

    assert client.run(crew_of(policy)).output == "[2, 4]"


def test_a_run_can_be_started_from_a_coroutine(client):
    async def main():
        return client.run(chat_of(functions.echo), "Go")

    assert asyncio.run(main()).output == "Go"


def test_partials_and_bound_methods_run_embedded(client):
    class Greeter:
        def greet(self, messages):
            return "hello"

    agents = [
        Agent("a", policy=Greeter().greet),
        Agent("b", policy=functools.partial(lambda word, messages: word, "bye")),
    ]

    result = client.run(GroupChat("c", agents=agents, max_rounds=2), "Go")

    assert [message.content for message in result.messages] == ["Go", "hello", "bye"]


def test_a_local_function_is_refused_for_a_broker_by_name(cluster):
    def closure(messages):
        return "hi"

    with pytest.raises(CodeError, match=r"closure \(at agents.ann.policy\)"):
        cluster.submit(crew_of(closure))

    assert cluster.list() == []


def test_submit_with_nobody_to_serve_it_warns_and_only_records(client, trace):
    with pytest.warns(NoWorkers):
        idle = client.submit(crew_of(functions.work, "idle"), inputs=trace.inputs)

    client.run(crew_of(functions.work, "asked"), inputs=trace.inputs)

    assert (idle.status, trace.order) == ("pending", ["asked"])


def test_a_call_restores_its_state_changes_when_it_is_replayed(client):
    made = []

    def remember(ctx):
        made.append(ctx.attempt)
        ctx.state["by_tool"] = 1
        del ctx.state["old"]

    def policy(messages, ctx):
        assert "by_policy" not in ctx.state
        ctx.call("remember")
        ctx.state["by_policy"] = ctx.attempt
        assert ctx.attempt == 2
        return "ok"

    result = client.run(crew_of(policy, tools=[remember]), state={"old": 0})

    assert (made, result.state) == ([1], {"by_tool": 1, "by_policy": 2})


def test_a_failure_that_the_function_caught_is_replayed_not_repeated(client):
    made = []

    def flaky(name):
        made.append(name)
        if name == "main":
            raise OSError("down")
        return name

    def policy(messages, ctx):
        try:
            answer = ctx.call(flaky, "main")
        except StepError as error:
            answer = f"{ctx.call(flaky, 'spare')} since {error}"
        assert ctx.attempt == 2
        return answer

    assert client.run(crew_of(policy)).output == "spare since OSError: down"
    assert made == ["main", "spare"]


def test_calls_inside_a_finished_call_are_skipped_with_it(client):
    made = []

    def inner(name):
        made.append(name)
        return name

    def outer(ctx):
        return [ctx.call(inner, "x"), ctx.ask(Agent("oracle", policy=functions.echo), "y")]

    def policy(messages, ctx):
        found = [*ctx.call(outer), ctx.call(inner, "z")]
        assert ctx.attempt == 2
        return "".join(found)

    assert client.run(crew_of(policy)).output == "xyz"
    assert made == ["x", "z"]


def test_a_different_call_on_replay_pauses_the_run_until_it_is_mended(client):
    argument = iter(["first", "other", "first"])

    def policy(messages, ctx):
        answer = ctx.call(lambda name: name, next(argument))
        assert ctx.attempt == 2
        return answer

    error = failure(client, crew_of(policy), run_id="r")

    assert (error.code, error.result.status) == ("REPLAY_MISMATCH", "paused")
    assert "other" in str(error)
    assert client.run(crew_of(policy), run_id="r").output == "first"


async def exit_async(messages):
    sys.exit(3)


def keep_a_lock(messages, ctx):
    ctx.state["lock"] = object()
    return "ok"


@pytest.mark.parametrize(
    ("policy", "code", "words"),
    [
        (lambda messages: None, "INVALID_REPLY", "returned NoneType"),
        (lambda messages: Reply("x", metadata={"x": object()}), "INVALID_REPLY", "JSON data"),
        (lambda messages: sys.exit(3), "STEP_FAILED", "SystemExit: 3"),
        (exit_async, "STEP_FAILED", "SystemExit: 3"),
        (keep_a_lock, "INVALID_STATE", "ctx.state['lock']"),
        (lambda ctx: ctx.call("nope"), "INVALID_USAGE", "unknown tool 'nope'"),
        (lambda ctx: ctx.ask(crew_of(functions.echo), "Hi"), "INVALID_USAGE", "is a team"),
        (lambda ctx: ctx.ask("nobody", "Hi"), "INVALID_USAGE", "Valid: ann, bob"),
        (lambda ctx: ctx.call(functions.echo, object()), "INVALID_USAGE", "JSON data"),
        (lambda messages: crew_of(functions.echo).run(), "NESTED_RUN", "ctx.ask"),
    ],
)
def test_a_mistake_in_a_function_fails_the_run_with_its_cause(client, policy, code, words):
    error = failure(client, chat_of(policy, max_retries=0), "Go")

    assert error.code == code
    assert words in str(error)


def test_exiting_in_a_tool_is_just_an_error(client):
    def leave():
        sys.exit(3)

    model = ScriptedModel(call("leave"), "Done")

    assert client.run(model_crew(leave, model=model)).output == "Done"
    assert "SystemExit: 3" in model.requests[-1].turns[-1].text


def test_a_flow_that_raises_pauses_the_run_and_keeps_the_result(client, trace, monkeypatch):
    def raise_after_the_task(self, moment, memory):
        return None if moment.is_task else 1 / 0

    chat, options = chat_of(functions.speak, messages=3), {"inputs": trace.inputs, "run_id": "r"}
    with monkeypatch.context() as patched:
        patched.setattr(MaxMessageTermination, "test", raise_after_the_task)
        error = failure(client, chat, "Go", **options)

    assert (error.code, error.result.messages[-1].content) == ("FLOW_ERROR", "ann 1")
    assert client.run(chat, "Go", **options).output == "bob 2"
    assert trace.order == ["turn 1", "turn 2"]


def test_closing_one_client_leaves_anothers_runs_alone(client):
    made = []

    def policy(messages):
        made.append(1)
        with Client() as other:
            return str(len(other.list()))

    assert (client.run(crew_of(policy)).output, made) == ("1", [1])


def test_a_caught_failure_that_ends_the_attempt_is_tried_again(client):
    def fetch(ctx):
        return 1 / (ctx.attempt - 1)

    def policy(messages, ctx):
        try:
            data = ctx.call(fetch)
        except StepError:
            data = None
        assert data
        return "ok"

    assert client.run(crew_of(policy)).tasks["job"].attempts == 2


def test_a_replayed_call_changes_state_in_place(client):
    def add(ctx):
        ctx.state["items"].append(1)

    def policy(messages, ctx):
        items = ctx.state.setdefault("items", [])
        ctx.call(add)
        items.append(2)
        assert ctx.attempt == 2
        return "ok"

    assert client.run(crew_of(policy)).state == {"items": [1, 2]}


def test_concurrent_chains_of_calls_replay_whatever_their_timing(client):
    made = []

    def note(name):
        if name == "a1":  # the order that stalls the replay twice
            until(lambda: "b2" in made)
        made.append(name)
        return name

    async def policy(messages, ctx):
        first_done = asyncio.Event()

        async def chain(name):
            await ctx.call(note, f"{name}1")
            if (name == "a") == (ctx.attempt == 1):
                await first_done.wait()
            await ctx.call(note, f"{name}2")
            first_done.set()

        await asyncio.gather(chain("a"), chain("b"))
        assert ctx.attempt == 2
        return "ok"

    crew = crew_of(policy, step_timeout=10)  # an Event may be waited for a third of what is left

    assert (client.run(crew).output, sorted(made)) == ("ok", ["a1", "a2", "b1", "b2"])


def test_a_pause_inside_a_task_group_is_no_failure(client):
    def pause(ctx):
        client.get(ctx.run_id).pause()

    async def policy(messages, ctx):
        async def chain():
            await ctx.call(pause)
            await ctx.call(len, "ab")

        async with asyncio.TaskGroup() as group:
            group.create_task(chain())
        return "ok"

    crew = crew_of(policy, max_retries=0)
    assert client.run(crew, run_id="r").status == "paused"
    client.get("r").resume()
    assert client.run(crew, run_id="r").output == "ok"


def test_a_message_cannot_be_changed(client):
    def scribble(messages):
        messages[-1].metadata["note"] = 1

    assert "can't be changed" in str(failure(client, chat_of(scribble, max_retries=0), "Go"))


def test_a_very_long_timeout_is_no_error(client):
    assert client.run(crew_of(functions.echo, step_timeout="999999d")).status == "completed"
