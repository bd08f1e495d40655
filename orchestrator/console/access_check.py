"""The check that every request passes first. A route needs a token unless it is named here."""

from urllib.parse import urlencode

from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from orchestrator.console import addresses, mounts
from orchestrator.console.access import Tokens, Visitor, cookie_name
from orchestrator.console.problems import is_api, problem
from orchestrator.core.jsontext import MAX_BYTES

_PUBLIC = ("/api/health", "/login")
_PUBLIC_BYTES = 16 * 1024
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
}


class AccessCheck:
    def __init__(self, app: ASGIApp, tokens: Tokens) -> None:
        self._app, self._tokens = app, tokens

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        with mounts.entered(scope) as own:
            return await self._serve(own, receive, send)

    async def _serve(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope)
        path = mounts.inside(request)
        is_static = path.startswith("/static/")
        visitor = request.state.visitor = self._visitor(request)
        limit = MAX_BYTES if visitor else _PUBLIC_BYTES
        received = 0

        async def receive_within_limit() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > limit:
                raise HTTPException(413, _too_large(limit))
            return message

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                caching = {"Cache-Control": "no-cache" if is_static else "no-store"}
                MutableHeaders(scope=message).update(_HEADERS | caching)
            await send(message)

        refusal = None if is_static or path in _PUBLIC else _refusal(request, visitor)
        if _changes(request) and request.headers.get("sec-fetch-site", "").endswith("-site"):
            refusal = problem(request, 403, "CSRF", "another site sent this. Use the console.")
        if refusal is None and int(request.headers.get("content-length", 0)) > limit:
            refusal = problem(request, 413, "TOO_LARGE", _too_large(limit))
        if refusal is None and not addresses.is_text(request):
            message = "the address holds bytes that aren't text. Percent-encode it as UTF-8."
            refusal = problem(request, 422, "INVALID_USAGE", message)
        await (refusal or self._app)(scope, receive_within_limit, send_with_headers)

    def _visitor(self, request: Request) -> Visitor | None:
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer":
            return self._tokens.bearer(token.strip())
        if is_api(request) and _changes(request):
            return None  # only forms carry a CSRF token, so here a cookie can only read
        return self._tokens.session(request.cookies.get(cookie_name(), ""))


def _changes(request: Request) -> bool:
    return request.method not in ("GET", "HEAD")


def _refusal(request: Request, visitor: Visitor | None) -> Response | None:
    path = mounts.inside(request)
    if visitor is None and is_api(request):
        message = "send this server's API token, as `Authorization: Bearer TOKEN`."
        return problem(request, 401, "UNAUTHORIZED", message, {"WWW-Authenticate": "Bearer"})
    if visitor is None and addresses.is_in_place(request):
        return problem(request, 401, "UNAUTHORIZED", "you are signed out, so nothing was sent.")
    if visitor is None:
        wanted = addresses.page_of_form(request) if _changes(request) else addresses.of(request)
        return RedirectResponse(mounts.at(f"/login?{urlencode({'next': wanted})}"), 303)
    if _changes(request) and not visitor.can_write and path != "/logout":
        return problem(request, 403, "READ_ONLY", "this token can only read. Use the full one.")
    return None


def _too_large(limit: int) -> str:
    return f"the request is over the limit of {limit:,} bytes. Pass large data by name."
