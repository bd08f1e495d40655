"""What a fork takes over of its source's children: their results, and none of the runs."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

import sqlalchemy as sa

from orchestrator.core import jsontext
from orchestrator.engine.run.locked_run import LockedRun
from orchestrator.engine.run.submissions import key_of_given_items
from orchestrator.store import batches, calls, trees
from orchestrator.store.tables import CallRow, runs
from orchestrator.store.tree_tables import items


def copy_batches(
    source: LockedRun, fork: LockedRun, journal: Collection[Mapping[str, Any]], end: int
) -> Iterator[CallRow]:
    """Copy the batches of the calls in the fork's journal, as they stood at the event `end`.

    Yields the `once` calls of each descendant that the fork would make anew, and of its forks.
    """
    tx = fork.tx
    reached = {(call["step"], call["place"]) for call in journal}
    settled = {(call["step"], call["place"]) for call in journal if call["outcome"] is not None}
    # A child's end is no event of its parent's, so a fork from the last event has all so far.
    is_early = items.c.ended_after < end + (end == source.row.last_event)
    for batch in batches.of_run(tx, source.row.id) if source.row.has_children else ():
        call, is_given = (
            (batch.step, batch.place),
            batch.key == key_of_given_items(source.row.nonce),
        )
        kept: sa.ColumnElement[bool] = (items.c.status == "completed") & is_early
        columns: dict[str, Any] = {"run_id": fork.row.id, "status": "unopened"}
        if call in settled:
            kept, columns["status"] = sa.true(), "ended"
        elif call not in reached:
            kept, columns = sa.false(), columns | {"step": None, "place": None}
        if call in reached or is_given:
            key = jsontext.digest([fork.row.nonce, *call])
            columns["key"] = key_of_given_items(fork.row.nonce) if is_given else key
            had_effects = calls.with_effects_below(tx, runs.c.batch == batch.key)
            columns["had_effects"] = batch.had_effects or bool(had_effects)
            batches.copy(tx, batch, kept, **columns)
            fork.row.has_children = True
        anew = sa.select(items.c.child_id).where(
            items.c.batch == batch.key, sa.case((kept, False), else_=True)
        )
        below = trees.from_children(runs.c.id.in_(anew))
        member = runs.alias()
        families = sa.select(member.c.family).where(member.c.id.in_(sa.select(below.c.id)))
        forks = sa.select(member.c.id).where(
            member.c.family.in_(families.correlate(None)), member.c.parent_id.is_(None)
        )
        yield from calls.with_effects_below(tx, runs.c.id.in_(sa.union_all(anew, forks)))
        is_gone = items.c.child_id.is_not(None) & ~sa.exists().where(runs.c.id == items.c.child_id)
        if batch.had_effects and tx.execute(anew.where(is_gone).limit(1)).first():
            yield CallRow.of(
                {"name": f"any call of a deleted run of {batch.team}", "request": "{}"}
            )


def effects_of_forks_above(source: LockedRun) -> list[CallRow]:
    """The `once` calls in the forks of a child's ancestors, which may have done its work anew."""
    above = trees.ancestors(source.tx, source.row)
    if not (families := [run.family for run in above if run.family]):
        return []
    is_a_fork = runs.c.family.in_(families) & runs.c.id.not_in([run.id for run in above])
    return list(calls.with_effects_below(source.tx, is_a_fork))
