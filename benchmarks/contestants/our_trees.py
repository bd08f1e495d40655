"""orchestrator's batches: runs with many children."""

import os
import time

from benchmarks.contestants import our_teams, protocol
from benchmarks.contestants.ours import Ours
from orchestrator import Client, Run


def _submit(client: Client, width: int, concurrency: int, wait: float | None) -> Run:
    each = [{"number": number, "wait": wait} for number in range(width)]
    return client.submit(our_teams.child, each=each, concurrency=concurrency)


def batch_seconds(client: Client, width: int, concurrency: int, wait: float) -> float:
    """From submit to result."""
    started = time.perf_counter()
    result = _submit(client, width, concurrency, wait).wait()
    if result.output != list(range(width)):
        raise ValueError(f"the batch is {result.status}, with {result.children}: {result.error}")
    return time.perf_counter() - started


def cancel_seconds(client: Client, width: int) -> float:
    """Start children that all wait for a signal, and time the call that cancels them."""
    run = _submit(client, width, 100, None)
    if (waiting := run.wait().children) != {"waiting": width}:
        raise ValueError(f"expected {width} waiting children, and found {waiting}")
    started = time.perf_counter()
    run.cancel()
    return time.perf_counter() - started


def main() -> None:
    ours = Ours(os.environ[protocol.DATABASE_VARIABLE], os.environ.get(protocol.BROKER_VARIABLE))
    protocol.serve(
        ours.chats,
        batch_seconds=lambda *arguments: batch_seconds(ours.client, *arguments),
        cancel_seconds=lambda width: cancel_seconds(ours.client, width),
    )


if __name__ == "__main__":
    main()
