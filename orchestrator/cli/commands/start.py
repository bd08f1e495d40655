"""Commands that start a run: run and submit."""

import contextlib
import itertools
import os
import shlex
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from orchestrator.cli import completions, terminal
from orchestrator.cli.help_layout import examples
from orchestrator.cli.options import (
    AsJson,
    Conversation,
    Files,
    Inputs,
    Labels,
    Limits,
    ModelName,
    TeamSource,
    Tenant,
    ToolModules,
    budget_from,
    client,
    files_from,
    inputs_from,
    key_values,
    load,
)
from orchestrator.core.errors import UsageError

if TYPE_CHECKING:
    from orchestrator.client.run import Run
    from orchestrator.core.definitions.team import Team

app = typer.Typer()

_ROWS_THAT_TAKE_A_WHILE = 10_000

TaskText = Annotated[
    str | None,
    typer.Argument(metavar="TASK", help="A chat's first message, or a crew's request."),
]
NewId = Annotated[
    str | None, typer.Option("--id", metavar="ID", help="The same id again gives the same run.")
]
Priority = Annotated[
    str | None,
    typer.Option(
        metavar="P", help="low, medium, high or critical.", autocompletion=completions.priorities
    ),
]
IfBusy = Annotated[
    str | None,
    typer.Option(metavar="POLICY", help="In a conversation: queue, reject or interrupt."),
]
Queue = Annotated[str | None, typer.Option(metavar="NAME", help="For steps that name none.")]
StartAt = Annotated[
    str | None, typer.Option(metavar="WHEN", help="2030-01-31T09:00Z, or 2h from now.")
]
Each = Annotated[
    str | None,
    typer.Option(metavar="FILE", help="A child run for each row of this CSV or JSON Lines file."),
]
Concurrency = Annotated[
    int | None, typer.Option(metavar="N", help="With --each: rows at work at once. Default: 10.")
]
Notify = Annotated[
    str | None, typer.Option(metavar="NAME", help="module:function, or a Celery task.")
]


@app.command(
    epilog=examples(
        "run team.yaml -i topic=bees",
        'run chat.yaml "Should cities ban cars?" --model echo',
        "run crew.py:crew --id brief-1 --budget usd=2",
        "run team.yaml --each topics.csv --concurrency 20",
    )
)
def run(
    team: TeamSource,
    task: TaskText = None,
    inputs: Inputs = None,
    files: Files = None,
    each: Each = None,
    concurrency: Concurrency = None,
    run_id: NewId = None,
    model: ModelName = None,
    tools: ToolModules = None,
    budget: Limits = None,
    labels: Labels = None,
    tenant: Tenant = None,
    conversation: Conversation = None,
    if_busy: IfBusy = None,
    priority: Priority = None,
    queue: Queue = None,
    as_json: AsJson = False,
) -> None:
    """Submit a team, follow it, and print its output."""
    from orchestrator.cli.follower import follow

    options = _options(
        inputs, budget, labels, run_id=run_id, priority=priority, queue=queue, tenant=tenant
    )
    options |= {"conversation": conversation, "if_busy": if_busy, "files": files_from(files)}
    options |= {"each": each, "concurrency": concurrency}
    follow(_start(team, task, model, tools, options, to_wait=True), as_json=as_json)


@app.command(
    epilog=examples(
        "submit team.yaml -i topic=bees",
        "submit brief -i topic=bees --id brief-1 --label source=cron",
    )
)
def submit(
    team: TeamSource,
    task: TaskText = None,
    inputs: Inputs = None,
    files: Files = None,
    each: Each = None,
    concurrency: Concurrency = None,
    run_id: NewId = None,
    model: ModelName = None,
    tools: ToolModules = None,
    budget: Limits = None,
    labels: Labels = None,
    tenant: Tenant = None,
    conversation: Conversation = None,
    if_busy: IfBusy = None,
    priority: Priority = None,
    queue: Queue = None,
    start_at: StartAt = None,
    notify: Notify = None,
) -> None:
    """Store a run for the workers, and print its id."""
    options = _options(
        inputs, budget, labels, run_id=run_id, priority=priority, queue=queue, tenant=tenant
    )
    options |= {"conversation": conversation, "if_busy": if_busy, "files": files_from(files)}
    options |= {"each": each, "concurrency": concurrency, "start_at": start_at, "notify": notify}
    terminal.put(_start(team, task, model, tools, options, to_wait=False).id)


