"""A conversation's new message that answers the question on which its run waits."""

from typing import NamedTuple

from orchestrator.core import jsontext
from orchestrator.core.definitions.team import Team
from orchestrator.core.errors import ConflictError, UsageError
from orchestrator.core.events import RunStarted
from orchestrator.core.files import with_labels
from orchestrator.core.requests import Question, RequestOpened
from orchestrator.engine.run import history, replies
from orchestrator.engine.run.locked_run import LockedRun
from orchestrator.store import conversations, files, requests, runs
from orchestrator.store.conversation_tables import ConversationRow
from orchestrator.store.tables import RequestRow, RunRow
from orchestrator.store.transaction import Transaction


class Asked(NamedTuple):
    root: RunRow
    request: RequestRow
    question: Question
    takes_files: bool
    """Whether the answer becomes a chat's message."""


def question_for(tx: Transaction, tenant: str, team: Team, start: RunStarted) -> Asked | None:
    """The request that this message would answer, if its conversation waits on just that one."""
    if (start.task is None and not start.files) or start.messages:
        return None
    conversation = conversations.named(tx, tenant, start.conversation or "")
    root = conversations.current(tx, conversation) if conversation else None
    if root is None or root.team != team.name or root.is_interrupted or root.status == "paused":
        return None
    own = requests.of_run(tx, root.id, "open") if root.open_requests else []
    found = [(row, runs.event(tx, root.id, row.opened)) for row in own[:2]]
    found += requests.open_below(tx, root) if root.has_children else []
    if len(found) != 1:
        return None
    request, opened = found[0][0], found[0][1].data
    assert isinstance(opened, RequestOpened)
    is_meant = history.is_for(opened.question, start.sender)
    is_turn = request.run_id == root.id and opened.step is None and not opened.question.choices
    return (
        Asked(root, request, opened.question, is_turn and team.has_transcript) if is_meant else None
    )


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
    if start.files and not asked.takes_files:
        raise UsageError(
            f"run {root.id!r} waits for an answer that takes no files. Answer it without them, "
            "and send them in the next message."
        )
    files.attach(tx, root.id, root.tenant, start.files)
    value = asked.question.read_answer(start.task or with_labels("", start.files))
    attached = tuple(ref.bare() for ref in start.files)
    replies.reply(run, asked.request.id, "answer", value, start.sender, files=attached)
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
    return jsontext.digest(
        [start.sender, start.task, len(start.messages), *(ref.model_dump() for ref in start.files)]
    )
