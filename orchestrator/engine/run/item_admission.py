"""The checks on a batch's items. Each passes those that a run of its own would."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, cast

from orchestrator.core import jsontext
from orchestrator.core.children import Item
from orchestrator.core.definitions.team import Team
from orchestrator.core.errors import DefinitionError, Problem, UsageError, refuse
from orchestrator.core.events import RunStarted
from orchestrator.core.file_refs import FileRef
from orchestrator.engine.run import admission
from orchestrator.engine.run.admission import RunOptions

MAX_BYTES = 2**30
_BAD_ITEMS_NAMED = 10


def checked_starts(
    what: str | None, team: Team, items: Sequence[Item], options: Mapping[str, Any], shared: Item
) -> tuple[list[str], list[FileRef]]:
    """Return the first event of each item's child, as it is stored, and the files in those.

    An item's inputs go on top of the `shared` ones. The problems of a bad item have the path `what`
    and its index. With no `what` there is one item, and its error is raised as it is.
    """
    if items:
        refuse(list(team.model_problems()))
    common = {name: value for name, value in options.items() if name != "tasks"}
    starts, size = [], 0
    bad: list[list[Problem]] = []
    files: dict[str, FileRef] = {}
    for index, item in enumerate(items):
        try:
            start = _checked(team, item, common, shared)
        except (DefinitionError, UsageError) as error:
            if what is None:
                raise
            bad.append([replace(problem, path=(what, index)) for problem in _problems_in(error)])
            if len(bad) == _BAD_ITEMS_NAMED:
                break
        else:
            starts.append(start.encode())
            new = {ref.digest: ref for ref in start.all_files if ref.digest not in files}
            size += len(starts[-1]) + sum(ref.size for ref in new.values())
            files |= new
        if size > MAX_BYTES:
            message = (
                "the items come to over 1 GB. Split them up, or pass the addresses of large data."
            )
            raise UsageError(message, code="TOO_LARGE")
    refuse([problem for problems in bad for problem in problems])
    return starts, list(files.values())


def digest_of(starts: Sequence[str]) -> str:
    return jsontext.digest([jsontext.digest(jsontext.decode(start)) for start in starts])


def _checked(team: Team, item: Item, options: Mapping[str, Any], shared: Item) -> RunStarted:
    if item.task is not None and shared.task is not None:
        raise UsageError(
            "it has a task of its own, and the run gives all items one. Remove either."
        )
    inputs = {**shared.inputs, **item.inputs} if shared.inputs else item.inputs
    task = shared.task if item.task is None else item.task
    own = {"inputs": inputs, "files": shared.files + item.files}
    _, start = admission.checked_request(team, task, cast(RunOptions, {**options, **own}))
    admission.check_start(team.for_run(start), start)
    return start


def _problems_in(error: DefinitionError | UsageError) -> list[Problem]:
    if isinstance(error, DefinitionError):
        return error.problems
    return [Problem(str(error), code=error.code)]
