"""Functions get earlier work whole. Prompts share their room, and say what they leave out."""

import copy
import json

import pytest

from orchestrator import Agent, Crew, Review, Task, Verdict
from orchestrator.core import jsontext
from orchestrator.teams.crew.steps import memory
from orchestrator.testing import ScriptedModel, call

ROWS = [{"id": number} for number in range(5000)]


def prompt(messages):
    return "\n".join(message.content for message in messages)


def after(outputs, *last, policy=prompt, **options):
    """A crew in which tasks with these outputs come before the last one."""
    agents = [
        Agent("maker", policy=lambda ctx: outputs[ctx.task.name]),
        Agent("ann", policy=policy),
    ]
    tasks = [Task(name, "Make", agent="maker") for name in outputs]
    tasks += last or [Task("last", "Sum up", agent="ann")]
    return Crew("c", agents=agents, tasks=tasks, **options)


def cuts(client, result):
    events = client.get(result.run_id).events()
    found = (event.data for event in events if event.type == "context:shortened")
    return [(cut.task, cut.what, cut.shortened, cut.omitted) for cut in found]


def test_a_function_gets_every_output_whole(client):
    result = client.run(after({"rule": "No minors", "rows": ROWS}, policy=lambda ctx: ctx.outputs))

    assert (result.output, cuts(client, result)) == ({"rule": "No minors", "rows": ROWS}, [])


@pytest.mark.parametrize(
    "rows_of",
    [
        lambda outputs: outputs["rows"],
        lambda outputs: outputs.get("rows"),
        lambda outputs: outputs.pop("rows"),
        lambda outputs: outputs.popitem()[1],
        lambda outputs: outputs.setdefault("rows"),
        lambda outputs: next(iter(outputs.values())),
        lambda outputs: next(iter(outputs.items()))[1],
        lambda outputs: {**outputs}["rows"],
        lambda outputs: (outputs | {})["rows"],
        lambda outputs: outputs.copy()["rows"],
        lambda outputs: copy.copy(outputs)["rows"],
    ],
)
def test_a_function_that_changes_an_output_changes_only_its_own_copy(client, rows_of):
    def spoil(ctx):
        seen = json.dumps(ctx.outputs["rows"]) if ctx.task.name == "b" else "spoilt"
        rows_of(ctx.outputs).clear() if ctx.task.name == "a" else None
        return seen

    tasks = [Task(name, "Use", agent="ann") for name in "ab"]

    assert client.run(after({"rows": [1, 2]}, *tasks, policy=spoil)).output == "[1, 2]"


def test_only_the_outputs_that_are_read_are_copied(client, monkeypatch):
    copied, plain = [], jsontext.plain

    def read_one(ctx):
        return ctx.outputs["t3"][0]

    crew = after({f"t{n}": (n,) for n in range(20)}, policy=read_one)
    monkeypatch.setattr(
        "orchestrator.teams.crew.steps.copies.jsontext",
        type("Spy", (), {"plain": lambda value: copied.append(value) or plain(value)}),
    )

    assert (client.run(crew).output, copied) == (3, [[3]])


def test_a_summary_of_sixty_results_covers_all_sixty(client):
    outputs = {f"t{n}": f"<{n} {'x' * 600} {n}>" for n in range(60)}

    result = client.run(after(outputs))

    assert [n for n in range(60) if f"<{n} " not in result.output] == []
    assert [n for n in range(60) if f" {n}>" not in result.output] == []
    assert len(result.output) < 32_000 + 60 * 30
    assert cuts(client, result) == [("last", "outputs", tuple(outputs), ())]


def test_what_a_short_output_leaves_goes_to_the_long_one(client):
    result = client.run(after({"rule": "No minors", "long": "x" * 2000}, max_context=1009))

    assert "rule:\nNo minors\n" in result.output
    assert (result.output.count("x"), "1,037 characters left out" in result.output) == (963, True)
    assert cuts(client, result) == [("last", "outputs", ("long",), ())]


def test_outputs_with_no_room_at_all_are_named(client):
    result = client.run(after(dict.fromkeys("abcd", "x" * 100), max_context=200))

    assert result.output.startswith(
        "(Left out for lack of room are the results of these tasks: a, b.)"
    )
    assert cuts(client, result) == [("last", "outputs", (), ("a", "b"))]


def test_dependencies_are_shown_whole(client):
    last = Task("last", "Sum up", agent="ann", dependencies=["long"])

    result = client.run(after({"long": "x" * 500}, last, max_context=100))

    assert ("x" * 500 in result.output, cuts(client, result)) == (True, [])


def test_a_reviewer_and_a_nested_team_share_their_room_too(client):
    def judge(messages):
        return Verdict("approved", prompt(messages))

    inner = Crew("inner", agents=[Agent("bob", policy=prompt)], tasks=[Task("t", "Go")])
    last = Task("last", "Sum up", agent=inner, review=Review("ann"))

    result = client.run(after({"rule": "No minors", "long": "x" * 40_000}, last, policy=judge))

    assert "No minors" in result.output
    assert result.tasks["last"].reviews[0].feedback.count("No minors") == 2
    assert cuts(client, result) == [("last", "outputs", ("long",), ())] * 2


def test_a_member_is_reminded_of_all_its_own_tasks(client):
    def policy(messages, ctx):
        return {"rule": "No minors", "long": "x" * 40_000}.get(ctx.task.name) or prompt(messages)

    tasks = [Task(name, "Do", agent="ann") for name in ("rule", "long", "last")]

    result = client.run(after({}, *tasks, policy=policy, share_context=False))

    assert "No minors" in result.output
    assert cuts(client, result) == [("last", "own tasks", ("long",), ())]


def fetch(size: int) -> str:
    return f"start {'x' * size} end"


def test_a_revision_is_shown_how_each_past_call_began_and_ended(client):
    model = ScriptedModel([call("fetch", size=5000), call("fetch", size=40_000)], "One", "Two")
    review = Review(strategy=lambda result: "approved" if result == "Two" else "revise")
    agents = [Agent("ann", model=model, tools=[fetch])]

    result = client.run(Crew("c", agents=agents, tasks=[Task("t", "Do", review=review)]))

    shown = model.requests[-1].turns[-1].text
    assert (fetch(5000) in shown, shown.count("x end")) == (True, 2)
    assert cuts(client, result) == [("t", "tool calls", ("fetch (call 2)",), ())]


def remembering(policy):
    return Crew("c", memory="m", agents=[Agent("ann", policy=policy)])


def test_a_long_result_is_remembered_whole_and_a_longer_one_with_an_event(client):
    long = client.run(remembering(lambda: f"{'x' * 20_000} the end"), "Price pumps")
    longer = client.run(remembering(lambda: f"{'y' * 50_000} the end"), "Sell pumps")

    result = client.run(remembering(lambda ctx: sorted(ctx.memories)), "Pumps")

    assert result.output[0] == f"Task: Price pumps\nResult: {long.output}"
    assert result.output[1].endswith("y the end")
    assert (cuts(client, long), cuts(client, longer)) == ([], [("task", "memories", ("task",), ())])


def test_memories_too_old_to_be_searched_are_an_event(client, monkeypatch):
    monkeypatch.setattr(memory, "SEARCHED", 1)

    results = [client.run(remembering(lambda: "Done"), "Pumps") for _ in range(3)]

    assert [len(cuts(client, result)) for result in results] == [0, 0, 1]
