import pytest

from tests.simulation.world import SharedDatabase


@pytest.fixture
def database(tmp_path):
    database = SharedDatabase(tmp_path / "runs.db")
    yield database
    database.close()
