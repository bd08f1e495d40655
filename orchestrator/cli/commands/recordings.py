"""Commands that show a run's calls, and play a run again."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from orchestrator.cli import terminal, views
from orchestrator.cli.help_layout import examples
from orchestrator.cli.options import AsJson, RunId, TeamSource, ToolModules, find, load
from orchestrator.core.errors import UsageError

if TYPE_CHECKING:
    from orchestrator.core.calls import Call

app = typer.Typer()

_BRIEF = 60


@app.command(epilog=examples("calls brief-1", "calls brief-1 3", "calls brief-1 --json"))
def calls(
    run_id: RunId,
    number: Annotated[
        int | None, typer.Argument(metavar="N", help="Print this call whole, with its prompt.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """List a run's model and tool calls, with what each was given and what it gave."""
    found = find(run_id).calls()
    if number is not None and not 1 <= number <= len(found):
        raise UsageError(f"that run has {len(found):,} calls, so none has the number {number}.")
    if as_json:
        terminal.put_json(found if number is None else found[number - 1])
    elif number is not None:
        terminal.put(_whole(found[number - 1]))
    elif found:
        heads = ("N", "WHO", "CALLED", "STATUS", "TIME", "TOKENS", "COST", "GIVEN", "GAVE")
        terminal.put(views.table([heads, *(_row(*each) for each in enumerate(found, 1))]))
    else:
        terminal.note("That run has made no call.")


def _row(number: int, call: "Call") -> tuple[str, ...]:
    used = call.usage
    return (
        str(number),
        f"{call.agent} on {call.task}" if call.task else call.agent,
        call.name,
        call.status,
        "" if call.seconds is None else f"{call.seconds:.2f} s",
        f"{used.input_tokens:,} + {used.output_tokens:,}" if used.model_calls else "",
        f"${used.cost_usd:.4f}" if used.cost_usd else "",
        *map(_start_of, (call.given[-1][1], call.gave)),
    )


def _start_of(text: str) -> str:
    return " ".join(text[:_BRIEF].split()) + "..." * (len(text) > _BRIEF)


def _whole(call: "Call") -> str:
    ending = ("error" if call.error else "result", call.gave)
    title = f"{call.agent} called {call.name}: {call.status} ({views.usage_line(call.usage)})"
    parts = (f"{name}:\n  " + text.replace("\n", "\n  ") for name, text in (*call.given, ending))
    return "\n\n".join([title, *parts])


@app.command(
    epilog=examples(
        "replay run.json team.yaml",
        "replay recordings/ team.yaml --crashes",
        "replay run.json team.yaml --model openai:gpt-5.4",
    )
)
def replay(
    recording: Annotated[
        Path,
        typer.Argument(metavar="RECORDING", help="What `export` printed, or a folder of such."),
    ],
    team: TeamSource,
    model: Annotated[
        str | None,
        typer.Option(metavar="PROVIDER:NAME", help="Really ask this model. Tools still don't run."),
    ] = None,
    crashes: Annotated[
        bool, typer.Option("--crashes", help="Also kill and resume it at each of its calls.")
    ] = False,
    seed: Annotated[int, typer.Option(metavar="N", help="Chooses a long run's crashes.")] = 0,
    others: Annotated[
        list[str] | None, typer.Option("--team", metavar="TEAM", help="One that it starts by name.")
    ] = None,
    tools: ToolModules = None,
) -> None:
    """Run a team against a recorded run, and print how they differ. No tool runs."""
    from orchestrator import testing

    loaded, named = load(team, None, tools), [load(each, None, None).team for each in others or ()]
    with terminal.results_only(), loaded.locating():
        replayed = testing.replay(
            recording, loaded.team, model=model, crashes=crashes, seed=seed, teams=named
        )
    for line in replayed.differences:
        terminal.put(line)
    count = len(replayed.differences)
    crashed = f", with {replayed.crashes:,} of {replayed.crash_points:,} crashes" if crashes else ""
    terminal.note(f"{count or 'No'} difference{'s' * (count != 1)}{crashed}.")
    raise typer.Exit(1 if count else 0)
