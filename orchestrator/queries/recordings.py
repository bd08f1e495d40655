"""Making a run's recording."""

import bisect
from base64 import b64encode
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

from orchestrator.core import jsontext
from orchestrator.core.definitions.model import as_model
from orchestrator.core.events import start_of
from orchestrator.core.log import Log
from orchestrator.core.messages import files_of
from orchestrator.core.recordings import (
    FORMAT,
    Origin,
    Reached,
    RecordedCall,
    RecordedConversation,
    RecordedFile,
    RecordedRequest,
    RecordedRun,
    RecordedStep,
    Recording,
)
from orchestrator.core.requests import RequestAnswered, RequestOpened
from orchestrator.core.sent_prompts import Line
from orchestrator.core.state import state_after
from orchestrator.engine.run import reports
from orchestrator.engine.run.cache import Cache
from orchestrator.engine.run.engine import Engine
from orchestrator.engine.run.history import StoredHistory
from orchestrator.engine.run.locked_run import work_of
from orchestrator.engine.step.entries import order_of
from orchestrator.queries.calls import starts_in
from orchestrator.queries.prompts import Prompt, Prompts
from orchestrator.queries.results import ledger_of, request_in, result_of
from orchestrator.store import batches, calls, files, notices, requests, runs, signals, steps, trees
from orchestrator.store.tables import CallRow, RunRow, StepRow
from orchestrator.store.transaction import Transaction
from orchestrator.teams.batch.definition import Batch

_ANSWERED_KINDS = ("model", "tool", "recall")

IsPlayed = Callable[[int | None, str | None], bool]
Strands = dict[str, list[Reached]]


def recording_of(engine: Engine, tx: Transaction, root: RunRow) -> Recording:
    texts, recorded = _Texts(), list[RecordedRun]()
    below = trees.descendants(tx, root) if root.has_children else []
    notices.as_ordered(tx, below)
    played: dict[str, bool] = {}
    for run in (root, *below):
        is_played = played.get(run.batch or "", True)
        recorded.append(_run(engine, tx, run, texts, played, is_played))
    log, recorded[0].events, recorded[0].parent = Log(recorded[0].events), [], None
    origin = _origin(engine, tx, root, log)
    return Recording(
        format=FORMAT,
        exported=tx.now,
        result=result_of(engine, tx, root),
        events=list(log),
        ledger=ledger_of(tx, root),
        origin=origin,
        runs=recorded,
        heads=[jsontext.decode(head) for head in texts.heads],
        lines=[line.as_message() for line in texts.lines],
        files=_files(tx, [root, *below], origin.conversation),
    )


def _files(
    tx: Transaction, tree: Sequence[RunRow], earlier: RecordedConversation | None
) -> list[RecordedFile]:
    refs = [ref for run in tree for ref in files.of_run(tx, run.id)]
    refs += [ref for entry in (earlier.entries if earlier else ()) for ref in files_of(entry)]
    return [
        RecordedFile(**vars(ref), data=b64encode(files.read(tx, tree[0].tenant, ref)).decode())
        for ref in {ref.digest: ref for ref in refs}.values()
    ]


class _Texts:
    """The prompts of a recording, with each line once."""

    def __init__(self) -> None:
        self.heads: dict[str, int] = {}
        self.lines: list[Line] = []
        self._numbers: dict[Line, int] = {}

    def add(self, prompt: Prompt) -> dict[str, Any]:
        slices: list[tuple[int, int]] = []
        for line in prompt.lines:
            start, stop = slices[-1] if slices else (0, 0)
            is_at_end = stop == len(self.lines) and line not in self._numbers
            # At the table's end a short line is cheaper again than a slice of its own.
            if is_at_end or (slices and stop == len(self.lines) and len(line.text) < 100):
                self._add(line)
            if slices and self.lines[stop : stop + 1] == [line]:
                slices[-1] = start, stop + 1
            else:
                at = self._numbers[line] if line in self._numbers else self._add(line)
                slices.append((at, at + 1))
        head = self.heads.setdefault(jsontext.encode(prompt.head), len(self.heads))
        return {"head": head, "lines": slices}

    def _add(self, line: Line) -> int:
        self.lines.append(line)
        return self._numbers.setdefault(line, len(self.lines) - 1)


