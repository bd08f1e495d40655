"""What a chat client is shown of a run, as it happens. Both protocols translate these updates.

A chat or a swarm shows each message of its own agents, after whatever their models remarked while
calling tools. Any other team shows its output. All of that is stored, so a client that streams and
one that doesn't are shown the same. Tokens only bring a text forward.
"""

import contextlib
from collections.abc import AsyncIterator, Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from starlette.concurrency import run_in_threadpool

from orchestrator.client.backend import Backend
from orchestrator.client.feed import Feed
from orchestrator.console.protocols.drafts import Change, Draft
from orchestrator.core import jsontext
from orchestrator.core.events import (
    Event,
    RunStarted,
    StepFailed,
    TextReset,
    TextStreamed,
    ToolCalled,
)
from orchestrator.core.messages import Message
from orchestrator.core.result import LIVE, Result
from orchestrator.core.state import State, StateChanged
from orchestrator.core.step import PastCall
from orchestrator.core.transcript import MessageReceived
from orchestrator.queries import turns
from orchestrator.queries.results import result_of
from orchestrator.store.tables import RunRow
from orchestrator.store.transaction import Transaction

T = TypeVar("T")


@dataclass(frozen=True)
class Words:
    """More text of a message. Its key is the same whenever the run is read."""

    key: str
    speaker: str
    text: str


@dataclass(frozen=True)
class Ended:
    key: str


@dataclass(frozen=True)
class Withdrawn:
    """The text so far of this message is no part of the answer. It may begin again."""

    key: str


@dataclass(frozen=True)
class Called:
    key: str
    result_key: str
    call: PastCall


@dataclass(frozen=True)
class StateNow:
    state: dict[str, Any]


@dataclass(frozen=True)
class Halted:
    """The last update."""

    result: Result


Update = Words | Ended | Withdrawn | Called | StateNow | Halted


def call_key(run_id: str, step: int, place: str) -> str:
    return f"{run_id}/call-{step}-{place}"


class Progress:
    def __init__(
        self, backend: Backend, run_id: str, after: int = 0, held: Mapping[str, str] | None = None
    ) -> None:
        """The client has seen the events up to `after`, and `held` are the texts that it has."""
        self._backend, self._run_id, self._after, self._held = backend, run_id, after, held or {}
        self._is_shown: dict[int, bool] = {}
        """For each step, whether its model's text is shown as it comes."""
        self._state, self._shows_output = State({}, 0), False
        self._count, self._last_text = 0, ""
        self._draft = Draft(self._held.get(self._key, ""))
        self._speaker, self._reply = "", (0, 0)
        """Whose the draft is, and the step and the place of the reply that it holds."""

    async def updates(self) -> AsyncIterator[Update]:
        """Read the run from its start, so that each text has the same key every time."""
        seen, result = 0, None
        while result is None:
            feed = Feed(self._backend, self._run_id, after=seen, with_text=True)
            async with contextlib.aclosing(feed.follow_async()) as events:
                async for event in events:
                    updates = await self._on(event)
                    for update in updates if seen >= self._after else ():
                        yield update
                    seen = event.id or seen
            result = await self._read(partial(self._result_unless_beyond, seen=seen))
        text = self._draft.text
        if self._shows_output and result.status == "completed" and result.output is not None:
            self._speaker, text = result.team, jsontext.as_text(result.output)
        for update in (*self._settle(text), Halted(result)):
            yield update

    async def _on(self, event: Event) -> list[Update]:
        match fact := event.data:
            case TextStreamed(step=step):
                if step not in self._is_shown:
                    look = partial(turns.is_said_as_written, self._backend.engine, step=step)
                    self._is_shown[step] = await self._read(look)
                return self._on_text(fact) if self._is_shown[step] else []
            case MessageReceived(sent=False, message=message) if event.scope == 0:
                return self._on_message(message)
            case ToolCalled(step=step, place=place):
                call = await self._read(partial(turns.tool_call, step=step, place=place))
                keys = call_key(self._run_id, step, place), f"{self._run_id}/m{event.id}"
                ended = self._end_remark() if step == self._reply[0] else []
                return [*ended, Called(*keys, call)] if call else ended
            case StepFailed(step=step) if step == self._reply[0]:
                return self._settle(self._draft.text)
            case RunStarted(state=state):
                self._state = State(state, 0)
            case StateChanged() if event.scope == 0:
                self._state = self._state.after(fact.as_edits())
                return [StateNow(self._state.data)]
        return []

    def _on_text(self, part: TextStreamed) -> list[Update]:
        if not part.place.isdigit():  # it is a tool's own ask
            return []
        reply = part.step, int(part.place)
        is_another = reply != self._reply
        if reply < self._reply or (is_another and not part.delta):  # a second feed repeats some
            return []
        ended = self._end_remark() if is_another else []
        if is_another or isinstance(part, TextReset):
            self._draft.restart()
        self._speaker, self._reply = part.agent, reply
        return [*ended, *self._sent(self._draft.add(part.delta))]

    def _on_message(self, message: Message) -> list[Update]:
        if message.role not in ("assistant", "tool") or message.is_call:
            return []
        # What was said with a handoff is also its message. It may have ended at a tool's call.
        is_known = (
            message.handoff and not self._draft.has_words and message.content == self._last_text
        )
        if is_known or message.only_hands_off:
            updates = self._settle(self._draft.text)
        else:
            is_image, self._speaker = message.content_type == "image", message.source
            updates = self._settle(f"![]({message.content})" if is_image else message.content)
        self._last_text = ""
        return updates

    def _result_unless_beyond(self, tx: Transaction, row: RunRow, seen: int) -> Result | None:
        """None if the run has gone on since the feed found it halted."""
        if row.status in LIVE or row.last_event > seen:
            return None
        self._shows_output = not self._backend.engine.team(tx, row.definition).has_transcript
        return result_of(self._backend.engine, tx, row)

    def _end_remark(self) -> list[Update]:
        return self._settle(self._draft.text) if self._draft.has_words else []

    def _settle(self, text: str) -> list[Update]:
        updates = self._sent(self._draft.settle(text))
        if self._draft.has_words:
            updates.append(Ended(self._key))
            self._count, self._last_text = self._count + 1, text
            self._draft = Draft(self._held.get(self._key, ""))
        return updates

    def _sent(self, change: Change) -> list[Update]:
        withdrawn: list[Update] = [Withdrawn(self._key)] if change.withdraws else []
        return (
            [*withdrawn, Words(self._key, self._speaker, change.text)] if change.text else withdrawn
        )

    @property
    def _key(self) -> str:
        return f"{self._run_id}/text-{self._count + 1}"

    async def _read(self, look: Callable[[Transaction, RunRow], T]) -> T:
        return await run_in_threadpool(self._backend.read, self._run_id, look)
