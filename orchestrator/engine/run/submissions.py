"""Making a run, or finding the one that has its id."""

import contextlib
import secrets
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

from orchestrator.core import jsontext
from orchestrator.core.conversations import IfBusy
from orchestrator.core.definitions.budget import Budget
from orchestrator.core.definitions.team import Team
from orchestrator.core.errors import ConflictError, RunNotFound, StorageError
from orchestrator.core.events import Event, RunStarted
from orchestrator.core.file_refs import FileRef
from orchestrator.core.queues import DEFAULT_QUEUE, DEFAULT_RANK
from orchestrator.engine.run import answers, budgets, orders, stored_team, tree_controls
from orchestrator.engine.run.dispatch import Wakeup
from orchestrator.engine.run.engine import Engine
from orchestrator.engine.run.locked_run import LockedRun, give_order
from orchestrator.engine.run.stored_team import StoredTeam
from orchestrator.store import batches, conversations, files, notices, runs
from orchestrator.store.conversation_tables import ConversationRow
from orchestrator.store.drafts import NewRunDraft
from orchestrator.store.tables import BEHIND, RunRow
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
    if_busy: IfBusy = "queue"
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
    files_of_items: Sequence[FileRef] = ()
    nonce: str = field(default_factory=lambda: secrets.token_hex(16))


class Submitted(NamedTuple):
    run_id: str
    """It is not the submission's if that answered a request."""
    is_new: bool
    has_that_definition: bool = True
    own: Sequence[Wakeup] = ()
    others: Sequence[Wakeup] = ()
    """The messages for the new run, and for those that it interrupts."""


def submit(engine: Engine, submission: Submission) -> Submitted:
    def store(tx: Transaction) -> Submitted:
        sent_at = tx.now if has_room else notices.UNSENT
        return _create_or_join(engine, tx, submission, sent_at, lambda write: write(tx))

    if _may_answer(submission) and (asked := engine.database.read(partial(_asked, submission))):
        answer = partial(_answer, submission, asked)
        with contextlib.suppress(RunNotFound):
            if tree_controls.change(engine, asked.request.run_id, answer):
                return Submitted(asked.root.id, is_new=False)
    placement, depths = submission.placement, engine.dispatcher.depths
    engine.look_at_queues(placement.queue)
    has_room = depths is None or depths.take_room(placement.queue, placement.rank)
    submitted = engine.database.write(store)
    own = list(submitted.own)
    engine.send(own * has_room, own * (not has_room))
    for other in submitted.others:  # at once, since it may hold the only slot
        with contextlib.suppress(RunNotFound, StorageError):  # the sweep makes good its order
            engine.change(other.run_id, lambda run: None, patience=0)
    return submitted


def draft_of(engine: Engine, submission: Submission, now: float) -> LockedRun | None:
    """A draft that makes the run, or None if it has parts that take a transaction to store."""
    start = submission.start
    if start.conversation or start.all_files or submission.items is not None:
        return None
    row = runs.new_row(now, **_row(submission, now))
    draft = NewRunDraft(row, now, engine.database.schema)
    run = LockedRun(draft, RunRow.of(row))
    engine.cache.logs.begin(run.row, _add_start(draft, submission))
    return run


def submit_within(engine: Engine, tx: Transaction, submission: Submission) -> Submitted:
    """Submit in a caller's transaction. We never see it commit, so the sweep sends the message."""

    def store_shared(write: Callable[[Transaction], None]) -> None:
        if engine.database.file or tx.connection.get_isolation_level() != "READ COMMITTED":
            write(tx)  # they could not see a commit of ours
        else:  # in their transaction, the new row would block all who use that team or file
            engine.database.write(write)

    asked = _asked(submission, tx) if _may_answer(submission) else None
    if asked and (row := runs.lock(tx, asked.request.run_id)):
        orders.carry_out(run := LockedRun(tx, row), engine.team)
        has_answered = _answer(submission, asked, run)
        run.save()
        if has_answered:
            return Submitted(asked.root.id, is_new=False)
    return _create_or_join(engine, tx, submission, notices.UNSENT, store_shared)


