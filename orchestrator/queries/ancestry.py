"""Where a child stands in its tree, and whether it can be resumed from there."""

from dataclasses import dataclass
from typing import Any

from orchestrator.core.errors import ConflictError
from orchestrator.core.events import RunStarted
from orchestrator.engine.run import tree_controls
from orchestrator.store import batches, notices, runs, trees
from orchestrator.store.tables import RunRow
from orchestrator.store.transaction import Transaction


@dataclass(frozen=True)
class Link:
    """One run above a child, and the item of its call that leads down to that child."""

    run_id: str
    team: str
    step: int | None
    place: str | None
    item: int
    items: int


@dataclass(frozen=True)
class Ancestry:
    links: list[Link]
    """The root comes first, and the parent last."""
    task: str | None
    inputs: dict[str, Any]
    """These two are what the child was given."""


def of(tx: Transaction, run: RunRow) -> Ancestry | None:
    if run.parent_id is None:
        return None
    above, links = trees.ancestors(tx, run), []
    for child, parent in zip([run, *above], above, strict=False):
        batch = batches.find(tx, child.batch or "")
        assert batch is not None
        items = batches.counts_of(batch).total()
        links.append(Link(parent.id, parent.team, batch.step, batch.place, child.item or 0, items))
    start = runs.event(tx, run.id, 1).data
    assert isinstance(start, RunStarted)
    return Ancestry(links[::-1], start.task, start.inputs)


def why_not_resumable(tx: Transaction, run: RunRow) -> str | None:
    """The reason for which `resume` would refuse a paused or failed child, if it would."""
    if run.parent_id is None or run.status not in ("paused", "failed"):
        return None
    notices.as_ordered(tx, above := trees.ancestors(tx, run))
    if cancelled := [row.id for row in above if row.status == "cancelled"]:
        return f"it is a part of run {cancelled[-1]!r}, which was cancelled. Fork it instead."
    try:
        tree_controls.line_to_resume(tx, run.id)
    except ConflictError as refusal:
        return str(refusal)
    return None
