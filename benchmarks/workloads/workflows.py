"""What a workflow's calls cost as its journal grows, what its sleep costs, and parallel tools."""

import statistics
import time
from functools import partial
from pathlib import Path

from benchmarks.harness import roster
from benchmarks.harness.player import Player, Setup
from benchmarks.harness.stage import query
from benchmarks.harness.workload import Sample, Target, Workload, entry, fresh_entry

_SHORT, _LONG = 200, 10_000
_SHORT_RUNS = 5
_STYLES, _PHASES = ("sync", "async"), ("live", "replay")
_THREADS, _STATEMENTS = "threads added", "statements added to a sweep"
_FEW_SLOTS = Setup(slots=4)  # so that warming up starts the thread of each
_SECONDS_FOR_IDLE_THREADS_TO_END = 2
_LONGEST_STANDSTILL_SECONDS = 60


def _growth(phase: str) -> str:
    return f"{phase}, {_LONG:,} ÷ {_SHORT}"


def call_costs(style: str, player: Player, long: int = _LONG) -> Sample:
    """What a run with no calls costs is taken off, or it would flatter the long journal."""

    def runs_of(calls: int, runs: int) -> list[list[float]]:
        return [player.ask("journal_cpu_ms", style, calls) for _ in range(runs)]

    empty, short = runs_of(0, _SHORT_RUNS), runs_of(_SHORT, _SHORT_RUNS)
    whole = runs_of(long, 1)
    short += runs_of(_SHORT, _SHORT_RUNS)  # on both sides, since the machine's speed drifts
    sample = {}
    for index, phase in enumerate(_PHASES):
        fixed = statistics.median(run[index] for run in empty)
        few, many = (
            (statistics.mean(run[index] for run in runs) - fixed) / calls
            for runs, calls in ((short, _SHORT), (whole, long))
        )
        sample[_growth(phase)] = many / few
        sample[f"{phase}, CPU ms a call of {_SHORT}"] = few
        sample[f"{phase}, CPU ms a call of {_LONG:,}"] = many
    return sample


def _until_asleep(player: Player, runs: int) -> None:
    counting = "SELECT count(*) FROM orchestrator_steps WHERE status = 'sleeping'"
    most, since = 0, time.monotonic()
    while (asleep := query(player.database_url, counting)[0][0]) < runs:
        if asleep > most:
            most, since = asleep, time.monotonic()
        if time.monotonic() - since > _LONGEST_STANDSTILL_SECONDS:
            raise ValueError(f"only {asleep} of {runs} workflows have fallen asleep")
        time.sleep(0.5)


def sleepers(runs: int, player: Player) -> Sample:
    def at_rest() -> tuple[int, int]:
        time.sleep(_SECONDS_FOR_IDLE_THREADS_TO_END)
        threads = Path(f"/proc/{player.workers[0].process.pid}/task")
        return len(list(threads.iterdir())), player.ask("statements_of_a_sweep")

    # The first coroutine starts the thread of the event loop, which all share.
    _until_asleep(player, player.ask("submit_sleepers", 1))
    threads, statements = at_rest()
    _until_asleep(player, 1 + player.ask("submit_sleepers", runs))
    threads_after, statements_after = at_rest()
    return {
        _THREADS: threads_after - threads,
        _STATEMENTS: statements_after - statements,
        "threads": threads_after,
        "statements of a sweep": statements_after,
    }


def tool_round(parallel: bool, player: Player, seconds: float = 1) -> Sample:
    return {"s": player.ask("tool_round_seconds", 8, seconds, parallel)}


JOURNAL = Workload(
    "journal",
    "A call in a journal of 10,000 against one in a journal of 200",
    [
        entry(
            roster.OUR_WORKFLOWS,
            partial(call_costs, style),
            3,
            label=style,
            prepare=partial(call_costs, style, long=_SHORT),
        )
        for style in _STYLES
    ],
    [Target(style, _growth(phase), "at most", 1.2) for style in _STYLES for phase in _PHASES],
)
SLEEPERS = Workload(
    "sleepers",
    "10,000 sleeping workflows",
    [fresh_entry(roster.OUR_WORKFLOWS_ON_CELERY, partial(sleepers, 10_000), 1, setup=_FEW_SLOTS)],
    [Target(roster.CELERY.name, metric, "at most", 0) for metric in (_THREADS, _STATEMENTS)],
)
PARALLEL_TOOLS = Workload(
    "parallel-tools",
    "Eight calls of a tool that takes a second",
    [
        entry(
            roster.OUR_WORKFLOWS,
            partial(tool_round, parallel),
            most_rounds,
            label=label,
            prepare=partial(tool_round, parallel, seconds=0),
        )
        for label, parallel, most_rounds in (("parallel", True, None), ("one by one", False, 1))
    ],
    [Target("parallel", "s", "at most", 1.2)],
)
