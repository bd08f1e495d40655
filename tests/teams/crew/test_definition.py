from pathlib import Path

import pytest

from orchestrator import (
    Agent,
    Crew,
    DefinitionError,
    DefinitionWarning,
    Delegation,
    Review,
    Task,
    load_team,
)
from orchestrator.engine.run import stored_team
from tests.support import functions
from tests.teams.crew.play import crew, task

PAYER = [Agent("ann", tools=[functions.pay]), Agent("bob"), Agent("cy")]


def nested(depth):
    return crew(task(agent=nested(depth - 1) if depth else "ann"))


@pytest.mark.parametrize(
    ("make", "code", "words"),
    [
        (lambda: crew(task(agent="anne")), "MEMBER_NOT_FOUND", "Did you mean 'ann'?"),
        (lambda: crew(task(review=Review("zed"))), "MEMBER_NOT_FOUND", "Valid: ann, bob, cy, user"),
        (lambda: crew(task(), manager="zed"), "MEMBER_NOT_FOUND", "manager"),
        (lambda: crew(task(dependencies=["u"])), "TASK_NOT_FOUND", "Valid: t"),
        (lambda: crew(task(dependencies=["t"])), "CIRCULAR_DEPENDENCY", "t -> t"),
        (
            lambda: crew(*(task(a, dependencies=[b]) for a, b in ("ab", "bc", "ca"))),
            "CIRCULAR_DEPENDENCY",
            "a -> b -> c -> a",
        ),
        (
            lambda: crew(task(agent=None, tools=["x"])),
            "NO_AVAILABLE_MEMBER",
            "no member has all of x",
        ),
        (lambda: crew(task(tools=["x"])), "NO_AVAILABLE_MEMBER", "'ann' lacks x"),
        (lambda: crew(task(), process="hierarchical"), "INVALID_CONFIG", "needs a manager"),
        (lambda: crew(task(), agents="ann", process="consensus"), "INVALID_CONFIG", "several"),
        (lambda: crew(task(), agents=PAYER, process="consensus"), "INVALID_CONFIG", "`once` tool"),
        (lambda: crew(task(), vote=lambda: 0), "INVALID_CONFIG", "consensus"),
        (lambda: crew(task(review=Review())), "INVALID_CONFIG", "say who reviews"),
        (lambda: crew(task(), memory=True), "INVALID_CONFIG", "name the scope"),
        (lambda: crew(task(), embedder="openai:small"), "INVALID_CONFIG", "`memory`"),
        (lambda: crew(task(), executor=lambda a, b, c, d: 1), "INVALID_CONFIG", "(task, agent)"),
        (lambda: crew(task(output_file="a/../../x")), "INVALID_CONFIG", "output folder"),
        (lambda: crew(task(output_file="/etc/x")), "INVALID_CONFIG", "output folder"),
        (lambda: task(agent=crew(task()), timeout=1), "INVALID_CONFIG", "inside that team"),
        (lambda: task(output_type=len), "INVALID_CONFIG", "not a type"),
        (lambda: task(priority="urgent"), "INVALID_CONFIG", "'critical'"),
        (lambda: nested(6), "INVALID_CONFIG", "more than 5 deep"),
        (lambda: Review("a", auto_approve=2), "INVALID_CONFIG", "auto_approve"),
        (lambda: Delegation(max_depth=-1), "INVALID_CONFIG", "max_depth"),
    ],
)
def test_a_bad_crew_is_refused_with_its_code(make, code, words):
    with pytest.raises(DefinitionError) as raised:
        make()

    assert raised.value.code == f"CREW_{code}"
    assert words in str(raised.value)


def test_consensus_between_two_warns():
    with pytest.warns(DefinitionWarning, match="two members"):
        crew(task(), agents="ann bob", process="consensus")


def lacking(**options):
    agents = [Agent("ann"), Agent("boss", role="manager")]
    team = Crew("c", agents=agents, tasks=[Task("t", "x", agent="ann")], **options)
    return [agent.name for agent in team.agents_lacking_a_model()]


def test_who_needs_a_model():
    judged = Review(strategy=lambda: "approved")

    assert lacking() == ["ann", "boss"]
    assert lacking(executor=print) == []
    assert lacking(executor=print, process="hierarchical") == ["boss"]
    assert lacking(executor=print, process="hierarchical", review=judged) == []
    assert lacking(process="hierarchical", review=judged) == ["ann"]
    assert lacking(process="hierarchical", manager_model="openai:x") == ["ann"]


FULL = """\
kind: crew
name: full
model: openai:x
process: hierarchical
manager: {name: boss, goal: Ship}
memory: false
delegation: {max_depth: 2, timeout: 1m}
priority_weights: {low: 10}
agents:
  ann: {capabilities: [sql], allow_delegation: no, metadata: {level: 3, country: no}}
  bob: {tools: "tests.support.functions:act"}
tasks:
  a:
    description: Query
    context: {year: 2026, zip: 01234, rate: 0.5, live: true, quoted: "7", none: null}
    tools: [act]
    review: {by: user, on_exhausted: accept}
  b:
    description: Discuss
    dependencies: a
    agent: {kind: chat, name: inner, agents: {x: {instructions: "About {topic}"}}}
"""


def test_every_option_can_be_set_in_a_file_and_is_stored():
    Path("team.yaml").write_text(FULL)

    loaded = load_team("team.yaml")

    team = stored_team.thaw(stored_team.freeze(loaded).body)
    assert team == loaded
    assert team.tasks[0].context == {
        "year": 2026,
        "zip": "01234",
        "rate": 0.5,
        "live": True,
        "quoted": "7",
        "none": None,
    }
    assert (team.agents[0].metadata, team.agents[0].allow_delegation) == (
        {"level": 3, "country": "no"},
        False,
    )
    assert (team.find_manager().name, team.memory, team.delegation.timeout) == ("boss", None, 60)
    assert [member.name for member in team.able_members(team.tasks[0])] == ["bob"]
    assert list(team.placeholders()) == ["topic"]


def test_a_mistake_in_a_nested_team_has_its_line():
    Path("team.yaml").write_text(FULL.replace("instructions", "instruction"))

    with pytest.raises(
        DefinitionError, match=r"team.yaml:21: tasks.b.agent.agents.x.instruction: "
    ):
        load_team("team.yaml")
