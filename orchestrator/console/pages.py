"""The pages that only read."""

from dataclasses import replace
from functools import partial
from typing import Annotated
from urllib.parse import urlencode

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import RedirectResponse
from starlette.exceptions import HTTPException

from orchestrator.client.filters import MAX_PAGE, filter_of, page_of
from orchestrator.client.ids import generated_id
from orchestrator.console import advice, child_lists, diagrams, downloads, filters, phrases, texts
from orchestrator.console.addresses import ShownRun, TheClient, TheRun, run_path
from orchestrator.console.renderer import page
from orchestrator.core import jsontext
from orchestrator.core.definitions.model import Usage
from orchestrator.core.errors import RunNotFound, UsageError
from orchestrator.core.result import STATUSES
from orchestrator.queries import child_pages, excerpts, journal, run_lists, run_page, tree_requests
from orchestrator.queries.item_tables import TableFormat
from orchestrator.store.calls import usage_by_agent
from orchestrator.teams.crew.base import BaseCrew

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
    wanted: child_lists.TheSelection,
    since: Position = None,
    upto: Annotated[int | None, Query(ge=1)] = None,
    has: Position = None,
    watch: Annotated[tuple[int, ...], Query(max_length=excerpts.MOST_WATCHED)] = (),
    born: str | None = None,
    calls: Annotated[int | None, Query(ge=1)] = None,
    had_waits: bool = False,
) -> Response:
    """`has`, `watch`, `held`, `born` and `had_waits` are for the page's own updates."""
    watched = sorted({number for number in watch if 0 < number <= (has or 0)})
    window = excerpts.Window(since, upto, has, watched)
    look = partial(run_page.inspect, window=window, last_call=calls, wanted=wanted)
    seen = client.backend.read(run.id, partial(look, client.backend.engine))
    created = seen.summary.created_at.isoformat()
    if born not in (None, created):  # the run that the page shows is gone, and this one has its id
        raise RunNotFound("that run has been deleted.")
    team, needs = seen.team, {}
    if isinstance(team, BaseCrew):
        needs = {task.name: team.prerequisites(task) for task in team.tasks[:_TASKS]}
    causes = [task.cause for task in seen.tasks.values() if task.cause and task.error]
    shown = seen.transcript
    is_behind = shown.has_later and has is not None  # it grows, and has more to fetch
    is_latest = is_behind or not shown.has_later
    # The page's next update asks only for what it lacks, so its cost doesn't grow with the page.
    update: dict[str, object] = {"since": shown.since, "has": shown.upto, "watch": shown.watched}
    same = {name: at for name, at in {"since": since, "upto": upto}.items() if at is not None}
    # Once the form for signals is there it stays, since the reader may be typing in it.
    has_waits = had_waits or bool(seen.activity.waits or seen.untaken.count)
    own = {"born": created, "calls": calls, "had_waits": has_waits}
    held = [row.position for row in seen.children.rows] if seen.children else []
    kept = {name: value for name, value in own.items() if value}
    listed = child_lists.query(replace(wanted, held=held))
    query = urlencode((update if is_latest else same) | kept | listed, doseq=True)
    return page(
        request,
        "run.html",
        run=seen.summary,
        seen=seen,
        wanted=wanted,
        has_broker=client.backend.settings.broker_url is not None,
        is_latest=is_latest,
        has_waits=has_waits,
        offered_id=generated_id(),
        is_live=is_behind or seen.summary.status not in ("completed", "cancelled"),
        update=f"{run_path(run.id)}?{query}",
        born=f"?{urlencode({'born': created})}",
        cure=seen.summary.error and advice.cure(seen.summary.error, causes),
        graph=diagrams.graph(needs),
        timeline=diagrams.timeline(seen.spans),
    )


@router.get("/runs/{run_id}/output")
def output(client: TheClient, run: ShownRun) -> Response:
    whole = client.backend.read(run.id, partial(run_page.whole_output, client.backend.engine))
    if whole is None:
        raise HTTPException(404, "This run has no output.")
    name = f"{run.id}-output.{'txt' if isinstance(whole, str) else 'json'}"
    return _plain(jsontext.as_text(whole), downloads.saved_as(name))


@router.get("/runs/{run_id}/export")
def table(client: TheClient, run: ShownRun, format: TableFormat) -> Response:
    return downloads.table(client.backend, run.id, format)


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


@router.get("/runs/{run_id}/children")
def children_of_call(
    client: TheClient, run: ShownRun, wanted: child_lists.TheSelection
) -> Response:
    """Go to a call's only child, or else to the list of its children."""
    child = None
    if wanted.call:
        child = client.backend.read(run.id, partial(child_pages.only_child, call=wanted.call))
    return RedirectResponse(run_path(child) if child else child_lists.address(run.id, wanted), 303)


@router.get("/runs/{run_id}/usage")
def usage(request: Request, client: TheClient, run: ShownRun) -> Response:
    by_agent = client.backend.read(run.id, usage_by_agent)
    total = Usage.total(by_agent.values())
    return page(request, "usage.html", run_id=run.id, by_agent=by_agent, total=total)


def _plain(text: str, headers: dict[str, str] | None = None) -> Response:
    """UTF-8 has no lone surrogates, so one is written as its escape."""
    return Response(text.encode(errors="backslashreplace"), 200, headers, "text/plain")


@router.get("/runs/{run_id}/requests/{request_id}")
def one_request(request: Request, client: TheClient, run: TheRun, request_id: str) -> Response:
    find = partial(tree_requests.find, client.backend.engine, request_id=request_id)
    return page(request, "request.html", asked=client.backend.read(run.id, find), is_late=False)


@router.get("/inbox")
def open_requests(
    request: Request,
    client: TheClient,
    limit: Annotated[int, Query(ge=1, le=MAX_PAGE)] = _ROWS,
    below: str | None = None,
    tenant: str = "",
) -> Response:
    """With `below`, only the requests of that run's descendants, which are all one tenant's."""
    backend, found, name, error = client.backend, [], None, None
    if below is None:
        try:
            name = filter_of({"tenant": filters.tenant_in(tenant)}).tenant
            oldest = partial(tree_requests.oldest, backend.engine, limit=limit + 1, tenant=name)
            found = backend.query(oldest)
        except UsageError as mistake:
            error = phrases.of(mistake)
    else:
        look = partial(tree_requests.below, backend.engine, limit=limit + 1)
        found = backend.read(client.get(below).id, look)
    same = {"below": below} if below is not None else {"tenant": tenant} if name else {}
    more = len(found) > limit and urlencode({"limit": min(limit * 4, MAX_PAGE)} | same)
    shown = {"requests": found[:limit], "more": more, "below": below}
    return page(
        request,
        "inbox.html",
        422 if error else 200,
        **shown,
        tenant=name,
        typed_tenant=tenant,
        error=error,
        workers=client.workers(),
    )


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
