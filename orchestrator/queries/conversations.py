"""A conversation's messages."""

from orchestrator.core.conversations import ConversationJoined, is_public
from orchestrator.core.log import Log
from orchestrator.core.messages import Message
from orchestrator.engine.run import history
from orchestrator.engine.run.engine import Engine
from orchestrator.store import conversations, runs
from orchestrator.store.conversation_tables import ConversationRow
from orchestrator.store.transaction import Transaction


def messages_of(engine: Engine, tx: Transaction, conversation: ConversationRow) -> list[Message]:
    """The runs that aren't sealed yet have no rows, so their messages are found in their logs."""
    count = conversations.count_messages(tx, conversation.key)
    stored, _ = conversations.pointers(tx, conversation.key, 0, count)
    said = [each for each in stored if not isinstance(each.event.data, ConversationJoined)]
    for run in conversations.runs_between(tx, conversation.key, conversation.sealed):
        log = Log(runs.log(tx, run.id, upto=run.last_event))
        said += history.said_in(tx, run, engine.team(tx, run.definition), log)
    return [message for entry in history.entries_at(said) for message in filter(is_public, entry)]
