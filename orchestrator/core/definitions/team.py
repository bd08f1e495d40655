"""The base class of all teams, and how a team is read from a file's or storage's mapping."""

import difflib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Annotated, Any, ClassVar, Self

from pydantic import BeforeValidator, Field

from orchestrator.core import handed_down
from orchestrator.core.code import Function
from orchestrator.core.commands import Work
from orchestrator.core.definitions import placeholders
from orchestrator.core.definitions.agent import Agent, AgentStatus
from orchestrator.core.definitions.definition import (
    BY_NAME,
    FROZEN,
    Count,
    Definition,
    Duration,
    Name,
    depth_problems,
    mapped,
    repeated_names,
    trusted,
    walk,
)
from orchestrator.core.definitions.inputs import Input
from orchestrator.core.definitions.model import ECHO, Model, ModelLike, RateLimit, as_model
from orchestrator.core.errors import (
    DefinitionError,
    FieldPath,
    Problem,
    UsageError,
    refuse,
    unknown,
)
from orchestrator.core.events import Event, RunStarted
from orchestrator.core.file_forms import written_as
from orchestrator.core.memo import once_per_object
from orchestrator.core.result import Result
from orchestrator.core.signatures import signature_problem
from orchestrator.core.text import as_choice

MAX_NESTING = 5
MAX_AGENTS = 1000
_DEEPEST_SETTING = 200  # a definition and its list are two levels; much more could not be read back
_KEPT = ("temperature", "max_tokens", "timeout")


def _no_team(value: Any) -> Any:
    if is_team(value):
        raise ValueError("a team can be a chat's participant or a task's agent, but not this.")
    return value


Agents = Annotated[Sequence[Annotated[Agent, BeforeValidator(_no_team)]], BY_NAME, FROZEN]


