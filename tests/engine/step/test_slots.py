"""A step takes one thread, and code that hangs keeps that thread and nothing else."""

import contextvars
import threading

import pytest

from orchestrator import Client, WaitTimeout
from orchestrator.engine.step import runner, slots
from tests.support.teams import crew_of

pytestmark = pytest.mark.filterwarnings("ignore::orchestrator.NoWorkers")

mark = contextvars.ContextVar("mark", default=None)


def test_a_step_is_claimed_run_and_stored_by_one_thread(client, monkeypatch):
    threads = []

    def noting(function):
        return lambda *args, **kwargs: (
            threads.append(threading.get_ident()) or function(*args, **kwargs)
        )

    monkeypatch.setattr(runner, "Claim", noting(runner.Claim))
    monkeypatch.setattr(runner, "supervise", noting(runner.supervise))

    client.run(crew_of(lambda: threads.append(threading.get_ident()) or "done"))

    assert threads == [threads[0]] * 3


def test_the_only_slot_goes_on_without_code_that_hangs(client, monkeypatch):
    monkeypatch.setattr("orchestrator.client.embedded.THREADS", 1)
    over = threading.Event()

    def hang():
        mark.set("of the one that hangs")
        over.wait()

    try:
        hung = client.submit(crew_of(hang, step_timeout=0.1, max_retries=1)).wait()
        assert hung.tasks["job"].cause.code == "STEP_TIMEOUT"
        assert client.run(crew_of(lambda: str(mark.get()))).output == "None"
    finally:
        over.set()


def test_a_timeout_is_kept_though_no_thread_could_be_started_at_first(client, monkeypatch):
    start, over, refused = slots.start, threading.Event(), []

    def refuse_once(slot):
        if threading.current_thread().name == "orchestrator-alarm" and not refused:
            refused.append(slot)
            raise RuntimeError("can't start new thread")
        start(slot)

    monkeypatch.setattr(slots, "start", refuse_once)
    try:
        hung = client.submit(crew_of(lambda: over.wait(), step_timeout=0.1, max_retries=0)).wait()
        assert (hung.tasks["job"].cause.code, len(refused)) == ("STEP_TIMEOUT", 1)
    finally:
        over.set()


def test_an_exit_hands_a_step_back_though_it_may_start_no_thread(monkeypatch):
    began, over = threading.Event(), threading.Event()

    def hang(ctx):
        began.set()
        over.wait()

    def refuse(*_):
        raise RuntimeError("can't create new thread at interpreter shutdown")

    try:
        with monkeypatch.context() as at_exit, Client() as client:
            run = client.submit(crew_of(hang, deps=lambda: None, max_retries=0))
            with pytest.raises(WaitTimeout):
                run.wait(0)
            began.wait()
            at_exit.setattr("orchestrator.core.background._threads.start", refuse)
            at_exit.setattr(slots, "_is_exit_handler", lambda: True)

        with Client() as client:
            assert [step.status for step in client.get(run.id).steps()] == ["ready"]
    finally:
        over.set()
