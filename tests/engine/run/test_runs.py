"""Starting runs, finding them again, and what their results hold."""

import json
import threading

import pytest

from orchestrator import (
    Agent,
    ConflictError,
    Crew,
    DefinitionChanged,
    GroupChat,
    RunNotFound,
    Task,
    WaitTimeout,
)
from orchestrator.termination import MaxMessageTermination, TextMentionTermination
from tests.support import functions
from tests.support.teams import chat_of, crew_of, traced_chat, traced_crew

pytestmark = pytest.mark.filterwarnings("ignore::orchestrator.NoWorkers")


def test_a_chat_goes_round_until_its_limit(anywhere, trace):
    result = anywhere.run(chat_of(functions.speak), "Go", inputs=trace.inputs)

    assert [(m.source, m.content) for m in result.messages] == [
        ("user", "Go"),
        ("ann", "ann 1"),
        ("bob", "bob 2"),
        ("ann", "ann 3"),
    ]
    assert (result.status, result.output, result.agent) == ("completed", "ann 3", "ann")
    assert (result.stop_code, result.error, result.requests) == ("MAX_MESSAGES", None, [])


def test_a_chat_stops_at_a_mention_but_not_in_the_task(anywhere, trace):
    stop = TextMentionTermination("bob 2") | MaxMessageTermination(20)
    chat = GroupChat("chat", agents=traced_chat.agents, termination=stop)

    result = anywhere.run(chat, "Stop at bob 2", inputs=trace.inputs)

    assert (len(result.messages), result.stop_code) == (3, "TEXT_MENTION")


def test_tasks_run_in_order_and_see_earlier_outputs(anywhere, trace):
    result = anywhere.run(traced_crew, inputs=trace.inputs)

    assert trace.order == ["a", "b", "c"]
    assert result.output == "c after ['a', 'b']"
    first = result.tasks["a"]
    assert (first.status, first.output, first.agent) == ("completed", "a after []", "ann")
    assert (first.attempts, first.delegation_chain, first.reviews) == (1, [], [])


def test_a_prompt_has_the_request_the_outputs_and_inputs_filled_once(anywhere):
    tasks = [
        Task("first", 'Size {topic} as {"json": 1}'),
        Task("second", r"Keep \{topic}", expected_output="{count} lines"),
    ]
    crew = Crew("crew", agents=[Agent("ann", policy=functions.echo)], tasks=tasks)

    result = anywhere.run(crew, "Mind {topic}", inputs={"topic": "{count}", "count": 3})

    first = result.tasks["first"].output
    assert "Mind {topic}" in first
    assert 'Size {count} as {"json": 1}' in first
    assert first in result.output
    assert result.output.endswith("Keep {topic}\n\nExpected output: 3 lines")


@pytest.mark.parametrize(
    "text",
    ["a\x00b", "\ud800 and \udfff", "🧑‍🚀 é 漢", "é" * 5_000_000, " \r\n\t'; --"],
    ids=["nul", "surrogates", "emoji", "5MB", "spaces"],
)
def test_any_text_survives_storage(anywhere, text):
    agent = Agent("ann", instructions=text, policy=functions.echo)
    chat = GroupChat("chat", agents=[agent], termination=MaxMessageTermination(2))

    run_id = anywhere.run(chat, text, inputs={"x": text}, state={text[:9]: text}).run_id
    result = anywhere.get(run_id).result()

    assert [message.content for message in result.messages] == [text, text]
    assert result.state == {text[:9]: text}
    assert json.loads(result.model_dump_json())["output"] == text


def test_state_carries_from_turn_to_turn(anywhere):
    result = anywhere.run(chat_of(functions.count_visits), "Go", state={"scratch": 1, "kept": 2})

    assert result.state == {"kept": 2, "visits": ["ann", "bob", "ann"]}


