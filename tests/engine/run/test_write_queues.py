from orchestrator.core.background import in_thread
from orchestrator.engine.run import write_queues
from orchestrator.engine.run.write_queues import WriteQueues
from tests.support.waiting import until


def test_a_writer_that_hangs_is_passed(monkeypatch):
    monkeypatch.setattr(write_queues, "_PATIENCE_SECONDS", 0.01)
    queues = WriteQueues()

    def write():
        with queues.turn("run"):
            return "written"

    with queues.turn("run"):
        assert in_thread(write, "writer").result(60) == "written"


def test_writers_take_turns_and_only_one_waits_to_claim_a_step(monkeypatch):
    monkeypatch.setattr(write_queues, "_PATIENCE_SECONDS", 60)
    queues = WriteQueues()

    def claim(run_id="run"):
        with queues.turn_to_claim(run_id, 1) as is_needed:
            return is_needed

    with queues.turn("run"):
        first = in_thread(claim, "writer")
        until(lambda: queues._queues["run"].head.locked())
        assert (claim(), claim("another run"), first.done()) == (False, True, False)

    assert (first.result(60), claim()) == (True, True)
