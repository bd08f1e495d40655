"""The command that serves the console and the HTTP API."""

from importlib.util import find_spec
from typing import Annotated

import typer

from orchestrator.cli import terminal
from orchestrator.cli.help_layout import examples
from orchestrator.cli.options import client
from orchestrator.core.errors import UsageError

app = typer.Typer()

_EXTRA = ("fastapi", "itsdangerous", "jinja2", "markdown_it", "sse_starlette", "uvicorn")


@app.command(epilog=examples("serve --port 8080"))
def serve(
    port: Annotated[
        int, typer.Option(min=0, max=65535, metavar="P", help="0 takes a free one.")
    ] = 8000,
    host: Annotated[str, typer.Option(metavar="H", help="The address to bind.")] = "127.0.0.1",
) -> None:
    """Serve the console and the HTTP API."""
    if missing := [name for name in _EXTRA if find_spec(name) is None]:
        raise UsageError(
            f"the console needs {', '.join(missing)}. Install the `console` extra: "
            "pip install 'PATH[console]', with the path of orchestrator's checkout or wheel."
        )
    from orchestrator.console import server

    with client() as opened:
        server.serve(opened, host, port, say=terminal.put)
