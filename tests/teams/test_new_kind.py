"""A new kind of team needs only its own declarations, and one entry in the registry."""

from pathlib import Path

import pytest
from pydantic import BaseModel

from orchestrator import Agent, Client, Crew, Task, UsageError, load_team
from orchestrator.client.operator import OperatorClient
from orchestrator.core import events
from orchestrator.core.commands import Finish, StartStep, Work
from orchestrator.core.definitions.team import Team
from orchestrator.core.kind import Kind, ProgressMeter
from orchestrator.queries import run_lists
from orchestrator.teams.kinds import KINDS

ROLL_CALL_FILE = """
kind: roll_call
name: morning
greeting: Present
agents:
  ann: {model: echo}
  bob: {model: echo}
"""


@pytest.fixture
def roll_call(monkeypatch):
    """A fifth kind, whose agents each answer once, in order. No other test may see its types."""
    monkeypatch.setattr(events, "_PAYLOADS", dict(events._PAYLOADS))

    class RollCall(Team):
        kind = "roll_call"
        greeting: str = "Here"

    class Call(Work):
        type = "roll_call:call"

    class Answered(events.Fact):
        type = "roll_call:answered"
        words: str

    class State(BaseModel):
        answers: int = 0

    def decide(team, state, event):
        if not isinstance(event.data, events.RunStarted | Answered):
            return state, []
        state.answers += isinstance(event.data, Answered)
        if state.answers == len(team.agents):
            return state, [Finish()]
        return state, [StartStep(Call(agent=team.agents[state.answers].name), 0, 60)]

    def report(team, record):
        return {"output": [e.data.words for e in record.log if isinstance(e.data, Answered)]}

    kind = Kind(
        definition=RollCall,
        state=State,
        decide=decide,
        perform=lambda team, work, step: Answered(words=f"{work.agent}: {team.greeting}"),
        report=report,
        progress=ProgressMeter("answer", Answered, total=lambda team: len(team.agents)),
    )
    monkeypatch.setitem(KINDS, "roll_call", kind)
    return RollCall("morning", agents=[Agent("ann"), Agent("bob")], model="echo")


def test_it_runs_and_is_read_back(roll_call):
    result = roll_call.run()

    assert result.output == ["ann: Here", "bob: Here"]
    with Client() as client:
        assert client.get(result.run_id).result().output == result.output


def test_it_is_listed_with_its_progress(roll_call):
    with OperatorClient() as client:
        engine, run_id = client.backend.engine, client.run(roll_call).run_id

        [listed] = client.backend.read(run_id, lambda tx, row: run_lists.listing(engine, tx, [row]))

    assert listed.progress == run_lists.Progress("answer", 2, 2)


def test_it_loads_from_a_file(roll_call):
    Path("team.yaml").write_text(ROLL_CALL_FILE)

    assert load_team("team.yaml").run().output == ["ann: Present", "bob: Present"]


def test_it_works_inside_another_kind(roll_call):
    crew = Crew("school", tasks=[Task("count", "Count them", agent=roll_call)])

    assert crew.run().output == ["ann: Here", "bob: Here"]


def test_it_refuses_what_only_other_kinds_take(roll_call):
    with pytest.raises(UsageError, match="only a crew takes `tasks`"):
        roll_call.run(tasks=[Task("count", "Count them")])
