"""The prompts that put a run's requests to the person at the terminal."""

import sys
from collections.abc import Callable

from orchestrator.cli import child_views, terminal, views
from orchestrator.client.run import Run
from orchestrator.core.errors import ConflictError, UsageError
from orchestrator.core.requests import Request, read_arguments


def can_ask() -> bool:
    return sys.stdin is not None and sys.stdin.isatty() and sys.stderr.isatty()


def read_line(prompt: str) -> str | None:
    """Return a line, or None at the end of the input. The prompt goes to standard error."""
    print(prompt, end="", file=sys.stderr, flush=True)
    line = sys.stdin.readline()
    return line.strip() if line else None


def ask(
    run: Run, request: Request, *, show: bool = True, read: Callable[[str], str | None] = read_line
) -> bool:
    """Put a request to the person, and return False if they leave it for later."""
    if request.run_id != run.id:
        terminal.note(f"\nThe child {child_views.name_of(request.run_id)} asks:")
    if show:
        terminal.note("\n  " + request.prompt.replace("\n", "\n  "))
    while (typed := read(_prompt(request))) is not None:
        try:
            if _reply(run, request, typed):
                return True
        except UsageError as error:
            terminal.note(str(error))
        except ConflictError as error:  # someone else, or its deadline, came first
            terminal.note(str(error))
            return True
    terminal.note("")
    return False


def _prompt(request: Request) -> str:
    if request.is_typed:
        return f"{views.expected(request)} (Ctrl-D for later)> "
    if request.needs_text:
        return "> "
    if request.kind == "in_doubt":
        return "retry, fail, or result TEXT (Ctrl-D for later)> "
    other = "no REASON, edit JSON" if request.kind == "approval" else "no, or feedback"
    return f"yes, {other} (Ctrl-D for later)> "


def _reply(run: Run, request: Request, typed: str) -> bool:
    """Send the typed reply, or return False if the text is not a reply."""
    word, _, rest = typed.partition(" ")
    match request.kind, word.lower().rstrip(",.:"):
        case _ if not typed:
            return False
        case _, ("y" | "n") as letter if request.is_yes_or_no and not rest:
            run.answer(request.id, letter == "y")
        case _ if request.needs_text:
            run.answer(request.id, request.read_answer(typed))
        case "in_doubt", ("retry" | "fail") as verb if not rest:
            run.resolve(request.id, retry=verb == "retry", fail=verb == "fail")
        case "in_doubt", "result" if rest:
            run.resolve(request.id, result=request.read_result(rest))
        case "approval", "edit":
            run.approve(request.id, arguments=read_arguments(rest))
        case "approval" | "input", "y" | "yes" if not rest:
            run.approve(request.id)
        case "approval" | "input", "n" | "no" if request.kind == "approval" or not rest:
            run.reject(request.id, rest)
        case "input", _:
            run.answer(request.id, typed)
        case _:
            return False
    return True
