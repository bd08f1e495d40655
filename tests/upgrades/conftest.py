import pytest

from orchestrator.store.database import Database


@pytest.fixture
def database(database_url):
    """The test's own way in, which minds no schema."""
    database = Database(database_url)
    yield database
    database.close()
