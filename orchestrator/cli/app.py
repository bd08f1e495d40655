"""The command line's entry point, and how it reports errors."""

import gc
import io
import logging
import sys
import warnings
from pathlib import Path
from typing import Annotated, Any

import typer

from orchestrator.cli import terminal
from orchestrator.cli.commands import (
    chat,
    controls,
    live_changes,
    recordings,
    replies,
    runs,
    servers,
    start,
    teams,
    tenants,
)
from orchestrator.cli.help_layout import Sections, examples
from orchestrator.core.errors import OrchestratorError, StorageError

app = typer.Typer(
    help="Run durable teams of agents.",
    no_args_is_help=True,
    cls=Sections,
    epilog=examples("init my-team", "run team.yaml -i topic=bees", "run --help"),
    context_settings={"help_option_names": ["-h", "--help"]},
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
_SECTIONS = {
    "Write a team": [teams],
    "Run it": [start, chat],
    "Look": [runs, recordings],
    "Reply to a request": [replies],
    "Steer": [controls, live_changes],
    "Operate": [servers],
    "Manage tenants": [tenants],
}
for title, modules in _SECTIONS.items():
    for module in modules:
        for command in module.app.registered_commands:
            command.rich_help_panel = title
        app.add_typer(module.app)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        terminal.put(version("orchestrator"))
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Print the version."
        ),
    ] = False,
) -> None:
    from orchestrator.models import env_file  # late, so that `--help` is quick

    env_file.load(Path(".env"), terminal.note)


def main() -> None:
    gc.set_threshold(50_000)  # at the default, collecting takes a fifth of the time to start
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    handler = terminal.LogHandler(logging.WARNING)  # `tracebacks` lowers the engine's own level
    logging.basicConfig(format="warning: %(message)s", handlers=[handler])
    warnings.showwarning = _show_warning
    try:
        app(prog_name="orchestrator")
    except OrchestratorError as error:
        for problem in getattr(error, "problems", [error]):
            terminal.note(f"error: {problem}")
        sys.exit(1 if isinstance(error, StorageError) else 2)


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    terminal.note(f"warning: {message}")
