"""What a team takes from a row, and the remarks on rows that are worth a warning."""

import functools
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from orchestrator.core.children import Item
from orchestrator.core.definitions.inputs import Entered, Input
from orchestrator.core.definitions.team import Team
from orchestrator.core.errors import Problem
from orchestrator.core.text import folded_name
from orchestrator.teamfiles.documents import refusal
from orchestrator.teams.kinds import KINDS
from orchestrator.teams.workflow.definition import TASK, Workflow

_NAMES_SHOWN = 10
_NO_MARKS = "with no units or thousands separators"
_SPELLINGS = {
    "int": f"1234 or -5, {_NO_MARKS}",
    "float": f"1234.5 or -0.5, {_NO_MARKS}",
    "Decimal": f"1234.5 or -0.5, {_NO_MARKS}",
    "bool": "true, false, yes or no",
    "date": "2030-01-31",
    "datetime": "2030-01-31T09:00Z",
}


class Columns:
    """The inputs that rows may give to a team. `shared` names those that all rows have already."""

    def __init__(self, team: Team, shared: Collection[str]) -> None:
        self.team_name = team.name
        self.keeps_others = not isinstance(team, Workflow)
        """A workflow takes only its parameters. Other teams have any input in `ctx.inputs`."""
        self.inputs = team.declared_inputs()
        self._has_task_column = self.keeps_others and TASK not in self.inputs
        if self._has_task_column:
            self.inputs[TASK] = Input(TASK, required=KINDS[team.kind].needs_task(team))
        self.shared = given = {name.replace("-", "_") for name in shared}
        self.required = [n for n, each in self.inputs.items() if each.required and n not in given]
        self._by_folded_name = {folded_name(name): name for name in self.inputs}
        self.input_for = functools.lru_cache(10_000)(self._input_for)

    def _input_for(self, heading: str) -> str | None:
        """The input that a heading names, whatever its case, spacing and punctuation."""
        if heading.strip() in self.inputs:
            return heading.strip()
        return self._by_folded_name.get(folded_name(heading) or "no name")

    def keys(self, headings: Collection[str], line: int) -> list[str]:
        """The key in a row's inputs for each heading."""
        found: dict[str, str] = {}
        for heading in headings:
            key = self.input_for(heading) or heading.strip()
            if key in found:
                both = f"{found[key]!r:.60} and {heading!r:.60}"
                raise refusal(f"{both} name the same input. Rename or remove one.", line)
            found[key] = heading
        return list(found)

    def from_cells(self, cells: Mapping[str, str]) -> dict[str, Any]:
        """A table's row as inputs. An empty cell leaves an input to its default, if it has one."""
        row: dict[str, Any] = {}
        for key, text in cells.items():
            if text.strip() or (declared := self.inputs.get(key)) is None:
                row[key] = Entered(text)
            elif key in self.required:
                is_none = not declared.is_text and declared.misfit(None) is None
                row[key] = None if is_none else Entered(text)
        return row

    def how_to_write(self, name: str) -> str:
        """A sentence to add to an error, for the types that spreadsheets write in local ways."""
        spelling = _SPELLINGS.get(self.inputs[name].type.removesuffix(" | None"))
        return f" Write it like {spelling}." if spelling else ""

    def item(self, row: dict[str, Any] | str) -> Item:
        if isinstance(row, str):
            return Item(task=row)
        task = row.pop(TASK, None) if self._has_task_column else None
        return Item(str(task) if isinstance(task, Entered) else task, row)


@dataclass
class Remarks:
    """Warnings about a file. One that holds for many lines is made once, at the first."""

    _lines: dict[str, list[int]] = field(default_factory=dict)

    def add(self, message: str, line: int) -> None:
        self._lines.setdefault(message, []).append(line)

    def as_problems(self, file: str) -> list[Problem]:
        def more(lines: list[int]) -> str:
            return f" The same goes for {len(lines) - 1:,} more." if lines[1:] else ""

        return [
            Problem(message + more(lines), file=file, line=lines[0])
            for message, lines in self._lines.items()
        ]


def listed(names: Collection[str]) -> str:
    shown = [f"{name!r:.60}" for name in list(names)[:_NAMES_SHOWN]]
    return ", ".join(shown) + ", ..." * (len(names) > _NAMES_SHOWN)
