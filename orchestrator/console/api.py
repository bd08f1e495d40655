"""The HTTP API. Each route is a call or two of `Client`."""

from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Header, Query, Request, Response
from fastapi.security import HTTPBearer
from pydantic import BaseModel
from sse_starlette import EventSourceResponse

from orchestrator.client.client import Client
from orchestrator.client.filters import children_page
from orchestrator.client.ids import generated_id
from orchestrator.client.run import Run
from orchestrator.client.start import StartOptions
from orchestrator.console import bodies, downloads, streams
from orchestrator.console.addresses import (
    TheClient,
    TheConversation,
    TheRun,
    TheTenant,
    labels_from,
    run_api_path,
)
from orchestrator.console.problems import MEDIA_TYPE, Problem
from orchestrator.core import jsontext
from orchestrator.core.errors import RunNotFound, StorageError, UsageError
from orchestrator.core.file_refs import FileRef
from orchestrator.core.operations import OpenRequest, QueueInfo, WorkerInfo
from orchestrator.core.result import ENDED, Result, Status
from orchestrator.core.tenants import Erased, TenantInfo
from orchestrator.queries import overview
from orchestrator.queries.calls import calls_of
from orchestrator.queries.inbox import question_of
from orchestrator.queries.item_tables import TableFormat
from orchestrator.store import files, runs

_PROBLEM = {
    "description": "A problem, with one of the product's error codes.",
    "content": {MEDIA_TYPE: {"schema": Problem.model_json_schema()}},
}
_PROBLEMS: dict[int | str, dict[str, Any]] = {"4XX": _PROBLEM, 503: _PROBLEM}

public = APIRouter(prefix="/api", responses=_PROBLEMS)
# AccessCheck has checked the token by now. This dependency puts it in the OpenAPI document.
router = APIRouter(
    prefix="/api", responses=_PROBLEMS, dependencies=[Depends(HTTPBearer(auto_error=False))]
)

Limit = Annotated[int, Query(ge=1, le=1000)]
Statuses = Annotated[list[Annotated[Status, bodies.ANY_CASE]] | None, Query()]
After = Annotated[str | None, Query(description="The page before's `next`.")]


def _json(value: BaseModel | list[Any], status: int = 200) -> Response:
    """Encode the response ourselves, since pydantic's JSON can't hold a lone surrogate."""
    data = [item.model_dump() for item in value] if isinstance(value, list) else value.model_dump()
    return Response(jsontext.portable(data), status, media_type="application/json")


def _receipt(run: Run, *, is_new: bool = False) -> Response:
    response = _json(bodies.Receipt(run_id=run.id, status=run.status), 201 if is_new else 200)
    if is_new:
        response.headers["Location"] = run_api_path(run.id)
    return response


@public.get("/health")
def health(client: TheClient) -> bodies.Health:
    """Whether the database answers."""
    try:
        client.backend.engine.database.read(lambda tx: runs.find_all(tx, []), patience=0)
    except StorageError as error:  # its message names the database, and anyone may ask this
        raise StorageError("the database can't be used.", code=error.code) from None
    return bodies.Health()


@router.get("/teams", response_model=list[bodies.TeamInfo])
def list_teams(client: TheClient) -> Response:
    return _json([bodies.TeamInfo.of(team) for team in client.teams().values()])


@router.post(
    "/runs",
    status_code=201,
    response_model=bodies.Receipt,
    responses={200: {"model": bodies.Receipt, "description": "That run existed, or was answered."}},
)
def submit(client: TheClient, body: bodies.Submission) -> Response:
    is_new = body.run_id is None or not _exists(client, body.run_id)
    run_id = generated_id() if body.run_id is None else body.run_id
    options: Any = {k: v for k, v in body if k not in ("team", "task")} | {
        "run_id": run_id,
        "budget": body.budget.budget() if body.budget else None,
        "files": [upload.file() for upload in body.files or ()],
        "messages": [said.message() for said in body.messages or ()],
    }
    how = StartOptions(id_is_generated=body.run_id is None)
    run = client.start(body.team, body.task, options, how)
    return _receipt(run, is_new=is_new and run.id == run_id)


def _exists(client: Client, run_id: str) -> bool:
    try:
        return bool(client.get(run_id))
    except RunNotFound:
        return False


