"""Three workers, Redis and PostgreSQL, under a stream of runs and faults. See `make chaos`."""

import contextlib
import itertools
import json
import random
import re
import signal
import statistics
import time
from collections import Counter
from datetime import UTC, datetime

import pytest

from orchestrator import Budget, Client, ConflictError
from orchestrator.store import searches, steps
from tests.chaos import readers, talks, workload
from tests.chaos.audit import (
    audit,
    check_halted,
    check_tenants,
    database_time,
    most_at_work,
    reply_to_all,
    see_to_the_end,
    whole_tree,
)
from tests.support.servers import Postgres
from tests.support.waiting import until

LEASE, GRACE = 3, 5
RUNS_A_FAULT = 10
CLOCK_SKEWS = (-3600, 0, 3600)


class Chaos:
    def __init__(self, shell, postgres, redis, trace):
        self.shell, self.postgres, self.redis, self.trace = shell, postgres, redis, trace
        self.client, self.random = Client(), random.Random(0)
        self.workers, self.runs, self.readers = {}, [], readers.Readers(self.client)
        self.talks = talks.Talks(self.client, trace.inputs)
        self.harmed, self.killed_at = set(), {}
        self._paused, self.pauses, self.cancelled = [], 0, []
        self._teams = itertools.cycle(workload.TEAMS)
        for name, most in workload.MAX_RUNNING.items():
            self.client.set_tenant(name, max_running=most)
        self.client.set_tenant("capped", budget=Budget(model_calls=workload.CAP_STEP))
        self._fill()

    def load(self):
        """Submit some runs."""
        self.talks.go_on()
        for team in itertools.islice(self._teams, RUNS_A_FAULT):
            self.runs.append(workload.submit(self.client, team, self.trace.inputs))

    def in_full_swing(self):
        reply_to_all(self.client)
        self.readers.start()
        until(self.readers.are_in_mid_reply)
        calls = len(self.trace.notes())
        self.load()
        until(lambda: len(self.trace.notes()) >= calls + self.random.randint(1, RUNS_A_FAULT))

    def meddle(self):
        """Pause some trees that are at work, and cancel another, just before a fault."""
        for team in workload.TREES:
            for run in self.client.list(status="running", team=team.name, limit=1):
                with contextlib.suppress(ConflictError):
                    run.pause()
                    self._paused.append((run, database_time(self.client)))
        run = self.client.submit(workload.mapping, "Go", inputs=self.trace.inputs)
        until(run.children)
        run.cancel()
        self.cancelled.append((run, database_time(self.client)))

    def resume_paused(self):
        while self._paused:
            run, since = self._paused.pop()
            check_halted(self.client, run, since)
            run.resume()
            self.pauses += 1

    def kill_one(self):
        self.in_full_swing()
        name = self._busiest()
        self.harmed.add(name)
        self.workers.pop(name).kill()
        self.killed_at[name] = time.time()
        self._until_taken_from(name)
        self._fill()

    def kill_all(self):
        self.in_full_swing()
        self.harmed |= self.workers.keys()
        while self.workers:
            self.workers.popitem()[1].kill()
        self._fill()

    def freeze_one(self):
        self.in_full_swing()
        name = self._busiest()
        self.harmed.add(name)
        self.workers[name].signal(signal.SIGSTOP)
        until(lambda: name not in [worker.id for worker in self.client.workers()])
        self._until_taken_from(name)
        self.workers[name].signal(signal.SIGCONT)
        until(lambda: name in [worker.id for worker in self.client.workers()])

    def terminate_one(self):
        self.in_full_swing()
        leaving = self.workers.pop(self._busiest())
        leaving.signal(signal.SIGTERM)
        self._fill()
        leaving.finish()

    def flush_redis(self):
        self.load()
        self.redis.client.flushall()

    def restart_redis(self):
        self.in_full_swing()
        self.redis.stop()
        self.redis.start()

    def submit_with_redis_down(self):
        self.redis.stop()
        self.load()
        self.redis.start()

    def freeze_redis(self):
        self.redis.process.send_signal(signal.SIGSTOP)
        self.load()  # which waits out a publish's timeout
        self.redis.process.send_signal(signal.SIGCONT)

    def restart_postgres(self, down_for=0):
        self.in_full_swing()
        self.postgres.stop()
        time.sleep(down_for)  # the fault itself, and no wait for a result
        self.postgres.start()

    def stop_postgres_past_the_lease(self):
        self.restart_postgres(LEASE * 1.5)

    def lost_message_delay(self):
        """Seconds for which idle workers overlook a run whose message was never sent."""
        with Client(broker_url="") as mute:
            began = time.monotonic()
            run = mute.submit(workload.board, "Go", inputs=self.trace.inputs)
            until(lambda: run.status != "pending")
            return time.monotonic() - began

    def takeovers(self):
        """Seconds from a single kill to each of its steps' next claim; and those wrongly taken."""
        seconds, wrongly = [], []
        for run in (run for root in self.runs for run in whole_tree(root)):
            lost = [event.data for event in run.events(types="step:lost")]
            wrongly += [fact for fact in lost if fact.worker not in self.harmed]
            for fact in (fact for fact in lost if fact.worker in self.killed_at):
                step = self.client._backend.read(run.id, lambda tx, row: steps.of_run(tx, row.id))[
                    fact.step - 1
                ]
                if step.epoch == 2:  # a later claim would hide the one that took over
                    seconds.append(step.claimed_at - self.killed_at[fact.worker])
        return seconds, wrongly

    def _busiest(self):
        running = {worker.id: worker.running for worker in self.client.workers()}
        return max(self.workers, key=lambda name: running.get(name, 0))

    def _until_taken_from(self, name):
        until(
            lambda: (
                name
                not in self.client._backend.query(
                    lambda tx: searches.steps_by(tx, "running", "worker")
                )
            )
        )

    def _fill(self):
        skews = self.random.sample(CLOCK_SKEWS, 3 - len(self.workers))
        started = [
            self.shell.start("worker", workload.__name__, env={"CHAOS_CLOCK_SKEW": str(s)})
            for s in skews
        ]
        for worker in started:
            self.workers[
                re.search(r"worker (\S+) is ready", worker.until_it_says("is ready").stderr)[1]
            ] = worker


