"""Whether a message costs more for coming late in its conversation."""

import statistics
import uuid

from benchmarks.harness import roster
from benchmarks.harness.player import Player
from benchmarks.harness.workload import Sample, Target, Workload, entry

_GROWTH = "message 1,000 ÷ message 20"
_OURS = (roster.OUR_CONVERSATIONS, roster.OUR_CONVERSATIONS_ON_CELERY)


def early_and_late(player: Player) -> Sample:
    """The two conversations take turns, so that a change in the machine's speed meets both."""
    short = uuid.uuid4().hex
    player.ask("say", short, 15)
    pairs = [(player.ask("say", short, 1), player.ask("say", "long", 1)) for _ in range(9)]
    early, late = map(statistics.median, zip(*pairs, strict=True))
    return {_GROWTH: late / early, "ms at message 20": early, "ms at message 1,000": late}


CONVERSATION = Workload(
    "conversation",
    "A user's message 1,000 against their message 20, with a policy that is given them all",
    [
        entry(each, early_and_late, prepare=lambda player: player.ask("say", "long", 1000))
        for each in _OURS
    ],
    [Target(each.name, _GROWTH, "at most", 1.2) for each in _OURS],
)
