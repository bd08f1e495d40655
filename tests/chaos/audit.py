"""Playing the operator for a set of runs, and checking the promise on them afterwards."""

import itertools
from collections import Counter, defaultdict

import sqlalchemy as sa

from orchestrator import Budget
from orchestrator.core import jsontext
from orchestrator.engine.run import budgets
from orchestrator.engine.step.entries import key_of
from orchestrator.queries.tenants import named
from orchestrator.store import accounts, calls, searches, tables, trees
from orchestrator.store.accounts import Spending
from tests.chaos import repeats, workload
from tests.simulation.trial import essence, story
from tests.support.waiting import until

UNFINISHED = ["pending", "running", "waiting"]


def reply_to_all(client):
    for request in client.requests():
        run = client.get(request.run_id)
        run.resolve(request.id, result="paid") if request.kind == "in_doubt" else run.approve(
            request.id
        )
    signal_all(client)
    resume_trees(client)
    raise_the_cap(client)


def raise_the_cap(client):
    """No capped run is resumed by hand."""
    tenant = client.tenant("capped")
    if tenant.capped and tenant.usage.model_calls == tenant.budget.model_calls:
        more = Budget(model_calls=tenant.budget.model_calls + workload.CAP_STEP)
        client.set_tenant("capped", budget=more)


def check_limits(client):
    capped, steady = client._backend.query(lambda tx: named(tx, ["capped", "steady"]))
    assert capped.usage.model_calls <= capped.budget.model_calls, capped
    assert steady.running <= steady.max_running, steady


def check_account(client):
    """The capped tenant's account equals its journals. Returns its model calls."""

    def look(tx):
        roots = searches.newest(tx, searches.Filter(tenant="capped"), None)
        ledgers = (call for root in roots for call in calls.ledger(tx, root))
        return sum(Spending.of(call).model_calls for call in ledgers), named(tx, ["capped"])

    made, [capped] = client._backend.query(look)
    assert made == capped.usage.model_calls <= capped.budget.model_calls, f"{made} calls: {capped}"
    return made


def most_at_work(client):
    """The most runs of `steady` that were ever at work at once, by their logs."""
    changes = []
    for run in client.list(tenant="steady"):
        _submitted, let_in, *_, ended = run.events()
        # A commit's events have the time at which it began, which may be before it got its lock.
        changes += [(max(let_in.time, min(s.claimed_at for s in run.steps())), 1), (ended.time, -1)]
    return max(itertools.accumulate(change for _, change in sorted(changes)))


def resume_trees(client):
    """Resume the trees that a child has failed, and raise each budget that is spent."""
    for team in workload.TREES:
        for run in client.list(status=["failed", "paused"], team=team.name, limit=1000):
            result = run.result()
            if result.error and result.error.code == "BUDGET_EXCEEDED":
                limit, spent = result.budget.model_calls, check_budget(client, run)
                more = workload.BUDGET_STEP * (spent == limit)  # else it paused before a raise
                run.resume(budget=Budget(model_calls=limit + more))
            elif result.error and result.error.code != "TENANT_BUDGET_EXCEEDED":
                assert "until the operator resumes it" in result.error.message, result.error
                run.resume()


def check_budget(client, run):
    """Returns the model calls that a tree has been charged for, which its budget must cover."""

    def look(tx, row):
        made = sum(Spending.of(call).model_calls for call in calls.ledger(tx, row))
        return made, accounts.look_up(tx, row)[1].model_calls, budgets.budget_of(row).model_calls

    made, charged, limit = client._backend.read(run.id, look)
    assert made == charged <= limit, f"{run}: {made} calls, {charged} charged, {limit} allowed"
    return charged


def database_time(client):
    return client._backend.query(lambda tx: tx.now)


def check_halted(client, root, since):
    """No run of the tree has begun to store a call after that time."""

    def look(tx, row):
        call = tables.calls.c
        query = sa.select(call.run_id, call.name, call.started_at - since).where(
            call.kind.in_(["model", "tool"]), call.epoch > 0, call.started_at > since
        )
        return tx.execute(query.where(trees.is_within(row, call.run_id))).all()

    late = client._backend.read(root.id, look)
    assert not late, f"{root} is {root.status} and made calls: {late} in {whole_tree(root)}"


