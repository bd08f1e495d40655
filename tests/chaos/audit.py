"""Playing the operator for a set of runs, and checking the promise on them afterwards."""

from collections import Counter, defaultdict

from orchestrator.core import jsontext
from orchestrator.engine.step.entries import key_of
from orchestrator.store import calls
from tests.chaos import workload
from tests.simulation.trial import essence, story

UNFINISHED = ["pending", "running", "waiting"]


def reply_to_all(client):
    for request in client.requests():
        run = client.get(request.run_id)
        run.resolve(request.id, result="paid") if request.kind == "in_doubt" else run.approve(
            request.id
        )
    signal_all(client)


def signal_all(client):
    """Send each workflow its next signal, whether it waits for it or not, and its last again."""
    for team in workload.WORKFLOWS:
        for run in client.list(status=UNFINISHED, team=team.name, limit=1000):
            had = [event.data.id for event in run.events(types="signal:received")]
            for key in had[-1:]:
                assert not run.signal("news", "again", id=key), "a repeated id counted as new"
            for key in workload.SIGNALS[len(had) :][:1]:
                run.signal("news", key, id=key)


def have_ended(client):
    reply_to_all(client)
    return not client.list(status=UNFINISHED, limit=1)


def audit(client, runs, references, trace, provider):
    """`references` are fault-free runs, by team. Returns the figures."""
    expected = {
        name: (essence(run.result()), story(run.events())) for name, run in references.items()
    }
    intents, figures, model_intents = Counter(), Counter(), 0
    for run in [*references.values(), *runs]:
        result, log = run.result(), list(run.events())
        assert (essence(result), story(log)) == expected[result.team], f"{run} {result.error}"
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
            assert not stored or starts[-1].started_at <= stored.finished_at, (
                "a stored call was made again"
            )
            intents[key_of(nonce, step, place)] = len(starts)
            if stored and stored.kind in ("model", "tool"):
                figures["calls"] += 1
                figures["calls repeated"] += len(starts) - 1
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
