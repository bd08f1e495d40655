"""One run of one generated team in a simulated world, and the checks on it."""

import contextlib
import itertools
import logging
from collections import Counter
from functools import partial
from unittest import mock

import sqlalchemy as sa

from orchestrator import Budget, ConflictError
from orchestrator.core import jsontext
from orchestrator.core.events import RunStarted
from orchestrator.engine.run import (
    budgets,
    controls,
    forks,
    live_changes,
    replies,
    signals,
    stored_team,
    submissions,
)
from orchestrator.engine.step import runner
from orchestrator.queries.results import result_of
from orchestrator.store import calls, requests, runs, steps, tables
from orchestrator.store import signals as inbox
from tests.simulation.scripts import Script
from tests.simulation.world import Process, World, supervise_in_a_process

RUN = "run"
MOST_MOVES = 800


class Trial(logging.Handler):
    def __init__(self, database, seed, *, operator=False, script=None, **faults):
        super().__init__(logging.WARNING)
        self.script = script or Script(seed)
        self.world = World(database, seed, self.script, **faults)
        self.world.after_commit = self._check_commit
        self.script.on_tool = self._before_tool
        self.run_id = RUN
        self._signals_sent = 0
        self._operator = operator
        self._nonce = f"seed {seed}"
        self._cancels = operator and seed % 5 == 0
        self._stops = operator and seed % 5 == 1 and self.script.team.has_transcript
        self._budget = Budget(model_calls=1) if operator and seed % 3 == 0 else None
        # Steps run on threads whose exceptions the engine handles, so findings are collected.
        self._findings = []

    def emit(self, record):
        if "simulated" not in record.getMessage():
            self._findings.append(f"the engine logged: {self.format(record)}")

    def play(self):
        logger = logging.getLogger("orchestrator")
        logger.addHandler(self)
        try:
            self._submit()
            self._drive()
            self._check_records()
            assert not self._findings, "\n".join(self._findings[:3])
            return self
        finally:
            logger.removeHandler(self)

    def play_fork(self, at):
        """Fork the run that has just been played, and play the fork in its place."""
        earlier = self.script.calls.total()
        how = {"nonce": "fork", "at": at, "amendment": None, "repeat_effects": True}
        self.world.as_client(
            lambda engine: engine.change(RUN, lambda run: forks.fork(engine, run, "fork", **how))
        )
        self.run_id, self._signals_sent = "fork", 0
        self._drive()
        self._check_records()
        assert not self._findings, "\n".join(self._findings[:3])
        return self.script.calls.total() - earlier

    def check_against(self, clean):
        """The result is that of a run with no faults, and only calls cut off were made again."""
        assert set(self.script.payments.values()) <= {1}, "a once tool was started twice"
        if self.result.stop_code == "STOPPED":
            said, whole = (essence(trial.result)[3] for trial in (self, clean))
            assert self.result.nested or said == whole[: len(said)]
            return
        if self.result.status == "cancelled":
            after = itertools.dropwhile(lambda event: event.type != "run:cancelled", self.log)
            assert {e.type for e in after} <= {
                "run:cancelled",
                "tool:called",
                "callback:delivered",
                "step:lost",
            }
            return
        if self._given_up("step:failed"):
            # A vote goes on without that step, and a resume gives a selector fresh tries.
            assert self.result.status == clean.result.status
            if self.script.has_vote_or_model_selector:
                return
        lost, told, due = self._given_up("callback:failed"), self.script.told, clean.script.told
        assert set(told) <= set(due) and len(set(due) - set(told)) <= lost
        assert essence(self.result) == essence(clean.result)
        assert len(self.script.calls) == len(clean.script.calls)
        repeats = self.script.calls.total() - clean.script.calls.total()
        assert repeats <= sum(event.type == "call:repeated" for event in self.log)
        expected = story(clean.log)
        expected.update({"callback:delivered": -lost, "callback:failed": lost})
        assert story(self.log) == expected

    def _given_up(self, event_type):
        """How many steps have failed in this way since five workers died in them."""
        return sum(e.type == event_type and e.data.error.code == "WORKER_LOST" for e in self.log)

    def _submit(self):
        stored = stored_team.freeze(self.script.team)
        self.script.functions = stored.functions
        # Marked as importable, or workers would leave the run to its own program.
        shared = stored_team.StoredTeam(stored.body, stored.digest, {})
        start = RunStarted(task="Go")
        submission = submissions.Submission(
            self.run_id,
            self.script.team,
            shared,
            start,
            submissions.Placement(budget=self._budget),
            nonce=self._nonce,
        )
        self.world.as_client(lambda engine: submissions.submit(engine, submission))

    @mock.patch.object(runner, "supervise", supervise_in_a_process)
    def _drive(self):
        world = self.world
        if self._operator:
            world.meanwhile = self._meddle
        for move in range(MOST_MOVES):
            if move == MOST_MOVES // 2:
                world.fault_rate, world.meanwhile = 0, lambda: None
            status, deliveries = self._read(lambda tx, run: (run.status, run.deliveries))
            if status in ("completed", "cancelled") and not (world.messages or deliveries):
                return
            if world.random.random() < 0.3:
                self._reply_to_a_request()
            self._maybe_signal()
            if status in ("failed", "paused") and world.random.random() < 0.3:
                self._raise_the_budget()
                self._control(controls.resume)
            world.advance()
            assert not self._findings, "\n".join(self._findings[:3])
        raise AssertionError(f"the run is still {status}")

    def _raise_the_budget(self):
        if self._budget:
            assert self.script.model_calls <= self._budget.model_calls, "the budget was overrun"
            self._budget = Budget(model_calls=self._budget.model_calls + 3)
            self._control(lambda run: budgets.change_budget(run.row, self._budget))

    def _meddle(self):
        self._maybe_signal()
        chance = self.world.random.random()
        if chance < 0.03:
            self._control(controls.pause)
        elif chance < 0.09:
            self._control(controls.resume)
        elif chance < 0.11 and self._cancels:
            self._control(controls.cancel)
        elif chance < 0.11 and self._stops:
            stop = partial(live_changes.stop, reason="enough", to=None)
            with contextlib.suppress(ConflictError):
                self.world.as_client(lambda engine: live_changes.apply(engine, self.run_id, stop))

    def _maybe_signal(self):
        """Send the next signal, be that early or late; or send an old id again with other data."""
        needed, sent, random = self.script.workflow.signals, self._signals_sent, self.world.random
        if not needed or random.random() > 0.25:
            return
        is_new = sent < len(needed) and (not sent or random.random() < 0.7)
        name, data, key = needed[sent] if is_new else random.choice(needed[:sent])
        send = partial(signals.send, name=name, data=data if is_new else "again", signal_id=key)
        with contextlib.suppress(ConflictError):
            self.world.as_client(lambda engine: engine.change(self.run_id, send))
            self._signals_sent = max(self._signals_sent, sent + is_new)

    def _reply_to_a_request(self):
        for request in self._read(lambda tx, run: requests.of_run(tx, self.run_id, "open"))[:1]:
            opened = self._read(lambda tx, run, at=request.opened: runs.event(tx, self.run_id, at))
            question = opened.data.question
            decision, value = (
                ("result", "paid") if question.kind == "in_doubt" else ("approve", None)
            )
            if question.needs_text:
                decision, value = "answer", (*question.choices, "Hello")[0]
            if question.kind == "input" and question.result_schema:
                decision, value = "answer", True
            self._control(
                partial(
                    replies.reply, request_id=request.id, decision=decision, value=value, by="me"
                )
            )

    def _control(self, control):
        with contextlib.suppress(ConflictError):
            self.world.as_client(lambda engine: engine.change(self.run_id, control))

    def _read(self, look):
        return self.world.database.look(lambda tx: look(tx, runs.find(tx, self.run_id)))

    def _before_tool(self, ctx):
        step, place = ctx._site.step.row, ctx._site.journal.place
        rows = self._read(lambda tx, run: calls.rows_at(tx, step, place))
        if step.epoch not in [row.epoch for row in rows]:
            self._findings.append("a tool was called with no intent stored")
        Process.of(ctx._site.step.claim).maybe_stall()

    def _check_commit(self):
        """Something must always be there to move an unfinished run on."""

        def stranded(tx, run):
            if run is None:
                return False
            unfinished = steps.unfinished(tx, self.run_id)
            moving = [
                step
                for step in unfinished
                if step.status in ("ready", "running") or step.due_at is not None
            ]
            if run.deliveries and not any(step.delivery for step in moving):
                return True
            awaited = _awaited_signals(tx, run, unfinished)
            if awaited and awaited & inbox.untaken_names(tx, run.id):  # its wake-up was lost
                return True
            if run.status == "waiting":
                return not (awaited or requests.of_run(tx, self.run_id, "open"))
            own = [step for step in moving if not step.delivery]
            return run.status in ("pending", "running") and not own and run.woken_at is None

        if self._read(stranded):
            self._findings.append(f"the run is stranded at boundary {self.world.boundaries}")

    def _check_records(self):
        engine = self.world.workers[0].engine
        self.result = self._read(lambda tx, run: result_of(engine, tx, run))
        self.log = self._read(lambda tx, run: runs.log(tx, self.run_id, upto=run.last_event))
        assert [event.id for event in self.log] == list(range(1, len(self.log) + 1))
        assert self._read(lambda tx, run: steps.unfinished(tx, self.run_id)) == []

        journal = self._read(
            lambda tx, run: tx.execute(sa.select(tables.calls).filter_by(run_id=run.id)).all()
        )
        settled = {(c.step, c.place): c for c in journal if c.outcome is not None}
        assert len(settled) == sum(call.outcome is not None for call in journal)
        for call in journal:
            first = settled.get((call.step, call.place))
            assert not first or call.started_at <= first.finished_at, "a stored call was made again"
        winners = self.script.workflow.winners.values()
        assert all(len(seen) == 1 for seen in winners), "a race changed its winner"
        if self.result.status == "completed":
            self._check_signals(journal)

    def _check_signals(self, journal):
        """Each signal was stored once, and was taken by one call that nobody cancelled."""
        needed = self.script.workflow.signals
        taken = [
            jsontext.decode(call.outcome)["value"]
            for call in journal
            if call.kind == "signal" and call.outcome and not call.failed
        ]
        assert sorted(taken) == sorted(s.data for s in needed), "a signal was not taken just once"
        stored = [event.data for event in self.log if event.type == "signal:received"]
        assert [(signal.name, signal.data, signal.id) for signal in stored] == needed
        assert not self._read(lambda tx, run: inbox.count_untaken(tx, run.id))


def _awaited_signals(tx, run, unfinished):
    """The names of the signals for which steps have been put aside."""
    aside = [step.number for step in unfinished if step.status in ("asking", "sleeping")]
    waits = calls.open_waits(tx, run.id, aside) if aside else []
    return {wait.name for wait in waits if wait.kind == "signal"}


def essence(result):
    kept = {"status", "output", "agent", "delegation_chain", "reviews", "candidates"}
    tasks = {name: task.model_dump(include=kept) for name, task in result.tasks.items()}
    said = [(message.source, message.content) for message in result.messages]
    return (
        result.status,
        result.output,
        result.stop_code,
        said,
        tasks,
        result.state,
        result.checkpoint,
    )


def story(log):
    """How often each piece of work was recorded."""
    work = (
        "message:",
        "task:drafted",
        "task:completed",
        "delegation:",
        "review:",
        "vote:",
        "speaker:selected",
        "nested:started",
        "callback:",
    )
    return Counter(event.type for event in log if event.type.startswith(work))
