"""What the shell offers when Tab is pressed."""

import re
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

import typer

from orchestrator.core.errors import OrchestratorError

if TYPE_CHECKING:
    from orchestrator.client.operator import OperatorClient

_NEWEST = 200
# A shell splits, expands or evaluates what it is offered, and an id may hold anything.
_PLAIN_WORD = re.compile(r"\w[\w.+/@-]*")


def run_ids() -> list[str]:
    return _stored(lambda client: (run.id for run in client.list(limit=_NEWEST)))


def request_ids(ctx: typer.Context) -> list[str]:
    # While a line is incomplete, its arguments may be left unparsed.
    run_id = ctx.params.get("run_id") or next(iter(ctx.args), "")
    return _stored(lambda c: (r.id for r in c.get(run_id, by_prefix=True).result().requests))


def statuses() -> list[str]:
    from orchestrator.core.result import STATUSES

    return list(STATUSES)


def priorities() -> list[str]:
    from orchestrator.core.queues import PRIORITIES

    return list(PRIORITIES)


def _stored(look: Callable[["OperatorClient"], Iterable[str]]) -> list[str]:
    """Return words from the database. Pressing Tab makes no database file, and prints no error."""
    from orchestrator.client.operator import OperatorClient

    try:
        with OperatorClient() as client:
            found = look(client) if client.backend.has_database else ()
            return [word for word in found if _PLAIN_WORD.fullmatch(word)]
    except OrchestratorError:
        return []
