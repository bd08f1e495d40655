"""Calls are matched by content and handed over in turns; sleeps and signals are stored."""

import bisect
import itertools
from collections import defaultdict
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

Row = dict[str, Any]

_NEW_COLUMNS: dict[str, sa.types.TypeEngine[Any]] = {
    "parent": sa.String(),
    "task": sa.String(),
    "made_after": sa.Integer(),
    "turn": sa.Integer(),
    "cancelled_after": sa.Integer(),
    "exempt": sa.Boolean(),
    "due_at": sa.Double(),
}
_WITH_A_PLACE_FOR_EACH_FUNCTION = ("chat:choose", "chat:check", "chat:trigger")
_STEPS_AT_ONCE = 200


def upgrade() -> None:
    for name, kind in _NEW_COLUMNS.items():
        op.add_column("orchestrator_calls", sa.Column(name, kind))
    op.add_column("orchestrator_steps", sa.Column("guesses", sa.Integer()))
    op.add_column("orchestrator_runs", sa.Column("has_waits", sa.Boolean()))
    op.execute(
        "UPDATE orchestrator_runs SET has_waits = true WHERE id IN "
        "(SELECT run_id FROM orchestrator_steps WHERE status = 'asking')"
    )
    op.execute("UPDATE orchestrator_steps SET due_at = NULL WHERE status = 'asking'")
    _add_inboxes()
    _convert_journals()


def _add_inboxes() -> None:
    run = sa.ForeignKey("orchestrator_runs.id", ondelete="CASCADE")
    op.create_table(
        "orchestrator_signals",
        sa.Column("run_id", sa.String(), run, primary_key=True),
        sa.Column("number", sa.Integer(), primary_key=True),
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("step", sa.Integer()),
        sa.Column("place", sa.String()),
    )
    op.create_index("orchestrator_signals_by_id", "orchestrator_signals", ["run_id", "id"])
    is_untaken = sa.text("step IS NULL")
    op.create_index(
        "orchestrator_signals_untaken",
        "orchestrator_signals",
        ["run_id", "name", "number"],
        postgresql_where=is_untaken,
        sqlite_where=is_untaken,
    )


def _convert_journals() -> None:
    """Convert those of finished steps too, since a fork may run any step again."""
    connection = op.get_bind()
    calls = sa.Table("orchestrator_calls", sa.MetaData(), autoload_with=connection)
    steps = sa.Table("orchestrator_steps", sa.MetaData(), autoload_with=connection)
    key = sa.tuple_(calls.c.run_id, calls.c.step)
    wanted = ("run_id", "step", "place", "epoch", "attempt", "kind", "name", "agent", "failed")
    rows = sa.select(
        *(calls.c[name] for name in (*wanted, "started_at", "finished_at")),
        calls.c.outcome.is_not(None).label("has_outcome"),
        sa.case((calls.c.kind == "request", calls.c.request)).label("request"),
        steps.c.type,
    ).join(steps, (steps.c.run_id == calls.c.run_id) & (steps.c.number == calls.c.step))
    keys = sa.select(calls.c.run_id, calls.c.step).distinct().order_by(*key.clauses)
    this_row = (calls.c[name] == sa.bindparam(f"its_{name}") for name in wanted[:4])
    update = sa.update(calls).where(*this_row)

    later = keys
    while batch := [tuple(found) for found in connection.execute(later.limit(_STEPS_AT_ONCE))]:
        journals = defaultdict(list)
        in_batch = rows.where(key >= sa.tuple_(*batch[0]), key <= sa.tuple_(*batch[-1]))
        for row in connection.execute(in_batch.order_by(calls.c.epoch)).mappings():
            journals[row["run_id"], row["step"]].append(dict(row))
        converted = [row for journal in journals.values() for row in _converted(journal)]
        if inferred := [_as_new_row(row) for row in converted if row["epoch"] == 0]:
            connection.execute(sa.insert(calls), inferred)
        changes = [
            {f"its_{name}": row[name] for name in wanted[:4]}
            | {name: row.get(name) for name in _NEW_COLUMNS}
            for row in converted
        ]
        if changes:
            connection.execute(update, changes)
        later = keys.where(key > sa.tuple_(*batch[-1]))


def _converted(journal: list[Row]) -> list[Row]:
    """The rows of one step's numbered calls, with their new columns."""
    places = {row["place"] for row in journal}
    for row in list(journal):
        # A call that waited for approval had no row of its own.
        call, _, name = row["place"].rpartition(".")
        if row["kind"] == "request" and name.startswith("approval") and call not in places:
            places.add(call)
            unmade = {"failed": False, "has_outcome": False, "finished_at": None}
            journal.append(row | unmade | {"place": call, "epoch": 0, "kind": "tool"})
    by_parent = defaultdict(list)
    for row in journal:
        if row["place"].rpartition(".")[2].isdigit():
            row["parent"], row["task"] = _parent_and_task(row, places)
            by_parent[row["parent"]].append(row)
    turns = itertools.count(1)
    for siblings in by_parent.values():
        _order(siblings, turns)
    return list(itertools.chain(*by_parent.values()))


def _parent_and_task(row: Row, places: set[str]) -> tuple[str, str]:
    """Each asyncio task numbered its calls under a place of its own, its lane, which has no row."""
    *around, _ = row["place"].split(".")
    is_function = len(around) == 1 and row["type"] in _WITH_A_PLACE_FOR_EACH_FUNCTION
    if around and around[-1].isdigit() and ".".join(around) not in places and not is_function:
        return ".".join(around[:-1]), f"lane{around[-1]}"
    return ".".join(around), "main"


def _order(siblings: list[Row], turns: "itertools.count[int]") -> None:
    """Number the outcomes as they were stored, and note the last one before each call."""
    ended = [row for row in siblings if row["has_outcome"]]
    ended.sort(key=lambda row: (row["finished_at"], _numbers(row["place"])))
    for row in ended:
        row["turn"] = next(turns)
    forgotten = [row for row in siblings if row["failed"] and not row["has_outcome"]]
    failed_at = {row["attempt"]: row["finished_at"] for row in forgotten if row["finished_at"]}
    for row in siblings:
        before = bisect.bisect_right(ended, row["started_at"], key=lambda row: row["finished_at"])
        row["made_after"] = ended[before - 1]["turn"] if before else 0
        followed_it = row["started_at"] >= failed_at.get(row["attempt"], float("inf"))
        row["exempt"] = followed_it or (row["failed"] and not row["has_outcome"]) or None


def _numbers(place: str) -> list[int]:
    return [int(part) for part in place.split(".") if part.isdigit()]


def _as_new_row(row: Row) -> Row:
    kept = ("run_id", "step", "place", "epoch", "attempt", "kind", "name", "agent", "request")
    unused = dict.fromkeys(("model_calls", "input_tokens", "output_tokens"), 0)
    unmade = {"failed": False, "in_doubt": False, "started_at": row["started_at"]}
    return {name: row[name] for name in kept} | unused | unmade
