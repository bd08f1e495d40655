"""Single faults that need a stage of their own."""

import contextlib
import itertools
import resource
import select
import socket
import socketserver
import threading

import pytest

from orchestrator import Agent, Client, GroupChat, Task
from orchestrator.engine.run.coordinator import coordinate
from orchestrator.store import calls, searches, steps
from tests.chaos import repeats, workload
from tests.chaos.audit import audit, see_to_the_end
from tests.support import functions
from tests.support.processes import CODE
from tests.support.teams import chat_of, crew_of, traced_crew
from tests.support.waiting import until


def let_pass(client, seconds):
    """Wait until a worker's own heartbeat has moved that far on."""

    def alive_until():
        return max(worker.alive_until for worker in client._backend.query(searches.live_workers))

    goal = alive_until() + seconds
    until(lambda: alive_until() >= goal)


def queued(redis):
    return sum(map(redis.client.llen, set(redis.client.scan_iter("orchestrator*", _type="list"))))


def test_a_backlog_of_10000_ready_steps_draws_no_flood_of_copies(cluster, shell, redis, trace):
    shell.workers(1, CODE, "--concurrency", "1")
    trace.hold("a")
    cluster.submit(traced_crew, inputs=trace.inputs)
    trace.reached("a")
    wide = crew_of(functions.echo).replace(
        tasks=[Task(str(n), "x", async_execution=True) for n in range(100)]
    )
    for _ in range(100):
        coordinate(cluster._backend.engine, cluster.submit(wide).id)
    backlog = queued(redis)

    let_pass(cluster, 6)

    assert (cluster.queues()[0].ready, queued(redis)) == (10_000, backlog)
    assert backlog <= 10_100


def test_a_lost_message_does_not_starve_under_steady_load(cluster, shell, redis):
    endless = [cluster.submit(chat_of(functions.echo, messages=10**6), "Go") for _ in range(20)]
    shell.workers(1, CODE, "--concurrency", "1")

    unsent = Client(broker_url="").submit(crew_of(functions.echo))

    until(lambda: unsent.status == "completed")
    assert {run.status for run in endless} == {"running"}


def test_a_step_that_lasts_many_leases_runs_once(cluster, shell, trace):
    shell.workers(2, CODE, env={"ORCHESTRATOR_LEASE_SECONDS": "2"})
    trace.hold("a")
    run = cluster.submit(traced_crew, inputs=trace.inputs)
    trace.reached("a")

    let_pass(cluster, 8)
    trace.release("a")

    assert (run.wait().metrics["takeovers"], trace.order) == (0, ["a", "b", "c"])


def test_a_step_that_hangs_frees_its_slot_until_too_many_make_the_worker_leave(
    cluster, shell, trace
):
    [worker] = shell.workers(
        1, workload.__name__, CODE, "--concurrency", "1", env={"ORCHESTRATOR_MAX_ABANDONED": "3"}
    )
    hanging = crew_of(workload.hang, step_timeout=0.2, max_retries=1)

    assert cluster.submit(hanging, inputs=trace.inputs).wait().error.code == "CREW_TIMEOUT"
    assert cluster.run(crew_of(functions.echo)).status == "completed"
    cluster.submit(hanging.replace(max_retries=0), inputs=trace.inputs)

    assert "3 threads hang" in worker.finish(70).stderr


def test_a_step_that_kills_its_process_takes_no_neighbour_with_it(
    cluster, shell, trace, monkeypatch
):
    monkeypatch.setenv("ORCHESTRATOR_LEASE_SECONDS", "1")
    command = ("worker", workload.__name__)
    poison = cluster.submit(crew_of(workload.crash, max_retries=0), inputs=trace.inputs)
    neighbours = [cluster.submit(crew_of(workload.toil, max_retries=0)) for _ in range(10)]
    worker = shell.start(*command)

    def supervise():
        nonlocal worker
        worker = worker if worker.code is None else shell.start(*command)
        return not cluster.list(status=["pending", "running"])

    until(supervise, timeout=120)

    assert (poison.result().tasks["job"].cause.code, len(trace.notes("crashing"))) == (
        "WORKER_LOST",
        5,
    )
    assert {(run.status, run.result().metrics["retries"]) for run in neighbours} == {
        ("completed", 0)
    }
    assert max(run.result().metrics["takeovers"] for run in neighbours) >= 2


@pytest.fixture
def forgetful_url(postgres, postgres_url):
    """A way to PostgreSQL on which every seventh commit lands, and its acknowledgement doesn't."""
    commits, dropped = itertools.count(1), []

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            with (
                socket.create_connection(("127.0.0.1", postgres.port)) as server,
                contextlib.suppress(OSError),
            ):
                while data := (source := select.select([self.request, server], [], [])[0][0]).recv(
                    65536
                ):
                    acknowledges = b"COMMIT\0" in data or b"landed\0" in data  # or a draft
                    if source is server and acknowledges and next(commits) % 7 == 0:
                        return dropped.append(data)
                    (self.request if source is server else server).sendall(data)
            return None

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as relay:
        relay.daemon_threads = True
        threading.Thread(target=relay.serve_forever, args=(0.01,), daemon=True).start()
        yield postgres_url.replace(f":{postgres.port}/", f":{relay.server_address[1]}/"), dropped
        relay.shutdown()


def test_the_record_of_repeats_can_fail(postgres_url):
    def start_again(tx):
        step = steps.find(tx, "r", 1)
        calls.start(tx, step, "1", epoch=2, kind="model", name="again", agent="", request="null")

    with Client() as client:
        repeats.record(client)
        client.run(
            GroupChat("chat", agents=[Agent("ann")], model="echo", max_rounds=1), "Go", run_id="r"
        )
        assert repeats.recorded(client) == []
        client._backend.engine.database.write(start_again)

        assert repeats.recorded(client) == [("r", 1, "1", "echo")]


def test_commits_whose_acknowledgement_is_lost_change_nothing(
    cluster, shell, provider, trace, forgetful_url
):
    url, dropped = forgetful_url
    provider.answer_with(workload.model)
    repeats.record(cluster)
    [sound] = shell.workers(1, workload.__name__)
    references = {
        team.name: workload.submit(cluster, team, trace.inputs) for team in workload.TEAMS
    }
    see_to_the_end(cluster)
    sound.kill()
    shell.workers(1, workload.__name__, env={"ORCHESTRATOR_DATABASE_URL": url})

    with Client(database_url=url) as client:
        runs = [workload.submit(client, team, trace.inputs) for team in workload.TEAMS * 3]
        later = client.submit(workload.chat, "Go", start_at="1h")
        for number in range(10):
            later.send(str(number))
        assert len(later.result().messages) == 11
        later.cancel()
        see_to_the_end(client)
        figures = audit(client, runs, references, trace, provider)

    assert (figures["calls repeated"], figures["once calls left in doubt"], len(dropped) > 50) == (
        0,
        0,
        True,
    )


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="it takes Linux to fill the disk")
def test_a_full_disk_under_sqlite_costs_no_finished_work(shell, trace):
    trace.hold("b")
    run = shell.start("run", "tests.support.teams:traced_crew", "-i", f"trace={trace.folder}")
    trace.reached("b")
    # No file may be written past this point, which the database's log is beyond already.
    unlimited = resource.prlimit(run.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(run.pid, resource.RLIMIT_FSIZE, (30_000, unlimited[1]))

    trace.release("b")
    run.until_it_says("can't be used")
    resource.prlimit(run.pid, resource.RLIMIT_FSIZE, unlimited)

    assert (run.finish().stdout, trace.order) == ("c after ['a', 'b']\n", ["a", "b", "c"])
