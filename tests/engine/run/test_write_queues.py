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


def test_a_writer_waits_only_for_those_of_its_own_run(monkeypatch):
    monkeypatch.setattr(write_queues, "_PATIENCE_SECONDS", 60)
    queues = WriteQueues()

    def write(run_id="run"):
        with queues.turn(run_id):
            return "written"

    with queues.turn("run"):
        second = in_thread(write, "writer")
        until(lambda: queues._queues["run"].head.locked())
        assert (write("another run"), second.done()) == ("written", False)

    assert second.result(60) == "written"
