"""The replies of a run's models, for those who follow it."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from orchestrator.core import jsontext
from orchestrator.engine.run.locked_run import work_of
from orchestrator.engine.run.news import ReplyKey, is_reply_at
from orchestrator.store import replies
from orchestrator.store.tables import CallRow, RunRow, StepRow
from orchestrator.store.transaction import Transaction


class Bookmark(NamedTuple):
    """How far a follower has read the journal: all earlier steps, and this one up to a turn."""

    step: int = 0
    turn: int = 0


@dataclass(frozen=True)
class StoredReply:
    step: StepRow
    place: str
    agent: str
    task: str | None
    epoch: int | None
    """The claim that is writing it, if one is."""
    finished_after: int | None = None
    """With neither this nor an `epoch`, it has failed or been cut off, and may be made again."""
    text: str = ""
    may_be_replaced: bool = False
    """Whether it leads to no tool, so that a later call of its loop means that it was refused."""

    @property
    def key(self) -> ReplyKey:
        return self.step.number, self.place

    @property
    def position(self) -> float:
        """The last event that a stream gives before it."""
        return math.inf if self.epoch else self.finished_after or 0

    @property
    def loop(self) -> ReplyKey:
        """The place of the agent loop that made the call."""
        return self.step.number, self.place.rpartition(".")[0]


def replies_between(
    tx: Transaction, run: RunRow, mark: Bookmark, after: int, upto: int
) -> tuple[list[StoredReply], Bookmark]:
    """The replies that broke off, then those answered between two events, then the live ones."""
    steps = replies.steps_between(tx, run.id, mark.step, after, upto)
    shown = {step.number: step for step in steps if work_of(step).shows_replies}
    rows = replies.model_calls(tx, run.id, *mark, after, upto) if shown else []
    rows = [row for row in rows if row.step in shown and is_reply_at(row.place)]
    found: dict[ReplyKey, CallRow] = {}
    for row in sorted(rows, key=lambda row: row.epoch):
        found[row.step, row.place] = row  # an unanswered call has a row for each start

    if upto == run.last_event:
        unfinished = (number for number, step in shown.items() if step.ended_at is None)
        first = min(unfinished, default=run.last_step + 1)
        turns = [row.turn or 0 for row in rows if row.step == first and not row.failed]
        mark = Bookmark(first, max([mark.turn * (first == mark.step), *turns]))
    in_turn = sorted(found.values(), key=lambda row: (row.step, row.turn or 0))
    told = (_reply(row, shown[row.step]) for row in in_turn)
    return sorted(told, key=lambda reply: reply.position), mark


def _reply(row: CallRow, step: StepRow) -> StoredReply:
    where = step, row.place, row.agent, work_of(step).task
    if row.outcome is None or row.failed:
        is_live = step.status == "running" and step.epoch == row.epoch and not row.finished_at
        return StoredReply(*where, row.epoch if is_live else None)
    value = jsontext.decode(row.outcome)["value"]
    reply = value if isinstance(value, dict) else {}  # an embedding is a list
    is_last = reply.get("finish") == "length" or not reply.get("tool_calls")
    return StoredReply(*where, None, row.finished_after, reply.get("text", ""), is_last)
