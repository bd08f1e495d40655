"""The list of a run's children in an address: which of them, and from where."""

from dataclasses import replace
from typing import Annotated, cast
from urllib.parse import urlencode

from fastapi import Depends, Query
from pydantic import StringConstraints

from orchestrator.console.addresses import run_path
from orchestrator.core.result import STATUSES, Status
from orchestrator.queries.child_pages import ROWS, Position, Selection

_NUMBER = "[0-9]{1,9}"
_Position = Annotated[
    str, StringConstraints(pattern=f"^({'|'.join(STATUSES)})-[0-9a-f]{{1,64}}-{_NUMBER}$")
]
_Call = Annotated[str, StringConstraints(pattern=f"^{_NUMBER}-[0-9A-Za-z.]+$")]


def _position(text: str) -> Position:
    status, batch, number = text.split("-")
    return Position(cast(Status, status), batch, int(number))


async def _selection(
    status: Status | None = None,
    call: _Call | None = None,
    after: _Position | None = None,
    before: _Position | None = None,
    held: Annotated[tuple[_Position, ...], Query(max_length=ROWS)] = (),
) -> Selection:
    step, _, place = (call or "").partition("-")
    return Selection(
        status=status,
        call=(int(step), place) if call else None,
        after=_position(after) if after else None,
        before=_position(before) if before else None,
        held=[*map(_position, held)],
    )


TheSelection = Annotated[Selection, Depends(_selection)]


def query(wanted: Selection) -> dict[str, object]:
    def text(parts: tuple[object, ...] | None) -> str:
        return "-".join(map(str, parts or ()))

    given: dict[str, object] = {"status": wanted.status, "held": [*map(text, wanted.held)]}
    given |= {name: text(getattr(wanted, name)) for name in ("call", "after", "before")}
    return {name: value for name, value in given.items() if value}


def address(run_id: str, wanted: Selection | None = None, **changes: object) -> str:
    """Return the address of the list's first page, unless the `changes` name another."""
    first = replace(wanted or Selection(), after=None, before=None, held=())
    given = urlencode(query(replace(first, **changes)))  # type: ignore[arg-type]
    return f"{run_path(run_id)}{'?' * bool(given)}{given}#children"
