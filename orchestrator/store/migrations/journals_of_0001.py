"""The part of migration 0002 that rewrites journals.

Schema 0001 matched a call by its place. Schema 0002 matches it by content, among the calls of its
parent and task, and hands outcomes over in turns. All of that is inferred from places and times.
"""

import bisect
import itertools
import json
from collections import defaultdict
from typing import Any

import sqlalchemy as sa
from alembic import op

Row = dict[str, Any]

_FILLED_IN = ("parent", "task", "made_after", "turn", "exempt")
_WITH_A_PLACE_FOR_EACH_FUNCTION = ("chat:choose", "chat:check", "chat:trigger")
_STEPS_AT_ONCE = 200
_FORGOTTEN = "failed AND outcome IS NULL AND finished_at IS NOT NULL"
_NO_ERROR = {"message": "its error was not recorded.", "code": "STEP_FAILED", "retry": True}


def convert() -> None:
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
            | {name: row.get(name) for name in _FILLED_IN}
            for row in converted
        ]
        if changes:
            connection.execute(update, changes)
        later = keys.where(key > sa.tuple_(*batch[-1]))


def restore_errors() -> None:
    """A call whose failure ended an attempt lost its error. It gets that of the attempt."""
    connection = op.get_bind()
    attempts = sa.text(
        f"SELECT DISTINCT run_id, step, attempt FROM orchestrator_calls WHERE {_FORGOTTEN} "
        "ORDER BY run_id"
    )
    update = sa.text(
        "UPDATE orchestrator_calls SET forgotten = :record "
        f"WHERE run_id = :run AND step = :step AND attempt = :attempt AND {_FORGOTTEN}"
    )
    for run_id, rows in itertools.groupby(connection.execute(attempts).all(), lambda row: row[0]):
        errors = _errors_of_attempts(run_id)
        for _, step, attempt in rows:
            record = json.dumps({"error": errors.get((step, attempt), _NO_ERROR)})
            connection.execute(
                update, {"run": run_id, "step": step, "attempt": attempt, "record": record}
            )


def _errors_of_attempts(run_id: str) -> dict[tuple[int, int], Row]:
    endings = sa.text(
        "SELECT type, data FROM orchestrator_events "
        "WHERE run_id = :run AND type IN ('step:retrying', 'step:failed')"
    )
    errors = {}
    for kind, data in op.get_bind().execute(endings, {"run": run_id}):
        fact = json.loads(data)
        errors[fact["step"], fact["attempt"]] = fact["error"] | {"retry": kind == "step:retrying"}
    return errors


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
