"""Commands on tenants: tenant, tenants, erase and forget."""

import shlex
import sys
from typing import Annotated, Any

import typer

from orchestrator.cli import terminal, views
from orchestrator.cli.help_layout import examples
from orchestrator.cli.options import AsJson, DryRun, budget_from, client, key_values
from orchestrator.core.errors import UsageError, unknown

app = typer.Typer()

_NONE = "none"


@app.command(
    epilog=examples(
        "tenant acme",
        "tenant '*' --max-running 5 --budget usd=20 --per month",
        "tenant acme --max-running none --budget tokens=none",
    )
)
def tenant(
    name: Annotated[
        str, typer.Argument(metavar="NAME", help="'*' is each that has no limits of its own.")
    ],
    max_running: Annotated[
        str | None, typer.Option(metavar="N", help="Runs at work at once, or `none`.")
    ] = None,
    budget: Annotated[
        list[str] | None,
        typer.Option(
            metavar="LIMIT=AMOUNT",
            help="usd, tokens or model_calls. May be repeated. `usd=none` removes that limit, "
            "and `none` all three.",
        ),
    ] = None,
    per: Annotated[
        str | None,
        typer.Option(metavar="PERIOD", help="day or month, in UTC; or `none`, for all time."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Show a tenant, or change the limits that you give."""
    from orchestrator.cli import tenant_views

    changes = _budget_changes(budget or [])
    if max_running is not None:
        changes["max_running"] = _most_running(max_running)
    if per is not None:
        changes["per"] = None if _is_none(per) else per
    found = before = client().tenant(name)
    if changes:
        found = client().change_limits(name, changes)
        if not found.has_own_limits and (limits := tenant_views.limits_line(found)):
            terminal.note(f"warning: it has no limits of its own, so those of * apply: {limits}.")
        elif not before.has_own_limits and tenant_views.limits_line(before):
            terminal.note(
                "It had the limits of *, and keeps those that you left out. They are now its own, "
                "so a change to * no longer reaches it."
            )
    if as_json:
        terminal.put_json(found)
    else:
        terminal.put(tenant_views.details(found))


def _is_none(text: str) -> bool:
    return text.strip().lower() == _NONE


def _most_running(text: str) -> int | None:
    try:
        return None if _is_none(text) else int(text)
    except ValueError:
        message = f"--max-running can't be {text!r:.40}. Give a whole number, or `none`."
        raise UsageError(message) from None


def _budget_changes(given: list[str]) -> dict[str, Any]:
    """With a bare `none`, every limit that isn't given beside it is removed."""
    from orchestrator.core.definitions.budget import Budget

    amounts = key_values([pair for pair in given if not _is_none(pair)])
    for name in amounts.keys() - Budget.model_fields.keys():
        raise UsageError(f"--budget: {unknown('limit', name, Budget.model_fields)}")
    budget = budget_from([f"{name}={text}" for name, text in amounts.items() if not _is_none(text)])
    changed = Budget.model_fields if any(map(_is_none, given)) else amounts
    return {name: getattr(budget, name, None) for name in changed}


@app.command(epilog=examples("tenants", "tenants --all --json"))
def tenants(
    limit: Annotated[int, typer.Option(help="At most this many.")] = 50,
    show_all: Annotated[bool, typer.Option("--all", help="All of them, with no limit.")] = False,
    after: Annotated[
        str | None, typer.Option(metavar="NAME", help="The page after this tenant.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """List tenants by name, with their runs and spending."""
    from orchestrator.cli import tenant_views

    page = None if show_all else limit
    found = client().tenants(limit=page, after=after)
    if as_json:
        terminal.put_json(found)
    elif found:
        terminal.put(tenant_views.table(found))
    else:
        terminal.note("No tenants found. `orchestrator submit TEAM --tenant NAME` makes one.")
    if not as_json and (limits := tenant_views.limits_line(client().tenant("*"))):
        terminal.note(f"Each that has no limits of its own has those of *: {limits}.")
    if len(found) == page and client().tenants(limit=1, after=found[-1].name):
        last = shlex.quote(found[-1].name)
        terminal.note(f"There are more. For all, add --all; for the next page, --after={last}")


@app.command(epilog=examples("erase acme --dry-run", "erase acme --yes"))
def erase(
    name: Annotated[str, typer.Argument(metavar="TENANT", help="The tenant's name.")],
    dry_run: DryRun = False,
    yes: Annotated[bool, typer.Option("--yes", help="Don't ask first at a terminal.")] = False,
    as_json: AsJson = False,
) -> None:
    """Cancel a tenant's work, and remove its runs and memories."""
    from orchestrator.cli.tenant_views import counts_line

    erased = client().erase(name, dry_run=True)
    for run_id, calls in erased.unsettled.items():
        for call in calls:
            terminal.note(f"warning: {run_id}: {views.unsettled_line(call)}")
    if not dry_run:
        if not yes and sys.stdin is not None and sys.stdin.isatty():
            _confirm(f"Erase {counts_line(erased)} of the tenant {name!r}, for good?")
        erased = client().erase(name)
    if as_json:
        terminal.put_json(erased)
    else:
        terminal.put(f"{'Would erase' if dry_run else 'Erased'} {counts_line(erased)}.")


def _confirm(question: str) -> None:
    from orchestrator.cli.questions import can_ask, read_line

    if not can_ask():
        raise UsageError(
            "erase asks first at a terminal, and can't while its standard error is redirected. "
            "Add --yes to go ahead."
        )
    terminal.note(question)
    if (read_line("yes, or no> ") or "").lower() not in ("y", "yes"):
        terminal.note("Nothing was erased.")
        raise typer.Exit(1)


@app.command(epilog=examples("forget support-notes --tenant acme"))
def forget(
    scope: Annotated[str, typer.Argument(metavar="SCOPE", help="The memory's scope.")],
    tenant: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Whose it is. Default: that of the runs with no tenant."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Remove the memories of one scope."""
    from orchestrator.cli.tenant_views import memories

    count = client().forget(scope, tenant=tenant)
    if as_json:
        terminal.put_json({"memories": count})
    else:
        terminal.put(f"Forgot {memories(count)}.")
    if not count and tenant is None:
        terminal.note("Each tenant has scopes of its own. For one of those, add --tenant NAME.")
