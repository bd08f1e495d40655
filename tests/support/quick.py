"""`pytest --quick` leaves out the tests that need a server, a browser or another program."""

from pathlib import Path

_TESTS = Path(__file__).parents[1]
_SLOW_FIXTURES = {"browser", "postgres", "redis", "shell", "terminal"}
_SLOW_FOLDERS = {"console", "deploy", "simulation"}


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="only tests that stay in this process")


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: starts a process, though no fixture of it does")


def pytest_ignore_collect(collection_path, config):
    is_slow = collection_path.parent == _TESTS and collection_path.name in _SLOW_FOLDERS
    return (is_slow and config.getoption("--quick")) or None


def pytest_collection_modifyitems(config, items):
    if config.getoption("--quick"):
        config.hook.pytest_deselected(items=list(filter(_is_slow, items)))
        items[:] = [item for item in items if not _is_slow(item)]


def _is_slow(item):
    # These two fixtures ask for their servers only once they know their parameter.
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    return bool(
        _SLOW_FIXTURES.intersection(item.fixturenames)
        or parameters.get("database_url", "sqlite") != "sqlite"
        or parameters.get("deployment", "sqlite-embedded") != "sqlite-embedded"
        or item.get_closest_marker("slow")
    )
