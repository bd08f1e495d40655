"""Running a team against the recording of a run."""

import asyncio
import json
import threading
import time
from pathlib import Path

import pytest

from orchestrator import (
    Agent,
    Crew,
    Deadline,
    File,
    GroupChat,
    MCPServer,
    RunError,
    StorageError,
    Swarm,
    Task,
    UsageError,
    WaitTimeout,
    tool,
    workflow,
)
from orchestrator.core.recordings import FORMAT
from orchestrator.testing import ScriptedModel, call, replay
from tests.agents import bare_mcp_server
from tests.conversations import teams as talkers
from tests.support.processes import ROOT

pytestmark = pytest.mark.isolated_client

made = []


@pytest.fixture(autouse=True)
def nothing_made():
    made.clear()


def look_up(order: int, ctx) -> str:
    made.append(order)
    ctx.state["seen"] = order
    return f"order {order} cost 39"


@tool(once=True, approval=True, reconcile=lambda: made.append("reconciled"))
def refund(order: int, cents: int) -> str:
    made.append(cents)
    return f"refunded {cents}"


def desk(instructions="Help the customer kindly, and be brief.", tools=(look_up, refund), **more):
    agents = [Agent("ann", instructions=instructions, tools=tools)]
    tasks = [Task("help", "Refund order {order}", output_file="reply.txt")]
    return Crew("desk", agents=agents, tasks=tasks, model="openai:gpt-5.4-mini", **more)


def recorded(run):
    run.wait()
    made.clear()
    return json.loads(json.dumps(run.export()))


@pytest.fixture
def refunded(client):
    replies = call("look_up", order=7), call("refund", order=7, cents=39), "Refunded 30 of it."
    run = client.submit(desk(memory="m").with_model(ScriptedModel(*replies)), inputs={"order": 7})
    run.approve(run.wait().requests[0].id, arguments={"order": 7, "cents": 30})
    recording = recorded(run)
    Path("reply.txt").unlink()
    return recording


def test_a_replay_touches_nothing_and_finds_no_difference_however_it_is_crashed(refunded):
    team = desk(memory="m", task_callback=lambda task: made.append("told"), deps=made.pop)

    replayed = replay(refunded, team, crashes=True)

    assert (replayed.differences, made, Path("reply.txt").exists()) == ([], [], False)
    assert (replayed.result.output, replayed.result.state) == ("Refunded 30 of it.", {"seen": 7})
    assert replayed.crashes == replayed.crash_points >= 10


def test_a_reworded_prompt_is_one_short_diff(refunded):
    [difference] = replay(refunded, desk("Help the customer firmly, and be brief.")).differences

    assert difference == (
        "ann on help, step 1, call 1: its instructions changed: ann. Help the customer "
        "[-kindly,-] {+firmly,+} and be brief. (and at 2 other places)"
    )


def test_a_tool_that_no_longer_takes_its_call_is_a_difference(refunded):
    @tool(name="look_up")
    def stricter(order: int, shop: str) -> str: ...

    said = "\n".join(replay(refunded, desk(tools=[stricter, refund])).differences)

    assert "its tools changed" in said
    assert "call 2: look_up is now refused: bad arguments for look_up: shop" in said


def test_a_live_model_gets_recorded_results_and_a_new_call_is_not_made(refunded):
    model = ScriptedModel(call("look_up", order=7), call("look_up", order=8), "No refund.")

    replayed = replay(refunded, desk(), model=model)

    assert [request.turns[-1].text[:21] for request in model.requests[1:]] == [
        "order 7 cost 39",
        "Error: this call of l",
    ]
    assert made == []
    assert [line.split(": ")[1] for line in replayed.differences] == [
        "a new call of look_up",
        "the call of refund is gone",
        "a request is gone",
        "differs",
        "its output differs",
    ]


def price(item: str, when: float = 0) -> int:
    made.append(item)
    return len(item)


def shop(*items, when=lambda: 0):
    return workflow(name="shop")(lambda ctx: [ctx.call(price, item, when()) for item in items])


