"""The text in which commands show a run's children, and the requests of a tree."""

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
from orchestrator.queries.waits import asleep_until
from orchestrator.store import runs
from orchestrator.store.tables import RunRow
from orchestrator.store.transaction import Transaction
from orchestrator.teams.batch.definition import Batch

PAGE_SIZE = 20
_TROUBLES_SHOWN = 5
_REQUESTS_SHOWN = 5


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


def request_texts(result: Result) -> list[str]:
    """Each of the run's own requests, and the oldest of its children's, which may be thousands."""
    run_id = result.run_id
    texts = [views.request_text(run_id, each) for each in result.requests if each.run_id == run_id]
    below = [request for request in result.requests if request.run_id != run_id]
    shown = below[:_REQUESTS_SHOWN]
    texts += [views.request_text(run_id, each, name_of(each.run_id)) for each in shown]
    if more := len(below) - len(shown):
        texts.append(f"Its children have {more:,} more. To list them:\n  orchestrator requests")
    return texts


def name_of(child_id: str) -> str:
    """A child's id and inputs. All the rows of a batch may ask in the same words."""
    given = one_line(given_to_children([child_id]).get(child_id, ""), 200)
    return f"{child_id} ({given})" if given else child_id


def given_to_children(run_ids: Collection[str]) -> dict[str, str]:
    """The task and the inputs of each of these runs that is a child."""

    def look(tx: Transaction) -> dict[str, str]:
        ids = [each for each in run_ids if (row := runs.find(tx, each)) and row.parent_id]
        starts = ((each, start_of(runs.log(tx, each, upto=1))) for each in ids)
        return {each: _given(start.task, start.inputs) for each, start in starts}

    return client().backend.query(look) if run_ids else {}


def sleep_text(run_id: str) -> str | None:
    """Until when a parent's children sleep, if none of them is at work."""

    def look(tx: Transaction, run: RunRow) -> float | None:
        return asleep_until(tx, run) if run.has_open_batches else None

    if (due := client().backend.read(run_id, look)) is None:
        return None
    return (
        f"Its children are waiting, and nothing is due until {views.timestamp(runs.moment(due))}."
    )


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
