"""The text in which commands show tenants."""

from collections.abc import Sequence

from orchestrator.cli import views
from orchestrator.core.tenants import EVERY_TENANT, Erased, TenantInfo, TenantLimits


def limits_line(limits: TenantLimits) -> str:
    most = "" if limits.max_running is None else f"max_running={limits.max_running}"
    return ", ".join(filter(None, [most, _budget(limits)]))


def details(tenant: TenantInfo) -> str:
    source = "its own" if tenant.has_own_limits else "those of *" if limits_line(tenant) else "none"
    limits = [
        ("max running", "no limit" if tenant.max_running is None else str(tenant.max_running)),
        ("budget", _budget(tenant) or "no limit"),
    ]
    if tenant.name == EVERY_TENANT:
        return views.table([("tenant", "* (each that has no limits of its own)"), *limits])
    period = {"day": "today", "month": "this month", None: "in all"}[tenant.per]
    facts = [
        ("tenant", tenant.name),
        ("limits", source),
        *limits,
        (f"used {period}", views.usage_line(tenant.usage)),
        *([("renews", f"{tenant.renews_at:%Y-%m-%d %H:%M} UTC")] if tenant.renews_at else []),
        ("runs", f"{tenant.running:,} running, {tenant.pending:,} pending"),
        *([("capped", f"{tenant.capped:,} paused by its budget")] if tenant.capped else []),
    ]
    return views.table(facts)


def table(tenants: Sequence[TenantInfo]) -> str:
    rows = [
        (
            each.name,
            f"{each.running}{'' if each.max_running is None else f'/{each.max_running}'}",
            *map(str, (each.pending, each.capped, each.usage.model_calls)),
            str(each.usage.input_tokens + each.usage.output_tokens),
            views.cost_cell(each.usage),
            _budget(each),
        )
        for each in tenants
    ]
    header = ("TENANT", "RUNNING", "PENDING", "CAPPED", "CALLS", "TOKENS", "COST", "BUDGET")
    return views.table([header, *rows])


def counts_line(erased: Erased) -> str:
    return f"{erased.runs:,} run{'s' * (erased.runs != 1)} and {memories(erased.memories)}"


def memories(count: int) -> str:
    return f"{count:,} {'memory' if count == 1 else 'memories'}"


def _budget(limits: TenantLimits) -> str:
    amounts = [
        f"{name}={str(limit).removesuffix('.0')}"
        for name, limit in limits.budget or ()
        if limit is not None
    ]
    return " ".join([*amounts, f"a {limits.per}" if limits.per else "in all"]) if amounts else ""
