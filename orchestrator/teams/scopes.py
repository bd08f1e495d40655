"""The stored state of a run: each team at work in it, and how long that team has worked."""

from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel, Field

from orchestrator.core import jsontext
from orchestrator.core.errors import StorageError

ROOT = 0
VERSION = 1
"""The version of all flows' stored state. A migration that changes its shape raises this."""


class Scope(BaseModel):
    """The stored state of one team that is at work in a run: the run's own, or a nested one."""

    parent: int = ROOT
    path: tuple[str, ...] = ()
    """The names that lead from the run's team to this one."""
    state: dict[str, Any] = Field(default_factory=dict)
    """The state of its flow, as its `Kind.state` dumps it."""
    failed: bool = False
    requests: int = 0
    stopping: bool = False
    """Whether it was told to stop and has no transcript, so is dropped before its next work."""
    worked: float = 0
    """The seconds that it had worked before `working_since`."""
    working_since: float | None = None
    timer: float | None = None


class Scopes(BaseModel):
    """The stored state of a run's flows, with a scope for each team under its number."""

    open: dict[int, Scope] = Field(default_factory=lambda: {ROOT: Scope()})
    """The teams that have not completed."""
    last: int = ROOT
    seed: str = ""
    paused: bool = False
    held: bool = False
    """Whether the flows are paused for a control, until an executing process takes them up."""

    @classmethod
    def decode(cls, stored: str | None) -> "Scopes":
        data = jsontext.decode(stored or "{}")
        if data.pop("version", VERSION) > VERSION:
            raise StorageError(
                "this run's state was stored by a newer release. Upgrade orchestrator.",
                code="FORMAT_TOO_NEW",
            )
        return cls.model_validate(data)

    def encode(self) -> str:
        return jsontext.encode({"version": VERSION} | self.model_dump(exclude_defaults=True))

    def inside(self, number: int) -> list[int]:
        """Return the numbers of the teams at work directly inside one."""
        return [n for n, scope in self.open.items() if scope.parent == number and n != ROOT]

    def under(self, number: int) -> Iterator[int]:
        """Yield the numbers of all teams nested in one, innermost first."""
        for child in self.inside(number):
            yield from self.under(child)
            yield child

    def tick(self, stopped_at: float, started_at: float) -> None:
        """Stop the clock of each team that has halted, and start that of each that can work."""
        for number, scope in self.open.items():
            asking = any(self.open[n].requests for n in (number, *self.under(number)))
            if not (self.paused or self.held or scope.failed or asking):
                scope.working_since = scope.working_since or started_at
            elif scope.working_since is not None:
                scope.worked += max(stopped_at - scope.working_since, 0)
                scope.working_since = None

    def next_timer(self) -> tuple[float, int] | None:
        """When the first timer fires unless something halts its team, and whose it is."""
        running = (
            (scope.working_since + scope.timer - scope.worked, number)
            for number, scope in self.open.items()
            if scope.timer is not None and scope.working_since is not None
        )
        return min(running, default=None)
