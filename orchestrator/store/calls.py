"""Queries on the journal, which is also the usage ledger."""

import functools
import zlib
from collections.abc import Collection
from typing import Any

import sqlalchemy as sa

from orchestrator.core import jsontext
from orchestrator.core.definitions.model import ECHO, Usage
from orchestrator.store.tables import CallRow, StepRow, calls, runs, steps
from orchestrator.store.transaction import Transaction

UNNOTED = "unnoted"
"""The `effect` of a `once` call that can be recognised only by its arguments."""
TIMED_WAITS = ("sleep", "signal")
"""The kinds of wait that a step ends by itself. A person's reply ends a `request`."""

_OF_RUN = calls.c.run_id == sa.bindparam("run")
_OF_STEP = _OF_RUN & (calls.c.step == sa.bindparam("number"))
_AT_PLACE = _OF_STEP & (calls.c.place == sa.bindparam("at"))
_JOURNAL = sa.select(calls).where(_OF_STEP).order_by(calls.c.epoch)
_ROWS = sa.select(calls).where(_AT_PLACE).order_by(calls.c.epoch)
_IS_OPEN_WAIT = (
    calls.c.kind.in_(TIMED_WAITS)
    & calls.c.finished_at.is_(None)
    & calls.c.cancelled_after.is_(None)
)
_USED = calls.c.model_calls + calls.c.input_tokens + calls.c.output_tokens > 0
_UNFINISHED_MODEL_CALL = (
    (calls.c.kind == "model") & calls.c.finished_at.is_(None) & (calls.c.epoch > 0)
)
_IN_DOUBT = sa.select(calls).where(_OF_RUN, calls.c.in_doubt).order_by(calls.c.started_at)
_LEDGER = (
    sa.select(*(column for column in calls.c if column.name not in ("request", "outcome")))
    .where(_OF_RUN, _USED | _UNFINISHED_MODEL_CALL)
    .order_by(calls.c.started_at, calls.c.step)
)
_TOKENS = sa.select(sa.func.sum(calls.c.input_tokens + calls.c.output_tokens)).where(_OF_STEP)
_FAMILY = sa.select(runs.c.family).where(runs.c.id == sa.bindparam("run"))
_FAMILY_LOCKS = 0x6F72_6366
BLANK = dict.fromkeys(calls.c.keys()) | Usage(cost_usd=None).model_dump()
BLANK |= {"failed": False, "in_doubt": False}


def of_step(tx: Transaction, step: StepRow) -> list[CallRow]:
    """The step's journal, with the rows of each place oldest first."""
    return CallRow.read(tx.execute(_JOURNAL, _key(step)))


def rows_at(tx: Transaction, step: StepRow, place: str) -> list[CallRow]:
    return CallRow.read(tx.execute(_ROWS, _key(step, at=place)))


def starts(tx: Transaction, step: StepRow, place: str) -> list[CallRow]:
    """A row for each time that the call at `place` was started, oldest first."""
    return [call for call in rows_at(tx, step, place) if call.epoch]


def start(tx: Transaction, step: StepRow, place: str, **columns: Any) -> CallRow:
    row = {"run_id": step.run_id, "step": step.number, "place": place, "epoch": step.epoch}
    row |= {"attempt": step.attempt, "started_at": tx.now}
    tx.insert(calls, [row := BLANK | row | columns])
    return CallRow.of(row)


def update(tx: Transaction, step: StepRow, place: str, epoch: int, **columns: Any) -> None:
    key = {"run_id": step.run_id, "step": step.number, "place": place, "epoch": epoch}
    tx.update(calls, key, columns)


def update_all(tx: Transaction, step: StepRow, place: str, **columns: Any) -> None:
    """Change every row of a place."""
    tx.execute(sa.update(calls).where(_AT_PLACE).values(**columns), _key(step, at=place))


