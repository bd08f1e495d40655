"""A handle on one conversation."""

import logging
from collections.abc import Callable
from typing import TypeVar

from orchestrator.client.backend import Backend
from orchestrator.client.run import Run
from orchestrator.core.messages import Message
from orchestrator.engine.run import controls
from orchestrator.queries.conversations import messages_of
from orchestrator.store import conversations
from orchestrator.store.conversation_tables import ConversationRow
from orchestrator.store.transaction import Transaction

T = TypeVar("T")

logger = logging.getLogger(__name__)


class Conversation:
    """The runs that were submitted with one `conversation` id. Before the first, it is empty."""

    def __init__(self, backend: Backend, client: object, id: str, tenant: str | None) -> None:
        self.id, self.tenant = id, tenant
        self._backend, self._client = backend, client

    def __repr__(self) -> str:
        return f"Conversation({self.id!r}{f', tenant={self.tenant!r}' if self.tenant else ''})"

    def messages(self) -> list[Message]:
        """Return its messages, oldest first. Those that wait for their turn come last."""
        return self._read(lambda tx, row: messages_of(self._backend.engine, tx, row))

    def runs(self) -> list[Run]:
        """Return its runs, oldest first."""
        rows = self._read(lambda tx, row: conversations.runs_between(tx, row.key))
        return [Run(self._backend, self._client, row.id) for row in rows]

    def delete(self) -> None:
        """Remove it with all its runs, which must have ended. Their forks and memories stay.

        Any `once` calls that were in doubt are named in a logged warning.
        """

        def delete(tx: Transaction) -> list[str]:
            found = conversations.named(tx, self.tenant or "", self.id)
            rows = conversations.lock_with_runs(tx, found.key) if found else []
            return controls.delete_roots(tx, rows)

        if doubtful := self._backend.engine.database.write(delete):
            said = "%r was the only record of `once` calls that may have taken effect: %s"
            logger.warning(said, self, "; ".join(doubtful))

    def _read(self, look: Callable[[Transaction, ConversationRow], list[T]]) -> list[T]:
        def read(tx: Transaction) -> list[T]:
            found = conversations.named(tx, self.tenant or "", self.id)
            return look(tx, found) if found else []

        return self._backend.query(read)
