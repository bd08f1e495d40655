"""Queries on conversations, their runs and their messages."""

import secrets
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from orchestrator.core.events import Event
from orchestrator.core.files import NOT_SUPPORTED
from orchestrator.core.result import ENDED
from orchestrator.store import trees
from orchestrator.store.conversation_tables import (
    AnswerRow,
    ConversationRow,
    answers,
    conversations,
    messages,
)
from orchestrator.store.runs import event_of
from orchestrator.store.tables import BEHIND, RunRow, events, runs, steps
from orchestrator.store.transaction import Transaction


class Pointer(NamedTuple):
    """Where a message is."""

    run_id: str
    team: str
    event: Event
    part: int = 0
    had_unusable_file: bool = False
    """Whether its run failed because a model could not take a file."""


_NAMED = sa.select(conversations).where(
    conversations.c.tenant == sa.bindparam("tenant"), conversations.c.id == sa.bindparam("name")
)
_LOCK_NAMED = _NAMED.with_for_update()
_FIND = sa.select(conversations).where(conversations.c.key == sa.bindparam("key"))
_LOCK = _FIND.with_for_update()
_IN_IT = runs.c.conversation == sa.bindparam("key")
_RUNS = sa.select(*trees.WITHOUT_STATE).where(_IN_IT, runs.c.ordinal > sa.bindparam("after"))
_BETWEEN = _RUNS.where(runs.c.ordinal < sa.bindparam("before")).order_by(runs.c.ordinal)
_UNENDED = _RUNS.where(*(runs.c.status != status for status in ENDED)).order_by(runs.c.ordinal)
_CURRENT = _UNENDED.limit(1)
_AHEAD = _UNENDED.where(runs.c.ordinal < sa.bindparam("before")).limit(sa.bindparam("most"))
_BEFORE = (_IN_IT, runs.c.ordinal < sa.bindparam("before"))
_LAST_BEGUN = (
    sa.select(*trees.WITHOUT_STATE)
    .where(*_BEFORE, runs.c.gate.is_distinct_from(BEHIND))
    .order_by(runs.c.ordinal.desc())
    .limit(1)
)
_WAS_STOPPED = sa.exists().where(
    steps.c.run_id == runs.c.id, steps.c.status == "cancelled", ~steps.c.delivery
)
_HAS_CANCELLED_STEP = sa.select(runs.c.id).where(runs.c.id == sa.bindparam("run"), _WAS_STOPPED)
_LAST_WHOLE = _LAST_BEGUN.with_only_columns(runs.c.ordinal).where(
    runs.c.status == "completed", runs.c.last_step > 0, ~_WAS_STOPPED
)
_OF_IT = messages.c.conversation == sa.bindparam("key")
_LAST_NUMBER = (
    sa.select(messages.c.number).where(_OF_IT).order_by(messages.c.number.desc()).limit(1)
)
_NEEDS_DATA = (messages.c.part == 0) | (messages.c.number == sa.bindparam("first"))
_DATA_ONCE = sa.case((_NEEDS_DATA, events.c.data), else_="")
# Not by `error_code`, since a crew or a parent has the cause's code only in its message.
_HAD_UNUSABLE_FILE = runs.c.error.contains(NOT_SUPPORTED)
_MESSAGES = (
    sa.select(*messages.c["run_id", "part"], runs.c.team, _HAD_UNUSABLE_FILE.label("unusable"))
    .add_columns(*events.c["number", "type", "scope", "time"], _DATA_ONCE.label("data"))
    .where(runs.c.id == messages.c.run_id)
    .where(_OF_IT, messages.c.number.between(sa.bindparam("first"), sa.bindparam("last")))
    .where(events.c.run_id == messages.c.run_id, events.c.number == messages.c.event)
    .order_by(messages.c.number)
)
_ANSWER = sa.select(answers).where(
    answers.c.conversation == sa.bindparam("key"), answers.c.id == sa.bindparam("name")
)
_FEW_EVENTS = 50
_EVERY_ORDINAL = 2**31 - 1


def named(tx: Transaction, tenant: str, name: str) -> ConversationRow | None:
    return _one(tx, _NAMED, tenant=tenant, name=name)


def find(tx: Transaction, key: str) -> ConversationRow | None:
    return _one(tx, _FIND, key=key)


def lock(tx: Transaction, run: RunRow) -> ConversationRow:
    """Lock the conversation of a run that is itself locked, and so keeps it from removal."""
    found = _one(tx, _LOCK, key=run.conversation)
    assert found is not None
    return found


def lock_or_create(tx: Transaction, tenant: str, name: str) -> ConversationRow:
    while (found := _one(tx, _LOCK_NAMED, tenant=tenant, name=name)) is None:
        new = {"key": secrets.token_hex(16), "tenant": tenant, "id": name, "created_at": tx.now}
        tx.insert_if_new(conversations, new | {"last_ordinal": 0, "sealed": 0})
    return found


def _one(tx: Transaction, query: sa.Executable, **given: Any) -> ConversationRow | None:
    return ConversationRow.first(tx.execute(query, given))


def update(tx: Transaction, conversation: ConversationRow, **columns: Any) -> None:
    tx.update(conversations, {"key": conversation.key}, columns)
    vars(conversation).update(columns)


