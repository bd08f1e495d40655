"""A user's own app around the console, served from a thread of the test's process."""

import contextlib
import socket
import threading

import uvicorn

from tests.support.waiting import until


@contextlib.contextmanager
def served(app):
    """Yield the address of the app."""
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, access_log=False, ws="none"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
        thread.start()
        try:
            until(lambda: server.started, "the server")
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = server.force_exit = True
            thread.join()
