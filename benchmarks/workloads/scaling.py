"""Whether a second worker adds throughput."""

from benchmarks.harness import roster
from benchmarks.harness.player import Player, Setup
from benchmarks.harness.workload import Sample, Target, Workload, entry

_INSTANT, _WAITING = "instant turns/s", "turns/s that wait 0.2 s"
_ONE, _TWO = f"{roster.CELERY.name}, one worker", f"{roster.CELERY.name}, two workers"


def both_kinds_of_turn(player: Player) -> Sample:
    """Instant turns are limited by the cores, which the servers share; waiting ones, by slots."""
    return {
        _INSTANT: 100 * 10 / player.play(100, 10),
        _WAITING: 64 * 3 / player.play(64, 3, wait=0.2),
    }


SCALING = Workload(
    "scaling",
    "One worker against two, of 16 slots each",
    [
        entry(roster.CELERY, both_kinds_of_turn, 3, setup=Setup(workers, slots=16), label=label)
        for workers, label in ((1, _ONE), (2, _TWO))
    ],
    [Target(_TWO, _INSTANT, "at least", 1, [_ONE]), Target(_TWO, _WAITING, "over", 1, [_ONE])],
    ratios_to=[_ONE],
)
