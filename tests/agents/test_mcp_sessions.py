"""Whose an MCP session is, when it closes, and what follows when it is lost."""

import asyncio
import os
import signal
from pathlib import Path

import pytest

from orchestrator import MCPServer, StepError, tool, workflow
from orchestrator.agents.mcp import sessions as mcp_sessions
from orchestrator.agents.mcp.requests import REOPENED
from orchestrator.testing import ScriptedModel, call
from tests.agents.mcp_teams import calls, crew, session_events, stdio
from tests.support.scripted import results_shown
from tests.support.waiting import until

pytestmark = pytest.mark.isolated_client


def is_alive(pid):
    try:
        os.kill(int(pid), 0)
    except ProcessLookupError:
        return False
    return True


@tool(approval=True)
def ask_first() -> None:
    pass


def shopper(ctx):
    ctx.call("put", item="tea")
    ctx.call(ask_first)
    return ctx.call("put", item="jam")


def approved(run):
    run.approve(run.wait().requests[0].id)
    return run.wait().output


@pytest.mark.parametrize(("shared", "second"), [(False, "socks"), (True, "insulin socks")])
def test_a_session_belongs_to_one_run_unless_it_is_shared(client, http, shared, second):
    server = MCPServer(url=http.url, shared=shared)
    team = crew(server, lambda ctx: ctx.call("put", item=ctx.inputs["item"]))

    outputs = [client.run(team, "Go", inputs={"item": i}).output for i in ("insulin", "socks")]

    assert outputs == ["insulin", second]
    until(lambda: len(http.sessions) == shared)


def put_the_task(ctx):
    return ctx.call("put", item=ctx.task.description)


@pytest.fixture
def no_sessions(monkeypatch):
    """A process that has none of earlier tests' shared sessions."""
    monkeypatch.setattr("orchestrator.agents.mcp.requests.session_of", mcp_sessions._Sessions().of)


def test_a_shared_session_is_one_tenants(client, http):
    team = crew(MCPServer(url=http.url, shared=True), put_the_task)
    orders = [("acme", "tea"), ("brix", "jam"), (None, "egg"), ("acme", "ham"), (None, "rye")]

    outputs = [client.run(team, item, tenant=tenant).output for tenant, item in orders]

    assert (outputs, len(http.sessions)) == (["tea", "jam", "egg", "tea ham", "egg rye"], 3)


def test_shared_sessions_are_bounded_in_number(client, http, monkeypatch, no_sessions):
    monkeypatch.setattr(mcp_sessions, "MOST_IDLE_SESSIONS", 1)
    monkeypatch.setattr(mcp_sessions, "_TRIM_SECONDS", 0.02)
    team = crew(MCPServer(url=http.url, shared=True), put_the_task)
    for tenant in ("acme", "brix", "crux"):
        client.run(team, "tea", tenant=tenant)

    until(lambda: len(http.sessions) == 1)

    assert [client.run(team, "jam", tenant=t).output for t in ("crux", "acme")] == [
        "tea jam",
        "jam",
    ]


def test_a_shared_session_closes_once_it_has_been_idle(client, http, monkeypatch, no_sessions):
    monkeypatch.setattr(mcp_sessions, "SHARED_IDLE_SECONDS", 0.05)

    def twice(ctx):
        return [ctx.call("put", item=item) for item in ("tea", "jam")][-1]

    assert client.run(crew(MCPServer(url=http.url, shared=True), twice), "Go").output == "tea jam"
    until(lambda: not http.sessions)


def test_a_tree_shares_a_session_until_its_root_ends(client, http):
    child = crew(MCPServer(url=http.url), put_the_task)

    @workflow
    def errands(ctx) -> str:
        ctx.run(child, "tea")
        ctx.call(ask_first)
        return ctx.run(child, "jam").output

    runs = [client.submit(errands) for _ in "ab"]

    assert ([run.wait().status for run in runs], len(http.sessions)) == (["waiting"] * 2, 2)
    assert [approved(run) for run in runs] == ["tea jam"] * 2
    until(lambda: not http.sessions)


