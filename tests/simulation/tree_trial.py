"""One generated tree in a simulated world, its operator, and the checks on the whole of it."""

import contextlib
import math
from collections import Counter
from functools import partial, reduce
from unittest import mock

import sqlalchemy as sa

from orchestrator import Budget, ConflictError
from orchestrator.client import start
from orchestrator.core import jsontext
from orchestrator.core.events import RunStarted
from orchestrator.core.result import ENDED, LIVE
from orchestrator.engine.run import controls, replies, stored_team, submissions, tree_controls
from orchestrator.engine.step import retries, runner
from orchestrator.queries.results import result_of
from orchestrator.store import accounts, requests, runs, tables, tree_tables
from orchestrator.store.accounts import Spending
from orchestrator.store.tables import CallRow
from tests.simulation import trees
from tests.simulation.trial import Trial, essence, story
from tests.simulation.world import supervise_in_a_process

MOST_MOVES = 3000
_BACKLOG = 30
"""A control sends a message to each descendant, and the world delivers only one in a move."""
_RUN_COLUMNS = ("id", "parent_id", "batch", "status", "error_code", "is_paused_below", "woken_at")
_RUNS = sa.select(*(tables.runs.c[name] for name in (*_RUN_COLUMNS, "due_at", "open_requests")))
_MOVING = sa.select(tables.steps.c.run_id).where(
    tables.steps.c.status.in_(["ready", "running"]) | tables.steps.c.due_at.is_not(None),
    tables.steps.c.status.not_in(["done", "failed", "cancelled"]),
)
_NOTICES = sa.select(tree_tables.notices.c.run_id, tree_tables.notices.c.kind)
_BATCHES = sa.select(
    *(tree_tables.batches.c[n] for n in ("key", "status", "concurrency", "counts"))
)
_STARTS = sa.select(sa.func.count()).where(
    tables.calls.c.kind.in_(["model", "tool"]), tables.calls.c.epoch > 0
)
_OPEN_REQUESTS = sa.select(tables.requests.c.run_id, tables.requests.c.id).filter_by(status="open")


