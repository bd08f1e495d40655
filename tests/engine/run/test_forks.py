from concurrent.futures import ThreadPoolExecutor

import pytest

from orchestrator import Agent, ConflictError, GroupChat, Task, UsageError
from orchestrator.testing import ScriptedModel, call, error
from tests.support import functions
from tests.support.teams import crew_of, model_crew, traced_chat, traced_crew
from tests.support.waiting import until

pytestmark = [
    pytest.mark.isolated_client,
    pytest.mark.filterwarnings("ignore::orchestrator.NoWorkers"),
]


def event(run, kind, nth=1):
    return list(run.events(types=kind))[nth - 1].id


def test_a_fork_repeats_nothing_earlier_and_outlives_its_source(anywhere, trace):
    source = anywhere.get(
        anywhere.run(traced_chat, "Go", inputs=trace.inputs, labels={"k": "v"}).run_id
    )

    fork = source.fork(at=event(source, "message:received", 3))
    source.delete()

    result = fork.wait()
    assert trace.order[5:] == ["turn 4", "turn 5"]
    assert len({note["key"] for note in trace.notes()}) == 7
    assert (result.rounds, result.forked_from, result.labels) == (5, source.id, {"k": "v"})


def test_a_failed_run_is_forked_onto_another_model_with_its_finished_calls(client, trace):
    first, second = ScriptedModel(call("act", name="look"), error(400)), ScriptedModel("Mended")
    source = client.submit(model_crew(functions.act, model=first), inputs=trace.inputs)
    source.wait()

    result = source.fork(team=source.team.with_model(second)).wait()

    assert (result.output, trace.order, source.status) == ("Mended", ["look"], "failed")
    assert second.requests[0].turns[-1].text == "look done"


def test_a_mended_prompt_applies_from_the_task_that_had_just_started(client):
    source = client.get(client.run(crew_of(functions.echo, "a", "b", share_context=False)).run_id)
    mended = source.team.replace(tasks=[Task("a", "Too late"), Task("b", "Do better")])

    tasks = source.fork(at=event(source, "task:started", 2), team=mended).wait().tasks

    assert [task.output for task in tasks.values()] == ["Your task: Do a", "Your task: Do better"]


def test_later_once_calls_are_listed_and_an_unused_approval_is_asked_again(client, trace):
    source = client.submit(crew_of(functions.ask_to_publish), inputs=trace.inputs)
    source.approve(source.wait().requests[0].id)
    source.wait()
    approved = event(source, "request:answered")

    with pytest.raises(ConflictError, match=r"publish \{\}") as raised:
        source.fork(at=approved, run_id="f")
    again = source.fork(at=approved, run_id="f", repeat_effects=True)
    after = source.fork(at=event(source, "tool:called"))

    assert raised.value.details["calls"] == [{"tool": "publish", "arguments": "{}"}]
    assert (again.wait().requests[0].kind, after.wait().output, trace.order) == (
        "approval",
        "published",
        ["publish"],
    )


@pytest.mark.parametrize("halt", ["pause", "cancel", "result"])
def test_a_fork_goes_on_from_a_run_that_waits_is_paused_or_was_cancelled(client, halt):
    source = client.submit(GroupChat("c", agents=[Agent("h", kind="human")], max_rounds=1), "Go")
    source.wait()
    source.send("Hurry")
    getattr(source, halt)()

    fork = source.fork()
    fork.answer(fork.wait().requests[0].id, "Here")

    assert [message.content for message in fork.wait().messages] == ["Go", "Hurry", "Here"]


def test_bad_forks_store_nothing(client, trace):
    source = client.get(client.run(traced_crew, inputs=trace.inputs).run_id)

    with pytest.raises(UsageError, match="has events 1 to"):
        source.fork(at=999)
    with pytest.raises(ConflictError, match="another id"):
        source.fork(run_id=source.id)

    assert len(client.list()) == 1


def test_a_task_that_failed_beside_one_still_at_work_gets_fresh_attempts(client, trace):
    broken = [True]

    def flaky():
        assert not broken
        return "mended"

    team = crew_of(functions.work, max_retries=0).replace(
        agents=[Agent("ann", policy=functions.work), Agent("bob", policy=flaky)],
        tasks=[
            Task("slow", "x", agent="ann", async_execution=True),
            Task("flaky", "x", agent="bob", async_execution=True),
        ],
    )
    trace.hold("slow")
    source = client.submit(team, inputs=trace.inputs)
    with ThreadPoolExecutor() as pool:
        pool.submit(source.wait)
        [failure] = until(lambda: list(source.events(types="task:failed")))
        trace.release("slow")
    broken.clear()

    assert source.fork(at=failure.id).wait().tasks["flaky"].output == "mended"


def test_a_new_team_for_a_fork_with_nothing_left_to_do_is_refused(client):
    source = client.get(client.run(crew_of(functions.echo)).run_id)

    with pytest.raises(UsageError, match="Fork from an earlier event"):
        source.fork(team=source.team.replace(description="Mended"))
    assert len(client.list()) == 1


def test_a_fork_that_ends_at_once_notifies_and_is_kept_until_it_has(client):
    heard = []
    source = client.submit(crew_of(functions.echo), notify=lambda news: heard.append(news.run_id))
    source.wait()
    fork = source.fork()

    with pytest.raises(ConflictError, match="still to deliver"):
        fork.delete()
    fork.wait()

    assert heard == [source.id, fork.id]
