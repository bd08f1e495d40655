"""orchestrator's tenants: picking the next work from a backlog, and overtaking another's."""

import os
import time

from benchmarks.contestants import our_teams, protocol
from benchmarks.contestants.our_operations import KeepingDispatcher
from benchmarks.contestants.ours import Ours
from orchestrator import Client, Run
from orchestrator.client.backend import open_database
from orchestrator.core.settings import Settings
from orchestrator.engine.run.engine import Engine
from orchestrator.engine.transport.broker import QUEUE
from orchestrator.engine.worker.refill import Refill


def submit(client: Client, tenant: str, wait: float) -> Run:
    return client.submit(our_teams.child, inputs={"number": 0, "wait": wait}, tenant=tenant)


def seconds_to_start(client: Client, wait: float) -> float:
    """From a new tenant's submit until its step is claimed."""
    run = submit(client, f"new-{time.monotonic()}", wait)
    submitted = run.wait().created_at
    [step] = run.steps()
    if step.status != "done" or step.claimed_at is None:
        raise ValueError(f"the step is {step.status}")
    return (step.claimed_at - submitted).total_seconds()


def main() -> None:
    settings = Settings.load()
    ours = Ours(settings.database_url, os.environ.get(protocol.BROKER_VARIABLE))
    dispatcher = KeepingDispatcher(os.environ["ORCHESTRATOR_BROKER_URL"])
    assert dispatcher.depths is not None
    refill = Refill(Engine(open_database(settings), dispatcher), dispatcher.depths, slots=32)

    def pick() -> tuple[float, list[str]]:
        """The milliseconds of one refill of an empty queue, and the runs that it took."""
        dispatcher.kept.clear()
        with dispatcher.redis() as redis:
            redis.delete(*redis.keys(f"{QUEUE}*") or [QUEUE])
        started = time.perf_counter()
        refill.now()
        return (time.perf_counter() - started) * 1000, [each.run_id for each in dispatcher.kept]

    protocol.serve(
        ours.chats,
        pick=pick,
        submit=lambda runs, wait: max(submit(ours.client, "crowd", wait).id for _ in range(runs)),
        seconds_to_start=lambda wait: seconds_to_start(ours.client, wait),
    )


if __name__ == "__main__":
    main()
