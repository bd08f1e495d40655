import psycopg
import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlmodel import SQLModel

from orchestrator import Client, StorageError, UsageError
from orchestrator.engine.run import stored_team
from orchestrator.store import schema, tables
from orchestrator.store.database import Database
from tests.support import functions
from tests.support.processes import ROOT
from tests.support.servers import free_port
from tests.support.teams import crew_of

pytestmark = pytest.mark.no_shortcuts


def test_the_migrations_give_the_declared_tables(database):
    schema.migrate(database)

    def differences(tx):
        options = {"version_table": schema.VERSION_TABLE}
        return compare_metadata(
            MigrationContext.configure(tx.connection, opts=options), tables.metadata
        )

    assert database.read(differences) == []
    scripts = ScriptDirectory(str(ROOT / "orchestrator/store/migrations"))
    assert scripts.get_current_head() == schema.HEAD


def test_our_tables_stay_out_of_the_users_metadata():
    assert len(tables.metadata.tables) > len(SQLModel.metadata.tables) == 0


def test_a_newer_schema_is_refused(database):
    schema.migrate(database)
    database.write(
        lambda tx: tx.execute(sa.text("UPDATE orchestrator_version SET version_num='9'"))
    )

    for use in (Client().list, lambda: schema.migrate(database)):
        with pytest.raises(StorageError, match="Upgrade orchestrator"):
            use()


def test_migrations_that_start_together_take_turns(database_url, shell):
    for process in [shell.start("migrate") for _ in range(3)]:
        process.finish()

    assert Client().list() == []


@pytest.mark.filterwarnings("ignore::orchestrator.NoWorkers")
def test_a_team_in_a_newer_format_is_refused_and_its_run_is_left_as_it_was(database, monkeypatch):
    with monkeypatch.context() as newer, Client() as client:
        newer.setattr(stored_team, "FORMAT", stored_team.FORMAT + 1)
        run_id = client.submit(crew_of(functions.echo), start_at="1h").id

    def rows(tx):
        return [tx.execute(table.select()).all() for table in (tables.runs, tables.events)]

    before = database.read(rows)
    with Client() as client, pytest.raises(StorageError, match="Upgrade orchestrator"):
        client.get(run_id).fork()
    assert database.read(rows) == before


def test_sqlite_syncs_every_commit_to_a_write_ahead_log(tmp_path):
    def pragmas(tx):
        return [
            tx.execute(sa.text(f"PRAGMA {n}")).scalar() for n in ("journal_mode", "synchronous")
        ]

    assert Database(f"sqlite:///{tmp_path}/new/runs.db").read(pragmas) == ["wal", 2]


def test_a_dropped_connection_is_retried(postgres, postgres_url):
    with Client(database_url=postgres_url.replace("postgresql://", "postgres://")) as client:
        run_id = client.run(crew_of(functions.echo)).run_id
        name = postgres_url.rpartition("/")[2]
        postgres.execute(
            f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname='{name}'"
        )

        assert client.get(run_id).status == "completed"


def test_a_frozen_transaction_loses_its_locks(postgres_url):
    frozen, other = Database(postgres_url, idle_timeout=0.2), Database(postgres_url)
    lock = sa.text("SELECT pg_advisory_xact_lock(1)")
    rounds = []

    def freeze_holding_the_lock(tx):
        tx.execute(lock)
        rounds.append(len(rounds))
        if rounds == [0]:
            other.write(lambda tx: tx.execute(lock))

    frozen.write(freeze_holding_the_lock)

    assert rounds == [0, 1]


def test_no_statement_is_pipelined_where_a_freeze_would_escape_the_timeout(
    postgres_url, monkeypatch
):
    monkeypatch.delattr(psycopg.Cursor, "executemany")
    labels = {"a": "1", "b": "2"}

    with Client(database_url=postgres_url) as client:
        assert client.run(crew_of(functions.echo), labels=labels).labels == labels


def test_an_unreachable_database_is_named_without_its_password():
    client = Client(database_url=f"postgresql://me:hunter2@127.0.0.1:{free_port()}/db")

    with pytest.raises(StorageError, match=r"me:\*\*\*@127.0.0.1") as raised:
        client.list()

    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"BROKER_URL": "redis://127.0.0.1"}, "Set ORCHESTRATOR_DATABASE_URL"),
        ({"BROKER_URL": "amqp://me:hunter2@h", "DATABASE_URL": "sqlite:///x"}, "not Redis"),
        ({"BROKER_URL": "redis://h:abc/0", "DATABASE_URL": "sqlite:///x"}, "broken"),
        ({"DATABASE_URL": "mysql://me:hunter2@h/db"}, "postgresql://"),
        ({"DATABASE_URL": "postgresql://me:hunter2@x@h/db"}, "%40"),
        ({"DATABASE_URL": "host=h password=hunter2"}, "postgresql://"),
        ({"DATABASE_URL": "sqlite://"}, "sqlite:///runs.db"),
        ({"LEASE_SECONDS": "soon"}, "ORCHESTRATOR_LEASE_SECONDS"),
        ({"LEASE_SECONDS": "0"}, "between 0.5"),
    ],
)
def test_a_bad_setting_is_refused(monkeypatch, settings, words):
    for name, value in settings.items():
        monkeypatch.setenv(f"ORCHESTRATOR_{name}", value)

    with pytest.raises(UsageError) as raised:
        Client()

    assert words in str(raised.value)
    assert "hunter2" not in str(raised.value)


def test_connections_are_freed_by_the_last_client_that_shares_them(database_url):
    first, second = Client(), Client()
    first.list()
    second.list()
    engine = first._backend.database._engine

    first.close()
    assert engine.pool.checkedin() > 0
    second.close()
    assert engine.pool.checkedin() == 0
