"""The journal's rows: what identifies a call, and how its outcome is written."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

from orchestrator.core import jsontext
from orchestrator.core.errors import StepError
from orchestrator.core.events import Failure
from orchestrator.core.side_changes import SideChanges
from orchestrator.core.state_view import StateView
from orchestrator.core.step import CallKind, Charge, Once, Outcome, Park, PastCall, PlannedCall
from orchestrator.core.text import excerpt
from orchestrator.engine.run import budgets
from orchestrator.engine.step.scheduler import StoredCall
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
        return _shown(self.kind, self.name, jsontext.decode(self.request))

    def columns(self) -> dict[str, Any]:
        stored = {key: getattr(self, key) for key in ("kind", "name", "request", "agent")}
        if self.charge:
            cost = budgets.estimated_usd(self.charge)
            stored |= {"estimated_tokens": self.charge.tokens, "estimated_usd": cost}
        return stored | {"in_doubt": self.once is not None}


@dataclass(eq=False, kw_only=True)
class JournalledCall(StoredCall):
    row: CallRow

    @classmethod
    def of(cls, row: CallRow, **standing: Any) -> "JournalledCall":
        name, request = calls.unescaped(row.name), jsontext.decode(row.request)
        return cls(
            row=row,
            # That of a migrated call's lane, so that a new call's place is above it.
            number=int(row.place.removeprefix(row.parent or "").lstrip(".").partition(".")[0]),
            content=content_of(row.kind, name, request, row.variant),
            hint=hint_of(row.kind, row.variant),
            task=row.task or "",
            after=row.made_after or 0,
            is_exempt=bool(row.exempt),
            **standing,
        )

    @property
    def place(self) -> str:
        return self.row.place


def content_of(kind: str, name: str, request: Any, variant: str | None = None) -> Hashable:
    """What makes two calls the same. A model may be amended, and its prompt may be reworded."""
    if kind == "model":
        return kind
    return kind, name, jsontext.digest(request), None if hint_of(kind, variant) else variant


def hint_of(kind: str, variant: str | None) -> str | None:
    return variant if kind == "sleep" else None


def order_of(place: str) -> list[int]:
    return [int(part) for part in place.split(".") if part.isdigit()]


def mismatch_of(came: PlannedCall | None, expected: JournalledCall) -> Park:
    row = expected.row
    stored = described(row)
    found = "did not come to it"
    if came is not None:
        line = f", from {came.caller}" if came.caller else ""
        other = " with other values inside it" if came.variant and row.variant else ""
        found = f"came to {_shown(came.kind, came.name, came.request)}{other}{line}"
    message = (
        f"a function that ran again was expected to come to {stored}, which its journal has, but "
        f"it {found}. Nothing new was started. If its code has changed, put the old calls back, or "
        "keep them under `if not ctx.patched(NAME)`. If something varies, such as the time or a "
        "random number, get it through ctx.call. Then resume the run; or fork it from an earlier "
        "event, or cancel it."
    )
    return Park(cause=Failure(code="REPLAY_MISMATCH", message=message))


def key_of(nonce: str, step: int, place: str) -> str:
    return jsontext.digest([nonce, step, place])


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


def described(row: CallRow) -> str:
    return _shown(row.kind, calls.unescaped(row.name), jsontext.decode(row.request))


def _shown(kind: str, name: str, request: Any) -> str:
    if kind == "sleep":
        return "a sleep until a given time" if request is None else f"a sleep of {request:g} s"
    if kind == "signal":
        return f"a wait for the signal {name}" + ("" if request is None else f" of {request:g} s")
    if kind == calls.CHILDREN:
        return f"a child run of {name} with {excerpt(jsontext.as_text(request), 500)}"
    if kind == "model":
        return f"a call of the model {name}"
    if kind == "ask":
        return f"an ask of {name} with the prompt whose digest is {request[:8]}"
    return f"the {kind} {name} {excerpt(jsontext.as_text(request), 500)}"
