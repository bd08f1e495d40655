"""The command `chat`: a conversation with a team, one run for each thing that the person says."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from orchestrator.cli import terminal
from orchestrator.cli.help_layout import examples
from orchestrator.cli.options import (
    EXIT_CODES,
    Inputs,
    Limits,
    ModelName,
    TeamSource,
    budget_from,
    client,
    inputs_from,
    load,
)
from orchestrator.core.errors import UsageError, refuse

if TYPE_CHECKING:
    from orchestrator.client.run import Run
    from orchestrator.core.events import Event
    from orchestrator.core.messages import Message
    from orchestrator.core.result import Result

app = typer.Typer()

_WORTH_A_LINE = (
    *("tool:called", "step:retrying", "model:unavailable", "nested:started"),
    *("wait:started", "wait:ended", "signal:received"),
)


@app.command(epilog=examples("chat support.yaml --save transcript.md"))
def chat(
    team: TeamSource,
    inputs: Inputs = None,
    model: ModelName = None,
    budget: Limits = None,
    save: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Keep the transcript there, as Markdown.")
    ] = None,
) -> None:
    """Talk with a swarm or a group chat. /save FILE writes the transcript; /exit or Ctrl-D ends."""
    from orchestrator.client.ids import generated_id
    from orchestrator.client.start import StartOptions
    from orchestrator.core.events import RunStarted
    from orchestrator.core.settings import default_model
    from orchestrator.teams.kinds import KINDS

    loaded, values = load(team, model, None), inputs_from(inputs)
    if not KINDS[loaded.team.kind].converses:
        raise UsageError(f"a {loaded.team.kind} holds no conversation with you. Use `run`.")
    with loaded.locating():
        ready = loaded.team.with_default_model(default_model())
        refuse(list(ready.start_problems(RunStarted(task="", inputs=values))))
    session = _Session(loaded.team.name, save)
    options: Any = {"inputs": values, "budget": budget_from(budget), "conversation": generated_id()}
    result = None
    while (line := session.read("> ")) is not None:
        how = StartOptions(to_wait=True, source=loaded.source)
        session.run = client().start(loaded.team, line, options, how)
        result = _follow(session.run, session.read)
        session.said, session.run = [*session.said, *result.messages], None
        if save:
            session.save(save)
    raise typer.Exit(EXIT_CODES[result.status] if result else 0)


class _Session:
    def __init__(self, title: str, file: Path | None) -> None:
        self.said: list[Message] = []
        self.run: Run | None = None
        self._title, self._file, self._has_left = title, file, False
        if file:
            _save(file, title, [], only_check=True)

    def read(self, prompt: str) -> str | None:
        """Return the next line that isn't a command, or None once the person has left."""
        from orchestrator.cli.questions import read_line

        while not self._has_left:
            line = read_line(prompt)
            if line is None or line in ("/exit", "/quit"):
                self._has_left = True
            elif line.partition(" ")[0] == "/save":
                self.save(Path(line[5:].strip() or self._file or "transcript.md"))
            elif line:
                return line
        return None

    def save(self, file: Path) -> None:
        try:
            _save(
                file, self._title, [*self.said, *(self.run.result().messages if self.run else ())]
            )
        except UsageError as error:
            terminal.note(f"error: {error}")


def _follow(run: "Run", read: Callable[[str], str | None]) -> "Result":
    from orchestrator.cli import questions, views
    from orchestrator.cli.follower import report_trouble
    from orchestrator.cli.progress import showing_progress
    from orchestrator.core.transcript import MessageReceived

    def show(event: "Event") -> None:
        fact = event.data
        if isinstance(fact, MessageReceived) and fact.message.role != "user" and not event.scope:
            terminal.put(fact.describe().replace("\n", "\n  "))
        elif event.type in _WORTH_A_LINE:
            terminal.note(views.event_line(event, width=200))

    while True:
        with showing_progress(run, show):
            result = run.wait()
        request = next(iter(result.requests), None) if result.status == "waiting" else None
        if not (request and questions.ask(run, request, show=request.agent != "user", read=read)):
            if result.status != "completed":
                report_trouble(result)
            return result


def _save(
    file: Path, title: str, messages: Sequence["Message"], *, only_check: bool = False
) -> None:
    from orchestrator.queries.exports import as_markdown

    try:
        with file.expanduser().open("a" if only_check else "w", encoding="utf-8") as stream:
            stream.write("" if only_check else as_markdown(title, messages))
    except (OSError, RuntimeError, ValueError) as error:
        raise UsageError(f"{file} can't be written ({error}). Name another file.") from None
