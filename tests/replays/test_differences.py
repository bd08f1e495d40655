"""What a replay counts as a difference, and what it doesn't."""

import asyncio
import contextlib
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from orchestrator import (
    Agent,
    Budget,
    Crew,
    GroupChat,
    Swarm,
    Task,
    UsageError,
    WaitTimeout,
    tool,
    workflow,
)
from orchestrator.core.recordings import Recording
from orchestrator.testing import ScriptedModel, replay
from orchestrator.testing.replays.order import Order

pytestmark = pytest.mark.isolated_client


def check() -> None: ...


def pay() -> None: ...


def recorded(run):
    run.wait()
    return json.loads(json.dumps(run.export()))


def doing(*actions):
    def function(ctx):
        for action in actions:
            if isinstance(action, str):
                ctx.sleep(action) if action[0].isdigit() else ctx.receive(action)
            else:
                ctx.call(action)

    return workflow(name="w", max_retries=0)(function)


def test_a_wait_or_an_order_that_has_changed_is_a_difference(client):
    run = client.submit(doing(check, pay, "3d", "paid"))
    run.signal("paid")
    recording = recorded(run)

    assert replay(recording, doing(pay, check, "3d", "paid")).differences == [
        "w, step 1: its calls are in another order: a call of pay now comes before a call of check"
    ]
    assert replay(recording, doing(check, pay, "30d")).differences == [
        "w, step 1: a sleep of 259,200 s is gone",
        "w, step 1: a wait for the signal paid is gone",
        "w, step 1: a sleep of 2,592,000 s is new",
    ]


def test_a_waiting_run_that_would_now_go_on_differs(client):
    recording = recorded(client.submit(doing(tool(pay, approval=True))))

    said = "\n".join(replay(recording, doing(pay)).differences)

    assert "a new call of pay" in said
    assert "a request is gone: May w call pay?" in said


def test_other_settings_are_a_difference(client):
    model = ScriptedModel("Hello")

    def team(temperature):
        return Swarm("s", agents=[Agent("ann", temperature=temperature)], model=model)

    [difference] = replay(recorded(client.submit(team(0.1), "Go")), team(0.9)).differences

    assert difference.endswith('its settings changed: {"temperature": [-0.1}-] {+0.9}+}')


def test_another_error_with_the_same_code_is_a_difference(client):
    def reading(key):
        return workflow(name="w", max_retries=0)(lambda ctx: ctx.state[key])

    [difference] = replay(recorded(client.submit(reading("a"))), reading("b")).differences

    assert difference == "the run: its error differs: KeyError: [-'a'-] {+'b'+}"


def test_a_message_that_is_gone_is_a_difference_though_the_output_is_the_same(client):
    def chat(rounds):
        return GroupChat("c", agents=[Agent("ann", policy=lambda: "Hi")], max_rounds=rounds)

    found = replay(recorded(client.submit(chat(2), "Go")), chat(1)).differences

    assert found == ["the run, message 2 of ann: is gone: Hi"]


def test_the_order_of_keys_is_no_difference(client):
    def team(keys):
        return workflow(name="w")(lambda ctx: dict.fromkeys(keys))

    assert replay(recorded(client.submit(team("ab"))), team("ba")).differences == []


def test_what_a_cancelled_run_never_came_to_is_no_difference(client):
    agents = [Agent("ann"), Agent("bob"), Agent("guest", kind="human")]
    chat = GroupChat("c", agents=agents, model=ScriptedModel("Hi"))
    run = client.submit(chat, "Go", budget=Budget(model_calls=1))
    assert run.wait().status == "paused"
    run.cancel()

    replayed = replay(recorded(run), chat)

    assert (replayed.result.status, replayed.differences) == ("cancelled", [])


@pytest.fixture
def hang():
    released = threading.Event()

    def hang(item: int = 0) -> None:
        if not item:
            hang.has_begun.set()
            released.wait(120)

    hang.has_begun = threading.Event()
    yield hang
    released.set()


def test_a_tool_that_hung_times_its_step_out_again(client, hang):
    def team(timeout):
        return workflow(name="w", timeout=timeout, max_retries=0)(lambda ctx: ctx.call(hang))

    run = client.submit(team(0.3))
    while run.wait() and not hang.has_begun.is_set():  # on a busy machine it may not get so far
        run.resume()

    replayed = replay(recorded(run), team("1h"))

    assert replayed.result.error.code == "STEP_TIMEOUT"
    assert [line.split(": ")[1] for line in replayed.differences] == ["its error differs"]


