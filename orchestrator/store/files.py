"""Queries on files. A tenant has each file's bytes once, and they go with the last run to use them.

Whoever is about to use a file has a key-share lock on it, and stores it again if it is gone. As
with definitions, a deletion never waits for that lock. It marks the file as *loose* instead, and
the next prune looks at it again.
"""

import re
from collections.abc import Callable, Collection, Iterable

import sqlalchemy as sa

from orchestrator.core.file_refs import FileRef
from orchestrator.core.files import missing
from orchestrator.store.file_tables import FileUseRow, files, uses
from orchestrator.store.rows import in_parts
from orchestrator.store.tables import RunRow, calls, events, runs
from orchestrator.store.transaction import Transaction
from orchestrator.store.tree_tables import batches, items

Key = tuple[str, str]
"""A tenant and a digest."""

_KEY = sa.tuple_(files.c.tenant, files.c.digest)
_KEYS = sa.select(files.c.tenant, files.c.digest).order_by(files.c.tenant, files.c.digest)
_IS_UNUSED = ~sa.exists().where(uses.c.tenant == files.c.tenant, uses.c.digest == files.c.digest)
_MENTION = re.compile(r'"digest": ?"([0-9a-f]{64})"')
_KEYS_A_QUERY = 400


def attach(
    tx: Transaction,
    run_id: str,
    tenant: str,
    refs: Iterable[FileRef],
    store: Callable[[FileRef], None] | None = None,
) -> None:
    """Give a run these files. `store` replaces `add` for those that the tenant doesn't have yet."""
    first: dict[str, FileRef] = {}
    for ref in refs:
        if ref.digest not in first or (ref.read and not first[ref.digest].read):
            first[ref.digest] = ref
    for digest, ref in sorted(first.items()):  # in one order, or two submits could deadlock
        found = sa.select(sa.func.length(files.c.data)).where(*_is(tenant, digest))
        while not (size := tx.execute(found.with_for_update(read=True, key_share=True)).scalar()):
            if store:
                store(ref)
            else:
                add(tx, tenant, ref)
        if size != ref.size:  # limits and estimates go by the reference
            raise missing(ref)
        use = {"run_id": run_id, "tenant": tenant, "created_at": tx.now}
        tx.insert_if_new(uses, ref.model_dump() | use)


def add(tx: Transaction, tenant: str, ref: FileRef, *, loose: bool = False) -> None:
    if ref.read is None:
        raise missing(ref)
    row = {"tenant": tenant, "digest": ref.digest, "loose_since": tx.now if loose else None}
    tx.insert_if_new(files, row | {"data": ref.read()})


def read(tx: Transaction, tenant: str, ref: FileRef) -> bytes:
    data = tx.execute(sa.select(files.c.data).where(*_is(tenant, ref.digest))).scalar()
    if data is None:
        raise missing(ref)
    return bytes(data)


def of_run(
    tx: Transaction, run_id: str, *, digest: str | None = None, limit: int | None = None
) -> list[FileRef]:
    query = sa.select(uses).where(uses.c.run_id == run_id).limit(limit)
    query = query if digest is None else query.where(uses.c.digest == digest)
    found = tx.execute(query.order_by(uses.c.created_at, uses.c.name, uses.c.digest))
    return [FileRef.model_validate(vars(use)) for use in FileUseRow.read(found)]


def share_with_fork(tx: Transaction, source: RunRow, fork: RunRow) -> None:
    """Give a fork the files that its copies mention, so that it can outlive its source."""
    is_near = (runs.c.id == source.id) | (runs.c.root_id == (source.root_id or source.id))
    is_near |= runs.c.conversation == source.conversation if source.conversation else sa.false()
    near = sa.select(uses).where(uses.c.run_id.in_(sa.select(runs.c.id).where(is_near)))
    if not (candidates := FileUseRow.read(tx.execute(near))):
        return
    of_items = items.c.batch.in_(sa.select(batches.c.key).where(batches.c.run_id == fork.id))
    texts = sa.union_all(
        sa.select(events.c.data).where(events.c.run_id == fork.id),
        sa.select(calls.c.outcome).where(calls.c.run_id == fork.id),
        *(sa.select(column).where(of_items) for column in (items.c.start, items.c.result)),
    )
    named = {
        found for text in tx.execute(texts).scalars() for found in _MENTION.findall(text or "")
    }
    kept = (FileRef.model_validate(vars(use)) for use in candidates if use.digest in named)
    attach(tx, fork.id, fork.tenant, kept)


def used_by(tx: Transaction, which_runs: sa.ColumnElement[bool]) -> list[Key]:
    query = sa.select(uses.c.tenant, uses.c.digest).where(uses.c.run_id == runs.c.id, which_runs)
    return _keys(tx, query.distinct().order_by(uses.c.tenant, uses.c.digest))


def discard_unused(tx: Transaction, keys: list[Key]) -> None:
    for some in in_parts(keys, _KEYS_A_QUERY):
        # Without this lock, two that delete a file's last two runs would each see the other's.
        locked = _keys(tx, _among(some).with_for_update(key_share=True))
        if unused := _keys(tx, _among(locked).where(_IS_UNUSED)):
            ours = _keys(tx, _among(unused).with_for_update(skip_locked=True))
            # Asked again, since a run may have been committed just before that lock was taken.
            tx.execute(sa.delete(files).where(*_in(ours), _IS_UNUSED))
            _mark(tx, set(unused) - set(ours), tx.now)


def discard_loose(tx: Transaction, marked_before: float, limit: int) -> bool:
    """Delete or keep a batch of the loose files. Returns False if none was left."""
    loose = _KEYS.where(files.c.loose_since < marked_before).limit(limit)
    if keys := _keys(tx, loose.with_for_update(key_share=True)):
        tx.erases = True
        _mark(tx, keys, None)
        discard_unused(tx, keys)
    return bool(keys)


def _is(tenant: str, digest: str) -> list[sa.ColumnElement[bool]]:
    return [files.c.tenant == tenant, files.c.digest == digest]


def _in(keys: Collection[Key]) -> list[sa.ColumnElement[bool]]:
    """SQLite uses no index for a list of pairs alone."""
    tenants, digests = {key[0] for key in keys}, {key[1] for key in keys}
    return [files.c.tenant.in_(tenants), files.c.digest.in_(digests), _KEY.in_(list(keys))]


def _among(keys: Collection[Key]) -> sa.Select[str, str]:
    return _KEYS.where(*_in(keys))


def _keys(tx: Transaction, query: sa.Executable) -> list[Key]:
    return [(tenant, digest) for tenant, digest in tx.execute(query)]


def _mark(tx: Transaction, keys: Collection[Key], loose_since: float | None) -> None:
    if keys:
        tx.execute(sa.update(files).where(*_in(keys)).values(loose_since=loose_since))
