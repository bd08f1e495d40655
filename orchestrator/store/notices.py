"""Notices that cross runs: reports up a tree, and orders down it or along a conversation.

Anyone may add one. Only the run that it is for removes it, under its own lock.
"""

import secrets
from collections.abc import Collection, Sequence
from typing import Literal

import sqlalchemy as sa

from orchestrator.core.tenants import CAPPED
from orchestrator.store import trees
from orchestrator.store.tables import RunRow, runs
from orchestrator.store.transaction import Transaction
from orchestrator.store.tree_tables import NoticeRow, notices

Order = Literal["cancel", "pause", "resume", "recover", "uncap", "retry", "interrupt", "turn"]
"""`recover` resumes only what an error has paused, and `uncap` what its tenant's budget has.
`retry` is for a failed or cancelled child. `turn` says that a conversation's run may be next."""
REPORT = "report"
UNSENT = 0.0
"""The sending time of a message that was not sent. `backlog.py` finds it by this."""

_OF_THE_CHILD = ("parent_id", "root_id", "queue", "rank", "tenant")
_SENT_AT_ONCE = 200
_IDS_A_QUERY = 1000  # databases limit a statement's parameters
_FOR_RUN = notices.c.run_id == sa.bindparam("run")
_ORDERS = sa.select(notices).where(_FOR_RUN, notices.c.kind != REPORT).order_by(notices.c.position)
_REPORTS = sa.select(notices).where(_FOR_RUN, notices.c.kind == REPORT).limit(sa.bindparam("most"))
_REMOVE = sa.delete(notices).where(
    _FOR_RUN, notices.c.token.in_(sa.bindparam("tokens", expanding=True))
)
_HAS_ORDERS = sa.exists().where(notices.c.run_id == runs.c.id, notices.c.kind != REPORT)
_OBEDIENT = sa.select(*trees.WITHOUT_STATE).where(
    runs.c.id.in_(sa.bindparam("runs", expanding=True)), ~_HAS_ORDERS
)
_ANY_WITH_CHILDREN = sa.select(sa.exists().where(notices.c.parent_id == sa.bindparam("run")))


def is_to_be_cancelled(run_id: sa.ColumnElement[str]) -> sa.ColumnElement[bool]:
    return sa.exists().where(notices.c.run_id == run_id, notices.c.kind == "cancel")


def report(tx: Transaction, child: RunRow) -> None:
    """Tell a child's parent to look at it. This only inserts, so a draft can do it."""
    row = {name: getattr(child, name) for name in _OF_THE_CHILD}
    row |= {"run_id": child.parent_id, "child_id": child.id, "token": secrets.token_hex(8)}
    tx.insert(notices, [row | {"kind": REPORT, "position": 0, "sent_at": tx.now}])


def order_below(tx: Transaction, order: Order, chosen: sa.ColumnElement[bool]) -> list[str]:
    """Give an order to some runs and all below them, but for those that have ended for good."""
    below = sa.select(trees.from_children(chosen).c.id)
    may_go_on = runs.c.status.in_(trees.UNFINISHED) | _HAS_ORDERS
    return _order(tx, order, runs.c.id.in_(below) & may_go_on)


def order_in_conversation(tx: Transaction, order: Order, rows: Sequence[RunRow]) -> None:
    """Give an order to roots. The caller sends their messages."""
    same = {"kind": order, "position": 0, "parent_id": "", "root_id": "", "sent_at": tx.now}
    orders = [
        {"run_id": row.id, "child_id": row.id, "token": secrets.token_hex(8), **same}
        | {"queue": row.queue, "rank": row.rank, "tenant": row.tenant}
        for row in rows
    ]
    if orders:
        tx.insert(notices, orders)


def order_to_retry(tx: Transaction, run_ids: Collection[str]) -> list[str]:
    return _order(tx, "retry", runs.c.id.in_(list(run_ids))) if run_ids else []


def _order(tx: Transaction, order: Order, chosen: sa.ColumnElement[bool]) -> list[str]:
    """Returns the runs to send a message to. The sweep sends the rest, so that this is quick."""
    earlier, token = notices.alias(), secrets.token_hex(8)
    last = sa.select(sa.func.max(earlier.c.position)).where(earlier.c.run_id == runs.c.id)
    columns = {
        "run_id": runs.c.id,
        "child_id": runs.c.id,
        "position": sa.func.coalesce(last.scalar_subquery(), 0) + 1,
        **{name: runs.c[name] for name in _OF_THE_CHILD},
        "token": sa.literal(token),
        "kind": sa.literal(order),
        "sent_at": sa.literal(UNSENT),
    }
    # The lock passes over a run that is being deleted, which the foreign key would refuse.
    found = sa.select(*columns.values()).where(chosen)
    found = found.with_for_update(read=True, key_share=True, of=runs)
    tx.execute(sa.insert(notices).from_select(list(columns), found))
    first = sa.select(runs.c.id).where(chosen).order_by(runs.c.status != "running")
    if run_ids := list(tx.execute(first.limit(_SENT_AT_ONCE)).scalars()):
        sent = notices.c.run_id.in_(run_ids) & (notices.c.token == token)
        tx.execute(sa.update(notices).where(sent).values(sent_at=tx.now))
    return run_ids


def orders(tx: Transaction, run_id: str) -> list[NoticeRow]:
    return NoticeRow.read(tx.execute(_ORDERS, {"run": run_id}))


def reports(tx: Transaction, run_id: str, most: int) -> list[NoticeRow]:
    return NoticeRow.read(tx.execute(_REPORTS, {"run": run_id, "most": most}))


def remove(tx: Transaction, read: Sequence[NoticeRow]) -> None:
    if read:
        tx.execute(_REMOVE, {"run": read[0].run_id, "tokens": [each.token for each in read]})


def without_orders(tx: Transaction, run_ids: Collection[str]) -> list[RunRow]:
    """Those of these runs that have carried out all their orders. The others will report again."""
    return RunRow.read(tx.execute(_OBEDIENT, {"runs": list(run_ids)}))


def any_with_children(tx: Transaction, run_id: str) -> bool:
    """Whether a notice is on its way between the run and one of its children."""
    return bool(tx.execute(_ANY_WITH_CHILDREN, {"run": run_id}).scalar())


def as_ordered(tx: Transaction, rows: Sequence[RunRow]) -> None:
    """Give children that were only read the status that their orders are about to give them."""
    children = {row.id: row for row in rows if row.parent_id and row.status != "completed"}
    query = sa.select(notices.c.run_id, notices.c.kind).order_by(notices.c.position)
    if len(children) <= _IDS_A_QUERY:
        query = query.where(notices.c.run_id.in_(list(children)))
    for run_id, order in tx.execute(query) if children else ():
        if (row := children.get(run_id)) is None:
            continue
        resumes = order == "resume" or (order == "recover" and row.error is not None)
        resumes |= order == "uncap" and row.error_code == CAPPED
        if order == "cancel" and row.status in trees.UNFINISHED:
            row.status, row.open_requests, row.error, row.error_code = "cancelled", 0, None, None
        elif order == "pause" and row.status in trees.UNFINISHED:
            row.status = "paused"
        elif row.status == "paused" if resumes else order == "retry" and row.status == "failed":
            row.status, row.error, row.error_code = "running", None, None
