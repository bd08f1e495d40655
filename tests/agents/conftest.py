import pytest

from tests.agents import bare_mcp_server


@pytest.fixture
def http():
    server = bare_mcp_server.OverHttp()
    yield server
    server.close()
