"""A run's ledger: each call that used a model, or may have."""

from orchestrator.core.definitions.budget import LedgerEntry
from orchestrator.store import calls, runs, steps
from orchestrator.store.tables import CallRow
from orchestrator.store.transaction import Transaction


def ledger_of(tx: Transaction, run_id: str) -> list[LedgerEntry]:
    rows = calls.ledger(tx, run_id)
    unfinished = steps.unfinished(tx, run_id) if any(r.finished_at is None for r in rows) else []
    running = {(step.number, step.epoch) for step in unfinished if step.status == "running"}

    def entry(call: CallRow) -> LedgerEntry:
        is_live = (call.step, call.epoch) in running and not call.failed
        return LedgerEntry(
            agent=call.agent,
            model=call.name if call.kind == "model" else None,
            status="served" if call.finished_at is not None else "in_flight" if is_live else "lost",
            step=call.step,
            usage=calls.usage_of(call),
            started_at=runs.moment(call.started_at),
        )

    return [entry(call) for call in rows]
