"""Bringing a database's tables to the version that this release needs."""

import threading
from pathlib import Path

import sqlalchemy as sa

from orchestrator.core.errors import StorageError
from orchestrator.store.database import Database
from orchestrator.store.transaction import Transaction

HEAD = "0002"
"""The newest migration. Known here so that an up-to-date database never loads Alembic."""
VERSION_TABLE = "orchestrator_version"

_ADVISORY_LOCK = 0x6F72_6368_6D69_6772
_FIRST_CONTACT_SECONDS = 2.0  # a wrong URL should fail quickly
_alembic_in_use = threading.Lock()  # its context is a module global


def prepare(database: Database) -> None:
    """Give an empty database its tables. Leave any other upgrade to the operator."""
    version = database.read(version_in, patience=_FIRST_CONTACT_SECONDS)
    if version is None:
        migrate(database)
    else:
        check(database, version)


def check(database: Database, version: str | None) -> None:
    _refuse_newer(database, version)
    if version != HEAD:
        raise StorageError(
            f"the database {database} has schema {version}, and this release needs {HEAD}. "
            "Run `orchestrator migrate`.",
            code="SCHEMA_OUTDATED",
        )


def migrate(database: Database) -> str | None:
    """Upgrade to `HEAD` in one transaction, under a lock. Returns the version that was found."""
    from alembic import command
    from alembic.config import Config

    def upgrade(tx: Transaction) -> str | None:
        if not database.file:
            tx.execute(sa.text("SET LOCAL idle_in_transaction_session_timeout = '60s'"))
            tx.execute(sa.select(sa.func.pg_advisory_xact_lock(_ADVISORY_LOCK)))
        found = version_in(tx)
        _refuse_newer(database, found)
        config = Config(attributes={"connection": tx.connection})
        scripts = str(Path(__file__).with_name("migrations"))
        config.set_main_option("script_location", scripts.replace("%", "%%"))
        command.upgrade(config, HEAD)
        return found

    database.read(version_in, patience=_FIRST_CONTACT_SECONDS)
    with _alembic_in_use:
        return database.write(upgrade, patience=60)


def version_in(tx: Transaction) -> str | None:
    if not sa.inspect(tx.connection).has_table(VERSION_TABLE):
        return None
    return tx.execute(sa.text(f"SELECT version_num FROM {VERSION_TABLE}")).scalar()


def _refuse_newer(database: Database, version: str | None) -> None:
    if version is not None and version > HEAD:
        raise StorageError(
            f"the database {database} has schema {version}, which is newer than this release "
            f"knows ({HEAD}). Upgrade orchestrator.",
            code="FORMAT_TOO_NEW",
        )
