"""The part of the schema that holds conversations. Their texts are in their runs' logs."""

from sqlalchemy import Index
from sqlmodel import Field

from orchestrator.store.rows import Row, double


class ConversationRow(Row, table=True):
    """A chain of runs. Its lock is held to add a run, let one in, end one, or resume one."""

    __tablename__ = "orchestrator_conversations"
    __table_args__ = (Index("orchestrator_conversations_by_id", "tenant", "id", unique=True),)

    key: str = Field(primary_key=True)
    """A random value, since an id can be used again."""
    tenant: str
    id: str
    last_ordinal: int
    sealed: int
    """The runs up to this ordinal have a successor that has begun, and so can't change."""
    summary_run: str | None
    summary_event: int | None
    summary_covers: int | None
    """Where the newest summary of a sealed run is, and how many messages it stands for."""
    created_at: float = double()


class MessageRow(Row, table=True):
    """A message of a sealed run. It points to the event that holds the text."""

    __tablename__ = "orchestrator_messages"
    __table_args__ = (Index("orchestrator_messages_by_run", "run_id"),)

    conversation: str = Field(primary_key=True)
    number: int = Field(primary_key=True)
    """Counts from 0, with no gaps."""
    run_id: str = Field(foreign_key="orchestrator_runs.id", ondelete="CASCADE")
    event: int
    part: int
    """Which of the event's messages it is."""


class AnswerRow(Row, table=True):
    """The id of a submit that answered a request and made no run, so that it can be repeated."""

    __tablename__ = "orchestrator_answers"
    __table_args__ = (Index("orchestrator_answers_by_run", "run_id"),)

    conversation: str = Field(primary_key=True)
    id: str = Field(primary_key=True)
    run_id: str = Field(foreign_key="orchestrator_runs.id", ondelete="CASCADE")
    digest: str
    """That of the message's text."""


conversations = Row.metadata.tables["orchestrator_conversations"]
messages = Row.metadata.tables["orchestrator_messages"]
answers = Row.metadata.tables["orchestrator_answers"]
