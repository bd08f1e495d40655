"""What a user declares for a workflow: the class, and the decorator that makes one."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import timedelta
from typing import Annotated, Any, Self, TypedDict, Unpack, overload

import docstring_parser
from pydantic import Field
from pydantic.json_schema import SkipJsonSchema

from orchestrator.core import import_hook
from orchestrator.core.code import Function, Reference, live, name_of
from orchestrator.core.definitions import placeholders
from orchestrator.core.definitions.agent import Agent
from orchestrator.core.definitions.definition import FROZEN, Duration, seconds, trusted
from orchestrator.core.definitions.inputs import Entered, Input
from orchestrator.core.definitions.model import Model, as_model
from orchestrator.core.definitions.team import Team, in_place_of
from orchestrator.core.errors import CodeError, DefinitionError, Problem, unknown
from orchestrator.core.events import RunStarted
from orchestrator.teams.workflow.parameters import (
    Parameter,
    parameters_of,
    written,
    written_without_code,
)

TASK = "task"
"""The parameter that gets a run's task, or what the team around the workflow asks of it."""
INVALID_INPUT = "INVALID_INPUT"


class Workflow(Team):
    """A function that runs durably. Its parameters are the run's inputs, and it returns the output.

    It stores what its parameters take, so that a process without its code can check a submit.
    """

    kind = "workflow"
    positional = ("name", "function")
    lists_its_agents = False

    function: Function = Field(kw_only=False)
    """A plain or `async` function, or a workflow whose options are then the defaults."""
    description: str = ""
    timeout: Duration | None = None
    """How long one attempt may work, not counting its waits. Default: `step_timeout`."""
    force_model: bool = False
    """Whether `model` also stands in for the models of agents that only the function knows."""
    parameters: SkipJsonSchema[Annotated[Sequence[Input], FROZEN]] = ()

    def __init__(self, /, *args: Any, **fields: Any) -> None:
        if len(args) == len(self.positional) and "function" not in fields:
            args, fields = args[:1], fields | {"function": args[1]}
        super().__init__(*args, **(fields if trusted.get() else _completed(fields)))

    @property
    def __function__(self) -> Callable[..., Any] | None:
        """The function whose place in its module this has taken. See `core.code.function_in`."""
        return live(self.function)

    @property
    def limits(self) -> tuple[int, float]:
        """The retries and the timeout of its step."""
        return self.max_retries, seconds(self.timeout or self.step_timeout)

    @property
    def takes_task(self) -> bool:
        return any(each.name == TASK and each.is_text for each in self.parameters)

    def inputs_with_defaults(self, inputs: Mapping[str, Any], task: str | None) -> dict[str, Any]:
        """The run's inputs, the defaults that it was submitted under, and the task as `task`."""
        schemas = {each.name: each.json_schema for each in self.parameters}
        defaults = {name: it["default"] for name, it in schemas.items() if "default" in it}
        has_place = self.takes_task or TASK not in (*inputs, *schemas)
        return {**defaults, **inputs, **({TASK: task} if task is not None and has_place else {})}

    def declared_inputs(self, *, nested: bool = False) -> dict[str, Input]:
        own = {each.name: each for each in self.parameters}
        declared = own | {k: v for k, v in super().declared_inputs().items() if k not in own}
        if nested and self.takes_task:
            del declared[TASK]
        return declared

    def inputs_as_data(self, given: Mapping[str, Any], *, nested: bool = False) -> dict[str, Any]:
        inputs, problems = dict(given), []
        typed = self._typed_parameters()
        for name, declared in self.declared_inputs(nested=nested).items():
            try:
                if isinstance(inputs.get(name), Entered):
                    inputs[name] = declared.read(inputs[name])
                elif name in inputs and name in typed:
                    inputs[name] = written(typed[name].annotation, inputs[name])
                elif name in inputs:
                    inputs[name] = written_without_code(declared, inputs[name])
            except ValueError as error:
                wanted = f"the type {declared.type}" if declared.type else "no type"
                message = (
                    f"the input {name!r} would not come back as it was given ({error}), since its "
                    f"parameter declares {wanted}. Give JSON data, or a value of exactly the "
                    "declared type."
                )
                problems.append(Problem(message, code=INVALID_INPUT))
        if problems:
            raise DefinitionError(*problems)
        return inputs

    def start_problems(self, start: RunStarted) -> Iterator[Problem]:
        yield from self.model_problems()
        declared, given = self.declared_inputs(), dict(start.inputs)
        used = {placeholders.key_of(name, given) for name in self.placeholders()}
        for name in (name for name in given if name not in declared and name not in used):
            yield Problem(unknown("input", name, declared), code=INVALID_INPUT)
        if start.task is not None:
            if not self.takes_task:
                yield Problem(
                    f"the workflow {self.name!r} takes no task. Give its inputs by name "
                    f"({', '.join(declared) or 'it has none'}), or add a parameter `task: str`.",
                    code=INVALID_INPUT,
                )
            elif TASK in given:
                message = "the task is given twice, as text and as the input 'task'. Remove one."
                yield Problem(message, code=INVALID_INPUT)
            else:
                given[TASK] = start.task
        yield from self._value_problems(declared, given)
        filled = self.inputs_with_defaults(given, None)
        own = {each.name for each in self.parameters if each.required}
        yield from self.placeholder_problems(filled | dict.fromkeys(own))

    def input_problems(self, inputs: Mapping[str, Any]) -> Iterator[Problem]:
        """Inside another team it takes the inputs that it names, and leaves the rest to others."""
        return self._value_problems(self.declared_inputs(nested=True), inputs)

    def with_model_for_unlisted(self) -> Self:
        return self.model_copy(update={"force_model": True})

    def model_of_unlisted(self, own: Model) -> Model:
        if self.force_model and self.model:
            own = in_place_of(own, as_model(self.model))
        return super().model_of_unlisted(own)

    def as_its_child(self, team: Team) -> Team:
        if self.force_model and self.model:
            return team.with_model(self.model)
        return super().as_its_child(team)

    def _typed_parameters(self) -> dict[str, Parameter]:
        return parameters_of(function) if (function := live(self.function)) else {}

    def _value_problems(
        self, declared: Mapping[str, Input], given: Mapping[str, Any]
    ) -> Iterator[Problem]:
        typed = self._typed_parameters()
        for each in (each for each in self.parameters if each.name in declared):
            name, of_type = each.name, f" ({each.type})" if each.type else ""
            if name in given:
                if misfit := typed.get(name, each).misfit(given[name]):
                    need = f"must be of the type {each.type}" if each.type else "can't be used"
                    message = f"the input {name!r} {need}: {misfit}."
                    if isinstance(given[name], str) and each.is_compound:
                        message += ' Where you type it, write JSON, such as ["a"] or {"key": 1}.'
                    yield Problem(message, code=INVALID_INPUT)
            elif each.required and name == TASK and self.takes_task:
                message = f"the workflow {self.name!r} needs a task. Give its text after the team."
                yield Problem(message, code="MISSING_TASK")
            elif each.required:
                yield Problem(
                    f"the input {name!r}{of_type} is missing. Pass -i {name}=VALUE or "
                    f"inputs={{{name!r}: ...}}.",
                    code="MISSING_INPUT",
                )

    def _problems(self) -> Iterator[Problem]:
        yield from super()._problems()
        for agent in self.agents:
            if agent.queue:
                message = "one step runs all of a workflow. Give the run this queue instead."
                yield Problem(message, ("agents", agent.name, "queue"))
            agent.warn_if_set("a workflow", "handoffs", "status")
        function = live(self.function)
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            yield Problem("a workflow can't yield. Return its output.", ("function",))
        if self.timeout and self.step_timeout != Team.model_fields["step_timeout"].default:
            yield Problem("`timeout` sets the same limit. Remove this.", ("step_timeout",))

    @classmethod
    def _unknown_key(cls, key: str) -> str:
        return unknown("key", key, (name for name in cls.model_fields if name != "parameters"))


