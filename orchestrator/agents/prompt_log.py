"""Recording what one agent loop sends its model, in the form of `core/sent_prompts.py`."""

from collections.abc import Sequence
from typing import Any

from orchestrator.agents import prompts
from orchestrator.agents.history import Shared
from orchestrator.core import jsontext, sent_prompts
from orchestrator.core.exchange import ModelRequest, Turn
from orchestrator.core.messages import Message
from orchestrator.core.secrets import redacted
from orchestrator.core.sent_prompts import Line
from orchestrator.core.step import Step

_QUOTATIONS_TRIED = 50


class PromptLog:
    def __init__(
        self, step: Step, agent: str, messages: Sequence[Message] = (), shared: Shared | None = None
    ) -> None:
        self._step, self._agent, self._messages = step, agent, messages
        self._shared = shared or Shared()
        self._last: tuple[Sequence[Turn], str] | None = None

    def record(self, request: ModelRequest) -> dict[str, Any]:
        """The `request` to store for a call."""
        lines, head = list(map(Line.of, request.turns)), _head_of(request)
        stored: dict[str, Any] = {"id": sent_prompts.id_of(lines), "head": _digest(head)}
        if not self._step.has_stored(stored["head"]):
            stored["new_head"] = head
        sources = self._sources(stored)
        quotable = self._step.log.gather(sent_prompts.quotable_in)
        quotations = dict([*quotable[:_QUOTATIONS_TRIED], *quotable[-_QUOTATIONS_TRIED:]])
        parts = sent_prompts.packed(lines, sources, self._step.place_of_outcome, quotations)
        text = jsontext.encode(parts)
        if (safe := redacted(text)) != text:
            return stored | {"lines": jsontext.decode(safe), "masked": True}
        return stored | {"lines": parts}

    def note_stored(self, turns: Sequence[Turn], stored: Any) -> None:
        """Take note of a call that has finished, in this claim or an earlier one."""
        if isinstance(stored, dict):
            self._step.note_stored(stored["head"])
            self._last = turns, stored["id"]

    def _sources(self, stored: dict[str, Any]) -> dict[str, Sequence[Line]]:
        """The lines that are stored already. It adds to `stored` where they are."""
        before = list(map(Line.of, self._last[0])) if self._last else []
        # After a deploy, a replay may have built another prompt than that call was sent.
        if self._last and sent_prompts.id_of(before) == self._last[1]:
            stored["on"] = self._last[1]
            return {"on": before}
        if (span := self._shared.stored) is None:
            return {}
        stored["said"] = span.entry
        return {"said": lines_of(self._agent, self._messages[span.start : span.stop])}


def lines_of(agent: str, messages: Sequence[Message]) -> list[Line]:
    return [Line.of(prompts.turn(agent, message)) for message in messages]


def _head_of(request: ModelRequest) -> dict[str, Any]:
    model = request.model
    own = {"temperature": model.temperature, "max_tokens": model.max_tokens}
    settings = {name: value for name, value in own.items() if value is not None}
    return {
        "instructions": redacted(request.instructions),
        "tools": [vars(tool) for tool in request.tools],
        "settings": settings | dict(model.settings or {}),
    }


def _digest(head: dict[str, Any]) -> str:
    return sent_prompts.digest_of([jsontext.encode(head)])
