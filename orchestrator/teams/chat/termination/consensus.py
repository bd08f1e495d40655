"""Stopping once enough participants agree. What isn't plainly agreement never counts as it."""

import re
from collections.abc import Iterator, Sequence
from typing import Annotated

from pydantic import Field

from orchestrator.core.definitions.definition import AS_LIST, FROZEN, PositiveCount
from orchestrator.core.errors import Problem
from orchestrator.teams.chat.termination.condition import Condition, ConditionState, Moment, Stop

_NEARBY = 200
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|\n")
_TURN = re.compile(r";|\b(?:but|and|so)\b")
_CLAUSE_END = re.compile(r"[,;:\u2014]| - ")
_NEGATION = re.compile(
    r"\b(not|never|cannot|cant|dont|wont|unable|hardly|neither|nor|refuse|far from)\b"
    r"|n['\u2019]t\b|\b(no|no longer|no one|nobody)\s+\Z|\b(un|dis|non)-\Z"
)
_TAKEN_BACK = re.compile(r"\s*[:=]\W*(no|false)\W*\Z|\s+not\W*\Z")
_CONDITION = re.compile(r"\b(if|unless|until|once|after|provided|pending|assuming|later)\b")
_NOT_YET = re.compile(
    r"\b(must|needs?|will|would|should|could|might|may|be|before|when|whether|please)\b"
    r"|['\u2019](ll|d)\b"
)


class ConsensusTermination(Condition):
    """Stops when the latest stances of this share of all selectable agents are agreement."""

    tag = "consensus"
    positional = ("threshold", "agree", "disagree")

    threshold: Annotated[float, Field(gt=0, le=1)] = Field(default=0.75, kw_only=False)
    agree: Annotated[Sequence[str], AS_LIST, FROZEN] = Field(
        default=("agree", "approve", "lgtm", "concur", "sounds good"), kw_only=False
    )
    disagree: Annotated[Sequence[str], AS_LIST, FROZEN] = Field(
        default=("disagree", "disapprove", "reject", "oppose", "veto"), kw_only=False
    )
    min_participants: PositiveCount = 2
    """At least this many must have taken a stance."""
    window: PositiveCount = 10
    """A stance lapses after this many messages."""

    def test(self, moment: Moment, memory: ConditionState) -> Stop | None:
        stances = memory.setdefault(self.key, {})
        if moment.reply and (agrees := self._stance(moment.reply.words)) is not None:
            stances[moment.reply.source] = [agrees, moment.count]
        for name in [name for name, (_, at) in stances.items() if at <= moment.count - self.window]:
            del stances[name]
        votes = [stances[name][0] for name in moment.voters if name in stances]
        if len(votes) < self.min_participants or sum(votes) / len(moment.voters) < self.threshold:
            return None
        return Stop(code="CONSENSUS", reason=f"{sum(votes)} of {len(moment.voters)} agree")

    def _stance(self, text: str) -> bool | None:
        agrees = None
        # "It rejects bad input" is about the code, so disagreement has fewer forms.
        agree, disagree = _forms(self.agree, "d|s|e[ds]|red|ment"), _forms(self.disagree, "d|ed")
        for sentence in _SENTENCE_END.split(text.casefold()):
            if "?" in sentence:
                continue
            if any(not _is_negated(found) for found in disagree.finditer(sentence)):
                return False
            for found in agree.finditer(sentence):
                if _is_negated(found):
                    return False
                agrees = agrees if _is_put_off(found) else True
        return agrees

    def _problems(self) -> Iterator[Problem]:
        if not self.agree or not all(word.strip() for word in (*self.agree, *self.disagree)):
            yield Problem("give words for agreement, and no empty ones.", ("agree",))


def _forms(phrases: Sequence[str], endings: str) -> re.Pattern[str]:
    def forms(phrase: str) -> str:
        words = r"\s+".join(map(re.escape, phrase.casefold().split()))
        return rf"{words}(?:{endings})?"

    return re.compile(rf"(?<![^\W_])(?:{'|'.join(map(forms, phrases)) or '(?!)'})(?![^\W_])")


def _is_negated(found: re.Match[str]) -> bool:
    before = _TURN.split(_lead_in(found))[-1]
    return bool(_NEGATION.search(before) or _TAKEN_BACK.match(found.string, found.end()))


def _is_put_off(found: re.Match[str]) -> bool:
    after = found.string[found.end() : found.end() + _NEARBY]
    is_future = _NOT_YET.search(_CLAUSE_END.split(_lead_in(found))[-1]) or after.startswith(" when")
    return bool(is_future or _CONDITION.search(f"{_lead_in(found)} {after}"))


def _lead_in(found: re.Match[str]) -> str:
    return found.string[max(found.start() - _NEARBY, 0) : found.start()]
