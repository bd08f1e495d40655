"""Trimming a prompt to fit a model's context, with a notice wherever something is left out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby, takewhile

from orchestrator.core.exchange import (
    CHARACTERS_A_TOKEN,
    ModelRequest,
    ToolResult,
    Turn,
    UserTurn,
    overhead,
    size,
)

_SHORTEST_RESULT = 500
_GAP = "[Earlier turns are left out here, to fit your context: {count}. Don't guess at them.]"
_REST = " [... the rest is left out, to fit your context]"


@dataclass(frozen=True)
class FittedTurns:
    turns: Sequence[Turn]
    dropped: int = 0
    shortened: int = 0
    """How many tool results were cut short to fit, or are new and were too long to show whole."""


def declared_room(request: ModelRequest) -> int | None:
    """How many characters of turns fit in the model's `context_size`, if it declares one."""
    tokens = request.model.context_size
    return None if tokens is None else room_in(tokens, request)


def room_in(tokens: int, request: ModelRequest) -> int:
    reply = request.model.max_tokens or tokens // 8
    return (tokens - reply) * CHARACTERS_A_TOKEN - overhead(request)


def fit(turns: Sequence[Turn], room: int | None) -> FittedTurns:
    """Drop the oldest turns: never the task or the newest, and a call only with its results.

    The replies that stay keep their signatures, without which Gemini refuses a tool call.
    """
    newest = list(takewhile(_follows, reversed(turns)))
    if room is None or (excess := size(turns) - room) <= 0:
        return FittedTurns(turns, shortened=sum(map(_is_excerpt, newest)))

    grouped = groups(turns)
    drops: list[bool] = []
    for group in grouped:
        is_task = isinstance(group[0], UserTurn) and group[0].pinned
        is_dropped = excess > 0 and not is_task and group is not grouped[-1]
        if is_dropped:
            opens_a_gap = not (drops and drops[-1])
            excess -= size(group) - opens_a_gap * len(_GAP)
        drops.append(is_dropped)

    kept: list[Turn] = []
    dropped = 0
    for is_dropped, run in groupby(zip(drops, grouped, strict=True), key=lambda pair: pair[0]):
        stretch = [turn for _, group in run for turn in group]
        kept += [UserTurn(_GAP.format(count=len(stretch)))] if is_dropped else stretch
        dropped += len(stretch) * is_dropped

    if excess > 0:
        results = [turn for turn in kept if isinstance(turn, ToolResult)]
        share = (size(results) - excess) // (len(results) or 1) - len(_REST)
        kept = [_shortened(turn, max(share, _SHORTEST_RESULT)) for turn in kept]
    return FittedTurns(kept, dropped, sum(map(_is_excerpt, kept)))


def groups(turns: Sequence[Turn]) -> list[list[Turn]]:
    found: list[list[Turn]] = []
    for turn in turns:
        if found and _follows(turn):
            found[-1].append(turn)
        else:
            found.append([turn])
    return found


def _follows(turn: Turn) -> bool:
    """Whether the turn makes no sense without the one before it."""
    return isinstance(turn, ToolResult) or (isinstance(turn, UserTurn) and turn.is_remark)


def _is_excerpt(turn: Turn) -> bool:
    return isinstance(turn, ToolResult) and turn.is_excerpt


def _shortened(turn: Turn, limit: int) -> Turn:
    if isinstance(turn, ToolResult) and len(turn.text) > limit + len(_REST):
        return replace(turn, text=turn.text[:limit] + _REST, is_excerpt=True)
    return turn
