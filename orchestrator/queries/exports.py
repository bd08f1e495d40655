"""A run as Markdown."""

import re
from collections.abc import Sequence

from orchestrator.core.files import with_labels
from orchestrator.core.jsontext import as_text
from orchestrator.core.messages import Message
from orchestrator.core.result import Result
from orchestrator.core.text import safe


def run_as_markdown(result: Result) -> str:
    """Return a run's transcript, its tasks' outputs, those of nested teams, and how it ended."""
    said = [*result.messages]
    for name, task in result.tasks.items():
        text = str(task.error or task.status) if task.output is None else as_text(task.output)
        said.append(Message(f"{name} ({task.agent or 'nobody'})", text))
    for team in result.nested:
        said += [
            m.model_copy(update={"source": f"{team.name} / {m.source}"}) for m in team.messages
        ]
    if result.output_is_typed and result.output is not None:  # no message or task holds it
        said.append(Message("output", as_text(result.output)))
    said.append(Message(result.status, str(result.error or result.summary)))
    return as_markdown(f"{result.team}: {result.run_id}", said)


def as_markdown(title: str, messages: Sequence[Message]) -> str:
    parts = [f"## {_escaped(message.source)}\n\n{_quoted(message)}" for message in messages]
    return safe("\n\n".join([f"# {_escaped(title)}", *parts])) + "\n"


def _escaped(name: str) -> str:
    return re.sub(r"([\\`*\[\]<>!#])", r"\\\1", " ".join(name.split()))


def _quoted(message: Message) -> str:
    """Quote a message. Its Markdown is kept, but can't pose as a speaker or add HTML or images."""
    text = with_labels(message.words.rstrip(), message.files)
    if message.content_type != "text" or "<" in text or "![" in text:
        fence = "`" * max(3, *(len(run) + 1 for run in re.findall("`*", text)))
        text = f"{fence}\n{text}\n{fence}"
    return "> " + text.replace("\n", "\n> ")
