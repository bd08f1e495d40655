"""Child runs: what a call asks for, its limits, and the events in its parent's log."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from orchestrator.core.definitions.team import Team
from orchestrator.core.errors import UsageError
from orchestrator.core.events import Fact, Failure, StepFact
from orchestrator.core.file_refs import FileRef
from orchestrator.core.files import File

CHILD_FAILED = "CHILD_FAILED"
DEFAULT_CONCURRENCY = 10
MAX_ITEMS = 100_000
MAX_CONCURRENCY = 10_000
MAX_DEPTH = 10


@dataclass(frozen=True)
class Item:
    """What one child is given."""

    task: str | None = None
    inputs: Mapping[str, Any] = field(default_factory=dict)
    files: tuple[FileRef, ...] = ()

    def as_asked(self) -> dict[str, Any]:
        """What tells it from another item."""
        return {"task": self.task, "inputs": self.inputs} | (
            {"files": self.files} if self.files else {}
        )


@dataclass(frozen=True, kw_only=True)
class FanOut:
    """A call that runs a team for each of some items."""

    team: Team | str
    items: Sequence[Item]
    """There are none if the run was submitted with them, since they are stored already."""
    options: Mapping[str, Any] = field(default_factory=dict)
    """Further `RunOptions` for every child."""
    concurrency: int = DEFAULT_CONCURRENCY
    allows_failures: bool = False
    gives: Literal["one", "all", "nothing"] = "all"


def items_in(what: str, given: object) -> list[Item]:
    """Read a caller's items, each of which is a dict of inputs, a task's text or a file."""
    if isinstance(given, str | bytes | Mapping | set | frozenset) or not hasattr(given, "__iter__"):
        raise UsageError(f"{what} takes a list of items, not a {type(given).__name__}.")
    items = []
    for index, item in enumerate(given):
        if index == MAX_ITEMS:
            message = f"{what} has over {MAX_ITEMS:,} items, which is the limit. Split them up."
            raise UsageError(message, code="TOO_MANY_ITEMS")
        if isinstance(item, str):
            item = Item(task=item)
        elif isinstance(item, File):
            item = Item(files=(item.ref,))
        elif isinstance(item, Mapping):
            item = Item(inputs=item)
        elif not isinstance(item, Item):
            raise UsageError(
                f"{what}: item {index} is a {type(item).__name__}. Give a dict of inputs, such as "
                '{"name": item}, or a task\'s text.'
            )
        items.append(item)
    return items


def checked_concurrency(concurrency: object) -> int:
    if type(concurrency) is not int or not 1 <= concurrency <= MAX_CONCURRENCY:
        raise UsageError(
            f"a concurrency of {concurrency!r:.80} can't be used. Give 1 to {MAX_CONCURRENCY:,}."
        )
    return concurrency


class ChildrenFact(StepFact):
    place: str
    team: str
    count: int

    @property
    def children(self) -> str:
        return f"{self.count:,} run{'s' * (self.count != 1)} of {self.team}"


class ChildrenStarted(ChildrenFact):
    type = "children:started"

    def describe(self) -> str:
        return f"{self.who} waits for {self.children}"


class ChildrenEnded(ChildrenFact):
    type = "children:ended"
    failed: int = 0
    """How many failed or were cancelled."""

    def describe(self) -> str:
        return self.children + (f", of which {self.failed:,} failed" if self.failed else "")


class ChildrenHalted(Fact):
    """Nothing in the run can go on, since a child waits or is paused."""

    type = "children:halted"
    error: Failure | None = None

    def describe(self) -> str:
        return str(self.error or "a child waits for a person or a signal, or is paused")
