"""A conversation lets its runs in one at a time, each when all before it have ended.

Until then a run is `pending`, and its gate is `behind`. Letting it in *seals* the runs before it:
their messages are numbered, and they can no longer be resumed. The new run takes over the last
one's state and agent.
"""

from typing import Any

from orchestrator.core.conversations import ConversationJoined, HistorySummarised
from orchestrator.core.definitions.team import Team
from orchestrator.core.errors import ConflictError
from orchestrator.core.events import start_of
from orchestrator.core.log import Log
from orchestrator.core.messages import USER
from orchestrator.core.requests import RequestOpened
from orchestrator.core.result import LIVE
from orchestrator.core.state import StateChanged, state_after
from orchestrator.core.transcript import MessageReceived
from orchestrator.engine.run import history, leftovers, reports
from orchestrator.engine.run.locked_run import LockedRun, give_order
from orchestrator.engine.run.revisions import TeamOf
from orchestrator.store import conversations, requests, runs
from orchestrator.store.conversation_tables import ConversationRow
from orchestrator.store.conversations import Pointer
from orchestrator.store.tables import BEHIND, RunRow
from orchestrator.store.transaction import Transaction
from orchestrator.teams import views
from orchestrator.teams.kinds import KINDS
from orchestrator.teams.scopes import ROOT


def lets_in(run: LockedRun, team_of: TeamOf) -> bool:
    """Let a run into its conversation if its turn has come, and return whether it is in."""
    tx, row = run.tx, run.row
    if row.gate != BEHIND or not run.live:
        return row.gate != BEHIND
    conversation = conversations.lock(tx, row)
    earlier = conversations.unsealed_before(tx, conversation, row)
    if earlier is None:
        if (current := conversations.current(tx, conversation)) and current.open_requests:
            run.outbox += give_order(tx, "turn", [current])  # it may have to make way
        return False
    count = conversations.count_messages(tx, conversation.key)
    logs = {each.id: _log_of(tx, each) for each in earlier}
    for each in earlier:
        said = history.said_in(tx, each, team_of(tx, each.definition), logs[each.id])
        conversations.add_messages(tx, conversation.key, count, said)
        _keep_summary(tx, conversation, each, logs[each.id], said, count)
        count += len(said)
    conversations.update(tx, conversation, sealed=(row.ordinal or 0) - 1)

    joined, state = ConversationJoined(earlier=count), dict[str, Any]()
    begun = [each for each in earlier if each.gate != BEHIND]
    if last := begun[-1] if begun else conversations.last_begun_before(tx, row):
        log, team = logs.get(last.id) or _log_of(tx, last), team_of(tx, last.definition)
        is_cut_short = leftovers.was_cut_short(tx, last, team)
        state = leftovers.state_of(tx, last, log) if is_cut_short else state_after(log).data
        unreported = leftovers.unreported_calls(tx, last, team) if is_cut_short else ()
        joined = ConversationJoined(earlier=count + bool(unreported), unreported=unreported)
        joined = _with_agent(run, joined, last, team, log)
    for each in earlier:  # what was given with a message counts, even if its run never began
        state = state | (state_after(logs[each.id]).data if each.gate == BEHIND else {})
    _take_over_state(run, state)
    if conversation.summary_run:
        where = conversation.summary_run, conversation.summary_event, conversation.summary_covers
        joined = joined.model_copy(update={"summary": where})
    event = run.append(joined)
    if joined.unreported:
        conversations.add_messages(tx, conversation.key, count, [Pointer(row.id, row.team, event)])
    row.gate = None
    run.send_to_the_gate()
    return True


def _log_of(tx: Transaction, run: RunRow) -> Log:
    return Log(runs.log(tx, run.id, upto=run.last_event))


def _keep_summary(
    tx: Transaction,
    conversation: ConversationRow,
    run: RunRow,
    log: Log,
    said: list[Pointer],
    first: int,
) -> None:
    """Point to the run's last summary. The run counted its entries without those of requests."""
    for event in reversed(views.view(log, ROOT)):
        if isinstance(event.data, HistorySummarised) and (covers := event.data.covers):
            numbers = [
                number
                for number, each in enumerate(said, first + 1)
                if each.event is log[0] or isinstance(each.event.data, MessageReceived)
            ]
            numbers[:0] = [first] * len(start_of(log).history)  # which are no entries of ours
            covers = covers if covers <= first else numbers[covers - first - 1]
            where = {"summary_run": run.id, "summary_event": event.id, "summary_covers": covers}
            conversations.update(tx, conversation, **where)
            return


def _take_over_state(run: LockedRun, left: dict[str, Any]) -> None:
    """The keys that this run was given keep their values."""
    if not left:
        return
    own = state_after(Log(runs.log(run.tx, run.row.id, upto=run.found_events))).data
    if taken := {key: value for key, value in left.items() if key not in own}:
        run.append(StateChanged(values=taken))


def _with_agent(
    run: LockedRun, joined: ConversationJoined, last: RunRow, team: Team, log: Log
) -> ConversationJoined:
    if last.team != run.row.team or not KINDS[team.kind].keeps_speaker:
        return joined
    joining = history.joining_in(log)
    before = joining[1] if joining else ConversationJoined()
    agent = reports.report(run.tx, last, team, log)["agent"] or start_of(log).agent or before.agent
    handed = (e.data for e in reversed(log) if isinstance(e.data, MessageReceived) and not e.scope)
    guests = (turn.guest for turn in handed if turn.message.handoff == agent)
    guest = next(guests, before.guest if before.agent == agent else None)
    return joined.model_copy(update={"agent": agent, "guest": guest})


def must_make_way(run: LockedRun, team_of: TeamOf) -> bool:
    """Whether a chat waits for the user to speak, whose next message is in line already.

    That message is no answer, since it was written before the question. But a chat that always
    hands back to the user would never end, and so never let it in.
    """
    tx, row = run.tx, run.row
    is_in = row.conversation and row.gate is None and (run.live or row.status == "waiting")
    if not (is_in and row.open_requests == 1 and team_of(tx, row.definition).has_transcript):
        return False
    [request] = requests.of_run(tx, row.id, "open")
    opened = run.event(request.opened).data
    assert isinstance(opened, RequestOpened)
    question, is_own = opened.question, request.step is None and request.scope == ROOT
    if not (is_own and question.kind == "input" and question.agent == USER) or question.choices:
        return False
    successor = conversations.current(tx, conversations.lock(tx, row), after=row.ordinal or 0)
    return bool(successor and successor.status in LIVE and (successor.start_at or 0) <= tx.now)


def is_sealed(run: LockedRun) -> bool:
    """Whether a later run of its conversation has begun. None can begin until the commit."""
    row = run.row
    return bool(row.conversation) and conversations.lock(run.tx, row).sealed >= (row.ordinal or 0)


def refuse_if_sealed(run: LockedRun, verb: str, cure: str) -> None:
    if is_sealed(run):
        raise ConflictError(
            f"run {run.row.id!r} can't be {verb}, since its conversation has gone on from it. "
            f"{cure}",
            code="CONVERSATION_MOVED_ON",
            run_id=run.row.id,
        )
