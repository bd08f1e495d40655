"""Which amendments a crew accepts: any change to what is to come, but none to work under way."""

from collections.abc import Iterator

from orchestrator.core.errors import Problem
from orchestrator.teams.crew.checks import MEMBER_NOT_FOUND, TASK_NOT_FOUND
from orchestrator.teams.crew.definition import Crew
from orchestrator.teams.crew.flow.state import CrewState, TaskProgress
from orchestrator.teams.crew.flow.tasks import is_reassigned
from orchestrator.teams.crew.item_crew import ItemCrew
from orchestrator.teams.crew.options import INVALID_CONFIG
from orchestrator.teams.crew.task import Task


def check_amendment(old: Crew, new: Crew, state: CrewState) -> Iterator[Problem]:
    active = state.under_way()
    started = active | state.failed | state.resumed
    tasks, members = {task.name: task for task in new.tasks}, [m.name for m in new.members]
    if started and new.process != old.process:
        yield Problem(
            "tasks are under way in the old process. Keep it.", ("process",), INVALID_CONFIG
        )
    for name in (*state.completed, *started):
        if name not in tasks:
            yield Problem(f"{name!r} has started already. Keep it.", ("tasks",), TASK_NOT_FOUND)
            continue
        path, was, now = ("tasks", name, "agent"), old.task(name), tasks[name]
        if name in started and (was.for_each or now.for_each):
            yield from _item_problems(old, new, name, is_active=name in active)
        if (was.team and was.team.kind) != (now.team and now.team.kind):
            message = "it has started, so a team can't take it over or give it up. Keep it."
            yield Problem(message, path, INVALID_CONFIG)
        elif name in active and was.member != now.member:
            yield Problem("it is under way, and stays with its member.", path, INVALID_CONFIG)
        elif name in active or (name in started and not is_reassigned(new, now, started[name])):
            needed = _needed(old, started[name], active=name in active)
            for member in sorted(needed - set(members)):
                message = f"{member!r} is at work on {name!r}. Remove it once that has completed."
                yield Problem(message, ("agents",), MEMBER_NOT_FOUND)


def _item_problems(old: Crew, new: Crew, name: str, *, is_active: bool) -> Iterator[Problem]:
    was, now, path = old.task(name), new.task(name), ("tasks", name, "for_each")
    if was.for_each != now.for_each and not is_active:
        return  # it starts afresh
    listing = old.listing_input(was)
    if (was.for_each, listing) != (now.for_each, new.listing_input(now)):
        yield Problem("it has started, and keeps its items. Leave this.", path, INVALID_CONFIG)
    elif listing and _is_given(new, now, listing) and not _is_given(old, was, listing):
        message = f"its items have started without the input {listing!r}. Don't use that in it."
        yield Problem(message, path, INVALID_CONFIG)


def _is_given(crew: Crew, task: Task, listing: str) -> bool:
    return listing in ItemCrew.of(crew, task, {}).declared_inputs()


def _needed(crew: Crew, progress: TaskProgress, *, active: bool) -> set[str]:
    names = {progress.holder, *progress.awaited}
    if progress.phase != "reviewing":
        names |= set(progress.failed_steps)
    elif active:  # a review that failed can go to someone else
        names.add(progress.reviewer)
    return {member.name for member in crew.members} & names