@pytest.mark.slow
def test_a_command_ends_with_its_run(client):
    pid = client.run(crew(stdio(), lambda ctx: ctx.call("pid")), "Go").output

    until(lambda: not is_alive(pid))


def test_a_session_lasts_through_a_wait_and_closes_on_cancel(client, http):
    kept, cancelled = (client.submit(crew(MCPServer(url=http.url), shopper), "Go") for _ in "ab")
    kept.wait(), cancelled.wait()

    cancelled.cancel()

    until(lambda: len(http.sessions) == 1)
    assert approved(kept) == "tea jam"
    assert session_events(kept) == ["mcp:opened"]


def test_the_longest_idle_session_makes_room(client, http, monkeypatch):
    monkeypatch.setattr(mcp_sessions, "MOST_IDLE_SESSIONS", 1)
    runs = []
    for _ in range(2):
        runs.append(client.submit(crew(MCPServer(url=http.url), shopper), "Go"))
        runs[-1].wait()

    until(lambda: len(http.sessions) == 1)

    assert [approved(run) for run in reversed(runs)] == ["tea jam", "jam"]
    assert session_events(runs[0]) == ["mcp:opened", "mcp:reopened"]


def test_the_session_of_a_step_at_work_never_makes_room(client, http, monkeypatch):
    monkeypatch.setattr(mcp_sessions, "MOST_IDLE_SESSIONS", 0)

    def holder(ctx):
        return [ctx.call("put", item="tea"), ctx.call("hold"), ctx.call("put", item="jam")][-1]

    held = client.submit(crew(MCPServer(url=http.url), holder), "Go")
    waiting = client.submit(crew(MCPServer(url=http.url), shopper), "Go")

    async def both():
        finishing = asyncio.create_task(held.wait_async())
        await asyncio.to_thread(until, lambda: "hold" in calls())
        await waiting.wait_async()
        await asyncio.to_thread(until, lambda: len(http.sessions) == 1)
        Path("released").touch()
        return await finishing

    assert asyncio.run(both()).output == "tea jam"


def test_a_run_that_moves_away_and_back_is_not_given_its_old_session(client, http, monkeypatch):
    def restless(ctx):
        return [shopper(ctx), ctx.call(ask_first), ctx.call("put", item="egg")]

    run = client.submit(crew(MCPServer(url=http.url), restless), "Go")
    run.wait()
    with monkeypatch.context() as elsewhere:
        elsewhere.setattr(
            "orchestrator.agents.mcp.requests.session_of", mcp_sessions._Sessions().of
        )
        approved(run)

    assert approved(run) == ["jam", None, "egg"]
    assert session_events(run) == ["mcp:opened", "mcp:reopened", "mcp:reopened"]
    until(lambda: not http.sessions)


@pytest.mark.parametrize("status", [404, 400])
def test_a_call_in_an_expired_session_is_sent_again_and_the_model_told(client, http, status):
    def expire() -> None:
        http.sessions.clear()

    http.unknown_session = status
    puts = [call("put", item=item) for item in ("tea", "jam", "egg")]
    model = ScriptedModel([puts[0], call("expire"), *puts[1:]], "Done")

    run = client.submit(crew(MCPServer(url=http.url, once=True), model=model, tools=[expire]), "Go")

    assert run.wait().output == "Done"
    assert results_shown(model) == ["tea", "null", f"{REOPENED}\njam", "jam egg"]
    [reopened] = [event.data for event in run.events() if event.type == "mcp:reopened"]
    assert reopened.reason == "the server ended the last one"


@pytest.mark.slow
def test_a_call_after_the_server_died_is_not_in_doubt(client):
    def kill() -> None:
        os.kill(pid := int(results_shown(model)[0]), signal.SIGKILL)
        until(lambda: not is_alive(pid))

    model = ScriptedModel(call("pid"), [call("kill"), call("burn")], "Done")

    assert client.run(crew(stdio(), model=model, tools=[kill]), "Go").output == "Done"
    assert results_shown(model)[-1] == f"{REOPENED}\ndone"


