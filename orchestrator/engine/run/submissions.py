"""Making a run, or finding the one that has its id."""

import secrets
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from orchestrator.core import jsontext
from orchestrator.core.definitions.budget import Budget
from orchestrator.core.definitions.team import Team
from orchestrator.core.errors import ConflictError
from orchestrator.core.events import Event, RunStarted
from orchestrator.core.queues import DEFAULT_QUEUE, DEFAULT_RANK
from orchestrator.engine.run import budgets, stored_team
from orchestrator.engine.run.dispatch import Wakeup
from orchestrator.engine.run.engine import Engine
from orchestrator.engine.run.locked_run import LockedRun
from orchestrator.engine.run.stored_team import StoredTeam
from orchestrator.store import batches, notices, runs
from orchestrator.store.transaction import Transaction


@dataclass(frozen=True)
class Placement:
    """How a run is handled, as opposed to what it does."""

    labels: Mapping[str, str] = field(default_factory=dict)
    tenant: str = ""
    queue: str = DEFAULT_QUEUE
    rank: int = DEFAULT_RANK
    start_at: float | None = None
    start_in: float | None = None
    notify: Mapping[str, str] | None = None
    """The one key is `function` or `task`, and the value is its name."""
    budget: Budget | None = None
    is_local: bool = False
    """Its `notify` is a function that no other process has."""


@dataclass(frozen=True)
class Submission:
    run_id: str
    team: Team
    stored: StoredTeam
    start: RunStarted
    placement: Placement = field(default_factory=Placement)
    origin: str = "{}"
    reserve_for: float = 0
    """For this many seconds, workers leave the run to the process that submitted it."""
    id_is_generated: bool = False
    items: Sequence[str] | None = None
    """For a batch: the first event of each child."""
    nonce: str = field(default_factory=lambda: secrets.token_hex(16))


class Submitted(NamedTuple):
    is_new: bool
    has_that_definition: bool = True


def submit(engine: Engine, submission: Submission) -> Submitted:
    def store(tx: Transaction) -> tuple[Submitted, Wakeup | None]:
        sent_at = tx.now if has_room else notices.UNSENT
        return _create_or_join(engine, tx, submission, sent_at, lambda: _define(tx, submission))

    placement, depths = submission.placement, engine.dispatcher.depths
    engine.look_at_queues(placement.queue)
    has_room = depths is None or depths.take_room(placement.queue, placement.rank)
    submitted, wakeup = engine.database.write(store)
    if wakeup:
        engine.send([wakeup] * has_room, [wakeup] * (not has_room))
    return submitted


def submit_within(engine: Engine, tx: Transaction, submission: Submission) -> Submitted:
    """Submit in a caller's transaction. We never see it commit, so the sweep sends the message."""

    def define() -> None:
        if engine.database.file or tx.connection.get_isolation_level() != "READ COMMITTED":
            _define(tx, submission)  # they could not see a commit of ours
        else:  # in their transaction, the new row would block all who use that team
            engine.database.write(lambda ours: _define(ours, submission))

    return _create_or_join(engine, tx, submission, notices.UNSENT, define)[0]


def _define(tx: Transaction, submission: Submission) -> None:
    """Store the definition as loose, since the run may be rolled back or lose its id."""
    runs.add_definition(tx, submission.stored.digest, submission.stored.body, loose=True)


def _create_or_join(
    engine: Engine,
    tx: Transaction,
    submission: Submission,
    sent_at: float,
    store_definition: Callable[[], None],
) -> tuple[Submitted, Wakeup | None]:
    run_id, placement = submission.run_id, submission.placement
    row = _row(submission, tx.now)
    is_due = (row["start_at"] or 0) <= tx.now
    wake = {"woken_at": sent_at if is_due else None, "due_at": None if is_due else row["start_at"]}
    while not runs.create(tx, **row, **wake):
        look_up = runs.lock if placement.budget else runs.find_and_keep
        if found := look_up(tx, run_id):
            return Submitted(False, _join(engine, LockedRun(tx, found), submission)), None
        store_definition()
    start = submission.start.model_copy(update={"seed": jsontext.digest(submission.nonce)})
    runs.append(tx, run_id, [(Event.of(start, 1, runs.moment(tx.now)), 0)])
    runs.add_labels(tx, run_id, placement.labels)
    if submission.items is not None:
        _add_items(tx, submission, row)
    wakeup = Wakeup(run_id, None, sent_at, placement.queue, placement.rank, placement.tenant)
    return Submitted(True), wakeup if is_due else None


