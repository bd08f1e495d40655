"""Commands that steer one run or many: pause, resume, cancel and fork."""

import contextlib
import dataclasses
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated

import typer

from orchestrator.cli import completions, terminal, views
from orchestrator.cli.help_layout import examples
from orchestrator.cli.options import (
    EXIT_CODES,
    AsJson,
    DryRun,
    ErrorCode,
    Labels,
    Limits,
    ModelName,
    NewerThan,
    OfParent,
    OfTeam,
    OfTenant,
    OlderThan,
    RunId,
    Stalled,
    Statuses,
    WithChildren,
    budget_from,
    client,
    filters_from,
    find,
    is_embedded,
    load,
    root_of,
)
from orchestrator.core.errors import CodeError, ConflictError, RunNotFound, UsageError

if TYPE_CHECKING:
    from orchestrator.client.filters import Filters
    from orchestrator.client.run import Run
    from orchestrator.store.tables import RunRow

app = typer.Typer()

OneOrMany = Annotated[
    str | None,
    typer.Argument(
        metavar="ID", help="One run; or give filters.", autocompletion=completions.run_ids
    ),
]

_UNDER_WAY = ("pending", "running", "waiting")


@app.command(epilog=examples("pause brief-1", "pause --team brief --dry-run"))
def pause(
    run_id: OneOrMany = None,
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
    dry_run: DryRun = False,
) -> None:
    """Let calls in flight finish, and start no more."""
    filters = filters_from(
        status, team, tenant, labels, error_code, older_than, newer_than, stalled, children, parent
    )
    runs = _chosen(run_id, filters, _UNDER_WAY, dry_run)
    for run in _apply("Paused", lambda run: run.pause(), runs, run_id):
        if run_id:
            terminal.note(f"To carry on:\n  {views.command('resume', run.id)}")


