import pytest

from orchestrator.testing import IsolatedClient


@pytest.fixture
def clocked():
    with IsolatedClient() as client:
        yield client
