"""A handle on one run."""

import getpass
import logging
import secrets
from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import Any, TypeVar, cast

from orchestrator.client.filters import children_page
from orchestrator.client.followed_run import FollowedRun
from orchestrator.client.ids import generated_id
from orchestrator.code.origin import Origin
from orchestrator.code.resolver import kept_for_children
from orchestrator.core import jsontext
from orchestrator.core.calls import Call
from orchestrator.core.definitions.budget import Budget, LedgerEntry
from orchestrator.core.definitions.team import Team
from orchestrator.core.errors import UsageError
from orchestrator.core.events import Event, start_of
from orchestrator.core.file_refs import FileRef
from orchestrator.core.files import File, ref_named
from orchestrator.core.messages import USER, Message, Role
from orchestrator.core.operations import StepInfo
from orchestrator.core.requests import Decision
from orchestrator.core.result import Result, Status
from orchestrator.engine.run import (
    admission,
    budgets,
    controls,
    forks,
    live_changes,
    replies,
    signals,
    tree_controls,
)
from orchestrator.engine.run.engine import Engine
from orchestrator.engine.run.locked_run import LockedRun
from orchestrator.engine.run.stored_team import StoredTeam
from orchestrator.queries.activity import steps_of
from orchestrator.queries.calls import calls_of
from orchestrator.queries.inbox import question_of
from orchestrator.queries.recordings import recording_of
from orchestrator.queries.results import ledger_of, result_of
from orchestrator.store import files, runs
from orchestrator.store.requests import child_named_by
from orchestrator.teams import nested_flows
from orchestrator.teams.scopes import Scopes

T = TypeVar("T")

logger = logging.getLogger(__name__)


