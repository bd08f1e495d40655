"""What can be wrong with a crew as a whole."""

import graphlib
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from orchestrator.core.definitions import placeholders
from orchestrator.core.definitions.agent import Agent
from orchestrator.core.definitions.definition import checked_name, repeated_names
from orchestrator.core.definitions.model import Model
from orchestrator.core.definitions.tool import is_once, tool_name
from orchestrator.core.errors import DefinitionWarning, FieldPath, Problem, unknown
from orchestrator.core.signatures import signature_problem
from orchestrator.teams.crew.base import BaseCrew, blank_inputs
from orchestrator.teams.crew.options import INVALID_CONFIG, Review
from orchestrator.teams.crew.paths import output_path
from orchestrator.teams.crew.task import CONTEXT_IS_DATA, ITEM, Task

MEMBER_NOT_FOUND = "CREW_MEMBER_NOT_FOUND"
TASK_NOT_FOUND = "CREW_TASK_NOT_FOUND"
NO_AVAILABLE_MEMBER = "CREW_NO_AVAILABLE_MEMBER"

_ARGUMENTS = {
    "executor": ("task", "agent"),
    "vote": ("task", "candidates", "agent"),
    "step_callback": ("event",),
    "task_callback": ("result",),
}


def problems(crew: BaseCrew) -> Iterator[Problem]:
    yield from repeated_names("tasks", (task.name for task in crew.tasks))
    yield from _dependencies(crew)
    yield from _contexts(crew)
    yield from _process(crew)
    for agent in crew.agents:
        if agent.is_asked:
            message = 'in a crew, a person takes part through human_input or Review(by="user").'
            yield Problem(message, ("agents", agent.name, "kind"))
        agent.warn_if_set("a crew", "status", "max_consecutive_replies", "handoffs")
    for task in crew.tasks:
        yield from _holder(crew, task)
        review = crew.review_of(task)
        if task.deadline and not (task.human_input or (review and crew.asks_a_person(review))):
            message = "no person is asked about this task. Set human_input, or remove this."
            yield Problem(message, ("tasks", task.name, "deadline"))
        if task.output_file and not placeholders.names(f"{crew.output_dir}/{task.output_file}"):
            yield from _output_file(crew, task, {})
    for path, review in _reviews(crew):
        yield from _review(crew, review, path)
    for field, arguments in _ARGUMENTS.items():
        if problem := signature_problem(getattr(crew, field), *arguments):
            yield Problem(problem, (field,))
    yield from _embedder(crew)


def input_problems(crew: BaseCrew, inputs: Mapping[str, Any]) -> Iterator[Problem]:
    for task in crew.tasks:
        if task.output_file and placeholders.names(f"{crew.output_dir}/{task.output_file}"):
            any_item = {ITEM: ITEM} if task.for_each else {}
            yield from _output_file(crew, task, {**inputs, **any_item})
    for name in blank_inputs(crew.memory or "", inputs):
        message = (
            f"the input {name!r} is empty, so every such run would share one memory. "
            "Give it a value."
        )
        yield Problem(message, ("memory",), INVALID_CONFIG)
    try:
        checked_name(crew.memory_scope(inputs) or "none")
    except ValueError as error:
        yield Problem(str(error), ("memory",), INVALID_CONFIG)


def members_lacking_a_model(crew: BaseCrew) -> list[Agent]:
    """An executor does the members' work, but not their reviews."""
    reviewers = [crew.reviewer(review) for _, review in _reviews(crew) if not review.strategy]
    needed = {reviewer.name for reviewer in reviewers if reviewer}
    if not crew.executor:
        # One who only manages, or reviews through a strategy, does no work that needs a model.
        needed |= {task.member for task in crew.tasks if task.member}
        for _, review in _reviews(crew):
            taker = crew.find_manager() or crew.reviewer(review)
            needed |= {taker.name} if taker and review.on_exhausted == "escalate" else set()
        reviewing = {str(review.by) for _, review in _reviews(crew)}
        open_tasks = not crew.tasks or any(task.agent is None for task in crew.tasks)
        idle = set() if open_tasks else reviewing
        needed |= {agent.name for agent in crew.able_members(Task("any", ""))} - idle
    return [a for a in crew.members if a.name in needed and not (a.policy or crew.has_model(a))]


def _dependencies(crew: BaseCrew) -> Iterator[Problem]:
    graph = {task.name: crew.prerequisites(task) for task in crew.tasks}
    for task in crew.tasks:
        for index, name in enumerate(task.dependencies):
            if name not in graph:
                path = ("tasks", task.name, "dependencies", index)
                yield Problem(unknown("task", name, graph), path, TASK_NOT_FOUND)
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        cycle = error.args[1][::-1]
        message = f"tasks wait for each other: {' -> '.join(cycle)}. Remove one dependency."
        field = "dependencies" if cycle[1] in crew.task(cycle[0]).dependencies else "for_each"
        yield Problem(message, ("tasks", cycle[0], field), "CREW_CIRCULAR_DEPENDENCY")


