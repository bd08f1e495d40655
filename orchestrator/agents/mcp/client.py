"""One session with an MCP server, and whether a request that failed may have had an effect."""

import asyncio
import contextlib
import os
import re
import secrets
import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import Future
from contextvars import ContextVar
from typing import Any, TypeVar
from urllib.parse import quote

import httpx2
import mcp
from anyio.abc import ObjectReceiveStream
from mcp.client.stdio import StdioServerParameters, stdio_client
from mcp.client.streamable_http import MCP_SESSION_ID, streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError
from mcp.shared.message import SessionMessage
from mcp.types import JSONRPCError

from orchestrator.core import jsontext
from orchestrator.core.background import BackgroundLoop
from orchestrator.core.definitions.mcp import VARIABLE_IN_URL, MCPServer
from orchestrator.core.errors import ToolError, describe
from orchestrator.core.secrets import keep_secret, redacted

T = TypeVar("T")

_CONNECT_SECONDS = 60
_CLOSE_SECONDS = 10
_REFUSALS = (401, 403, 413, 429)
_UNKNOWN_SESSION = re.compile(r"(?i)session[ _-]?id|(invalid|unknown) session|not initialized")
_loop = BackgroundLoop("orchestrator-mcp")
_responses: ContextVar[list[httpx2.Response]] = ContextVar("responses")
"""The HTTP responses to this task's request. The SDK's errors leave out their status."""


class ServerError(Exception):
    """The server reported that the call failed. The call may still have had an effect."""


class RequestFailed(Exception):
    """The request got no answer from the server's own code."""

    def __init__(self, reason: str, *, had_no_effect: bool) -> None:
        super().__init__(reason)
        self.had_no_effect = had_no_effect
        self.status: int | None = None
        self.retry_after: float | None = None
        self.is_unreachable = False


