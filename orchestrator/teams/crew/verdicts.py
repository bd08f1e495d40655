"""Reading a verdict. Whatever can't be read for certain is no verdict, and so never approval."""

import json
import re
from typing import Any, get_args

from orchestrator.core.jsontext import without_fence
from orchestrator.core.text import folded_name
from orchestrator.teams.crew.options import ReviewDecision, Verdict

_DECISIONS = {folded_name(decision): decision for decision in get_args(ReviewDecision)} | {
    "approve": "approved",
    "revise": "needs_revision",
    "reject": "rejected",
}
_ASSENT = ("ok", "okay", "yes", "lgtm", "accept", "accepted", "looksgood")
_OPENING = re.compile(
    r"[\s*_`#\"']*(?P<word>[A-Za-z_ -]+?)[*_`\"' ]*(?:[:.,;!\n\u2014]| - |\Z)(?P<rest>.*)", re.S
)
_COURTESY = re.compile(
    r"(?i)([\s.,!*]|thanks|thank you|lgtm|ship it|well done|looks good"
    r"|(good|great|nice)( work| job)?)*"
)


def read_verdict(given: Any) -> Verdict:
    """Read a Verdict, its fields as data or JSON, or text that opens with the decision.

    Raises ValueError, with what to do, if it is unreadable.
    """
    if isinstance(given, str):
        given = _from_text(given)
    if isinstance(given, dict):
        given = Verdict(given.get("decision", ""), given.get("feedback") or "", given.get("score"))
    decision = isinstance(given, Verdict) and _DECISIONS.get(folded_name(str(given.decision)))
    if not decision:
        raise ValueError(
            f"give a verdict, whose decision is one of {', '.join(get_args(ReviewDecision))}."
        )
    score = given.score
    is_number = isinstance(score, int | float) and not isinstance(score, bool)
    if score is not None and not (is_number and 0 <= score <= 1):
        raise ValueError(f"a score is a number from 0 to 1, and {score!r} is not.")
    return Verdict(decision, str(given.feedback or ""), score)


def read_persons_answer(text: str) -> Verdict:
    """Plain assent approves. Any other text that isn't a verdict is feedback."""
    if folded_name(text) in _ASSENT and "?" not in text:
        return Verdict("approved")
    try:
        return read_verdict(text)
    except ValueError:
        return Verdict("needs_revision", text)


def _from_text(text: str) -> Any:
    inside = without_fence(text)
    try:
        data = json.loads(inside)
    except (ValueError, RecursionError):
        data = None
    # Among other words, an approval may be one that the reviewer only quotes from the draft.
    around = re.sub(r"```[a-zA-Z]*", "", text.replace(inside, "", 1))
    if isinstance(data, dict) and (
        _COURTESY.fullmatch(around) or not _approves(data.get("decision"))
    ):
        return data
    if (opening := _OPENING.match(text)) is None:
        return None
    word, rest = opening["word"], opening["rest"].strip()
    # Whatever else follows may take it back, as in "Approved: no".
    unsure = _approves(word) and not _COURTESY.fullmatch(rest)
    return None if unsure else Verdict(word, rest)


def _approves(word: Any) -> bool:
    return _DECISIONS.get(folded_name(str(word))) == "approved"
