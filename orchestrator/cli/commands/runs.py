"""Commands that look at runs: show, wait, list, requests, export and logs."""

import shlex
import sys
from functools import partial
from typing import Annotated, Literal

import typer

from orchestrator.cli import terminal, views
from orchestrator.cli.help_layout import examples
from orchestrator.cli.options import (
    AsJson,
    ErrorCode,
    Labels,
    NewerThan,
    OfParent,
    OfTeam,
    OfTenant,
    OlderThan,
    RunId,
    Stalled,
    Statuses,
    WithChildren,
    client,
    filters_from,
    find,
)
from orchestrator.core.errors import UsageError

app = typer.Typer()


@app.command(epilog=examples("show brief-1", "show batch-1 --page 2"))
def show(
    run_id: RunId,
    page: Annotated[int, typer.Option(min=1, metavar="N", help="Which page of its children.")] = 1,
    as_json: AsJson = False,
) -> None:
    """Show where a run stands, and what it has produced."""
    from orchestrator.cli import child_views
    from orchestrator.queries.activity import activity_of
    from orchestrator.queries.waits import untaken

    run = find(run_id)
    if as_json and page > 1:
        cure = views.command("export", run.id)
        raise UsageError(f"--json has no pages. For every child, use `{cure} --format jsonl`.")
    if as_json:
        terminal.put_json(run.result())
    elif page > 1:
        terminal.put(child_views.page_text(run.id, page))
    else:
        activity = client().backend.read(run.id, activity_of)
        setbacks = [*run.events(types=("step:retrying", "model:unavailable", "callback:failed"))]
        setback, inbox = setbacks[-1] if setbacks else None, client().backend.read(run.id, untaken)
        result = run.result()
        if result.children and child_views.is_batch(run.id):  # the table has its outputs
            result = result.model_copy(update={"output": None})
        asked = child_views.request_texts(result)
        terminal.put(views.details(result, activity, setback, inbox, asked))
        if asleep := child_views.sleep_text(run.id):
            terminal.put(f"\n{asleep}")
        if result.children:
            terminal.put("\n" + child_views.page_text(run.id, page))


@app.command(epilog=examples("wait brief-1 --timeout 15m"))
def wait(
    run_id: RunId,
    timeout: Annotated[
        str | None, typer.Option(metavar="S", help="Give up after this long: 30, 90s, 15m.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Follow a run until it halts. With no broker, execute it here."""
    from orchestrator.cli.follower import follow
    from orchestrator.engine.run.placement import span

    patience = None if timeout is None else span("--timeout", timeout)
    follow(find(run_id), as_json=as_json, timeout=patience)


@app.command("list", epilog=examples("list --status failed --newer-than 2h", "list --stalled 10m"))
def list_runs(
    status: Statuses = None,
    team: OfTeam = None,
    tenant: OfTenant = None,
    labels: Labels = None,
    error_code: ErrorCode = None,
    older_than: OlderThan = None,
    newer_than: NewerThan = None,
    stalled: Stalled = None,
    children: WithChildren = False,
    parent: OfParent = None,
    limit: Annotated[int, typer.Option(help="At most this many.")] = 50,
    show_all: Annotated[bool, typer.Option("--all", help="All of them, with no limit.")] = False,
    after: Annotated[
        str | None, typer.Option(metavar="ID", help="The page after this run.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """List runs, newest first."""
    filters = filters_from(
        status, team, tenant, labels, error_code, older_than, newer_than, stalled, children, parent
    )
    page = None if show_all else limit
    found = client().summaries(limit=page, after=after and find(after).id, **filters)
    if as_json:
        terminal.put_json(found)
    elif found:
        terminal.put(views.run_table(found))
    elif stalled:
        terminal.note("No stalled runs found.")
    else:
        terminal.note("No runs found. `orchestrator run TEAM` starts one.")
    if len(found) == page and client().list(limit=1, after=found[-1].run_id, **filters):
        last = shlex.quote(found[-1].run_id)
        terminal.note(f"There are more. For all, add --all; for the next page, --after={last}")


@app.command(epilog=examples("requests --json"))
def requests(
    tenant: OfTenant = None,
    limit: Annotated[int | None, typer.Option(min=1, help="At most this many.")] = None,
    as_json: AsJson = False,
) -> None:
    """List what awaits a person, oldest first."""
    from orchestrator.cli.child_views import given_to_children
    from orchestrator.client.filters import MAX_PAGE

    one_more = limit + 1 if limit and limit < MAX_PAGE else None
    with_next = client().requests(limit=one_more, tenant=tenant)
    found = with_next[:limit]
    if as_json:
        terminal.put_json(found)
    elif found:
        terminal.put(views.request_table(found, given_to_children({r.run_id for r in found})))
    else:
        terminal.note("Nothing awaits a person.")
    if len(with_next) > len(found):
        terminal.note("There are more. For all, leave out --limit.")


@app.command(epilog=examples("export brief-1 --format markdown", "export batch-1 --format csv"))
def export(
    run_id: RunId,
    form: Annotated[
        Literal["json", "markdown", "csv", "jsonl"],
        typer.Option(
            "--format",
            case_sensitive=False,
            help="json is a recording, with the result; markdown the transcript and outputs; "
            "csv and jsonl a row for each child.",
        ),
    ] = "json",
) -> None:
    """Print a whole run, as JSON or Markdown, or its children as a table."""
    from orchestrator.queries.exports import run_as_markdown

    run = find(run_id)
    if form == "csv" or form == "jsonl":
        _export_table(run.id, form)
    elif form == "markdown":
        terminal.put(run_as_markdown(run.result()).rstrip())
    else:
        terminal.put_json(run.export())


def _export_table(run_id: str, form: Literal["csv", "jsonl"]) -> None:
    from orchestrator.queries.item_tables import export_lines

    for line in export_lines(partial(client().backend.read, run_id), form):
        if sys.stdout.isatty():
            terminal.put(line.rstrip("\r\n"))
        else:  # as bytes, so that a file is UTF-8 whatever the locale
            sys.stdout.buffer.write(line.encode())
    sys.stdout.flush()


@app.command(epilog=examples("logs brief-1 --follow"))
def logs(
    run_id: RunId,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on until it halts.")] = False,
    as_json: AsJson = False,
) -> None:
    """Print a run's events."""
    for event in find(run_id).events(follow=follow):
        if as_json:
            terminal.put_json(event, indent=None)
        else:
            terminal.put(f"{event.id:>4} {views.event_line(event)}")
