import contextlib
import gc
import os
import signal
import sys

import pytest
from hypothesis import settings

from orchestrator import Client
from orchestrator.store import schema
from orchestrator.store.database import Database
from orchestrator.testing import IsolatedClient
from tests.support.functions import Trace
from tests.support.processes import ROOT, Shell
from tests.support.provider import Provider
from tests.support.servers import Postgres, Redis

settings.register_profile("steady", deadline=None, derandomize=True, database=None)
settings.load_profile("steady")

pytest_plugins = ["tests.support.deployments", "tests.support.quick", "tests.support.shortcuts"]

_NETWORK = {
    name: value
    for name, value in os.environ.items()
    if name.lower().endswith("_proxy") or name.startswith("SSL_CERT_")
}
_SETTINGS = ("ORCHESTRATOR_", "OPENAI_", "ANTHROPIC_", "CELERY_", "OTEL_")


def pytest_configure(config):
    config.addinivalue_line("markers", "no_shortcuts: see tests/support/shortcuts.py")
    config.addinivalue_line("markers", "isolated_client: `client` is an IsolatedClient")
    # A shell's background job ignores SIGINT, and so would every process that a test interrupts.
    if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection():
    gc.disable()  # thousands of modules are imported now, and they leave little garbage


def pytest_collection_finish():
    # At the default pace, collecting garbage among all these modules takes a seventh of the time.
    gc.freeze()
    gc.set_threshold(50_000)
    gc.enable()


def pytest_addoption(parser):
    parser.addoption("--seeds", default=None, help="simulation seeds: N, or FIRST:LAST")
    parser.addoption("--chaos", type=int, default=0, help="also run tests/chaos, with N faults")
    parser.addoption("--leases-alone", action="store_true", help="chaos without quick takeover")


def pytest_ignore_collect(collection_path, config):
    return (collection_path.name == "chaos" and not config.getoption("--chaos")) or None


@pytest.fixture(autouse=True)
def isolated(monkeypatch, tmp_path):
    """No test sees the developer's settings, and none can reach a real provider."""
    for name in list(os.environ):
        if name.startswith(_SETTINGS) or name in _NETWORK:
            monkeypatch.delenv(name)
    # Trust no authority. Each client of a provider's SDK would read all their certificates.
    monkeypatch.setenv("SSL_CERT_DIR", str(tmp_path))
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.chdir(tmp_path)
    imported = set(sys.modules)
    yield
    for name in sys.modules.copy().keys() - imported:
        if (module := sys.modules.get(name)) and str(vars(module).get("__file__")).startswith(
            str(tmp_path)
        ):
            del sys.modules[name]


@pytest.fixture
def package_index(monkeypatch):
    """What pip may need to install dependencies: the only use that tests have for a network."""
    monkeypatch.delenv("SSL_CERT_DIR")
    return _NETWORK


@pytest.fixture(scope="session")
def postgres():
    server = Postgres()
    yield server
    server.remove()


@pytest.fixture
def redis():
    server = Redis()
    yield server
    server.stop()


@pytest.fixture
def postgres_url(postgres, monkeypatch):
    name = postgres.create_database()
    monkeypatch.setenv("ORCHESTRATOR_DATABASE_URL", postgres.url(name))
    yield postgres.url(name)
    postgres.execute(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture(params=["sqlite", "postgres"])
def database_url(request, tmp_path, monkeypatch):
    if request.param == "postgres":
        return request.getfixturevalue("postgres_url")
    monkeypatch.setenv("ORCHESTRATOR_DATABASE_URL", f"sqlite:///{tmp_path}/runs.db")
    return os.environ["ORCHESTRATOR_DATABASE_URL"]


@pytest.fixture
def database(database_url):
    """The test's own way in, which minds no schema."""
    database = Database(database_url)
    yield database
    database.close()


@pytest.fixture
def client(request):
    """Embedded, on SQLite. An `IsolatedClient` for a test that is marked `isolated_client`."""
    kind = IsolatedClient if request.node.get_closest_marker("isolated_client") else Client
    with kind() as client:
        yield client


@pytest.fixture
def cluster(postgres_url, redis, monkeypatch):
    """A client of PostgreSQL and Redis. The test starts the workers."""
    monkeypatch.setenv("ORCHESTRATOR_BROKER_URL", redis.url)
    monkeypatch.setenv("ORCHESTRATOR_LEASE_SECONDS", "3")
    with contextlib.closing(Database(postgres_url)) as database:
        schema.prepare(database)  # here it takes a shortcut that a worker doesn't have
    with Client() as client:
        yield client


@pytest.fixture
def shell(tmp_path):
    shell = Shell(tmp_path / "logs")
    yield shell
    shell.close()


@pytest.fixture
def trace(tmp_path):
    (tmp_path / "trace").mkdir()
    return Trace(tmp_path / "trace")


@pytest.fixture
def provider(monkeypatch):
    provider = Provider()
    monkeypatch.setenv("OPENAI_BASE_URL", f"{provider.url}/v1")
    monkeypatch.setenv("ANTHROPIC_BASE_URL", provider.url)
    monkeypatch.setenv("OPENAI_API_KEY", "sk-test-secret-key")
    monkeypatch.setenv("ANTHROPIC_API_KEY", "sk-test-secret-key")
    yield provider
    if streaming := sys.modules.get("orchestrator.models.streaming"):
        streaming.habits_of.cache_clear()  # a later server may get the same port
    provider.close()
