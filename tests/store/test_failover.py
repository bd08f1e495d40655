"""A PostgreSQL that turns read-only, is restored, or is one of several."""

import contextlib
import threading

import psycopg
import pytest
import sqlalchemy as sa

from orchestrator import Client, StorageError, UsageError
from orchestrator.store import database as databases
from orchestrator.store import schema, tables
from orchestrator.store.connections import parse_url
from orchestrator.store.database import Database
from tests.support import functions
from tests.support.servers import free_port
from tests.support.teams import crew_of

pytestmark = pytest.mark.filterwarnings("ignore::orchestrator.NoWorkers")


@pytest.fixture
def read_only(postgres, postgres_url):
    """Connections that are made inside it stay read-only after it, as those to a standby do."""
    name = postgres_url.rpartition("/")[2]

    @contextlib.contextmanager
    def read_only():
        postgres.execute(f"ALTER DATABASE {name} SET default_transaction_read_only = on")
        postgres.execute(
            f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = '{name}'"
        )
        yield
        postgres.execute(f"ALTER DATABASE {name} RESET default_transaction_read_only")

    return read_only


@pytest.fixture
def step_refused(monkeypatch):
    """An event that is set when a step's write has met a read-only server."""
    refused, is_transient = threading.Event(), databases.is_transient

    def watch(error):
        on_a_step = threading.current_thread().name in ("orchestrator-step", "orchestrator-slot")
        if on_a_step and "read-only" in str(error):
            refused.set()
        return is_transient(error)

    monkeypatch.setattr(databases, "is_transient", watch)
    return refused


def test_a_client_leaves_connections_that_stay_read_only(read_only):
    with Client() as client:
        client.submit(crew_of(functions.echo), run_id="before")
        with read_only():
            assert client.get("before").status == "pending"

        assert client.submit(crew_of(functions.echo), run_id="after").status == "pending"


def test_a_step_holds_its_result_while_the_server_is_read_only(
    read_only, step_refused, trace, background
):
    trace.hold("first")
    with Client() as client:
        result = background(client.run, crew_of(functions.act_twice), inputs=trace.inputs)
        trace.reached("first")
        with read_only():
            trace.release("first")
            assert step_refused.wait(60)

        assert result.result(60).output == "first done, second done"
    assert trace.order == ["first", "between", "second"]


def test_a_table_that_is_gone_counts_as_an_outage_with_its_own_cure(database_url):
    database = Database(database_url)

    with pytest.raises(StorageError, match="restored, run `orchestrator migrate`") as raised:
        database.read(lambda tx: tx.execute(tables.runs.select()), patience=0)

    assert raised.value.code == "DATABASE_UNAVAILABLE"


@pytest.mark.parametrize(
    "spelling",
    [
        "postgresql://test@127.0.0.1:{down},127.0.0.1:{up}/{name}?application_name=shop",
        "postgresql://test@/{name}?host=127.0.0.1:{down}&host=127.0.0.1:{up}&application_name=shop",
    ],
)
def test_of_several_hosts_one_that_can_write_is_used(postgres, postgres_url, read_only, spelling):
    name = postgres_url.rpartition("/")[2]
    url = spelling.format(down=free_port(), up=postgres.port, name=name)
    ask = sa.text("SHOW application_name")

    with read_only(), pytest.raises(StorageError) as raised:
        Database(url).read(lambda tx: None, patience=0)

    assert isinstance(raised.value.__cause__.orig, psycopg.OperationalError)
    assert Database(url).dedicated().read(lambda tx: tx.execute(ask).scalar()) == "shop"


@pytest.mark.parametrize(
    ("hosts", "query"),
    [
        ("a,b", {"host": "a,b"}),
        ("a:1,b", {"host": "a,b", "port": "1,5432"}),
        ("[::1]:1,b:2,c:3", {"host": "::1,b,c", "port": "1,2,3"}),
        ("%2Frun%2Fa,b", {"host": "/run/a,b"}),
    ],
)
def test_a_list_of_hosts_is_read_as_libpq_reads_it(hosts, query):
    text = f"postgres://me:hunter2,x%40@{hosts}/shop"
    url = parse_url(text)

    assert (url.username, url.password, url.database) == ("me", "hunter2,x@", "shop")
    assert url.query == query
    assert "hunter2" not in str(Database(text))


def test_a_broken_list_of_hosts_is_refused_with_an_example():
    with pytest.raises(UsageError, match="one:5432,two:5432"):
        parse_url("postgresql://me@a:1,b:port/shop")


def test_tables_that_a_restore_has_yet_to_fill_are_an_outage(database_url):
    with contextlib.closing(Database(database_url)) as database:
        schema.prepare(database)
        database.write(lambda tx: tx.execute(sa.text("DELETE FROM orchestrator_version")))
        writes = []

        with pytest.raises(StorageError, match="half restored") as refused:
            database.write(writes.append, patience=0)

    assert (refused.value.code, writes) == (StorageError.code, [])
