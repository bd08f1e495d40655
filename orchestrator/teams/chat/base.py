"""What chats and swarms have in common. One flow serves both."""

import functools
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator

from orchestrator.core.code import Function
from orchestrator.core.commands import Work
from orchestrator.core.definitions.agent import Agent
from orchestrator.core.definitions.deadline import Deadline
from orchestrator.core.definitions.definition import (
    BY_NAME,
    FROZEN,
    Duration,
    PositiveCount,
    seconds,
    unknown_names,
    walk,
)
from orchestrator.core.definitions.stored import possible_guests
from orchestrator.core.definitions.team import Team
from orchestrator.core.errors import DefinitionWarning, FieldPath, Problem, unknown
from orchestrator.core.events import RunStarted
from orchestrator.core.memo import once_per_object
from orchestrator.core.messages import USER
from orchestrator.core.signatures import signature_problem
from orchestrator.teams.chat.nested import NestedChat
from orchestrator.teams.chat.participants import TeamAgent, as_participant
from orchestrator.teams.chat.selection.selector import Method
from orchestrator.teams.chat.summary import Summary
from orchestrator.teams.chat.termination import simple
from orchestrator.teams.chat.termination.condition import COUNTS, Condition, ConditionLike

DEFAULT_MAX_ROUNDS = 100
NEEDS_A_MODEL = "Give the chat a `model`, pass --model, or set ORCHESTRATOR_MODEL."


