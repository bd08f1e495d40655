"""Every error that a user can meet. Each has a stable `code` and a message that says what to do."""

from __future__ import annotations

import contextlib
import difflib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from orchestrator.core.secrets import redacted
from orchestrator.core.text import folded_name

FieldPath = tuple[str | int, ...]


class OrchestratorError(Exception):
    """The base of all our errors."""

    code = "ERROR"

    def __init__(self, message: str, *, code: str | None = None, **details: Any) -> None:
        super().__init__(message)
        self.code = code or self.code
        self.details = details

    def __reduce__(self) -> tuple[Any, ...]:
        # Job runners pickle errors, and the default would call each subclass's own __init__.
        return type(self).__new__, (type(self),), {**vars(self), "args": self.args}


@dataclass(frozen=True)
class Problem:
    """One thing wrong with a definition, and where."""

    message: str
    path: FieldPath = ()
    code: str | None = None
    file: str | None = None
    line: int | None = None

    @property
    def field(self) -> str:
        return ".".join(map(str, self.path))

    def __str__(self) -> str:
        place = f"{self.file}:{self.line}" if self.line else self.file
        return ": ".join(part for part in (place, self.field, self.message) if part)


class DefinitionError(OrchestratorError, ValueError):
    """A team, or the file that holds it, is wrong. Nothing was stored."""

    code = "INVALID_DEFINITION"

    def __init__(self, *problems: Problem | str) -> None:
        self.problems = [Problem(p) if isinstance(p, str) else p for p in problems]
        super().__init__(
            "\n".join(map(str, self.problems)),
            code=self.problems[0].code,
            problems=[
                {"message": p.message, "field": p.field, "file": p.file, "line": p.line}
                for p in self.problems
            ],
        )

    def under(self, *path: str | int) -> DefinitionError:
        """The same problems, seen from an enclosing value."""
        return DefinitionError(*(replace(p, path=(*path, *p.path)) for p in self.problems))


class UsageError(OrchestratorError, ValueError):
    """An argument or a setting is wrong. Nothing was stored."""

    code = "INVALID_USAGE"


class CodeError(OrchestratorError):
    """A function that a run names can't be used from this process."""

    code = "CODE_NOT_FOUND"


class ConflictError(OrchestratorError):
    """The request contradicts what is stored for that run."""

    code = "RUN_CONFLICT"


class RunNotFound(OrchestratorError, LookupError):
    """The database has no run with that id."""

    code = "RUN_NOT_FOUND"


class StorageError(OrchestratorError):
    """The database can't be reached or used."""

    code = "DATABASE_UNAVAILABLE"


class WaitTimeout(OrchestratorError, TimeoutError):
    """`wait` gave up, and the run goes on; or the signal for a `ctx.receive` didn't come."""

    code = "WAIT_TIMEOUT"


class StepError(OrchestratorError):
    """An attempt at a step failed. Raised by `ctx.call` and `ctx.ask` when their call fails."""

    code = "STEP_FAILED"
    retry = True
    place: str | None = None

    def __init__(
        self, message: str, *, code: str | None = None, retry: bool = True, place: str | None = None
    ) -> None:
        super().__init__(redacted(str(message)), code=code)  # it is stored, and shown to models
        self.retry = retry
        self.place = place  # in the journal, if a call failed

    @classmethod
    def of(cls, error: BaseException, code: str | None = None) -> StepError:
        """Any exception as an error whose text is safe to take and to store."""
        if type(error) is StepError:
            return error
        if isinstance(error, StepError):
            return cls(text_of(error), code=error.code, retry=error.retry, place=error.place)
        if isinstance(error, OrchestratorError):
            retry = isinstance(error, StorageError | ToolError)
            return cls(text_of(error), code=error.code, retry=retry)
        return cls(describe(error), code=code)


class ToolError(OrchestratorError):
    """For a tool to raise. It declares that the call had no effect, so it may be made again."""

    code = "TOOL_FAILED"


class Unreadable(ValueError):
    """An answer that isn't what was asked for. A model is told why, and asked again."""


class DefinitionWarning(UserWarning):
    """A team will run, but perhaps not as its author means it to."""


class DefinitionChanged(UserWarning):
    """A run id was used again with an edited team. The run keeps its own."""


class NoWorkers(UserWarning):
    """A run was submitted, and nothing is there to execute it."""


def describe(error: BaseException) -> str:
    """An exception's type and text, without secrets. It never raises."""
    text = text_of(error)
    return f"{type(error).__name__}: {text}" if text else type(error).__name__


def text_of(error: BaseException) -> str:
    """An exception's text without secrets; or its arguments, if its `__str__` is broken."""
    for show in (str, lambda error: ", ".join(map(repr, error.args))):
        with contextlib.suppress(Exception, SystemExit):
            return redacted(show(error))
    return "(its text can't be shown)"


def causes(error: BaseException, *, with_handled: bool = True) -> Iterator[BaseException]:
    """The error and those behind it. `with_handled` adds any that were being handled meanwhile."""
    seen = set()
    pending: list[BaseException | None] = [error]
    while pending:
        if (cause := pending.pop()) is not None and id(cause) not in seen:
            seen.add(id(cause))
            yield cause
            pending += [cause.__cause__, cause.__context__ if with_handled else None]
            pending += cause.exceptions if isinstance(cause, BaseExceptionGroup) else ()


def unknown(what: str, name: str, valid: Iterable[str]) -> str:
    """Say that `name` is not one of `valid`, with the nearest match and the whole list."""
    choices = list(valid)
    folded = {folded_name(choice): choice for choice in choices}
    nearest = difflib.get_close_matches(folded_name(name[:200]), folded, n=1)
    hint = f" Did you mean {folded[nearest[0]]!r}?" if nearest else ""
    return f"unknown {what} {name!r}.{hint} Valid: {', '.join(choices) or 'none'}."


def refuse(problems: Sequence[Problem]) -> None:
    if problems:
        raise DefinitionError(*problems)
