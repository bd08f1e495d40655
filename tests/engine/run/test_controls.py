"""Retries, timeouts, pause, resume and cancel."""

import pickle

import pytest

from orchestrator import ConflictError, RunError
from tests.support import functions
from tests.support.activity import activity
from tests.support.teams import brittle_crew, chat_of, crew_of, traced_crew
from tests.support.waiting import until

pytestmark = pytest.mark.filterwarnings("ignore::orchestrator.NoWorkers")


def test_a_failed_attempt_is_retried_and_repeats_no_finished_call(anywhere, trace, background):
    trace.break_("second")
    run = anywhere.submit(crew_of(functions.act_twice, max_retries=50), inputs=trace.inputs)
    waiting = background(run.wait)
    until(lambda: list(run.events(types="step:retrying")))
    trace.mend("second")

    result = waiting.result()

    assert result.output == "first done, second done"
    assert result.tasks["job"].attempts == len(trace.notes("second")) > 1
    assert len(trace.notes("first")) == 1
    assert len({note["key"] for note in trace.notes("second")}) == 1
    assert trace.notes("first")[0]["key"] != trace.notes("second")[0]["key"]


def test_three_retries_back_off_and_then_fail_the_run(client, trace):
    trace.break_("b")

    with pytest.raises(RunError, match="b is broken") as raised:
        client.run(traced_crew, inputs=trace.inputs)

    error = pickle.loads(pickle.dumps(raised.value))
    assert (error.code, str(error)) == ("CREW_TASK_EXECUTION_FAILED", str(raised.value))
    assert [note["attempt"] for note in trace.notes("b")] == [1, 2, 3, 4]
    tasks = error.result.tasks
    assert [task.status for task in tasks.values()] == ["completed", "failed", "pending"]
    assert tasks["b"].attempts == 4
    events = list(client.get(error.result.run_id).events(types=["step:retrying", "step:failed"]))
    delays = [event.data.delay for event in events[:3]]
    assert delays == sorted(delays)
    for earlier, later, delay in zip(events, events[1:], delays, strict=False):
        assert (later.time - earlier.time).total_seconds() >= delay


def test_resume_retries_what_failed_and_keeps_finished_work(anywhere, trace):
    trace.break_("b")
    run = anywhere.submit(brittle_crew, inputs=trace.inputs)
    assert run.wait().status == "failed"
    trace.mend("b")

    run.resume()

    assert run.status in ("running", "completed")
    result = run.wait()
    assert (result.status, result.error, result.tasks["b"].attempts) == ("completed", None, 2)
    assert trace.order == ["a", "b", "b"]


def test_resume_gives_a_full_set_of_attempts(client, trace):
    trace.break_("turn 1")
    run = client.submit(chat_of(functions.speak, max_retries=1), "Go", inputs=trace.inputs)
    run.wait()

    run.resume()

    assert run.wait().status == "failed"
    assert [note["attempt"] for note in trace.notes()] == [1, 2, 3, 4]


def test_run_resumes_a_failed_run_and_submit_does_not(anywhere, trace, run_id):
    options = {"inputs": trace.inputs, "run_id": run_id}
    trace.break_("b")
    anywhere.submit(brittle_crew, **options).wait()
    trace.mend("b")

    assert anywhere.submit(brittle_crew, **options).wait().status == "failed"
    assert anywhere.run(brittle_crew, **options).status == "completed"


def test_a_step_that_hangs_is_timed_out_and_retried(anywhere, trace):
    run = anywhere.submit(crew_of(functions.hang_at_first, step_timeout=1), inputs=trace.inputs)

    assert run.wait().output == "in time"
    assert next(run.events(types="step:retrying")).data.error.code == "STEP_TIMEOUT"
    trace.reached("saw cancel")


def test_pause_parks_a_step_before_its_next_call(anywhere, trace, background):
    trace.hold("first")
    run = anywhere.submit(crew_of(functions.act_twice), inputs=trace.inputs)
    waiting = background(run.wait)
    trace.reached("first")

    run.pause()
    trace.release("first")

    assert (waiting.result().status, waiting.result().error) == ("paused", None)
    until(lambda: [step.status for step in activity(run).steps] == ["parked"])
    assert trace.order == ["first", "between"]
    run.resume()
    assert run.wait().tasks["job"].attempts == 1
    assert trace.order == ["first", "between", "between", "second"]


def test_a_paused_run_keeps_the_result_in_flight_and_starts_nothing(anywhere, trace, background):
    trace.hold("a")
    run = anywhere.submit(traced_crew, inputs=trace.inputs)
    background(run.wait)
    trace.reached("a")

    run.pause()
    trace.release("a")

    until(lambda: run.result().tasks["a"].status == "completed")
    assert activity(run).steps == []
    assert anywhere.run(traced_crew, inputs=trace.inputs, run_id=run.id).status == "paused"
    run.resume()
    assert run.wait().status == "completed"
    assert trace.order == ["a", "b", "c"]


def test_cancel_is_final_and_tells_the_step(anywhere, trace, background, run_id):
    crew = crew_of(functions.watch_for_cancel, "a", "b")
    waiting = background(anywhere.run, crew, inputs=trace.inputs, run_id=run_id)
    trace.reached("watching")
    run = anywhere.get(run_id)

    run.cancel()
    run.cancel()

    trace.reached("saw cancel")
    assert waiting.exception().code == "RUN_CANCELLED"
    assert [task.status for task in run.result().tasks.values()] == ["cancelled", "cancelled"]
    for control in (run.resume, run.pause):
        with pytest.raises(ConflictError, match="is cancelled"):
            control()
    assert list(run.events())[-1].type == "run:cancelled"


def test_a_call_that_outlives_a_cancel_is_recorded_and_the_next_is_not_made(
    anywhere, trace, background
):
    trace.hold("first")
    run = anywhere.submit(crew_of(functions.act_twice), inputs=trace.inputs)
    background(run.wait)
    trace.reached("first")

    run.cancel()
    trace.release("first")

    called = until(lambda: list(run.events(types="tool:called")))
    assert [event.data.tool for event in called] == ["act"]
    assert (run.status, trace.notes("between"), trace.notes("second")) == ("cancelled", [], [])


def test_a_completed_run_stays_completed(anywhere):
    run = anywhere.submit(crew_of(functions.echo))
    before = run.wait()

    run.resume()
    for control in (run.pause, run.cancel):
        with pytest.raises(ConflictError, match="is completed"):
            control()

    assert run.result() == before
