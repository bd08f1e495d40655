"""`read_rows`, which gives a file's rows as items, and can name the line of each."""

import contextlib
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from orchestrator.core import jsontext
from orchestrator.core.children import MAX_ITEMS, Item
from orchestrator.core.definitions.inputs import Entered
from orchestrator.core.definitions.team import Team
from orchestrator.core.errors import DefinitionError, Problem
from orchestrator.teamfiles.documents import read_text, refusal
from orchestrator.teamfiles.rows.columns import Columns, Remarks, listed
from orchestrator.teamfiles.rows.csv_rows import csv_rows
from orchestrator.teamfiles.rows.json_rows import json_rows
from orchestrator.teams.workflow.definition import TASK

_SPLIT = "Split it, and submit each part."
_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods", ".numbers")
_FENCED = re.compile(r"\s*```\w*(\n.*\n)```\s*", re.S)
_LIKE_JSON = re.compile(r"\s*(\[\s*)?\{")
_INPUT_NAMED = re.compile(r"(?:the|unknown) input '([^']+)'")


@dataclass(frozen=True)
class Rows:
    file: str
    items: list[Item]
    lines: list[int]
    """The line on which each item begins."""
    warnings: list[Problem]
    columns: Columns

    @contextlib.contextmanager
    def locating(self) -> Iterator[None]:
        """Name the file and the line in what a submit says of an item."""
        try:
            yield
        except DefinitionError as error:
            raise DefinitionError(*dict.fromkeys(map(self._located, error.problems))) from None

    def _located(self, problem: Problem) -> Problem:
        match problem.path:
            case ("each", int(index), *_):
                return self._at_row(replace(problem, path=()), index)
        return problem

    def _at_row(self, problem: Problem, index: int) -> Problem:
        inputs, message = self.items[index].inputs, problem.message
        name = named[1] if (named := _INPUT_NAMED.match(message)) else ""
        if name not in inputs and name.replace("-", "_") in self.columns.shared:
            return problem  # the fault is in what all rows were given, and not in the file
        if name in self.columns.inputs and isinstance(text := inputs.get(name), Entered):
            message += f" This row has {str(text)!r:.60}.{self.columns.how_to_write(name)}"
        return replace(problem, message=message, file=self.file, line=self.lines[index])


def read_rows(file: Path, team: Team, shared: Collection[str] = ()) -> Rows:
    """Read the rows for a team. `shared` names the inputs, and `task`, that all rows are given."""
    columns, remarks = Columns(team, shared), Remarks()
    items: list[Item] = []
    lines: list[int] = []
    unused: dict[str, int] = {}
    try:
        for line, row in _rows_in(file, columns, remarks):
            if len(items) == MAX_ITEMS:
                raise refusal(f"the file has over {MAX_ITEMS:,} rows. {_SPLIT}", line)
            if isinstance(row, dict):
                for key in [] if columns.keeps_others else [*row]:
                    if key not in columns.inputs:
                        unused.setdefault(key, line)
                        del row[key]
                _remark_on_gaps(row, line, columns, remarks)
            items.append(columns.item(row))
            lines.append(line)
        if not items:
            raise refusal("has no rows. Add one for each run, below the header if it is CSV.")
    except DefinitionError as error:
        raise DefinitionError(*(replace(p, file=str(file)) for p in error.problems)) from None
    warnings = remarks.as_problems(str(file))
    if unused:
        message = (
            f"{team.name!r} has no parameter for {listed(unused)}, so the runs and their export "
            f"go without. To keep a column, add one. It has {listed(columns.inputs) or 'none'}."
        )
        warnings.append(Problem(message, file=str(file)))
    return Rows(str(file), items, lines, warnings, columns)


def _rows_in(
    file: Path, columns: Columns, remarks: Remarks
) -> Iterator[tuple[int, dict[str, Any] | str]]:
    suffix = file.suffix.lower()
    if suffix in _WORKBOOKS:
        raise refusal("is a workbook. Save its sheet as CSV in UTF-8, and give that file.")
    text = read_text(file, jsontext.MAX_BYTES, _SPLIT)
    if fenced := _FENCED.fullmatch(text):  # as copied from a chat; the lines keep their numbers
        text = "\n" * text.count("\n", 0, fenced.start(1)) + fenced[1]
    # A pipe, such as /dev/stdin, has no suffix to go by.
    if suffix in (".jsonl", ".ndjson", ".json") or (not suffix and _LIKE_JSON.match(text)):
        return json_rows(text, columns)
    return csv_rows(text, columns, remarks)


def _remark_on_gaps(row: dict[str, Any], line: int, columns: Columns, remarks: Remarks) -> None:
    for key in columns.required:
        value = row.get(key, ...)
        if isinstance(value, str) and not value.strip():
            remarks.add(f"{key!r} is empty in this row.", line)
        elif value is None and columns.keeps_others and key != TASK:
            remarks.add(f"{key!r} is null in this row, so the team's text will say null.", line)