def _add_items(tx: Transaction, submission: Submission, row: Mapping[str, Any]) -> None:
    """Store a batch's items. Its step fills in the children's team when it opens the batch."""
    batches.create(
        tx,
        submission.items or (),
        key=key_of_given_items(submission.nonce),
        run_id=submission.run_id,
        **{name: row[name] for name in ("team", "definition", "origin", "local")},
        made_at=1,
        status="unopened",
        labels="{}",
        lineage="[]",
        concurrency=1,
        allows_failures=False,
    )


def key_of_given_items(nonce: str) -> str:
    return jsontext.digest([nonce, "each"])


def _row(submission: Submission, now: float) -> dict[str, Any]:
    placement = submission.placement
    return {
        "id": submission.run_id,
        "id_is_generated": submission.id_is_generated,
        "team": submission.team.name,
        "definition": submission.stored.digest,
        "nonce": submission.nonce,
        "origin": submission.origin,
        "local": bool(submission.stored.local) or placement.is_local,
        "attended_until": now + submission.reserve_for if submission.reserve_for else 0,
        "last_event": 1,
        "has_children": submission.items is not None or None,
        "tenant": placement.tenant,
        "gate": "new" if placement.tenant else None,
        "queue": placement.queue,
        "rank": placement.rank,
        "start_at": now + placement.start_in if placement.start_in else placement.start_at,
        "notify": placement.notify and jsontext.encode(placement.notify),
        "budget": placement.budget and jsontext.encode(placement.budget.model_dump()),
    }


def _join(engine: Engine, run: LockedRun, submission: Submission) -> bool:
    """Check a repeated submit against the run. Returns whether it has the same definition."""
    if run.row.tenant != submission.placement.tenant:  # first, so that nothing else of it is told
        raise ConflictError(
            f"the run id {run.row.id!r} is taken, and not by this tenant. Use another, such as one "
            "that begins with the tenant's name.",
            run_id=run.row.id,
        )
    revisions = [engine.team(run.tx, digest) for digest in runs.revisions_of(run.tx, run.row)]
    _refuse_to_mix_dry_and_real(run.row.id, revisions, submission.team)
    if differences := list(_differences(run, revisions, submission)):
        raise ConflictError(
            f"run {run.row.id!r} exists, and differs in its {' and '.join(differences)}. "
            "Use a new id for a new run, or the original arguments to go on with that one.",
            run_id=run.row.id,
        )
    if submission.placement.budget and run.row.status not in ("completed", "cancelled"):
        # A job that is run again must not undo what an operator has raised.
        budgets.change_budget(run.row, submission.placement.budget, only_raise=True)
        run.save()
    # Frozen again, so that a field which a later release adds is not taken for an edit.
    current = stored_team.freeze(engine.team(run.tx, run.row.definition))
    return current.digest == submission.stored.digest


def _refuse_to_mix_dry_and_real(run_id: str, revisions: list[Team], team: Team) -> None:
    was_dry = [revision.is_dry for revision in revisions]
    if not all(was_dry) if team.is_dry else any(was_dry):
        kinds = ("real run", "dry run") if team.is_dry else ("dry run", "real run")
        raise ConflictError(
            f"run {run_id!r} is a {kinds[0]}, so it can't answer for a {kinds[1]}. Use a new id"
            + ("." if team.is_dry else ", or delete the dry run."),
            run_id=run_id,
        )


def _differences(run: LockedRun, revisions: list[Team], submission: Submission) -> Iterator[str]:
    """The names of what was asked for then and is asked for now, where the two differ."""
    if run.row.team != submission.team.name:
        yield f"team ({run.row.team!r})"
    first, again = (
        jsontext.plain(start.model_dump()) for start in (run.event(1).data, submission.start)
    )
    for name in again:
        is_asked_for = name not in ("seed", "tasks_given")
        if is_asked_for and jsontext.digest(first[name]) != jsontext.digest(again[name]):
            yield name
    # A crew's own tasks are its code, and an edit of those only warns.
    if first["tasks_given"] or again["tasks_given"]:
        had = (_tasks_in(stored_team.freeze(revision)) for revision in revisions)
        if _tasks_in(submission.stored) not in had:
            yield "tasks"


def _tasks_in(stored: StoredTeam) -> str:
    team = jsontext.decode(stored.body)["team"]
    return jsontext.digest(team.get("team", team).get("tasks"))  # a batch holds its team
