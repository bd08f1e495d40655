"""What a model was sent, and the form in which the journal stores that with each text only once.

A model call's stored `request` has these keys:

    id      the digest of its lines, by which a reader checks what it has rebuilt
    head    the digest of its instructions, tools and settings; the first call to use them has
            them too, under `new_head`
    on      the id of an earlier call of the same loop
    said    the entry of the conversation from which its messages are counted
    masked  is there if a key was taken out of its lines, which then don't fit the id
    lines   its lines, each of which is one of:
              ["on", start, stop]       lines of that earlier call
              ["said", start, stop]     messages
              "3.1"                     the outcome of the call at this place in its step
              {"role": …, "text": […]}  a line of its own. A part of `text` that isn't a string is
                                        a quotation: an event's id, and the name of an input
"""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple

from orchestrator.core import jsontext
from orchestrator.core.events import Event, RunStarted
from orchestrator.core.exchange import LONGEST_RESULT_SHOWN, ModelReply, ToolResult, Turn
from orchestrator.core.text import excerpt

_DIGEST_BYTES = 5
_SHORTEST_QUOTATION = 120

Quotations = Mapping[tuple[int, str], str]


class Line(NamedTuple):
    """One turn of a prompt, without what only its provider needs."""

    role: str
    text: str
    tool: str = ""
    """For a result: whose it is."""
    calls: tuple[tuple[str, str], ...] = ()
    """For a reply: each tool's name and arguments."""
    files: tuple[str, ...] = ()
    """Each in words."""

    @classmethod
    def of(cls, turn: Turn) -> "Line":
        if isinstance(turn, ModelReply):
            calls = tuple((call.name, call.arguments) for call in turn.tool_calls)
            return cls("assistant", turn.text, calls=calls)
        files = tuple(f"{file.name} ({file.media_type}, {file.digest[:12]})" for file in turn.files)
        if isinstance(turn, ToolResult):
            return cls("tool", turn.text, turn.call.name, files=files)
        return cls(
            "user", turn.text, files=(*files, *filter(None, [excerpt(turn.image or "", 200)]))
        )

    @classmethod
    def of_outcome(cls, kind: str, name: str, record: Mapping[str, Any]) -> "Line":
        """How a later prompt of the same loop would have this outcome."""
        if kind == "tool":
            error = record.get("error")
            text = f"Error: {error['message']}" if error else jsontext.as_text(record["value"])
            return cls("tool", excerpt(text, LONGEST_RESULT_SHOWN), name)
        value = record.get("value")
        reply = value if isinstance(value, dict) else {}
        calls = tuple((call["name"], call["arguments"]) for call in reply.get("tool_calls", ()))
        return cls("assistant", reply.get("text", ""), calls=calls)

    @classmethod
    def of_message(cls, message: Mapping[str, Any]) -> "Line":
        calls = tuple((call["name"], call["arguments"]) for call in message.get("tool_calls", ()))
        files = tuple(message.get("files", ()))
        return cls(message["role"], message["content"], message.get("tool", ""), calls, files)

    def as_message(self) -> dict[str, Any]:
        calls = [{"name": name, "arguments": arguments} for name, arguments in self.calls]
        more = {"tool": self.tool, "tool_calls": calls, "files": list(self.files)}
        return {"role": self.role, "content": self.text} | {k: v for k, v in more.items() if v}


def digest_of(texts: Iterable[str]) -> str:
    data = "\0".join(texts).encode(errors="surrogatepass")
    return hashlib.blake2b(data, digest_size=_DIGEST_BYTES).hexdigest()


def id_of(lines: Sequence[Line]) -> str:
    return digest_of(
        text
        for line in lines
        for text in (line.role, line.text, line.tool, *chain(*line.calls), *line.files)
    )


def quotable_in(event: Event) -> list[tuple[tuple[int, str], str]]:
    """The event's texts that prompts are likely to hold whole."""
    fact = event.data
    if isinstance(fact, RunStarted):
        texts = {"": fact.task, **fact.inputs}
    else:
        texts = {"": fact.text()} if fact.is_quoted else {}
    return [
        ((event.id, name), text)
        for name, text in texts.items()
        if isinstance(text, str) and len(text) >= _SHORTEST_QUOTATION
    ]


def packed(
    lines: Sequence[Line],
    sources: Mapping[str, Sequence[Line]],
    place_of: Callable[[Line], str | None],
    quotations: Quotations,
) -> list[Any]:
    starts = {
        line: (name, at)
        for name, source in sources.items()
        for at, line in reversed(list(enumerate(source)))
    }
    parts: list[Any] = []
    for line in lines:
        last = parts[-1] if parts and isinstance(parts[-1], list) else None
        if last and line in sources[last[0]][last[2] : last[2] + 1]:
            last[2] += 1
        elif start := starts.get(line):
            parts.append([*start, start[1] + 1])
        else:
            parts.append(place_of(line) or _written_out(line, quotations))
    return parts


def _written_out(line: Line, quotations: Quotations) -> dict[str, Any]:
    pieces: list[Any] = [line.text]
    for key, quoted in quotations.items():
        pieces = [part for piece in pieces for part in _split(piece, quoted, list(key))]
    message = line.as_message()
    del message["content"]
    return message | {"text": list(filter(None, pieces))}


def _split(piece: Any, quoted: str, reference: list[Any]) -> Iterator[Any]:
    if not isinstance(piece, str):
        yield piece
        return
    first, *rest = piece.split(quoted)
    yield first
    for part in rest:
        yield from (reference, part)


def unpacked(
    parts: Sequence[Any],
    source: Callable[[str], Sequence[Line]],
    line_at: Callable[[str], Line],
    quotations: Quotations,
) -> list[Line]:
    """Raises KeyError if something that the parts point to is gone."""
    lines: list[Line] = []
    for part in parts:
        if isinstance(part, list):
            lines += source(part[0])[part[1] : part[2]]
        elif isinstance(part, str):
            lines.append(line_at(part))
        else:
            pieces = (p if isinstance(p, str) else quotations[p[0], p[1]] for p in part["text"])
            lines.append(Line.of_message(part | {"content": "".join(pieces)}))
    return lines