def test_a_finished_id_returns_its_result_and_calls_nothing(anywhere, trace, run_id):
    first = anywhere.run(traced_crew, inputs={**trace.inputs, "n": 1}, run_id=run_id)
    again = anywhere.run(traced_crew, inputs={"n": 1, **trace.inputs}, run_id=run_id)

    assert again == first
    assert trace.order == ["a", "b", "c"]


@pytest.mark.parametrize(
    ("name", "task", "inputs", "differs"),
    [
        ("other", "Go", {"n": 1}, "team"),
        ("chat", "Stop", {"n": 1}, "task"),
        ("chat", "Go", {"n": True}, "inputs"),
    ],
)
def test_another_request_under_the_same_id_conflicts(anywhere, run_id, name, task, inputs, differs):
    chat = chat_of(functions.echo)
    before = anywhere.run(chat, "Go", inputs={"n": 1}, run_id=run_id)

    with pytest.raises(ConflictError, match=f"differs in its {differs}"):
        anywhere.submit(chat.replace(name=name), task, inputs=inputs, run_id=run_id)

    assert anywhere.get(run_id).result() == before


def test_a_changed_definition_warns_and_the_run_keeps_its_own(anywhere, run_id):
    anywhere.submit(chat_of(functions.echo, messages=3), "Go", run_id=run_id)

    with pytest.warns(DefinitionChanged):
        result = anywhere.run(chat_of(functions.count_visits, messages=9), "Go", run_id=run_id)

    assert [message.content for message in result.messages] == ["Go", "Go", "Go"]


def test_twenty_simultaneous_submits_make_one_run(anywhere, trace, run_id, background):
    together = threading.Barrier(20)

    def submit():
        together.wait()
        return anywhere.submit(traced_crew, inputs=trace.inputs, run_id=run_id)

    runs = [future.result() for future in [background(submit) for _ in range(20)]]
    results = [future.result() for future in [background(run.wait) for run in runs]]

    assert {result.status for result in results} == {"completed"}
    assert trace.order == ["a", "b", "c"]
    assert len(list(runs[0].events(types="run:started"))) == 1


def test_many_runs_go_on_side_by_side(anywhere, background):
    chat = chat_of(functions.echo, messages=6)

    futures = {str(n): background(anywhere.run, chat, str(n)) for n in range(30)}

    assert all(future.result().output == task for task, future in futures.items())


def test_a_wait_that_times_out_leaves_the_run_going(anywhere, trace):
    trace.hold("b")
    run = anywhere.submit(traced_crew, inputs=trace.inputs)

    with pytest.raises(WaitTimeout) as raised:
        run.wait(timeout=0.05)
    trace.reached("b")
    snapshot = run.result()
    trace.release("b")
    trace.reached("c")

    assert isinstance(raised.value, TimeoutError)
    assert [task.status for task in snapshot.tasks.values()] == [
        "completed",
        "in_progress",
        "pending",
    ]
    assert (snapshot.status, snapshot.output) == ("running", None)
    assert run.wait().status == "completed"


def test_events_can_be_followed_without_a_gap(anywhere, background):
    run = anywhere.submit(crew_of(functions.echo))
    followed = background(lambda: list(run.events(follow=True)))
    run.wait()

    events = followed.result()
    assert [event.id for event in events] == list(range(1, len(events) + 1))
    assert (events[0].type, events[-1].type) == ("run:started", "run:completed")
    assert list(run.events(after=2)) == events[2:]
    assert [event.data.task for event in run.events(types=["task:completed"])] == ["job"]


def test_runs_are_listed_newest_first(anywhere, run_id):
    chat = chat_of(functions.echo).replace(name=run_id)
    ids = [anywhere.run(chat, "Go").run_id for _ in range(3)]

    assert [run.id for run in anywhere.list(team=run_id, limit=2)] == [ids[2], ids[1]]
    assert anywhere.list(team=run_id, status="failed") == []


def test_an_unknown_id_says_which_database_was_searched(anywhere, deployment):
    with pytest.raises(RunNotFound, match=deployment["database_url"].rpartition("/")[2]):
        anywhere.get("nope")
