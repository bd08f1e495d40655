"""A request's card: its buttons, what each of them does, and the reply that each gives."""

import contextlib
import json
from dataclasses import dataclass
from typing import Any

from orchestrator.console.bodies import Replying
from orchestrator.console.markup import as_data
from orchestrator.core import jsontext
from orchestrator.core.errors import UsageError
from orchestrator.core.requests import Decision, read_arguments
from orchestrator.queries.inbox import Purpose, RequestView
from orchestrator.teams.crew.options import Verdict
from orchestrator.teams.crew.verdicts import read_persons_answer


@dataclass(frozen=True)
class Button:
    decision: Decision
    label: str
    effect: str
    """The effect completes a sentence that begins with the label."""
    outcome: str


@dataclass(frozen=True)
class Card:
    title: str
    box: str
    """The label of its one text box, whose text is recorded whichever button is pressed."""
    buttons: tuple[Button, ...]


_ACCEPT = Button("approve", "Approve", "accepts this draft", "Approved")
_REVISE = "has it revised with your feedback"
_CARDS: dict[Purpose, Card] = {
    "approval": Card(
        "Approval",
        "A note or a reason (optional)",
        (
            Button("approve", "Approve", "makes this call", "Approved"),
            Button("reject", "Reject", "doesn't, and gives the agent your reason", "Rejected"),
        ),
    ),
    "in_doubt": Card(
        "In doubt",
        "Its result, or else a note",
        (
            Button("result", "It happened", "goes on with your result", "Settled with a result"),
            Button("fail", "Mark as failed", "tells the agent that it failed", "Marked as failed"),
            Button("retry", "Call again", "repeats it, even if it took effect", "Called again"),
        ),
    ),
    "question": Card("Question", "Your answer", (Button("answer", "Answer", "", "Answered"),)),
    "confirmation": Card(
        "Draft",
        "A note or feedback (optional)",
        (_ACCEPT, Button("reject", "Send back", _REVISE, "Sent back")),
    ),
    "review": Card(
        "Review",
        "A note, feedback or a reason",
        (
            _ACCEPT,
            Button("answer", "Send back", _REVISE, "Sent back"),
            Button("reject", "Reject and fail the task", "asks for no new draft", "Rejected"),
        ),
    ),
}
_YES_OR_NO = Card(
    "Question",
    "A note (optional)",
    (Button("approve", "Yes", "", "Answered yes"), Button("reject", "No", "", "Answered no")),
)
_IN_THE_LAST_ROUND = {
    "fail": "Send back and fail the task",
    "accept": "Accept with objections",
    "escalate": "Escalate",
}


def of(asked: RequestView) -> Card:
    card = _YES_OR_NO if asked.request.is_yes_or_no else _CARDS[asked.purpose]
    if asked.when_exhausted is None:
        return card
    label = _IN_THE_LAST_ROUND[asked.when_exhausted]
    last = Button("answer", label, "records your feedback: no round of review is left", "")
    return Card(card.title, card.box, (card.buttons[0], last, card.buttons[2]))


def outcome(asked: RequestView) -> str:
    """Return what the reply did, as the start of a sentence."""
    assert asked.answer is not None
    decision = asked.answer.decision
    if decision == "answer":
        return "Answered"  # its words may have approved a draft, or sent it back
    if asked.answer.arguments is not None:
        return "Approved with changes"
    return next(b.outcome for b in of(asked).buttons if b.decision == decision)


def editable(asked: RequestView) -> str:
    """The arguments as JSON for a text box, where only an escape can show an invisible letter."""
    text = as_data(asked.request.arguments)
    return "".join(c if c.isprintable() or c == "\n" else json.dumps(c)[1:-1] for c in text)


def edits_in(asked: RequestView, box: str) -> str | None:
    """The text of the box for arguments, if the reader has changed it."""
    return box if box.strip() not in ("", editable(asked)) else None


def reply(asked: RequestView, decision: str, text: str, by: str, arguments: str = "") -> Replying:
    if decision == "edit":
        return Replying(decision="approve", arguments=read_arguments(arguments), note=text, by=by)
    if decision == "approve" and edits_in(asked, arguments):
        raise UsageError(
            "you have changed the arguments, and Approve would make the call without your changes. "
            "Press “Approve with changes”, or undo them."
        )
    if decision not in asked.request.decisions:
        raise UsageError("this request takes no such reply. Press one of its buttons.")
    given: dict[str, Any] = {"decision": decision, "by": by}
    if decision == "result":
        if not text.strip():
            raise UsageError("the result is empty. Write what the call returned, or would have.")
        return Replying(**given, value=_as_result(asked, text))
    if decision == "answer":
        if not text.strip():
            wanted = "your answer" if asked.purpose == "question" else "your feedback"
            raise UsageError(f"the box is empty. Write {wanted} first.")
        if asked.request.is_typed:
            return Replying(**given, value=_as_result(asked, text))
        return Replying(**given, value=_as_feedback(text) if asked.purpose == "review" else text)
    return Replying(**given, value=text) if decision == "reject" else Replying(**given, note=text)


def _as_result(asked: RequestView, text: str) -> Any:
    """Read a result or a typed answer. JSON that is too deep to store must not pass for text."""
    try:
        if asked.request.result_schema != {"type": "string"}:
            with contextlib.suppress(json.JSONDecodeError):
                jsontext.plain(jsontext.decode(text))
    except (ValueError, RecursionError):
        limit = f"The limit is {jsontext.MAX_DEPTH} levels."
        what = "answer" if asked.request.is_typed else "result"
        raise UsageError(
            f"the {what} is nested too deep, or has too long a number. {limit}"
        ) from None
    return asked.request.read_result(text)


def _as_feedback(text: str) -> str:
    """Mark the text as feedback, since words such as "ok" would be read as a verdict."""
    is_plain = read_persons_answer(text) == Verdict("needs_revision", text)
    return text if is_plain else f"needs_revision: {text}"
