"""Work that every test would repeat for its new database, done once for each test process.

Without these, a typical test spends most of its time in Alembic and in SQLAlchemy's compiler.
They don't reach the commands and workers that tests start, nor tests marked `no_shortcuts`.
"""

import pytest
import sqlalchemy as sa

from orchestrator.client import hub
from orchestrator.store import schema

_create_engine, _run_scripts = sa.create_engine, schema._run_scripts
_recorded_migrations = {}


@pytest.fixture(autouse=True)
def shortcuts(request):
    # Not the test's own `monkeypatch`, which it may undo.
    with pytest.MonkeyPatch.context() as patch:
        if not request.node.get_closest_marker("no_shortcuts"):
            patch.setattr(sa, "create_engine", create_engine)
            patch.setattr(schema, "_run_scripts", run_scripts)
            patch.setattr(hub, "LOOK_SECONDS", 0.1)  # for workers that have no broker
        yield


class SharedStatements:
    """A cache of compiled statements for all engines. SQLAlchemy's keys start with a dialect."""

    def __init__(self):
        self._compiled = sa.util.LRUCache(2000)

    def get(self, key):
        return self._compiled.get((type(key[0]), *key[1:]))

    def __setitem__(self, key, compiled):
        self._compiled[type(key[0]), *key[1:]] = compiled


_statements = SharedStatements()


def create_engine(url, **options):
    """Make an engine that shares its compiled statements, and doesn't wait for the disk."""
    engine = _create_engine(url, **options)
    engine.update_execution_options(compiled_cache=_statements)
    if engine.name == "sqlite":
        sa.event.listen(engine, "connect", lambda raw, _: raw.execute("PRAGMA synchronous=OFF"))
    return engine


def run_scripts(tx):
    """Give an empty database the very statements with which Alembic migrated the first one."""
    connection = tx.connection
    if schema.version_in(tx) is not None:
        _run_scripts(tx)
    elif statements := _recorded_migrations.get((connection.dialect.name, schema.HEAD)):
        for statement, values in statements:
            connection.exec_driver_sql(statement, values)
    else:
        _recorded_migrations[connection.dialect.name, schema.HEAD] = _record_scripts(tx)


def _record_scripts(tx):
    statements = []

    def record(connection, cursor, statement, values, *_):
        if not statement.lstrip().startswith(("SELECT", "PRAGMA")):
            statements.append((statement, values))

    sa.event.listen(tx.connection, "before_cursor_execute", record)
    _run_scripts(tx)
    sa.event.remove(tx.connection, "before_cursor_execute", record)
    return statements