class Run(FollowedRun):
    """A handle on a stored run. Every method uses the database, so any process can have one."""

    def __repr__(self) -> str:
        return f"Run({self.id!r})"

    @property
    def status(self) -> Status:
        return cast(Status, self._backend.row(self.id).status)

    @property
    def team(self) -> Team:
        """The current definition. Its functions are names: `replace` what you like, and `amend`."""
        engine = self._backend.engine
        return self._backend.read(
            self.id,
            lambda tx, row: nested_flows.current(
                engine.team(tx, row.definition), Scopes.decode(row.flow_state)
            ),
        )

    def result(self) -> Result:
        """Return the result so far, without waiting."""
        return self._backend.read(self.id, partial(result_of, self._backend.engine))

    def ledger(self) -> list[LedgerEntry]:
        """Return an entry for each model call, its descendants' too, oldest first."""
        return self._backend.read(self.id, ledger_of)

    def calls(self) -> list[Call]:
        """Return the run's own model and tool calls, oldest first, with what each was given."""
        return self._backend.read(self.id, partial(calls_of, self._backend.engine))[0]

    def export(self) -> dict[str, Any]:
        """Return a recording of the run and its descendants, as JSON data that can be replayed."""
        recording = self._backend.read(self.id, partial(recording_of, self._backend.engine))
        return dict(jsontext.decode(jsontext.encode(recording.model_dump())))

    def children(
        self,
        *,
        status: str | Collection[str] | None = None,
        limit: int | None = None,
        after: str | None = None,
    ) -> "list[Run]":
        """Return the children that have started, in the order of their calls and items.

        For pages, give a `limit`, and then the id of the last child so far as `after`.
        """
        backend = self._backend
        found = backend.query(children_page(backend, self.id, status, limit, after))
        children = [Run(backend, self._client, child_id) for child_id in found]
        for child in children:
            child._execution.parent = self._execution  # noqa: SLF001
        return children

    def files(self) -> list[File]:
        """Return the files that the run was given, and those that its calls have made."""
        return [
            *map(self.file, self._backend.read(self.id, lambda tx, _: files.of_run(tx, self.id)))
        ]

    def file(self, reference: FileRef | Mapping[str, Any]) -> File:
        """Return the file behind one of a message's `files`, or behind an output."""
        ref, read = ref_named(reference), self._backend.read
        return File.stored(
            ref, lambda: read(self.id, lambda tx, row: files.read(tx, row.tenant, ref))
        )

    def steps(self) -> list[StepInfo]:
        return self._backend.read(self.id, steps_of)

    def pause(self) -> None:
        """Let calls in flight finish, and start no more until `resume`."""
        self._change(controls.pause)

    def resume(self, *, budget: Budget | None = None) -> None:
        """Go on after a pause, or give what failed fresh attempts. Finished work is kept.

        `budget` replaces the limits that it names.
        """
        if budget is not None:
            admission.check_budget(budget, self.team)
        tree_controls.resume(self._backend.engine, self._backend.row(self.id), budget)

    def cancel(self) -> None:
        """End the run for good. Model calls are aborted, and `ctx.cancelled` is set."""
        self._change(controls.cancel)

    def answer(self, request_id: str, data: Any, *, by: str | None = None) -> bool:
        """Answer a request for input. For a task's result, this is feedback that sends it back.

        The answer is text, or data that fits the request's `result_schema` if it has one. Like
        each reply, it returns False if the same one had been given already.
        """
        given = admission.checked_result(data, "the answer")
        if isinstance(given, str) and not isinstance(data, str):  # a date would pass for text
            asked = partial(question_of, request_id=request_id)
            question = self._backend.read(self._asking_run(request_id), asked)
            if question and not question.is_typed:
                question.checked_answer(data)
        return self._reply(request_id, "answer", given, by)

    def approve(
        self,
        request_id: str,
        *,
        arguments: Mapping[str, Any] | None = None,
        note: str = "",
        by: str | None = None,
    ) -> bool:
        """Say yes. `arguments` replace those of a tool's call. No agent is shown a `note`."""
        given = dict(arguments) if isinstance(arguments, Mapping) else arguments
        given = admission.checked_result(given, "the arguments")
        return self._reply(request_id, "approve", None, by, note, given)

    def reject(self, request_id: str, reason: str = "", *, by: str | None = None) -> bool:
        reason = admission.checked_data("the reason", str(reason or ""))
        return self._reply(request_id, "reject", reason, by)

    def resolve(
        self,
        request_id: str,
        *,
        result: Any = ...,
        retry: bool = False,
        fail: bool = False,
        note: str = "",
        by: str | None = None,
    ) -> bool:
        """Settle a call in doubt: give its result, have it made again, or declare it failed."""
        if (result is not ...) + bool(retry) + bool(fail) != 1:
            raise UsageError("resolve takes exactly one of: result, retry, fail.")
        if result is ...:
            return self._reply(request_id, "retry" if retry else "fail", None, by, note)
        found = admission.checked_result(result)
        return self._reply(request_id, "result", found, by, note)

    def signal(self, name: str, data: Any = None, id: str | None = None) -> bool:
        """Send JSON data to the run's `ctx.receive(name)`, now or whenever that is reached.

        It returns False, and changes nothing, if the run has had a signal with this `id`.
        """
        name = admission.checked_id("the signal's name", name)
        data = admission.checked_data("the signal's data", data)
        # With an id, a commit whose acknowledgement is lost can be repeated.
        key = generated_id() if id is None else admission.checked_id("id", id)
        send = partial(signals.send, name=name, data=data, signal_id=key)
        return self._change(send) or id is None

    def amend(self, team: Team) -> None:
        """Store a new revision of the team, which the steps made from now on use."""
        team, stored, origin = self._admitted(team)
        if team.is_dry and not self.team.is_dry:
            raise UsageError(
                f"run {self.id!r} is a real run, and `echo` would become its answer. "
                "Fork it to try that."
            )

        def store(engine: Engine, run: LockedRun) -> Event | None:
            event = live_changes.amend(engine, run, team, stored)
            run.row.origin = origin
            # Before the commit, since a step may need them the moment after it.
            self._keep_local_functions(self.id, stored)
            return event

        self._steer(store)

    def fork(
        self,
        *,
        at: int | None = None,
        team: Team | None = None,
        run_id: str | None = None,
        repeat_effects: bool = False,
    ) -> "Run":
        """Start a new run from the event `at`, or from the last, without repeating earlier calls.

        `team` amends it. If `once` calls came later, it takes `repeat_effects`.
        """
        if not isinstance(at, int | None):
            raise UsageError(f"at is the id of an event, and {at!r:.80} is not.")
        new_id = generated_id() if run_id is None else admission.checked_id("run_id", run_id)
        engine, amendment = self._backend.engine, None if team is None else self._admitted(team)
        how: dict[str, Any] = {
            "nonce": secrets.token_hex(16),
            "id_is_generated": run_id is None,
            "at": at,
            "repeat_effects": repeat_effects,
        }
        engine.change(
            self.id, lambda run: forks.fork(engine, run, new_id, amendment=amendment, **how)
        )
        stored = amendment[1] if amendment else None
        self._keep_local_functions(new_id, stored)
        if (row := self._backend.row(self.id)).batch and row.local:  # a child has its parent's
            by_run = self._backend.local_functions
            by_run[new_id] = {**(kept_for_children(row.batch) or {}), **by_run.get(new_id, {})}
        functions = {**self._execution.code.known(), **(stored.functions if stored else {})}
        return Run(self._backend, self._client, new_id, functions)

    def delete(self) -> None:
        """Remove a run that has ended, with all that it stored. Its forks and memories stay.

        Any `once` calls that were in doubt are named in a logged warning.
        """
        if doubtful := self._backend.engine.change(self.id, controls.delete):
            said = "run %r was the only record of `once` calls that may have taken effect: %s"
            logger.warning(said, self.id, "; ".join(doubtful))

    def _admitted(self, team: Team) -> tuple[Team, StoredTeam, str]:
        """Check a new revision, and return it as it will run, as stored, and its origin."""
        admission.refuse_non_team(team)
        row, start = self._backend.read(
            self.id, lambda tx, row: (row, start_of(runs.log(tx, row.id, upto=1)))
        )
        start = start.model_copy(update={"agent": None})  # it has had its turn, and may leave
        team, stored = admission.admit(team, start, self._backend.settings, self.team.model)
        if self.team.is_dry and not team.is_dry:
            raise UsageError(
                f"run {self.id!r} is a dry run, whose echoes would pass for real answers. Start a "
                'new run, or keep this one dry with --model echo or with_model("echo").'
            )
        admission.check_budget(budgets.budget_of(row), team)
        return team, stored, Origin.decode(row.origin).with_functions(stored.functions).encode()

    def _keep_local_functions(self, run_id: str, stored: StoredTeam | None) -> None:
        by_run = self._backend.local_functions
        if self.id in by_run or (stored and stored.local):
            by_run[run_id] = {**by_run.get(self.id, {}), **(stored.functions if stored else {})}

    def send(
        self,
        message: Message | str,
        *,
        source: str = USER,
        role: Role = "user",
        to: str | None = None,
    ) -> None:
        """Add a message to the conversation, or to the running nested chat that `to` names."""
        if isinstance(message, str):
            message = Message(source, message, role=role)
        elif (source, role) != (USER, "user"):
            raise UsageError("a Message has its own source and role. Give those only with text.")
        self._steer(partial(live_changes.send, message=admission.checked_message(message), to=to))

    def update_state(self, values: Mapping[str, Any] | None = None, /, **more: Any) -> None:
        """Set some keys of the run's state."""
        checked = admission.checked_dict("state", values) | admission.checked_dict("state", more)
        self._steer(partial(live_changes.update_state, values=checked))

    def stop(self, reason: str = "Stopped by an operator", *, to: str | None = None) -> None:
        """Complete the conversation, or a running nested one, once the current turn has ended."""
        reason = admission.checked_data("the reason", str(reason))
        self._steer(partial(live_changes.stop, reason=reason, to=to))

    def _steer(self, control: live_changes.Control) -> None:
        live_changes.apply(self._backend.engine, self.id, control)

    def _reply(
        self,
        request_id: str,
        decision: Decision,
        value: Any,
        by: str | None,
        note: str = "",
        arguments: Any = None,
    ) -> bool:
        note = admission.checked_data("the note", str(note or ""))
        who = _login() if by is None else admission.checked_id("by", by)
        return tree_controls.change(
            self._backend.engine,
            self._asking_run(request_id),
            lambda run: replies.reply(run, request_id, decision, value, who, note, arguments),
        )

    def _asking_run(self, request_id: str) -> str:
        if not (isinstance(request_id, str) and child_named_by(request_id)):
            return self.id
        return self._backend.read(self.id, partial(tree_controls.asking_run, request_id=request_id))

    def _change(self, work: Callable[[LockedRun], T]) -> T:
        return tree_controls.change(self._backend.engine, self.id, work)


def _login() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return "unknown"
