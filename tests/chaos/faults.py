"""Three workers, Redis and PostgreSQL, with a stream of runs and the faults that befall them.

The sleeps here are the faults themselves. None of them waits for a result.
"""

import contextlib
import itertools
import random
import signal
import time
from functools import partial

from orchestrator import Budget, Client, ConflictError
from orchestrator.store import searches
from tests.chaos import readers, repeats, talks, workload
from tests.chaos.audit import check_halted, database_time, reply_to_all
from tests.chaos.losses import Losses, Span
from tests.chaos.proxy import Proxy
from tests.support.waiting import until

LEASE, GRACE = 3, 5
RUNS_A_FAULT = 3
PAST_A_WATCH = 1.8
"""Longer than a quick takeover takes, and shorter than the lease."""


class Chaos:
    def __init__(self, shell, postgres, redis, trace, machines, *, shows_signs):
        self.shell, self.postgres, self.redis, self.trace = shell, postgres, redis, trace
        self.machines, self._shows_signs = machines, shows_signs
        self.client, self.random = Client(), random.Random(0)
        self.runs, self.readers = [], readers.Readers(self.client)
        self.talks = talks.Talks(self.client, trace.inputs)
        self._paused, self.pauses, self.cancelled = [], 0, []
        self._teams = itertools.cycle(workload.TEAMS)
        for name, most in workload.MAX_RUNNING.items():
            self.client.set_tenant(name, max_running=most)
        self.client.set_tenant("capped", budget=Budget(model_calls=workload.CAP_STEP))
        repeats.record(self.client)
        self.losses = Losses(self.client._backend.database, LEASE)
        self._start_workers(*machines)

    def load(self):
        """Submit some runs."""
        self.talks.go_on()
        for team in itertools.islice(self._teams, RUNS_A_FAULT):
            self.runs.append(workload.submit(self.client, team, self.trace.inputs))

    def in_full_swing(self):
        """Wait until calls are in flight, and return the machine that has the most steps."""
        reply_to_all(self.client)
        self.readers.start()
        until(self.readers.are_in_mid_reply)
        goal = self._calls_started() + self.random.randint(1, 3)
        self.load()
        until(lambda: self._calls_started() >= goal or reply_to_all(self.client))
        running = {worker.id: worker.running for worker in self.client.workers()}
        return max(self.machines, key=lambda machine: running.get(machine.name, 0))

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
        self._kill(machine := self.in_full_swing())
        self.losses.timed_kills.add(machine.name)
        self._until_taken_from(machine)
        self._start_workers(machine)

    def kill_all(self):
        self.in_full_swing()
        for machine in self.machines:
            self._kill(machine)
        self._start_workers(*self.machines)

    def terminate_one(self):
        machine = self.in_full_swing()
        leaving, name = machine.worker, machine.name
        leaving.signal(signal.SIGTERM)
        self._start_workers(machine)
        leaving.finish()
        self.losses.killed_at[name] = self.losses.last_beat(name)  # by which it said that it left

    def freeze_one(self):
        with self._frozen(machine := self.in_full_swing()):
            self._until_given_up(machine)

    def freeze_one_and_reset_its_redis(self):
        machine = self.in_full_swing()
        with self._relying_on_its_session(machine), self._frozen(machine):
            machine.to_redis.reset()
            time.sleep(PAST_A_WATCH)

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

    def restart_postgres(self):
        self.in_full_swing()
        self.postgres.stop()
        self.postgres.start()

    def stop_postgres_past_the_lease(self):
        self.in_full_swing()
        until(lambda: all(self.losses.last_beat(machine.name) for machine in self.machines))
        self.postgres.stop()
        stopped_at = time.time()
        time.sleep(LEASE)
        self.losses.outages.append(Span(stopped_at, time.time()))
        self.postgres.start()
        self._until_back(*self.machines)  # a worker that starts later knows of no outage

    def reset_one(self):
        self._reset(self.in_full_swing())

    def reset_all(self):
        self.in_full_swing()
        self._reset(*self.machines)

    def refuse_redis(self):
        with self._cut_off(from_redis=Proxy.refuse):
            time.sleep(PAST_A_WATCH)

    def hang_redis(self):
        with self._cut_off(from_redis=Proxy.hang):
            time.sleep(PAST_A_WATCH)

    def refuse_postgres(self):
        with self._cut_off(from_postgres=Proxy.refuse) as machine:
            self._until_given_up(machine)

    def hang_postgres(self):
        with self._cut_off(from_postgres=Proxy.hang):
            time.sleep(PAST_A_WATCH)

    def refuse_redis_and_hang_postgres(self):
        with self._cut_off(from_postgres=Proxy.hang, from_redis=Proxy.refuse):
            time.sleep(PAST_A_WATCH)

    def hang_both(self):
        with self._cut_off(from_postgres=Proxy.hang, from_redis=Proxy.hang) as machine:
            self._until_given_up(machine)

    def refuse_both(self):
        """No server can tell this from a death. It lasts a lease, so it costs the steps anyway."""
        with self._cut_off(from_postgres=Proxy.refuse, from_redis=Proxy.refuse) as machine:
            self._until_given_up(machine)

    def lost_message_delay(self):
        """Seconds for which idle workers overlook a run whose message was never sent."""
        with Client(broker_url="") as mute:
            began = time.monotonic()
            run = mute.submit(workload.board, "Go", inputs=self.trace.inputs)
            until(lambda: run.status != "pending")
            return time.monotonic() - began

    def _calls_started(self):
        return (self.trace.folder / "notes").read_bytes().count(b"\n")

    def _start_workers(self, *machines):
        for machine in machines:
            machine.start_worker(self.shell)
        for machine in machines:
            machine.until_ready()

    def _kill(self, machine):
        self.losses.killed_at[machine.name] = time.time()
        machine.worker.kill()

    @contextlib.contextmanager
    def _frozen(self, machine):
        machine.worker.signal(signal.SIGSTOP)
        yield
        machine.worker.signal(signal.SIGCONT)
        self._until_back(machine)

    @contextlib.contextmanager
    def _cut_off(self, from_postgres=Proxy.heal, from_redis=Proxy.heal):
        machine, keeps_redis = self.in_full_swing(), from_redis is Proxy.heal
        with contextlib.nullcontext() if keeps_redis else self._relying_on_its_session(machine):
            from_postgres(machine.to_postgres)
            from_redis(machine.to_redis)
            yield machine
            for proxy in machine.proxies:
                proxy.heal()
            self._until_back(machine)

    @contextlib.contextmanager
    def _relying_on_its_session(self, machine):
        """Note if the session with its lock ends, as one does that hangs in a transaction."""
        sessions = partial(self.losses.sessions_with_a_lock, machine)
        before = until(sessions, "a session's lock") if self._shows_signs else set()
        began = time.time()
        yield
        if not before & sessions():
            self.losses.absences.append((machine.name, Span(began, time.time())))

    def _reset(self, *machines):
        """A worker has a second in which to put its sign back, which a busy machine may deny it."""
        began = time.time()
        for proxy in (proxy for machine in machines for proxy in machine.proxies):
            proxy.reset()
        self.redis.client.ping()  # after which it has dropped the old signs
        for machine in machines:
            self._until_sign_is_up(machine)
        is_late = time.time() - began >= 1
        self._until_back(*machines)
        if is_late:
            self.losses.absences += [(each.name, Span(began, time.time())) for each in machines]

    def _until_back(self, *machines):
        """Wait until each has put its sign back and beaten."""
        now = time.time()
        for machine in machines:
            until(lambda name=machine.name: self.losses.last_beat(name) > now, "a worker to beat")
            self._until_sign_is_up(machine)

    def _until_sign_is_up(self, machine):
        if self._shows_signs:
            until(lambda: self.redis.client.pubsub_channels(f"*.signs.{machine.name}@*"), "a sign")

    def _until_given_up(self, machine):
        until(lambda: machine.name not in [worker.id for worker in self.client.workers()])
        self._until_taken_from(machine)

    def _until_taken_from(self, machine):
        def holders(tx):
            return searches.steps_by(tx, "running", "worker")

        until(lambda: machine.name not in self.client._backend.query(holders))


FAULTS = [
    Chaos.kill_one,
    Chaos.kill_all,
    Chaos.terminate_one,
    Chaos.freeze_one,
    Chaos.freeze_one_and_reset_its_redis,
    Chaos.flush_redis,
    Chaos.restart_redis,
    Chaos.submit_with_redis_down,
    Chaos.freeze_redis,
    Chaos.restart_postgres,
    Chaos.stop_postgres_past_the_lease,
    Chaos.reset_one,
    Chaos.reset_all,
    Chaos.refuse_redis,
    Chaos.hang_redis,
    Chaos.refuse_postgres,
    Chaos.hang_postgres,
    Chaos.refuse_redis_and_hang_postgres,
    Chaos.hang_both,
    Chaos.refuse_both,
]
