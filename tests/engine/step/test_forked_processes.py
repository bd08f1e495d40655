"""A process that a step's function forks has a copy of the step, and can't act for it."""

import multiprocessing
import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from orchestrator import UsageError, WaitTimeout, workflow
from orchestrator.core.forked_children import ending_forked_children
from tests.support.waiting import until

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


def exit_code_of_a_fork(leave) -> int:
    if (pid := os.fork()) == 0:
        return leave()
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def plain(leave):
    return lambda: exit_code_of_a_fork(leave)


def asynchronous(leave):
    async def fork():
        return exit_code_of_a_fork(leave)

    return fork


@pytest.mark.parametrize("kind", [plain, asynchronous])
@pytest.mark.parametrize(
    ("leave", "code"),
    [(lambda: sys.exit(3), 3), (lambda: os.execv("/missing", ["x"]), 1), (lambda: 99, 0)],
    ids=["exits", "raises", "returns"],
)
def test_a_forked_child_ends_where_it_leaves_the_tool(client, kind, leave, code):
    fork = kind(leave)

    assert client.run(workflow(lambda ctx: ctx.call(fork), name="w")).output == code


def test_a_forked_child_ends_where_it_leaves_a_generator(client):
    def fork():
        yield exit_code_of_a_fork(lambda: sys.exit(3))

    def work(ctx):
        return [ctx.deps, *ctx.call(fork)]

    assert client.run(workflow(work, deps=fork)).output == [3, 3]


def test_a_child_of_another_thread_outlives_the_suspended_code_that_it_collects():
    def suspended():
        with ending_forked_children():
            yield

    def collect():
        code.close()
        os._exit(7)

    with ThreadPoolExecutor() as other_thread:
        other_thread.submit(next, code := suspended()).result()

    assert exit_code_of_a_fork(collect) == 7


def test_a_forked_child_is_refused_the_calls_of_ctx(client):
    def process_id() -> int:
        return os.getpid()

    def work(ctx):
        def in_child():
            with pytest.raises(UsageError, match="forked process"):
                ctx.call(process_id)

        child = multiprocessing.get_context("fork").Process(target=in_child)
        child.start()
        child.join()
        return [child.exitcode, ctx.call(process_id)]

    assert client.run(workflow(work)).output == [0, os.getpid()]


@pytest.mark.filterwarnings("ignore::orchestrator.NoWorkers")
def test_a_programs_forked_child_can_wait_for_the_run_that_its_parent_executes(client):
    has_begun, may_end = threading.Event(), threading.Event()

    def work():
        has_begun.set()
        return may_end.wait(60)

    run = client.submit(workflow(work))
    with pytest.raises(WaitTimeout):
        run.wait(0)
    assert has_begun.wait(60)
    context = multiprocessing.get_context("fork")
    is_waiting = context.Event()

    def wait():
        with pytest.raises(WaitTimeout):
            run.wait(0)
        is_waiting.set()
        assert run.wait().output is True

    (child := context.Process(target=wait, daemon=True)).start()
    assert is_waiting.wait(60)
    may_end.set()

    until(lambda: child.exitcode is not None)
    assert child.exitcode == 0
