"""The command `chat`: a conversation with a team, one run for each thing that the person says."""

import itertools
import os
import shlex
import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from orchestrator.cli import terminal
from orchestrator.cli.help_layout import examples
from orchestrator.cli.options import (
    EXIT_CODES,
    Conversation,
    Files,
    Inputs,
    Limits,
    ModelName,
    TeamSource,
    Tenant,
    budget_from,
    client,
    files_from,
    inputs_from,
    load,
)
from orchestrator.core.errors import UsageError, refuse

if TYPE_CHECKING:
    from orchestrator.client.conversation import Conversation as Talk
    from orchestrator.client.run import Run
    from orchestrator.core.events import Event
    from orchestrator.core.files import File
    from orchestrator.core.messages import Message
    from orchestrator.core.result import Result

app = typer.Typer()

_MESSAGES_SHOWN_AGAIN = 10
_WORTH_A_LINE = (
    *("tool:called", "step:retrying", "model:unavailable", "nested:started", "context:summarised"),
    *("wait:started", "wait:ended", "signal:received"),
)


@app.command(
    epilog=examples(
        "chat support.yaml --save transcript.md", "chat support.yaml --conversation c-17"
    )
)
def chat(
    team: TeamSource,
    inputs: Inputs = None,
    files: Files = None,
    conversation: Conversation = None,
    tenant: Tenant = None,
    model: ModelName = None,
    budget: Limits = None,
    save: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Keep the transcript there, as Markdown.")
    ] = None,
) -> None:
    """Talk with a team. /file PATH attaches; /save FILE writes the transcript; /exit ends."""
    from orchestrator.client.ids import generated_id
    from orchestrator.client.start import StartOptions
    from orchestrator.core.events import RunStarted
    from orchestrator.core.settings import default_model
    from orchestrator.teams.kinds import KINDS

    loaded, values = load(team, model, None), inputs_from(inputs)
    if not KINDS[loaded.team.kind].converses:
        raise UsageError(f"a team of the kind {loaded.team.kind} holds no conversation. Use `run`.")
    with loaded.locating():
        start = RunStarted(task="Hello", inputs=loaded.team.inputs_as_data(values))
        ready = loaded.team.for_run(start).with_default_model(default_model())
        refuse(list(ready.start_problems(start)))
    name = generated_id() if conversation is None else conversation
    session = _Session(loaded.team.name, client().conversation(name, tenant=tenant), save)
    session.attached = files_from(files)
    options: Any = {"inputs": values, "budget": budget_from(budget)}
    options |= {"conversation": name, "tenant": tenant}
    how, result = StartOptions(to_wait=True, source=loaded.source), None
    try:
        result = session.take_up() if conversation else None
        while (line := session.read("> ")) is not None:
            # A run that an error has paused would keep this message waiting.
            options["if_busy"] = "interrupt" if result and result.error else "queue"
            options["files"], session.attached = session.attached, []
            result = session.follow(client().start(loaded.team, line, options, how))
    finally:
        if session.has_begun:
            terminal.note(f"To take it up again:\n  {_command_to_go_on(name, conversation)}")
    raise typer.Exit(EXIT_CODES[result.status] if result else 0)


def _command_to_go_on(name: str, given: str | None) -> str:
    more = [] if given else ["--conversation", name]
    pairs = itertools.pairwise(sys.argv)  # the conversation has its files already
    words = (word for last, word in pairs if "--file" not in (last, word.partition("=")[0]))
    return shlex.join(["orchestrator", *words, *more])


class _Session:
    def __init__(self, title: str, conversation: "Talk", file: Path | None) -> None:
        self.has_begun = False
        self.attached: list[File] = []
        """The files that go with the next message."""
        self._title, self._conversation = title, conversation
        self._file, self._has_left = file, False
        if file:
            _save(file, title, [], only_check=True)

    def take_up(self) -> "Result | None":
        """Show the end of the conversation so far, and finish any run that has not ended."""
        from orchestrator.core.messages import gap_notice
        from orchestrator.core.result import ENDED
        from orchestrator.queries.conversations import unended_ids

        said = [message for message in self._conversation.messages() if not message.is_call]
        if len(said) > _MESSAGES_SHOWN_AGAIN:
            terminal.note(gap_notice(len(said) - _MESSAGES_SHOWN_AGAIN))
        for message in said[-_MESSAGES_SHOWN_AGAIN:]:
            terminal.note(_line(message.source, message.quote))
        result, talk = None, self._conversation
        for run_id in client().backend.query(partial(unended_ids, talk.tenant, talk.id)):
            if (result := self.follow(client().get(run_id))).status not in ENDED:
                break
        return result

    def follow(self, run: "Run") -> "Result":
        self.has_begun = True
        result = _follow(run, self.read)
        if self._file:
            self.save(self._file)
        return result

    def read(self, prompt: str) -> str | None:
        """Return the next line that isn't a command, or None once the person has left."""
        from orchestrator.cli.questions import read_line

        while not self._has_left:
            line = read_line(prompt)
            if line is None or line in ("/exit", "/quit"):
                self._has_left = True
            elif line.partition(" ")[0] == "/save":
                self.save(Path(line[5:].strip() or self._file or "transcript.md"))
            elif line.partition(" ")[0] == "/file":
                self._attach(line[5:].strip())
            elif line:
                return line
        return None

    def _attach(self, path: str) -> None:
        try:
            self.attached += files_from([os.path.expanduser(path)])  # noqa: PTH111 - it never raises
            terminal.note(f"{self.attached[-1].name} goes with the next message that starts a run.")
        except UsageError as error:
            terminal.note(f"error: {error}")

    def save(self, file: Path) -> None:
        try:
            _save(file, self._title, self._conversation.messages())
        except UsageError as error:
            terminal.note(f"error: {error}")


def _follow(run: "Run", read: Callable[[str], str | None]) -> "Result":
    from orchestrator.cli import questions, views
    from orchestrator.cli.follower import report_trouble
    from orchestrator.cli.progress import showing_progress
    from orchestrator.core.jsontext import as_text
    from orchestrator.core.transcript import MessageReceived

    def show(event: "Event") -> None:
        fact = event.data
        if isinstance(fact, MessageReceived) and fact.message.role != "user" and not event.scope:
            terminal.put(_line(fact.message.source, fact.message.quote))
        elif event.type in _WORTH_A_LINE:
            terminal.note(views.event_line(event, width=200))

    while True:
        with showing_progress(run, show):
            result = run.wait()
        request = next(iter(result.requests), None) if result.status == "waiting" else None
        if not (request and questions.ask(run, request, show=request.agent != "user", read=read)):
            if result.status != "completed":
                report_trouble(result)
            elif result.output is not None and not result.messages:
                terminal.put(_line(result.agent or result.team, as_text(result.output)))
            return result


def _line(source: str, text: str) -> str:
    return f"{source}: {text}".replace("\n", "\n  ")


def _save(
    file: Path, title: str, messages: Sequence["Message"], *, only_check: bool = False
) -> None:
    from orchestrator.queries.exports import as_markdown

    try:
        with file.expanduser().open("a" if only_check else "w", encoding="utf-8") as stream:
            stream.write("" if only_check else as_markdown(title, messages))
    except (OSError, RuntimeError, ValueError) as error:
        raise UsageError(f"{file} can't be written ({error}). Name another file.") from None
