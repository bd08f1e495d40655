"""Asking a person whether to make a failed call again, although an effect has followed it.

That effect may have been the call's fallback, or just another row of a fan-out. Tasks can tell each
other through any variable, even by not setting it, so only a person can know which.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from orchestrator.core import jsontext
from orchestrator.core.requests import Question
from orchestrator.engine.run import step_waits
from orchestrator.engine.run.locked_run import LockedRun
from orchestrator.engine.step import entries
from orchestrator.store import calls, steps
from orchestrator.store.tables import CallRow, StepRow

_NAME = "again"
_MOST_LISTED = 10


@dataclass(frozen=True)
class Followed:
    """A failure that the step's function has raised, and an effect that came after it."""

    failure: CallRow
    effect: CallRow
    is_handled: bool
    """Whether an effect came from the `except` that caught it, which a success would not reach."""


def replies(journal: Sequence[CallRow], step: StepRow) -> dict[str, bool]:
    """The places that a person has decided on in this attempt, each with whether to try again."""
    return {
        place: not row.failed
        for row in journal
        if row.outcome and row.place.endswith(f".{_NAME}{step.attempt}")
        for place in jsontext.decode(row.request)
    }


def ask(run: LockedRun, step: StepRow, followed: Sequence[Followed]) -> None:
    """Put the step aside. Woken by the reply, it raises again, and `forget` then reads that."""
    place = f"{followed[0].failure.place}.{_NAME}{step.attempt}"
    if place not in step_waits.asked_places(run, step):
        request = jsontext.encode([each.failure.place for each in followed])
        calls.start(run.tx, step, place, kind="request", name=_NAME, agent="", request=request)
        step_waits.open_request(run, step, place, _question(followed), None)
    steps.update(run.tx, step, status="asking", due_at=None, worked=0)
    run.row.has_waits = True


def withdraw(run: LockedRun, step: StepRow) -> None:
    """Withdraw this attempt's request, in case the step was woken by something else."""
    step_waits.withdraw(run, step, lambda place: place.endswith(f".{_NAME}{step.attempt}"))


def _question(followed: Sequence[Followed]) -> Question:
    pairs = [
        f"{entries.described(each.failure)} failed, and {entries.described(each.effect)} followed"
        for each in followed[:_MOST_LISTED]
    ]
    pairs += [f"and {len(followed) - len(pairs)} more"] if len(followed) > len(pairs) else []
    prompt = (
        f"Try again? In this step, {'; '.join(pairs)}. If something has taken effect in a failed "
        "call's place, as a fallback does, reject: the failure then stands. Approve if the call is "
        "still wanted."
    )
    # The console shows an approval's first line, and takes the rest for its arguments.
    return Question(kind="approval", prompt=prompt.replace("\n", " "))