@pytest.mark.parametrize(
    ("items", "expected"),
    [
        (["tea", "jam"], 'price has other arguments: {"item": [-"soap",-] {+"jam",+} "when": 0}'),
        (["tea"], 'the call of price is gone: {"item": "soap", "when": 0}'),
        (["tea", "soap", "tea"], 'a new call of price: {"item": "tea", "when": 0}'),
    ],
)
def test_a_call_that_is_changed_gone_or_new_is_named(client, items, expected):
    recording = recorded(client.submit(shop("tea", "soap")))

    first, *_ = replay(recording, shop(*items)).differences

    assert first.endswith(expected)
    assert ("test_replay.py:" in first, made) == ("gone" not in expected, [])


def test_a_function_that_reads_the_clock_is_caught_with_its_line(client):
    team = shop("tea", "soap", when=time.time)

    found = replay(recorded(client.submit(team)), team, crashes=True).differences

    assert "price has other arguments" in found[0]
    assert "with a crash" in found[-1]
    assert all(words in found[-1] for words in ("REPLAY_MISMATCH", "test_replay.py:"))


def test_crashes_find_a_function_that_differs_only_when_it_runs_again(client):
    seen = set()

    @workflow
    def forgetful(ctx):
        first = ctx.key not in seen
        seen.add(ctx.key)
        total = ctx.call(price, "tea") if first else 0
        total += ctx.call(price, "soap")
        seen.clear()
        return total

    recording = recorded(client.submit(forgetful))

    assert replay(recording, forgetful).differences == []
    assert "REPLAY_MISMATCH" in replay(recording, forgetful, crashes=True).differences[0]


@workflow
def item(ctx, name: str):
    return [ctx.call(price, name), ctx.ask("user", f"Is {name} fine?", output_type=bool)]


@workflow
async def campaign(ctx, names: list[str]):
    checked = await ctx.map(item, [{"name": name} for name in names])
    await ctx.sleep("3d")
    replies = []
    for _ in range(2):
        try:
            replies.append(await ctx.receive("reply", timeout="7d"))
        except WaitTimeout:
            replies.append("nothing")
    return [[each.output for each in checked], replies, str(ctx.started_at), ctx.key]


def test_children_people_signals_and_time_go_as_they_did(client):
    run = client.submit(campaign, inputs={"names": ["tea", "soap"]}, tenant="acme")
    for request in run.wait().requests:
        run.answer(request.id, "tea" in request.prompt)
    run.wait()
    client.advance("8d")
    run.wait()
    run.signal("reply", "late")
    recording = recorded(run)

    replayed = replay(recording, campaign, crashes=True)

    assert (replayed.differences, made) == ([], [])
    assert replayed.result.output[:2] == [[[3, True], [4, False]], ["nothing", "late"]]


def test_a_race_has_the_same_winner(client):
    has_lost = threading.Event()

    def slow() -> str:
        has_lost.wait(60)
        return "slow"

    @workflow
    async def race(ctx):
        calls = [ctx.call(slow), ctx.call(price, "tea")]
        order = []
        for each in asyncio.as_completed(calls):
            order.append(await each)
            has_lost.set()
        return order

    recording = recorded(client.submit(race))

    assert [replay(recording, race).result.output for _ in range(3)] == [[3, "slow"]] * 3


def test_a_failure_its_retry_and_an_operators_resume_are_played(client):
    def flaky() -> str:
        made.append(1)
        if len(made) < 3:
            raise ValueError("down")
        return "up"

    team = workflow(name="w", max_retries=1)(lambda ctx: ctx.call(flaky))
    with pytest.raises(RunError):
        client.run(team, run_id="r")
    failed = client.get("r").export()
    client.get("r").resume()

    assert replay(recorded(client.get("r")), team).differences == []
    replayed = replay(failed, team)
    assert (replayed.result.status, replayed.differences, made) == ("failed", [], [])


def test_a_deadline_passes_and_an_unfinished_recording_ends_where_it_did(client):
    pay = tool(price, approval=True, deadline=Deadline("1d", "approve"))
    team = workflow(name="w")(lambda ctx: ctx.call(pay, "tea"))
    run = client.submit(team)
    waiting = recorded(run)
    client.advance("2d")

    for recording, status in [(waiting, "waiting"), (recorded(run), "completed")]:
        replayed = replay(recording, team)
        assert (replayed.result.status, replayed.differences) == (status, [])


