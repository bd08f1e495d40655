"""The check for a `once` call that would repeat the effect of an earlier call.

A child's call also counts in each of its ancestors, as a call of the function there that led to it.
"""

from typing import Any, NamedTuple

from orchestrator.core import jsontext
from orchestrator.core.definitions.team import Team
from orchestrator.core.events import Event
from orchestrator.core.log import Log
from orchestrator.core.requests import RequestAnswered
from orchestrator.core.step import Once
from orchestrator.core.transcript import MessageReceived
from orchestrator.engine.run.locked_run import work_of
from orchestrator.store import batches, calls, conversations, effects, runs, steps
from orchestrator.store.tables import CallRow, RunRow, StepRow
from orchestrator.store.transaction import Transaction
from orchestrator.teams import views


class Caller(NamedTuple):
    """A function that makes a call, or whose children do."""

    run_id: str
    nonce: str
    family: str
    """What the run shares with its forks."""
    task: Any
    since: int
    """The event from which earlier calls count."""
    step: int
    place: str
    position: int

    @property
    def name(self) -> str:
        return f"{self.nonce} {self.step} {self.place}"

    def effect(self, once: Once) -> str:
        return jsontext.digest([self.task, once.effect])

    def key(self, once: Once) -> str:
        return jsontext.digest([self.family, self.effect(once)])


class Repeats:
    """The earlier calls that one step's `once` calls are compared with.

    In a task, those are all the calls for that task, including its revisions and the teams that it
    was delegated to. In a chat, they are the calls since a person last spoke. So are the calls of
    the runs just before it in its conversation, if those were cut short.
    """

    def __init__(
        self, run: RunRow, log: Log, teams: list[Team], step: StepRow, task: str | None
    ) -> None:
        self._run, self._log, self._step = run, log, step
        self._root: RunRow | None = None
        is_for_a_task = task or not all(team.has_transcript for team in teams)
        self._task = [views.path_of(log, step.scope), task] if is_for_a_task else None

    def key(self, once: Once) -> str:
        """The digest that is stored as the call's `effect`."""
        return jsontext.digest([self._task, once.effect])

    def any(self, tx: Transaction, name: str, place: str, parent: str, once: Once) -> bool:
        """Whether the call at `place`, made by the function at `parent`, would be a repeat."""
        own, ancestors = self._caller(parent), self._ancestors(tx)
        key, run = self.key(once), runs.find(tx, own.run_id)
        if is_in_a_tree := ancestors or (run and run.has_children):
            effects.lock(tx, [*ancestors, own][0].family + once.effect)
        if root := self._root_in_conversation(tx):
            first = conversations.unreported_from(tx, root)
            if effects.made_by_others(tx, _key_in_conversation(root, once), root.nonce, first):
                return True
        found = calls.with_effect(tx, own.run_id, name, key, since=own.since)
        if calls.made_by_family(tx, own.run_id, key) or any(
            call.effect == key or (once.is_same(call.request) and self._is_for_its_task(tx, call))
            for call in found
            if not self._is_meant(call, place, parent, once)
        ):
            return True
        meant = "" if once.by_model else own.name
        return bool(is_in_a_tree) and (
            effects.made_by_others(tx, own.key(once), meant, own.since)
            or any(_repeats_in(tx, ancestor, name, once) for ancestor in ancestors)
        )

    def tell_ancestors(self, tx: Transaction, place: str, once: Once) -> None:
        """Note a call that is about to be made."""
        for each in self._ancestors(tx):
            effects.add(tx, self._step, place, each.key(once), each.name, each.position)
        if root := self._root_in_conversation(tx):
            key = _key_in_conversation(root, once)
            effects.add(tx, self._step, place, key, root.nonce, root.ordinal or 0)

    def lineage_of_children(self, tx: Transaction, parent: str) -> list[Caller]:
        """The callers from the root down to the function at the place `parent`."""
        return [*self._ancestors(tx), self._caller(parent)]

    def _root_in_conversation(self, tx: Transaction) -> RunRow | None:
        if self._root is None and self._run.root_id:
            self._root = runs.find(tx, self._run.root_id)
        root = self._root or self._run
        return root if root.conversation else None

    def _caller(self, parent: str) -> Caller:
        run, step = self._run, self._step
        since = 0 if self._task else self._log.fold(_person_spoke, 0)
        family = run.family or run.nonce
        return Caller(
            run.id, run.nonce, family, self._task, since, step.number, parent, step.position
        )

    def _ancestors(self, tx: Transaction) -> list[Caller]:
        batch = batches.find(tx, self._run.batch) if self._run.batch else None
        return [Caller(*fields) for fields in jsontext.decode(batch.lineage)] if batch else []

    def _is_meant(self, call: CallRow, place: str, parent: str, once: Once) -> bool:
        """Whether this is the same call or a deliberate repeat.

        A function that makes the same call twice means to. A model, or a revision, may not.
        """
        is_sibling = call.parent == parent
        same_step = call.step == self._step.number
        return same_step and (call.place == place or (is_sibling and not once.by_model))

    def _is_for_its_task(self, tx: Transaction, call: CallRow) -> bool:
        """Whether a call with no stored `effect` belongs to this task.

        A call has none if it was made before its tool was marked `once`.
        """
        if self._task is None:
            return True
        step = steps.find(tx, call.run_id, call.step)
        is_known = step.scope == 0 or step.made_at <= self._log.last_id
        return is_known and [views.path_of(self._log, step.scope), work_of(step).task] == self._task


def _key_in_conversation(root: RunRow, once: Once) -> str:
    """It has no task in it, since the next message may go to another team."""
    return jsontext.digest([root.conversation, once.effect])


def _repeats_in(tx: Transaction, caller: Caller, name: str, once: Once) -> bool:
    """Whether another of an ancestor's functions has made the call, itself or through a child."""
    effect = caller.effect(once)
    return effects.made_by_others(tx, caller.key(once), caller.name, caller.since) or any(
        call.effect == effect and (call.step, call.parent) != (caller.step, caller.place)
        for call in calls.with_effect(tx, caller.run_id, name, effect, since=caller.since)
    )


def _person_spoke(last: int, event: Event) -> int:
    fact = event.data
    is_sent = type(fact) is MessageReceived and fact.sent and fact.message.role == "user"
    is_answer = type(fact) is RequestAnswered and fact.decision == "answer" and fact.by is not None
    return event.id if is_sent or is_answer else last
