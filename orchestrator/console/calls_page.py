"""The page with a run's model and tool calls."""

from functools import partial
from typing import Annotated
from urllib.parse import urlencode

from fastapi import APIRouter, HTTPException, Query, Request, Response

from orchestrator.console.addresses import ShownRun, TheClient, run_path
from orchestrator.console.renderer import page
from orchestrator.queries.calls import calls_of
from orchestrator.store import runs

router = APIRouter(include_in_schema=False)

_ROWS = 50


@router.get("/runs/{run_id}/calls")
def calls_page(
    request: Request,
    client: TheClient,
    run: ShownRun,
    after: Annotated[int, Query(ge=0)] = 0,
    number: Annotated[int | None, Query(ge=1)] = None,
) -> Response:
    """With a `number`, it shows that one call whole."""
    backend, skipped = client.backend, number - 1 if number else after
    look = partial(calls_of, backend.engine, after=skipped, limit=1 if number else _ROWS)
    found, total = backend.read(run.id, look)
    if number and not found:
        raise HTTPException(404, "This run has no such call.")
    born = runs.moment(backend.row(run.id).created_at).isoformat()
    return page(
        request,
        "calls.html",
        run_id=run.id,
        calls=list(enumerate(found, skipped + 1)),
        whole=bool(number),
        after=after,
        total=total,
        size=_ROWS,
        address=f"{run_path(run.id)}/calls?{urlencode({'born': born})}",
    )
