"""The few things that `core` needs from the layers above it, which it may not import.

The top package assigns each of them when `orchestrator` is imported, so before any can be used.
Each imports its own layer on the first call. This module must stay free of costly imports.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    from orchestrator.core.events import Event
    from orchestrator.core.result import Result


class TeamRunner(Protocol):
    """The part of `Client` that `team.run()` and `team.stream()` use."""

    def run(self, team: Any, task: str | None = None) -> Result: ...

    async def run_async(self, team: Any, task: str | None = None) -> Result: ...

    def stream(self, team: Any, task: str | None = None) -> Iterator[Event]: ...


new_client: Callable[[], TeamRunner]
"""Makes a client with the default settings."""

team_classes: Callable[[], Mapping[str, type[Any]]]
"""Gives the class of each kind of team by the kind's name, from the registry in `teams.kinds`."""

ask_outside_a_run: Callable[..., Any]
"""Asks a model for a selector's `select()`. See `agents.standalone`."""
