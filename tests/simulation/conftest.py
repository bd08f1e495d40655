import pytest

from tests.simulation.world import open_database


@pytest.fixture
def database(tmp_path):
    database = open_database(tmp_path / "runs.db")
    yield database
    database.close()