@app.command(epilog=examples("resume brief-1 --budget usd=10", "resume --error-code MODEL_AUTH"))
def resume(
    run_id: OneOrMany = None,
    budget: Limits = None,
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
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Go on with paused, failed or interrupted runs. With no broker, execute them here."""
    filters = filters_from(
        status, team, tenant, labels, error_code, older_than, newer_than, stalled, children, parent
    )
    limits = budget_from(budget)
    runs = _chosen(run_id, filters, ("paused", "failed"), dry_run, as_json)
    if run_id:
        carry_on(runs[0], lambda run: run.resume(budget=limits), as_json=as_json)
        return
    resumed = _apply("Resumed", lambda run: run.resume(budget=limits), runs, None, as_json=as_json)
    if is_embedded() and not client().workers():
        roots = {root.id: root for root in map(root_of, resumed)}
        raise typer.Exit(max(map(_execute, roots.values()), default=0))


@app.command(epilog=examples("cancel brief-1", "cancel --status waiting --older-than 30d"))
def cancel(
    run_id: OneOrMany = None,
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
    dry_run: DryRun = False,
) -> None:
    """End runs for good."""
    filters = filters_from(
        status, team, tenant, labels, error_code, older_than, newer_than, stalled, children, parent
    )
    runs = _chosen(run_id, filters, (*_UNDER_WAY, "paused", "failed"), dry_run)
    for run in _apply("Cancelled", lambda run: run.cancel(), runs, run_id):
        for call in run.result().unsettled:
            terminal.note(f"warning: {run.id}: {views.unsettled_line(call)}")


@app.command(epilog=examples("fork brief-1 --at 12 --team team.yaml --id brief-2"))
def fork(
    run_id: RunId,
    at: Annotated[
        int | None, typer.Option(metavar="EVENT", help="As `logs` numbers it. Default: the last.")
    ] = None,
    team: Annotated[str | None, typer.Option(metavar="TEAM", help="The team, as mended.")] = None,
    model: ModelName = None,
    new_id: Annotated[
        str | None, typer.Option("--id", metavar="ID", help="For the new run.")
    ] = None,
    repeat_effects: Annotated[
        bool, typer.Option("--repeat-effects", help="Allow later `once` calls again.")
    ] = False,
) -> None:
    """Start a new run from a point in another, and print its id."""
    from orchestrator.teamfiles.loader import is_a_name

    source = find(run_id)
    if team and not (is_a_name(team) and team in client().teams()):
        mended = load(team, model, None).team
    else:
        mended = client().teams()[team] if team else source.team
        mended = mended.with_model(model) if model else mended
    run = source.fork(
        at=at, team=mended if team or model else None, run_id=new_id, repeat_effects=repeat_effects
    )
    terminal.put(run.id)
    terminal.note(f"To follow it:\n  {views.command('wait', run.id)}")


def _chosen(
    run_id: str | None,
    filters: "Filters",
    fitting: tuple[str, ...],
    dry_run: bool,
    as_json: bool = False,
) -> list["Run"]:
    """Return the run with that id, or all runs that match and have a `fitting` status."""
    # `--children` only widens a choice. Alone, it would choose every run.
    narrows = any(value for name, value in filters.items() if name != "children")
    if (run_id is None) != narrows or (run_id and filters.get("children")):
        raise UsageError("give either a run's id, or filters such as --status, --team and --label.")
    found = [find(run_id)] if run_id is not None else _matching(filters, fitting)
    if dry_run:
        ids = [
            run.id for run in found if not run_id or _fits(client().backend.row(run.id), fitting)
        ]
        if as_json:
            terminal.put_json(ids)
        elif ids:
            terminal.put("\n".join(ids))
        terminal.note(f"{len(ids)} would be changed. Nothing was.")
        raise typer.Exit
    return found


def _matching(filters: "Filters", fitting: tuple[str, ...]) -> list["Run"]:
    """Return the runs, oldest first. It is one read, so a run whose status changes isn't missed."""
    from orchestrator.client.filters import filter_of
    from orchestrator.client.run import Run
    from orchestrator.core.result import STATUSES
    from orchestrator.store import searches

    wanted, ours = filter_of(filters), client()
    statuses = [status for status in wanted.statuses or STATUSES if status in (*fitting, "paused")]
    narrowed = dataclasses.replace(wanted, statuses=statuses)
    rows = ours.backend.query(lambda tx: searches.newest(tx, narrowed, None)) if statuses else []
    return [Run(ours.backend, ours, row.id) for row in reversed(rows) if _fits(row, fitting)]


def _fits(row: "RunRow", fitting: tuple[str, ...]) -> bool:
    """A run that lacks its code goes on by itself once a worker has it, so it is under way too."""
    return row.status in fitting or (row.status, row.error_code) == ("paused", CodeError.code)


def _apply(
    done: str,
    change: Callable[["Run"], None],
    runs: list["Run"],
    run_id: str | None,
    *,
    as_json: bool = False,
) -> list["Run"]:
    """Change each run. When there are many, one that has meanwhile ended or gone is skipped."""
    changed = []
    for run in runs:
        with contextlib.suppress(*(() if run_id else (ConflictError, RunNotFound))):
            change(run)
            changed.append(run)
    if as_json:
        terminal.put_json([run.id for run in changed])
    elif changed and not run_id:
        terminal.put("\n".join(run.id for run in changed))
    terminal.note(f"{done}." if run_id else f"{done} {len(changed)} runs.")
    return changed


def _execute(run: "Run") -> int:
    try:
        with terminal.results_only():
            status = run.wait().status
    except CodeError as error:
        terminal.note(f"error: {error}")
        return 2
    terminal.note(f"{run.id}: {status}")
    return EXIT_CODES[status]


def carry_on(run: "Run", change: Callable[["Run"], bool | None], *, as_json: bool) -> None:
    """Make a change that lets a run go on, and with no broker, execute its whole tree."""
    from orchestrator.cli.follower import follow

    embedded, root = is_embedded(), root_of(run)
    # A failed run would be left looking alive, with nobody able to execute it.
    if embedded and run.status in ("failed", "paused"):
        with terminal.results_only():
            client().check_code(root.id)
    if change(run) is False:
        terminal.note("That reply had been given already, so this one changed nothing.")
    if embedded:
        follow(root, as_json=as_json)
    if as_json:
        terminal.put_json(run.result())
    terminal.note(f"The run is {run.status}. To follow it:\n  {views.command('wait', run.id)}")
