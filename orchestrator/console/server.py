"""The console's application, and the server that runs it."""

import ipaddress
import logging
import socket
import warnings
from collections.abc import Callable
from importlib.metadata import version

import uvicorn
from fastapi import FastAPI
from fastapi.staticfiles import StaticFiles
from starlette.types import ASGIApp

from orchestrator.client.client import Client
from orchestrator.client.operator import OperatorClient
from orchestrator.console import (
    api,
    calls_page,
    forms,
    pages,
    problems,
    renderer,
    tenant_pages,
    thread_page,
)
from orchestrator.console.access import Tokens
from orchestrator.console.access_check import AccessCheck
from orchestrator.console.protocols.agui import routes as agui
from orchestrator.console.protocols.completions import routes as completions
from orchestrator.core.errors import NoWorkers, UsageError

logger = logging.getLogger(__name__)


def create_app(
    client: Client, *, token: str | None = None, read_token: str | None = None
) -> ASGIApp:
    """Return the console, the API and the chat protocols as an app to mount under any path.

    Without a `token`, it has those of `ORCHESTRATOR_API_TOKEN` and `ORCHESTRATOR_API_READ_TOKEN`.
    """
    if not isinstance(client, Client):
        raise UsageError(f"create_app takes a Client, and not a {type(client).__name__}.")
    tokens = Tokens.load(token, read_token)
    if tokens.is_generated:
        raise UsageError("create_app needs a token. Give token=, or set ORCHESTRATOR_API_TOKEN.")
    return application(OperatorClient.beside(client), tokens)


def application(client: OperatorClient, tokens: Tokens) -> AccessCheck:
    app = FastAPI(
        title="orchestrator",
        version=version("orchestrator"),
        openapi_url="/api/openapi.json",
        docs_url=None,  # these two load their scripts from another host
        redoc_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.client, app.state.tokens = client, tokens
    app.include_router(api.public)
    for part in (api, pages, forms, tenant_pages, thread_page, calls_page, agui, completions):
        app.include_router(part.router)
    app.mount("/static", StaticFiles(packages=[("orchestrator.console", "static")]))
    problems.install(app)
    renderer.compile_templates()
    return AccessCheck(app, tokens)


def serve(client: OperatorClient, host: str, port: int, say: Callable[[str], None]) -> None:
    tokens = Tokens.load()
    with _listen(host, port) as listener:
        client.workers()  # so that a database that can't be used stops us here
        warnings.simplefilter("ignore", NoWorkers)  # the pages say so
        address, port = listener.getsockname()[:2]
        if not ipaddress.ip_address(address).is_loopback:
            logger.warning("this is plain HTTP. Beyond loopback, put a proxy with TLS in front.")
        app = application(client, tokens)
        if tokens.is_generated:
            say(f"Token: {tokens.full}")
        say(f"Console: http://{f'[{host}]' if ':' in host else host}:{port}")
        config = uvicorn.Config(
            app, log_config=None, access_log=False, ws="none", timeout_graceful_shutdown=5
        )
        uvicorn.Server(config).run([listener])


def _listen(host: str, port: int) -> socket.socket:
    if not host.strip():  # to a socket, that means every address
        raise UsageError("--host is empty. Give an address, such as 127.0.0.1.")
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except (OSError, TypeError) as error:
        message = f"can't listen on {host}:{port} ({error}). Choose another --port or --host."
        raise UsageError(message) from None
    # asyncio sets this only on sockets of its own, and without it a reply can wait 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