def whole_tree(run):
    return [run, *(below for child in run.children() for below in whole_tree(child))]


def kinds_of(roots):
    return {run.team.kind for root in roots for run in whole_tree(root)}


def outcome_of(root):
    return [(essence(run.result()), story(run.events())) for run in whole_tree(root)]


def signal_all(client):
    """Send each workflow its next signal, whether it waits for it or not, and its last again."""
    for team in workload.WORKFLOWS:
        for run in client.list(status=UNFINISHED, team=team.name, limit=1000):
            had = [event.data.id for event in run.events(types="signal:received")]
            for key in had[-1:]:
                assert not run.signal("news", "again", id=key), "a repeated id counted as new"
            for key in workload.SIGNALS[len(had) :][:1]:
                run.signal("news", key, id=key)


def see_to_the_end(client, timeout=60):
    def left():
        going_on = client.list(status=[*UNFINISHED, "paused"], limit=20, children=True)
        return going_on or client.list(status="failed", limit=20)

    try:
        until(lambda: reply_to_all(client) or not left(), "every run to end", timeout)
    except AssertionError as error:
        for run in left():
            shown = {"run_id", "team", "status", "error", "parent_run_id", "children", "requests"}
            error.add_note(f"{run.result().model_dump(include=shown)} {run.steps()}")
        raise


def audit(client, runs, references, trace, provider, others=()):
    """`references` are fault-free runs, by team; `others` have none. Returns the figures."""
    assert repeats.recorded(client) == [], "a stored call was made again"
    expected = {name: outcome_of(run) for name, run in references.items()}
    intents, figures, model_intents = Counter(), Counter(), 0
    roots = [*references.values(), *runs]
    for root in roots:
        result = root.result()
        assert outcome_of(root) == expected[result.team], f"{root} {result.error}"
        if result.budget:
            figures["model calls on a tree's budget"] += check_budget(client, root)
    for run in (run for root in [*roots, *others] for run in whole_tree(root)):
        result, log = run.result(), list(run.events())
        figures["children"] += result.parent_run_id is not None
        assert [event.id for event in log] == list(range(1, len(log) + 1))
        nonce, journal = client._backend.read(
            run.id, lambda tx, row: (row.nonce, calls.of_run(tx, row.id))
        )
        journal = [call for call in journal if call.epoch]  # the others were only reached
        taken = [c.outcome for c in journal if c.kind == "signal" and c.outcome and not c.failed]
        if any(team.name == result.team for team in workload.WORKFLOWS):
            values = sorted(jsontext.decode(outcome)["value"] for outcome in taken)
            assert values == sorted(workload.SIGNALS), "a signal was not taken just once"
            figures["signals taken"] += len(taken)
        model_intents += sum(call.kind == "model" for call in journal)
        by_place = defaultdict(list)
        for call in journal:
            by_place[call.step, call.place].append(call)
        for (step, place), starts in by_place.items():
            [stored] = [call for call in starts if call.outcome] or [None]
            intents[key_of(nonce, step, place)] = len(starts)
            if stored and stored.kind in ("model", "tool"):
                figures["calls"] += 1
                raised = sum(bool(call.failed and call.finished_at) for call in starts[:-1])
                figures["calls repeated"] += len(starts) - 1 - raised
        asked = (event.data.question for event in log if event.type == "request:opened")
        figures["once calls left in doubt"] += sum(
            question.kind == "in_doubt" for question in asked
        )

    started = Counter(note["key"] for note in trace.notes())
    assert all(count <= intents[key] for key, count in started.items()), "a call had no intent"
    assert 0 < len(provider.requests) <= model_intents, "a model call had no intent"
    payments = Counter(note["key"] for note in trace.notes("once"))
    assert set(payments.values()) == {1}, "a once call was started twice"
    return dict(figures) | {"once calls started": len(payments)}
