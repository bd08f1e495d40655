"""Queries on the journal, which is also the usage ledger."""

import functools
from collections.abc import Collection, Sequence
from typing import Any

import sqlalchemy as sa

from orchestrator.core import jsontext
from orchestrator.core.definitions.model import Usage
from orchestrator.store import effects, trees
from orchestrator.store.tables import STEP_ENDINGS, CallRow, RunRow, StepRow, calls, runs, steps
from orchestrator.store.transaction import Transaction
from orchestrator.store.tree_tables import batches

UNNOTED = "unnoted"
"""The `effect` of a `once` call that can be recognised only by its arguments."""
CHILDREN = "children"
TIMED_WAITS = ("sleep", "signal", CHILDREN)
"""The kinds of wait that a step ends by itself. A person's reply ends a `request`."""
TEXTS = ("request", "outcome", "forgotten")
"""The columns that may be large."""

_OF_RUN = calls.c.run_id == sa.bindparam("run")
_OF_STEP = _OF_RUN & (calls.c.step == sa.bindparam("number"))
_AT_PLACE = _OF_STEP & (calls.c.place == sa.bindparam("at"))
_JOURNAL = sa.select(calls).where(_OF_STEP).order_by(calls.c.epoch)
_ROWS = sa.select(calls).where(_AT_PLACE).order_by(calls.c.epoch)
_IS_OPEN_WAIT = (
    calls.c.kind.in_(("sleep", "signal"))
    & calls.c.finished_at.is_(None)
    & calls.c.cancelled_after.is_(None)
)
_USED = calls.c.model_calls + calls.c.input_tokens + calls.c.output_tokens > 0
_UNFINISHED_MODEL_CALL = (
    (calls.c.kind == "model") & calls.c.finished_at.is_(None) & (calls.c.epoch > 0)
)
_IN_DOUBT = sa.select(calls).where(calls.c.in_doubt).order_by(calls.c.started_at)
_WITHOUT_TEXTS = sa.select(*(column for column in calls.c if column.name not in TEXTS)).order_by(
    calls.c.started_at, calls.c.step
)
_IN_LEDGER = _USED | _UNFINISHED_MODEL_CALL
_NOTABLE = _WITHOUT_TEXTS.where(_IN_LEDGER | calls.c.failed | calls.c.in_doubt)
_OWN_NOTABLE = _NOTABLE.where(_OF_RUN)
_SUMS = (
    (sa.func.count() - sa.func.count(calls.c.cost_usd)).label("unpriced"),
    *(sa.func.sum(calls.c[name]).label(name) for name in Usage.model_fields),
)
_TOKENS = sa.select(sa.func.sum(calls.c.input_tokens + calls.c.output_tokens)).where(_OF_STEP)
_FAMILY = sa.select(runs.c.family).where(runs.c.id == sa.bindparam("run"))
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


def as_asked(journal: Sequence[CallRow]) -> list[CallRow]:
    """The rows with each call's request as its caller made it, by which a replay finds it.

    A start has the arguments that the tool got, which a person may have changed. The place's
    first row was stored before anyone was asked, and so has the caller's.
    """
    tools = sorted((row for row in journal if row.kind == "tool"), key=lambda row: -row.epoch)
    asked = {(row.step, row.place): row.request for row in tools}
    return [
        row
        if (request := asked.get((row.step, row.place), row.request)) == row.request
        else CallRow.of(vars(row) | {"request": request})
        for row in journal
    ]


def had_effect(call: CallRow) -> bool:
    """Whether this is a start of a `once` call that took effect, or may have."""
    return bool(call.effect and (call.in_doubt or (call.outcome and not call.failed)))


def is_binding(call: CallRow) -> bool:
    """Whether every replay must come to this call: it has had an effect, or has children."""
    return had_effect(call) or (call.kind == CHILDREN and call.epoch > 0)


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
    effects.lock(tx, family)
    own = calls.alias()
    same_call = (own.c[name] == calls.c[name] for name in ("step", "place", "started_at"))
    theirs = sa.exists().where(
        calls.c.run_id.in_(sa.select(runs.c.id).where(runs.c.family == family)),
        calls.c.effect == effect,
        calls.c.in_doubt | (calls.c.outcome.is_not(None) & ~calls.c.failed),
        ~sa.exists().where(own.c.run_id == run_id, *same_call).correlate(calls),
    )
    return bool(tx.execute(sa.select(theirs)).scalar())


def in_doubt(tx: Transaction, run: RunRow) -> list[CallRow]:
    """The run's calls in doubt, and those of its descendants."""
    return CallRow.read(tx.execute(_IN_DOUBT.where(trees.is_within(run, calls.c.run_id))))


def in_doubt_in_trees(tx: Transaction, root_ids: list[str]) -> list[CallRow]:
    members = sa.select(runs.c.id).where(runs.c.id.in_(root_ids) | runs.c.root_id.in_(root_ids))
    return CallRow.read(tx.execute(_IN_DOUBT.where(calls.c.run_id.in_(members))))


