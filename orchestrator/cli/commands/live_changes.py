"""Commands that change a run as it goes: send, stop, update-state and amend."""

import json
from typing import TYPE_CHECKING, Annotated, Any, NoReturn, cast

import typer

from orchestrator.cli import terminal, views
from orchestrator.cli.help_layout import examples
from orchestrator.cli.options import (
    ModelName,
    RunId,
    TeamSource,
    ToolModules,
    find,
    key_values,
    load,
)
from orchestrator.core.errors import UsageError

if TYPE_CHECKING:
    from orchestrator.core.messages import Role

app = typer.Typer()


Nested = Annotated[str | None, typer.Option(metavar="NAME", help="A running nested chat.")]


@app.command(epilog=examples('send debate-1 "Consider the cost too"'))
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
    from orchestrator.core.jsontext import MAX_DEPTH

    def not_json(word: str) -> NoReturn:  # Python's reader would take NaN and Infinity
        raise json.JSONDecodeError(word, text, 0)

    try:
        return json.loads(text, parse_constant=not_json)
    except json.JSONDecodeError:
        return text
    except RecursionError:
        problem = f"it is nested more than {MAX_DEPTH} deep"
    except ValueError:
        problem = "a number in it has too many digits"
    raise UsageError(f"the value of {key} can't be stored: {problem}. For text, add JSON's quotes.")
