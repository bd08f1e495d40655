"""The text that one reader has been shown, and the deltas and resets that keep it right.

The journal says which replies are being written, by which claim, and how each one ended. Live text
only fills the time until then. So whatever of it is lost, the reader ends with the stored text.
"""

from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime

from orchestrator.core.events import Event, TextReset, TextStreamed
from orchestrator.engine.run.news import LiveText, ReplyKey
from orchestrator.queries.replies import Bookmark, StoredReply


class ReplyTexts:
    def __init__(self, rejoined_after: int) -> None:
        self.mark = Bookmark()
        self.unfinished: dict[ReplyKey, tuple[StoredReply, str]] = {}
        """The replies that are being written, each with its text as it has been shown."""
        self._finished: set[ReplyKey] = set()
        self._replaceable: dict[ReplyKey, StoredReply] = {}
        """For each agent loop, the reply that its next call would take back."""
        self._rejoined_after = rejoined_after
        self._cleared: set[ReplyKey] = set()

    def merged(
        self, events: Sequence[Event], replies: Sequence[StoredReply], mark: Bookmark
    ) -> Iterator[Event]:
        """Stored events, with the text of each finished reply before the event that followed it."""
        replies = [reply for reply in replies if reply.key not in self._finished]
        newest, at = {reply.loop: reply for reply in replies if reply.position}, 0
        # What is taken back comes first, or a reader that drops after an event might miss it.
        for loop in newest.keys() & self._replaceable.keys():
            yield _event(TextReset, self._replaceable.pop(loop), "")
        for reply in replies:
            while at < len(events) and events[at].id <= reply.position:
                yield events[at]
                at += 1
            is_replaced = reply.may_be_replaced and newest[reply.loop] is not reply
            yield from self._settled(reply, "" if is_replaced else reply.text)
        yield from events[at:]
        if mark.step != self.mark.step:
            self._finished = {key for key in self._finished if key[0] >= mark.step}
            self._replaceable = {k: v for k, v in self._replaceable.items() if k[0] >= mark.step}
        self.mark = mark

    def caught_up(self) -> None:
        """Note that all that was stored has been read, so later replies began after the rejoin."""
        self._rejoined_after = 0

    def is_current(self, live: LiveText) -> bool:
        """Whether the journal, as last read, has this claim writing this reply."""
        reply, _ = self.unfinished.get(live.key, (None, ""))
        return reply is not None and reply.epoch == live.epoch

    def advanced(self, texts: Iterable[LiveText]) -> Iterator[Event]:
        for live in filter(self.is_current, texts):
            reply, shown = self.unfinished[live.key]
            self.unfinished[live.key] = reply, live.text
            yield from _change(reply, shown, live.text)

    def _settled(self, reply: StoredReply, text: str) -> Iterator[Event]:
        if reply.step.made_at <= self._rejoined_after and reply.key not in self._cleared:
            self._cleared.add(reply.key)
            yield _event(TextReset, reply, "")  # it may have had the start before it dropped
        known, shown = self.unfinished.pop(reply.key, (reply, ""))
        if reply.epoch is not None:
            text = shown if known.epoch == reply.epoch else ""
            self.unfinished[reply.key] = reply, text
        elif reply.finished_after is not None:
            self._finished.add(reply.key)
            if reply.may_be_replaced and text:
                self._replaceable[reply.loop] = reply
        yield from _change(reply, shown, text)


def _change(reply: StoredReply, shown: str, text: str) -> Iterator[Event]:
    if not text.startswith(shown):
        shown = ""
        yield _event(TextReset, reply, "")
    if len(text) > len(shown):
        yield _event(TextStreamed, reply, text[len(shown) :])


def _event(kind: type[TextStreamed], reply: StoredReply, delta: str) -> Event:
    step = reply.step
    fact = kind(
        step=step.number, place=reply.place, agent=reply.agent, task=reply.task, delta=delta
    )
    return Event.of(fact, 0, datetime.now(UTC), step.scope)