@router.get("/runs", response_model=bodies.RunPage)
def list_runs(
    client: TheClient,
    status: Statuses = None,
    team: str | None = None,
    tenant: str | None = None,
    label: Annotated[list[str] | None, Query(description="KEY=VALUE")] = None,
    error_code: str | None = None,
    older_than: Annotated[str | None, Query(description="Such as 90s, 2h or 30d.")] = None,
    newer_than: str | None = None,
    stalled: Annotated[
        str | None, Query(description="Should be going on, and has made no progress for this long.")
    ] = None,
    children: Annotated[bool, Query(description="Include child runs.")] = False,
    parent: Annotated[str | None, Query(description="Only the children of this run.")] = None,
    limit: Limit = 50,
    after: After = None,
) -> Response:
    """Newest first."""
    found = client.summaries(
        limit=limit + 1,
        after=after,
        status=status,
        team=team,
        tenant=tenant,
        labels=labels_from(label or []),
        error_code=error_code,
        older_than=older_than,
        newer_than=newer_than,
        stalled=stalled,
        children=children,
        parent=None if parent is None else client.get(parent).id,
    )
    last = found[limit - 1].run_id if len(found) > limit else None
    return _json(bodies.RunPage(runs=found[:limit], next=last))


@router.get("/runs/{run_id}", response_model=Result)
def get_run(run: TheRun) -> Response:
    return _json(run.result())


@router.get("/runs/{run_id}/children", response_model=bodies.ChildPage)
def list_children(
    client: TheClient, run: TheRun, status: Statuses = None, limit: Limit = 50, after: After = None
) -> Response:
    """The children that have started, in the order of their calls and items."""
    ids = children_page(client.backend, run.id, status, limit + 1, after)
    found = client.backend.query(lambda tx: overview.numbered_children(tx, ids(tx)))
    runs = [bodies.ChildSummary(**dict(summary), item=item) for item, summary in found[:limit]]
    return _json(bodies.ChildPage(runs=runs, next=runs[-1].run_id if found[limit:] else None))


@router.get("/runs/{run_id}/calls", response_model=bodies.CallPage)
def list_calls(
    client: TheClient,
    run: TheRun,
    limit: Limit = 50,
    after: Annotated[int, Query(ge=0, description="The page before's `next`.")] = 0,
) -> Response:
    """The run's own model and tool calls, oldest first."""
    look = partial(calls_of, client.backend.engine, after=after, limit=limit)
    found, total = client.backend.read(run.id, look)
    return _json(
        bodies.CallPage(calls=found, next=after + limit if after + limit < total else None)
    )


@router.get("/runs/{run_id}/recording", response_model=dict[str, Any])
def get_recording(run: TheRun) -> Response:
    """The run and its descendants, in the form that `orchestrator replay` takes."""
    return Response(jsontext.portable(run.export()), media_type="application/json")


@router.get(
    "/runs/{run_id}/export",
    response_class=Response,
    responses={200: {"content": {kind: {} for kind in downloads.TABLE_TYPES.values()}}},
)
def export_table(client: TheClient, run: TheRun, format: TableFormat) -> Response:
    """A row for each item: its inputs, status, output, error, tokens and cost."""
    return downloads.table(client.backend, run.id, format)


@router.get("/runs/{run_id}/files", response_model=list[FileRef])
def list_files(client: TheClient, run: TheRun) -> Response:
    """The files that the run was given, and those that its calls have made."""
    return _json(client.backend.read(run.id, lambda tx, row: files.of_run(tx, row.id)))


@router.get(
    "/runs/{run_id}/files/{digest}",
    response_class=Response,
    responses={200: {"content": {"application/octet-stream": {}}}},
)
def get_file(client: TheClient, run: TheRun, digest: str) -> Response:
    """A file's bytes. All but a picture comes as a download, so that none can run as a page."""
    return downloads.file(client.backend, run.id, digest)


@router.get(
    "/runs/{run_id}/events",
    response_class=Response,
    responses={
        200: {"content": {"text/event-stream": {}}},
        204: {"description": "The run has ended, and has no later event."},
    },
)
def stream_events(
    client: TheClient,
    run: TheRun,
    after: Annotated[int, Query(ge=0)] = 0,
    follow: Annotated[bool, Query(description="Stay until the run ends.")] = True,
    last_event_id: Annotated[int | None, Header(ge=0, description="Overrides `after`.")] = None,
) -> Response:
    after = after if last_event_id is None else last_event_id
    row = client.backend.row(run.id)
    if row.status in ENDED and row.last_event <= after:
        return Response(status_code=204)  # which stops an EventSource from reconnecting
    events = streams.events(client.backend, run.id, after, follow)
    return EventSourceResponse(events, sep="\n")


@router.post("/runs/{run_id}/pause", response_model=bodies.Receipt)
def pause(run: TheRun) -> Response:
    run.pause()
    return _receipt(run)