def _run(
    engine: Engine,
    tx: Transaction,
    run: RunRow,
    texts: _Texts,
    played_batches: dict[str, bool],
    is_played: bool,
) -> RecordedRun:
    log = Log(runs.log(tx, run.id, upto=run.last_event))
    by_number = {step.number: step for step in steps.of_run(tx, run.id)}
    rows = calls.of_run(tx, run.id)
    prompts, plays = Prompts(engine, tx, run, log, by_number, rows), _player(by_number, rows)
    for batch in batches.of_run(tx, run.id) if run.has_children else ():
        played_batches[batch.key] = is_played and plays(batch.step, batch.place)
    strands, rivals = _strands(rows, plays), _rivals_started(rows)
    report = reports.report(tx, run, engine.team(tx, run.definition), log)
    return RecordedRun(
        id=run.id,
        parent=run.parent_id,
        is_played=is_played,
        team=run.team,
        status=run.status,
        output=report.get("output"),
        error=jsontext.decode(run.error or "null"),
        state=state_after(log).data,
        events=list(log),
        steps=[_step(step, strands[n]) for n, step in by_number.items() if not step.delivery],
        calls=[_call(row, prompts, texts, plays, rivals) for row in _final_starts(rows)],
        requests=_requests(tx, run, log, plays),
        unplayed_signals=[
            row.number for row in signals.of_run(tx, run.id) if not plays(row.step, row.place)
        ],
    )


def _player(by_number: dict[int, StepRow], rows: Sequence[CallRow]) -> IsPlayed:
    """Tells whether a replay comes to a place. It runs no tool, callback or memory."""
    skipped = {(row.step, row.place) for row in rows if row.kind in ("tool", "recall")}
    silent = {n for n, step in by_number.items() if step.delivery or work_of(step).keeps_memory}

    def plays(step: int | None, place: str | None) -> bool:
        around = calls.places_around(place or "")
        is_approval = around[0].rpartition(".")[2].startswith(("approval", "again"))
        inside = around[2 if is_approval else 1 :]
        return step not in silent and not any((step, each) in skipped for each in inside)

    return plays


def _final_starts(rows: Sequence[CallRow]) -> list[CallRow]:
    """The starts that ended, and the last start of each call that never did."""
    found = [row for row in starts_in(rows) if row.kind in _ANSWERED_KINDS and row.epoch]
    last = {(row.step, row.place): row for row in found}
    ended = {(row.step, row.place) for row in found if row.outcome}
    return [
        row
        for row in found
        if row.outcome
        or row.forgotten
        or (last[row.step, row.place] is row and (row.step, row.place) not in ended)
        if not row.place.rpartition(".")[2].startswith(("lost", "room"))
    ]


def _strands(rows: Sequence[CallRow], plays: IsPlayed) -> defaultdict[int, Strands]:
    """By step. A place's first row has what its caller gave, whatever a person then changed."""
    firsts = {(row.step, row.place): row for row in sorted(rows, key=lambda row: -row.epoch)}
    found: defaultdict[int, Strands] = defaultdict(dict)
    for row in sorted(firsts.values(), key=lambda row: order_of(row.place)):
        if row.parent is not None and plays(row.step, row.place):
            is_model = row.kind == "model"
            about = None if is_model else jsontext.decode(row.request)
            if row.kind not in ("model", "sleep", "signal"):
                about = jsontext.digest(about)[:12]
            name = "" if is_model else calls.unescaped(row.name)
            strand = found[row.step].setdefault(f"{row.parent}/{row.task}", [])
            strand.append(Reached(kind=row.kind, name=name, about=about))
    return found


def _step(step: StepRow, strands: Strands) -> RecordedStep:
    work, is_done = work_of(step), step.status == "done"
    return RecordedStep(
        number=step.number,
        type=step.type,
        agent=work.agent,
        task=work.task,
        scope=step.scope,
        began=step.claimed_at,
        ended=step.since if is_done else None,
        strands=strands,
    )


