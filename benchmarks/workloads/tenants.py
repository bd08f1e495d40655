"""What picking the next work costs as tenants and their backlog grow, and how fair it is."""

from functools import partial

import psycopg

from benchmarks.harness import roster
from benchmarks.harness.player import Player, Setup
from benchmarks.harness.workload import Sample, Target, Workload, entry
from benchmarks.workloads.history import copy_run

_FEW, _MANY = "10 tenants, 100 runs", "1,000 tenants, 100,000 runs"
_PICK, _ROUNDS = "ms to pick 32", "rounds until it starts"
_SLOTS, _STEP_SECONDS = 32, 1.0


def fill(tenants: int, runs: int, player: Player) -> None:
    """Make a backlog of copies of a real run. No worker may have begun that."""
    copy_run(player.database_url, player.ask("submit", 1, 0), runs - 1)
    with psycopg.connect(player.database_url, autocommit=True) as connection:
        connection.execute(
            "UPDATE orchestrator_runs AS run SET woken_at = 0, nonce = run.id,"
            " tenant = 'tenant-' || mod(numbered.number, %s)"
            " FROM (SELECT id, row_number() OVER () AS number FROM orchestrator_runs"
            " WHERE status = 'pending') AS numbered WHERE run.id = numbered.id",
            (tenants,),
        )
        connection.execute("VACUUM ANALYZE")


def pick(player: Player) -> Sample:
    """What was picked is put back, so that the backlog keeps its size."""
    milliseconds, run_ids = player.ask("pick")
    if len(run_ids) != _SLOTS:
        raise ValueError(f"expected {_SLOTS} runs to be picked, and got {len(run_ids)}")
    with psycopg.connect(player.database_url, autocommit=True) as connection:
        connection.execute(
            "UPDATE orchestrator_runs SET woken_at = 0 WHERE id = ANY(%s)", [run_ids]
        )
    return {_PICK: milliseconds}


def _fill_and_warm_up(tenants: int, runs: int, player: Player) -> None:
    fill(tenants, runs, player)
    for _ in range(20):  # until the statements are prepared
        pick(player)


def overtake(player: Player) -> Sample:
    seconds = player.ask("seconds_to_start", _STEP_SECONDS)
    return {_ROUNDS: seconds / _STEP_SECONDS}


PICKING = Workload(
    "picking",
    "Picking the next work, with few tenants and with many",
    [
        entry(
            roster.OUR_BACKLOG,
            pick,
            setup=Setup(warm_up_runs=0),
            label=label,
            prepare=partial(_fill_and_warm_up, tenants, runs),
        )
        for label, tenants, runs in ((_FEW, 10, 100), (_MANY, 1000, 100_000))
    ],
    [Target(_MANY, _PICK, "at most", 1.5, [_FEW])],
    samples_a_round=20,
)
FAIR_SHARE = Workload(
    "fair-share",
    "A run behind another tenant's 10,000, each with a step of a second, on 32 slots",
    [
        entry(
            roster.OUR_TENANTS,
            overtake,
            setup=Setup(slots=_SLOTS),
            prepare=lambda player: player.ask("submit", 10_000, _STEP_SECONDS),
        )
    ],
    [Target(roster.OUR_TENANTS.name, _ROUNDS, "at most", 1.5)],
    samples_a_round=3,
)
