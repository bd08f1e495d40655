"""The two questions that a crew asks a person about a draft.

Stored requests are told apart by these words, so they must not change. No text of a task or of a
model can pass one off as the other, since each prompt opens with words of its own.
"""

from orchestrator.core.events import Fact
from orchestrator.core.kind import InputPurpose
from orchestrator.core.requests import Question
from orchestrator.teams.crew.events import TaskDrafted


def review(task: str) -> Question:
    prompt = f"Review the result of {task!r}: approve, reject, or answer with feedback."
    return Question(prompt=prompt, task=task)


def confirmation(task: str) -> Question:
    prompt = f"Approve the result of {task!r}, or answer with feedback to send it back."
    return Question(prompt=prompt, task=task)


def purpose_of(asked: Question, about: Fact | None) -> InputPurpose:
    if not isinstance(about, TaskDrafted):
        return "question"
    # The review's criteria may follow its prompt.
    is_review = asked.task is not None and asked.prompt.startswith(review(asked.task).prompt)
    return "review" if is_review else "confirmation"
