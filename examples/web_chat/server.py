"""A web chat for several shops, with live text, and the console for their staff at /staff.

    ORCHESTRATOR_API_TOKEN=choose-a-long-secret uvicorn --app-dir examples/web_chat server:app

Then open http://127.0.0.1:8000/kettles. With a broker, also start
`orchestrator worker examples/web_chat/shops.py`.
"""

import json
import secrets
import warnings
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Annotated, Literal

from fastapi import Body, Cookie, FastAPI, Header, HTTPException
from fastapi.responses import FileResponse
from shops import support
from sse_starlette import EventSourceResponse

from orchestrator import Client, NoWorkers, Run
from orchestrator.console import create_app

Shop = Literal["kettles", "bikes"]
Visitor = Annotated[str, Cookie()]
"""A visitor's secret is the id of their conversation. A real shop would use its own sign-in."""

warnings.simplefilter("ignore", NoWorkers)  # with no broker, following a run executes it
client, app = Client(), FastAPI()
app.mount("/staff", create_app(client))


@app.get("/{shop}")
def page(shop: Shop, visitor: Annotated[str | None, Cookie()] = None) -> FileResponse:
    response = FileResponse(Path(__file__).with_name("chat.html"))
    response.set_cookie(
        "visitor", visitor or secrets.token_hex(16), httponly=True, samesite="strict"
    )
    return response


@app.get("/{shop}/thread")
def thread(shop: Shop, visitor: Visitor) -> dict[str, object]:
    """The messages so far, and the first run that has not ended."""
    conversation = client.conversation(visitor, tenant=shop)
    ended = ("completed", "failed", "cancelled")
    statuses = {run.id: run.status for run in conversation.runs()[-10:]}
    current = next((run_id for run_id, status in statuses.items() if status not in ended), None)
    said = [message for message in conversation.messages() if not message.is_call]
    return {
        "messages": [{"source": message.source, "text": message.words} for message in said],
        "run": current,
        "status": statuses[current] if current else next(reversed(statuses.values()), None),
    }


@app.post("/{shop}/messages")
async def send(
    shop: Shop, visitor: Visitor, id: Annotated[str, Body()], text: Annotated[str, Body()]
) -> None:
    """The page chooses the `id`, so that a message which is sent twice is answered once."""
    run_id = f"{shop}-{visitor[:8]}-{id}"
    await client.submit_async(support, text, conversation=visitor, tenant=shop, run_id=run_id)


@app.get("/{shop}/runs/{run_id}")
def events(
    shop: Shop, visitor: Visitor, run_id: str, last_event_id: Annotated[int, Header()] = 0
) -> EventSourceResponse:
    own = (run for run in client.conversation(visitor, tenant=shop).runs() if run.id == run_id)
    if (run := next(own, None)) is None:
        raise HTTPException(404)
    return EventSourceResponse(_for_the_page(run, last_event_id))


async def _for_the_page(run: Run, after: int) -> AsyncIterator[dict[str, object]]:
    """Only text leaves the server. While the run waits for approval, the browser rejoins."""
    async for event in run.stream_async(after=after):
        if event.type in ("message:delta", "message:reset"):
            text = event.data.model_dump(include={"agent", "delta"})
            yield {"event": event.type, "data": json.dumps(text)}
        elif event.type == "message:received":
            yield {"id": str(event.id), "event": "stored", "data": "{}"}
    yield {"event": "halted", "data": "{}", "retry": 1000}