class Team(Definition):
    """An immutable group of agents. A run is one execution of it."""

    positional: ClassVar[tuple[str, ...]] = ("name", "description")
    templates: ClassVar[tuple[str, ...]] = ("description",)
    kind: ClassVar[str]
    """The name of its `Kind`, as files and storage write it."""
    has_transcript: ClassVar[bool] = False
    """Whether it holds a conversation, and so takes opening messages, `send` and `stop`."""
    lists_its_agents: ClassVar[bool] = True
    """If not, its code picks agents as it runs, so it needs no members but may need a model."""
    is_declared: ClassVar[bool] = True
    """Whether users make teams of its kind. If not, no team file can hold one."""
    follows_its_parent: ClassVar[bool] = False
    """Whether it is made from the team of its run's parent, whose code and amendments it takes."""
    size_limits: ClassVar[Mapping[str, int]] = {"agents": MAX_AGENTS}
    """The fields that list the team's parts, with the most that each may hold."""

    name: Name = Field(kw_only=False)
    description: str = Field(default="", kw_only=False)
    agents: Agents = ()
    model: ModelLike | None = None
    """The model of agents that name none."""
    max_retries: Count = 3
    """How often a failed turn or task is tried again."""
    step_timeout: Duration = 3600.0
    """How long one attempt at a turn or task may work."""
    deps: Function | None = None
    """A function of `ctx` that returns or yields `ctx.deps`. Default: that of the team around."""

    def run(self, task: str | None = None, **options: Any) -> Result:
        """Run the team and return its result, as `Client().run(self, task, ...)` does."""
        return handed_down.new_client().run(self, task, **options)

    async def run_async(self, task: str | None = None, **options: Any) -> Result:
        """Like `run`, but leave the event loop free. Cancelling it leaves the run going."""
        import asyncio  # declaring a team shouldn't pay for it

        client = await asyncio.to_thread(handed_down.new_client)  # the first one imports a lot
        return await client.run_async(self, task, **options)

    def stream(self, task: str | None = None, **options: Any) -> Iterator[Event]:
        """Run the team and yield its events, as `Client().stream(self, task, ...)` does."""
        return handed_down.new_client().stream(self, task, **options)

    @property
    def members(self) -> list[Agent]:
        return list(self.agents)

    def agent(self, name: str) -> Agent:
        members = {member.name: member for member in self.members}
        if name not in members:
            raise UsageError(unknown("agent", name, members))
        return members[name]

    def with_agent(self, agent: "Agent | Team") -> Self:
        """A copy in which `agent` takes the place of its namesake, or else joins last."""
        agents = {member.name: member for member in self.agents}
        return self.replace(agents=list({**agents, agent.name: agent}.values()))

    def without_agent(self, name: str) -> Self:
        leaving = self.agent(name)
        return self.replace(agents=[agent for agent in self.agents if agent is not leaving])

    def with_status(self, name: str, status: AgentStatus) -> Self:
        listed = next((agent for agent in self.agents if agent.name == name), None)
        return self.with_agent((listed or self.agent(name)).replace(status=status))

    @once_per_object
    def placeholders(self) -> Mapping[str, FieldPath]:
        """The inputs that a run needs, each with the first field that uses it."""
        found: dict[str, FieldPath] = {}
        for name, path in self.inputs_used():
            found.setdefault(name, path)
        return found

    def declared_inputs(self, *, nested: bool = False) -> dict[str, Input]:
        """Its placeholders, and the parameters of workflows in it. `nested`: in another team."""
        declared = {name: Input(name) for name in self.placeholders()}
        for _, team in self.nested_teams().values():
            for name, inner in team.declared_inputs(nested=True).items():
                known = declared.get(name, inner)
                typed = known if known.type or not inner.type else inner
                declared[name] = typed.replace(required=known.required or inner.required)
        return declared

    def inputs_as_data(self, given: Mapping[str, Any], *, nested: bool = False) -> dict[str, Any]:
        """The inputs, with those whose type is declared in their JSON form."""
        inputs = dict(given)
        for _, team in self.nested_teams().values():
            inputs = team.inputs_as_data(inputs, nested=True)
        return inputs

    def nested_teams(self) -> dict[str, tuple[FieldPath, "Team"]]:
        """The teams that work inside this one, by name, each with the field that holds it."""
        return {}

    @once_per_object
    def children(self) -> Mapping[str, "Team"]:
        """The nested teams as they run, each with this team's model if it has none."""
        nested = self.nested_teams().items()
        return {name: team.with_default_model(self.model) for name, (_, team) in nested}

    def child(self, name: str) -> "Team":
        return self.children()[name]

    def for_run(self, start: RunStarted) -> Self:
        """The team as a run on this task stores it."""
        return self

    def queue_of(self, step: Work) -> str | None:
        return next((agent.queue for agent in self.members if agent.name == step.agent), None)

    def queue_of_child(self, name: str) -> str | None:
        return next((agent.queue for agent in self.agents if agent.name == name), None)

    def rate_limits(self) -> list[RateLimit]:
        """Return the limits on the model calls of this team, and of any team inside it."""
        return []

    def with_default_model(self, model: Model | str | None) -> Self:
        return self.model_copy(update={"model": model}) if model and not self.model else self

    def with_model(self, model: Model | str) -> Self:
        """Return a copy with this for every model. See `in_place_of` for what stays."""
        new = as_model(model)
        is_dry = new.name == ECHO

        def renamed(path: FieldPath, part: Any) -> Any:
            if isinstance(part, Team):
                return part.with_model_for_unlisted()
            if isinstance(part, Agent) and part.has_own_loop and not part.model:
                return part.model_copy(update={"model": new})
            if not isinstance(part, Model) or path[-2:] == ("fallbacks", part.name):
                return part  # a fallback goes or stays with its model
            if path[-1] == "embedder":
                return None if is_dry else part
            return in_place_of(part, new)

        changed: Self = mapped(self, renamed)
        return changed.with_default_model(new)

    def with_model_for_unlisted(self) -> Self:
        """A copy whose model also goes to agents that it doesn't list, if its kind does that."""
        return self

    def model_of_unlisted(self, own: Model) -> Model:
        """The model for an agent that only the team's functions know, and `with_model` missed."""
        return Model(ECHO) if self.model and as_model(self.model).name == ECHO else own

    def as_its_child(self, team: "Team") -> "Team":
        """A team as it runs when one of this team's functions starts it."""
        return team.with_model(ECHO) if self.is_dry else team.with_default_model(self.model)

    def inside(self, teams: Sequence["Team"], queue: str | None) -> Self:
        """A team that follows its parent, with what the parent's nested teams hand down to it."""
        return self

    @property
    @once_per_object
    def is_dry(self) -> bool:
        """Whether it uses the model `echo`, so that its answers are not real."""
        return any(isinstance(part, Model) and part.name == ECHO for _, part in walk(self))

    @once_per_object
    def could_use_default_model(self) -> bool:
        parts = (part for _, part in walk(self) if isinstance(part, Agent))
        is_needed = any(agent.needs_a_model for agent in parts) or self.may_ask_unlisted()
        return not self.model and is_needed

    def may_ask_unlisted(self) -> bool:
        """Whether it holds a team that picks its agents as it runs, and has no model for them."""
        teams = (part for _, part in walk(self) if isinstance(part, Team))
        return any(not (team.lists_its_agents or team.model) for team in teams)

    def agents_lacking_a_model(self) -> list[Agent]:
        return [agent for agent in self.agents if agent.needs_a_model and not self.model]

    def model_problems(self) -> Iterator[Problem]:
        for agent in self.agents_lacking_a_model():
            yield Problem(
                f"{agent.name!r} has no model and no policy. Give it or the team a `model` such as "
                "openai:gpt-5.4-mini, pass --model, or set ORCHESTRATOR_MODEL.",
                ("agents", agent.name),
                code="NO_MODEL",
            )
        for name, (path, _) in self.nested_teams().items():
            for problem in self.child(name).model_problems():
                yield replace(problem, path=(*path, *problem.path))

    def start_problems(self, start: RunStarted) -> Iterator[Problem]:
        """Why the team can't run on this task and these inputs."""
        yield from self.model_problems()
        yield from self.placeholder_problems(start.inputs)
        yield from self.input_problems(start.inputs)

    def placeholder_problems(self, inputs: Mapping[str, Any]) -> Iterator[Problem]:
        for name, path in self.placeholders().items():
            if placeholders.key_of(name, inputs) is None:
                yield Problem(_missing_input(name, inputs), path, code="MISSING_INPUT")

    def input_problems(self, inputs: Mapping[str, Any]) -> Iterator[Problem]:
        """Say why this team, or one inside it, can't take the values of these inputs."""
        for path, team in self.nested_teams().values():
            for problem in team.input_problems(inputs):
                yield replace(problem, path=(*path, *problem.path))

    def nesting_problems(self) -> Iterator[Problem]:
        """Why it can't work inside another team."""
        yield from ()

    def depth(self) -> int:
        return max((1 + team.depth() for _, team in self.nested_teams().values()), default=0)

    def _problems(self) -> Iterator[Problem]:
        settings = {name: part for name, part in self if name not in self.size_limits}
        refuse(depth_problems(settings, _DEEPEST_SETTING))
        if self.lists_its_agents and not self.agents and not self.nested_teams():
            yield Problem("a team needs at least one agent. Add one.", ("agents",))
        for field, most in self.size_limits.items():
            if len(getattr(self, field)) > most:
                refuse([Problem(f"there are over {most:,}. Split the team.", (field,))])
        yield from repeated_names("agents", (agent.name for agent in self.agents))
        if problem := signature_problem(self.deps):
            yield Problem(problem, ("deps",))
        if self.depth() > MAX_NESTING:
            yield Problem(f"teams are nested more than {MAX_NESTING} deep. Flatten them.")


