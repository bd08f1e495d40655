"""A task with `for_each`: a child run for each item, and the list of their outputs."""

from collections.abc import Collection
from typing import Any

from orchestrator.agents.structured import AnswerType, example_that_fits
from orchestrator.core import jsontext
from orchestrator.core.children import DEFAULT_CONCURRENCY, MAX_ITEMS, FanOut, Item
from orchestrator.core.definitions import placeholders
from orchestrator.core.definitions.model import ECHO
from orchestrator.core.errors import StepError
from orchestrator.core.events import start_of
from orchestrator.core.file_refs import FileRef
from orchestrator.core.files import refs_in
from orchestrator.core.step import PlannedCall, Step
from orchestrator.teams.crew import events, lists, work
from orchestrator.teams.crew.definition import Crew
from orchestrator.teams.crew.item_crew import ItemCrew
from orchestrator.teams.crew.steps.situation import TaskSituation
from orchestrator.teams.crew.task import ITEM, Task


def do_items(crew: Crew, job: work.DoItems, step: Step) -> events.TaskDrafted:
    situation, task = TaskSituation(crew, job.task, step), crew.task(job.task)
    items, request = _items(situation, task), start_of(step.log).task
    # Shown to each item, the list would cost as much as its length squared.
    seen = (name for name in situation.visible if task.dependencies or name != task.for_each)
    outputs = {name: situation.drafts[situation.visible[name]].output for name in seen}
    team = ItemCrew.of(crew, task, situation.inherited | outputs, situation.plan)
    shared = dict(situation.inputs)
    if (name := crew.listing_input(task)) and name not in team.declared_inputs():
        shared.pop(placeholders.key_of(name, shared) or name, None)
    listed = refs_in(items)
    fan_out = FanOut(
        team=team.with_model(ECHO) if step.is_dry else team,
        items=[Item(request, shared | {ITEM: item}, _files(step, item, listed)) for item in items],
        options={"state": dict(step.state)},
        concurrency=task.concurrency or DEFAULT_CONCURRENCY,
    )
    asked = {"items": len(items), "digest": jsontext.digest(items)}
    results = step.journal.children(PlannedCall("children", task.name, asked), fan_out)
    output = [result.output for result in results]
    return events.TaskDrafted(task=job.task, agent=job.agent, output=output, iterations=0)


def _files(step: Step, item: Any, of_others: Collection[FileRef]) -> tuple[FileRef, ...]:
    """The run's files, but for those that are in the list's other items."""
    own = refs_in(item)
    return tuple(ref for ref in start_of(step.log).files if ref in own or ref not in of_others)


def _items(situation: TaskSituation, task: Task) -> list[Any]:
    source = task.for_each or ""
    if situation.crew.listing_input(task):
        return list(situation.inputs[placeholders.key_of(source, situation.inputs) or source])
    draft = situation.drafts[situation.completed[source]]
    items = lists.list_in(draft.output)
    if not items and situation.step.is_dry:
        items = _stand_in(situation, draft, items)
    if items is None:
        message = (
            f"for_each needs a list, and the task {source!r} gave {lists.shown(draft.output)}. "
            "Have it return one, or give it an output_type whose only field is the list. Then "
            "start a new run, or fork this one from before that task."
        )
        raise StepError(message, code="CREW_NOT_A_LIST", retry=False)
    if len(items) > MAX_ITEMS:
        message = f"the output of {source!r} {lists.TOO_MANY}"
        raise StepError(message, code="TOO_MANY_ITEMS", retry=False)
    return items


def _stand_in(
    situation: TaskSituation, draft: events.TaskDrafted, found: list[Any] | None
) -> list[Any] | None:
    """One item where the model `echo` has listed none, so that a dry run tries the task too."""
    crew, source = situation.crew, situation.crew.task(draft.task)
    author = next((member for member in crew.members if member.name == draft.agent), None)
    is_real = author and not source.team and (author.policy or crew.executor)
    if is_real or source.for_each:
        return found
    if (named := source.output_type or (author.output_type if author else None)) is None:
        return ["[echo]"] if found is None else found
    schema = AnswerType.of(named, situation.step).schema
    fields = list(schema.get("properties", {}).values())
    listing = (fields[0] if len(fields) == 1 else schema) | {"$defs": schema.get("$defs", {})}
    return lists.list_in(example_that_fits(listing | {"minItems": 1})) or found
