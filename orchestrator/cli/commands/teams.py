"""Commands for whoever writes a team: init, check and schema."""

from pathlib import Path
from typing import Annotated

import typer

from orchestrator.cli import terminal
from orchestrator.cli.help_layout import examples
from orchestrator.cli.options import AsJson, ModelName, TeamSource, ToolModules, load
from orchestrator.core.errors import refuse

app = typer.Typer()


@app.command(epilog=examples("init my-team"))
def init(
    folder: Annotated[
        Path, typer.Argument(metavar="FOLDER", help="Made if it is missing.")
    ] = Path(),
) -> None:
    """Write a small project: a team file, a tool and a test. It overwrites nothing."""
    from orchestrator.cli import scaffold

    scaffold.write_project(folder)
    terminal.put(scaffold.next_steps(folder))


@app.command(epilog=examples("check team.yaml"))
def check(
    team: TeamSource, model: ModelName = None, tools: ToolModules = None, as_json: AsJson = False
) -> None:
    """Validate a team without running it."""
    from orchestrator.core.settings import default_model

    loaded = load(team, model, tools)
    found = loaded.team.with_default_model(default_model())
    with loaded.locating():
        refuse(list(found.model_problems()))
    parts = {
        "agents": [member.name for member in found.members],
        "tasks": [task.name for task in getattr(found, "tasks", ())],
        "inputs": list(found.declared_inputs()),
    }
    if as_json:
        terminal.put_json({"kind": found.kind, "name": found.name, **parts})
    else:
        parts["inputs"] = [
            " ".join(filter(None, (name, each.note and f"({each.note})")))
            for name, each in found.declared_inputs().items()
        ]
        lines = (f"  {label}: {', '.join(names)}" for label, names in parts.items() if names)
        terminal.put("\n".join([f"The {found.kind} {found.name} is valid.", *lines]))


@app.command(epilog=examples("schema > team.schema.json"))
def schema() -> None:
    """Print the JSON Schema of team files, for editors."""
    from orchestrator.teamfiles.file_schema import team_schema

    terminal.put_json(team_schema())
