"""Outages, fallbacks, overflow and rate limits, on a scripted model and a clock that moves."""

import pytest

from orchestrator import Agent, GroupChat, Message, RunError, WaitTimeout
from orchestrator.testing import ScriptedModel, call, error
from tests.support.activity import activity
from tests.support.teams import model_crew
from tests.support.waiting import until

pytestmark = pytest.mark.isolated_client


def parked(run):
    """The seconds for which the run's one step has been put aside."""

    def due():
        with pytest.raises(WaitTimeout):
            run.wait(0.01)
        return [step.detail for step in activity(run).steps if step.status == "parked"]

    return int(until(due)[0].split()[2])


def test_short_waits_stay_in_the_worker_and_spend_no_retry(client):
    model = ScriptedModel(error(429, retry_after=0.01), error(503), "Done")

    result = client.run(model_crew(model=model, max_retries=0))

    waits = client.get(result.run_id).events(types="model:unavailable")
    assert (next(waits).data.delay, result.tasks["job"].attempts, result.usage.model_calls) == (
        0.01,
        1,
        1,
    )


def test_a_long_retry_after_parks_the_step(client):
    run = client.submit(model_crew(model=ScriptedModel(error(429, retry_after=900), "Done")))

    assert parked(run) > 800
    client.advance(900)
    assert run.wait().output == "Done"


def test_an_outage_is_ridden_out_for_an_hour_and_then_pauses_the_run(client):
    model = ScriptedModel(error(503, retry_after=600), error(500), error(500, "Still down"), "Done")
    run = client.submit(model_crew(model=model, max_retries=0))
    parked(run)
    client.advance(3000)
    until(lambda: len(model.requests) == 2)
    assert 30 < parked(run) <= 72

    client.advance(601)

    paused = run.wait()
    assert (paused.status, paused.error.code, "Still down" in paused.error.message) == (
        "paused",
        "MODEL_UNAVAILABLE",
        True,
    )
    run.resume()
    assert run.wait().tasks["job"].attempts == 1


@pytest.mark.parametrize("status", [402, 429, 500])
def test_a_fallback_answers_and_is_in_the_ledger(client, status):
    spare = ScriptedModel("Spare")

    result = client.run(model_crew(model=ScriptedModel(error(status), fallbacks=[spare])))

    assert (result.output, list(result.usage_by_model)) == ("Spare", [spare.name])


NO_SUMMARY = error(400)


def texts(request):
    return [turn.text[:4] or "call" for turn in request.turns]


def test_overflow_drops_the_oldest_turns_but_never_the_task_or_half_a_pair(client):
    def read(page: int):
        return f"p{page}: " + "x" * 1000

    model = ScriptedModel(
        *(call("read", page=n) for n in range(3)),
        error(413),
        NO_SUMMARY,
        call("read", page=3),
        "Done",
    )

    result = client.run(model_crew(read, model=model))

    assert texts(model.requests[5]) == ["Your", "[Ear", "call", "p2: "]
    assert texts(model.requests[6]) == ["Your", "[Ear", "call", "p3: "]
    assert model.requests[6].instructions == model.requests[0].instructions
    assert [e.data.dropped for e in client.get(result.run_id).events(types="context:trimmed")] == [
        4,
        6,
    ]


def test_a_declared_context_size_trims_a_chat_beforehand(client):
    model = ScriptedModel(NO_SUMMARY, "Done", context_size=1000, max_tokens=100)
    earlier = [Message("b", f"m{n}: " + "x" * 1000) for n in range(9)]
    run = client.submit(
        GroupChat("c", agents=[Agent("a")], model=model, max_rounds=1), "Task", messages=earlier
    )
    run.send("Last" + "x" * 2000)

    run.wait()

    assert texts(model.requests[1]) == ["[Ear", "Task", "Last"]


def test_a_task_that_cannot_fit_fails_without_retries(client):
    with pytest.raises(RunError, match="Nothing more can be left out"):
        client.run(model_crew(model=ScriptedModel(error(413))))


@pytest.mark.parametrize("limit", [{"max_rpm": 2}, {"max_tpm": 2500, "max_tokens": 1000}])
def test_a_models_limits_hold_across_runs(client, limit):
    model = ScriptedModel(*["x" * 4000] * 3, **limit)
    for _ in range(2):
        client.run(model_crew(model=model))

    run = client.submit(model_crew(model=model))

    assert (parked(run) > 2, len(model.requests)) == (True, 2)
    client.advance(61)
    assert run.wait().status == "completed"


def test_an_estimate_of_tokens_is_corrected_by_what_was_used(client):
    model = ScriptedModel(*["x"] * 5, max_tpm=1500, max_tokens=1000)

    assert [client.run(model_crew(model=model)).output for _ in range(5)] == ["x"] * 5


def test_what_fits_is_recalled_after_a_wait_for_the_rate_limit(client):
    model = ScriptedModel(error(413), "Short", "Done", max_rpm=1)
    team = GroupChat("c", agents=[Agent("a")], model=model, max_rounds=1)
    run = client.submit(team, "Task", messages=[Message("b", "x" * 7000)])
    parked(run)
    client.advance(61)
    until(lambda: len(model.requests) == 2)
    parked(run)

    client.advance(61)

    assert (run.wait().output, texts(model.requests[2])) == ("Done", ["(A s", "Task"])
