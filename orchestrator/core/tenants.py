"""A *tenant* is a customer whose runs share limits and an account, and are kept apart."""

from datetime import UTC, datetime, timedelta
from typing import Literal

from pydantic import BaseModel

from orchestrator.core.definitions.budget import Budget, UnsettledCall
from orchestrator.core.definitions.model import Usage
from orchestrator.core.events import Failure

EVERY_TENANT = "*"
CAPPED = "TENANT_BUDGET_EXCEEDED"
DAY = 86_400

Period = Literal["day", "month"]


class TenantLimits(BaseModel, frozen=True):
    max_running: int | None = None
    budget: Budget | None = None
    per: Period | None = None
    """The budget's period, in UTC. None stands for all time."""

    def period_at(self, now: float) -> tuple[int, datetime | None]:
        """The first day of the period, counted from 1970, and when the next period begins."""
        today = datetime.fromtimestamp(now // DAY * DAY, UTC)
        if self.per is None:
            return 0, None
        if self.per == "day":
            return int(now // DAY), today + timedelta(days=1)
        first = today.replace(day=1)
        return int(first.timestamp() // DAY), (first + timedelta(days=31)).replace(day=1)

    def reached_by(self, tenant: str, used: Usage, now: float) -> Failure | None:
        if not (self.budget and (spent := self.budget.first_spent(used))):
            return None
        name, limit, amount = spent
        turn = self.period_at(now)[1]
        message = (
            f"the tenant {tenant!r} has spent its budget of {name}={limit:g}"
            f"{f' a {self.per}' if self.per else ''} ({amount:g} used). The run goes on by itself "
            f"{f'on {turn:%Y-%m-%d} (UTC), or ' if turn else ''}when you raise that with "
            f"set_tenant or `orchestrator tenant NAME --budget {name}=...`."
        )
        return Failure(code=CAPPED, message=message)


class TenantInfo(TenantLimits, frozen=True):
    """A tenant as it stands. Its limits are those in force, which may be those of `*`."""

    name: str
    has_own_limits: bool = False
    pending: int = 0
    """Its roots that have not started."""
    running: int = 0
    """Its roots that are at work, and so count against `max_running`."""
    capped: int = 0
    """Its runs that its budget has paused."""
    usage: Usage = Usage()
    """What it has used in the present period."""
    renews_at: datetime | None = None
    """When the next period begins."""


class Erased(BaseModel, frozen=True):
    """What an erasure has removed, or would."""

    runs: int = 0
    """Children count too."""
    memories: int = 0
    unsettled: dict[str, list[UnsettledCall]] = {}
    """By run id, the `once` calls that may have taken effect."""
