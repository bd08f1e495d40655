"""A conversation's new message that answers the question on which its run waits."""

from typing import NamedTuple

from orchestrator.core import jsontext
from orchestrator.core.errors import ConflictError
from orchestrator.core.events import RunStarted
from orchestrator.core.requests import Question, RequestOpened
from orchestrator.engine.run import history, replies
from orchestrator.engine.run.locked_run import LockedRun
from orchestrator.store import conversations, requests, runs
from orchestrator.store.conversation_tables import ConversationRow
from orchestrator.store.tables import RequestRow, RunRow
from orchestrator.store.transaction import Transaction


class Asked(NamedTuple):
    root: RunRow
    request: RequestRow
    question: Question


def question_for(tx: Transaction, tenant: str, team: str, start: RunStarted) -> Asked | None:
    """The request that this message would answer, if its conversation waits on just that one."""
    if start.task is None or start.messages:
        return None
    conversation = conversations.named(tx, tenant, start.conversation or "")
    root = conversations.current(tx, conversation) if conversation else None
    if root is None or root.team != team or root.is_interrupted or root.status == "paused":
        return None
    own = requests.of_run(tx, root.id, "open") if root.open_requests else []
    found = [(row, runs.event(tx, root.id, row.opened)) for row in own[:2]]
    found += requests.open_below(tx, root) if root.has_children else []
    if len(found) != 1:
        return None
    request, opened = found[0][0], found[0][1].data
    assert isinstance(opened, RequestOpened)
    is_meant = history.is_for(opened.question, start.sender)
    return Asked(root, request, opened.question) if is_meant else None


def answer(run: LockedRun, asked: Asked, submit_id: str, start: RunStarted) -> bool:
    """Answer the request in `run`. Returns False if it has closed, or this id was submitted."""
    tx, root = run.tx, asked.root
    replies.apply_defaults(run)
    still_open = {request.id for request in requests.of_run(tx, run.row.id, "open")}
    if asked.request.id not in still_open or not run.row.nonce.startswith(root.nonce):
        return False
    conversation = conversations.lock(tx, root)
    if run.row.is_interrupted or runs.find(tx, submit_id):
        return False
    if answered_with(tx, conversation, submit_id, start):
        return False
    value = asked.question.read_answer(start.task or "")
    replies.reply(run, asked.request.id, "answer", value, start.sender)
    conversations.add_answer(tx, root, submit_id, _digest(start))
    return True


def answered_with(
    tx: Transaction, conversation: ConversationRow, submit_id: str, start: RunStarted
) -> str | None:
    """The run that a submit with this id has answered, if any."""
    found = conversations.answer(tx, conversation.key, submit_id)
    if found and found.digest != _digest(start):
        raise ConflictError(
            f"the id {submit_id!r} was used for another message in this conversation, which "
            f"answered run {found.run_id!r}. Use a new id for a new message.",
            run_id=found.run_id,
        )
    return found.run_id if found else None


def _digest(start: RunStarted) -> str:
    return jsontext.digest([start.sender, start.task, len(start.messages)])
