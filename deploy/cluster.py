"""`make cluster`: PostgreSQL, Redis and two workers on loopback, until Ctrl-C."""

import contextlib
import os
import secrets
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence

from deploy.servers import Postgres, Redis, ServerError
from orchestrator import Client

WORKERS = 2
_POLL_SECONDS = 0.05


def main(code: Sequence[str]) -> int:
    # Only noted: an exception could land between starting a process and arranging its end.
    signals: list[int] = []
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda number, _: signals.append(number))

    # Every child is detached from the terminal, so that workers can stop before their servers.
    with contextlib.ExitStack() as started:
        postgres = Postgres("orchestrator", secrets.token_hex(12), detached=True)
        started.callback(postgres.remove)
        redis = Redis(secrets.token_hex(12), detached=True)
        started.callback(redis.stop)
        urls = {"ORCHESTRATOR_DATABASE_URL": postgres.url(), "ORCHESTRATOR_BROKER_URL": redis.url}
        os.environ.update(urls)
        os.environ.pop("ORCHESTRATOR_MONITOR", None)  # two workers can't share its port

        # The workers keep lock files in their temporary folder.
        own = os.environ | {"TMPDIR": started.enter_context(tempfile.TemporaryDirectory())}
        workers: list[subprocess.Popen[bytes]] = []
        started.callback(_stop, workers, signals)
        for _ in range(WORKERS):
            command = [sys.executable, "-m", "orchestrator", "worker", *code]
            workers.append(
                subprocess.Popen(command, stdout=sys.stderr, env=own, start_new_session=True)
            )

        client, is_announced = started.enter_context(Client()), False
        while not signals:
            if all(worker.poll() is not None for worker in workers):
                raise ServerError("no worker is left. Their errors are above.")
            if not is_announced and len(client.workers()) == WORKERS:
                is_announced = True
                print("\n".join(f"export {name}={url}" for name, url in urls.items()), flush=True)
                print("The cluster is up. Ctrl-C stops it, and deletes its runs.", file=sys.stderr)
            time.sleep(_POLL_SECONDS)
    return 0


def _stop(workers: Sequence[subprocess.Popen[bytes]], signals: Sequence[int]) -> None:
    """They get their grace period, unless another Ctrl-C comes."""
    interrupts = signals.count(signal.SIGINT)
    for worker in workers:
        worker.terminate()
    while signals.count(signal.SIGINT) == interrupts and any(w.poll() is None for w in workers):
        time.sleep(_POLL_SECONDS)
    for worker in workers:
        worker.kill()
        worker.wait()


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except ServerError as error:
        sys.exit(f"error: {error}")