def unfinished_tools(tx: Transaction, run: RunRow) -> tuple[bool, bool]:
    """Whether a tool is at work in the run's tree, and whether one is yet to be settled."""
    without_outcome = sa.exists().where(
        trees.is_within(run, calls.c.run_id),
        calls.c.kind == "tool",
        calls.c.finished_at.is_(None),
        steps.c.run_id == calls.c.run_id,
        steps.c.number == calls.c.step,
        steps.c.status.not_in(STEP_ENDINGS),
        ~steps.c.delivery,
    )
    is_running = (steps.c.status == "running") & (steps.c.epoch == calls.c.epoch)
    both = sa.select(without_outcome.where(is_running), without_outcome.where(calls.c.in_doubt))
    at_work, in_doubt = tx.execute(both).one()
    return bool(at_work), bool(in_doubt)


def ledger(tx: Transaction, run: RunRow, *, with_reports: bool = False) -> list[CallRow]:
    """The calls of the run and its descendants that used something or may have, without texts."""
    counts = _IN_LEDGER | ((calls.c.kind == "report") & with_reports)
    return CallRow.read(
        tx.execute(_WITHOUT_TEXTS.where(trees.is_within(run, calls.c.run_id), counts))
    )


def notable(tx: Transaction, run: RunRow) -> list[CallRow]:
    """The `ledger`, and the calls that have failed or are in doubt."""
    if run.has_children:
        return CallRow.read(tx.execute(_NOTABLE.where(trees.is_within(run, calls.c.run_id))))
    return CallRow.read(tx.execute(_OWN_NOTABLE, {"run": run.id}))


def has_used(call: CallRow) -> bool:
    """`_USED` for a row in memory, from which a result is built with no statement."""
    return call.model_calls + call.input_tokens + call.output_tokens > 0


def is_in_ledger(call: CallRow) -> bool:
    """`_IN_LEDGER` for a row in memory."""
    return has_used(call) or (call.kind == "model" and call.finished_at is None and call.epoch > 0)


def has_failed(call: CallRow) -> bool:
    return call.failed and call.kind in ("model", "tool") and call.finished_at is not None


def with_effects_below(tx: Transaction, chosen: sa.ColumnElement[bool]) -> list[CallRow]:
    """The `once` calls of some runs and of all below them that took effect, or may have."""
    below = calls.c.run_id.in_(sa.select(trees.from_children(chosen).c.id))
    query = sa.select(calls).where(below, calls.c.effect.is_not(None)).order_by(calls.c.started_at)
    return list(filter(had_effect, CallRow.read(tx.execute(query))))


def tokens(tx: Transaction, step: StepRow) -> int:
    return int(tx.execute(_TOKENS, _key(step)).scalar() or 0)


def arguments_text(request: str) -> str:
    """A call's stored `request`, as text for people and models to read."""
    return jsontext.as_text(jsontext.decode(request))


def usage_of(call: CallRow) -> Usage:
    return Usage(**{name: getattr(call, name) for name in Usage.model_fields})


def usage(tx: Transaction, run: RunRow) -> Usage:
    """What the run and its descendants have used."""
    return Usage.total(usage_by_agent(tx, run).values())


def usage_by_agent(tx: Transaction, run: RunRow) -> dict[str, Usage]:
    return _usage_by(tx, _usage_query(calls.c.agent).where(trees.is_within(run, calls.c.run_id)))


def usage_by_run(tx: Transaction, rows: Collection[RunRow]) -> dict[str, Usage]:
    """The `usage` of each run that has any."""
    lone = calls.c.run_id.in_([row.id for row in rows if not row.has_children])
    used = _usage_by(tx, _usage_query(calls.c.run_id).where(lone))
    return used | {row.id: usage(tx, row) for row in rows if row.has_children}


def usage_by_step(tx: Transaction, run: RunRow, first: int = 1) -> dict[int, Usage]:
    """What each step from `first` on has used, with the children that it started."""
    used = _usage_by(tx, _USAGE_BY_STEP, run=run.id, first=first)
    if run.has_children:
        below = trees.from_children(runs.c.parent_id == run.id)
        joined = (
            calls.c.run_id == below.c.id,
            batches.c.key == below.c.batch,
            batches.c.step >= first,
        )
        for step, more in _usage_by(tx, _usage_query(batches.c.step).where(*joined)).items():
            used[step] = Usage.total([used.get(step, Usage()), more])
    return used


def _usage_by(tx: Transaction, query: sa.Executable, **parameters: Any) -> dict[Any, Usage]:
    return {
        row["key"]: Usage.model_validate({**row, **({"cost_usd": None} if row["unpriced"] else {})})
        for row in tx.execute(query, parameters).mappings()
    }


@functools.cache
def _usage_query(key: sa.Column[Any]) -> sa.Select[*tuple[Any, ...]]:
    return sa.select(key.label("key"), *_SUMS).where(_USED).group_by(key)


_USAGE_BY_STEP = _usage_query(calls.c.step).where(_OF_RUN, calls.c.step >= sa.bindparam("first"))


def of_run(tx: Transaction, run_id: str) -> list[CallRow]:
    query = sa.select(calls).where(calls.c.run_id == run_id).order_by(calls.c.started_at)
    return CallRow.read(tx.execute(query))


def _key(step: StepRow, **more: Any) -> dict[str, Any]:
    return {"run": step.run_id, "number": step.number, **more}
