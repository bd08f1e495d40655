"""Deleting runs, and with them the definitions that nothing else uses, since those hold tasks.

Whoever is about to use a definition has a key-share lock on it, and stores it again if it is gone.
Nothing here waits for that lock, which a caller's own transaction may hold. Such a definition is
marked as *loose*, and the next prune looks at it again.
"""

from collections.abc import Collection
from dataclasses import dataclass

import sqlalchemy as sa

from orchestrator.core.result import Status
from orchestrator.store import conversations, files
from orchestrator.store.rows import in_parts
from orchestrator.store.tables import calls, definitions, revisions, runs, steps, teams
from orchestrator.store.transaction import Transaction
from orchestrator.store.tree_tables import batches

_DIGEST = definitions.c.digest
_USERS = (runs, revisions, steps, teams, batches)
_IS_UNUSED = sa.and_(*(~sa.exists().where(user.c.definition == _DIGEST) for user in _USERS))
_MEMBER = runs.alias()
_IS_MEMBER = _MEMBER.c.root_id == runs.c.id
_IS_UNSETTLED = sa.exists().where(calls.c.run_id == runs.c.id, calls.c.in_doubt) | (
    sa.exists().where(_IS_MEMBER, calls.c.run_id == _MEMBER.c.id, calls.c.in_doubt)
)


@dataclass(frozen=True)
class OldRun:
    id: str
    created_at: float
    is_unsettled: bool
    """One of its tree's `once` calls may have taken effect, and has no outcome."""
    conversation: str | None


def old_runs(
    tx: Transaction,
    status: Status,
    ended_before: float,
    after: OldRun | None,
    limit: int,
    *,
    lock: bool,
) -> list[OldRun]:
    """The next batch of old roots with no callback left to deliver. `lock` skips busy ones.

    A conversation is found by its last run.
    """
    is_later = (_MEMBER.c.conversation == runs.c.conversation) & (
        _MEMBER.c.ordinal > runs.c.ordinal
    )
    query = sa.select(runs.c.id, runs.c.created_at, _IS_UNSETTLED, runs.c.conversation).where(
        ~sa.exists().where(is_later),
        runs.c.status == status,
        runs.c.created_at <= ended_before,  # this follows from the next, and has the index
        runs.c.updated_at <= ended_before,
        runs.c.deliveries == 0,
        runs.c.parent_id.is_(None),
        ~sa.exists().where(_IS_MEMBER, _MEMBER.c.deliveries > 0),
    )
    if after is not None:
        query = query.where(sa.tuple_(runs.c.created_at, runs.c.id) > (after.created_at, after.id))
    query = query.order_by(runs.c.created_at, runs.c.id).limit(limit)
    found = tx.execute(query.with_for_update(skip_locked=True, of=runs) if lock else query)
    return [OldRun(*row) for row in found]


def unsettled_in(tx: Transaction, conversation: str) -> list[str]:
    query = sa.select(runs.c.id).where(runs.c.conversation == conversation, _IS_UNSETTLED)
    return list(tx.execute(query).scalars())


def delete_runs(tx: Transaction, run_ids: Collection[str]) -> None:
    """Delete these roots, each with its whole tree."""
    if not (ids := list(run_ids)):
        return
    in_trees = runs.c.id.in_(ids) | runs.c.root_id.in_(ids)
    used = sa.union(
        sa.select(runs.c.definition).where(in_trees),
        *(
            sa.select(user.c.definition).where(user.c.run_id == runs.c.id, in_trees)
            for user in (revisions, batches)
        ),
    )
    digests = sorted(tx.execute(used).scalars())
    found = tx.execute(sa.select(runs.c.nonce, runs.c.conversation).where(in_trees)).all()
    their_files = files.used_by(tx, in_trees)
    tx.erases = True
    tx.removed += [row.nonce for row in found]
    tx.execute(sa.delete(runs).where(runs.c.root_id.in_(ids)))  # they lock the root's account
    tx.execute(sa.delete(runs).where(runs.c.id.in_(ids)))
    if keys := {row.conversation for row in found if row.conversation}:
        conversations.delete_empty(tx, keys)
    files.discard_unused(tx, their_files)
    for some in in_parts(digests):
        _discard_unused(tx, some)


def delete_everything(tx: Transaction) -> None:
    """Empty a test's own database."""
    for table in reversed(runs.metadata.sorted_tables):
        tx.execute(sa.delete(table))


def discard_loose(tx: Transaction, marked_before: float, limit: int) -> bool:
    """Delete or keep a batch of the loose definitions. Returns False if none was left."""
    loose = sa.select(_DIGEST).where(definitions.c.loose_since < marked_before)
    digests = list(tx.execute(loose.order_by(definitions.c.loose_since).limit(limit)).scalars())
    if digests:
        tx.erases = True
        _mark(tx, _lock(tx, digests), None)
        _discard_unused(tx, digests)
    return bool(digests)


def _discard_unused(tx: Transaction, digests: Collection[str]) -> None:
    # Without this lock, two that delete a definition's last two runs would each see the other's.
    unused = sa.select(_DIGEST).where(_DIGEST.in_(_lock(tx, digests)), _IS_UNUSED)
    if not (candidates := set(tx.execute(unused).scalars())):
        return
    free = sa.select(_DIGEST).where(_DIGEST.in_(candidates)).with_for_update(skip_locked=True)
    ours = set(tx.execute(free).scalars())
    # Asked again, since a run may have been committed just before that lock was taken.
    tx.execute(sa.delete(definitions).where(_DIGEST.in_(ours), _IS_UNUSED))
    _mark(tx, candidates - ours, tx.now)


def _lock(tx: Transaction, digests: Collection[str]) -> list[str]:
    """Lock definitions against other deleters, in one order. This blocks no submit or step."""
    query = sa.select(_DIGEST).where(_DIGEST.in_(digests)).order_by(_DIGEST)
    return list(tx.execute(query.with_for_update(key_share=True)).scalars())


def _mark(tx: Transaction, digests: Collection[str], loose_since: float | None) -> None:
    if digests:
        tx.execute(
            sa.update(definitions).where(_DIGEST.in_(digests)).values(loose_since=loose_since)
        )
