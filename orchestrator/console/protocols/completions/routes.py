"""The routes under `/v1`."""

import asyncio
from collections.abc import AsyncIterator
from typing import Any

from fastapi import APIRouter, Request, Response
from sse_starlette import EventSourceResponse
from starlette.concurrency import run_in_threadpool

from orchestrator.console.addresses import TheClient, TheTeamName
from orchestrator.console.problems import status_of
from orchestrator.console.protocols.completions import errors
from orchestrator.console.protocols.completions.answers import Answer, Unanswered
from orchestrator.console.protocols.completions.bodies import Completion
from orchestrator.console.protocols.completions.retries import run_for
from orchestrator.console.protocols.openings import TheTenant, registered
from orchestrator.core import jsontext
from orchestrator.core.errors import OrchestratorError

router = APIRouter(prefix="/v1", include_in_schema=False)

_UNANSWERED = 424
"""No client repeats a request by itself after this status, as many would after a 5xx."""


@router.get("/models")
def list_models(client: TheClient) -> Response:
    return _json({"object": "list", "data": [_model(name) for name in client.teams()]})


@router.get("/models/{team}")
def get_model(client: TheClient, name: TheTeamName) -> Response:
    return _json(_model(registered(client.backend, name).name))


@router.post("/chat/completions")
async def complete(
    request: Request, client: TheClient, tenant: TheTenant, body: Completion
) -> Response:
    run = await run_in_threadpool(run_for, client, body, tenant, request.headers)
    answer = await run_in_threadpool(Answer, client.backend, run)
    headers = {"X-Request-Id": run.id}
    if body.stream:
        chunks = ({"data": data} async for data in _stream(answer, body.wants_usage))
        return EventSourceResponse(chunks, headers=headers, sep="\n")
    # A run may sleep for days, and nobody reads on for a client that has left.
    whole, left = asyncio.create_task(_whole(answer)), asyncio.create_task(_leaving(request))
    try:
        await asyncio.wait([whole, left], return_when=asyncio.FIRST_COMPLETED)
        response = whole.result() if whole.done() else Response(status_code=204)
    finally:
        whole.cancel()
        left.cancel()
    response.headers.update(headers)
    return response


async def _leaving(request: Request) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass


async def _whole(answer: Answer) -> Response:
    try:
        text = await answer.text()
    except Unanswered as error:
        return errors.response(_UNANSWERED, error.code, str(error), {}, error.details)
    message = {"role": "assistant", "content": text, "refusal": None}
    choices = [_choice(answer.finish_reason, message=message)]
    ending = {"choices": choices, "usage": answer.usage, "orchestrator": answer.standing}
    return _json(_head(answer, "chat.completion") | ending)


async def _stream(answer: Answer, with_usage: bool) -> AsyncIterator[str]:
    head = _head(answer, "chat.completion.chunk") | ({"usage": None} if with_usage else {})

    def chunk(*choices: dict[str, Any], **more: Any) -> str:
        return jsontext.portable(head | {"choices": choices} | more)

    yield chunk(_choice(delta={"role": "assistant", "content": ""}))
    try:
        async for piece in answer.pieces():
            yield chunk(_choice(delta={"content": piece}))
    except OrchestratorError as error:
        status = _UNANSWERED if isinstance(error, Unanswered) else status_of(error)
        yield jsontext.portable(errors.body(status, error.code, str(error), {"run_id": answer.id}))
        return
    yield chunk(_choice(answer.finish_reason, delta={}), orchestrator=answer.standing)
    if with_usage:
        yield chunk(usage=answer.usage)
    yield "[DONE]"


def _head(answer: Answer, kind: str) -> dict[str, Any]:
    return {"id": answer.id, "object": kind, "created": answer.created, "model": answer.model}


def _choice(finish_reason: str | None = None, **content: Any) -> dict[str, Any]:
    return {"index": 0, **content, "logprobs": None, "finish_reason": finish_reason}


def _model(name: str) -> dict[str, Any]:
    return {"id": name, "object": "model", "created": 0, "owned_by": "orchestrator"}


def _json(data: Any) -> Response:
    return Response(jsontext.portable(data), media_type="application/json")
