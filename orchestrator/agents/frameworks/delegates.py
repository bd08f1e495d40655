"""The agents that a pydantic-ai agent's tools and hooks run themselves, with `other.run(...)`.

Their calls go through the journal too, or no budget would hold for them. The library has no hook
for every run, so `Agent.iter` is wrapped. Outside an agent that we run, that changes nothing.
"""

import contextlib
import functools
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass, field
from typing import Any

from pydantic_ai import Agent as TheirAgent

from orchestrator.agents.briefs import Brief, read_text
from orchestrator.agents.frameworks.durability import Durability, outside_units
from orchestrator.agents.frameworks.opening import Opening
from orchestrator.agents.frameworks.session import Session, delegating_site
from orchestrator.core.task_watch import Activity, current_watch


@functools.cache
def follow_delegates() -> None:
    plain = TheirAgent.iter

    @contextlib.asynccontextmanager
    async def journalled(session: Session, *args: Any, **options: Any) -> AsyncIterator[Any]:
        options["capabilities"] = [*(options.get("capabilities") or ()), Durability(session)]
        with outside_units(), _judging(session):
            async with plain(*args, **options) as run:
                yield run

    @functools.wraps(plain)
    def iterate(*args: Any, **options: Any) -> Any:
        is_ours = any(isinstance(each, Durability) for each in options.get("capabilities") or ())
        if is_ours or (site := delegating_site.get()) is None:
            return plain(*args, **options)
        session = Session(site, {}, {}, read_text, False, Opening(site, (), Brief()))
        return journalled(session, *args, **options)

    TheirAgent.iter = iterate  # type: ignore[method-assign]


@dataclass
class _Judge:
    """Says what a function awaits while it runs delegates, which may be several at once."""

    replaced: Any
    sessions: list[Session] = field(default_factory=list)

    def __call__(self) -> Activity:
        return max(session.activity() for session in self.sessions)


@contextlib.contextmanager
def _judging(session: Session) -> Iterator[None]:
    if (watch := current_watch.get()) is None:
        yield
        return
    judge = watch.judge = watch.judge if isinstance(watch.judge, _Judge) else _Judge(watch.judge)
    judge.sessions.append(session)
    try:
        yield
    finally:
        judge.sessions.remove(session)
        if not (judge.sessions or watch.is_closed):
            watch.judge = judge.replaced
