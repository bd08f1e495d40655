"""Commands for an operator: worker, workers, doctor, delete, prune, migrate and serve."""

import logging
import signal
import sys
from importlib.util import find_spec
from typing import Annotated, Literal

import typer

from orchestrator.cli import completions, terminal, views
from orchestrator.cli.help_layout import examples
from orchestrator.cli.options import AsJson, DryRun, client
from orchestrator.core.errors import UsageError

app = typer.Typer()

_CONSOLE_EXTRA = ("fastapi", "itsdangerous", "jinja2", "markdown_it", "sse_starlette", "uvicorn")

Code = Annotated[
    list[str] | None,
    typer.Argument(metavar="CODE", help="Modules, .py files or team files: a worker's code."),
]


@app.command(
    epilog=examples("worker team.yaml", "worker myapp.teams --queues gpu,default --concurrency 8")
)
def worker(
    code: Code = None,
    concurrency: Annotated[int, typer.Option(min=1, metavar="N", help="Steps at once.")] = 32,
    queues: Annotated[str, typer.Option(metavar="Q,...", help="The queues to serve.")] = "default",
    monitor: Annotated[
        str | None, typer.Option(metavar="[HOST:]PORT", help="For metrics and probes.")
    ] = None,
    log_level: Annotated[
        Literal["debug", "info", "warning"],
        typer.Option(case_sensitive=False, help="debug shows every task."),
    ] = "info",
    log_format: Annotated[
        Literal["text", "json"],
        typer.Option(case_sensitive=False, help="json is one object a line."),
    ] = "text",
    migrate: Annotated[
        bool,
        typer.Option(
            "--migrate", help="First upgrade the tables, once older workers have stopped."
        ),
    ] = False,
) -> None:
    """Serve runs until told to stop."""
    from orchestrator.cli.log_format import StepFormatter
    from orchestrator_workers.process import serve
    from orchestrator_workers.standby import stand_by

    handler = terminal.LogHandler()
    handler.setFormatter(StepFormatter(as_json=log_format == "json"))
    logging.basicConfig(handlers=[handler], force=True)
    for name in ("orchestrator", "orchestrator_workers"):
        logging.getLogger(name).setLevel(log_level.upper())
    if log_level == "debug":
        logging.getLogger("celery").setLevel(logging.INFO)
    if migrate:
        _exit_on_sigterm(0)
        stand_by(code or (), monitor)
    serve(code or (), concurrency=concurrency, queues=queues, monitor=monitor)


@app.command(epilog=examples("workers"))
def workers(as_json: AsJson = False) -> None:
    """List the live workers, and the queues."""
    live, queues = client().workers(), client().queues()
    if as_json:
        terminal.put_json({"workers": live, "queues": queues})
        return
    rows = [
        (w.id, ",".join(w.queues), f"{w.running}/{w.slots}", views.timestamp(w.started_at))
        for w in live
    ]
    none = "No worker is live. `orchestrator worker CODE` starts one."
    terminal.put(views.table([("WORKER", "QUEUES", "BUSY", "STARTED"), *rows]) if live else none)
    if queues:
        counts = [
            (q.name, *map(str, (q.workers, q.running, q.ready)), f"{q.oldest_ready_seconds:.0f} s")
            for q in queues
        ]
        terminal.put(
            "\n" + views.table([("QUEUE", "WORKERS", "RUNNING", "READY", "OLDEST"), *counts])
        )


@app.command(epilog=examples("doctor team.yaml"))
def doctor(code: Code = None, as_json: AsJson = False) -> None:
    """Check the deployment. With CODE, also that unfinished runs could go on with it."""
    from orchestrator_workers.doctor import examine

    with terminal.results_only():
        findings = list(examine(code or ()))
    if as_json:
        terminal.put_json([vars(finding) for finding in findings])
    else:
        terminal.put(views.table(("ok" if f.ok else "FAIL", f.check, f.detail) for f in findings))
    raise typer.Exit(0 if all(finding.ok for finding in findings) else 1)


@app.command(epilog=examples("delete brief-1"))
def delete(
    run_id: Annotated[
        str,
        typer.Argument(
            metavar="ID", help="The run's whole id.", autocompletion=completions.run_ids
        ),
    ],
) -> None:
    """Remove a run that has ended."""
    client().get(run_id).delete()
    terminal.note("Deleted.")


@app.command(epilog=examples("prune --older-than 30d --dry-run"))
def prune(
    older_than: Annotated[str, typer.Option(metavar="AGE", help="Since it ended, such as 30d.")],
    failed: Annotated[
        bool, typer.Option("--failed", help="Also failed runs, which could resume.")
    ] = False,
    dry_run: DryRun = False,
) -> None:
    """Remove old runs that completed or were cancelled."""
    count = client().prune(older_than, failed=failed, dry_run=dry_run)
    terminal.put(f"{'Would delete' if dry_run else 'Deleted'} {count} runs.")


@app.command(epilog=examples("migrate", "migrate --wait"))
def migrate(
    wait: Annotated[
        bool, typer.Option("--wait", help="Wait for older workers to stop, and don't refuse.")
    ] = False,
) -> None:
    """Create or upgrade the database's tables."""
    from orchestrator.client.backend import open_database
    from orchestrator.core.settings import Settings
    from orchestrator.store import schema

    database = open_database(Settings.load())
    _exit_on_sigterm(1)
    found = schema.migrate(database, wait=wait)
    done = "was already at" if found == schema.HEAD else "is now at"
    terminal.put(f"{database} {done} schema {schema.HEAD}.")


def _exit_on_sigterm(exit_code: int) -> None:
    """A container's first process ignores a signal that it has no handler for."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(exit_code))


@app.command(epilog=examples("serve --port 8080"))
def serve(
    port: Annotated[
        int, typer.Option(min=0, max=65535, metavar="P", help="0 takes a free one.")
    ] = 8000,
    host: Annotated[str, typer.Option(metavar="H", help="The address to bind.")] = "127.0.0.1",
) -> None:
    """Serve the console and the HTTP API."""
    if missing := [name for name in _CONSOLE_EXTRA if find_spec(name) is None]:
        raise UsageError(
            f"the console needs {', '.join(missing)}. Install the `console` extra: "
            "pip install 'PATH[console]', with the path of orchestrator's checkout or wheel."
        )
    from orchestrator.console import server

    with client() as opened:
        server.serve(opened, host, port, say=terminal.put)
