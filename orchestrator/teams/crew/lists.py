"""The lists that `for_each` names: what counts as one, and the checks before a run starts."""

import contextlib
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from orchestrator.core import jsontext
from orchestrator.core.children import MAX_ITEMS
from orchestrator.core.definitions import placeholders
from orchestrator.core.definitions.inputs import Input
from orchestrator.core.errors import Problem, unknown
from orchestrator.core.text import excerpt
from orchestrator.teams.crew.base import BaseCrew
from orchestrator.teams.crew.task import ITEM, Task

TOO_MANY = f"has over {MAX_ITEMS:,} items, which is the limit. Split them up."


def list_in(output: Any) -> list[Any] | None:
    """The list that an output is, or holds as its only field. It may be written as JSON text."""
    if isinstance(output, str):
        with contextlib.suppress(ValueError, RecursionError):
            output = jsontext.decode(output)
    if isinstance(output, dict) and len(output) == 1:
        [output] = output.values()
    return output if isinstance(output, list) else None


def shown(value: Any) -> str:
    return excerpt(repr(value), 200)


def listing_inputs(crew: BaseCrew) -> list[str]:
    return [name for task in crew.tasks if (name := crew.listing_input(task))]


def as_input(name: str) -> Input:
    return Input(name, type="list", json_schema={"type": "array"})


def needs_item_from_outside(crew: BaseCrew) -> bool:
    """Whether something other than a task with `for_each` takes an input of that name."""
    teams = (task.team for task in crew.tasks if task.team and not task.for_each)
    return ITEM in crew.placeholders() or any(ITEM in t.declared_inputs(nested=True) for t in teams)


def problems(crew: BaseCrew) -> Iterator[Problem]:
    repeated = [task for task in crew.tasks if task.for_each]
    for task in repeated:
        if names := placeholders.names(crew.listing_input(task) or ""):
            message = f"this names a task or an input. Write {names[0]}, with no braces."
            yield Problem(message, ("tasks", task.name, "for_each"))
    # These parts also serve the items, in whose runs the name would mean something else.
    for name, path in crew.inputs_used() if repeated else ():
        if name == ITEM and path[0] != "tasks":
            message = (
                f"{{item}} stands for an item of the task {repeated[0].name!r}, and only there. "
                "Move this text into that task, or give the input another name."
            )
            yield Problem(message, path)


def input_problems(crew: BaseCrew, inputs: Mapping[str, Any]) -> Iterator[Problem]:
    for task in crew.tasks:
        if name := crew.listing_input(task):
            for problem in _list_problems(crew, task, name, inputs):
                yield replace(problem, path=("tasks", task.name, "for_each"))
        # The values are checked with each item, which the team needs to judge them.
        if task.for_each and task.team:
            for name, needed in task.team.declared_inputs(nested=True).items():
                is_known = name == ITEM or name in crew.placeholders() or name in inputs
                if needed.required and not is_known:
                    message = f"the input {name!r} is missing. Pass -i {name}=VALUE."
                    yield Problem(message, ("tasks", task.name, "agent"), "MISSING_INPUT")


def _list_problems(
    crew: BaseCrew, task: Task, name: str, inputs: Mapping[str, Any]
) -> Iterator[Problem]:
    if (key := placeholders.key_of(name, inputs)) is None:
        known = [*(other.name for other in crew.tasks if other is not task), *inputs]
        cure = f"""For an input, pass -i {name}='["a", "b"]' or inputs={{{name!r}: [...]}}."""
        yield Problem(f"{unknown('task or input', name, known)} {cure}", code="MISSING_INPUT")
    elif not isinstance(inputs[key], list):
        message = f"""the input {key!r} is {shown(inputs[key])}. Give a list, such as ["a", "b"]."""
        yield Problem(message, code="INVALID_INPUT")
    elif len(inputs[key]) > MAX_ITEMS:
        yield Problem(f"the input {key!r} {TOO_MANY}", code="TOO_MANY_ITEMS")
