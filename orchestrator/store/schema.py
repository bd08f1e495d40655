"""Bringing a database's tables to the version that this release needs.

No process writes a shape that the schema no longer means. A migration waits for those that execute
runs to be gone. Any other, such as an idle `Client`, is refused at its next transaction.
"""

import logging
import threading
import time
from pathlib import Path

import sqlalchemy as sa

from orchestrator.core.errors import StorageError
from orchestrator.core.settings import Settings
from orchestrator.store import occupants, tables
from orchestrator.store.database import Database
from orchestrator.store.runs import new_version
from orchestrator.store.transaction import Transaction
from orchestrator.store.version import STORED_VERSION, VERSION_TABLE, refuse_other

logger = logging.getLogger(__name__)

HEAD = "0002"
"""The newest migration. Known here so that an up-to-date database never loads Alembic."""

_ADVISORY_LOCK = 0x6F72_6368_6D69_6772
_FIRST_CONTACT_SECONDS = 2.0  # a wrong URL should fail quickly
_LOOK_EVERY_SECONDS = 0.5
_NAMED_AT_MOST = 5
_alembic_in_use = threading.Lock()  # its context is a module global


class _Occupied(StorageError):
    """Processes of an older release are executing runs, or were until a moment ago."""

    code = "SCHEMA_OUTDATED"

    def __init__(self, database: Database, found: str, leases: dict[str, float], now: float):
        names = ", ".join(sorted(leases)[:_NAMED_AT_MOST])
        more = f" and {len(leases) - _NAMED_AT_MOST} more" if len(leases) > _NAMED_AT_MOST else ""
        self.cause = (
            f"the database {database} can't go from schema {found} to {HEAD} while an older "
            f"release executes runs in it, as {names}{more} (host, process id and a suffix)."
        )
        super().__init__(
            f"{self.cause} Stop those workers and programs, and try again: their runs go on "
            "under this release. Or have `orchestrator migrate --wait` or `orchestrator worker "
            "--migrate` wait for them to stop."
        )
        self.leases, self.now = leases, now


def prepare(database: Database) -> None:
    """Give an empty database its tables, and upgrade a SQLite file.

    A PostgreSQL database is upgraded only by its operator.
    """
    version = database.read(version_in, patience=_FIRST_CONTACT_SECONDS)
    if version is None or (database.file and version < HEAD):
        migrate(database)
        version = HEAD
    check(database, version)


def check(database: Database, version: str | None) -> None:
    """Refuse any schema but `HEAD`, now and in each later transaction."""
    if version is None:
        message = f"the database {database} has no tables yet. Run `orchestrator migrate`."
        raise StorageError(message, code="SCHEMA_OUTDATED")
    refuse_other(database, version, HEAD)
    database.schema = HEAD


def migrate(database: Database, *, wait: bool = False) -> str | None:
    """Upgrade to `HEAD` in one transaction, under a lock. Returns the version that was found.

    It is refused while an older release executes runs, or with `wait` is put off until none does.
    """
    database.read(version_in, patience=_FIRST_CONTACT_SECONDS)
    first_seen: dict[str, float] = {}
    while True:
        try:
            with _alembic_in_use:
                return database.write(lambda tx: _upgrade(database, tx), patience=60)
        except _Occupied as occupied:
            if wait and occupied.leases.keys() - first_seen.keys():
                logger.warning("%s Waiting for them to stop.", occupied.cause)
            first_seen = occupied.leases | first_seen
            if not (wait or _may_all_be_dead(occupied, first_seen)):
                raise
        time.sleep(_LOOK_EVERY_SECONDS)


def version_in(tx: Transaction) -> str | None:
    if not sa.inspect(tx.connection).has_table(VERSION_TABLE):
        return None
    return tx.execute(sa.text(f"SELECT {STORED_VERSION}")).scalar()


def _may_all_be_dead(occupied: _Occupied, first_seen: dict[str, float]) -> bool:
    """Whether each lease may be that of a killed process: it ends soon, and was not renewed."""
    soon = occupied.now + Settings.lease
    return all(until <= min(first_seen[id], soon) for id, until in occupied.leases.items())


def _upgrade(database: Database, tx: Transaction) -> str | None:
    if not database.file:
        tx.execute(sa.text("SET LOCAL idle_in_transaction_session_timeout = '60s'"))
        tx.execute(sa.select(sa.func.pg_advisory_xact_lock(_ADVISORY_LOCK)))
    found = version_in(tx)
    if found is None:
        _run_scripts(tx)
    elif found < HEAD:
        _keep_others_out(database, tx, found)
        _run_scripts(tx)
        tx.erases = True  # older releases left the text of deleted runs in a file's free pages
        # A draft reads no schema version, and lands on a run that is as its process remembers it.
        runs = tables.runs
        may_change = runs.c.status.not_in(("completed", "cancelled")) | (runs.c.deliveries > 0)
        tx.execute(sa.update(runs).where(may_change).values(version=new_version()))
    else:
        refuse_other(database, found, HEAD)
    return found


def _keep_others_out(database: Database, tx: Transaction, found: str) -> None:
    # It looks before it locks too, or a migration that waits would keep stalling the workers.
    if not (leases := occupants.of(database, tx)) and not database.file:
        locked = f"{VERSION_TABLE}, {tables.runs.name}, {tables.workers.name}"
        tx.execute(sa.text(f"LOCK TABLE {locked}"))
        leases = occupants.of(database, tx)
    if leases:
        raise _Occupied(database, found, leases, tx.now)


def _run_scripts(tx: Transaction) -> None:
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": tx.connection})
    scripts = str(Path(__file__).with_name("migrations"))
    config.set_main_option("script_location", scripts.replace("%", "%%"))
    command.upgrade(config, HEAD)
