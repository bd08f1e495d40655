"""A Chat Completions server on loopback. It streams a reply, in one piece, if it is asked to."""

import asyncio
import contextlib
import json
import re
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

LISTENING = "listening"

Data = dict[str, Any]
Model = Callable[[Data], Awaitable[Data]]
"""Gives the message that answers a request."""

_USAGE = {"prompt_tokens": 500, "completion_tokens": 250, "total_tokens": 750}


def _response(request: Data, message: Data) -> bytes:
    head = {"id": "bench", "created": 1, "model": request["model"]}
    ending = {"index": 0, "finish_reason": "tool_calls" if "tool_calls" in message else "stop"}
    if request.get("stream"):
        head["object"] = "chat.completion.chunk"
        chunks: tuple[Data, ...] = (
            {"choices": [{"index": 0, "delta": _as_delta(message), "finish_reason": None}]},
            {"choices": [ending | {"delta": {}}]},
            {"choices": [], "usage": _USAGE},
        )
        events = (*(json.dumps(head | chunk) for chunk in chunks), "[DONE]")
        kind, body = "text/event-stream", "".join(f"data: {event}\n\n" for event in events)
    else:
        head["object"] = "chat.completion"
        whole = {"choices": [ending | {"message": message}], "usage": _USAGE}
        kind, body = "application/json", json.dumps(head | whole)
    headers = f"Content-Type: {kind}\r\nContent-Length: {len(body)}"
    return f"HTTP/1.1 200 OK\r\n{headers}\r\n\r\n{body}".encode()


def _as_delta(message: Data) -> Data:
    calls = [call | {"index": index} for index, call in enumerate(message.get("tool_calls", ()))]
    return message | {"tool_calls": calls} if calls else message


async def _converse(
    model: Model, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    hung_up = contextlib.suppress(asyncio.IncompleteReadError, ConnectionError)
    with contextlib.closing(writer), hung_up:
        while length := re.search(
            rb"(?i)content-length: *(\d+)", await reader.readuntil(b"\r\n\r\n")
        ):
            request = json.loads(await reader.readexactly(int(length[1])))
            writer.write(_response(request, {"role": "assistant"} | await model(request)))
            await writer.drain()


async def serve(model: Model, port: int) -> None:
    server = await asyncio.start_server(partial(_converse, model), "127.0.0.1", port, backlog=2048)
    print(LISTENING, flush=True)
    await server.serve_forever()
