"""Commands that change a run as it goes: send, signal, stop, update-state and amend."""

import json
from typing import TYPE_CHECKING, Annotated, Any, cast

import typer

from orchestrator.cli import terminal, views
from orchestrator.cli.help_layout import examples
from orchestrator.cli.negative_numbers import TakesNegativeNumbers
from orchestrator.cli.options import (
    AsJson,
    ModelName,
    RunId,
    TeamSource,
    ToolModules,
    find,
    is_embedded,
    key_values,
    load,
    root_of,
)
from orchestrator.core.errors import UsageError

if TYPE_CHECKING:
    from orchestrator.core.messages import Role

app = typer.Typer()


Nested = Annotated[str | None, typer.Option(metavar="NAME", help="A running nested chat.")]


@app.command(cls=TakesNegativeNumbers, epilog=examples('send debate-1 "Consider the cost too"'))
def send(
    run_id: RunId,
    text: Annotated[str, typer.Argument(metavar="TEXT", help="The message.")],
    source: Annotated[str, typer.Option(metavar="NAME", help="Whom it is from.")] = "user",
    role: Annotated[str, typer.Option(help="user, assistant, system or tool.")] = "user",
    to: Nested = None,
) -> None:
    """Add a message to a conversation."""
    find(run_id).send(text, source=source, role=cast("Role", role), to=to)
    terminal.note("Sent.")


@app.command(
    cls=TakesNegativeNumbers,
    epilog=examples("signal order-7 paid '{\"cents\": 500}' --id payment-17"),
)
def signal(
    run_id: RunId,
    name: Annotated[str, typer.Argument(metavar="NAME", help="As in its `ctx.receive`.")],
    data: Annotated[
        str | None, typer.Argument(metavar="JSON", help="Its data. Default: null.")
    ] = None,
    signal_id: Annotated[
        str | None, typer.Option("--id", metavar="ID", help="The same id again changes nothing.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Send a signal, which the run receives now or when it comes to wait for it."""
    from orchestrator.cli.follower import follow
    from orchestrator.core.waits import read_signal_data

    run = find(run_id)
    was_waiting = run.status == "waiting"
    is_new = run.signal(name, None if data is None else read_signal_data(data), signal_id)
    terminal.note("Sent." if is_new else "The run has had a signal with that id. Nothing was sent.")
    if was_waiting and is_embedded():  # else it may be asleep for days, or in another's hands
        follow(root_of(run), as_json=as_json)
    if as_json:
        terminal.put_json(run.result())
    terminal.note(f"The run is {run.status}. To follow it:\n  {views.command('wait', run.id)}")


@app.command(epilog=examples('stop debate-1 "We have heard enough"'))
def stop(
    run_id: RunId,
    reason: Annotated[
        str, typer.Argument(metavar="REASON", help="Becomes its stop reason.")
    ] = "Stopped by an operator",
    to: Nested = None,
) -> None:
    """Complete a conversation, once the turn at work has ended."""
    run = find(run_id)
    run.stop(reason, to=to)
    follow = f"It stops after this turn. To follow it:\n  {views.command('wait', run.id)}"
    terminal.note("Stopped." if run.status == "completed" else follow)


@app.command("update-state", epilog=examples("update-state debate-1 level=2 tone=formal"))
def update_state(
    run_id: RunId,
    pairs: Annotated[
        list[str], typer.Argument(metavar="KEY=VALUE", help="A value is JSON, or else text.")
    ],
) -> None:
    """Set some keys of a run's state."""
    find(run_id).update_state({k: _data(k, text) for k, text in key_values(pairs).items()})
    terminal.note("Updated.")


@app.command(epilog=examples("amend brief-1 team.yaml"))
def amend(
    run_id: RunId, team: TeamSource, model: ModelName = None, tools: ToolModules = None
) -> None:
    """Give a run a new revision of its team."""
    loaded = load(team, model, tools)
    with loaded.locating():
        find(run_id).amend(loaded.team)
    terminal.note("Amended.")


def _data(key: str, text: str) -> Any:
    """Read a value as JSON, or else as text. JSON that can't be stored is refused."""
    from orchestrator.core.jsontext import decode_typed

    try:
        return decode_typed(text)
    except json.JSONDecodeError:
        return text
    except ValueError as error:
        raise UsageError(
            f"the value of {key} can't be stored: {error}. For text, add JSON's quotes."
        ) from None
