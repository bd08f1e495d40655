"""A worker's port: Prometheus metrics, and probes for liveness and readiness."""

import multiprocessing
import re
import threading
import time
from collections.abc import Callable, Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import TYPE_CHECKING, Any

from orchestrator.core.errors import StorageError, UsageError
from orchestrator.core.events import StepLost, StepRetrying
from orchestrator.engine.run.locked_run import LockedRun
from orchestrator.engine.worker.worker import Worker
from orchestrator.queries import overview
from orchestrator.store import gates, stalls

if TYPE_CHECKING:
    from prometheus_client import Metric

_COUNTERS = {
    "takeovers": "Steps that this worker took back from a lost one.",
    "retries": "Attempts that failed here, and are to be made again.",
    "model_calls": "Model calls made here.",
    "input_tokens": "Tokens sent from here.",
    "output_tokens": "Tokens received here.",
    "cost_usd": "What they cost, where the price is known.",
}
_GAUGES = {
    "ready": ("ready_steps", "Steps and runs that wait for a worker, in the whole database."),
    "oldest_ready_seconds": ("oldest_ready_step_seconds", "How long the oldest has waited."),
    "running": ("running_steps", "Steps at work, on any worker."),
}
# These have no label for the tenant, since there may be any number of tenants.
_HELD_RUNS = {
    "runs_waiting_for_a_place": "Runs that their tenant's max_running keeps out.",
    "capped_runs": "Runs that their tenant's budget has paused.",
}
_STALLED_SECONDS = 60  # longer than any one try at a database that is down


class Counters:
    """The counts are in shared memory, so that a prefork pool's children add to their parent's."""

    def __init__(self) -> None:
        self.values = multiprocessing.RawArray("d", len(_COUNTERS))

    def count(self, run: LockedRun) -> None:
        types = [event.type for event in run.appended]
        amounts = {
            "takeovers": types.count(StepLost.type),
            "retries": types.count(StepRetrying.type),
        }
        for index, name in enumerate(_COUNTERS):
            if amount := amounts.get(name) or sum(getattr(used, name, 0) or 0 for used in run.used):
                self.values[index] += amount


def serve_monitor(
    address: str, worker: Worker, counters: Counters, is_ready: Callable[[], bool]
) -> None:
    """Serve metrics and probes on a thread. `address` is a port, on loopback, or `host:port`."""
    from prometheus_client import generate_latest

    heartbeat, collector = worker.heartbeat, _Collector(worker, counters)

    def answer(path: str) -> tuple[int, bytes]:
        now = time.monotonic()
        probes = {
            "/healthz": now - heartbeat.tried_at < _STALLED_SECONDS,
            "/readyz": is_ready()
            and not worker.draining
            and now - heartbeat.landed_at < worker.lease,
        }
        if path in probes:
            return (200, b"ok\n") if probes[path] else (503, b"no\n")
        return (200, generate_latest(collector)) if path == "/metrics" else (404, b"not found\n")

    listen(address, answer)


def listen(address: str, answer: Callable[[str], tuple[int, bytes]]) -> ThreadingHTTPServer:
    """Serve on a thread. `answer` gives the status and the body for a path."""
    from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            status, body = answer(self.path.partition("?")[0])
            self.send_response(status)
            self.send_header("Content-Type", CONTENT_TYPE_PLAIN_0_0_4)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, format: str, *args: Any) -> None:
            pass

    if not (parts := re.fullmatch(r"(?:([\w.-]+):)?(\d{1,5})", address)) or int(parts[2]) > 65535:
        raise UsageError(f"{address!r} is no address to monitor on. Give PORT or HOST:PORT.")
    try:
        server = ThreadingHTTPServer((parts[1] or "127.0.0.1", int(parts[2])), Handler)
    except OSError as error:
        raise UsageError(
            f"can't listen on {address} ({error.strerror}). Give another port."
        ) from None
    threading.Thread(target=server.serve_forever, name="orchestrator-monitor", daemon=True).start()
    return server


class _Collector:
    def __init__(self, worker: Worker, counters: Counters) -> None:
        self._database, self._counters = worker.engine.database, counters

    def collect(self) -> Iterator["Metric"]:
        from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

        for (name, about), value in zip(_COUNTERS.items(), self._counters.values, strict=True):
            yield CounterMetricFamily(f"orchestrator_{name}", about, value)
        try:
            queues = self._database.read(overview.queues, patience=0)
            held = self._database.read(gates.totals, patience=0)
            stalled = self._database.read(stalls.longest, patience=0)
        except StorageError:
            return  # a gap is truer than a zero
        for field, (name, about) in _GAUGES.items():
            gauge = GaugeMetricFamily(f"orchestrator_{name}", about, labels=["queue"])
            for queue in queues:
                gauge.add_metric([queue.name], getattr(queue, field))
            yield gauge
        for (name, about), count in zip(_HELD_RUNS.items(), held, strict=True):
            yield GaugeMetricFamily(f"orchestrator_{name}", about, count)
        about = "The longest that a run which should be going on has made no progress."
        yield GaugeMetricFamily("orchestrator_oldest_stalled_run_seconds", about, round(stalled, 3))