class BaseChat(Team):
    """The fields and the checks that `GroupChat` and `Swarm` share."""

    has_transcript = True

    agents: Annotated[
        Sequence[Annotated[Agent, BeforeValidator(as_participant)]], BY_NAME, FROZEN
    ] = ()
    """The participants, any of which may be a whole team."""
    policy: Function | None = None
    """The policy of agents that have neither a model nor a policy of their own."""
    termination: ConditionLike | None = None
    max_rounds: PositiveCount | None = None
    """This and the next two are backstops. With no count limit anywhere, there are 100 rounds."""
    max_messages: PositiveCount | None = None
    timeout: Duration | None = None
    max_history: PositiveCount | None = None
    """How many of the latest messages an agent is shown."""
    on_error: Literal["fail", "skip"] = "fail"
    summary: Summary = None
    deadline: Deadline | None = None
    """The deadline for a handoff to the user, and for humans that have none of their own."""

    @property
    def selector(self) -> Method | None:
        """The method that chooses speakers, or None in a swarm, where only handoffs do."""
        return None

    @property
    def nested_chats(self) -> Sequence[NestedChat]:
        return ()

    def may_follow(self, last: str | None, name: str) -> bool:
        return True

    def find(self, name: str | None) -> Agent | None:
        """Return the participant of that name, with the chat's policy if it needs that."""
        return self._members_by_name().get(name)

    @once_per_object
    def _members_by_name(self) -> Mapping[str | None, Agent]:
        return {agent.name: self.served(agent) for agent in reversed(self.agents)}

    def served(self, agent: Agent) -> Agent:
        if self.policy and agent.needs_a_model:
            served = agent.model_copy(update={"policy": self.policy})
            return (
                served.model_copy(update={"model": self.model}) if served.has_own_loop else served
            )
        return agent

    @property
    def members(self) -> list[Agent]:
        return [self.served(agent) for agent in self.agents]

    def queue_of(self, step: Work) -> str | None:
        return agent.queue if (agent := self.find(step.agent)) else None

    @property
    def limits_a_count(self) -> bool:
        """Whether the user bounded its length. If not, the default backstop does."""
        is_bounded = self.termination and self.termination.is_bounded()
        return bool(self.max_rounds or self.max_messages or is_bounded)

    def backstops(self, uncounted_rounds: int = 0) -> Sequence[Condition]:
        """Return the chat's limits as conditions. The default one ignores `uncounted_rounds`."""
        rounds = self.max_rounds
        if not self.limits_a_count:
            # A count that is only one of several conditions, all needed, must still be reachable.
            counts = (getattr(c, c.tag or "") for c in self._conditions() if c.tag in COUNTS)
            rounds = DEFAULT_MAX_ROUNDS + max(counts, default=0) + uncounted_rounds
        return _as_conditions(self.max_messages, rounds, self.timeout)

    def timeouts(self) -> list[float]:
        own = (c.timeout for c in self._conditions() if isinstance(c, simple.TimeoutTermination))
        return [seconds(timeout) for timeout in (self.timeout, *own) if timeout]

    @once_per_object
    def functions_to_check(self) -> Mapping[str, simple.FunctionTermination]:
        return {c.key: c for c in self._conditions() if isinstance(c, simple.FunctionTermination)}

    def nested_teams(self) -> dict[str, tuple[FieldPath, Team]]:
        seated = (agent for agent in self.agents if isinstance(agent, TeamAgent))
        return {agent.name: (("agents", agent.name), agent.team) for agent in seated}

    def without_agent(self, name: str) -> Self:
        """Return a copy without that agent, and without the handoffs and rules that name it."""
        return self.replace(**self._changes_without(self.agent(name).name))

    def for_run(self, start: RunStarted) -> Self:
        """Add the first speaker if it is unlisted, as the one that ended an earlier run may be."""
        unlisted = possible_guests(self) if start.agent and not self.find(start.agent) else []
        guest = next((agent for agent in unlisted if agent.name == start.agent), None)
        return self.with_agent(guest) if guest else self

    def could_use_default_model(self) -> bool:
        return not self.model and (any(self.model_problems()) or self.may_ask_unlisted())

    def agents_lacking_a_model(self) -> list[Agent]:
        return [] if self.policy else super().agents_lacking_a_model()

    def model_problems(self) -> Iterator[Problem]:
        yield from super().model_problems()
        if self.summary in ("llm", "reflection") and not self.model:
            yield Problem(f"a model writes this. {NEEDS_A_MODEL}", ("summary",), "NO_MODEL")

    def start_problems(self, start: RunStarted) -> Iterator[Problem]:
        yield from super().start_problems(start)
        if not start.opening:
            message = f"a {self.kind} opens with a task. Give one after the team."
            yield Problem(message, code="MISSING_TASK")
        first = self.find(start.agent)
        if start.agent and first is None:
            cure = "If it is unlisted, pass the Agent itself."
            yield Problem(f"{unknown('agent', start.agent, self._names())} {cure}", ("agent",))
        elif first and not first.available:
            yield Problem(f"{first.name!r} is {first.status}. Start with another.", ("agent",))

    def _warn_of_unknown_names(self) -> None:
        """Only warn, since a message can come from a guest or be sent under any name."""
        valid = [*self._names(), USER, *(inner.name for inner in self.nested_chats)]
        for condition in self._conditions():
            named = [*getattr(condition, "sources", ()), getattr(condition, "target", None) or USER]
            for name in (name for name in named if name not in valid):
                if name not in (guest.name for guest in possible_guests(self)):
                    message = f"{self.name}: {condition.tag}: {unknown('agent', name, valid)}"
                    warnings.warn(DefinitionWarning(message), stacklevel=2)

    def _changes_without(self, name: str) -> dict[str, Any]:
        others = (agent for agent in self.agents if agent.name != name)
        return {
            "agents": [a.replace(handoffs=[h for h in a.handoffs if h != name]) for a in others]
        }

    @once_per_object
    def _conditions(self) -> Sequence[Condition]:
        return [part for _, part in walk(self.termination) if isinstance(part, Condition)]

    def _names(self) -> list[str]:
        return [agent.name for agent in self.agents]

    def _problems(self) -> Iterator[Problem]:
        yield from super()._problems()
        self._warn_of_unknown_names()
        if problem := signature_problem(self.policy, "messages"):
            yield Problem(problem, ("policy",))
        for agent in self.agents:
            path = ("agents", agent.name)
            yield from unknown_names((*path, "handoffs"), agent.handoffs, [*self._names(), USER])
            if isinstance(agent, TeamAgent):
                yield from (replace(p, path=path) for p in agent.team.nesting_problems())


@functools.lru_cache(maxsize=256)
def _as_conditions(messages: int | None, rounds: int | None, timeout: Any) -> Sequence[Condition]:
    given = [
        messages and simple.MaxMessageTermination.model_construct(max_messages=messages),
        rounds and simple.MaxRoundsTermination.model_construct(max_rounds=rounds),
        timeout and simple.TimeoutTermination.model_construct(timeout=timeout),
    ]
    return [backstop for backstop in given if isinstance(backstop, Condition)]