def open_waits(tx: Transaction, run_id: str, of_steps: Collection[int]) -> list[CallRow]:
    """These steps' sleeps and waits for signals that have not ended, oldest first."""
    query = sa.select(calls).where(_OF_RUN, calls.c.step.in_(list(of_steps)), _IS_OPEN_WAIT)
    return CallRow.read(tx.execute(query.order_by(calls.c.started_at), {"run": run_id}))


def awaits_signal(tx: Transaction, step: StepRow, name: str) -> bool:
    found = sa.exists().where(_OF_STEP, _IS_OPEN_WAIT, calls.c.name == name)
    return bool(tx.execute(sa.select(found), _key(step)).scalar())


def escaped(name: str) -> str:
    """The name as ASCII, since a model can put any characters into the name of a tool."""
    return name.encode("unicode_escape").decode()


def unescaped(name: str) -> str:
    return name.encode().decode("unicode_escape")


def places_around(place: str) -> list[str]:
    """The place itself and each that it lies inside, innermost first."""
    parts = place.split(".")
    return [".".join(parts[:length]) for length in range(len(parts), 0, -1)]


def had_effect(call: CallRow) -> bool:
    """Whether this is a start of a `once` call that took effect, or may have."""
    return bool(call.effect and (call.in_doubt or (call.outcome and not call.failed)))


def outcomes(tx: Transaction, run_id: str, of_steps: Collection[int]) -> list[CallRow]:
    query = sa.select(calls).where(
        calls.c.run_id == run_id, calls.c.step.in_(list(of_steps)), calls.c.outcome.is_not(None)
    )
    return CallRow.read(tx.execute(query))


def with_effect(
    tx: Transaction, run_id: str, name: str, effect: str, *, since: int
) -> list[CallRow]:
    """A tool's calls that took effect, or may have, and whose `effect` is this one or unknown.

    Calls that finished before the event `since` are left out.
    """
    is_recent = calls.c.finished_after >= since
    happened = calls.c.in_doubt | (calls.c.outcome.is_not(None) & ~calls.c.failed & is_recent)
    is_alike = calls.c.effect.in_([effect, UNNOTED]) | calls.c.effect.is_(None)
    query = sa.select(*(column for column in calls.c if column.name != "outcome")).where(
        calls.c.run_id == run_id, calls.c.kind == "tool", calls.c.name == name, is_alike, happened
    )
    return CallRow.read(tx.execute(query))


def made_by_family(tx: Transaction, run_id: str, effect: str) -> bool:
    """Whether another run of the family has made a call with this effect, or may have.

    A run and its forks are a family, and only the calls since they parted count. The family stays
    locked, so that two members can't both find that neither has.
    """
    if (family := tx.execute(_FAMILY, {"run": run_id}).scalar()) is None:
        return False
    if tx.connection.dialect.name == "postgresql":
        key = _FAMILY_LOCKS << 32 | zlib.crc32(family.encode())
        tx.execute(sa.select(sa.func.pg_advisory_xact_lock(key)))
    own = calls.alias()
    same_call = (own.c[name] == calls.c[name] for name in ("step", "place", "started_at"))
    theirs = sa.exists().where(
        calls.c.run_id.in_(sa.select(runs.c.id).where(runs.c.family == family)),
        calls.c.effect == effect,
        calls.c.in_doubt | (calls.c.outcome.is_not(None) & ~calls.c.failed),
        ~sa.exists().where(own.c.run_id == run_id, *same_call).correlate(calls),
    )
    return bool(tx.execute(sa.select(theirs)).scalar())


def in_doubt(tx: Transaction, run_id: str) -> list[CallRow]:
    return CallRow.read(tx.execute(_IN_DOUBT, {"run": run_id}))


def ledger(tx: Transaction, run_id: str) -> list[CallRow]:
    """The calls that used something or may have, without their texts."""
    return CallRow.read(tx.execute(_LEDGER, {"run": run_id}))


