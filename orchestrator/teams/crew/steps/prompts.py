"""The words that a crew's members are given."""

from collections.abc import Sequence
from typing import Any

from orchestrator.core.jsontext import as_text
from orchestrator.teams.crew.steps.room import FittedTexts
from orchestrator.teams.crew.task import Task

ONLY_JSON = "Answer with only JSON."
_MOST_NAMED = 1000


def sections(*parts: Any) -> str:
    """Join the parts that have something to say."""
    return "\n\n".join(part.strip("\n") for part in parts if part)


def request(text: str | None) -> str:
    return f"The crew's request: {text}" if text else ""


def plan(text: str | None) -> str:
    return f"The crew's plan:\n{text}" if text else ""


def task_text(task: Task, heading: str = "Your task") -> str:
    title = task.title and f"{task.title}\n"
    return sections(
        f"{heading}: {title}{task.description}",
        task.context is not None and f"Context: {as_text(task.context)}",
        task.expected_output and f"Expected output: {task.expected_output}",
    )


def outputs(fitted: FittedTexts) -> str:
    return sections(
        left_out("the results of these tasks", fitted.omitted),
        *(f"Result of the task {name}:\n{text}" for name, [text] in fitted.texts.items()),
    )


def memories(fitted: FittedTexts) -> str:
    return sections(
        left_out("these memories of earlier runs", fitted.omitted),
        *(f"From an earlier run:\n{text}" for [text] in fitted.texts.values()),
    )


def past_calls(fitted: FittedTexts) -> str:
    lines = [f"- {call} gave: {result}" for call, result in fitted.texts.values()]
    return sections(
        left_out("these calls, which have been made for this task", fitted.omitted),
        lines and "\n".join(["These tool calls have been made for this task already:", *lines]),
    )


def left_out(what: str, names: Sequence[str]) -> str:
    unnamed = len(names) - _MOST_NAMED
    others = f", and {unnamed:,} before those, from {names[0]} on" if unnamed > 0 else ""
    listed = ", ".join(names[-_MOST_NAMED:])
    return f"(Left out for lack of room are {what}: {listed}{others}.)" if names else ""
