"""A Chat Completions server on loopback, each of whose tokens is the time at which it was sent.

The model `STREAMS-TOKENS-RATE` waits for that many requests, so that all its streams are open at
once. It then gives each that many tokens, at that many a second.
"""

import asyncio
import contextlib
import json
import random
import re
import sys
import time
from typing import Any

from benchmarks.harness.completions import LISTENING

_HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nConnection: close\r\n\r\n"
_barriers: dict[str, asyncio.Barrier] = {}


def _chunk(delta: dict[str, str], finish: str | None = None, **more: Any) -> bytes:
    choice = {"index": 0, "delta": delta, "finish_reason": finish}
    head = {"id": "bench", "object": "chat.completion.chunk", "created": 1, "model": "bench"}
    return f"data: {json.dumps(head | {'choices': [choice]} | more)}\n\n".encode()


async def _answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with contextlib.closing(writer):
        length = re.findall(rb"(?i)content-length: *(\d+)", await reader.readuntil(b"\r\n\r\n"))
        model = json.loads(await reader.readexactly(int(length[0])))["model"]
        streams, tokens, rate = map(int, model.split("-"))
        writer.write(_HEAD + _chunk({"role": "assistant"}))
        await _barriers.setdefault(model, asyncio.Barrier(streams)).wait()
        await asyncio.sleep(1 + random.random())  # real replies don't begin in step
        for _ in range(tokens):
            writer.write(_chunk({"content": f"{time.monotonic():.4f} "}))
            await asyncio.sleep(1 / rate)
        await _barriers[model].wait()
        usage = {"prompt_tokens": 9, "completion_tokens": tokens, "total_tokens": tokens + 9}
        writer.write(_chunk({}, "stop", usage=usage))
        await writer.drain()


async def serve(port: int) -> None:
    server = await asyncio.start_server(_answer, "127.0.0.1", port, backlog=2048)
    print(LISTENING, flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(serve(int(sys.argv[1])))