def spending(tx: Transaction, run_id: str) -> sa.RowMapping:
    """The totals that a budget is checked against.

    A model call that is in flight or was cut off counts as a call. One that was cut off also counts
    with its estimated tokens and cost.
    """

    def total(name: str, amount: sa.ColumnElement[Any]) -> sa.ColumnElement[Any]:
        return sa.func.coalesce(sa.func.sum(amount), 0).label(name)

    is_running = sa.exists().where(
        (steps.c.run_id == calls.c.run_id) & (steps.c.number == calls.c.step),
        (steps.c.epoch == calls.c.epoch) & (steps.c.status == "running"),
    )
    is_lost = _UNFINISHED_MODEL_CALL & (calls.c.failed | ~is_running)
    is_served = calls.c.model_calls > 0
    is_uncounted = is_served & (calls.c.input_tokens == 0) & (calls.c.name != ECHO)
    sent = sa.case((is_lost, calls.c.estimated_tokens), else_=calls.c.input_tokens)
    query = sa.select(
        sa.func.count().filter(is_served | _UNFINISHED_MODEL_CALL).label("model_calls"),
        total("input_tokens", sent),
        total("output_tokens", calls.c.output_tokens),
        total("cost_usd", sa.case((is_lost, calls.c.estimated_usd), else_=calls.c.cost_usd)),
        sa.func.min(calls.c.name).filter(is_uncounted).label("uncounted"),
        sa.func.count().filter(calls.c.kind == "report").label("reports"),
        sa.func.min(calls.c.name).filter(is_served & calls.c.cost_usd.is_(None)).label("unpriced"),
    )
    return tx.execute(query.where(calls.c.run_id == run_id)).mappings().one()


def tokens(tx: Transaction, step: StepRow) -> int:
    return int(tx.execute(_TOKENS, _key(step)).scalar() or 0)


def arguments_text(request: str) -> str:
    """A call's stored `request`, as text for people and models to read."""
    return jsontext.as_text(jsontext.decode(request))


def usage_of(call: CallRow) -> Usage:
    return Usage(**{name: getattr(call, name) for name in Usage.model_fields})


def usage(tx: Transaction, run_id: str) -> Usage:
    return usage_by_run(tx, [run_id]).get(run_id, Usage())


def usage_by_run(tx: Transaction, run_ids: Collection[str]) -> dict[str, Usage]:
    return _usage_by(tx, calls.c.run_id, run_ids)


def usage_by_step(tx: Transaction, run_id: str) -> dict[int, Usage]:
    return _usage_by(tx, calls.c.step, [run_id])


def usage_by_agent(tx: Transaction, run_id: str) -> dict[str, Usage]:
    return _usage_by(tx, calls.c.agent, [run_id])


def _usage_by(tx: Transaction, key: sa.Column[Any], run_ids: Collection[str]) -> dict[Any, Usage]:
    return {
        row[key.name]: Usage.model_validate(
            {**row, **({"cost_usd": None} if row["unpriced"] else {})}
        )
        for row in tx.execute(_usage_query(key.name), {"runs": list(run_ids)}).mappings()
    }


@functools.cache
def _usage_query(key: str) -> sa.Executable:
    sums = [sa.func.sum(calls.c[name]).label(name) for name in Usage.model_fields]
    unpriced = (sa.func.count() - sa.func.count(calls.c.cost_usd)).label("unpriced")
    of_runs = calls.c.run_id.in_(sa.bindparam("runs", expanding=True))
    return sa.select(calls.c[key], unpriced, *sums).where(of_runs, _USED).group_by(key)


def of_run(tx: Transaction, run_id: str) -> list[CallRow]:
    query = sa.select(calls).where(calls.c.run_id == run_id).order_by(calls.c.started_at)
    return CallRow.read(tx.execute(query))


def _key(step: StepRow, **more: Any) -> dict[str, Any]:
    return {"run": step.run_id, "number": step.number, **more}
