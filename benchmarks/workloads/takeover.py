"""How soon a turn starts again on another worker, after SIGKILL."""

import random
import time
from dataclasses import replace

from benchmarks.harness import roster
from benchmarks.harness.player import Player, Setup
from benchmarks.harness.processes import Failed
from benchmarks.harness.workload import Sample, Target, Workload, fresh_entry

_SECONDS = "seconds to take over"
_TWO_WORKERS = Setup(workers=2, logs_turns=True, warm_up_runs=4)
_APART, _NEAR = f"{roster.CELERY.name}, as on two machines", f"{roster.CELERY.name}, one machine"


def kill_in_a_turn(player: Player) -> Sample:
    time.sleep(0.5 + random.random() / 2)  # past one look at the signs, and out of step with them
    player.begin("play", 1, 2, 0.5)
    [_, doomed] = player.driver.wait_for(
        lambda: starts if len(starts := player.turn_starts()) > 1 else None, "reach its last turn"
    )
    time.sleep(0.1)  # for Temporal's first heartbeat to arrive
    [victim] = [worker.process for worker in player.workers if worker.process.pid == doomed.pid]
    victim.kill()
    killed_at = time.monotonic()
    player.finish()
    starts = player.turn_starts()
    if [start.turn for start in starts] != [0, 1, 1]:
        raise Failed(f"only the turn that was cut off should run again, but these ran: {starts}")
    return {_SECONDS: starts[-1].at - killed_at}


TAKEOVER = Workload(
    "takeover",
    "Takeover after SIGKILL",
    [
        fresh_entry(contestant, kill_in_a_turn, most_rounds, setup=setup, label=label)
        for contestant, most_rounds, setup, label in (
            (roster.CELERY, 3, replace(_TWO_WORKERS, are_apart=True), _APART),
            (roster.CELERY, 2, _TWO_WORKERS, _NEAR),
            (roster.TEMPORAL_HEARTBEATS, 1, _TWO_WORKERS, "temporal, 3 s heartbeat timeout"),
        )
    ],
    [Target(label, _SECONDS, "at most", 2) for label in (_APART, _NEAR)],
    ratios_to=[_APART],
)
