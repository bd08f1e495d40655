"""Whether a turn or a task costs more as its run grows, and what a run leaves stored."""

import statistics
from collections.abc import Sequence
from functools import partial
from itertools import pairwise

from benchmarks.harness import roster
from benchmarks.harness.player import Player, Setup, TurnStart
from benchmarks.harness.stage import query
from benchmarks.harness.workload import Sample, Target, Workload, entry, fresh_entry

_OURS = (roster.EMBEDDED, roster.CELERY)
_ONE_RUN = Setup(logs_turns=True, warm_up_runs=4)
_EARLY_TURN, _HALF_WINDOW = 100, 50
_STORED, _CREW_GROWTH = "MB stored", "cost a task, 1,000 ÷ 100"
_RUN_GROWTH, _RESULT_GROWTH = "CPU each, ten times ÷ once", "the same for result()"
_LATE_TURNS = "CPU a turn, late ÷ early"
_SMALL_SIZES = {
    "a nested chat's turns": 100,
    "a chat's nested chats": 20,
    "a crew's parallel tasks": 100,
}
_CHATS, _HISTORIES = 32, {"all messages shown": None, "max_history=10": 10}


def turn_ms_around(turn: int, starts: Sequence[TurnStart]) -> float:
    moments = [start.at for start in starts if abs(start.turn - turn) <= _HALF_WINDOW]
    return statistics.median(later - earlier for earlier, later in pairwise(moments)) * 1000


def _growth_to(turn: int) -> str:
    return f"turn {turn:,} ÷ turn {_EARLY_TURN}"


def _slowdown(turn: int, starts: Sequence[TurnStart]) -> Sample:
    early, late = turn_ms_around(_EARLY_TURN, starts), turn_ms_around(turn, starts)
    return {
        _growth_to(turn): late / early,
        f"ms at turn {_EARLY_TURN}": early,
        f"ms at turn {turn:,}": late,
    }


def long_run(turn: int, player: Player) -> Sample:
    player.play(1, turn + _HALF_WINDOW + 1)
    return _slowdown(turn, player.turn_starts())


def stored(player: Player) -> Sample:
    """It also gives the slowdown of peers that would take too long to reach turn 5,000."""
    url, length = player.database_url, 1000
    for (table,) in query(url, "SELECT CAST(relid AS regclass) FROM pg_stat_user_tables"):
        query(
            url, f"ALTER TABLE {table} SET (autovacuum_enabled=off, toast.autovacuum_enabled=off)"
        )
    size = "SELECT sum(pg_total_relation_size(relid)) FROM pg_stat_user_tables"
    [(before,)] = query(url, size)
    player.play(1, length)
    [(after,)] = query(url, size)
    slowdown = _slowdown(length - _HALF_WINDOW, player.turn_starts())
    return {_STORED: float(after - before) / 1e6, **slowdown}


def crews(player: Player) -> Sample:
    small, large = (player.ask("play_crew", 1, size, 0) / size * 1000 for size in (100, 1000))
    return {_CREW_GROWTH: large / small, "ms a task of 100": small, "ms a task of 1,000": large}


def ten_times(shape: str, size: int, player: Player) -> Sample:
    (run, result), (large_run, large_result) = (
        player.ask("cost_of_each", shape, each) for each in (size, 10 * size)
    )
    return {
        _RUN_GROWTH: large_run / run,
        _RESULT_GROWTH: large_result / result,
        "CPU ms each, once": run,
        "CPU ms each, ten times": large_run,
    }


def past_the_log_cache(max_history: int | None, length: int, player: Player) -> Sample:
    """Whole logs outgrow the cache at about turn 105. A stretch is a sixth of all the turns."""
    moments = player.ask("side_by_side", _CHATS, length, max_history)
    stretch = len(moments) // 6
    early, late = (
        (moments[start + stretch] - moments[start]) / stretch * 1000
        for start in (stretch // 2, len(moments) - stretch - stretch // 2)
    )
    return {_LATE_TURNS: late / early, "CPU ms early": early, "CPU ms late": late}


LONG_RUN = Workload(
    "long-run",
    "Turn 5,000 against turn 100",
    [
        entry(roster.EMBEDDED, partial(long_run, 5000), 3, setup=_ONE_RUN),
        entry(roster.CELERY, partial(long_run, 5000), 2, setup=_ONE_RUN),
        entry(roster.DBOS, partial(long_run, 5000), 1, setup=_ONE_RUN),
    ],
    [Target(each.name, _growth_to(5000), "at most", 1.2) for each in _OURS],
)
STORAGE = Workload(
    "storage",
    "Stored for 1,000 turns",
    [
        fresh_entry(each, stored, 1, setup=_ONE_RUN)
        for each in (*_OURS, roster.DBOS, roster.LANGGRAPH_DELTA, roster.LANGGRAPH)
    ],
    [Target(each.name, _STORED, "at most", 2.5) for each in _OURS],
    ratios_to=[roster.EMBEDDED.name],
)
CREW = Workload(
    "crew",
    "A crew of 1,000 tasks against one of 100",
    [
        entry(each, crews, most_rounds, prepare=lambda player: player.ask("play_crew", 1, 10, 0))
        for each, most_rounds in ((roster.EMBEDDED, 3), (roster.CELERY, 2))
    ],
    [Target(each.name, _CREW_GROWTH, "at most", 2) for each in _OURS],
)
SIZES = Workload(
    "sizes",
    "Nested and parallel work at ten times the size",
    [
        entry(
            roster.OUR_GROWTH,
            partial(ten_times, shape, size),
            2,
            label=shape,
            prepare=partial(ten_times, shape, 2),
        )
        for shape, size in _SMALL_SIZES.items()
    ],
    [
        Target(shape, metric, "at most", 1.3)
        for shape in _SMALL_SIZES
        for metric in (_RUN_GROWTH, _RESULT_GROWTH)
    ],
)
LOG_CACHE = Workload(
    "log-cache",
    "32 chats of 10 KB messages, before and after they outgrow the log cache",
    [
        entry(roster.OUR_GROWTH, partial(past_the_log_cache, most, 160), 1, label=label)
        for label, most in _HISTORIES.items()
    ],
    [Target(label, _LATE_TURNS, "at most", 1.3) for label in _HISTORIES],
)