def runs_between(
    tx: Transaction, key: str, after: int = 0, before: int = _EVERY_ORDINAL
) -> list[RunRow]:
    return RunRow.read(tx.execute(_BETWEEN, {"key": key, "after": after, "before": before}))


def unended(tx: Transaction, conversation: ConversationRow) -> list[RunRow]:
    given = {"key": conversation.key, "after": conversation.sealed}
    return RunRow.read(tx.execute(_UNENDED, given))


def current(tx: Transaction, conversation: ConversationRow, after: int = 0) -> RunRow | None:
    """The first run that has not ended, or the first such after an ordinal."""
    given = {"key": conversation.key, "after": max(conversation.sealed, after)}
    return RunRow.first(tx.execute(_CURRENT, given))


def ahead_of(tx: Transaction, run: RunRow, most: int) -> list[RunRow]:
    """The first runs before this one that have not ended."""
    conversation = find(tx, run.conversation or "")
    after = conversation.sealed if conversation else 0
    given = {"key": run.conversation, "after": after, "before": run.ordinal, "most": most}
    return RunRow.read(tx.execute(_AHEAD, given))


def unsealed_before(
    tx: Transaction, conversation: ConversationRow, run: RunRow
) -> list[RunRow] | None:
    """The runs between the sealed ones and this one, or None if any of them has not ended."""
    ordinal = run.ordinal or 0
    # A long line must not be read whole for each run that is in it.
    if ordinal - conversation.sealed > 2 and ahead_of(tx, run, 1):
        return None
    found = runs_between(tx, conversation.key, conversation.sealed, ordinal)
    return found if all(each.status in ENDED for each in found) else None


def last_begun_before(tx: Transaction, run: RunRow) -> RunRow | None:
    given = {"key": run.conversation, "before": run.ordinal}
    return RunRow.first(tx.execute(_LAST_BEGUN, given))


def count_messages(tx: Transaction, key: str) -> int:
    last = tx.execute(_LAST_NUMBER, {"key": key}).scalar()
    return 0 if last is None else int(last) + 1


def add_messages(tx: Transaction, key: str, first: int, pointers: Sequence[Pointer]) -> None:
    rows = [
        {"conversation": key, "number": number, "run_id": run_id, "event": event.id, "part": part}
        for number, (run_id, _, event, part, _) in enumerate(pointers, first)
    ]
    if rows:
        tx.insert(messages, rows)


def pointers(tx: Transaction, key: str, first: int, end: int) -> tuple[list[Pointer], int]:
    """The messages from `first` up to but not including `end`, and the bytes that they take."""
    rows = tx.execute(_MESSAGES, {"key": key, "first": first, "last": end - 1}).all()
    found: list[Pointer] = []
    for row in rows:
        event = found[-1].event if row.part and found else event_of(row)
        found.append(Pointer(row.run_id, row.team, event, row.part, bool(row.unusable)))
    return found, sum(len(row.data) for row in rows)


def answer(tx: Transaction, key: str, submit_id: str) -> AnswerRow | None:
    return AnswerRow.first(tx.execute(_ANSWER, {"key": key, "name": submit_id}))


def add_answer(tx: Transaction, run: RunRow, submit_id: str, digest: str) -> None:
    row = {"conversation": run.conversation, "id": submit_id, "run_id": run.id, "digest": digest}
    tx.insert(answers, [row])


def last_events(tx: Transaction, run: RunRow, types: Collection[str]) -> list[Event]:
    """The newest few events of these types in the runs before this one, newest first."""
    query = sa.select(events).where(
        *_BEFORE, events.c.run_id == runs.c.id, events.c.type.in_(types)
    )
    newest = query.order_by(runs.c.ordinal.desc(), events.c.number.desc()).limit(_FEW_EVENTS)
    given = {"key": run.conversation, "before": run.ordinal}
    return list(map(event_of, tx.execute(newest, given)))


def unreported_from(tx: Transaction, run: RunRow) -> int:
    """The ordinal that follows the last run before this one that did its work to the end."""
    given = {"key": run.conversation, "before": run.ordinal}
    return int(tx.execute(_LAST_WHOLE, given).scalar() or 0) + 1


def has_cancelled_step(tx: Transaction, run: RunRow) -> bool:
    return bool(tx.execute(_HAS_CANCELLED_STEP, {"run": run.id}).scalar())


def lock_with_runs(tx: Transaction, key: str) -> list[RunRow]:
    """Lock a conversation for its deletion, and return all its runs."""
    tx.execute(
        sa.select(runs.c.id).where(_IN_IT).order_by(runs.c.ordinal).with_for_update(), {"key": key}
    )
    tx.execute(_LOCK, {"key": key})
    return runs_between(tx, key)


def delete_empty(tx: Transaction, keys: Collection[str]) -> None:
    chosen = conversations.c.key.in_(list(keys))
    # Locked first, so that a run which is being added is seen.
    tx.execute(sa.select(conversations.c.key).where(chosen).order_by("key").with_for_update())
    is_empty = ~sa.exists().where(runs.c.conversation == conversations.c.key)
    tx.execute(sa.delete(conversations).where(chosen, is_empty))
