"""What a run that was cut short has done without saying so, for its conversation's next run."""

from typing import Any

from orchestrator.core import jsontext
from orchestrator.core.conversations import note
from orchestrator.core.definitions.team import Team
from orchestrator.core.log import Log
from orchestrator.core.messages import Message
from orchestrator.core.state import StateChanged, state_after
from orchestrator.core.state_view import clashes
from orchestrator.core.text import excerpt
from orchestrator.store import calls, conversations, steps
from orchestrator.store.tables import CallRow, RunRow, runs
from orchestrator.store.transaction import Transaction
from orchestrator.teams import views
from orchestrator.teams.scopes import ROOT

_MOST_CALLS, _CHARACTERS_A_CALL = 50, 2000
_UNKNOWN = "It is unknown whether this call took effect."


def was_cut_short(tx: Transaction, run: RunRow, team: Team) -> bool:
    """A chat that is stopped or times out completes, though it may be in the middle of a turn."""
    if run.status != "completed":
        return True
    return team.has_transcript and conversations.has_cancelled_step(tx, run)


def state_of(tx: Transaction, run: RunRow, log: Log) -> dict[str, Any]:
    """The run's state, with the changes of the finished calls of its unfinished steps."""
    state = state_after(log)
    cut_off = {
        step.number
        for step in steps.of_run(tx, run.id)
        if step.status != "done"
        and not step.delivery
        and views.state_owner(log, step.scope) == ROOT
    }
    finished = calls.outcomes(tx, run.id, cut_off)
    places = {(call.step, call.place) for call in finished if not call.failed}
    for call in sorted(finished, key=lambda call: (call.finished_at, call.turn or 0)):
        # A finished call's changes include those of the calls inside it.
        if any((call.step, place) in places for place in calls.places_around(call.place)[1:]):
            continue
        record = jsontext.decode(call.outcome or "")
        for changed in (
            StateChanged(**record[part]) for part in ("held", "state") if part in record
        ):
            if not clashes(list(changed.edits), state.data):
                state = state.after(changed.as_edits())
    return state.data


def unreported_calls(tx: Transaction, run: RunRow, team: Team) -> tuple[Message, ...]:
    """The tool calls that no message accounts for, with a note on them."""
    turns = {s.number for s in steps.of_run(tx, run.id) if s.status == "done" and s.scope == ROOT}
    newest = {
        (call.step, call.place): call
        for call in calls.of_run(tx, run.id)
        if call.kind == "tool" and call.epoch and not (team.has_transcript and call.step in turns)
    }
    made = [*newest.values()]
    made += calls.with_effects_below(tx, runs.c.parent_id == run.id) if run.has_children else []
    if not made:
        return ()
    by_weight = sorted(made, key=lambda call: (calls.had_effect(call), call.started_at))
    shown = sorted(by_weight[-_MOST_CALLS:], key=lambda call: call.started_at)
    more = f", and {len(made) - len(shown):,} more" if len(shown) < len(made) else ""
    said = f"The last turn was cut short after it had made those calls{more}."
    return (*(message for call in shown for message in _as_messages(call, team)), note(said))


def _as_messages(call: CallRow, team: Team) -> tuple[Message, Message]:
    who, result = call.agent or team.name, _UNKNOWN
    if call.outcome and not call.in_doubt:
        record = jsontext.decode(call.outcome)
        result = f"Error: {record['error']['message']}" if call.failed else record.get("value")
    asked = f"{calls.unescaped(call.name)} {calls.arguments_text(call.request)}"
    asked, result = (excerpt(jsontext.as_text(it), _CHARACTERS_A_CALL) for it in (asked, result))
    return (
        Message(who, asked, content_type="function_call"),
        Message(who, result, role="tool", content_type="function_result"),
    )
