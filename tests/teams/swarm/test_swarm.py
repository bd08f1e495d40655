"""Handoffs on the real engine."""

import pytest

from orchestrator import Agent, Crew, GroupChat, Reply, RunError, Swarm, Task
from orchestrator.termination import HandoffTermination
from tests.support.processes import CODE
from tests.support.provider import Say, call
from tests.support.teams import guest_swarm

pytestmark = pytest.mark.filterwarnings("ignore::orchestrator.NoWorkers")


def lookup(order: int) -> str:
    return f"order {order} cost 40"


def swarm(*agents, kind=Swarm, **options):
    return kind("support", model="openai:small", agents=agents, **options)


TRIAGE = Agent("Triage Agent", tools=[lookup], handoffs=["Refunds", "Sales", "user"])
REFUNDS = Agent("Refunds", "Gives money back", instructions="Be kind.", model="anthropic:big")


def test_every_call_is_answered_the_first_transfer_wins_and_the_receiver_is_itself(
    client, provider
):
    calls = [
        ("transfer_to_refunds", {"why": "x"}),
        ("transfer_to_sales", {}),
        ("lookup", {"order": 7}),
    ]
    provider.script(Say(calls=calls), "Refunded")

    result = client.run(swarm(TRIAGE, REFUNDS, Agent("Sales")), "Refund order 7")

    first, second = provider.requests
    assert "Gives money back" in first.tools["transfer_to_refunds"]["description"]
    assert (second.body["model"], second.tools, second.system.endswith("Be kind.")) == (
        "big",
        {},
        True,
    )
    assert "order 7 cost 40" in second.last
    assert (result.agent, result.output, result.stop_code) == ("Refunds", "Refunded", "REPLIED")
    assert [m.content_type for m in result.messages] == [
        "text",
        "function_call",
        "function_result",
        "text",
        "text",
    ]


def test_a_handoff_to_the_user_waits_or_ends_the_run(client, provider):
    provider.script(*[Say("Which order?", [("transfer_to_user", {})])] * 2, "Thanks")
    team = swarm(TRIAGE, REFUNDS, Agent("Sales"))

    assert (
        client.run(team.replace(termination=HandoffTermination("user")), "Hi").stop_code
        == "HANDOFF"
    )
    run = client.submit(team, "Hi")
    [request] = run.wait().requests
    run.answer(request.id, "7")

    assert request.prompt.endswith("Which order?")
    assert (run.wait().agent, provider.requests[-1].last) == ("Triage Agent", "7")


def test_a_tool_may_return_an_unlisted_agent_and_a_next_run_goes_on_with_it(client, provider):
    expert = Agent("expert", policy=lambda messages: f"seen {len(messages)}")

    def escalate():
        return expert

    provider.script(call("escalate"))
    team = swarm(Agent("front", tools=[escalate]))

    first = client.run(team, "Hi")
    second = client.run(team, "More", messages=first.messages, agent=first.agent)

    assert (first.output, second.output, second.agent) == ("seen 4", "seen 6", "expert")


def test_an_agent_made_on_the_spot_can_take_over(client):
    front = Agent("front", policy=lambda: Agent("temp", policy=lambda: "made up"))

    assert client.run(swarm(front), "Hi").output == "made up"


def test_an_unlisted_agent_runs_on_a_worker_that_never_saw_the_handoff(cluster, shell, trace):
    trace.hold("turn 2")
    [first] = shell.workers(1, f"{CODE}.teams:guest_swarm")
    run = cluster.submit(guest_swarm, "Hi", inputs=trace.inputs)
    trace.reached("turn 2")
    first.kill()
    trace.release("turn 2")
    shell.workers(1, f"{CODE}.teams:guest_swarm")

    assert run.wait().output == "guest 2"


def test_handoffs_work_in_a_group_chat(client):
    agents = [Agent("a", policy=lambda: Reply("Over to c", handoff="c")), Agent("b"), Agent("c")]

    result = client.run(swarm(*agents, kind=GroupChat, policy=lambda: "hi", max_rounds=2), "Go")

    assert [message.source for message in result.messages] == ["user", "a", "c"]


def test_a_message_sent_during_the_last_turn_is_answered(client):
    def policy(messages):
        if len(messages) == 1:
            run.send("And this")
        return f"seen {len(messages)}"

    run = client.submit(swarm(Agent("a", policy=policy)), "Go")

    assert run.wait().output == "seen 3"


def test_a_handoff_to_nobody_or_in_a_crew_is_an_error(client):
    with pytest.raises(RunError, match="Valid: a, user"):
        client.run(swarm(Agent("a", policy=lambda: Reply("", handoff="z"))), "Go")
    with pytest.raises(RunError, match="Only a turn in a chat or a swarm"):
        client.run(swarm(Agent("a", policy=lambda: REFUNDS), kind=Crew), "Go")


def test_nested_swarms_each_get_their_own_guest_of_one_name(client):
    def swarm_with_a_guest(name):
        guest = Agent("expert", policy=lambda messages: f"the expert of {name}")
        return Swarm(name, agents=[Agent(f"host_{name}", policy=lambda messages: guest)])

    tasks = [Task(name, "Ask", agent=swarm_with_a_guest(name)) for name in ("one", "two")]
    result = client.run(
        Crew("both", agents=[Agent("idle", policy=lambda messages: "")], tasks=tasks)
    )

    assert [task.output for task in result.tasks.values()] == [
        "the expert of one",
        "the expert of two",
    ]
