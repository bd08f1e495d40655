"""The rule of quick takeover, on real servers. No thread runs: the tests make each look."""

import contextlib
import math

import pytest
import sqlalchemy as sa

from orchestrator.engine.run.coordinator import coordinate
from orchestrator.engine.step.claim import try_claim
from orchestrator.engine.transport.broker import celery_app
from orchestrator.engine.transport.redis_sign import RedisSign
from orchestrator.engine.worker.lookout import Lookout
from orchestrator.engine.worker.signs import Signs
from orchestrator.engine.worker.worker import Worker, WorkerIdentity
from orchestrator.store import presence, session_locks, steps, upkeep
from tests.support import functions
from tests.support.teams import crew_of
from tests.support.waiting import until

pytestmark = pytest.mark.filterwarnings("ignore::orchestrator.NoWorkers")
MANY = 8


class Process:
    """A worker's process that holds a step. It is on a machine of its own unless it `is_near`."""

    def __init__(self, client, redis, *, is_near=False, identity=None):
        self.now, self._engine = 0.0, client._backend.engine
        self.worker = Worker(self._engine, lease=1000, resolver=None, identity=identity)
        self.sign = RedisSign(celery_app(redis.url), self.worker.process)
        self.signs = Signs(self.worker, self.sign, lambda: self.now)
        self.database, self.look = (
            self.worker.heartbeat.database,
            Lookout(self.worker, self.signs).look,
        )
        self._redis, self.slots = redis, contextlib.ExitStack()
        if not is_near:
            self.signs.close()
        self.run = client.submit(crew_of(functions.echo))
        coordinate(self._engine, self.run.id)
        token = self.slots.enter_context(self.worker._slot())
        self._engine.change(self.run.id, lambda run: try_claim(self.worker, run, 1, token))
        self.signs.keep_up()
        self.worker.heartbeat.beat()

    @property
    def lease(self):
        return self._engine.database.read(lambda tx: steps.find(tx, self.run.id, 1).lease_until)

    def lose_redis(self):
        self.sign.take_down()
        until(lambda: not self._redis.client.pubsub_channels(f"*{self.worker.process}"))

    def lose_postgres(self):
        self.database.close()
        until(lambda: not self.holds_its_session_lock())

    def lose_both(self):
        self.lose_redis()
        self.lose_postgres()

    def holds_its_session_lock(self):
        return self._engine.database.read(lambda tx: session_locks.is_held(tx, self.worker.process))


@pytest.fixture
def start(cluster, redis):
    started = []

    def start(**options):
        started.append(Process(cluster, redis, **options))
        return started[-1]

    yield start
    for process in started:
        process.signs.close()
        process.database.close()


@pytest.fixture
def pair(start):
    """A process, and another that has seen its sign."""
    other, watcher = start(), start()
    watcher.look()
    return other, watcher


def looks_until_revoked(other, watcher, between=lambda: None):
    for count in range(1, MANY):
        watcher.look()
        if other.lease == upkeep.REVOKED:
            return count
        between()
    return math.inf


def test_a_process_that_is_gone_from_both_servers_loses_its_steps_at_the_third_look(pair):
    other, watcher = pair
    other.lose_both()

    assert looks_until_revoked(other, watcher) == 3
    watcher.worker.sweeper.sweep()
    assert [step.status for step in other.run.steps()] == ["ready"]


def test_a_commit_that_lands_after_the_death_costs_one_more_look(pair):
    other, watcher = pair
    other.lose_redis()
    watcher.look()
    other.worker.heartbeat.renew()
    other.lose_postgres()

    assert looks_until_revoked(other, watcher) == 3


@pytest.mark.parametrize("fault", [Process.lose_redis, Process.lose_postgres])
def test_a_silent_process_that_one_server_still_sees_keeps_its_steps(pair, fault):
    fault(pair[0])

    assert looks_until_revoked(*pair) == math.inf