def in_place_of(old: Model, new: Model) -> Model:
    """The new model, with the temperature, max tokens and timeout that the old one had set.

    An `api_key` function stays too, unless the new model says where its own key comes from.
    So do the settings, if the provider and the address are the same.
    """
    own, plain = dict(old), dict(Model(ECHO))
    kept = {key: own[key] for key in _KEPT if own[key] != plain[key]}
    if old.api_key and new.uses_default_key:
        if (old.vendor, old.base_url) != (new.vendor, new.base_url):
            raise DefinitionError(
                f"{new.name} can't replace {old.name}, whose api_key function gives keys for "
                "another provider or address. Change the model in the team, or give with_model a "
                "Model that has an api_key or an api_key_env."
            )
        kept["api_key"] = old.api_key
    if (
        old.settings
        and not new.settings
        and (old.vendor, old.base_url) == (new.vendor, new.base_url)
    ):
        kept["settings"] = old.settings
    return new.replace(**kept)


def team_classes() -> dict[str, type[Team]]:
    """The class of each kind that a file may name or, while a stored team loads, of every kind."""
    known = handed_down.team_classes().items()
    return {name: kind for name, kind in known if kind.is_declared or trusted.get()}


def is_team(value: Any) -> bool:
    """Whether it is a team, or a mapping that says it is."""
    if not isinstance(value, Mapping) or not isinstance(value.get("kind"), str):
        return isinstance(value, Team)
    classes = team_classes()
    return as_choice(value["kind"], classes) in classes


@written_as("named_team", lambda: [Team], required=["name"])
def as_team(fields: Mapping[str, Any]) -> Team:
    """The team that a file or storage holds as a mapping with a `kind`."""
    classes = team_classes()
    kind = as_choice(fields.get("kind"), classes)
    if not isinstance(kind, str):
        message = f"say what kind of team this is: {', '.join(classes)}."
        for typo in difflib.get_close_matches("kind", map(str, fields), n=1, cutoff=0.7):
            if typo != "kind":
                raise DefinitionError(Problem(unknown("key", typo, ["kind"]), (typo,)))
        raise DefinitionError(Problem(message, ("kind",)))
    if kind not in classes:
        raise DefinitionError(Problem(unknown("kind", kind, classes), ("kind",)))
    return classes[kind](**{key: value for key, value in fields.items() if key != "kind"})


def _missing_input(name: str, given: Mapping[str, Any]) -> str:
    others = f" (given: {', '.join(given)})" if given else ""
    return (
        f"the input {name!r} is missing{others}. Pass -i {name}=VALUE or "
        f"inputs={{{name!r}: ...}}, or write \\{{{name}}} if the braces are text."
    )
