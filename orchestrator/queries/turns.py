"""The turns of a run's own chat, and its tool calls, as a chat window shows them."""

import re

from orchestrator.core.definitions.stored import guest_from_data
from orchestrator.core.step import PastCall
from orchestrator.core.transcript import MessageReceived
from orchestrator.engine.run.engine import Engine
from orchestrator.engine.run.locked_run import work_of
from orchestrator.engine.step.entries import past_call, with_outcome
from orchestrator.store import calls, runs, steps, windows
from orchestrator.store.tables import RunRow
from orchestrator.store.transaction import Transaction
from orchestrator.teams.chat.work import TakeTurn


def is_said_as_written(engine: Engine, tx: Transaction, run: RunRow, step: int) -> bool:
    """Whether the step is a turn in the run's own chat, whose model's words are its message."""
    row = steps.find(tx, run.id, step)
    if row.scope or not isinstance(turn := work_of(row), TakeTurn):
        return False
    team = engine.team(tx, row.definition)
    agent = next((each for each in team.members if each.name == turn.agent), None)
    if turn.guest_at is not None:
        handed = runs.event(tx, run.id, turn.guest_at).data
        assert isinstance(handed, MessageReceived) and handed.guest
        agent = guest_from_data(handed.guest)
    return agent is not None and agent.policy is None and agent.output_type is None


def tool_call(tx: Transaction, run: RunRow, step: int, place: str) -> PastCall | None:
    """A finished call, or None if it has no outcome, as when a retry has forgotten its failure."""
    row = with_outcome(windows.calls_at(tx, run.id, {(step, place)}))
    if row is None:
        return None
    call = past_call(row)
    return PastCall(calls.unescaped(call.tool), call.arguments, call.result)


def asked_call(tx: Transaction, run_id: str, request_id: str) -> tuple[int, str] | None:
    """The step and the place of the tool call that a request is about, if it is about one."""
    for row in windows.requests_named(tx, run_id, request_id):
        if row.step is not None and row.place:
            return row.step, re.sub(r"\.approval\d*$", "", row.place)
    return None