def _process(crew: BaseCrew) -> Iterator[Problem]:
    names, manager = [agent.name for agent in crew.agents], crew.find_manager()
    if isinstance(crew.manager, str) and crew.manager not in names:
        yield Problem(unknown("agent", crew.manager, names), ("manager",), MEMBER_NOT_FOUND)
    elif crew.process == "hierarchical" and manager is None:
        message = (
            "it needs a manager: set `manager` or `manager_model`, or give a member that role."
        )
        yield Problem(message, ("process",))
    elif manager and crew.manager_model and manager.model is not crew.manager_model:
        message = f"{manager.name!r} manages, and has a model or a policy already. Remove one."
        yield Problem(message, ("manager_model",))

    if crew.process != "consensus":
        if crew.vote:
            yield Problem('only process="consensus" votes. Set that, or remove this.', ("vote",))
        return
    if len(names) < 2:
        yield Problem("consensus needs several members. Add some.", ("agents",))
    elif len(names) == 2:
        message = f"the crew {crew.name!r} has two members, so consensus means that both agree."
        warnings.warn(DefinitionWarning(message), stacklevel=2)
    for agent in crew.agents:
        once = [tool_name(function) for function in filter(is_once, agent.tools)]
        for name in [*once, *(str(server) for server in agent.mcp if server.once)]:
            message = (
                f"{name} is a `once` tool, and in consensus every member does the "
                "task. Use it in another crew."
            )
            yield Problem(message, ("agents", agent.name, "tools"))


def _contexts(crew: BaseCrew) -> Iterator[Problem]:
    names = {task.name for task in crew.tasks}
    for task in crew.tasks:
        items = task.context if isinstance(task.context, list) else []
        if items and all(isinstance(item, str) and item in names for item in items):
            yield Problem(CONTEXT_IS_DATA, ("tasks", task.name, "context"))


def _holder(crew: BaseCrew, task: Task) -> Iterator[Problem]:
    path, names = ("tasks", task.name), [member.name for member in crew.members]
    if task.team is not None:
        yield from (replace(p, path=(*path, "agent")) for p in task.team.nesting_problems())
        return
    if task.member is not None and task.member not in names:
        yield Problem(unknown("agent", task.member, names), (*path, "agent"), MEMBER_NOT_FOUND)
        return
    needs = ", ".join(task.tools)
    if task.member is None and not crew.able_members(task):
        message = f"no member has all of {needs}. Give them to one" if needs else "add a member"
        yield Problem(f"nobody can do this task: {message}.", path, NO_AVAILABLE_MEMBER)
        return
    everyone = crew.agents if crew.process == "consensus" else ()
    for agent in [crew.agent(task.member)] if task.member else everyone:
        if lacking := [name for name in task.tools if name not in agent.tool_names]:
            message = f"{agent.name!r} lacks {', '.join(lacking)}. Add that to its tools."
            yield Problem(message, (*path, "tools"), NO_AVAILABLE_MEMBER)


def _reviews(crew: BaseCrew) -> Iterator[tuple[FieldPath, Review]]:
    yield from ((("tasks", t.name, "review"), t.review) for t in crew.tasks if t.review)
    falls_to_the_crew = not crew.tasks or not all(task.review for task in crew.tasks)
    if crew.review:
        yield ("review",), crew.review
    elif crew.process == "hierarchical" and crew.find_manager() and falls_to_the_crew:
        yield ("process",), Review()


def _review(crew: BaseCrew, review: Review, path: FieldPath) -> Iterator[Problem]:
    reviewer, by_person = crew.reviewer(review), crew.asks_a_person(review)
    if reviewer is None and review.by is not None and not by_person:
        names = [*(member.name for member in crew.members), "user"]
        yield Problem(unknown("reviewer", str(review.by), names), (*path, "by"), MEMBER_NOT_FOUND)
    elif reviewer is None and not (by_person or review.strategy):
        yield Problem('say who reviews: a member, "user", or a strategy.', (*path, "by"))
    elif by_person and review.strategy:
        yield Problem("a person reviews this. Remove the strategy, or `by`.", (*path, "strategy"))
    elif review.on_exhausted == "escalate" and not (reviewer or crew.find_manager()):
        yield Problem("there is nobody to escalate to. Add a manager.", (*path, "on_exhausted"))


def _output_file(crew: BaseCrew, task: Task, inputs: Mapping[str, Any]) -> Iterator[Problem]:
    """Links count here only if inputs choose the path. The machine that writes it looks again."""
    try:
        output_path(crew.output_dir, task.output_file or "", inputs, follow_links=False)
        if inputs:
            output_path(crew.output_dir, task.output_file or "", inputs, follow_links=True)
    except ValueError as error:
        yield Problem(str(error), ("tasks", task.name, "output_file"), INVALID_CONFIG)


def _embedder(crew: BaseCrew) -> Iterator[Problem]:
    if crew.embedder is not None and crew.memory is None:
        yield Problem("this is for recalling from `memory`. Set that too.", ("embedder",))
    elif isinstance(crew.embedder, Model):
        if any(each.provider != "openai" for each in (crew.embedder, *crew.embedder.fallbacks)):
            yield Problem("use an `openai:` embedding model, or a function.", ("embedder",))
    elif problem := signature_problem(crew.embedder, "text"):
        yield Problem(problem, ("embedder",))
