"""A run's output and its table, as files to save."""

from functools import partial
from itertools import islice
from urllib.parse import quote

from fastapi.responses import StreamingResponse

from orchestrator.client.backend import Backend
from orchestrator.core.errors import UsageError
from orchestrator.queries.item_tables import TableFormat, export_lines

TABLE_TYPES: dict[TableFormat, str] = {"csv": "text/csv", "jsonl": "application/jsonl"}
_LINES_A_CHUNK = 200  # each chunk is a trip to another thread


def saved_as(name: str) -> dict[str, str]:
    return {"Content-Disposition": f"attachment; filename*=UTF-8''{quote(name, safe='')}"}


def table(backend: Backend, run_id: str, form: TableFormat) -> StreamingResponse:
    if not backend.row(run_id).has_children:
        raise UsageError(
            f"run {run_id!r} has no children, and a table has a row for each. "
            "Read its result instead, or submit a batch with `each`."
        )
    lines = export_lines(partial(backend.read, run_id), form)
    chunks = iter(lambda: "".join(islice(lines, _LINES_A_CHUNK)), "")
    return StreamingResponse(chunks, 200, saved_as(f"{run_id}.{form}"), TABLE_TYPES[form])
