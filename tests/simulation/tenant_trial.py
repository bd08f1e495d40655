"""Runs of several tenants in a world with short queues, and the checks on their limits."""

import contextlib
import math
from collections import Counter
from functools import partial
from unittest import mock

import sqlalchemy as sa

from orchestrator import Agent, Budget, ConflictError, RunNotFound, workflow
from orchestrator.core.definitions.model import Usage
from orchestrator.core.events import RunStarted
from orchestrator.core.exchange import ModelReply
from orchestrator.core.queues import DEFAULT_QUEUE, DEFAULT_RANK
from orchestrator.core.tenants import CAPPED, DAY, TenantLimits
from orchestrator.engine.run import controls, depths, stored_team, submissions, tenant_controls
from orchestrator.engine.run.depths import Depth, Depths
from orchestrator.engine.step import retries, runner
from orchestrator.store import tables, tenant_tables
from tests.simulation.world import World, supervise_in_a_process

MOST_MOVES, STORMY_MOVES, RUNS = 2500, 200, 7
MAX_RUNNING = {"acme": 1, "brix": 2}
"""Both have a budget too. That of brix is the default."""
_DAYS = tenant_tables.tenant_days.c
_CHARGED = sa.select(_DAYS.tenant, _DAYS.day, _DAYS.model_calls)
_MADE = sa.select(tables.runs.c.tenant, sa.func.count()).where(
    tables.calls.c.run_id == tables.runs.c.id, tables.calls.c.kind == "model", tables.calls.c.epoch
)
_COLUMNS = ("id", "tenant", "parent_id", "status", "gate", "is_asleep", "woken_at", "error_code")
_RUNS = sa.select(*tables.runs.c[_COLUMNS]).order_by("id")

clerk = Agent("clerk", model="openai:simulated")


@workflow(max_retries=0)
def errand(ctx, kind: str):
    ctx.ask(clerk, "Begin")
    if kind == "sleep":
        ctx.sleep(20)
    elif kind == "tree":
        ctx.map(errand, [{"kind": "plain"}] * 2)
    elif kind == "fail":
        assert ctx.attempt > 1
    return ctx.ask(clerk, "End")


class _Queues:
    """One process's dispatcher. The world's messages are its queue."""

    is_shared = True

    def __init__(self, world):
        self._world = world
        self.depths = Depths(self._read, self._write, [DEFAULT_QUEUE], lambda: world.now, 2)

    def __getattr__(self, name):
        return getattr(self._world, name)

    def _read(self, queue):
        depth = Depth(behind={rank for rank, flag in self._world.behind.items() if flag})
        depth.lengths[DEFAULT_RANK] = len(self._world.messages)
        return depth

    def _write(self, queue, behind, capacity):
        self._world.behind |= behind


class _World(World):
    def __init__(self, *arguments, **options):
        self.behind = {}
        super().__init__(*arguments, **options)

    def new_dispatcher(self):
        return _Queues(self)