FAULTS = [
    Chaos.kill_one,
    Chaos.flush_redis,
    Chaos.freeze_one,
    Chaos.restart_postgres,
    Chaos.restart_redis,
    Chaos.terminate_one,
    Chaos.submit_with_redis_down,
    Chaos.stop_postgres_past_the_lease,
    Chaos.freeze_redis,
    Chaos.kill_all,
]


def spread(seconds):
    if not seconds:
        return None
    return {"count": len(seconds), "median": statistics.median(seconds), "worst": max(seconds)}


@pytest.mark.timeout(0)
def test_the_promise_holds_under_faults(
    request, shell, redis, provider, trace, monkeypatch, capsys
):
    postgres = Postgres()
    request.addfinalizer(postgres.remove)
    settings = {
        "DATABASE_URL": postgres.url(),
        "BROKER_URL": redis.url,
        "LEASE_SECONDS": LEASE,
        "GRACE_SECONDS": GRACE,
    }
    for name, value in settings.items():
        monkeypatch.setenv(f"ORCHESTRATOR_{name}", str(value))
    provider.answer_with(lambda request: readers.story(request) or workload.model(request))
    chaos = Chaos(shell, postgres, redis, trace)
    references = {
        team.name: workload.submit(chaos.client, team, trace.inputs) for team in workload.TEAMS
    }
    see_to_the_end(chaos.client)
    assert {run.status for run in references.values()} == {"completed"}

    rounds = range(request.config.getoption("--chaos") // len(FAULTS) or 1)
    faults = [fault for _ in rounds for fault in chaos.random.sample(FAULTS, len(FAULTS))]
    timeline = []
    for fault in faults:
        chaos.meddle()
        timeline.append(f"{datetime.now(UTC):%T} {fault.__name__}")
        fault(chaos)
        check_tenants(chaos.client)
        chaos.resume_paused()
        assert [worker.code for worker in chaos.workers.values()] == [None] * 3, fault.__name__
    see_to_the_end(chaos.client, timeout=300)

    for run, since in chaos.cancelled:
        check_halted(chaos.client, run, since)
    cancelled = [run for run, _ in chaos.cancelled]
    others = [*cancelled, *chaos.readers.runs, *chaos.talks.runs]
    figures = audit(chaos.client, chaos.runs, references, trace, provider, others)
    figures |= chaos.readers.check() | chaos.talks.check()
    figures["model calls under a tenant's cap"] = check_tenants(chaos.client)
    assert most_at_work(chaos.client) == workload.MAX_RUNNING["steady"]
    assert {(each.running, each.pending, each.capped) for each in chaos.client.tenants()} == {
        (0,) * 3
    }
    seconds, wrongly_taken = chaos.takeovers()
    assert figures["calls repeated"] + figures["once calls left in doubt"] > 0, (
        "no fault hit a call"
    )
    report = {
        "runs": len(chaos.runs),
        "trees paused": chaos.pauses,
        "trees cancelled": len(cancelled),
        "faults": Counter(f.__name__ for f in faults),
        "takeover seconds": spread(seconds),
        "lost message seconds": spread([chaos.lost_message_delay() for _ in rounds]),
    }
    with capsys.disabled():
        print(json.dumps(report | figures, indent=2))
    assert wrongly_taken == [], f"{wrongly_taken} among the faults {timeline}"
