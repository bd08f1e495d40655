"""The check for a `once` call that would repeat the effect of an earlier call."""

from orchestrator.core import jsontext
from orchestrator.core.definitions.team import Team
from orchestrator.core.events import Event
from orchestrator.core.log import Log
from orchestrator.core.requests import RequestAnswered
from orchestrator.core.step import Once
from orchestrator.core.transcript import MessageReceived
from orchestrator.engine.run.locked_run import work_of
from orchestrator.store import calls, steps
from orchestrator.store.tables import CallRow, StepRow
from orchestrator.store.transaction import Transaction
from orchestrator.teams import views


class Repeats:
    """The earlier calls that one step's `once` calls are compared with.

    In a task, those are all the calls for that task, including its revisions and the teams that it
    was delegated to. In a chat, they are the calls since a person last spoke.
    """

    def __init__(self, log: Log, teams: list[Team], step: StepRow, task: str | None) -> None:
        self._log, self._step = log, step
        is_for_a_task = task or not all(team.has_transcript for team in teams)
        self._task = [views.path_of(log, step.scope), task] if is_for_a_task else None

    def key(self, once: Once) -> str:
        """The digest that is stored as the call's `effect`."""
        return jsontext.digest([self._task, once.effect])

    def any(self, tx: Transaction, name: str, place: str, parent: str, once: Once) -> bool:
        """Whether the call at `place`, made by the function at `parent`, would be a repeat."""
        key, spoke_at = self.key(once), 0 if self._task else self._log.fold(_person_spoke, 0)
        found = calls.with_effect(tx, self._step.run_id, name, key, since=spoke_at)
        return calls.made_by_family(tx, self._step.run_id, key) or any(
            call.effect == key or (once.is_same(call.request) and self._is_for_its_task(tx, call))
            for call in found
            if not self._is_meant(call, place, parent, once)
        )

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
        is_known = step.scope == 0 or step.made_at <= len(self._log)
        return is_known and [views.path_of(self._log, step.scope), work_of(step).task] == self._task


def _person_spoke(last: int, event: Event) -> int:
    fact = event.data
    is_sent = type(fact) is MessageReceived and fact.sent and fact.message.role == "user"
    is_answer = type(fact) is RequestAnswered and fact.decision == "answer" and fact.by is not None
    return event.id if is_sent or is_answer else last
