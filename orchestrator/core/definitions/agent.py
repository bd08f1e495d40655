"""One class for chat participants, crew members and swarm agents."""

import re
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, PlainValidator, PrivateAttr

from orchestrator.core import jsontext, made_on_the_spot
from orchestrator.core.code import STORED_KEY, Function, FunctionOrForeign, as_function, live
from orchestrator.core.definitions import placeholders
from orchestrator.core.definitions.deadline import Deadline
from orchestrator.core.definitions.definition import (
    AS_DATA,
    AS_LIST,
    FROZEN,
    Definition,
    Name,
    PositiveCount,
    repeated_names,
)
from orchestrator.core.definitions.mcp import MCPServer
from orchestrator.core.definitions.model import ModelLike
from orchestrator.core.definitions.output_type import OutputType, output_type_problems
from orchestrator.core.definitions.tool import tool_name, tool_of
from orchestrator.core.errors import DefinitionError, DefinitionWarning, Problem
from orchestrator.core.file_forms import written_as
from orchestrator.core.foreign.adapters import AGENT_LABEL
from orchestrator.core.foreign.foreign_tool import foreign_tool_of
from orchestrator.core.queues import Queue
from orchestrator.core.signatures import signature_problem

AgentStatus = Literal["active", "idle", "busy", "offline", "error"]


def name_of_member(value: Any) -> Any:
    return value.name if isinstance(value, Agent) else value


Names = Annotated[Sequence[Annotated[str, BeforeValidator(name_of_member)]], AS_LIST, FROZEN]
"""Agents by name. An `Agent` stands for its own."""


class FromFunction(Definition):
    function: Function


@written_as("instructions", lambda: [FromFunction, str])
def _as_instructions(value: Any) -> str | Callable[..., Any]:
    if isinstance(value, str):
        return str.__str__(value)
    if callable(value) or (isinstance(value, dict) and STORED_KEY in value):
        return as_function(value)
    if isinstance(value, dict) and "function" in value:
        return FromFunction(**value).function
    raise ValueError(
        f"expected text or a function, in a file {{function: module:name}}; got {value!r:.80}. "
        "In YAML, put quotes around text that starts with '{' or holds ': '."
    )