@router.post("/runs/{run_id}/resume", response_model=bodies.Receipt)
def resume(run: TheRun, body: bodies.Resuming | None = None) -> Response:
    run.resume(budget=body.budget.budget() if body and body.budget else None)
    return _receipt(run)


@router.post("/runs/{run_id}/cancel", response_model=bodies.Receipt)
def cancel(run: TheRun) -> Response:
    run.cancel()
    return _receipt(run)


@router.post("/runs/{run_id}/fork", status_code=201, response_model=bodies.Receipt)
def fork(run: TheRun, body: bodies.Forking | None = None) -> Response:
    return _receipt(run.fork(**dict(body or bodies.Forking())), is_new=True)


@router.post("/runs/{run_id}/messages", response_model=bodies.Receipt)
def send_message(run: TheRun, body: bodies.Sending) -> Response:
    run.send(body.message(), to=body.to)
    return _receipt(run)


@router.post("/runs/{run_id}/signals", response_model=bodies.SignalReceipt)
def send_signal(run: TheRun, body: bodies.Signalling) -> Response:
    changed = run.signal(body.name, body.data, body.id)
    return _json(bodies.SignalReceipt(run_id=run.id, status=run.status, changed=changed))


@router.post("/runs/{run_id}/requests/{request_id}", response_model=bodies.ReplyReceipt)
def reply(client: TheClient, run: TheRun, request_id: str, body: bodies.Replying) -> Response:
    if body.decision == "answer" and isinstance(body.value, str):
        question = client.backend.read(run.id, partial(question_of, request_id=request_id))
        if question and question.misfit(body.value):  # it may be what a person has typed
            body.value = question.read_answer(body.value)
    changed = body.give(run, request_id)
    return _json(bodies.ReplyReceipt(run_id=run.id, status=run.status, changed=changed))


@router.get("/requests", response_model=list[OpenRequest])
def list_requests(
    client: TheClient, tenant: str | None = None, limit: Limit | None = None
) -> Response:
    """What awaits a person, in any run, oldest first. With no `limit`, all of it."""
    return _json(client.requests(limit=limit, tenant=tenant))


@router.get("/conversations/{conversation}", response_model=bodies.ConversationInfo)
def get_conversation(conversation: TheConversation) -> Response:
    """Its messages and the ids of its runs, oldest first. One that nobody has used is empty."""
    runs = [run.id for run in conversation.runs()]
    return _json(bodies.ConversationInfo(messages=conversation.messages(), runs=runs))


@router.delete("/conversations/{conversation}", status_code=204)
def delete_conversation(conversation: TheConversation) -> None:
    """Remove it with all its runs, which must have ended."""
    conversation.delete()


@router.get("/tenants", response_model=bodies.TenantPage)
def list_tenants(client: TheClient, limit: Limit = 50, after: After = None) -> Response:
    """Those that have runs, limits or spending, in the order of their names."""
    found = client.tenants(limit=limit + 1, after=after)
    last = found[limit - 1].name if len(found) > limit else None
    return _json(bodies.TenantPage(tenants=found[:limit], next=last))


@router.get("/tenants/{tenant}", response_model=TenantInfo)
def get_tenant(client: TheClient, name: TheTenant) -> Response:
    """Any name is a tenant. `*` has the limits of each that has none of its own."""
    return _json(client.tenant(name))


@router.patch("/tenants/{tenant}", response_model=TenantInfo)
def set_tenant(client: TheClient, name: TheTenant, body: bodies.Limiting) -> Response:
    """Set a tenant's own limits. One that has any takes none from `*`."""
    return _json(client.set_tenant(name, **body.given()))


@router.post("/tenants/{tenant}/erase", response_model=Erased)
def erase(request: Request, client: TheClient, name: TheTenant, body: bodies.Erasing) -> Response:
    """Cancel a tenant's work, and remove its runs and memories. Its limits and spending stay."""
    if request.query_params:  # or `?dry_run=true` would erase for good
        raise UsageError("erase takes nothing in its address. Give `dry_run` in the body.")
    return _json(client.erase(name, dry_run=body.dry_run))


@router.post("/forget", response_model=bodies.Forgotten)
def forget(client: TheClient, body: bodies.Forgetting) -> Response:
    """Remove the memories of one scope."""
    return _json(bodies.Forgotten(memories=client.forget(body.scope, tenant=body.tenant)))


@router.get("/workers", response_model=list[WorkerInfo])
def list_workers(client: TheClient) -> Response:
    return _json(client.workers())


@router.get("/queues", response_model=list[QueueInfo])
def list_queues(client: TheClient) -> Response:
    return _json(client.queues())
