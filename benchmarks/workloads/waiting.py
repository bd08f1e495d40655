"""Many runs whose turns wait, as they do on a real model."""

from benchmarks.harness import roster, slow_model
from benchmarks.harness.player import Player, Setup
from benchmarks.harness.workload import Sample, Target, Workload, entry, fresh_entry

_SECONDS, _OVER_IDEAL, _MEMORY = "seconds", "÷ the ideal time", "peak MB a worker"
_CELERY = roster.CELERY.name
_SLOT_FOR_EACH_RUN = Setup(slots=200)


def sleeping_turns(player: Player) -> Sample:
    return {_SECONDS: player.play(200, 5, wait=1), _MEMORY: max(player.peak_megabytes())}


def turns_on_a_slow_model(player: Player) -> Sample:
    runs, length, wait = 1000, 5, 10
    with player.stage.model(slow_model, player.folder) as url:
        player.ask("play_on_model", url, 16, 2, 0)  # each worker imports the provider's library
        seconds = player.ask("play_on_model", url, runs, length, wait)
    peaks = player.peak_megabytes()
    return {
        _OVER_IDEAL: seconds / (length * wait),
        _SECONDS: seconds,
        _MEMORY: max(peaks),
        "of the other worker": min(peaks),
    }


WAITING = Workload(
    "waiting",
    "200 runs of 5 turns that wait 1 s, on one worker",
    [
        entry(contestant, sleeping_turns, most_rounds, setup=_SLOT_FOR_EACH_RUN)
        for contestant, most_rounds in (
            (roster.CELERY, 3),
            (roster.DBOS_QUEUE, 3),
            (roster.EMBEDDED, 1),
            (roster.DBOS, 1),
            (roster.LANGGRAPH_DELTA, 1),
            (roster.TEMPORAL, 1),
        )
    ],
    [
        Target(_CELERY, _SECONDS, "at most", 1.1, [roster.DBOS_QUEUE.name]),
        Target(_CELERY, _MEMORY, "at most", 130),
    ],
    ratios_to=(roster.EMBEDDED.name, _CELERY),
)
SLOW_MODEL = Workload(
    "slow-model",
    "1,000 runs of 5 turns on a model that takes 10 s, on two workers",
    [fresh_entry(roster.CELERY, turns_on_a_slow_model, 1, setup=Setup(workers=2, slots=500))],
    [Target(_CELERY, _OVER_IDEAL, "at most", 1.2), Target(_CELERY, _MEMORY, "at most", 300)],
)