class Agent(Definition):
    """Someone on a team. It answers through a `model`, or through a `policy` function."""

    positional = ("name", "description")
    templates = ("description", "instructions", "role", "goal", "backstory")

    name: Name = Field(kw_only=False)
    description: str = Field(default="", kw_only=False)
    """What the others on the team are told about it."""
    kind: Literal["agent", "assistant", "tool", "human"] = "agent"
    """A human's turn is a request. What a tool says has the role `tool`."""
    instructions: Annotated[str | Callable[..., Any], PlainValidator(_as_instructions)] = ""
    """Text, or `(ctx) -> text`, which a file gives as `{function: module:name}`."""
    role: str = ""
    goal: str = ""
    backstory: str = ""
    model: ModelLike | None = None
    """Default: the team's, else `ORCHESTRATOR_MODEL`."""
    temperature: Annotated[float, Field(ge=0, allow_inf_nan=False)] | None = None
    max_tokens: PositiveCount | None = None
    """These two replace its model's own."""
    policy: FunctionOrForeign | None = None
    """`(messages) -> text or Reply`, which stands where a model would; or a pydantic-ai agent."""
    tools: Annotated[Sequence[FunctionOrForeign], AS_LIST, FROZEN] = ()
    parallel_tools: bool = False
    """Whether the tool calls of one reply run at the same time."""
    mcp: Annotated[Sequence[MCPServer], AS_LIST, FROZEN] = ()
    output_type: OutputType | None = None
    """A type that pydantic validates, which its answers must fit unless a task has its own."""
    capabilities: Annotated[Sequence[str], AS_LIST, FROZEN] = ()
    """What it is good at. With its role, these decide which tasks it is given."""
    queue: Queue | None = None
    """Where its steps go. Default: the run's."""
    max_iterations: PositiveCount = 10
    """Model calls in one attempt."""
    status: AgentStatus = "active"
    """In a conversation, one that is busy, offline or in error is not given a turn."""
    max_consecutive_replies: PositiveCount | None = None
    handoffs: Names = ()
    """Who it may hand a conversation to: participants, or "user"."""
    deadline: Deadline | None = None
    """How long a human's turn waits for the person."""
    allow_delegation: bool = True
    memory: bool = True
    """In a crew, it sees its own earlier tasks of the run."""
    verbose: bool = False
    """Write what it is asked and what it answers to standard error, where its steps run."""
    metadata: Annotated[Mapping[str, Any], AS_DATA] = Field(default_factory=dict)

    _composed: frozenset[str] = PrivateAttr(frozenset())
    """The templates whose text a step's code has put together. That may hold a customer's."""

    def model_post_init(self, context: Any, /) -> None:
        self._composed = made_on_the_spot.composed(self.template_texts())

    def replace(self, **changes: Any) -> Self:
        new = super().replace(**changes)
        changed = frozenset(new.composed_texts).intersection(changes)
        new._composed = changed | self._composed.difference(changes)  # noqa: SLF001
        return new

    @property
    def composed_texts(self) -> dict[str, str]:
        texts = self.template_texts() if self._composed else {}
        return {name: texts[name] for name in sorted(self._composed) if name in texts}

    def with_composed_texts_escaped(self) -> Self:
        texts = {name: placeholders.escape(text) for name, text in self.composed_texts.items()}
        return self.model_copy(update=texts) if texts else self

    @property
    def tool_names(self) -> list[str]:
        served = (name for server in self.mcp for name in server.tools)
        return [*map(tool_name, self.tools), *served]

    def without_tools(self) -> Self:
        return self.model_copy(update={"tools": (), "mcp": ()})

    @property
    def available(self) -> bool:
        return self.status in ("active", "idle")

    @property
    def is_asked(self) -> bool:
        """Whether a person answers for it. A policy can stand in for one."""
        return self.kind == "human" and self.policy is None

    @property
    def has_own_loop(self) -> bool:
        """Whether its policy is a pydantic-ai agent, whose model its own `model` then replaces."""
        return self.policy is not None and tool_name(self.policy) == AGENT_LABEL

    @property
    def has_plain_policy(self) -> bool:
        """Whether a function answers for it, so that no model is shown its prompt."""
        return self.policy is not None and not self.has_own_loop

    @property
    def needs_a_model(self) -> bool:
        return not (self.policy or self.model or self.is_asked)

    def __str__(self) -> str:
        return self.name

    def warn_if_set(self, where: str, *unused: str) -> None:
        """Warn of fields that this kind of team ignores. One agent may be on several kinds."""
        for field in self._set_among(unused):
            message = f"the {field} of {self.name} has no effect in {where}. Remove it."
            warnings.warn(DefinitionWarning(message), stacklevel=3)

    def _set_among(self, fields: Sequence[str]) -> list[str]:
        known = type(self).model_fields
        return [name for name in fields if getattr(self, name) != known[name].default]

    def _problems(self) -> Iterator[Problem]:
        if self.is_asked:
            for field in self._set_among(
                ("tools", "parallel_tools", "mcp", "temperature", "max_tokens")
            ):
                yield Problem("a person answers for a human. Remove this.", (field,))
        if self.policy and self.model and not self.has_own_loop:
            yield Problem("a policy stands in for the model. Remove one of the two.", ("policy",))
        if self.kind == "human" and self.model:
            yield Problem("a person answers for a human. Remove the model.", ("model",))
        if self.deadline and self.kind != "human":
            yield Problem('only a person is waited for. Set kind="human".', ("deadline",))
        if problem := signature_problem(self.policy, "messages"):
            yield Problem(problem, ("policy",))
        if callable(self.instructions) and (self.policy or self.is_asked) and not self.has_own_loop:
            yield Problem("only a model is given these. Remove the function.", ("instructions",))
        elif callable(self.instructions) and (problem := signature_problem(self.instructions)):
            yield Problem(problem, ("instructions",))
        yield from output_type_problems(self.output_type)
        names = []
        for index, function in enumerate(map(live, self.tools)):
            try:
                names += [tool_of(function).spec.name] if function else []
            except DefinitionError as error:
                yield Problem(str(error), ("tools", index))
            if (
                self.parallel_tools
                and (foreign := foreign_tool_of(function))
                and foreign.runs_alone
            ):
                message = f"{foreign.name} is `sequential`. Remove that, or parallel_tools."
                yield Problem(message, ("tools", index))
        yield from repeated_names("tools", [*names, *map(transfer_name, self.handoffs)])


def roster(agents: Iterable[Agent]) -> str:
    """A line for each, as a model is told of them."""

    def line(agent: Agent) -> str:
        kind = agent.kind != "agent" and agent.kind
        skills = agent.capabilities and f"good at {', '.join(agent.capabilities)}"
        facts = (kind, agent.role, agent.description, skills)
        about = "; ".join(" ".join(str(fact).split()) for fact in facts if fact)
        return f"- {agent.name} ({about})" if about else f"- {agent.name}"

    return "\n".join(map(line, agents))


def transfer_name(agent: str) -> str:
    """The tool through which a model hands off to `agent`."""
    words = re.findall(r"[a-z0-9]+", agent.lower())
    fits = agent.isascii() and words and len(agent) <= 50
    suffix = words if fits else ["_".join(words)[:40], jsontext.digest(agent)[:8]]
    return "_".join(["transfer_to", *filter(None, suffix)])
