"""What an input does to its thread: it replies to requests, and adds the messages that are new.

A client sends its whole history each time. So each of its messages is submitted under an id that
follows from the message, and one that the conversation knows leads back to its run.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from itertools import takewhile

from orchestrator.client.operator import OperatorClient
from orchestrator.client.start import StartOptions
from orchestrator.console.protocols.agui.bodies import RunInput, Said
from orchestrator.console.protocols.agui.interrupts import reply_for
from orchestrator.console.protocols.openings import registered
from orchestrator.core import jsontext
from orchestrator.core.errors import ConflictError, RunNotFound, UsageError
from orchestrator.core.requests import Request
from orchestrator.engine.run.admission import RunOptions, checked_id
from orchestrator.queries import threads, tree_requests
from orchestrator.store.tables import RunRow
from orchestrator.store.transaction import Transaction

_RUN_ID = "agui.run"
_MOST_NEW_MESSAGES = 100


@dataclass(frozen=True)
class Stretch:
    """The part of a run that a client is to be shown: all that follows the event `after`."""

    run_id: str
    after: int = 0
    since: datetime | None = None
    """When the run last stopped to ask."""
    replied: Sequence[Request] = field(default_factory=list)


class Thread:
    def __init__(
        self, client: OperatorClient, team: str, tenant: str | None, body: RunInput
    ) -> None:
        body.check()
        self._client, self._backend, self._body, self._tenant = client, client.backend, body, tenant
        self._team = registered(client.backend, team)
        self._id = checked_id("threadId", body.thread_id)
        self._run_id = checked_id("runId", body.run_id)
        self._users = [each for each in body.messages if each.role == "user"]

    def resume(self) -> Stretch | None:
        """Give the input's replies. None is given unless all fit."""
        asked, replies, run_id = [], [], None
        for entry in self._body.resume or ():
            root_id, _, request_id = entry.interrupt_id.rpartition("/")
            view = self._request(root_id, request_id)
            if view is None and entry.status == "cancelled":
                continue
            if view is None or run_id not in (None, root_id):
                message = f"this thread has no interrupt {entry.interrupt_id!r:.80}."
                raise UsageError(message, code="REQUEST_NOT_FOUND")
            run_id = root_id
            asked.append(view.request)
            if entry.status == "resolved" or (view.is_open and not view.is_overdue):
                replies.append(reply_for(self._client.get(root_id), view.request, entry))
        for reply in replies:
            reply()
        return self._after(run_id, asked) if run_id else None

    def send(self, resumed: str | None = None) -> Stretch | None:
        """Submit the user's new messages, or find the run that has the last of them.

        After the run `resumed`, this is only for a message that was in line behind it, or that
        came along with the replies.
        """
        if not self._users:
            return None
        ids = {self._submit_id(each): each for each in self._users[-_MOST_NEW_MESSAGES:]}
        look = partial(threads.standing, tenant=self._tenant or "", name=self._id, ids=[*ids])
        standing, last_id = self._backend.query(look), self._submit_id(self._users[-1])
        if standing.known_id == last_id:
            is_shown = resumed and self._ordinal(standing.known_run) <= self._ordinal(resumed)
            return None if is_shown else self._joined(last_id, standing.known_run)
        if resumed and self._body.messages[-1].role != "user":
            return None
        known = ids.get(standing.known_id or "")
        if resumed and known is None:  # the thread was not begun here, so nothing says it is new
            return None
        *earlier, last = [self._users[-1]] if standing.is_held_up else self._new(standing, known)
        own = last.messages(self._team, is_last=True)
        if not own:
            raise UsageError(f"the message {last.id!r:.80} is empty. Write something.")
        *before, task = [*(m for each in earlier for m in each.messages(self._team)), *own]
        history, forwarded = self._body.instructions(self._team), self._body.forwarded_props
        if not self._team.has_transcript:  # it stores only its task
            history, before = [*history, *before], []
        options = RunOptions(
            run_id=last_id,
            conversation=self._id,
            if_busy="reject" if standing.is_held_up else "queue",
            tenant=self._tenant,
            messages=before,
            files=task.files,
            inputs=forwarded.inputs if forwarded else None,
            state=self._body.state,
            labels={_RUN_ID: self._run_id},
        )
        run = self._client.start(
            self._team.name, task.content, options, StartOptions(history=history)
        )
        return Stretch(run.id) if run.id == last_id else self._joined(last_id, run.id)

    def _new(self, standing: threads.Standing, known: Said | None) -> list[Said]:
        """The messages to store, up to the user's last. A new thread takes all of them."""
        said = [each for each in self._body.messages if not each.is_instruction]
        said = said[: next(at for at, each in enumerate(said) if each is self._users[-1]) + 1]
        if not standing.exists:
            return said
        unknown = takewhile(lambda m: m is not known if known else m.role == "user", reversed(said))
        return [each for each in unknown if each.role == "user"][::-1]

    def _joined(self, submit_id: str, run_id: str) -> Stretch:
        """The run that a message has started or answered. A new runId retries a failure."""
        result = (run := self._client.get(run_id)).result()
        if result.team != self._team.name:
            raise ConflictError(f"this message went to the team {result.team!r}. Give it a new id.")
        if run_id != submit_id:
            return self._after(run_id, self._backend.read(run_id, threads.last_answered))
        if result.status == "failed" and result.labels.get(_RUN_ID) != self._run_id:
            run.resume()
        return Stretch(run_id)

    def _after(self, run_id: str, replied: Sequence[Request]) -> Stretch:
        after = self._backend.read(run_id, partial(threads.position_at, asked=replied))
        since = max((request.opened_at for request in replied), default=None)
        return Stretch(run_id, after, since, replied)

    def _request(self, root_id: str, request_id: str) -> tree_requests.TreeRequest | None:
        """A request of this very thread, so that no id reaches another customer's."""

        def find(tx: Transaction, row: RunRow) -> tree_requests.TreeRequest | None:
            is_ours = threads.has(tx, self._tenant or "", self._id, row)
            return (
                tree_requests.find(self._backend.engine, tx, row, request_id) if is_ours else None
            )

        try:
            return self._backend.read(checked_id("an interrupt's run", root_id), find)
        except (RunNotFound, UsageError):
            return None

    def _ordinal(self, run_id: str) -> int:
        return self._backend.row(run_id).ordinal or 0

    def _submit_id(self, message: Said) -> str:
        return "agui-" + jsontext.digest([self._tenant, self._id, message.key])[:24]
