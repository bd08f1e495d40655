"""The coordinator's part in child runs: it hears how they are doing, and starts the next ones.

A call that runs children has a *batch*, with an *item* for each. A child that changes its status
leaves a *report* for its parent, in the same commit. The parent then reads that child, and keeps
its result in the item. When all items have ended, the step that made the call is woken, once.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, cast

from orchestrator.core import jsontext
from orchestrator.core.definitions.team import Team
from orchestrator.core.events import Event, RunStarted, decode_payload
from orchestrator.core.log import Log
from orchestrator.core.result import ENDED, ChildResult, Status
from orchestrator.engine.run import batch_changes, reports, step_waits, stored_team
from orchestrator.engine.run.engine import Engine
from orchestrator.engine.run.locked_run import LockedRun
from orchestrator.store import batches, files, notices, runs
from orchestrator.store.tables import RunRow
from orchestrator.store.tree_tables import BatchRow, ItemRow

_AT_ONCE = 100
"""How many children one transaction hears of, or starts. It then asks for another."""
_HOLD_A_PLACE = ("running", "paused")
"""A paused child keeps its place, or a spent budget would have every item started and paused."""
_ID_LENGTH = 24


def hear_reports(engine: Engine, run: LockedRun) -> bool:
    """Bring the items up to date with their children. Returns whether there were any reports."""
    tx = run.tx
    if not (run.row.has_children and (read := notices.reports(tx, run.row.id, _AT_ONCE))):
        return False
    notices.remove(tx, read)
    by_batch = defaultdict(list)
    for child in notices.without_orders(tx, {report.child_id for report in read}):
        by_batch[child.batch or ""].append(child)
    for key, children in by_batch.items():
        batch = batches.find(tx, key)
        assert batch is not None
        batches.move(tx, batch, _changes(engine, run, batch, children))
    if len(read) == _AT_ONCE:
        run.wake_others([run.row.id])
    return True


def _changes(
    engine: Engine, run: LockedRun, batch: BatchRow, children: Sequence[RunRow]
) -> Iterator[tuple[int, str, dict[str, Any]]]:
    for child in children:
        number, status = child.item or 0, child.reported
        old, halted_after = batches.status_of(run.tx, batch, number)
        # A pending item's child is to be tried again, and will report then.
        if old is None or old in (status, "pending", *ENDED):
            continue
        columns: dict[str, Any] = {"status": status}
        if status in ENDED:
            result = jsontext.encode(_result_of(engine, run, child).model_dump())
            columns |= {"result": result, "ended_after": run.row.last_event}
        if status in ("waiting", "paused") and child.last_event != halted_after:
            columns["halted_after"], run.row.has_halted_child = child.last_event, True
        yield number, old, columns


def _result_of(engine: Engine, run: LockedRun, child: RunRow) -> ChildResult:
    log = Log(runs.log(run.tx, child.id, upto=child.last_event))
    report = reports.report(run.tx, child, engine.team(run.tx, child.definition), log)
    return ChildResult(
        run_id=child.id,
        status=cast(Status, child.status),
        error=jsontext.decode(child.error or "null"),
        **{name: report[name] for name in ("output", "output_is_typed", "usage") if name in report},
    )


def tend(engine: Engine, run: LockedRun) -> list[BatchRow]:
    """Drop, end or refill each open batch. Returns those that stay open."""
    still_open, room = [], _AT_ONCE
    for batch in batch_changes.drop_unwanted(run):
        counts = batches.counts_of(batch)
        if (+counts).keys() <= set(ENDED):
            batches.update(run.tx, batch, status="ended", ended_at=run.tx.now)
            step = run.step(batch.step or 0)
            assert step is not None
            step_waits.wake(run, step)
            continue
        still_open.append(batch)
        free = batch.concurrency - sum(counts[status] for status in _HOLD_A_PLACE)
        may_start = run.live and not run.row.is_interrupted
        if may_start and (wanted := min(free, counts["pending"])) > 0:
            room = room if room and batch_changes.may_start_children(run) else 0
            if wanted > room and run.row.woken_at is None:
                run.wake()
            if room:
                let_in(engine, run, batch, batches.next_pending(run.tx, batch, min(wanted, room)))
            room = max(room - wanted, 0)
    run.row.has_open_batches = bool(still_open) or None
    return still_open


def let_in(engine: Engine, run: LockedRun, batch: BatchRow, items: Sequence[ItemRow]) -> None:
    """Start these items' children, or have those that exist try again."""
    again = [item.child_id for item in items if item.child_id]
    run.wake_others(notices.order_to_retry(run.tx, again))
    running = {"status": "running", "result": None, "ended_after": None}
    ids = [item.child_id or _start(engine, run, batch, item) for item in items]
    moves = zip(items, ids, strict=True)
    batches.move(run.tx, batch, [(i.number, i.status, running | {"child_id": c}) for i, c in moves])


def _start(engine: Engine, run: LockedRun, batch: BatchRow, item: ItemRow) -> str:
    tx, parent = run.tx, run.row
    child_id = jsontext.digest([batch.key, item.number])[:_ID_LENGTH]
    nonce = f"{tree_nonce(parent.nonce)}.{child_id}"
    start: RunStarted = decode_payload(RunStarted.type, item.start)
    runs.add_child(
        tx,
        id=child_id,
        id_is_generated=True,
        nonce=nonce,
        definition=_definition_for(run, engine.team(tx, batch.definition), batch, start),
        **{name: getattr(batch, name) for name in ("team", "origin", "local")},
        queue=parent.queue,
        rank=parent.rank,
        tenant=parent.tenant,
        parent_id=parent.id,
        root_id=parent.root_id or parent.id,
        batch=batch.key,
        item=item.number,
        reported="running",
        last_event=1,
        woken_at=tx.now,
    )
    seeded = start.model_copy(update={"seed": jsontext.digest(nonce)})
    runs.append(tx, child_id, [(Event.of(seeded, 1, run.moment), 0)])
    files.attach(tx, child_id, parent.tenant, start.all_files)
    runs.add_labels(tx, child_id, jsontext.decode(batch.labels))
    run.wake_others([child_id])
    return child_id


def _definition_for(run: LockedRun, team: Team, batch: BatchRow, start: RunStarted) -> str:
    if (own := team.for_run(start)) is team:
        return batch.definition
    stored = stored_team.freeze(own)
    runs.add_definition(run.tx, stored.digest, stored.body)
    return stored.digest


def tree_nonce(nonce: str) -> str:
    """The nonce of a run's root, with which its own begins."""
    return nonce.partition(".")[0]
