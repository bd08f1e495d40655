"""The pages that only read."""

from functools import partial
from typing import Annotated
from urllib.parse import quote, urlencode

from fastapi import APIRouter, Query, Request, Response
from starlette.exceptions import HTTPException

from orchestrator.client.filters import MAX_PAGE, page_of
from orchestrator.client.ids import generated_id
from orchestrator.console import advice, diagrams, filters, phrases, texts
from orchestrator.console.addresses import ShownRun, TheClient, TheRun, run_path
from orchestrator.console.renderer import page
from orchestrator.core import jsontext
from orchestrator.core.errors import RunNotFound, UsageError
from orchestrator.core.result import STATUSES
from orchestrator.queries import excerpts, inbox, journal, run_lists, run_page

router = APIRouter(include_in_schema=False)

_ROWS = 50
_TASKS = 200

Position = Annotated[int | None, Query(ge=0, lt=2**31)]


@router.get("/")
def runs(request: Request, client: TheClient, after: str | None = None) -> Response:
    given, found, error = filters.typed(request.query_params), [], None
    try:
        rows = page_of(client.backend, _ROWS + 1, after, filters.read(given))
        found = client.backend.query(
            lambda tx: run_lists.listing(client.backend.engine, tx, rows(tx))
        )
    except RunNotFound:
        error = "The run that this page begins after has been deleted. Go back to the newest."
    except UsageError as mistake:
        error = phrases.of(mistake)
    older = found[_ROWS:] and urlencode(given | {"after": found[_ROWS - 1].summary.run_id})
    return page(
        request,
        "runs.html",
        422 if error else 200,
        error=error,
        runs=found[:_ROWS],
        given=given,
        older=older,
        after=after,
        statuses=STATUSES,
        teams=list(client.teams()),
    )


@router.get("/runs/{run_id}")
def run(
    request: Request,
    client: TheClient,
    run: TheRun,
    since: Position = None,
    upto: Annotated[int | None, Query(ge=1)] = None,
    has: Position = None,
    watch: Annotated[tuple[int, ...], Query(max_length=excerpts.MOST_WATCHED)] = (),
    born: str | None = None,
    calls: Annotated[int | None, Query(ge=1)] = None,
    had_waits: bool = False,
) -> Response:
    """`has`, `watch`, `born` and `had_waits` are for the page's own updates."""
    watched = sorted({number for number in watch if 0 < number <= (has or 0)})
    seen = _inspect(client, run, excerpts.Window(since, upto, has, watched), calls)
    created = seen.summary.created_at.isoformat()
    if born not in (None, created):  # the run that the page shows is gone, and this one has its id
        raise RunNotFound("that run has been deleted.")
    declared = getattr(seen.team, "tasks", ())[:_TASKS]
    causes = [task.cause for task in seen.tasks.values() if task.cause and task.error]
    shown = seen.transcript
    is_behind = shown.has_later and has is not None  # it grows, and has more to fetch
    is_latest = is_behind or not shown.has_later
    # The page's next update asks only for what it lacks, so its cost doesn't grow with the page.
    update: dict[str, object] = {"since": shown.since, "has": shown.upto, "watch": shown.watched}
    same = {name: at for name, at in {"since": since, "upto": upto}.items() if at is not None}
    # Once the form for signals is there it stays, since the reader may be typing in it.
    has_waits = had_waits or bool(seen.activity.waits or seen.untaken.count)
    kept = {"born": created, "calls": calls, "had_waits": has_waits}
    kept = {name: value for name, value in kept.items() if value}
    query = urlencode((update if is_latest else same) | kept, doseq=True)
    return page(
        request,
        "run.html",
        run=seen.summary,
        seen=seen,
        has_broker=client.backend.settings.broker_url is not None,
        is_latest=is_latest,
        has_waits=has_waits,
        offered_id=generated_id(),
        is_live=is_behind or seen.summary.status not in ("completed", "cancelled"),
        update=f"{run_path(run.id)}?{query}",
        born=f"?{urlencode({'born': created})}",
        cure=seen.summary.error and advice.cure(seen.summary.error, causes),
        graph=diagrams.graph({task.name: task.dependencies for task in declared}),
        timeline=diagrams.timeline(seen.spans),
    )


@router.get("/runs/{run_id}/output")
def output(client: TheClient, run: ShownRun) -> Response:
    seen = _inspect(client, run, excerpts.Window())
    if seen.output is None:
        raise HTTPException(404, "This run has no output.")
    name = quote(f"{run.id}-output.{'txt' if isinstance(seen.output, str) else 'json'}", safe="")
    headers = {"Content-Disposition": f"attachment; filename*=UTF-8''{name}"}
    return _plain(jsontext.as_text(seen.output), headers)


@router.get("/runs/{run_id}/texts/{event_id}/{part}")
def whole_text(client: TheClient, run: ShownRun, event_id: int, part: str) -> Response:
    find = partial(excerpts.entry, event_id=event_id)
    entry = client.backend.read(run.id, find) if 0 < event_id < 2**31 else None
    if (text := texts.of(entry).get(part) if entry else None) is None:
        raise HTTPException(404, "This run has no such text.")
    return _plain(text)


@router.get("/runs/{run_id}/calls/{step}/{place}/{part}")
def whole_text_of_call(
    client: TheClient, run: ShownRun, step: int, place: str, part: str
) -> Response:
    is_a_place = 0 < step < 2**31 and place.replace(".", "").isalnum()
    find = partial(journal.find, step=step, place=place)
    call = client.backend.read(run.id, find) if is_a_place else None
    if (text := texts.of_call(call).get(part.capitalize()) if call else None) is None:
        raise HTTPException(404, "This run has no such text.")
    return _plain(text)


def _inspect(
    client: TheClient, run: TheRun, window: excerpts.Window, last_call: int | None = None
) -> run_page.RunView:
    look = partial(run_page.inspect, client.backend.engine, window=window, last_call=last_call)
    return client.backend.read(run.id, look)


def _plain(text: str, headers: dict[str, str] | None = None) -> Response:
    """UTF-8 has no lone surrogates, so one is written as its escape."""
    return Response(text.encode(errors="backslashreplace"), 200, headers, "text/plain")


@router.get("/runs/{run_id}/requests/{request_id}")
def one_request(request: Request, client: TheClient, run: TheRun, request_id: str) -> Response:
    find = partial(inbox.find, client.backend.engine, request_id=request_id)
    return page(request, "request.html", asked=client.backend.read(run.id, find), is_late=False)


@router.get("/inbox")
def open_requests(
    request: Request, client: TheClient, limit: Annotated[int, Query(ge=1, le=MAX_PAGE)] = _ROWS
) -> Response:
    found = client.backend.query(partial(inbox.oldest, client.backend.engine, limit=limit + 1))
    more = len(found) > limit and min(limit * 4, MAX_PAGE)
    return page(request, "inbox.html", requests=found[:limit], more=more, workers=client.workers())


@router.get("/workers")
def workers(request: Request, client: TheClient) -> Response:
    live, stopped = client.workers(), client.backend.query(run_lists.stopped_workers)
    return page(
        request,
        "workers.html",
        workers=live,
        stopped=[w for w in stopped if all(w.id != o.id for o in live)],
        queues=client.queues(),
    )
