"""What a child run costs as its batch grows, how well a batch keeps its pace, and its cancel."""

import time
from functools import partial

from benchmarks.harness import roster
from benchmarks.harness.player import Player, Setup
from benchmarks.harness.processes import family_cpu_seconds
from benchmarks.harness.stage import query
from benchmarks.harness.workload import Sample, Target, Workload, entry, fresh_entry

_NARROW, _WIDE, _NARROW_RUNS, _CONCURRENCY = 100, 10_000, 10, 20
_TWO_WORKERS = Setup(workers=2)
_CPU, _BYTES, _MEMORY, _PACE = "CPU", "bytes", "workers' peak MB", "time ÷ ideal"
_RETURNS, _LEFT = "s until cancel returns", "children left"
_LONGEST_STANDSTILL_SECONDS = 60


def _growth(of: str) -> str:
    return f"{of}, {_WIDE:,} ÷ {_NARROW}"


def _totals(player: Player) -> tuple[float, float]:
    """The CPU seconds of the driver, the workers and PostgreSQL; and the bytes that are stored."""
    processes = (child.process.pid for child in (player.driver, *player.workers))
    cpu = sum(map(family_cpu_seconds, processes)) + player.stage.server_totals().cpu_seconds
    size = "SELECT sum(pg_total_relation_size(relid)) FROM pg_stat_user_tables"
    return cpu, float(query(player.database_url, size)[0][0])


def child_costs(player: Player, wide: int = _WIDE, narrow: int = _NARROW) -> Sample:
    def cost_of(width: int, runs: int) -> list[float]:
        before = _totals(player)
        for _ in range(runs):
            player.ask("batch_seconds", width, _CONCURRENCY, 0)
        return [(b - a) / width / runs for a, b in zip(before, _totals(player), strict=True)]

    cost_of(narrow, 2)  # which starts the threads and prepares the statements
    (few_cpu, few_bytes), few_peak = cost_of(narrow, _NARROW_RUNS), max(player.peak_megabytes())
    (many_cpu, many_bytes), many_peak = cost_of(wide, 1), max(player.peak_megabytes())
    few_cpu = (few_cpu + cost_of(narrow, _NARROW_RUNS)[0]) / 2  # the machine's speed drifts
    return {
        _growth(_CPU): many_cpu / few_cpu,
        _growth(_BYTES): many_bytes / few_bytes,
        _growth(_MEMORY): many_peak / few_peak,
        "CPU ms a child": many_cpu * 1000,
        "KB a child": many_bytes / 1000,
        "peak MB": many_peak,
    }


def pace(player: Player, width: int = 200, wait: float = 1) -> Sample:
    seconds = player.ask("batch_seconds", width, _CONCURRENCY, wait)
    return {_PACE: seconds / (width / _CONCURRENCY * wait), "s": seconds}


def cancel(width: int, player: Player) -> Sample:
    returned_in, since = player.ask("cancel_seconds", width), time.monotonic()
    counting = "SELECT count(*) FROM orchestrator_runs WHERE root_id > '' AND status != 'cancelled'"
    fewest, moved_at = width, since
    while (left := query(player.database_url, counting)[0][0]) > 0:
        if left < fewest:
            fewest, moved_at = left, time.monotonic()
        if time.monotonic() - moved_at > _LONGEST_STANDSTILL_SECONDS:
            break
        time.sleep(0.5)
    return {_RETURNS: returned_in, _LEFT: left, "s until all have ended": time.monotonic() - since}


_OURS = roster.OUR_TREES
WIDTH = Workload(
    "batch-width",
    "A child of 10,000 against one of 100, on two workers",
    [fresh_entry(_OURS, child_costs, 1, setup=_TWO_WORKERS)],
    [
        Target(_OURS.name, _growth(metric), "at most", bound)
        for metric, bound in ((_CPU, 1.2), (_BYTES, 1.2), (_MEMORY, 1.1))
    ],
)
PACE = Workload(
    "batch-pace",
    "200 children that each wait a second, 20 at once",
    [entry(_OURS, pace, 3, setup=_TWO_WORKERS, prepare=partial(pace, width=40, wait=0.1))],
    [Target(_OURS.name, _PACE, "at most", 1.3)],
)
CANCEL = Workload(
    "batch-cancel",
    "Cancelling 10,000 children that wait",
    [fresh_entry(_OURS, partial(cancel, _WIDE), 1, setup=_TWO_WORKERS)],
    [Target(_OURS.name, _RETURNS, "at most", 1), Target(_OURS.name, _LEFT, "at most", 0)],
)