def test_beats_alone_keep_the_steps_as_they_must_behind_a_pooler(pair):
    other, watcher = pair
    other.worker.heartbeat.on_beat = lambda tx: None
    other.lose_both()
    other.now += 0.5

    assert looks_until_revoked(other, watcher, other.signs.beat_if_in_doubt) == math.inf
    assert looks_until_revoked(other, watcher) == math.inf, "it was cleared, and may now freeze"


def test_a_process_beats_quickly_only_from_losing_its_sign_until_well_after_it_is_back(start):
    process = start()

    def beats_after(seconds):
        before, process.now = process.lease, process.now + seconds
        process.signs.keep_up()
        process.signs.beat_if_in_doubt()
        return process.lease > before

    assert not beats_after(1)
    process.lose_redis()
    assert [beats_after(2) for _ in range(3)] == [True, True, False]
    assert process.worker.process in process.signs.look()[1]


def test_a_sign_that_comes_back_in_time_ends_the_watch(pair):
    other, watcher = pair
    for _ in range(3):
        other.lose_both()
        watcher.look()
        watcher.look()
        other.signs.keep_up()
        watcher.look()

    assert other.lease != upkeep.REVOKED


@pytest.mark.parametrize("looks_before", [0, 2])
def test_a_lookout_whose_own_sign_has_dropped_judges_nobody(pair, looks_before):
    other, watcher = pair
    other.lose_both()
    for _ in range(looks_before):
        watcher.look()
    watcher.lose_redis()
    watcher.signs.keep_up()

    assert looks_until_revoked(other, watcher) == math.inf


def test_a_restart_of_redis_takes_nothing_from_a_process_that_is_slow_to_come_back(pair, redis):
    other, watcher = pair
    other.lose_postgres()
    redis.stop()
    redis.start()

    assert looks_until_revoked(other, watcher, watcher.signs.keep_up) == math.inf
    assert watcher.signs.look()[1] == {watcher.worker.process}


def test_a_lookout_that_has_had_to_reconnect_to_the_database_gives_up(pair):
    other, watcher = pair
    other.lose_both()
    watcher.look()
    watcher.look()
    watcher.lose_postgres()

    assert looks_until_revoked(other, watcher) == math.inf


def test_on_the_same_machine_the_file_lock_decides_at_once(start):
    other, watcher = start(is_near=True), start()
    watcher.look()
    other.lose_both()
    assert looks_until_revoked(other, watcher) == math.inf

    other.signs._presence._lock.release()

    assert looks_until_revoked(other, start()) == 1
    assert presence.survey(other.database) == {}


def test_the_death_of_one_process_leaves_the_rest_of_its_pool_alone(start):
    identity = WorkerIdentity()
    child, sibling, parent = (start(identity=identity) for _ in range(3))
    parent.look()
    child.lose_both()

    assert looks_until_revoked(child, parent) == 3
    assert upkeep.REVOKED not in (sibling.lease, parent.lease)


def test_a_look_at_a_hundred_signs_is_one_command_and_no_statement(start, redis):
    watcher, statements = start(), []
    with redis.client.pubsub() as others:
        others.subscribe(*(f"orchestrator.signs.other@{number}" for number in range(99)))
        until(lambda: len(watcher.signs.look()[1]) == 100)
        sa.event.listen(watcher.database._engine, "checkout", lambda *_: statements.append(1))
        redis.client.config_resetstat()

        for _ in range(MANY):
            watcher.look()

        commands = redis.client.info("commandstats")
    ours = {name: stats["calls"] for name, stats in commands.items() if "config" not in name}
    assert (list(ours.values()), statements) == ([MANY], [])


def test_a_redis_user_without_the_channels_is_told_once_and_beats_as_ever(start, redis, caplog):
    redis.client.execute_command("ACL", "SETUSER", "default", "resetchannels")
    process = start()
    lease, process.now = process.lease, 5000

    process.signs.keep_up()
    process.signs.beat_if_in_doubt()

    assert caplog.text.count("Allow the channels orchestrator.signs.*") == 1
    assert (process.signs.look(), process.lease) == ((None, set()), lease)
