"""A conversation's messages, all together or run by run."""

from dataclasses import dataclass

from orchestrator.core.conversations import ConversationJoined, is_public
from orchestrator.core.log import Log
from orchestrator.core.messages import Message
from orchestrator.core.result import LIVE
from orchestrator.engine.run import history
from orchestrator.engine.run.engine import Engine
from orchestrator.store import conversations, runs
from orchestrator.store.conversation_tables import ConversationRow
from orchestrator.store.conversations import Pointer
from orchestrator.store.tables import BEHIND, RunRow
from orchestrator.store.transaction import Transaction

_MESSAGES_A_TURN = 50


def messages_of(engine: Engine, tx: Transaction, conversation: ConversationRow) -> list[Message]:
    """The runs that aren't sealed yet have no rows, so their messages are found in their logs."""
    count = conversations.count_messages(tx, conversation.key)
    stored, _ = conversations.pointers(tx, conversation.key, 0, count)
    said = [each for each in stored if not isinstance(each.event.data, ConversationJoined)]
    for run in conversations.runs_between(tx, conversation.key, conversation.sealed):
        said += _said_in(engine, tx, run)
    return [message for entry in history.entries_at(said) for message in filter(is_public, entry)]


@dataclass(frozen=True)
class Turn:
    """One run of a thread."""

    run_id: str
    ordinal: int
    team: str
    status: str
    messages: list[Message]
    omitted: int


@dataclass(frozen=True)
class Thread:
    """The runs of a conversation from the ordinal `first` up to but not including `end`."""

    turns: list[Turn]
    first: int
    end: int
    last_ordinal: int


def thread_of(
    engine: Engine, tx: Transaction, *, tenant: str | None, id: str, first: int | None, most: int
) -> Thread | None:
    if (conversation := conversations.named(tx, tenant or "", id)) is None:
        return None
    first = first or max(conversation.last_ordinal - most + 1, 1)
    turns = []
    for run in conversations.runs_between(tx, conversation.key, first - 1, first + most):
        said = _said_in(engine, tx, run)
        last = [entry[-1] for entry in history.entries_at(said[-_MESSAGES_A_TURN:])]
        shown = [message for message in last if is_public(message) and not message.is_call]
        turns.append(
            Turn(run.id, run.ordinal or 0, run.team, run.status, shown, len(said) - len(last))
        )
    return Thread(turns, first, first + most, conversation.last_ordinal)


def _said_in(engine: Engine, tx: Transaction, run: RunRow) -> list[Pointer]:
    log = Log(runs.log(tx, run.id, upto=run.last_event))
    return history.said_in(tx, run, engine.team(tx, run.definition), log)


def unended_ids(tenant: str | None, id: str, tx: Transaction) -> list[str]:
    found = conversations.named(tx, tenant or "", id)
    return [run.id for run in conversations.unended(tx, found)] if found else []


def id_of(tx: Transaction, run: RunRow) -> str | None:
    found = conversations.find(tx, run.conversation) if run.conversation else None
    return found.id if found else None


def run_ahead(tx: Transaction, run: RunRow) -> str | None:
    """The id of the run for whose end this one waits."""
    is_behind = run.gate == BEHIND and run.status in LIVE
    return next((row.id for row in conversations.ahead_of(tx, run, 1)), None) if is_behind else None
