"""The part of the schema that joins runs into trees. `tables.py` has the rest."""

from sqlalchemy import BigInteger, Index
from sqlmodel import Field

from orchestrator.store.rows import Row, double, partial_index, run_key, tenant_name


class BatchRow(Row, table=True):
    """The children of one call. That of `ctx.run` has one item."""

    __tablename__ = "orchestrator_batches"
    __table_args__ = (
        Index("orchestrator_batches_by_call", "run_id", "step", "place"),
        Index("orchestrator_batches_by_definition", "definition"),
        partial_index("batches_open", "status = 'open'", "run_id"),
    )

    key: str = Field(primary_key=True)
    run_id: str = Field(foreign_key="orchestrator_runs.id", ondelete="CASCADE")
    step: int | None
    place: str | None
    """The call, or None for the items of `each=` until the run's step has come to them."""
    made_at: int
    """The run's last event when it was made."""
    status: str
    """open, ended, dropped (its call was cancelled) or unopened (as submitted or forked)."""
    team: str
    definition: str = Field(foreign_key="orchestrator_definitions.digest")
    origin: str
    local: bool
    labels: str
    lineage: str
    """The calls that lead from the root to these children. See `engine/step/repeats.py`."""
    concurrency: int
    allows_failures: bool
    had_effects: bool | None
    """In a fork: whether the children of its source, which may be deleted, made `once` calls."""
    counts: str
    """The number of its items of each status."""
    ended_at: float | None = double()


class ItemRow(Row, table=True):
    __tablename__ = "orchestrator_items"
    __table_args__ = (Index("orchestrator_items_by_status", "batch", "status", "number"),)

    batch: str = Field(primary_key=True, foreign_key="orchestrator_batches.key", ondelete="CASCADE")
    number: int = Field(primary_key=True)
    """Its index among the items."""
    status: str
    """Its child's, as the parent knows it: `pending` until it is let in, and `sleeping` if so."""
    start: str
    """The child's first event."""
    child_id: str | None
    result: str | None
    halted_after: int | None
    """The child's last event when it last came to wait or paused."""
    ended_after: int | None
    """The parent's last event when it took note of the child's end."""


class NoticeRow(Row, table=True):
    """What one run has to tell another, since a transaction locks only one of them."""

    __tablename__ = "orchestrator_notices"
    __table_args__ = (
        Index("orchestrator_notices_by_parent", "parent_id"),
        Index("orchestrator_notices_by_root", "root_id"),
        partial_index("notices_unsent", "sent_at = 0", "queue", "rank", "tenant", "run_id"),
        partial_index("notices_sent", "sent_at > 0", "sent_at"),
    )

    run_id: str = run_key()
    """The run that is to read it."""
    token: str = Field(primary_key=True)
    kind: str
    """`report` from a child whose status has changed, or else an order to a child."""
    position: int
    """A run's orders are carried out in this order."""
    child_id: str
    parent_id: str
    root_id: str
    """This and `parent_id` are empty for an order to a conversation's run."""
    queue: str
    rank: int
    tenant: str = tenant_name()
    sent_at: float = double()


class AccountRow(Row, table=True):
    """What a run and its descendants have spent. Only a run with a budget or children has one."""

    __tablename__ = "orchestrator_accounts"

    run_id: str = run_key()
    model_calls: int
    tokens: int = Field(sa_type=BigInteger)
    cost_usd: float = double()
    """A request that has not been answered counts with its estimated tokens and cost."""
    reports: int
    """How often a policy has reported tokens."""
    uncounted: str | None
    unpriced: str | None
    """The name of a model that has reported no tokens, and of one whose price is unknown."""


class EffectRow(Row, table=True):
    """A child's `once` call, as one of its ancestors counts it.

    A conversation counts its runs' calls too. Its `caller` is a run, and `made_at` its ordinal.
    """

    __tablename__ = "orchestrator_effects"
    __table_args__ = (Index("orchestrator_effects_by_caller", "key", "caller"),)

    run_id: str = run_key()
    step: int = Field(primary_key=True)
    place: str = Field(primary_key=True)
    key: str = Field(primary_key=True)
    """A digest of the ancestor, its task and what the call does."""
    caller: str
    """The ancestor's function that led to the call."""
    made_at: int
    """The ancestor's last event when that function did so."""


batches = Row.metadata.tables["orchestrator_batches"]
items = Row.metadata.tables["orchestrator_items"]
notices = Row.metadata.tables["orchestrator_notices"]
accounts = Row.metadata.tables["orchestrator_accounts"]
effects = Row.metadata.tables["orchestrator_effects"]