def _completed(fields: dict[str, Any]) -> dict[str, Any]:
    """Add what follows from the function. A mistake in naming it is left for its field to tell."""
    copied = fields.get("parameters", ())  # as by `replace`
    if not (isinstance(copied, tuple) and all(isinstance(each, Input) for each in copied)):
        message = "a workflow's inputs are its function's parameters. Remove this."
        raise DefinitionError(Problem(message, ("parameters",)))
    given = found = fields.get("function")
    if isinstance(given, str):
        try:
            found = import_hook.import_object(given)
        except CodeError as error:
            raise DefinitionError(Problem(str(error), ("function",))) from error
    if isinstance(found, Workflow):
        own = {key: value for key, value in fields.items() if value is not None}
        limits = {"timeout": None} if "step_timeout" in own else {}
        inherited = {key: value for key, value in found if key != "name"} | limits
        return inherited | own | {"function": found.function}
    if not callable(found) or (function := live(found)) is None:
        return fields
    declared = tuple(each.declared for each in parameters_of(function).values())
    named = Reference(str(given), function) if isinstance(given, str) else given
    return fields | {"function": named, "parameters": declared}


class WorkflowOptions(TypedDict, total=False):
    name: str
    """Default: the function's."""
    description: str
    """Default: the function's docstring."""
    model: Model | str | None
    agents: Sequence[Agent]
    max_retries: int
    timeout: float | timedelta | str
    deps: Callable[..., Any] | str | None


@overload
def workflow(function: Callable[..., Any], /, **options: Unpack[WorkflowOptions]) -> Workflow: ...
@overload
def workflow(**options: Unpack[WorkflowOptions]) -> Callable[[Callable[..., Any]], Workflow]: ...
def workflow(
    function: Callable[..., Any] | None = None, /, **options: Unpack[WorkflowOptions]
) -> Workflow | Callable[[Callable[..., Any]], Workflow]:
    """Make a function a workflow: write `@workflow`, or `@workflow(name=..., ...)` with options."""
    if function is None:
        return lambda function: workflow(function, **options)
    if not callable(function):
        raise DefinitionError(
            f"@workflow goes on a function, not on {function!r:.80}. Give options by keyword, as "
            "in @workflow(name=...)."
        )
    docs = inspect.getdoc(function) if inspect.isroutine(function) else None
    summary = (docstring_parser.parse(docs or "").description or "").strip()
    defaults = {"name": name_of(function), "description": placeholders.escape(summary)}
    given = {key: value for key, value in options.items() if value is not None}
    return Workflow(function=function, **defaults | given)
