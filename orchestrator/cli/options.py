"""The options that several commands share. Costly imports are late, so that `--help` is quick."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from orchestrator.cli import completions, terminal
from orchestrator.core.errors import DefinitionError, UsageError

if TYPE_CHECKING:
    from orchestrator.client.filters import Filters
    from orchestrator.client.operator import OperatorClient
    from orchestrator.client.run import Run
    from orchestrator.core.definitions.budget import Budget
    from orchestrator.core.files import File
    from orchestrator.teamfiles.loader import LoadedTeam

EXIT_CODES = {"completed": 0, "failed": 1, "cancelled": 1, "waiting": 3, "paused": 3}

RunId = Annotated[
    str,
    typer.Argument(
        metavar="ID",
        help="The run's id. Of a generated one, the first six characters do.",
        autocompletion=completions.run_ids,
    ),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
TeamSource = Annotated[
    str,
    typer.Argument(metavar="TEAM", help="A team file, file.py:name, module:name or CrewAI folder."),
]
Inputs = Annotated[
    list[str] | None,
    typer.Option(
        "--input", "-i", metavar="KEY=VALUE", help="Fills {KEY}, or a parameter. May be repeated."
    ),
]
Files = Annotated[
    list[str] | None,
    typer.Option("--file", metavar="PATH", help="An image or a document. May be repeated."),
]
Limits = Annotated[
    list[str] | None,
    typer.Option(
        "--budget", metavar="LIMIT=AMOUNT", help="usd, tokens or model_calls. May be repeated."
    ),
]
Labels = Annotated[
    list[str] | None, typer.Option("--label", metavar="KEY=VALUE", help="May be repeated.")
]
Statuses = Annotated[
    list[str] | None,
    typer.Option(
        "--status", metavar="S", help="Only with this status.", autocompletion=completions.statuses
    ),
]
OfTeam = Annotated[str | None, typer.Option("--team", metavar="NAME", help="Only of this team.")]
Tenant = Annotated[str | None, typer.Option(metavar="NAME", help="The customer whose run it is.")]
Conversation = Annotated[
    str | None, typer.Option(metavar="ID", help="Go on from the runs that have this id.")
]
OfTenant = Annotated[
    str | None, typer.Option("--tenant", metavar="NAME", help="Only of this tenant.")
]
ErrorCode = Annotated[
    str | None, typer.Option("--error-code", metavar="CODE", help="Only with this error.")
]
OlderThan = Annotated[str | None, typer.Option(metavar="AGE", help="Such as 90s, 2h or 30d.")]
NewerThan = Annotated[str | None, typer.Option(metavar="AGE", help="Such as 90s, 2h or 30d.")]
Stalled = Annotated[
    str | None,
    typer.Option(metavar="AGE", help="Only if it should go on, and has not for this long."),
]
WithChildren = Annotated[bool, typer.Option("--children", help="Child runs too.")]
OfParent = Annotated[
    str | None,
    typer.Option(
        "--parent",
        metavar="ID",
        help="Only this run's children.",
        autocompletion=completions.run_ids,
    ),
]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Only say what would be done.")]
ModelName = Annotated[
    str | None,
    typer.Option(
        "--model", metavar="PROVIDER:NAME", help="Replaces every model. `echo` is a dry run."
    ),
]
ToolModules = Annotated[
    list[str] | None,
    typer.Option("--tools", metavar="CODE", help="For a CrewAI folder: a module with its tools."),
]


def files_from(paths: list[str] | None) -> "list[File]":
    from orchestrator.core.files import File

    return [File.from_path(path) for path in paths or ()]


def client() -> "OperatorClient":
    from orchestrator.client.operator import OperatorClient

    return OperatorClient()


def is_embedded() -> bool:
    from orchestrator.core.settings import Settings

    return Settings.load().broker_url is None


def find(run_id: str) -> "Run":
    return client().get(run_id, by_prefix=True)


def root_of(run: "Run") -> "Run":
    root_id = client().backend.row(run.id).root_id
    return run if root_id is None else client().get(root_id)


def filters_from(
    status: list[str] | None,
    team: str | None,
    tenant: str | None,
    labels: list[str] | None,
    error_code: str | None,
    older_than: str | None,
    newer_than: str | None,
    stalled: str | None,
    children: bool,
    parent: str | None,
) -> "Filters":
    return {
        "status": status and [name.strip().lower() for name in status],
        "team": team,
        "tenant": tenant,
        "labels": key_values(labels or []),
        "error_code": error_code,
        "older_than": older_than,
        "newer_than": newer_than,
        "stalled": stalled,
        "children": children,
        "parent": None if parent is None else find(parent).id,
    }


def load(source: str, model: str | None, tools: list[str] | None) -> "LoadedTeam":
    from dataclasses import replace

    from orchestrator.core.definitions.model import ECHO
    from orchestrator.teamfiles import loader

    with terminal.results_only():
        modules = map(loader.import_code, tools or ())
        loaded = loader.load(source, [f for module in modules for f in loader.functions_in(module)])
    if model == ECHO:
        terminal.note("This is a dry run: `echo` stands in for every model. Policies still run.")
    try:
        return loaded if model is None else replace(loaded, team=loaded.team.with_model(model))
    except DefinitionError as error:
        raise UsageError(f"--model: {error}") from None


def key_values(pairs: list[str]) -> dict[str, str]:
    inputs: dict[str, str] = {}
    for pair in pairs:
        key, equals, value = pair.partition("=")
        if not equals or not key.strip():
            raise UsageError(
                f"{pair}: write this as KEY=VALUE, such as topic='heat pumps' or usd=5."
            )
        if inputs.setdefault(key.strip(), value) != value:
            raise UsageError(f"{key}: this key is given twice. Remove one.")
    return inputs


def inputs_from(pairs: list[str] | None) -> dict[str, str]:
    from orchestrator.core.definitions.inputs import Entered

    return {key: Entered(value) for key, value in key_values(pairs or []).items()}


def budget_from(pairs: list[str] | None) -> "Budget | None":
    from orchestrator.core.definitions.budget import Budget

    limits: dict[str, Any] = key_values(pairs or [])
    try:
        return Budget(**limits) if limits else None
    except DefinitionError as error:
        raise UsageError(f"--budget: {error}") from None
