"""A run's children as a table, in CSV or JSON Lines. It is made a line at a time."""

import csv
import io
import itertools
import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

from orchestrator.core import jsontext
from orchestrator.core.definitions.model import Usage
from orchestrator.core.errors import UsageError
from orchestrator.queries import children
from orchestrator.queries.children import ItemView
from orchestrator.store.tables import RunRow
from orchestrator.store.transaction import Transaction

TableFormat = Literal["csv", "jsonl"]
Read = Callable[[Callable[[Transaction, RunRow], Any]], Any]
"""Calls a function in a transaction, with the run's row."""

_ITEMS_A_READ = 200
_RESULT_COLUMNS = (
    *("status", "output", "error"),
    *("input_tokens", "output_tokens", "cost_usd", "run_id"),
)
# Spreadsheets skip what can't be seen before they look for a formula's first sign.
_LIKE_A_FORMULA = re.compile(
    r"[\t\r\n]|[\x00-\x20\s\u200b-\u200f\u2060\ufeff]*[=+\-@\uff1d\uff0b\uff0d\uff20]"
)
_NEGATIVE_NUMBER = re.compile(r"-[0-9]+([.,][0-9]+)?")


@dataclass(frozen=True)
class TableRow:
    inputs: Mapping[str, Any]
    """These include the `task`, if the item has one."""
    status: str
    output: Any
    error: str | None
    usage: Usage
    run_id: str | None


def export_lines(read: Read, form: TableFormat) -> Iterator[str]:
    """The lines of a run's table. No transaction stays open while a slow reader takes them."""
    total = read(_count)
    # A batch that begins between the two passes would bring inputs that have no column.
    return table_lines(form, lambda: itertools.islice(_rows(read), total))


def _count(tx: Transaction, run: RunRow) -> int:
    if not run.has_children:
        raise UsageError(
            f"run {run.id!r} has no children, and a table has a row for each. Export it as json or "
            "markdown, or start a batch with --each."
        )
    return sum(children.counts(tx, run).values())


def _rows(read: Read) -> Iterator[TableRow]:
    last = None
    while items := read(partial(_next_items, after=last)):
        yield from map(_row, items)
        last = items[-1]


def _next_items(tx: Transaction, run: RunRow, after: ItemView | None) -> list[ItemView]:
    return children.as_they_stand(tx, children.in_order(tx, run, _ITEMS_A_READ, after))


def _row(item: ItemView) -> TableRow:
    inputs = item.inputs
    if item.task is not None:
        inputs = {"task": item.task} | {
            "input.task" if name == "task" else name: value for name, value in inputs.items()
        }
    error = str(item.error) if item.error else None
    return TableRow(inputs, item.status, item.output, error, item.usage or Usage(), item.run_id)


def table_lines(form: TableFormat, rows: Callable[[], Iterable[TableRow]]) -> Iterator[str]:
    """Yield the table's lines. `rows` is called twice: the first pass finds the inputs' names."""
    names = [*dict.fromkeys(name for row in rows() for name in row.inputs)]
    headings = _headings(names)
    if form == "csv":
        yield _csv_line([*headings.values(), *_RESULT_COLUMNS])
    for row in rows():
        spent = (row.usage.input_tokens, row.usage.output_tokens, row.usage.cost_usd)
        results = (row.status, row.output, row.error, *spent, row.run_id)
        if form == "csv":
            yield _csv_line([*map(row.inputs.get, names), *results])
        else:
            inputs = {headings[name]: value for name, value in row.inputs.items()}
            yield (
                jsontext.portable(inputs | dict(zip(_RESULT_COLUMNS, results, strict=True))) + "\n"
            )


def _headings(names: list[str]) -> dict[str, str]:
    """Each input's heading. One with the name of a result's column, in any case, gets a prefix."""
    taken, headings = {*names, *_RESULT_COLUMNS}, {}
    for name in names:
        heading = name
        if name.strip().lower() in _RESULT_COLUMNS:
            while heading in taken:
                heading = f"input.{heading}"
        taken.add(heading)
        headings[name] = heading
    return headings


def _csv_line(values: Iterable[Any]) -> str:
    line = io.StringIO()
    # All text is quoted, so that a reader that also splits at ";" or a tab makes no new cells.
    csv.writer(line, quoting=csv.QUOTE_NONNUMERIC).writerow(map(_cell, values))
    return line.getvalue().encode(errors="backslashreplace").decode()  # for lone surrogates


def _cell(value: Any) -> str | int | float:
    if isinstance(value, int) and not isinstance(value, bool):
        return value
    if isinstance(value, float) and math.isfinite(value):
        return value
    text = "" if value is None else jsontext.as_text(value)
    is_risky = _LIKE_A_FORMULA.match(text) and not _NEGATIVE_NUMBER.fullmatch(text)
    return f"'{text}" if is_risky else text
