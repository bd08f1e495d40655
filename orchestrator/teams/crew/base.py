"""The fields of a crew, and what follows from them: who manages, reviews and may do a task."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, ClassVar, Literal

from pydantic import BeforeValidator, Field, PlainValidator

from orchestrator.core.code import Function, as_function
from orchestrator.core.definitions import placeholders
from orchestrator.core.definitions.agent import Agent
from orchestrator.core.definitions.definition import (
    AS_LIST,
    BY_NAME,
    FROZEN,
    Name,
    PositiveCount,
    trusted,
)
from orchestrator.core.definitions.model import OWN_PROVIDERS, Model, ModelLike, as_model
from orchestrator.core.definitions.team import Team
from orchestrator.core.errors import FieldPath
from orchestrator.core.file_forms import written_as
from orchestrator.core.memo import once_per_object
from orchestrator.core.messages import USER
from orchestrator.core.queues import PRIORITIES, Priority
from orchestrator.core.text import as_choice
from orchestrator.teams.crew.options import INVALID_CONFIG, Delegation, Review
from orchestrator.teams.crew.task import Task

MAX_TASKS = 10_000
DEFAULT_WEIGHTS = {"low": 25, "medium": 50, "high": 75, "critical": 100}
_OFF = ("off", "no", "n", "false", "0", "none", "null", "disabled")
_BLANKS = ("", "null", "none", "undefined", "nan", "[]", "{}")
_ON = ("on", "yes", "y", "true", "enabled")


@written_as("manager", lambda: [Agent, str])
def _as_manager(value: Any) -> str | Agent:
    if isinstance(value, Mapping):
        return Agent(**{"name": "manager", **value})
    if not isinstance(value, str | Agent):
        raise ValueError("expected a member's name, or an Agent.")
    return str(value) if isinstance(value, str) else value


@written_as("embedder", lambda: [ModelLike, Function])
def _as_embedder(value: Any) -> Any:
    names_a_model = isinstance(value, str) and value.partition(":")[0] in OWN_PROVIDERS
    if names_a_model or isinstance(value, Model) or (isinstance(value, dict) and "name" in value):
        return as_model(value)
    return as_function(value)


def _as_priority(value: Any) -> Any:
    return as_choice(value, PRIORITIES)


@written_as("memory", lambda: [str], **{"not": {"const": True}})
def _as_memory_scope(value: Any) -> Any:
    word = str(value).strip().lower() if isinstance(value, str | bool) else None
    if word in _ON and not trusted.get():
        raise ValueError('name the scope under which results are kept, such as memory="acme".')
    return None if word in _OFF else value


class BaseCrew(Team):
    """A crew without its checks, which need this class. Everything else uses `Crew`."""

    templates = ("description", "memory", "output_dir")
    error_code = INVALID_CONFIG
    size_limits: ClassVar[Mapping[str, int]] = {**Team.size_limits, "tasks": MAX_TASKS}

    tasks: Annotated[Sequence[Task], BY_NAME, FROZEN] = ()
    process: Literal["sequential", "hierarchical", "consensus"] = "sequential"
    manager: Annotated[str | Agent, PlainValidator(_as_manager)] | None = None
    """Default: the member whose role is `manager`, else one made from `manager_model`."""
    manager_model: ModelLike | None = None
    planning_model: ModelLike | None = None
    function_calling_model: ModelLike | None = None
    delegation: Delegation = Field(default_factory=Delegation)
    review: Review | None = None
    """The review of tasks that have none of their own."""
    executor: Function | None = None
    """`(task, agent, ctx) -> output`, in place of the agent loop."""
    vote: Function | None = None
    """`(task, candidates, agent) -> index`, in place of a member's model or policy."""
    max_parallel: PositiveCount | None = None
    priority_weights: Mapping[
        Annotated[Priority, BeforeValidator(_as_priority)],
        Annotated[float, Field(allow_inf_nan=False)],
    ] = Field(default_factory=dict)
    share_context: bool = True
    max_context: PositiveCount = 32_000
    """The characters that earlier outputs share in the prompt of a task without dependencies."""
    continue_on_failure: bool = False
    output_dir: str = "."
    max_rpm: PositiveCount | None = None
    """Model calls a minute, for all runs of a crew of this name that use the same key."""
    step_callback: Function | None = None
    task_callback: Function | None = None
    memory: Annotated[Name | None, BeforeValidator(_as_memory_scope)] = None
    """The scope under which results are kept for later runs."""
    embedder: Annotated[Any, PlainValidator(_as_embedder)] = None
    """An embedding model, or `(text) -> numbers`. Default: recall by keyword."""
    unmet: Annotated[Sequence[str], AS_LIST, FROZEN] = ()
    """What an imported project needs and lacks here. If there is any, only a dry run starts."""

    @property
    def members(self) -> list[Agent]:
        """The agents, and a manager who isn't one of them."""
        manager = self.find_manager()
        if manager is None:
            return list(self.agents)
        others = [manager if agent.name == manager.name else agent for agent in self.agents]
        return others if any(agent is manager for agent in others) else [*others, manager]

    @once_per_object
    def tasks_by_name(self) -> Mapping[str, Task]:
        return {task.name: task for task in self.tasks}

    def task(self, name: str) -> Task:
        return self.tasks_by_name()[name]

    def prerequisites(self, task: Task) -> Sequence[str]:
        """The tasks to wait for: its dependencies, and the one that lists its items."""
        if task.for_each is not None and task.for_each in self.tasks_by_name():
            return (*task.dependencies, task.for_each)
        return task.dependencies

    def listing_input(self, task: Task) -> str | None:
        """The input that lists the task's items, unless a task does."""
        return None if task.for_each in self.tasks_by_name() else task.for_each

    def memory_scope(self, inputs: Mapping[str, Any]) -> str | None:
        """The scope of a run with these inputs, or None if it has no memory."""
        if self.memory is None or blank_inputs(self.memory, inputs):
            return None
        scope = placeholders.fill(self.memory, inputs)
        return None if scope.strip().lower() in _OFF else scope

    def find_manager(self) -> Agent | None:
        if isinstance(self.manager, str):
            found = next((agent for agent in self.agents if agent.name == self.manager), None)
        else:
            found = self.manager or self._with_role("manager")
        if self.manager_model and not (found and (found.model or found.policy)):
            found = found or Agent("manager", role="manager", goal="Get good work from the crew")
            return found.model_copy(update={"model": self.manager_model})
        return found

    def able_members(self, task: Task) -> list[Agent]:
        """Return the members who may be given a task that doesn't name them."""
        manager = self.find_manager()
        managing = manager.name if manager and self.process == "hierarchical" else None
        return [
            a for a in self.agents if a.name != managing and set(task.tools) <= set(a.tool_names)
        ]

    def candidates(self, task: Task, among: Sequence[Agent] | None = None) -> list[Agent]:
        """Return the members to choose from.

        The reviewer is a last resort: it would judge itself.
        """
        able = self.able_members(task) if among is None else list(among)
        review = self.review_of(task)
        reviewer = review and self.reviewer(review)
        return [agent for agent in able if not reviewer or agent.name != reviewer.name] or able

    def review_of(self, task: Task) -> Review | None:
        return task.review or self.review or (Review() if self.process == "hierarchical" else None)

    def reviewer(self, review: Review) -> Agent | None:
        """Return the member who reviews, or None if a person or a strategy alone does."""
        if review.by is None:
            return self.find_manager() or self._with_role("reviewer")
        return next((member for member in self.members if member.name == review.by), None)

    def asks_a_person(self, review: Review) -> bool:
        return as_choice(review.by, [USER]) == USER and self.reviewer(review) is None

    def has_model(self, agent: Agent) -> bool:
        return agent.policy is None and bool(agent.model or self.model)

    def weight(self, task: Task) -> float:
        return self.priority_weights.get(task.priority, DEFAULT_WEIGHTS[task.priority])

    def nested_teams(self) -> dict[str, tuple[FieldPath, Team]]:
        return {t.name: (("tasks", t.name, "agent"), team) for t in self.tasks if (team := t.team)}

    def _with_role(self, role: str) -> Agent | None:
        return next((a for a in self.agents if a.role.strip().casefold() == role), None)


def blank_inputs(template: str, inputs: Mapping[str, Any]) -> list[str]:
    """The placeholders that these inputs fill with nothing, or with a word for nothing."""
    filled = {
        name: placeholders.fill(f"{{{name}}}", inputs) for name in placeholders.names(template)
    }
    return [name for name, text in filled.items() if text.strip().lower() in _BLANKS]
