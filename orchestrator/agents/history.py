"""What an agent is shown of a conversation: its latest messages, after a summary of the rest."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

from orchestrator.core import conversations
from orchestrator.core.conversations import HistorySummarised
from orchestrator.core.definitions.agent import Agent
from orchestrator.core.events import Event, start_of
from orchestrator.core.messages import USER, Message, gap_notice
from orchestrator.core.step import Step
from orchestrator.core.transcript import is_mutable

SUMMARY_HEADING = "(A summary of the earlier messages, which are left out here:)"


@dataclass(frozen=True)
class Shared:
    """Which of an agent's first messages are the conversation's, whose summary all share."""

    numbers: Sequence[int | None] = ()
    """The entry of each, or None for one that stays whatever is summarised."""
    summary: HistorySummarised | None = None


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
) -> Shown:
    """The earlier runs' messages and then this run's `own`, or only the `last` of all those.

    A policy gets no summary, and no notes of ours, since it may count them.
    """
    own, earlier = [*start_of(step.log).history, *own], len(step.history)
    is_model = agent.policy is None or agent.has_own_loop
    hidden = 0 if last is None else earlier + sum(not m.is_call for m in own) - last
    summary = _newest_summary(step) if is_model else None
    if summary and (summary.covers or 0) <= hidden:
        summary = None
    first = (summary.covers or 0) if summary else max(hidden, 0)
    own = own[_index_of(first - earlier, own) :]
    messages = [*itertools.chain.from_iterable(step.history.since(first)), *own]
    if not is_model:
        return Shown(
            for_users(messages) if earlier or start_of(step.log).history else own, Shared()
        )

    messages = [m for m in messages if m.source == agent.name or not conversations.is_private(m)]
    numbers = list(itertools.accumulate((not m.is_call for m in messages), initial=first))[:-1]
    if summary:
        has_lost_task = last is None and task and all(m.id != task.id for m in own)
        kept = [*summary.kept, *([task] if task and has_lost_task else [])]
        return Shown([*kept, *messages], Shared([*[None] * len(kept), *numbers], summary))
    if first:
        return Shown([Message(USER, gap_notice(first)), *messages], Shared([first - 1, *numbers]))
    return Shown(messages, Shared(numbers))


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
