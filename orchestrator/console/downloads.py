"""A run's output, table and files, to save."""

from functools import partial
from itertools import islice
from urllib.parse import quote

from fastapi.responses import Response, StreamingResponse

from orchestrator.client.backend import Backend
from orchestrator.core.errors import UsageError
from orchestrator.core.file_refs import picture_type
from orchestrator.queries.item_tables import TableFormat, export_lines
from orchestrator.store import files
from orchestrator.store.tables import RunRow
from orchestrator.store.transaction import Transaction

TABLE_TYPES: dict[TableFormat, str] = {"csv": "text/csv", "jsonl": "application/jsonl"}
_LINES_A_CHUNK = 200  # each chunk is a trip to another thread


def saved_as(name: str) -> dict[str, str]:
    return {"Content-Disposition": f"attachment; filename*=UTF-8''{quote(name, safe='')}"}


def file(backend: Backend, run_id: str, digest: str) -> Response:
    """Only the bytes decide what a browser may draw, since a media type is anyone's claim."""

    def read(tx: Transaction, row: RunRow) -> tuple[str, bytes]:
        for ref in files.of_run(tx, row.id, digest=digest) if digest.isalnum() else ():
            return ref.name or ref.digest, files.read(tx, row.tenant, ref)
        raise UsageError(f"run {run_id!r} has no such file.", code="NOT_FOUND")

    name, data = backend.read(run_id, read)
    if picture := picture_type(data):
        return Response(data, media_type=picture)
    return Response(data, 200, saved_as(name), "application/octet-stream")


def table(backend: Backend, run_id: str, form: TableFormat) -> StreamingResponse:
    if not backend.row(run_id).has_children:
        raise UsageError(
            f"run {run_id!r} has no children, and a table has a row for each. "
            "Read its result instead, or submit a batch with `each`."
        )
    lines = export_lines(partial(backend.read, run_id), form)
    chunks = iter(lambda: "".join(islice(lines, _LINES_A_CHUNK)), "")
    return StreamingResponse(chunks, 200, saved_as(f"{run_id}.{form}"), TABLE_TYPES[form])
