"""orchestrator's workflows: long journals, sleepers and parallel tools."""

import os
import time
from unittest import mock

import psycopg

from benchmarks.contestants import our_teams, protocol
from benchmarks.contestants.ours import Ours
from orchestrator import Agent, Client, GroupChat, Run
from orchestrator.core.queues import DEFAULT_QUEUE
from orchestrator.core.settings import Settings
from orchestrator.engine.step.services import Services
from orchestrator.engine.transport.broker import CeleryDispatcher, celery_app
from orchestrator.testing import ScriptedModel, call
from orchestrator_workers.node import Node
from orchestrator_workers.served_code import load_code


def _cpu_ms_until(status: str, run: Run) -> float:
    started = time.process_time()
    if (result := run.wait()).status != status:
        raise ValueError(f"the run is {result.status}, and not {status}: {result.error}")
    return (time.process_time() - started) * 1000


def journal_cpu_ms(client: Client, style: str, calls: int) -> tuple[float, float]:
    """The CPU time of a run that makes so many calls and waits, and that of its replay."""
    run = client.submit(our_teams.COUNTING[style], inputs={"calls": calls})
    our_teams.counted.clear()
    live = _cpu_ms_until("waiting", run)
    run.signal("go")
    replay = _cpu_ms_until("completed", run)
    if our_teams.counted != list(range(calls)) or run.result().output != calls:
        raise ValueError(f"expected {calls} calls, and {len(our_teams.counted)} were made")
    return live, replay


def tool_round_seconds(client: Client, calls: int, seconds: float, parallel: bool) -> float:
    """From submit to result, of a turn whose model asks for so many calls at once."""
    made = []

    def nap(number: int) -> str:
        time.sleep(seconds)
        made.append(number)
        return "rested"

    with ScriptedModel([call("nap", number=n) for n in range(calls)], "Done") as model:
        agent = Agent("ann", model=model, tools=[nap], parallel_tools=parallel)
        started = time.perf_counter()
        result = client.run(GroupChat("naps", agents=[agent], max_rounds=1), "Go")
        elapsed = time.perf_counter() - started
    if result.output != "Done" or sorted(made) != list(range(calls)):
        raise ValueError(f"expected {calls} calls, and {len(made)} were made")
    return elapsed


def statements_of_a_sweep() -> int:
    settings = Settings.load()
    dispatcher = CeleryDispatcher(celery_app(os.environ[protocol.BROKER_VARIABLE]), [DEFAULT_QUEUE])
    # Never started, so that only this sweep uses the database.
    node = Node(settings, load_code([]), [DEFAULT_QUEUE], 1, lambda: dispatcher, Services())
    node.worker.sweeper.sweep()  # which connects
    execute = psycopg.Cursor.execute
    with mock.patch.object(psycopg.Cursor, "execute", autospec=True, side_effect=execute) as spy:
        node.worker.sweeper.sweep()
    return spy.call_count


def main() -> None:
    ours = Ours(os.environ[protocol.DATABASE_VARIABLE], os.environ.get(protocol.BROKER_VARIABLE))
    client = ours.client
    protocol.serve(
        ours.chats,
        journal_cpu_ms=lambda *arguments: journal_cpu_ms(client, *arguments),
        tool_round_seconds=lambda *arguments: tool_round_seconds(client, *arguments),
        submit_sleepers=lambda runs: len([client.submit(our_teams.sleeper) for _ in range(runs)]),
        statements_of_a_sweep=statements_of_a_sweep,
    )


if __name__ == "__main__":
    main()
