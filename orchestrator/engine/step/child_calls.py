"""A step's call that runs children. It is a wait, which ends when its batch has."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from orchestrator.code import resolver
from orchestrator.code.origin import Origin
from orchestrator.core import jsontext
from orchestrator.core.children import (
    CHILD_FAILED,
    MAX_DEPTH,
    ChildrenEnded,
    ChildrenStarted,
    FanOut,
    Item,
)
from orchestrator.core.code import LOCAL_PREFIX, Reference
from orchestrator.core.definitions.team import Team
from orchestrator.core.errors import CodeError, OrchestratorError, StepError, UsageError
from orchestrator.core.result import ChildResult, RunError
from orchestrator.core.step import Outcome
from orchestrator.core.text import excerpt
from orchestrator.engine.run import admission, batch_changes, item_admission, stored_team
from orchestrator.engine.run.locked_run import LockedRun, step_fields
from orchestrator.engine.run.placement import checked_labels
from orchestrator.engine.run.stored_team import StoredTeam
from orchestrator.engine.step import entries
from orchestrator.engine.step.claim import Claim
from orchestrator.store import accounts, batches, calls, files, runs, steps
from orchestrator.store.tables import CallRow, StepRow
from orchestrator.store.tree_tables import BatchRow
from orchestrator.teams import nested_flows, views


@dataclass(frozen=True)
class _Admitted:
    stored: StoredTeam
    columns: Mapping[str, Any]
    """Those of the batch's row that depend on the code as it is today."""
    starts: Sequence[str]


class ChildCall:
    def __init__(self, claim: Claim, fan_out: FanOut, place: str, caller: str) -> None:
        """`caller` is the place of the function that makes the call."""
        self._claim, self._fan_out, self._place, self._caller = claim, fan_out, place, caller
        self._admitted: _Admitted | None = None
        self.refusal: StepError | None = None

    def prepare(self) -> None:
        """Make submit's checks. They run users' validators, so this is outside any transaction."""
        claim = self._claim
        batch = claim.read(lambda tx: batches.at_place(tx, claim.row, self._place))
        try:
            self._admitted = self._admit(batch)
        except Exception as error:
            # Children that exist keep their team, whatever has become of it since.
            is_begun = batch is not None and batch.status != "unopened"
            code = error.code if isinstance(error, OrchestratorError) else None
            message = f"no child was started: {StepError.of(error)}"
            self.refusal = None if is_begun else StepError(message, code=code, retry=False)

    def _admit(self, batch: BatchRow | None) -> _Admitted:
        claim, fan_out = self._claim, self._fan_out
        lineage = claim.read(lambda tx: claim.repeats.lineage_of_children(tx, self._caller))
        if len(lineage) > MAX_DEPTH:
            message = f"runs are nested {MAX_DEPTH} deep, which is the limit. Flatten them."
            raise UsageError(message, code="TOO_DEEP")
        team, origin = self._team()
        stored = admission.checked_frozen(team, is_embedded=claim.host.is_embedded)
        local = [name for name in stored_team.references(team) if name.startswith(LOCAL_PREFIX)]
        functions = {name: self._lent(name) for name in local} | stored.functions
        if claim.host.is_embedded:
            resolver.keep_for_children(batch.key if batch else self._key, functions)
        options = dict(fan_out.options)
        labels = claim.read(lambda tx: runs.labels_of(tx, [claim.run_id]))[claim.run_id]
        columns = {
            # A worker lends a function only to runs of the name under which it was loaded.
            "team": claim.run_row.team if team.follows_its_parent else team.name,
            "definition": stored.digest,
            "origin": origin.with_functions(functions).encode(),
            "local": bool(local or stored.local),
            "labels": jsontext.encode(labels | checked_labels(options.pop("labels", None))),
            "lineage": jsontext.encode(lineage),
        }
        what, items = None if fan_out.gives == "one" else "items", () if batch else fan_out.items
        starts, refs = item_admission.checked_starts(what, team, items, options, Item())
        if refs:
            claim.write(lambda run: files.attach(run.tx, run.row.id, run.row.tenant, refs))
        return _Admitted(stored, columns, starts)

    def _team(self) -> tuple[Team, Origin]:
        claim, team = self._claim, self._fan_out.team
        origin = Origin(paths=Origin.decode(claim.run_row.origin).paths)
        if isinstance(name := team, str):
            engine = claim.host.engine
            team, origin = claim.read(lambda tx: admission.registered_team(engine, tx, name))
        assert isinstance(team, Team)
        if team.follows_its_parent:
            path = views.path_of(claim.log, claim.row.scope)
            team = team.inside(claim.teams[:-1], nested_flows.queue_around(claim.teams, path))
            origin = Origin.decode(claim.run_row.origin)
        team = admission.with_tasks(team, self._fan_out.options.get("tasks"))
        return admission.with_default_model(claim.teams[-1].as_its_child(team)), origin

    def _lent(self, name: str) -> Any:
        """A lambda of this run's own team, from which the children's was made."""
        if not self._claim.host.is_embedded:
            raise CodeError(f"workers can't import {name}.", code="LOCAL_CODE")
        return self._claim.host.resolver.resolve(self._claim.run_row, Reference(name))

    @property
    def _key(self) -> str:
        return entries.key_of(self._claim.nonce, self._claim.row.number, self._place)

    def open(self, run: LockedRun, step: StepRow, *, is_new: bool) -> None:
        """Store the batch or let it go on. `is_new` says that this start of the call is."""
        tx, admitted, fan_out = run.tx, self._admitted, self._fan_out
        columns: dict[str, Any] = {"step": step.number, "place": self._place}
        columns |= {"concurrency": fan_out.concurrency, "allows_failures": fan_out.allows_failures}
        batch = batches.at_place(tx, step, self._place)
        if admitted and (batch is None or batch.status == "unopened"):
            runs.add_definition(tx, admitted.stored.digest, admitted.stored.body)
            columns |= admitted.columns
            run.row.local = run.row.local or columns["local"]
        elif admitted and isinstance(fan_out.team, Team) and fan_out.team.follows_its_parent:
            runs.add_definition(tx, admitted.stored.digest, admitted.stored.body)
            columns |= {name: admitted.columns[name] for name in ("definition", "origin", "local")}
        if batch is None:
            assert admitted is not None
            fresh = {"key": self._key, "run_id": step.run_id, "made_at": run.row.last_event + 1}
            batch = batches.create(tx, admitted.starts, **fresh, **columns, status="open")
        batches.update(tx, batch, **columns)
        if is_new or batch.status != "ended":
            batch_changes.reopen(run, batch, retries_failures=True)
        if is_new:
            if run.row.root_id is None:  # the account must be there before any child is
                accounts.look_up(tx, run.row, lock=True)
            run.row.has_children = True
            run.append(ChildrenStarted(**_about(step, batch)), step.scope)

    def result(self, record: Mapping[str, Any]) -> Any:
        """What the function gets for a stored outcome."""
        claim, gives, error = self._claim, self._fan_out.gives, record.get("error")
        failure = StepError(**error, place=self._place) if error else None
        if failure and (failure.code != CHILD_FAILED or gives == "nothing"):
            raise failure
        if gives == "nothing":
            return None
        if (found := record.get("value")) is None:
            batch = claim.read(lambda tx: batches.at_place(tx, claim.row, self._place))
            assert batch is not None
            found = map(jsontext.decode, claim.read(lambda tx: batches.results(tx, batch.key)))
        results = [ChildResult.model_validate(data) for data in found]
        if failure:
            first = next(result for result in results if result.status != "completed")
            raised = RunError(str(failure), code=CHILD_FAILED, result=first, results=results)
            raise raised from failure
        return results[0] if gives == "one" else results


