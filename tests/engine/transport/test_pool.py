import math
import threading

from orchestrator.core.queues import DEFAULT_RANK
from orchestrator.engine.run.dispatch import Wakeup
from orchestrator.engine.transport.pool import ThreadDispatcher
from tests.support.waiting import until


def test_a_message_is_not_lost_while_its_step_is_being_claimed():
    pool, taken, claimed = ThreadDispatcher(1), threading.Event(), threading.Event()

    def act_on(wakeup):
        taken.set()
        claimed.wait()
        yield from ()

    def lost_before(now):
        return pool.lost(now)[None, DEFAULT_RANK]

    pool.open(act_on)
    pool.send(Wakeup("run", 1, 100))
    taken.wait()

    assert lost_before(101) == 100
    assert lost_before(200) == math.inf  # the claim is stuck
    claimed.set()
    until(lambda: lost_before(101) == math.inf)