@pytest.mark.slow
def test_an_error_fails_only_its_own_call(client):
    def held() -> None:
        until(lambda: "hold" in calls())

    async def policy(ctx):
        slow = ctx.call("hold")
        await ctx.call(held)
        with pytest.raises(StepError, match=r'no such customer \{"id": 7\}'):
            error = {"code": -32602, "message": "no such customer", "data": {"id": 7}}
            await ctx.call("reply", error=error)
        Path("released").touch()
        return await slow

    run = client.submit(crew(stdio(), policy), "Go")

    assert (run.wait().output, session_events(run)) == ("done", ["mcp:opened"])


@pytest.mark.parametrize(
    ("name", "is_once"),
    [("burn", True), ("write", True), *((n, False) for n in ("append", "reset", "look", "pid"))],
)
@pytest.mark.slow
def test_a_tool_marked_destructive_and_not_idempotent_is_once(client, name, is_once):
    result = client.submit(crew(stdio(), lambda ctx: ctx.call(name, exit=True)), "Go").wait()

    assert [request.kind for request in result.requests] == ["in_doubt"] * is_once
    assert calls() == [name]


@pytest.mark.parametrize("refused", ["initialize", "tools/list", "tools/call"])
def test_a_bad_key_pauses_the_run_and_leaves_nothing_in_doubt(client, http, monkeypatch, refused):
    monkeypatch.setenv("SHOP", "stale")
    http.refusal = lambda method, headers: method == refused and headers["key"] != "good" and 401
    server = MCPServer(url=http.url, headers_env={"key": "SHOP"})
    run = client.submit(crew(server, lambda ctx: ctx.call("burn")), "Go")

    paused = run.wait()
    monkeypatch.setenv("SHOP", "good")
    run.resume()

    assert (paused.status, paused.error.code) == ("paused", "MCP_AUTH")
    assert "Set a valid key in SHOP" in paused.error.message
    assert (run.wait().output, calls()) == ("done", ["burn"])


@pytest.mark.parametrize("refused", ["initialize", "tools/list", "tools/call"])
def test_an_outage_is_waited_out_without_spending_attempts(client, http, refused):
    http.refusal = lambda method, headers: method == refused and 503
    run = client.submit(crew(MCPServer(url=http.url), lambda ctx: ctx.call("look")), "Go")

    async def outage():
        finishing = asyncio.create_task(run.wait_async())
        waits = await asyncio.to_thread(
            until, lambda: [e.data for e in run.events() if e.type == "mcp:unavailable"]
        )
        http.refusal = lambda method, headers: None
        client.advance(30)
        return waits[0], await finishing

    wait, result = asyncio.run(outage())

    assert (wait.delay, "HTTP 503" in wait.message, result.output) == (30, True, "done")


@pytest.mark.parametrize(("status", "in_doubt"), [(503, True), (429, False), (403, False)])
def test_a_once_call_is_in_doubt_unless_it_was_plainly_refused(client, http, status, in_doubt):
    http.refusal = lambda method, headers: method == "tools/call" and status

    result = client.submit(crew(MCPServer(url=http.url), lambda ctx: ctx.call("burn")), "Go").wait()

    assert result.status == ("waiting" if in_doubt else "failed")


def test_a_conversation_keeps_its_session_and_is_told_when_that_is_lost(
    client, http, no_sessions, monkeypatch
):
    team = crew(MCPServer(url=http.url), put_the_task)

    def put(item, conversation):
        return client.run(team, item, conversation=conversation)

    assert [put(*each).output for each in ["ac", "bd", "ec"]] == ["a", "b", "a e"]
    monkeypatch.setattr("orchestrator.agents.mcp.requests.session_of", mcp_sessions._Sessions().of)

    result = put("f", "c")
    assert (result.output, session_events(client.get(result.run_id))) == ("f", ["mcp:reopened"])
