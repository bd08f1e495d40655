"""The text in which commands show a run's children."""

import math
from collections.abc import Collection, Mapping
from typing import Any

from orchestrator.cli import views
from orchestrator.cli.options import client
from orchestrator.cli.terminal import one_line
from orchestrator.core.errors import UsageError
from orchestrator.core.events import start_of
from orchestrator.core.jsontext import as_text
from orchestrator.core.result import Result, Status
from orchestrator.queries import children
from orchestrator.queries.activity import activity_of
from orchestrator.queries.children import FAILED_FIRST, ItemView
from orchestrator.store import runs
from orchestrator.store.tables import RunRow
from orchestrator.store.transaction import Transaction
from orchestrator.teams.batch.definition import Batch

PAGE_SIZE = 20
_TROUBLES_SHOWN = 5


def is_batch(run_id: str) -> bool:
    return isinstance(client().get(run_id).team, Batch)


def export_command(run_id: str) -> str:
    return _with_options("export", run_id, "--format csv")


def page_text(run_id: str, page: int) -> str:
    """A page of the children, failed ones first, and the command for the next."""
    total = sum(client().backend.read(run_id, children.counts).values())
    pages = math.ceil(total / PAGE_SIZE)
    if page > pages:
        has = f"its children end on page {pages:,}" if pages else "it has no children"
        raise UsageError(f"run {run_id!r} has no page {page:,}: {has}. Leave out --page.")
    lines = [_table(_items(run_id, FAILED_FIRST, PAGE_SIZE, (page - 1) * PAGE_SIZE))]
    if page < pages:
        following = _with_options("show", run_id, f"--page {page + 1}")
        lines.append(f"Page {page:,} of {pages:,}. For the next:\n  {following}")
    return "\n".join([*lines, f"For all of them, in full:\n  {export_command(run_id)}"])


def trouble_texts(result: Result) -> list[str]:
    """The first children that keep a run from completing, but for those that ask a person."""
    run_id, asking = result.run_id, {request.run_id for request in result.requests}
    if result.status == "waiting":
        waiting = _items(run_id, ["waiting"], _TROUBLES_SHOWN)
        ids = [item.run_id for item in waiting if item.run_id and item.run_id not in asking]
        waits = [(each, client().backend.read(each, activity_of).waits) for each in ids]
        return [f"\n{views.wait_text(each, wait)}" for each, found in waits for wait in found]
    if not (result.error and (failed := _items(run_id, ["failed"], _TROUBLES_SHOWN))):
        return []
    more = result.children.get("failed", 0) - len(failed)
    rest = f"{more:,} more failed. To see them:\n  {views.command('show', run_id)}"
    return [_table(failed), *[rest] * (more > 0)]


def asker_line(child_id: str) -> str:
    """Say which child asks, since all the rows of a batch may ask in the same words."""
    start = client().backend.read(child_id, lambda tx, row: start_of(runs.log(tx, row.id, upto=1)))
    given = one_line(_given(start.task, start.inputs), 200)
    return f"The child {child_id} asks{f' ({given})' if given else ''}:"


def _items(run_id: str, statuses: Collection[Status], limit: int, skip: int = 0) -> list[ItemView]:
    def look(tx: Transaction, run: RunRow) -> list[ItemView]:
        found = children.page(tx, run, offset=skip, limit=limit, statuses=statuses)
        return children.as_they_stand(tx, found)

    return client().backend.read(run_id, look)


def _table(items: list[ItemView]) -> str:
    rows = [
        (
            str(item.index),
            item.run_id or "",
            one_line(item.team, 30),
            item.status,
            views.cost_cell(item.usage),
            one_line(_given(item.task, item.inputs), 40),
            one_line(str(item.error or ("" if item.output is None else as_text(item.output))), 100),
        )
        for item in items
    ]
    header = ("ITEM", "RUN", "TEAM", "STATUS", "COST", "INPUTS", "OUTPUT OR ERROR")
    return views.table([header, *rows])


def _given(task: str | None, inputs: Mapping[str, Any]) -> str:
    pairs = [f"{name}={as_text(value)}" for name, value in inputs.items()]
    return " ".join([task, *pairs] if task else pairs)


def _with_options(verb: str, run_id: str, options: str) -> str:
    """After the `--` that precedes an id such as `-a`, an option would be taken for an argument."""
    whole = views.command(verb, run_id)
    return whole.replace(" -- ", f" {options} -- ", 1) if run_id[0] == "-" else f"{whole} {options}"
