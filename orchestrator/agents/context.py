"""The `ctx` that users' functions get: a facade over a `CallSite`, the agent loop and tools."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from orchestrator.agents.call_site import CallSite, current_task
from orchestrator.agents.loop import Brief, respond, with_own_output_type
from orchestrator.agents.tools import call_tool
from orchestrator.core import jsontext
from orchestrator.core.background import in_thread
from orchestrator.core.context import Context
from orchestrator.core.definitions.agent import Agent
from orchestrator.core.definitions.team import Team
from orchestrator.core.errors import UsageError
from orchestrator.core.events import start_of
from orchestrator.core.messages import USER, Message
from orchestrator.core.requests import Question
from orchestrator.core.step import Interruption, Outcome, Step


def site_for(step: Step, team: Team, agent: Agent, **details: Any) -> CallSite:
    """The site at which a step starts. `details` are further fields for its `ctx`."""
    inputs = jsontext.plain(start_of(step.log).inputs)  # a copy, because the log is shared
    return CallSite(
        step=step,
        team=team,
        agent=agent.filled(inputs),
        inputs=inputs,
        journal=step.journal,
        view=step.state,
        make_context=_context_at,
        details=details,
    )


@dataclass(frozen=True, kw_only=True)
class _StepContext(Context):
    _site: CallSite = field(repr=False)

    @property
    def state(self) -> dict[str, Any]:
        return self._site.state

    @property
    def labels(self) -> Mapping[str, str]:
        return dict(self._site.step.labels)

    @property
    def key(self) -> str:
        return self._site.journal.key

    @property
    def cancelled(self) -> bool:
        return self._site.step.should_stop()

    def call(self, tool: Callable[..., Any] | str, /, *args: Any, **kwargs: Any) -> Any:
        inner = self._site.next_journalled_call()
        return _awaitable_if_async(inner.step, lambda: call_tool(inner, tool, args, kwargs))

    def ask(self, agent: Agent | str, prompt: str) -> Any:
        return ask_agent(self._site, agent, [Message(USER, prompt)])


def _context_at(site: CallSite) -> Context:
    step = site.step
    return _StepContext(
        _site=site,
        run_id=step.run_id,
        attempt=step.attempt,
        started_at=step.log[0].time,
        deps=step.deps_at(site),
        parent=step.parent,
        inputs=site.inputs,
        agent=site.agent,
        **site.details,
    )


def ask_agent(site: CallSite, agent: Agent | str, messages: Sequence[Message]) -> Any:
    """Get an agent's answer as one journalled call. In a coroutine, the result is awaitable."""
    inner = replace(site.next_journalled_call(), agent=_agent_to_ask(site, agent))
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
        deadline = inner.agent.deadline or getattr(site.team, "deadline", None)
        return Outcome(inner.journal.next().ask(question, deadline).value)

    side = inner.side_changes([*filter(None, (inner.agent.policy, *inner.agent.tools))], {})
    ask = partial(inner.journal.outcome, "ask", name, request, state=inner.view, side=side)
    return _awaitable_if_async(site.step, lambda: ask(answer).value)


def _agent_to_ask(site: CallSite, agent: Agent | str) -> Agent:
    if isinstance(agent, str):
        agent = site.team.agent(agent)
    elif agent is site.agent:  # its placeholders are filled already
        return agent
    if isinstance(agent, Team) or getattr(agent, "team", None) is not None:
        raise UsageError(
            f"{agent.name} is a team, which takes turns of its own. Ask an agent, or make "
            "the team a task's agent or a chat's participant."
        )
    if not isinstance(agent, Agent):
        raise UsageError(f"ctx.ask takes an Agent or a name, not a {type(agent).__name__}.")
    return agent.filled(site.inputs)


def _awaitable_if_async(step: Step, call: Callable[[], Any]) -> Any:
    """Make the call now. From a coroutine, make it on a thread, which leaves the loop free."""

    def make() -> Any:
        try:
            return call()
        except Interruption as interruption:
            step.end_with(interruption)
            raise

    if current_task() is None:
        return make()
    return asyncio.wrap_future(in_thread(make, "orchestrator-call"))
