"""A run's children as a table, in CSV or JSON Lines. It is made a line at a time."""

import csv
import io
import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from orchestrator.core import jsontext
from orchestrator.core.definitions.model import Usage

TableFormat = Literal["csv", "jsonl"]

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