class Session:
    """A connection to a server, which opens as soon as it is made. Any thread may use it."""

    def __init__(self, server: MCPServer) -> None:
        self.id = secrets.token_hex(8)
        self.has_state = not server.url
        """Whether the session keeps state. Over HTTP, a server says so by giving a session id."""
        self._server = server
        self._lost: str | None = None
        self._has_exited: Callable[[], bool] = lambda: False
        self._client: mcp.Client | None = None
        self._not_opened = RequestFailed("it could not be opened", had_no_effect=True)
        self._connected, self._unwanted = asyncio.Event(), asyncio.Event()
        self._requests: set[asyncio.Task[Any]] = set()
        self.closed = _loop.submit(self._keep_open())

    @property
    def lost(self) -> str | None:
        """Why the session can't be used any more, or None if it can."""
        return self._lost or ("the server exited" if self._has_exited() else None)

    @property
    def was_opened(self) -> bool:
        return self._client is not None

    def until_open(self) -> Future[mcp.Client]:
        """A future for the connected client. It may fail with RequestFailed."""
        return _loop.submit(self._open_client())

    def start(self, request: Callable[[mcp.Client], Awaitable[T]], timeout: float) -> Future[T]:
        """Send a request. The future may fail with ServerError or RequestFailed."""
        return _loop.submit(self._send(request, timeout))

    def close(self) -> None:
        """Start closing the session. The requests in flight end first."""

        async def mark_unwanted() -> None:
            self._unwanted.set()

        self._lost = self.lost or "it was closed"
        _loop.submit(mark_unwanted())

    def without_secrets(self, text: str) -> str:
        names = (*self._server.env, *self._server.headers_env.values())
        values = [os.environ.get(name, "") for name in names]
        return redacted(text, (*values, *(value.removeprefix("Bearer ") for value in values)))

    async def _open_client(self) -> mcp.Client:
        await self._connected.wait()
        if self._client is None:
            raise self._not_opened
        if self.lost:
            raise RequestFailed(self.lost, had_no_effect=True)
        return self._client

    async def _send(self, request: Callable[[mcp.Client], Awaitable[T]], timeout: float) -> T:
        client = await self._open_client()
        _responses.set([])
        task = asyncio.current_task()
        assert task is not None
        self._requests.add(task)
        try:
            async with asyncio.timeout(timeout):
                return await request(client)
        except TimeoutError:
            raise RequestFailed(f"no answer in {timeout:g} s", had_no_effect=False) from None
        except Exception as error:
            raise self._classify(error) from None
        finally:
            self._requests.discard(task)

    def _classify(self, error: Exception) -> ServerError | RequestFailed:
        failure = self._failure(error)
        # The protocol says 404 for a session that has expired, but many servers say 400.
        if isinstance(error, SessionNotFoundError) or (
            self.has_state and failure.status == 400 and _UNKNOWN_SESSION.search(str(error))
        ):
            self._lost = "the server ended the last one"
            failure.had_no_effect = not _was_accepted()
        elif isinstance(error, ConnectionClosedError):
            if not self._server.url:  # over HTTP each request has a connection of its own
                self._lost = "the server exited"
        elif isinstance(error, MCPError) and failure.status in (None, 400):
            details = "" if error.data is None else f" {jsontext.as_text(error.data)}"
            return ServerError(self.without_secrets(error.message + details))
        return failure

    def _failure(self, error: BaseException) -> RequestFailed:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        responses, reason = _responses.get(), self.without_secrets(describe(error))
        if responses and (last := responses[-1]).is_error:
            # Not 5xx, which a gateway may answer after it has passed the request on.
            was_refused = last.status_code in _REFUSALS and not _was_accepted()
            failure = RequestFailed(f"HTTP {last.status_code}: {reason}", had_no_effect=was_refused)
            failure.status = last.status_code
            if (seconds := last.headers.get("Retry-After", "")).isdecimal():
                failure.retry_after = float(seconds)
            return failure
        is_unreachable = isinstance(error.__cause__, httpx2.ConnectError | httpx2.ConnectTimeout)
        if is_unreachable and error.__cause__:
            reason = self.without_secrets(describe(error.__cause__))
        failure = RequestFailed(reason, had_no_effect=is_unreachable and not _was_accepted())
        failure.is_unreachable = is_unreachable
        return failure

    async def _keep_open(self) -> None:
        """Keep the connection open. The SDK's client must be entered and left by one task."""
        _responses.set([])
        try:
            async with asyncio.timeout(_CONNECT_SECONDS) as limit, self._connect() as client:
                limit.reschedule(None)
                self._client = client
                self._connected.set()
                await self._unwanted.wait()
                if self._requests:
                    await asyncio.wait(self._requests)
                limit.reschedule(asyncio.get_running_loop().time() + _CLOSE_SECONDS)
        except Exception as error:
            self._not_opened = self._failure(error)
            self._not_opened.had_no_effect = True
        finally:
            self._lost = self.lost or "the connection to the server broke"
            self._connected.set()

    def _connect(self) -> mcp.Client:
        transport = self._over_http(self._server.url) if self._server.url else self._over_stdio()
        # A result is kept even if it doesn't fit its schema: the tool has run by then.
        return mcp.Client(transport, cache=None, validate_tool_results=False)

    @contextlib.asynccontextmanager
    async def _over_stdio(self) -> AsyncIterator[Any]:
        program, *args = self._server.command
        env = {name: _variable(name) for name in self._server.env}
        parameters = StdioServerParameters(command=program, args=args, env=env)
        async with stdio_client(parameters, sys.__stderr__ or sys.stderr) as streams:
            output: Any = streams[0]
            # Known before a call is sent, so that the call is not in doubt.
            self._has_exited = lambda: not output.statistics().open_send_streams
            yield _MaskedErrors(output, self.without_secrets), streams[1]

    @contextlib.asynccontextmanager
    async def _over_http(self, url: str) -> AsyncIterator[Any]:
        for name in self._server.headers_env.values():
            _variable(name)
        async with (
            httpx2.AsyncClient(
                timeout=httpx2.Timeout(None, connect=_CONNECT_SECONDS / 2),
                limits=httpx2.Limits(max_connections=None),
                event_hooks={"request": [self._add_headers], "response": [self._on_response]},
            ) as http,
            streamable_http_client(
                VARIABLE_IN_URL.sub(lambda found: _for_a_url(found[1]), url),
                http_client=http,
                max_sse_event_size=None,
                keep_open_on_network_error=True,
            ) as streams,
        ):
            yield _MaskedErrors(streams[0], self.without_secrets), streams[1]

    async def _add_headers(self, request: httpx2.Request) -> None:
        """Read the headers for each request, so that a renewed key needs no new session."""
        for header, name in self._server.headers_env.items():
            request.headers[header] = os.environ.get(name, "").strip()

    async def _on_response(self, response: httpx2.Response) -> None:
        self.has_state |= MCP_SESSION_ID in response.headers
        if response.request.method == "POST":
            _responses.get([]).append(response)


class _MaskedErrors(ObjectReceiveStream[Any]):
    """A server's messages with secrets masked in errors, which the SDK copies into its traces."""

    def __init__(self, messages: Any, mask: Callable[[str], str]) -> None:
        self._messages, self._mask = messages, mask

    async def receive(self) -> Any:
        received = await self._messages.receive()
        if isinstance(received, SessionMessage) and isinstance(received.message, JSONRPCError):
            received.message.error.message = self._mask(received.message.error.message)
        return received

    async def aclose(self) -> None:
        await self._messages.aclose()


def _was_accepted() -> bool:
    return any(response.is_success for response in _responses.get())


def _variable(name: str) -> str:
    if name not in os.environ:
        raise ToolError(f"{name} is not set where the run executes")
    return os.environ[name]


def _for_a_url(name: str) -> str:
    keep_secret(value := _variable(name).strip())
    return quote(value, safe="")