class TreeTrial(Trial):
    """The world holds one tree at a time, so these queries take in whole tables."""

    def __init__(self, database, seed, *, operator=False, budget=False, tree=(), **faults):
        super().__init__(database, seed, script=trees.TreeScript(seed, *tree), **faults)
        self._operator = operator
        self._cancels = operator and seed % 5 == 0
        self._meddles_below = operator and seed % 4 == 0
        self._budget = Budget(model_calls=1) if budget else None
        self.budget_pauses = []
        """At each pause for the budget: its limit, and the model calls really made."""
        self.handovers = []
        """The boundaries that follow a commit between a child's end and its root's."""
        self._halted_at, self._children = None, Counter()

    # At these rates any step may lose five workers, and a parent may keep that failure for good.
    @mock.patch.object(retries, "MAX_LOSSES", math.inf)
    def play(self):
        with mock.patch.object(trees, "playing", self.script):
            return super().play()

    def play_fork(self, at):
        self.world.after_commit = lambda: None
        with mock.patch.object(trees, "playing", self.script):
            return super().play_fork(at)

    def check_against(self, clean):
        assert set(self.script.payments.values()) <= {1}, "a once tool was started twice"
        if self.result.status == "cancelled":
            return
        assert essence(self.result) == essence(clean.result)
        assert self.outcomes == clean.outcomes
        assert self.script.calls.keys() == clean.script.calls.keys()
        repeats = self.script.calls.total() - clean.script.calls.total()
        assert repeats <= sum(event.type == "call:repeated" for event in self.events)
        assert story(self.events) == story(clean.events)

    def _submit(self):
        nodes, items = self.script.nodes, None
        if self.script.root == "each":
            options = {"each": [{"item": node} for node in nodes], "concurrency": 2}
            team, first, items, _ = start._as_batch(trees.branch, None, options)
        elif self.script.root == "for_each":
            team, first = trees.spread, RunStarted(inputs={"nodes": nodes})
        else:
            kind = self.script.random.choice(["gather", "map"])
            team, first = trees.branch, RunStarted(inputs={"item": trees.node(kind, "1", *nodes)})
        placement = submissions.Placement(budget=self._budget)
        submission = submissions.Submission(
            *(self.run_id, team, stored_team.freeze(team), first, placement),
            items=items,
            nonce=self._nonce,
        )
        self.world.as_client(lambda engine: submissions.submit(engine, submission))

    @mock.patch.object(runner, "supervise", supervise_in_a_process)
    def _drive(self):
        world = self.world
        if self._operator:
            world.meanwhile = self._meddle
        for move in range(MOST_MOVES):
            if move == MOST_MOVES // 3:
                world.fault_rate, world.meanwhile = 0, lambda: None
            every = self._rows(_RUNS)
            root = next(run for run in every if run.id == self.run_id)
            has_ended = root.status in ("completed", "cancelled")
            if has_ended and not (world.messages or self._rows(_NOTICES) or self._rows(_MOVING)):
                return
            if world.random.random() < 0.3:
                self._reply_to_a_request()
            # A child that sleeps keeps its root running, beside others that are paused.
            paused = [run for run in every if run.status == "paused" and not world.messages]
            if root.status in ("failed", "paused") and world.random.random() < 0.3:
                self._go_on(root)
            elif paused and root.status in LIVE and world.random.random() < 0.05:
                self._go_on(paused[-1])
            world.advance()
            assert not self._findings, "\n".join(self._findings[:3])
        raise AssertionError(f"the tree never ended: {[(run.id, run.status) for run in every]}")

    def _go_on(self, halted):
        if halted.error_code == "BUDGET_EXCEEDED":
            self.budget_pauses.append((self._budget.model_calls, self.script.model_calls))
            if self._account().model_calls >= self._budget.model_calls:
                self._budget = Budget(model_calls=self._budget.model_calls + 3)
        elif halted.error_code not in (None, "CHILD_FAILED"):
            self._findings.append(f"a run is {halted.status} with {halted.error_code}")
        self._resume(self.run_id, self._budget)

    def _meddle(self):
        if len(self.world.messages) > _BACKLOG:
            return
        chance, target = self.world.random.random(), self.run_id
        if chance < 0.05 and self._meddles_below:
            target = self.world.random.choice(self._rows(_RUNS.order_by("id"))).id
        if chance < 0.015:
            self.control(target, controls.pause)
        elif chance < 0.05:
            self._resume(target)
            if chance < 0.02:  # the children then get both orders at once
                self.control(target, controls.pause)
        elif chance < 0.06 and self._cancels:
            self.control(self.run_id, controls.cancel)

    def _reply_to_a_request(self):
        if not (found := self._rows(_OPEN_REQUESTS.order_by("id"))):
            return
        run_id, request_id = self.world.random.choice(found)
        question = self._read(lambda tx, _: requests.opening(tx, run_id, request_id)).data.question
        if "made already" in question.prompt:
            self._findings.append(f"a call was taken for a repeat: {question.prompt}")
        decision, value = ("result", "paid") if question.kind == "in_doubt" else ("approve", None)
        reply = partial(
            replies.reply, request_id=request_id, decision=decision, value=value, by="me"
        )
        self.control(run_id, reply)

    def control(self, run_id, control):
        with contextlib.suppress(ConflictError):
            self.world.as_client(lambda engine: tree_controls.change(engine, run_id, control))

    def _resume(self, run_id, budget=None):
        row = self._read(lambda tx, _: runs.find(tx, run_id))
        with contextlib.suppress(ConflictError):
            self.world.as_client(lambda engine: tree_controls.resume(engine, row, budget))

    def _rows(self, query):
        return self.world.database.look(lambda tx: tx.execute(query).all())

    def _account(self):
        return self._read(lambda tx, run: accounts.look_up(tx, run)[1])

    def _check_commit(self):
        queries = (_RUNS, _MOVING, _NOTICES, _BATCHES, _STARTS)
        every, moving, notices, batches, [[starts]] = self.world.database.look(
            lambda tx: [tx.execute(query).all() for query in queries]
        )
        root = next((run for run in every if run.id == self.run_id), None)
        if root is None:
            return
        found = [
            *_stranded(every, {step.run_id for step in moving}, notices, batches),
            *self._calls_while_halted(root, starts),
            *self._crowded(every, batches),
        ]
        if self._budget and self.script.model_calls > self._budget.model_calls:
            found.append("the budget was overrun")
        if root.is_paused_below and not (root.error_code or self._meddles_below):
            found.append("a resume did not reach a child")
        self._findings += [f"{text}, at boundary {self.world.boundaries}" for text in found]
        if any(run.parent_id and run.status in ENDED for run in every) and root.status not in ENDED:
            self.handovers.append(self.world.boundaries + 1)

    def _calls_while_halted(self, root, starts):
        is_paused = root.status == "paused" and not (root.is_paused_below or root.error_code)
        is_halted = is_paused or root.status == "cancelled"
        if is_halted and self._halted_at not in (None, starts):
            yield f"a call started in a tree that is {root.status}"
        self._halted_at = starts if is_halted else None

    def _crowded(self, every, batches):
        before, self._children = self._children, Counter(run.batch for run in every)
        for batch in batches:
            is_full = jsontext.decode(batch.counts).get("running", 0) > batch.concurrency
            if is_full and self._children[batch.key] > before[batch.key]:
                yield "a child was started over the concurrency"

    def _check_records(self):
        engine = self.world.workers[0].engine
        every = self._read(lambda tx, _: runs.find_all(tx, [row.id for row in self._rows(_RUNS)]))
        tree = [run for run in every.values() if self.run_id in (run.id, run.root_id)]
        results = {r.id: self._read(lambda tx, _, r=r: result_of(engine, tx, r)) for r in tree}
        logs = {
            run.id: self._read(lambda tx, _, run=run: runs.log(tx, run.id, upto=run.last_event))
            for run in tree
        }
        self.result, self.log = results[self.run_id], logs[self.run_id]
        self.events = [event for log in logs.values() for event in log]
        assert {run.status for run in tree} <= set(ENDED), "a child has outlived its root"
        assert not self._rows(_OPEN_REQUESTS)
        for log in logs.values():
            assert [event.id for event in log] == list(range(1, len(log) + 1))
        asked = {run_id: jsontext.encode(log[0].data.inputs) for run_id, log in logs.items()}
        self.outcomes = sorted(
            (asked[run_id], result.status, jsontext.encode(result.output))
            for run_id, result in results.items()
            if trees.LOSER not in asked[run_id]  # it may be cancelled before it starts
        )
        self._check_items(results)
        self._check_journals(results)

    def _check_items(self, results):
        """What a parent has stored of each child is how that child has ended."""
        items, batches = tree_tables.items, tree_tables.batches
        of_ended = (items.c.batch == batches.c.key) & (batches.c.status == "ended")
        for item in self._rows(sa.select(items).where(of_ended, items.c.child_id.in_(results))):
            seen, child = jsontext.decode(item.result), results[item.child_id]
            assert (seen["status"], seen["output"]) == (child.status, child.output)

    def _check_journals(self, results):
        query = sa.select(tables.calls).where(tables.calls.c.run_id.in_(results))
        journal = self._read(lambda tx, _: CallRow.read(tx.execute(query)))
        settled = {(c.run_id, c.step, c.place): c for c in journal if c.outcome is not None}
        assert len(settled) == sum(call.outcome is not None for call in journal)
        for call in journal:
            first = settled.get((call.run_id, call.step, call.place))
            assert not first or call.started_at <= first.finished_at, "a stored call was made again"
        spent = reduce(Spending.plus, map(Spending.of, journal), Spending())
        account = self._account()
        assert (account.model_calls, account.tokens) == (spent.model_calls, spent.tokens)
        served = sum(call.model_calls for call in journal)
        assert self.result.usage.model_calls == served, "the root's usage misses a descendant's"


def _stranded(every, moving, notices, batches):
    """Each run that is to go on has something of its own to move it, or a child that has."""
    told = {notice.run_id for notice in notices}
    is_open = {batch.key for batch in batches if batch.status == "open"}
    awaited = [run for run in every if run.batch in is_open]
    with_live = {run.parent_id for run in awaited if run.status in LIVE or run.id in told}
    with_halted = {run.parent_id for run in awaited if run.status not in ENDED}
    for run in every:
        is_moved = run.woken_at is not None or run.due_at or run.open_requests
        is_moved = is_moved or run.id in moving | told | with_live
        is_moved = is_moved or (run.status not in LIVE and run.id in with_halted)
        if (run.status in (*LIVE, "waiting") or run.is_paused_below) and not is_moved:
            yield f"the run {run.id} is {run.status} and stranded"
