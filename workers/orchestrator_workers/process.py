"""The process of `orchestrator worker`, with a broker or without one."""

import gc
import os
import signal
import threading
import warnings
from collections.abc import Sequence

from orchestrator.core.queues import DEFAULT_QUEUE
from orchestrator.core.settings import Settings, variable
from orchestrator.engine.run.placement import queues_in
from orchestrator.engine.step.services import Services
from orchestrator.engine.transport.pool import ThreadDispatcher
from orchestrator_workers.node import Node
from orchestrator_workers.served_code import Code, load_code

_POLL_SECONDS = 0.2


def serve(
    code: Sequence[Code],
    *,
    concurrency: int,
    queues: Sequence[str] | str = DEFAULT_QUEUE,
    monitor: str | None = None,
) -> None:
    """Serve runs until SIGTERM or SIGINT. Call it from the main thread."""
    settings, queues = Settings.load(), queues_in(queues)
    if settings.broker_url is None:
        exit_code = _serve_database(settings, code, concurrency, queues, monitor)
    else:
        exit_code = _serve_broker(settings.broker_url, code, concurrency, queues, monitor)
    if exit_code:
        raise SystemExit(exit_code)


def _collect_garbage_often() -> None:
    """An ended step is freed only by the collector, which need not look at the modules again."""
    gc.freeze()
    gc.set_threshold(5000, 3, 3)


def _serve_database(
    settings: Settings, code: Sequence[Code], slots: int, queues: Sequence[str], monitor: str | None
) -> int:
    pool, told_to_stop = ThreadDispatcher(slots, queues), threading.Event()
    node = Node(
        settings, load_code(code), queues, slots, lambda: pool, Services(outage=settings.outage)
    )
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: told_to_stop.set())
    pool.open(node.act_on)
    node.start(sweep_every=_POLL_SECONDS, monitor=monitor or variable("MONITOR"))
    _collect_garbage_often()
    node.say_ready()
    told_to_stop.wait()
    pool.close()
    node.stop()
    return node.exit_code


def _serve_broker(
    url: str, code: Sequence[Code], slots: int, queues: Sequence[str], monitor: str | None
) -> int:
    from celery import signals
    from celery.exceptions import SecurityWarning

    from orchestrator.engine.transport.broker import celery_app, celery_queue
    from orchestrator_workers.installation import Installation

    app = celery_app(url)
    installation = Installation(app, code, queues, monitor=monitor)
    signals.setup_logging.connect(lambda **_: None, weak=False)  # logging stays the caller's
    signals.worker_ready.connect(lambda **_: _collect_garbage_often(), weak=False)
    # Celery's warning to root says to pass --uid, which our command doesn't have.
    warnings.filterwarnings("ignore", "You're running the worker with superuser", SecurityWarning)
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        message = "this worker, and so every tool, runs as root. Start it as another user."
        warnings.warn(SecurityWarning(message), stacklevel=1)
    consumer = app.Worker(
        queues=[celery_queue(queue) for queue in queues],
        concurrency=slots,
        quiet=True,
        redirect_stdouts=False,
        without_gossip=True,
        without_mingle=True,
        without_heartbeat=True,
    )
    # Celery gives this advice on every lost connection, about a setting that we have chosen.
    warnings.filterwarnings("ignore", r"\s*In Celery 5.1 we introduced an optional breaking change")
    try:
        consumer.start()
    finally:
        if installation.node is not None:
            installation.node.stop()
    return int(consumer.exitcode or 0)