def _may_answer(submission: Submission) -> bool:
    placement = submission.placement
    return bool(submission.start.conversation) and not (placement.start_at or placement.start_in)


def _asked(submission: Submission, tx: Transaction) -> answers.Asked | None:
    return answers.question_for(tx, submission.placement.tenant, submission.team, submission.start)


def _answer(submission: Submission, asked: answers.Asked, run: LockedRun) -> bool:
    return answers.answer(run, asked, submission.run_id, submission.start)


def _define(tx: Transaction, submission: Submission) -> None:
    """Store the definition as loose, since the run may be rolled back or lose its id."""
    runs.add_definition(tx, submission.stored.digest, submission.stored.body, loose=True)


def _create_or_join(
    engine: Engine,
    tx: Transaction,
    submission: Submission,
    sent_at: float,
    store_shared: Callable[[Callable[[Transaction], None]], None],
) -> Submitted:
    run_id, placement = submission.run_id, submission.placement
    row = _row(submission, tx.now)
    is_due = (row["start_at"] or 0) <= tx.now
    wake = {"woken_at": sent_at if is_due else None, "due_at": None if is_due else row["start_at"]}
    look_up = runs.lock if placement.budget else runs.find_and_keep
    conversation = None
    # A run is locked before its conversation, so one that has this id is looked for first.
    if submission.start.conversation and not look_up(tx, run_id):
        name = submission.start.conversation
        conversation = conversations.lock_or_create(tx, placement.tenant, name)
        if answered := answers.answered_with(tx, conversation, run_id, submission.start):
            return Submitted(answered, is_new=False)
        ordinal = conversation.last_ordinal + 1
        row |= {"conversation": conversation.key, "ordinal": ordinal, "gate": BEHIND}
    ahead = _runs_ahead(tx, conversation, submission) if conversation else []
    while not runs.create(tx, runs.new_row(tx.now, **row, **wake)):
        if found := look_up(tx, run_id):
            return Submitted(run_id, False, _join(engine, LockedRun(tx, found), submission))
        store_shared(lambda chosen: _define(chosen, submission))
    if conversation:
        conversations.update(tx, conversation, last_ordinal=row["ordinal"])
    _add_start(tx, submission)

    def store_file(ref: FileRef) -> None:
        store_shared(lambda to: files.add(to, placement.tenant, ref, loose=to is not tx))

    refs = [*submission.start.all_files, *submission.files_of_items]
    files.attach(tx, run_id, placement.tenant, refs, store_file)
    if submission.items is not None:
        _add_items(tx, submission, row)
    wakeup = Wakeup(run_id, None, sent_at, placement.queue, placement.rank, placement.tenant)
    return Submitted(run_id, True, own=[wakeup] * is_due, others=give_order(tx, "interrupt", ahead))


def _add_start(tx: Transaction, submission: Submission) -> Event:
    """Store a new run's labels and its first event, which is returned."""
    seed = submission.start.seed or jsontext.digest(submission.nonce)
    first = Event.of(submission.start.model_copy(update={"seed": seed}), 1, runs.moment(tx.now))
    runs.append(tx, submission.run_id, [(first, 0)])
    runs.add_labels(tx, submission.run_id, submission.placement.labels)
    return first


def _runs_ahead(
    tx: Transaction, conversation: ConversationRow, submission: Submission
) -> list[RunRow]:
    """The runs to interrupt. Raises ConflictError if the submit is to be rejected."""
    if_busy = submission.placement.if_busy
    if if_busy == "interrupt":
        return conversations.unended(tx, conversation)
    busy = conversations.current(tx, conversation) if if_busy == "reject" else None
    if busy and not runs.find(tx, submission.run_id):  # the same submit may have just committed
        raise ConflictError(
            f"the conversation {conversation.id!r} is busy: its run {busy.id!r} is {busy.status}. "
            'Send the message once that has ended, or with if_busy="queue" or "interrupt".',
            code="CONVERSATION_BUSY",
            run_id=busy.id,
        )
    return []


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
