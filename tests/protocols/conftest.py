import contextlib
from types import SimpleNamespace

import pytest
from fastapi import FastAPI

from orchestrator import Client
from orchestrator.console import create_app
from tests.console.hosting import served
from tests.console.site import READ_TOKEN, TOKEN, environment
from tests.support.processes import Shell
from tests.support.provider import Provider
from tests.support.servers import Redis


@pytest.fixture(scope="package")
def server(postgres, tmp_path_factory):
    """Mounted in a user's app, on PostgreSQL and Redis, with a worker. All tests share it."""
    with contextlib.ExitStack() as started:
        redis, provider, shell = Redis(), Provider(), Shell(tmp_path_factory.mktemp("protocols"))
        for stop in (redis.stop, provider.close, shell.close):
            started.callback(stop)
        urls = {"database_url": postgres.url(postgres.create_database()), "broker_url": redis.url}
        models = {"OPENAI_BASE_URL": f"{provider.url}/v1", "OPENAI_API_KEY": "sk-test"}
        shell.workers(1, "tests.protocols.teams", env=environment(**urls) | models)
        client, app = started.enter_context(Client(**urls)), FastAPI()
        app.mount("/agents", create_app(client, token=TOKEN, read_token=READ_TOKEN))
        url = started.enter_context(served(app)) + "/agents"
        yield SimpleNamespace(url=url, client=client, provider=provider)


@pytest.fixture
def model(server):
    """The worker's provider, which must have been asked for just the replies of the test."""
    provider = server.provider
    provider.requests.clear()
    yield provider
    left, provider._replies = provider._replies, []
    problems, provider.problems = provider.problems, []
    assert (left, problems) == ([], [])
