"""Spreading many calls over several small pools of connections.

An HTTP pool looks at each of its connections whenever a request starts or ends, so in one pool a
call's cost would grow with the calls in flight. A lane is a pool for a few of them. The first is
the SDK's own, and another is open only while it has requests.
"""

import functools
from collections.abc import AsyncIterator, Awaitable, Callable
from importlib import import_module
from typing import Any

import httpx2

REQUESTS_IN_A_LANE = 64


def add_lanes(client: Any, sdk: str) -> None:
    """Give lanes to a client of OpenAI's or Anthropic's SDK, unless its pool has them.

    A transport that is passed in would turn off the environment's proxies and the SDK's socket
    options, so the SDK makes each one, and it is taken from a private attribute.
    """
    certificates = functools.cache(httpx2.create_ssl_context)  # which are slow to load

    def open_lane() -> Any:
        return import_module(sdk).DefaultAsyncHttpxClient(verify=certificates())._transport  # noqa: SLF001

    http = client._client  # noqa: SLF001
    if isinstance(first := http._transport, httpx2.AsyncHTTPTransport):  # noqa: SLF001
        http._transport = _Lanes(first, open_lane)  # noqa: SLF001


class _Lanes(httpx2.AsyncBaseTransport):
    def __init__(
        self, first: httpx2.AsyncBaseTransport, open_lane: Callable[[], httpx2.AsyncBaseTransport]
    ) -> None:
        self._first, self._open_lane = first, open_lane
        self._requests: dict[httpx2.AsyncBaseTransport, set[httpx2.Request]] = {first: set()}

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        free = (lane for lane, held in self._requests.items() if len(held) < REQUESTS_IN_A_LANE)
        lane = next(free, None) or self._open_lane()
        held = self._requests.setdefault(lane, set())
        held.add(request)

        async def leave() -> None:
            held.discard(request)
            if not held and lane is not self._first:
                self._requests.pop(lane, None)
                await lane.aclose()

        try:
            response = await lane.handle_async_request(request)
        except BaseException:
            await leave()
            raise
        assert isinstance(response.stream, httpx2.AsyncByteStream)
        response.stream = _Body(response.stream, leave)
        return response

    async def aclose(self) -> None:
        for lane in list(self._requests):
            await lane.aclose()


class _Body(httpx2.AsyncByteStream):
    """A response's body, which keeps its place in a lane until it is closed."""

    def __init__(
        self, stream: httpx2.AsyncByteStream, leave: Callable[[], Awaitable[None]]
    ) -> None:
        self._stream, self._leave = stream, leave

    def __aiter__(self) -> AsyncIterator[bytes]:
        return aiter(self._stream)

    async def aclose(self) -> None:
        try:
            await self._stream.aclose()
        finally:
            await self._leave()