def _options(
    inputs: list[str] | None, budget: list[str] | None, labels: list[str] | None, **others: Any
) -> Any:
    return others | {
        "inputs": inputs_from(inputs),
        "labels": key_values(labels or []),
        "budget": budget_from(budget),
    }


def _start(
    source: str,
    task: str | None,
    model: str | None,
    tools: list[str] | None,
    options: Any,
    *,
    to_wait: bool,
) -> "Run":
    from orchestrator.client.start import StartOptions
    from orchestrator.teamfiles.loader import is_a_name

    if options["each"] is None and options["concurrency"] is not None:
        raise UsageError("--concurrency is for a batch. Add --each FILE, or remove it.")
    pair = _pair_before(task, options)
    if is_a_name(source) and not tools:
        by_name = client()
        team = by_name.teams().get(source) if pair or options["each"] is not None else None
        if team and task and pair:
            _check_missing_quotes(team, task, pair)
        try:
            with _with_rows(team, task, options) as whole:
                return by_name.start(source, task, whole, StartOptions(to_wait, model=model))
        except UsageError as error:
            if error.code != "TEAM_NOT_FOUND":
                raise
            cure = _other_places(source, str(by_name.backend.database))
            raise UsageError(f"{error}\n{cure}", code=error.code) from None
    loaded = load(source, model, tools)
    if task and pair:
        _check_missing_quotes(loaded.team, task, pair)
    with loaded.locating(), _with_rows(loaded.team, task, options) as whole:
        return client().start(loaded.team, task, whole, StartOptions(to_wait, source=loaded.source))


@contextlib.contextmanager
def _with_rows(team: "Team | None", task: str | None, options: Any) -> Iterator[Any]:
    """Yield the options with the rows of `each` in place of its file, and name a bad one's line."""
    from orchestrator.teamfiles.rows.reader import read_rows

    if team is None or options["each"] is None:  # a submit refuses a name that has no team
        yield options
        return
    shared = [*options["inputs"], *["task"] * (task is not None)]
    file = Path("/dev/stdin" if options["each"] == "-" else options["each"])
    rows = read_rows(file, team, shared)
    for warning in rows.warnings:
        terminal.note(f"warning: {warning}")
    if len(rows.items) >= _ROWS_THAT_TAKE_A_WHILE:
        terminal.note(f"Checking and storing {len(rows.items):,} rows...")
    with rows.locating():
        yield options | {"each": rows.items}


def _pair_before(task: str | None, options: Any) -> str | None:
    """Return the KEY=VALUE just before a task of one word, which may be the end of that value."""
    if task is None or task.split() != [task]:
        return None
    pairs = [
        f"{key}={value}" for name in ("inputs", "labels") for key, value in options[name].items()
    ]
    before = [word for word, following in itertools.pairwise(sys.argv) if following == task]
    return next((pair for pair in pairs if any(word.endswith(pair) for word in before)), None)


def _check_missing_quotes(team: "Team", task: str, pair: str) -> None:
    """Refuse a task that looks like part of a value, or only warn if the team needs a task."""
    from orchestrator.teams.kinds import KINDS

    key, _, value = pair.partition("=")
    cure = f"If it is part of the value, write {key}={shlex.quote(f'{value} {task}')}."
    if KINDS[team.kind].needs_task(team):
        terminal.note(f"warning: {task!r} is taken as the task. {cure}")
    else:
        raise UsageError(
            f"{task!r} would be taken as the task, and {team.name!r} needs none. {cure} "
            "If it is the task, put it right after the team."
        )


def _other_places(name: str, database: str) -> str:
    """Return a hint: a file may have been meant, or this job may lack the workers' settings."""
    for file in (f"{name}.yaml", f"{name}.yml", f"{name}.json"):
        if os.path.isfile(file):  # noqa: PTH113 - it never raises
            return f"For the team file, give its path: {file}"
    return (
        f"This looked in {database}. Set ORCHESTRATOR_DATABASE_URL if the workers use another "
        "database, or give a team file's path."
    )
