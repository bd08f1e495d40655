"""The `ctx` that users' functions get: a facade over a `CallSite`, the agent loop and tools."""

from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any, TypeVar, cast

from orchestrator.agents import history
from orchestrator.agents.asks import ask_agent
from orchestrator.agents.call_site import CallSite
from orchestrator.agents.children import map_children, run_child
from orchestrator.agents.tools import call_tool
from orchestrator.core import jsontext
from orchestrator.core.background import in_coroutine
from orchestrator.core.children import DEFAULT_CONCURRENCY
from orchestrator.core.context import Context
from orchestrator.core.definitions.agent import Agent
from orchestrator.core.definitions.definition import checked_name, seconds
from orchestrator.core.definitions.team import Team
from orchestrator.core.errors import UsageError
from orchestrator.core.events import start_of
from orchestrator.core.file_refs import FileRef
from orchestrator.core.files import File, ref_named, refs_of
from orchestrator.core.messages import USER, Message
from orchestrator.core.step import CodeMissing, Park, Step

T = TypeVar("T")

_LONGEST_WAIT = timedelta(days=36_500)


def site_for(step: Step, team: Team, agent: Agent, **details: Any) -> CallSite:
    """The site at which a step starts. `details` are further fields for its `ctx`."""
    inputs = jsontext.plain(start_of(step.log).inputs)  # a copy, because the log is shared
    return CallSite(
        step=step,
        team=team,
        agent=agent.filled(inputs),
        inputs=inputs,
        journal=step.journal,
        view=step.state,
        make_context=_context_at,
        details=details,
    )


@dataclass(frozen=True, kw_only=True)
class _StepContext(Context):
    _site: CallSite = field(repr=False)

    @property
    def state(self) -> dict[str, Any]:
        return self._site.state

    @property
    def labels(self) -> Mapping[str, str]:
        return dict(self._site.step.labels)

    @property
    def history(self) -> list[Message]:
        return history.whole(self._site.step)

    @property
    def files(self) -> list[File]:
        return [self.file(ref) for ref in start_of(self._site.step.log).files]

    def file(self, reference: FileRef | Mapping[str, Any]) -> File:
        return self._site.step.file(ref_named(reference))

    @property
    def key(self) -> str:
        return self._site.journal.key

    @property
    def cancelled(self) -> bool:
        return self._site.step.should_stop()

    def call(self, tool: Any, /, *args: Any, **kwargs: Any) -> Any:
        try:
            return call_tool(self._site, tool, args, kwargs)
        except (Park, CodeMissing) as reason:  # the function must have no chance to swallow it
            return self._site.journal.stop(reason)

    def ask(
        self,
        agent: Any,
        prompt: str,
        *,
        output_type: Any = None,
        files: Sequence[File] | None = None,
    ) -> Any:
        shown = start_of(self._site.step.log).files if files is None else refs_of(files)
        return ask_agent(self._site, agent, [Message(USER, prompt, files=shown)], output_type)

    def run(self, team: Team | str, task: str | None = None, **options: Any) -> Any:
        return run_child(self._site, team, task, options)

    def map(
        self,
        team: Team | str,
        items: Iterable[Mapping[str, Any] | str | File],
        concurrency: int = DEFAULT_CONCURRENCY,
        allow_failures: bool = False,
    ) -> Any:
        return map_children(self._site, team, items, concurrency, allow_failures)

    def sleep(self, duration: float | timedelta | str | datetime, /) -> Any:
        check: Callable[[Any], Any] = _time if isinstance(duration, datetime) else _duration
        return self._site.journal.sleep(_checked("sleep", check, duration))

    def receive(self, name: str, timeout: float | timedelta | str | None = None) -> Any:
        length = None if timeout is None else _checked("receive", _duration, timeout)
        return self._site.journal.receive(_checked("receive", _name, name), length)

    def patched(self, name: str) -> bool:
        answer = self._site.journal.patched(_checked("patched", _name, name))
        return cast(bool, _AnswerAtOnce(answer)) if in_coroutine() else answer


def _context_at(site: CallSite) -> Context:
    step = site.step
    return _StepContext(
        _site=site,
        run_id=step.run_id,
        tenant=step.tenant,
        conversation=step.conversation,
        attempt=step.attempt,
        started_at=step.started_at,
        deps=step.deps_at(site),
        parent=step.parent,
        inputs=site.inputs,
        agent=site.agent,
        **site.details,
    )


class _AnswerAtOnce(int):
    """True or False, for a coroutine that may well await it, as it does every other `ctx` call."""

    def __await__(self) -> Generator[Any, None, bool]:
        yield from ()
        return bool(self)

    def __repr__(self) -> str:
        return repr(bool(self))


def _checked(what: str, check: Callable[[Any], T], value: Any) -> T:
    try:
        return check(value)
    except ValueError as error:
        raise UsageError(f"ctx.{what}: {error}") from None


def _name(name: object) -> str:
    if not isinstance(name, str):
        raise ValueError(f"give a name as text, not a {type(name).__name__}.")
    return checked_name(name)


def _duration(duration: Any) -> float:
    if (length := seconds(duration)) > _LONGEST_WAIT.total_seconds():
        raise ValueError(f"{duration!r} is over the limit of {_LONGEST_WAIT.days:,} days.")
    return length


def _time(moment: datetime) -> datetime:
    if moment.utcoffset() is None:
        raise ValueError(f"{moment} has no time zone, and workers' may differ. Give it a `tzinfo`.")
    if moment > datetime.now(UTC) + _LONGEST_WAIT:
        raise ValueError(f"{moment} is over the limit of {_LONGEST_WAIT.days:,} days from now.")
    return max(moment, datetime(2000, 1, 1, tzinfo=UTC))
