"""A worker of a new release that waits for those of the old one to stop, and then migrates."""

from collections.abc import Sequence
from contextlib import ExitStack, closing

from orchestrator.client.backend import open_database
from orchestrator.core.settings import Settings, variable
from orchestrator.store import schema
from orchestrator_workers.monitor import listen
from orchestrator_workers.served_code import Code, load_code


def stand_by(code: Sequence[Code], monitor: str | None) -> None:
    """Return once the tables are this release's.

    Until then its probes pass, since a rolling update stops an old worker only when a new one is
    ready. So it first makes sure that it has its code and its database.
    """
    with closing(open_database(Settings.load())) as database, ExitStack() as waiting:
        version = database.read(schema.version_in)
        if version is None or version >= schema.HEAD:
            return
        load_code(code)
        if address := monitor or variable("MONITOR"):
            server = waiting.enter_context(listen(address, _answer))
            waiting.callback(server.shutdown)
        schema.migrate(database, wait=True)


def _answer(path: str) -> tuple[int, bytes]:
    bodies = {"/healthz": b"ok\n", "/readyz": b"standing by\n", "/metrics": b""}
    return (200, bodies[path]) if path in bodies else (404, b"not found\n")
