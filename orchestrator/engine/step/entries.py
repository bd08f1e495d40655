"""The journal's rows: what identifies a call, and how its outcome is written."""

from dataclasses import dataclass
from typing import Any

from orchestrator.core import jsontext
from orchestrator.core.definitions.model import Usage
from orchestrator.core.errors import StepError
from orchestrator.core.events import Failure
from orchestrator.core.side_changes import SideChanges
from orchestrator.core.state_view import StateView
from orchestrator.core.step import CallKind, Charge, Once, Outcome, Park, PastCall
from orchestrator.core.text import excerpt
from orchestrator.models import prices
from orchestrator.store import calls
from orchestrator.store.tables import CallRow


@dataclass(frozen=True)
class CallIntent:
    """A call that is about to be made, or to be looked up in the journal."""

    kind: CallKind
    name: str
    request: str
    agent: str
    once: Once | None
    charge: Charge | None
    state: StateView | None = None
    side: SideChanges | None = None

    def __str__(self) -> str:
        return _shown(self)

    def columns(self) -> dict[str, Any]:
        stored = {key: getattr(self, key) for key in ("kind", "name", "request", "agent")}
        if self.charge:
            sent = Usage(input_tokens=self.charge.tokens)
            cost = prices.usage_of(self.charge.model, sent).cost_usd
            stored |= {"estimated_tokens": self.charge.tokens, "estimated_usd": cost}
        return stored | {"in_doubt": self.once is not None}

    def must_match(self, stored: CallRow) -> None:
        """Pause the run if the journal has another call at this place."""
        theirs, mine = (
            (call.kind, call.name, jsontext.digest(jsontext.decode(call.request)))
            for call in (stored, self)
        )
        # An amendment may change the model. What the old one said still stands.
        if mine != theirs and not self.kind == stored.kind == "model":
            message = (
                f"a step that was run again made a different call: {self}, where its "
                f"journal has {_shown(stored)}. A function must make the same calls each time: "
                "move what varies into a tool. Then resume the run, or cancel it."
            )
            raise Park(cause=Failure(code="REPLAY_MISMATCH", message=message))


def key_of(nonce: str, step: int, place: str) -> str:
    return jsontext.digest([nonce, step, place])


def escaped(name: str) -> str:
    """The name as ASCII, since a model can put any characters into the name of a tool."""
    return name.encode("unicode_escape").decode()


def with_outcome(starts: list[CallRow]) -> CallRow | None:
    return next((call for call in starts if call.outcome is not None), None)


def record_of(outcome: Outcome) -> dict[str, Any]:
    more = {key: getattr(outcome, key) for key in ("handoff", "form")}
    record = {"value": outcome.value} | {key: value for key, value in more.items() if value}
    if isinstance(error := outcome.value, StepError):
        record = {"error": {"message": str(error), "code": error.code, "retry": error.retry}}
    return record


def outcome_in(record: dict[str, Any], call: CallRow) -> Outcome:
    more = {key: record.get(key) for key in ("handoff", "form")}
    return Outcome(record["value"], calls.usage_of(call), call.attempt, **more)


def past_call(call: CallRow) -> PastCall:
    record = jsontext.decode(call.outcome or "")
    result = f"Error: {record['error']['message']}" if call.failed else record["value"]
    return PastCall(call.name, calls.arguments_text(call.request), jsontext.as_text(result))


def _shown(call: CallRow | CallIntent) -> str:
    return f"the {call.kind} {call.name} {excerpt(calls.arguments_text(call.request), 500)}"
