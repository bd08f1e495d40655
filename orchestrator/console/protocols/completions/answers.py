"""A run as the one message of a completion."""

import contextlib
from collections.abc import AsyncIterator
from typing import Any

from starlette.concurrency import run_in_threadpool

from orchestrator.client.backend import Backend
from orchestrator.client.run import Run
from orchestrator.console.protocols.endings import failure_in
from orchestrator.console.protocols.progress import Halted, Progress, Withdrawn, Words
from orchestrator.core.errors import ConflictError, OrchestratorError
from orchestrator.core.messages import USER
from orchestrator.core.result import Result

_GAP = "\n\n"


class Unanswered(OrchestratorError):
    """The run gave no answer, or none that this response can still carry."""


class Answer:
    def __init__(self, backend: Backend, run: Run) -> None:
        team, row = run.team, backend.row(run.id)
        self.id, self.model, self.created = run.id, row.team, int(row.created_at)
        self._run, self._progress = run, Progress(backend, run.id)
        self._is_chat = team.has_transcript
        self._names_speakers = self._is_chat and team.kind != "swarm" and len(team.members) > 1
        self._result: Result | None = None

    async def text(self) -> str:
        """Return its whole text. Raises Unanswered if the run has failed."""
        texts: dict[str, list[Words]] = {}
        async for update in self._updates():
            if isinstance(update, Withdrawn):
                texts.pop(update.key, None)
            else:
                texts.setdefault(update.key, []).append(update)
        return _GAP.join(
            self._heading(words[0]) + "".join(each.text for each in words)
            for words in texts.values()
        )

    async def pieces(self) -> AsyncIterator[str]:
        """Yield the same text as it comes. This raises Unanswered too if any of it was wrong."""
        last = None
        async for update in self._updates():
            if isinstance(update, Withdrawn):
                raise Unanswered(
                    "a reply broke off, so discard the text so far. To hear what became of the "
                    f"run, send this request again with `Idempotency-Key: {self.id}`.",
                    code="REPLY_RESTARTED",
                    run_id=self.id,
                )
            opening = "" if update.key == last else _GAP * bool(last) + self._heading(update)
            yield opening + update.text
            last = update.key

    async def _updates(self) -> AsyncIterator[Words | Withdrawn]:
        async for update in self._progress.updates():
            if isinstance(update, Words | Withdrawn):
                yield update
            elif isinstance(update, Halted):
                self._result = result = update.result
                if failure := failure_in(result):
                    raise Unanswered(failure.message, code=failure.code, run_id=self.id)
                if self._has_handed_back(result):
                    self._result = await run_in_threadpool(self._stop)
                elif result.status == "waiting":
                    yield Words("notice", "", _notice(result))

    def _heading(self, words: Words) -> str:
        return f"{words.speaker}: " if self._names_speakers and words.speaker else ""

    @property
    def finish_reason(self) -> str:
        messages = self.result.messages
        return "length" if messages and messages[-1].is_truncated else "stop"

    @property
    def usage(self) -> dict[str, int]:
        read, wrote = self.result.usage.input_tokens, self.result.usage.output_tokens
        return {"prompt_tokens": read, "completion_tokens": wrote, "total_tokens": read + wrote}

    @property
    def standing(self) -> dict[str, Any]:
        """Our own addition to a response, by which a program tells an answer from a notice."""
        return self.result.model_dump(include={"run_id", "status", "requests"})

    @property
    def result(self) -> Result:
        assert self._result is not None
        return self._result

    def _has_handed_back(self, result: Result) -> bool:
        last = result.messages[-1] if self._is_chat and result.messages else None
        asks = [request.agent for request in result.requests]
        return last is not None and last.handoff == USER and asks == [USER]

    def _stop(self) -> Result:
        """End a chat that waits for the user, whose next message will start a new run."""
        with contextlib.suppress(ConflictError):  # a repeat of this request has come first
            self._run.stop("It is the user's turn")
        return self._run.result()


def _notice(result: Result) -> str:
    """The requests' own words are for whoever decides, unless it is the user who is asked."""
    asked = [r.prompt for r in result.requests if r.kind == "input" and r.agent in (None, USER)]
    what = "a person" if result.requests else "a signal"
    what += "'s approval" * any(request.kind == "approval" for request in result.requests)
    return "\n\n".join([*asked, f"[Not finished: run {result.run_id} waits for {what}.]"])
