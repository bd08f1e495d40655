"""What a server's hints about its tools decide: who is offered one, and what is sent again."""

import pytest

from orchestrator import Agent, Crew, MCPServer, Review, Task
from orchestrator.testing import ScriptedModel, call
from tests.agents import bare_mcp_server
from tests.agents.mcp_teams import calls, crew, session_events
from tests.support.scripted import results_shown
from tests.support.waiting import until

pytestmark = pytest.mark.isolated_client


def reviewed(judge, **review):
    task = Task("note", "Write", agent="ann", review=Review("judge", **review))
    return Crew("c", agents=[Agent("ann", policy=lambda: "Hello"), judge], tasks=[task])


def test_a_reviewer_may_look_but_is_not_given_what_destroys(client, http):
    model = ScriptedModel([call("burn"), call("look")], call("submit_review", decision="approved"))

    result = client.run(reviewed(Agent("judge", model=model, mcp=MCPServer(url=http.url))))

    offered = {tool.name for tool in model.requests[0].tools}
    assert offered & set(bare_mcp_server.HINTS) == {"append", "reset", "look"}
    assert (result.output, calls()) == ("Hello", ["look"])


def test_a_reviews_strategy_may_call_any_tool_of_its_reviewer(client, http):
    def publish(ctx):
        return ctx.call("burn") and "approved"

    result = client.run(reviewed(Agent("judge", mcp=MCPServer(url=http.url)), strategy=publish))

    assert (result.output, calls()) == ("Hello", ["burn"])


@pytest.mark.parametrize("status", [502, 504])
@pytest.mark.parametrize("name", ["put", "append"])
def test_a_call_that_a_gateway_may_have_passed_on_is_not_sent_again(client, http, status, name):
    refused = []
    http.refusal = lambda method, _: method == "tools/call" and (refused.append(status) or status)
    model = ScriptedModel(call(name), "I will check")

    result = client.submit(crew(MCPServer(url=http.url), model=model), "Go").wait(timeout=20)

    assert (result.output, len(refused)) == ("I will check", 1)
    assert "may have taken effect" in results_shown(model)[0]


@pytest.mark.parametrize("name", ["look", "reset"])
def test_a_call_that_is_safe_to_repeat_waits_for_the_gateway(client, http, background, name):
    http.refusal = lambda method, _: method == "tools/call" and 504
    run = client.submit(crew(MCPServer(url=http.url), lambda ctx: ctx.call(name)), "Go")

    finishing = background(run.wait)
    until(lambda: "mcp:unavailable" in session_events(run))
    http.refusal = lambda method, _: None
    client.advance(30)

    assert finishing.result(30).output == "done"
