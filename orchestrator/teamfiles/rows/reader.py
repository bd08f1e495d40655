"""`read_rows`, which gives a file's rows as items, and can name the line of each."""

import contextlib
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from orchestrator.core import jsontext
from orchestrator.core.children import MAX_ITEMS, Item
from orchestrator.core.definitions.team import Team
from orchestrator.core.errors import DefinitionError, Problem
from orchestrator.teamfiles.documents import read_text
from orchestrator.teamfiles.rows.columns import Columns, Remarks, listed, refusal
from orchestrator.teamfiles.rows.csv_rows import csv_rows
from orchestrator.teamfiles.rows.json_rows import json_rows

_SPLIT = "Split it, and submit each part."
_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods", ".numbers")


@dataclass(frozen=True)
class Rows:
    file: str
    items: list[Item]
    lines: list[int]
    """The line on which each item begins."""
    warnings: list[Problem]

    @contextlib.contextmanager
    def locating(self) -> Iterator[None]:
        """Name the file and the line in what a submit says of an item."""
        try:
            yield
        except DefinitionError as error:
            raise DefinitionError(*map(self._located, error.problems)) from None

    def _located(self, problem: Problem) -> Problem:
        match problem.path:
            case ("each", int(index), *_):
                return replace(problem, path=(), file=self.file, line=self.lines[index])
        return problem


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
                for key in (key for key in columns.required if _is_blank(row.get(key))):
                    remarks.add(f"{key!r} is empty in this row.", line)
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
    return Rows(str(file), items, lines, warnings)


def _rows_in(
    file: Path, columns: Columns, remarks: Remarks
) -> Iterator[tuple[int, dict[str, Any] | str]]:
    suffix = file.suffix.lower()
    if suffix in _WORKBOOKS:
        raise refusal("is a workbook. Save its sheet as CSV in UTF-8, and give that file.")
    text = read_text(file, jsontext.MAX_BYTES, _SPLIT)
    # A pipe, such as /dev/stdin, has no suffix to go by.
    if suffix in (".jsonl", ".ndjson", ".json") or (not suffix and text.lstrip().startswith("{")):
        return json_rows(text, columns)
    return csv_rows(text, columns, remarks)


def _is_blank(value: Any) -> bool:
    return isinstance(value, str) and not value.strip()
