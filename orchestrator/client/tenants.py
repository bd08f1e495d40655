"""The part of `Client` that deals with tenants."""

import logging
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Mapping
from functools import partial
from typing import Any, TypedDict, Unpack, get_args

from orchestrator.client.backend import Backend
from orchestrator.client.filters import checked_limit
from orchestrator.core.definitions.budget import Budget, UnsettledCall
from orchestrator.core.definitions.definition import checked_name
from orchestrator.core.errors import UsageError, unknown
from orchestrator.core.tenants import EVERY_TENANT, Erased, Period, TenantInfo, TenantLimits
from orchestrator.core.text import as_choice, excerpt
from orchestrator.engine.run import erasure, tenant_controls
from orchestrator.engine.run.admission import refuse_non_budget
from orchestrator.engine.run.placement import checked_tenant
from orchestrator.queries import tenants
from orchestrator.queries.results import unsettled_call
from orchestrator.store.tables import CallRow, RunRow

logger = logging.getLogger(__name__)

MOST_RUNNING = 1_000_000


class Limits(TypedDict, total=False):
    max_running: int | None
    """How many of its roots may be at work at once. 0 lets none in."""
    budget: Budget | None
    per: Period | None
    """The budget's period, in UTC. None stands for all time."""


class TenantControls(ABC):
    @property
    @abstractmethod
    def _backend(self) -> Backend: ...

    def set_tenant(self, name: str, **limits: Unpack[Limits]) -> TenantInfo:
        """Set a tenant's limits. One that is left out stays as it is, and None removes one.

        The name `*` stands for each tenant that has no limits of its own.
        """
        change = partial(changed_limits, checked_limits(limits))
        tenant_controls.set_limits(self._backend.engine, name_or_every(name), change)
        return self.tenant(name)

    def tenant(self, name: str) -> TenantInfo:
        """Return one tenant, or with `*` the limits of those that have none."""
        names = [name_or_every(name)]
        return self._backend.query(lambda tx: tenants.named(tx, names))[0]

    def tenants(self, *, limit: int | None = None, after: str | None = None) -> list[TenantInfo]:
        """Return the tenants in the order of their names. `after` is the last name so far."""
        start = "" if after is None else checked_tenant(after)
        return self._backend.query(partial(tenants.page, limit=checked_limit(limit), after=start))

    def erase(self, tenant: str, *, dry_run: bool = False) -> Erased:
        """Cancel a tenant's work, and remove its runs and memories. Its limits and spending stay.

        A `once` call that may have taken effect is logged as a warning before it is removed.
        """
        unsettled: defaultdict[str, list[UnsettledCall]] = defaultdict(list)

        def announce(run: RunRow, call: CallRow) -> None:
            unsettled[run.id].append(found := unsettled_call(run, call))
            if not dry_run:
                logger.warning(
                    "erasing run %r, whose call of %s with the key %s may have taken effect",
                    *(run.id, excerpt(found.tool, 200), found.key),
                )

        name, engine = checked_tenant(tenant), self._backend.engine
        if dry_run:
            runs, memories = erasure.survey(engine.database, name, announce)
        else:
            runs, memories = erasure.erase(engine, name, announce)
        return Erased(runs=runs, memories=memories, unsettled=dict(unsettled))

    def forget(self, scope: str, *, tenant: str | None = None) -> int:
        """Remove a memory scope of one tenant, or of the runs with none. Returns how many went."""
        if not isinstance(scope, str) or not scope:
            raise UsageError(f"{scope!r:.80} is no memory scope. Give its name as text.")
        try:
            checked_name(scope)
        except ValueError as error:
            raise UsageError(f"that is no memory scope: {error}") from None
        name = "" if tenant is None else checked_tenant(tenant)
        return erasure.forget(self._backend.engine.database, name, scope)


def name_or_every(name: str) -> str:
    return name if name == EVERY_TENANT else checked_tenant(name)


def checked_limits(given: Mapping[str, Any]) -> dict[str, Any]:
    for name in given.keys() - Limits.__optional_keys__:
        raise UsageError(unknown("limit", name, Limits.__annotations__))
    most, per, periods = given.get("max_running"), given.get("per"), get_args(Period)
    if most is not None and not (type(most) is int and 0 <= most <= MOST_RUNNING):
        raise UsageError(f"max_running can't be {most!r:.40}. Give 0 to {MOST_RUNNING:,}.")
    refuse_non_budget(given.get("budget"))
    if per is not None and (per := as_choice(per, periods)) not in periods:
        raise UsageError(unknown("period", str(per), periods))
    return dict(given) | ({} if per is None else {"per": per})


def changed_limits(given: dict[str, Any], own: TenantLimits) -> TenantLimits:
    limits = own.model_copy(update=given)
    if limits.budget is None and given.get("per"):
        raise UsageError("`per` is the period of a budget, and this tenant has none. Give one too.")
    return limits if limits.budget else limits.model_copy(update={"per": None})