def ended_at(run: LockedRun, step: StepRow, row: CallRow) -> float | None:
    batch = batches.at_place(run.tx, step, row.place)
    return batch.ended_at if batch and batch.status == "ended" else None


def end(run: LockedRun, step: StepRow, row: CallRow) -> tuple[dict[str, Any], ChildrenEnded]:
    """The record of an ended batch's outcome, and its event. Many results stay in the items."""
    batch = batches.at_place(run.tx, step, row.place)
    assert batch is not None
    if step.losses:  # this is progress, as any call's outcome is
        steps.update(run.tx, step, losses=0)
    counts = batches.counts_of(batch)
    failed, total = counts["failed"] + counts["cancelled"], counts.total()
    inline = list(map(jsontext.decode, batches.results(run.tx, batch.key))) if total < 2 else None
    record: dict[str, Any] = {"value": inline}
    if failed and not batch.allows_failures:
        statuses = ["failed" if counts["failed"] else "cancelled"]
        [first] = batches.page(run.tx, batch.key, 1, statuses=statuses)
        child = ChildResult.model_validate(jsontext.decode(first.result or ""))
        how = "was cancelled, which is final."
        if child.error:
            how = f"failed ({child.error.code}): {excerpt(child.error.message, 1000)}"
        message = f"the run {child.run_id!r} of {batch.team} {how}"
        if total > 1:
            cure = " Resume to try only those again." if counts["failed"] else ""
            message = (
                f"{failed:,} of {total:,} runs of {batch.team} did not complete.{cure} "
                f"Item {first.number}, the run {child.run_id!r}, {how}"
            )
        record["error"] = {"message": message, "code": CHILD_FAILED, "retry": False}
    return record, ChildrenEnded(**_about(step, batch), failed=failed)


def _about(step: StepRow, batch: BatchRow) -> dict[str, Any]:
    count = batches.counts_of(batch).total()
    return step_fields(step) | {"place": batch.place, "team": batch.team, "count": count}


def store_refusal(
    run: LockedRun, step: StepRow, place: str, columns: dict[str, Any], error: StepError, turn: int
) -> CallRow:
    """Store a refusal as the outcome of a call that was only reached, so it binds no replay."""
    outcome = jsontext.encode(entries.record_of(Outcome(error)))
    ended = {"outcome": outcome, "failed": True, "turn": turn}
    ended |= {"finished_at": run.tx.now, "finished_after": run.row.last_event}
    if not (rows := calls.rows_at(run.tx, step, place)):
        return calls.start(run.tx, step, place, **columns, **ended, epoch=0)
    calls.update(run.tx, step, place, rows[-1].epoch, **ended)
    return CallRow.of(vars(rows[-1]) | ended)
