"""What an agent is shown of a conversation: its latest messages, after a summary of the rest."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from orchestrator.core import conversations
from orchestrator.core.conversations import History, HistorySummarised
from orchestrator.core.definitions.agent import Agent
from orchestrator.core.events import Event, start_of
from orchestrator.core.log import Log
from orchestrator.core.messages import USER, Message, gap_notice
from orchestrator.core.step import Step
from orchestrator.core.transcript import is_mutable

SUMMARY_HEADING = "(A summary of the earlier messages, which are left out here:)"


class Span(NamedTuple):
    """A slice of an agent's messages that holds what is stored from this entry on."""

    entry: int
    start: int
    stop: int


@dataclass(frozen=True)
class Shared:
    """Which of an agent's first messages are the conversation's, whose summary all share."""

    numbers: Sequence[int | None] = ()
    """The entry of each, or None for one that stays whatever is summarised."""
    summary: HistorySummarised | None = None
    stored: Span | None = None


@dataclass(frozen=True)
class Shown:
    messages: Sequence[Message]
    shared: Shared

    def with_summary(self) -> list[Message]:
        summary = self.shared.summary
        first = [Message(USER, f"{SUMMARY_HEADING}\n{summary.summary}")] if summary else []
        return [*first, *self.messages]


def shown(
    step: Step,
    agent: Agent,
    own: Sequence[Message] = (),
    *,
    last: int | None = None,
    task: Message | None = None,
    missing: int = 0,
) -> Shown:
    """The earlier runs' messages and then this run's `own`, or only the `last` of all those.

    `own` may lack a number of `missing` messages, from before the `last`.
    A policy gets no summary, and no notes of ours, since it may count them.
    """
    copied, is_model = start_of(step.log).history, not agent.has_plain_policy
    hidden = 0
    if last is not None:
        present = sum(not said.is_call for said in (*copied, *own))
        hidden = len(step.history) + present + missing - last
    summary = _newest_summary(step) if is_model else None
    if summary and (summary.covers or 0) <= hidden:
        summary = None
    first = (summary.covers or 0) if summary else max(hidden, 0)
    messages = entries_from(
        first - missing, step.history, step.log, own, agent.name, for_a_model=is_model
    )
    if not is_model:
        return Shown(for_users(messages) if step.history or copied else messages, Shared())

    lead: list[Message] = []
    if summary:
        has_lost_task = last is None and task and all(said.id != task.id for said in messages)
        lead = [*summary.kept, *([task] if task and has_lost_task else [])]
    elif first:
        lead = [Message(USER, gap_notice(first))]
    numbers = itertools.accumulate((not said.is_call for said in messages[:-1]), initial=first)
    of_lead = [None if summary else first - 1] * len(lead)
    span = Span(first, len(lead), len(lead) + len(messages))
    shared = Shared([*of_lead, *itertools.islice(numbers, len(messages))], summary, span)
    return Shown([*lead, *messages], shared)


def entries_from(
    first: int,
    earlier: History,
    log: Log,
    own: Sequence[Message],
    agent: str,
    *,
    for_a_model: bool = True,
) -> list[Message]:
    """The messages from an entry on: those of earlier runs, and then the run's own."""
    found = itertools.chain.from_iterable(earlier.since(first))
    stored = map(_fit_for_a_model, found) if for_a_model else found
    later = [*start_of(log).history, *own]
    return [
        *(said for said in stored if said.source == agent or not conversations.is_private(said)),
        *later[_index_of(first - len(earlier), later) :],
    ]


def whole(step: Step) -> list[Message]:
    """All the messages that came before the run, for a user's function."""
    stored = itertools.chain.from_iterable(step.history.since(0))
    return for_users([*stored, *start_of(step.log).history])


def for_users(messages: Sequence[Message]) -> list[Message]:
    """Without what is only for models. The cache shares messages, so mutable ones are copied."""
    return [
        said.model_copy(deep=True) if said.metadata and is_mutable(said) else said
        for said in messages
        if conversations.is_public(said)
    ]


def _fit_for_a_model(said: Message) -> Message:
    """An earlier run's file that was only for its functions must not fail every later run."""
    odd = [ref for ref in said.files if not (ref.is_common or ref.is_office)]
    return said.without(odd, conversations.NOT_SHOWN) if odd else said


def _index_of(entry: int, messages: Sequence[Message]) -> int:
    if entry <= 0:
        return 0
    ends = (at + 1 for at, said in enumerate(messages) if not said.is_call)
    return next(itertools.islice(ends, entry - 1, None), len(messages))


def _newest_summary(step: Step) -> HistorySummarised | None:
    """The step's own summaries are left to its journal, which replays them in their places."""
    made = (fact for fact in reversed(step.log.gather(_summaries)) if fact.step != step.number)
    return next(made, None) or step.history.summary()


def _summaries(event: Event) -> Sequence[HistorySummarised]:
    fact = event.data
    return (fact,) if type(fact) is HistorySummarised and fact.covers else ()