def test_a_batch_a_conversations_run_and_a_steered_chat_replay_clean(client):
    for text in ("my bill", "refund", "order 7"):
        last = client.submit(talkers.desk, text, conversation="c")
        last.wait()
    batch = client.submit(talkers.counter, each=["a", "b", "c"])
    agents = [Agent("ann", policy=talkers.count), Agent("guest", kind="human")]
    chat = GroupChat("chat", agents=agents)
    steered = client.submit(chat, "Hello")
    steered.wait()
    steered.send("Also this")
    steered.update_state(turns=10)
    steered.answer(steered.wait().requests[0].id, "Hi")
    steered.wait()
    steered.stop()

    for run, team in [(last, talkers.desk), (batch, talkers.counter), (steered, chat)]:
        replayed = replay(recorded(run), team)
        assert (replayed.differences, replayed.result.output) == ([], run.result().output)


def test_files_are_in_the_recording(client):
    def scan() -> File:
        return File(b"scanned", "text/plain")

    @workflow
    def compare(ctx):
        return [file.data.decode() for file in (*ctx.files, ctx.call(scan))]

    recording = recorded(client.submit(compare, files=[File(b"given", "text/plain")], tenant="a"))
    replayed = replay(recording, compare)

    assert (replayed.differences, replayed.result.output) == ([], ["given", "scanned"])


@pytest.mark.parametrize("name", ["desk", "campaign"])
def test_the_recordings_of_each_format_still_replay(name):
    team = {"desk": desk(), "campaign": campaign}[name]
    for version in range(1, FORMAT + 1):
        file = ROOT / f"tests/stored/recording-{version}-{name}.json"

        replayed = replay(file, team)

        assert replayed.result.output == json.loads(file.read_text())["result"]["output"]
        # Our own wording in prompts may change from release to release.
        assert [line for line in replayed.differences if "changed" not in line] == []


def test_an_mcp_server_is_not_reached(client):
    server = bare_mcp_server.OverHttp()
    team = Swarm("s", agents=[Agent("ann", mcp=MCPServer(url=server.url))])
    run = client.submit(team.with_model(ScriptedModel(call("put", item="tea"), "Done")), "Go")
    recording = recorded(run)
    server.close()

    assert replay(recording, team).differences == []


def test_a_team_that_is_started_by_name_is_given_too(client):
    def team(child):
        return workflow(name="w")(lambda ctx: ctx.run(child, "Hello").output)

    recording = recorded(client.submit(team(talkers.counter)))

    assert replay(recording, team("counter"), teams=[talkers.counter]).differences == []


def test_a_folder_names_the_recording_that_differs(client):
    Path("runs").mkdir()
    for name in ("tea", "jam"):
        recording = json.dumps(recorded(client.submit(shop(name))))
        Path(f"runs/{name}.json").write_text(recording, encoding="utf-16")

    assert {line[:10] for line in replay("runs", shop("tea")).differences} == {"jam.json: "}


@pytest.mark.parametrize(
    ("text", "error", "message"),
    [
        ("# A transcript", UsageError, "is not JSON"),
        ('{"result": {}, "events": []}', UsageError, "an older release's export"),
        ('{"format": 1, "events": [{"type": "run:started"}]}', UsageError, "is damaged"),
        ('{"format": 2}', StorageError, "a newer release"),
    ],
)
def test_what_is_no_recording_is_refused(text, error, message):
    Path("run.json").write_text(text)

    with pytest.raises(error, match=message):
        replay("run.json", desk())


def test_a_signal_does_not_overtake_a_timeout_in_slow_code(client):
    @workflow
    def slow(ctx):
        time.sleep(0.6)  # the fault itself: the code is at work, and shows no sign of it
        try:
            return ctx.receive("reply", timeout="7d")
        except WaitTimeout:
            return f"timed out, then {ctx.receive('reply')}"

    run = client.submit(slow)
    run.wait()
    client.advance("8d")
    run.wait()
    run.signal("reply", "late")

    replayed = replay(recorded(run), slow)

    assert (replayed.differences, replayed.result.output) == ([], "timed out, then late")
