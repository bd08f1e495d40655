"""The part of the schema that holds tenants. It has no text of theirs, so it outlasts erasure."""

from sqlalchemy import BigInteger
from sqlmodel import Field

from orchestrator.store.rows import Row, double


class TenantRow(Row, table=True):
    """A tenant's limits. Its lock is held to let a run in, and to charge a call."""

    __tablename__ = "orchestrator_tenants"

    name: str = Field(primary_key=True)
    max_running: int | None
    budget: str | None
    per: str | None


class TenantDayRow(Row, table=True):
    """What a tenant's calls that began on one day have used.

    A period is a sum of days, so a budget that is set or changed later counts all of its period.
    """

    __tablename__ = "orchestrator_tenant_days"

    tenant: str = Field(primary_key=True)
    day: int = Field(primary_key=True)
    """In days since 1970, in UTC."""
    model_calls: int
    input_tokens: int = Field(sa_type=BigInteger)
    output_tokens: int = Field(sa_type=BigInteger)
    cost_usd: float = double()
    """A request that has not been answered counts with its estimated tokens and cost."""
    reports: int
    """How often a policy has reported tokens."""


class UnmeteredRow(Row, table=True):
    """A model whose calls could not be counted against a tenant's budget."""

    __tablename__ = "orchestrator_unmetered"

    tenant: str = Field(primary_key=True)
    model: str = Field(primary_key=True)
    unit: str = Field(primary_key=True)
    """`usd` or `tokens`."""
    day: int = Field(primary_key=True)


tenants = Row.metadata.tables["orchestrator_tenants"]
tenant_days = Row.metadata.tables["orchestrator_tenant_days"]
unmetered = Row.metadata.tables["orchestrator_unmetered"]
