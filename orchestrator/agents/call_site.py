"""The value that the agent loop, tools and model calls pass to each other."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NoReturn, Self, TypeVar

from orchestrator.agents.arguments import Arguments
from orchestrator.core.background import in_coroutine
from orchestrator.core.context import Context
from orchestrator.core.definitions.agent import Agent
from orchestrator.core.definitions.team import Team
from orchestrator.core.errors import UsageError
from orchestrator.core.side_changes import SideChanges, data_held_by, may_hold_state
from orchestrator.core.signatures import takes_ctx
from orchestrator.core.state_view import StateView, current_view
from orchestrator.core.step import Journal, Step

T = TypeVar("T")


@dataclass(frozen=True, kw_only=True, eq=False)
class CallSite:
    """Where a call is made: in which step, for which agent, and at which place in the journal.

    A step gets its first site from `context.site_for`, and derives one for each call inside it.
    Users' functions never see a site. They get `site.context()`, which is their `ctx`.
    """

    step: Step
    team: Team
    agent: Agent
    inputs: Mapping[str, Any]
    journal: Journal
    view: StateView
    make_context: Callable[["CallSite"], Context]
    """Builds the `ctx`. It is handed down, because `ctx.ask` and `ctx.call` lead back here."""
    details: Mapping[str, Any] = field(default_factory=dict)
    """The fields of `ctx` that depend on the kind of team, such as `round` or `task`."""
    may_act: bool = True
    """Whether the agent is given its `once` tools."""
    is_shared_task: bool = False
    """Whether several agents do the same task, so that one call of a `once` tool serves all."""
    asks_with_history: bool = False
    """Whether an agent that is asked from here is shown the run's conversation."""
    caller_waits: bool = False
    """Whether the function that made this call does nothing else until the call ends."""

    def context(self) -> Context:
        """The `ctx` for a user's function that runs at this site."""
        return self.make_context(self)

    def context_for(self, function: Callable[..., Any]) -> Context | None:
        """The `ctx`, if the function takes one. Making it also makes the team's deps."""
        return self.context() if takes_ctx(function) else None

    @property
    def state(self) -> StateView:
        """The view to work on. A tool that closes over its caller's `ctx` still gets its own."""
        innermost = current_view.get()
        return innermost if innermost is not None and innermost.is_inside(self.view) else self.view

    def at(self, journal: Journal) -> Self:
        """The same site at another place in the journal."""
        return replace(self, journal=journal)

    def named(self, name: str) -> Self:
        """The site of a call that has a name in the journal, in place of a number."""
        return self.at(self.journal.named(name))

    def for_a_call(
        self, body: Callable[[Self], T], *, caller_waits: bool = True
    ) -> Callable[[Journal], T]:
        """The body of a journalled call, which gets its own site once the call has its place.

        That site has a view of the state as it is now, whose changes are stored with the outcome.
        """
        view, waits = StateView(self.state), caller_waits and not in_coroutine()
        return lambda place: body(replace(self, journal=place, view=view, caller_waits=waits))

    def side_changes(
        self, functions: Sequence[Callable[..., Any]], arguments: Arguments | None = None
    ) -> SideChanges:
        """A record of what `functions` will change in their arguments and their caller's state."""
        around = self.view.around
        assert isinstance(around, StateView)
        if not self.caller_waits:  # then a change to the caller's view may be the caller's own
            held = [data for function in functions for data in data_held_by(function)]
            return SideChanges(arguments, around if held else None, held)
        is_given = arguments is not None and arguments.leave_out(around)
        is_watched = is_given or any(map(may_hold_state, functions))
        return SideChanges(arguments, around if is_watched else None)


@dataclass(frozen=True)
class NoCalls:
    """The journal of a function that has no place among its step's calls, and so can make none."""

    key: str
    refusal: str

    def __getattr__(self, name: str) -> NoReturn:
        raise UsageError(self.refusal)
