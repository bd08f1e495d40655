"""Turns that take no time, so that all the time is the engine's."""

from collections.abc import Callable

from benchmarks.harness import roster
from benchmarks.harness.player import Player
from benchmarks.harness.workload import Entry, Sample, Target, Workload, entry

TURN_MS, TURNS_A_SECOND = "ms a turn", "turns/s"
_EMBEDDED, _CELERY = roster.EMBEDDED.name, roster.CELERY.name
_DBOS = (roster.DBOS.name, roster.DBOS_ASYNC.name)
_QUEUE_EACH_TURN = (roster.DBOS_QUEUED_TURNS.name, roster.TEMPORAL.name)


def one_run(player: Player) -> Sample:
    return {TURN_MS: player.play(1, 200) / 200 * 1000}


def many_runs(player: Player) -> Sample:
    runs, length = 100, 20
    turns, before = runs * length, player.stage.server_totals()
    seconds = player.play(runs, length)
    after = player.stage.server_totals()
    return {
        TURNS_A_SECOND: turns / seconds,
        "PostgreSQL CPU ms a turn": (after.cpu_seconds - before.cpu_seconds) * 1000 / turns,
        "WAL bytes a turn": (after.wal_bytes - before.wal_bytes) / turns,
        "write commits a turn": (after.commits - before.commits) / turns,
    }


def many_runs_without_postgres(player: Player) -> Sample:
    return {TURNS_A_SECOND: many_runs(player)[TURNS_A_SECOND]}


def _entries(measure: Callable[[Player], Sample], slow_rounds: int) -> list[Entry]:
    """Each of ours is next to those that it is held against."""
    return [
        entry(roster.DBOS, measure),
        entry(roster.EMBEDDED, measure),
        entry(roster.DBOS_ASYNC, measure),
        entry(roster.CELERY, measure),
        entry(roster.BARE_CELERY, measure),
        entry(roster.DBOS_QUEUE, measure, slow_rounds),
        entry(roster.DBOS_QUEUED_TURNS, measure, slow_rounds),
        entry(roster.LANGGRAPH, measure, slow_rounds),
        entry(roster.LANGGRAPH_DELTA, measure, slow_rounds),
    ]


LATENCY = Workload(
    "latency",
    "One run of 200 instant turns",
    [*_entries(one_run, slow_rounds=3), entry(roster.TEMPORAL, one_run, 1)],
    [
        Target(_EMBEDDED, TURN_MS, "at most", 1, _DBOS),
        *(Target(_CELERY, TURN_MS, "under", 1, [peer]) for peer in _QUEUE_EACH_TURN),
        Target(_CELERY, TURN_MS, "at most", 2, [roster.BARE_CELERY.name]),
    ],
    ratios_to=(_EMBEDDED, _CELERY),
)
THROUGHPUT = Workload(
    "throughput",
    "100 runs of 20 instant turns at once",
    [*_entries(many_runs, slow_rounds=2), entry(roster.TEMPORAL, many_runs_without_postgres, 1)],
    [
        Target(_EMBEDDED, TURNS_A_SECOND, "at least", 0.6, _DBOS),
        *(Target(_CELERY, TURNS_A_SECOND, "over", 1, [peer]) for peer in _QUEUE_EACH_TURN),
        Target(_CELERY, TURNS_A_SECOND, "at least", 0.5, [roster.BARE_CELERY.name]),
    ],
    ratios_to=(_EMBEDDED, _CELERY),
)
