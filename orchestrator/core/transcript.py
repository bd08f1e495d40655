"""The messages in a log, for every kind of team that holds a conversation."""

from collections.abc import Callable, Sequence
from datetime import datetime
from functools import partial
from typing import Any, NamedTuple, Self

from orchestrator.core.events import Event, Fact, RunStarted
from orchestrator.core.log import Gap, Log
from orchestrator.core.messages import Message


class MessageReceived(Fact):
    type = "message:received"
    message: Message
    sent: bool = False
    """Whether it came from outside, through `send`, and so is nobody's turn."""
    seen: int = 0
    """The last event that its author was shown. Messages that were sent later come after it."""
    calls: tuple[Message, ...] = ()
    """The tool calls of its turn and their results, where the team shares them."""
    own_calls: tuple[Message, ...] = ()
    """The calls where the team doesn't share them. Only their author sees them, cut short."""
    guest: dict[str, Any] | None = None
    """The stored agent that it hands off to, if the team doesn't list that one."""

    def placed(self, event_id: int, time: datetime) -> Self:
        message = self.message.model_copy(update={"id": f"m{event_id}", "time": time})
        calls = tuple(_placed(self.calls, event_id, time))
        return self.model_copy(update={"message": message, "calls": calls})

    def describe(self) -> str:
        return f"{self.message.source}: {self.message.quote}"


class StopRequested(Fact):
    type = "stop:requested"
    reason: str
    at_once: bool = False
    """Whether no step was running, so that there is no turn to let finish."""

    def describe(self) -> str:
        return self.reason


def transcript(log: Log, *, calls: bool = True) -> list[Message]:
    """The messages in order, where one that was sent during a turn comes after that turn.

    With `calls` off, tool calls and their results are left out.
    """
    log = log.narrowed(_with_messages)
    messages = log.gather(messages_in if calls else _said_in)
    for start, middle, end in log.fold(_ORDER_OF_ALL if calls else _ORDER_OF_SAID, _Order()).swaps:
        messages[start:end] = messages[middle:end] + messages[start:middle]
    if not log.gather(_mutable_in):
        return messages
    return [said.model_copy(deep=True) if is_mutable(said) else said for said in messages]


def start_of_latest(log: Log, turns: int) -> int:
    """The id of the event with the first of the latest turns, or 0 if there are not so many."""
    latest = log.narrowed(_turns_in)
    return latest[-turns].id if len(latest) >= turns else 0


def abridged(log: Log, *, before: int) -> Log:
    """The log without the turns of the run's own chat before an event. Handoffs to guests stay."""
    kept, dropped = [], 0
    for event in log:
        fact, is_old = event.data, event.id < before and not event.scope
        if is_old and type(fact) is MessageReceived and not (fact.sent or fact.guest):
            dropped += 1
        elif not (is_old and fact.is_routine):
            kept.append(event)
    return Log(kept, gap=Gap(log.gap.messages + dropped, before)) if dropped else log


def _turns_in(event: Event) -> Sequence[Event]:
    is_turn = type(event.data) is MessageReceived and not (event.data.sent or event.scope)
    return (event,) if is_turn else ()


def _with_messages(event: Event) -> Sequence[Event]:
    return (event,) if type(event.data) in (MessageReceived, RunStarted) else ()


def messages_in(event: Event) -> Sequence[Message]:
    if type(event.data) is RunStarted:
        return _placed(event.data.opening, event.id, event.time)
    return (*event.data.calls, event.data.message) if type(event.data) is MessageReceived else ()


def _said_in(event: Event) -> Sequence[Message]:
    return [message for message in messages_in(event) if not message.is_call]


class _Order(NamedTuple):
    """How the order of a transcript differs from that in which its messages were stored."""

    length: int = 0
    sent: tuple[int, ...] = ()
    """The event of each sent message at the transcript's end, which a turn may yet overtake."""
    swaps: tuple[tuple[int, int, int], ...] = ()
    """Each has the bounds of two neighbouring slices that change places."""


def _order_after(pick: Callable[[Event], Sequence[Message]], order: _Order, event: Event) -> _Order:
    fact = event.data
    if type(fact) is RunStarted:
        return _Order(len(pick(event)))
    if type(fact) is not MessageReceived:
        return order
    middle, end = order.length, order.length + len(pick(event))
    if fact.sent:
        return _Order(end, order.sent + (event.id,) * (end - middle), order.swaps)
    unseen = tuple(at for at in order.sent if at > (fact.seen or event.id))
    swap = ((middle - len(unseen), middle, end),) if unseen else ()
    return _Order(end, unseen, order.swaps + swap)


_ORDER_OF_ALL, _ORDER_OF_SAID = partial(_order_after, messages_in), partial(_order_after, _said_in)


def _mutable_in(event: Event) -> Sequence[Message]:
    return list(filter(is_mutable, messages_in(event)))


def is_mutable(message: Message) -> bool:
    """The log is shared between steps, and what is nested in metadata could be changed."""
    return any(isinstance(value, dict | list) for value in message.metadata.values())


def _placed(messages: Sequence[Message], event_id: int, time: datetime) -> list[Message]:
    return [
        message.model_copy(update={"id": f"m{event_id}.{number}", "time": message.time or time})
        for number, message in enumerate(messages, 1)
    ]


def with_own_calls(messages: list[Message], log: Log, agent: str) -> list[Message]:
    """The messages, with the unshared tool calls that led to each of this agent's."""
    turns = log.gather(_turns_with_own_calls)
    calls = {turn.message.id: turn.own_calls for turn in turns if turn.message.source == agent}
    if not calls:
        return messages
    return [each for said in messages for each in (*calls.get(said.id, ()), said)]


def _turns_with_own_calls(event: Event) -> Sequence[MessageReceived]:
    return (event.data,) if type(event.data) is MessageReceived and event.data.own_calls else ()