def test_a_cancelled_tree_gets_as_far_as_it_did(client, hang):
    item = workflow(name="item")(lambda ctx, n: ctx.call(hang, n))
    team = workflow(name="w")(
        lambda ctx: ctx.map(item, [{"n": n} for n in range(4)], concurrency=2)
    )
    run = client.submit(team)
    while len(run.children(status="completed")) < 3 or not hang.has_begun.is_set():
        with contextlib.suppress(WaitTimeout):
            run.wait(1)
    run.cancel()

    replayed = replay(run.export(), team)

    assert (replayed.result.status, replayed.differences) == ("cancelled", [])


def test_an_item_of_a_list_is_replayed_with_its_parent(client):
    tasks = [Task("check", "Check {item}", for_each="rows")]
    crew = Crew("c", agents=[Agent("ann", policy=lambda: "Fine")], tasks=tasks)
    run = client.submit(crew, inputs={"rows": ["tea"]}, run_id="whole")
    run.wait()

    with pytest.raises(UsageError, match="Replay the export of its parent, whole"):
        replay(run.children()[0].export(), crew)


def test_the_commands_show_a_runs_calls_and_exit_with_1_on_a_difference(shell):
    team = "kind: swarm\nname: desk\nmodel: echo\nagents:\n  ann: {instructions: Be kind.}\n"
    Path("team.yaml").write_text(team)
    shell.run("run", "team.yaml", "Hello", "--id", "r")
    Path("run.json").write_text(shell.run("export", "r").stdout)

    assert "[echo] Hello" in shell.run("calls", "r").stdout
    assert "Be kind.\n\nuser:\n  Hello" in shell.run("calls", "r", "1").stdout
    assert "No differences." in shell.run("replay", "run.json", "team.yaml").stderr
    Path("team.yaml").write_text(team.replace("kind.", "firm."))
    assert "Be [-kind.-] {+firm.+}" in shell.run("replay", "run.json", "team.yaml", code=1).stdout


@pytest.mark.parametrize("part", ["events", "heads", "lines"])
def test_a_recording_that_lacks_a_part_is_refused(client, part):
    team = Swarm("s", agents=[Agent("ann")], model="echo")

    with pytest.raises(UsageError, match="is damaged"):
        replay(recorded(client.submit(team, "Go")) | {part: []}, team)


def test_a_folder_names_the_recording_that_its_team_refuses(client):
    Path("runs").mkdir()
    team = workflow(name="w")(lambda ctx, size: size)
    Path("runs/a.json").write_text(json.dumps(recorded(client.submit(team, inputs={"size": 1}))))

    with pytest.raises(UsageError, match=r"a\.json can't be replayed: .*size"):
        replay("runs", doing())


def test_a_step_waits_for_one_that_had_ended_before_it_began(client):
    tasks = [Task("first", "Go"), Task("second", "Go on")]
    crew = Crew("c", agents=[Agent("ann", policy=lambda: "Done")], tasks=tasks)
    [run] = Recording.model_validate(recorded(client.submit(crew))).runs
    (first, second), looks = run.steps, []
    first.ended, second.began, second.ended = 1, 2, 3
    order = Order(run)

    def gives_up():
        looks.append(1)
        order.note_over(first)
        return False

    order.wait_for_others(second.began, second.ended, gives_up)

    assert looks == [1]


def test_a_recording_says_when_the_call_that_overtook_another_began(client):
    has_lost = threading.Event()

    def slow() -> None:
        has_lost.wait(60)

    @workflow
    async def race(ctx):
        for each in asyncio.as_completed([ctx.call(slow), ctx.call(check)]):
            await each
            has_lost.set()
        await ctx.call(pay)

    made = {call["name"]: call for call in recorded(client.submit(race))["runs"][0]["calls"]}

    assert made["slow"]["rivals_started"] <= made["check"]["started"]
    assert made["pay"]["rivals_started"] is None


def test_the_order_of_a_functions_threads_is_no_difference(client):
    def team(*tools):
        def function(ctx):
            with ThreadPoolExecutor(1) as pool:
                list(pool.map(ctx.call, tools))

        return workflow(name="w")(function)

    assert replay(recorded(client.submit(team(check, pay))), team(pay, check)).differences == []
