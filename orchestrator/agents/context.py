"""The `ctx` that users' functions really get."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

from orchestrator.agents.loop import Brief, respond, with_own_output_type
from orchestrator.agents.tools import call_tool
from orchestrator.core import jsontext
from orchestrator.core.background import in_thread
from orchestrator.core.context import Context
from orchestrator.core.definitions.agent import Agent
from orchestrator.core.definitions.team import Team
from orchestrator.core.errors import UsageError, unknown
from orchestrator.core.events import start_of
from orchestrator.core.messages import USER, Message
from orchestrator.core.requests import Question
from orchestrator.core.side_changes import SideChanges, data_held_by, may_hold_state
from orchestrator.core.state_view import StateView, at_work
from orchestrator.core.step import Interruption, Journal, Outcome, Step


@dataclass(frozen=True, kw_only=True)
class StepContext(Context):
    team: Team = field(repr=False)
    step: Step = field(repr=False)
    journal: Journal = field(repr=False)
    view: StateView = field(repr=False)
    lanes: dict[object, Journal] = field(repr=False, default_factory=dict)
    caller_waits: bool = field(repr=False, default=False)
    """The function that made this call does nothing else until it ends."""
    may_act: bool = field(repr=False, default=True)
    """Off, its agent is not given `once` tools."""

    @classmethod
    def of(cls, step: Step, team: Team, agent: Agent, **surroundings: Any) -> Self:
        inputs = jsontext.plain(start_of(step.log).inputs)  # a copy: the log is shared
        return cls(
            run_id=step.run_id,
            attempt=step.attempt,
            inputs=inputs,
            view=step.state,
            agent=agent.filled(inputs),
            started_at=step.log[0].time,
            parent=step.parent,
            team=team,
            step=step,
            journal=step.journal,
            **surroundings,
        )

    @property
    def state(self) -> StateView:
        """A tool that closes over its caller's `ctx` still works on the call's own view."""
        innermost = at_work.get()
        return innermost if innermost is not None and innermost.is_inside(self.view) else self.view

    @property
    def key(self) -> str:
        return self.journal.key

    @property
    def cancelled(self) -> bool:
        return self.step.should_stop()

    def next_call(self) -> Self:
        """The context of the next call made from here."""
        journal = self.journal
        if (task := _current_task()) is not None:
            # Each asyncio task counts by itself, since they won't interleave the same way twice.
            if task not in self.lanes:
                self.lanes[task] = journal.next()
            journal = self.lanes[task]
        return replace(self, journal=journal.next(), lanes={})

    def next_journalled_call(self) -> Self:
        """As `next_call`, with a view of the state whose changes are stored with its outcome."""
        waits = _current_task() is None
        return replace(self.next_call(), view=StateView(self.state), caller_waits=waits)

    def side_changes(
        self, functions: Sequence[Callable[..., Any]], arguments: Mapping[str, Any]
    ) -> SideChanges:
        """For this call. Only while the caller waits is every change to its view the call's."""
        around = self.view.around
        assert isinstance(around, StateView)
        if not self.caller_waits:
            held = [data for function in functions for data in data_held_by(function)]
            return SideChanges(arguments, around if held else None, held)
        is_given = any(value is around for value in arguments.values())
        is_watched = is_given or any(map(may_hold_state, functions))
        return SideChanges(arguments, around if is_watched else None)

    def named(self, name: str) -> Self:
        return replace(self, journal=self.journal.named(name), lanes={})

    def named_with_same_key(self, name: str) -> Self:
        return replace(self, journal=self.journal.named_with_same_key(name), lanes={})

    def call(self, tool: Callable[..., Any] | str, /, *args: Any, **kwargs: Any) -> Any:
        inner = self.next_journalled_call()
        return self._awaitable_if_async(lambda: call_tool(inner, tool, args, kwargs))

    def ask(self, agent: Agent | str, prompt: str) -> Any:
        return self.converse(agent, [Message(USER, prompt)])

    def converse(self, agent: Agent | str, messages: Sequence[Message]) -> Any:
        inner = replace(self.next_journalled_call(), agent=self._asked(agent))
        name, request = inner.agent.name, jsontext.digest([said.content for said in messages])

        def answer() -> Outcome:
            if not inner.agent.is_asked:
                brief = with_own_output_type(Brief(), inner)
                with inner.view.in_use():
                    return Outcome(respond(inner, messages, brief).value)
            prompt = "\n\n".join(said.words for said in messages)
            question = Question(
                prompt=f"It is the turn of {name}.\n\n{prompt}", agent=name, needs_text=True
            )
            deadline = inner.agent.deadline or getattr(self.team, "deadline", None)
            return Outcome(inner.journal.next().ask(question, deadline).value)

        side = inner.side_changes([*filter(None, (inner.agent.policy, *inner.agent.tools))], {})
        ask = partial(inner.journal.outcome, "ask", name, request, state=inner.view, side=side)
        return self._awaitable_if_async(lambda: ask(answer).value)

    def _asked(self, agent: Agent | str) -> Agent:
        names = [member.name for member in self.team.members]
        if isinstance(agent, str):
            if agent not in names:
                raise UsageError(f"{unknown('agent', agent, names)}")
            agent = self.team.agent(agent)
        elif agent is self.agent:  # its placeholders are filled already
            return agent
        if isinstance(agent, Team) or getattr(agent, "team", None) is not None:
            raise UsageError(
                f"{agent.name} is a team, which takes turns of its own. Ask an agent, or make "
                "the team a task's agent or a chat's participant."
            )
        if not isinstance(agent, Agent):
            raise UsageError(f"ctx.ask takes an Agent or a name, not a {type(agent).__name__}.")
        return agent.filled(self.inputs)

    def _awaitable_if_async(self, call: Callable[[], Any]) -> Any:
        """Make the call now, or, from a coroutine, on a thread that leaves the loop free."""

        def make() -> Any:
            try:
                return call()
            except Interruption as interruption:
                self.step.hold_to(interruption)
                raise

        if _current_task() is None:
            return make()
        return asyncio.wrap_future(in_thread(make, "orchestrator-call"))


def _current_task() -> object | None:
    try:
        return asyncio.current_task()
    except RuntimeError:
        return None