def _rivals_started(rows: Sequence[CallRow]) -> dict[tuple[int, str], float]:
    """By step and place: the start of the first call that overtook it within its function."""
    started = {(r.step, r.place): r.started_at for r in sorted(rows, key=lambda r: -r.started_at)}
    handed: defaultdict[tuple[int, str], list[CallRow]] = defaultdict(list)
    for row in sorted(rows, key=lambda row: row.turn or 0):
        if row.turn and row.parent is not None:
            handed[row.step, row.parent].append(row)
    found = {}
    for row in rows:
        line = handed[row.step, row.parent] if row.parent is not None else []
        at = bisect.bisect_right(line, row.made_after or 0, key=lambda each: each.turn or 0)
        if at < len(line) and line[at].place != row.place:
            found[row.step, row.place] = started[row.step, line[at].place]
    return found


def _call(
    row: CallRow,
    prompts: Prompts,
    texts: _Texts,
    plays: IsPlayed,
    rivals: dict[tuple[int, str], float],
) -> RecordedCall:
    around = (rivals.get((row.step, place)) for place in calls.places_around(row.place))
    prompt = prompts.of(row) if row.kind == "model" else None
    outcome = jsontext.decode(row.outcome or row.forgotten or "null")
    if row.kind == "model" and outcome and isinstance(outcome.get("value"), dict):
        outcome["value"].pop("sent", None)  # it points into this database
    return RecordedCall(
        step=row.step,
        place=row.place,
        kind=row.kind,
        name=calls.unescaped(row.name),
        agent=row.agent,
        arguments=None if row.kind == "model" else jsontext.decode(row.request),
        **(texts.add(prompt) if prompt else {}),
        outcome=outcome,
        usage=calls.usage_of(row),
        started=row.started_at,
        rivals_started=min(filter(None, around), default=None),
        finished=row.finished_at if outcome else None,
        was_cancelled=row.cancelled_after is not None,
        is_played=plays(row.step, row.place),
    )


def _requests(tx: Transaction, run: RunRow, log: Log, plays: IsPlayed) -> list[RecordedRequest]:
    found = []
    for row in requests.of_run(tx, run.id):
        opened, answered = log[row.opened - 1].data, row.answered and log[row.answered - 1]
        assert isinstance(opened, RequestOpened)
        answer = answered.data if answered else None
        if opened.question.kind != "in_doubt":  # how that was settled is its call's outcome
            found.append(
                RecordedRequest(
                    question=request_in(row, log),
                    answer=answer if isinstance(answer, RequestAnswered) else None,
                    answered=answered.time.timestamp() if answered else None,
                    is_played=plays(row.step, row.place),
                )
            )
    return found


def _origin(engine: Engine, tx: Transaction, run: RunRow, log: Log) -> Origin:
    team, start = engine.team(tx, run.definition), start_of(log)
    stored = jsontext.decode(runs.definition(tx, run.definition))["team"]
    origin = Origin(
        nonce=run.nonce,
        tenant=run.tenant or None,
        labels=runs.labels_of(tx, [run.id])[run.id],
        model=as_model(team.model).name if team.model else None,
        is_dry=team.is_dry,
        item_of=run.parent_id if team.follows_its_parent else None,
        tasks=stored.get("tasks") if start.tasks_given else None,
    )
    if isinstance(team, Batch):
        given = min(batches.of_run(tx, run.id), key=lambda batch: batch.made_at)
        origin.items = [jsontext.decode(item.start) for item in batches.page(tx, given.key, None)]
        origin.concurrency = team.concurrency
    if run.conversation and start.conversation:
        earlier = StoredHistory(run.conversation, log, Cache(2**40), lambda query: query(tx))
        entries = [list(entry) for entry in earlier.since(0)]
        summary = earlier.summary()
        origin.conversation = RecordedConversation(
            id=start.conversation, entries=entries, summary=summary
        )
    return origin
