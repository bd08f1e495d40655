"""Recording what one agent loop sends its model, in the form of `core/sent_prompts.py`."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from orchestrator.agents import prompts
from orchestrator.agents.history import Shared
from orchestrator.core import jsontext, sent_prompts
from orchestrator.core.exchange import ModelRequest, Turn
from orchestrator.core.messages import Message
from orchestrator.core.secrets import redacted
from orchestrator.core.sent_prompts import Line
from orchestrator.core.step import Step

_QUOTATIONS_TRIED = 50


class _Prompt(NamedTuple):
    turns: tuple[Turn, ...]
    lines: list[Line]
    id: str


class _Head(NamedTuple):
    """A request's instructions, tools and settings: as they were given, and as they are stored."""

    given: tuple[object, ...]
    data: dict[str, Any]
    digest: str


class PromptLog:
    def __init__(
        self, step: Step, agent: str, messages: Sequence[Message] = (), shared: Shared | None = None
    ) -> None:
        self._step, self._agent, self._messages = step, agent, messages
        self._shared = shared or Shared()
        self._last: tuple[Sequence[Turn], str] | None = None
        self._prompt = _Prompt((), [], sent_prompts.id_of([]))
        self._head: _Head | None = None

    def record(self, request: ModelRequest) -> dict[str, Any]:
        """The `request` to store for a call."""
        where, sources = self._sources()
        prompt, head = self._prompt_of(request.turns), self._head_of(request)
        stored: dict[str, Any] = {"id": prompt.id, "head": head.digest}
        if not self._step.has_stored(head.digest):
            stored["new_head"] = head.data
        stored |= where
        quotable = self._step.log.gather(sent_prompts.quotable_in)
        quotations = dict([*quotable[:_QUOTATIONS_TRIED], *quotable[-_QUOTATIONS_TRIED:]])
        parts = sent_prompts.packed(prompt.lines, sources, self._step.place_of_outcome, quotations)
        has_text = any(isinstance(part, dict) for part in parts)
        if has_text and (safe := redacted(text := jsontext.encode(parts))) != text:
            return stored | {"lines": jsontext.decode(safe), "masked": True}
        return stored | {"lines": parts}

    def note_stored(self, turns: Sequence[Turn], stored: Any) -> None:
        """Take note of a call that has finished, in this claim or an earlier one."""
        if isinstance(stored, dict):
            self._step.note_stored(stored["head"])
            self._last = turns, stored["id"]

    def _sources(self) -> tuple[dict[str, Any], dict[str, Sequence[Line]]]:
        """Where lines are stored already, and those lines."""
        # After a deploy, a replay may have built another prompt than that call was sent.
        if self._last and (before := self._prompt_of(self._last[0])).id == self._last[1]:
            return {"on": before.id}, {"on": before.lines}
        if (span := self._shared.stored) is None:
            return {}, {}
        said = lines_of(self._agent, self._messages[span.start : span.stop])
        return {"said": span.entry}, {"said": said}

    def _prompt_of(self, turns: Sequence[Turn]) -> _Prompt:
        """A loop's prompt mostly adds to the one before, whose lines are then not made again."""
        turns, known = tuple(turns), self._prompt
        if turns != known.turns:
            lines = known.lines if turns[: len(known.turns)] == known.turns else []
            lines = [*lines, *map(Line.of, turns[len(lines) :])]
            self._prompt = _Prompt(turns, lines, sent_prompts.id_of(lines))
        return self._prompt

    def _head_of(self, request: ModelRequest) -> _Head:
        given = (request.model, request.instructions, request.tools)
        if self._head is None or self._head.given != given:
            data = _head_data(request)
            self._head = _Head(given, data, sent_prompts.digest_of([jsontext.encode(data)]))
        return self._head


def lines_of(agent: str, messages: Sequence[Message]) -> list[Line]:
    return [Line.of(prompts.turn(agent, message)) for message in messages]


def _head_data(request: ModelRequest) -> dict[str, Any]:
    model = request.model
    own = {"temperature": model.temperature, "max_tokens": model.max_tokens}
    settings = {name: value for name, value in own.items() if value is not None}
    return {
        "instructions": redacted(request.instructions),
        "tools": [vars(tool) for tool in request.tools],
        "settings": settings | dict(model.settings or {}),
    }