class TenantTrial:
    """Also its world's script."""

    def __init__(self, database, seed, fault_rate):
        self.functions = stored_team.freeze(errand).functions
        kept = (tenant_tables.tenants, tenant_tables.tenant_days)
        database.write(lambda tx: [tx.execute(table.delete()) for table in kept])
        self.world = _World(database, seed, self, fault_rate=fault_rate)
        self.seen, self._findings, self._gated, self._begun = Counter(), [], set(), set()
        self._caps, self._deleted, self._cancelled = dict.fromkeys(MAX_RUNNING, 3), Counter(), set()

    def model(self, request):
        return ModelReply(text="Done"), Usage(model_calls=1, input_tokens=1, output_tokens=1)

    # At these rates any step may lose five workers, and a parent keeps such a failure.
    @mock.patch.object(retries, "MAX_LOSSES", math.inf)
    @mock.patch.object(depths, "LEAST_CAPACITY", 2)
    @mock.patch.object(runner, "supervise", supervise_in_a_process)
    def play(self):
        world, unsubmitted = self.world, list(range(RUNS))
        for tenant in MAX_RUNNING:
            self._set_limits(tenant)
        world.after_commit = self._check
        for move in range(MOST_MOVES):
            is_calm = move >= STORMY_MOVES
            world.fault_rate *= not is_calm
            if unsubmitted and world.random.random() < 0.5:
                self._submit(f"run-{unsubmitted.pop()}")
            roots = [run for run in self._rows(_RUNS) if run.parent_id is None]
            left = [run for run in roots if run.status not in ("completed", "cancelled")]
            if not (left or unsubmitted):
                assert {run.id for run in roots if run.status == "cancelled"} <= self._cancelled
                self.seen["moves"] = move
                return self
            if roots and world.random.random() < (0.1 if world.messages else 0.7):
                self._operate(world.random.choice(left if is_calm and left else roots), is_calm)
            world.advance()
            assert not self._findings, self._findings[0]
        raise AssertionError(f"these runs are stranded: {left}")

    def _submit(self, run_id):
        choose = self.world.random.choice
        start = RunStarted(inputs={"kind": choose(["plain", "plain", "sleep", "tree", "fail"])})
        placement = submissions.Placement(tenant=choose([*MAX_RUNNING, *MAX_RUNNING, ""]))
        submission = submissions.Submission(
            run_id, errand, stored_team.freeze(errand), start, placement
        )
        self.world.as_client(lambda engine: submissions.submit(engine, submission))

    def _set_limits(self, tenant):
        budget = Budget(model_calls=self._caps[tenant])
        limits = TenantLimits(max_running=MAX_RUNNING[tenant], budget=budget, per="day")
        name = tenant if tenant == "acme" else "*"
        # Only the write is repeated, so that a crash leaves the rest to the sweep.
        with mock.patch.object(tenant_controls, "release", return_value=[]):
            self.world.as_client(lambda e: tenant_controls.set_limits(e, name, lambda _: limits))

    def _operate(self, run, is_calm):
        """A capped run is never resumed by hand."""
        chance = self.world.random.random()
        if run.error_code == CAPPED and chance < 0.2 and not self.world.messages:
            self.seen["days turned"] += 1
            self.world.now += DAY
        elif run.error_code == CAPPED:
            self._caps[run.tenant] += 2
            self._set_limits(run.tenant)
        elif run.status in ("paused", "failed"):
            self._change(run, controls.resume)
        elif run.status == "completed":
            self._change(run, partial(self._delete, run))
        elif not is_calm and chance < 0.3:
            self._change(run, controls.pause)
        elif not is_calm and chance < 0.35:
            self._cancelled.add(run.id)
            self._change(run, controls.cancel)

    def _delete(self, root, run):
        of_tree = sa.func.coalesce(tables.runs.c.root_id, tables.runs.c.id) == root.id
        self._deleted[root.tenant, root.id] = run.tx.execute(_MADE.where(of_tree)).one()[1]
        controls.delete(run)

    def _change(self, run, work):
        with contextlib.suppress(ConflictError, RunNotFound):
            self.world.as_client(lambda engine: engine.change(run.id, work))

    def _rows(self, query):
        return self.world.database.look(lambda tx: tx.execute(query).all())

    def _check(self):
        runs = self._rows(_RUNS)
        self._check_the_gate([run for run in runs if run.tenant and run.parent_id is None])
        self._check_the_accounts({run.id for run in runs})
        self.seen["capped"] += any(run.error_code == CAPPED for run in runs)
        self.seen["unsent"] += any(run.woken_at == 0 for run in runs)
        self.seen["at the gate"] += any(run.gate == "waiting" for run in runs)

    def _check_the_gate(self, roots):
        at_work = [
            run
            for run in roots
            if run.status == "running"
            and not run.gate
            and not (run.is_asleep and run.woken_at is None)
        ]
        counts = Counter(run.tenant for run in at_work)
        for run in at_work:
            if run.id in self._gated and counts[run.tenant] > MAX_RUNNING[run.tenant]:
                self._findings.append(f"{run.id} was let in over the limit: {at_work}")
        self._gated = {run.id for run in roots if run.gate}
        claimed = sa.select(tables.steps.c.run_id).where(tables.steps.c.status == "running")
        pending = {run.id for run in roots if run.status == "pending" and run.id not in self._begun}
        self._begun |= {run.id for run in roots if not run.gate}
        if early := pending & {run_id for (run_id,) in self._rows(claimed)}:
            self._findings.append(f"{early} have not been let in, and have a step at work")

    def _check_the_accounts(self, stored):
        made, charged = Counter(dict(self._rows(_MADE.group_by("tenant")))), Counter()
        for (tenant, run_id), calls in self._deleted.items():
            made[tenant] += calls * (run_id not in stored)
        for tenant, _, calls in self._rows(_CHARGED):
            charged[tenant] += calls
            if calls > self._caps[tenant]:
                self._findings.append(f"{tenant} has made {calls} calls in a day, over its cap")
        if any(made[tenant] != charged[tenant] for tenant in MAX_RUNNING) or charged[""]:
            self._findings.append(f"{made} calls were made, and {charged} charged")
