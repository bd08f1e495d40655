"""What one answer of a pydantic-ai agent shares between its loop and the journal."""

from collections.abc import Callable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from orchestrator.agents.call_site import CallSite
from orchestrator.agents.frameworks.opening import Opening
from orchestrator.core.definitions.tool import Tool
from orchestrator.core.exchange import ToolResult
from orchestrator.core.step import PlannedCall
from orchestrator.core.task_watch import Activity

delegating_site: ContextVar[CallSite | None] = ContextVar("delegating_site", default=None)
"""The site of the agent whose tool or hook is running. See `delegates.py`."""


@dataclass(eq=False)
class Session:
    """It is used only from the event loop that runs the agent."""

    site: CallSite
    tools: Mapping[str, Tool]
    """Our own tools, which are offered beside the agent's."""
    exits: Mapping[str, Tool]
    read: Callable[[Any], Any]
    """Turns what an exit returned into the answer's value."""
    takes_handoffs: bool
    opening: Opening
    given: list[Any] = field(default_factory=list)
    """The answers that came through an exit or a handoff. The first ends the loop."""
    results: list[ToolResult] = field(default_factory=list)
    guarded: set[str] = field(default_factory=set)
    """The names of the tools whose calls pass through the journal."""
    to_approve: set[str] = field(default_factory=set)
    """The ids of the calls for which the agent wants approval."""
    executing: int = 0
    """How many tool calls the agent has begun, whether or not they are in the journal yet."""
    _open: int = 0

    async def call(self, plan: PlannedCall, body: Callable[[CallSite], Any]) -> Any:
        """Make a journalled call. `body` runs on a thread, with the call's own site."""
        return await self.outcome_of(self.site.journal.call(plan, self.site.for_a_call(body)))

    async def outcome_of(self, future: Any) -> Any:
        self._open += 1
        try:
            return await future
        finally:
            self._open -= 1

    def activity(self) -> Activity:
        """Whether the agent only waits for the journal.

        Its tasks can't tell: the library waits on events of its own, and an MCP client reads for
        ever. Either would pass for work, and hold a worker while a person is asked.
        """
        return Activity.STALLED if self._open >= max(self.executing, 1) else Activity.PLAIN
