"""Runs with no broker, in processes that are killed, interrupted and doubled."""

import signal
import sys
from pathlib import Path

import pytest

from orchestrator import Client

TURNS = [f"turn {n}" for n in range(1, 6)]
SCRIPT = """
import sys
from tests.support import functions, teams

def speak(messages, ctx):
    return functions.speak(messages, ctx)

{guard}
    print(teams.chat_of({policy}).run("Go", inputs={{"trace": sys.argv[1]}}, run_id="r").output)
"""


@pytest.fixture(autouse=True)
def endless_lease(monkeypatch):
    """So that a test which finishes at all has not waited a lease out."""
    monkeypatch.setenv("ORCHESTRATOR_LEASE_SECONDS", "3600")


def command(trace, team="traced_chat"):
    return "run", f"tests.support.teams:{team}", "Go", "-i", f"trace={trace.folder}", "--id", "r"


def killed_in_turn_2(process, trace):
    trace.reached("turn 2")
    process.kill()
    trace.release("turn 2")


def start_script(shell, trace, policy="speak", guard='if __name__ == "__main__":'):
    Path("job").mkdir(exist_ok=True)
    Path("job/nightly.py").write_text(SCRIPT.format(policy=policy, guard=guard))
    return shell.spawn(sys.executable, "job/nightly.py", trace.folder, cold=True)


def test_the_same_command_goes_on_after_sigkill_without_waiting(database_url, shell, trace):
    trace.hold("turn 2")
    killed_in_turn_2(shell.start(*command(trace)), trace)

    assert shell.run(*command(trace)).stdout == "ann 5\n"
    assert trace.order == [*TURNS[:2], *TURNS[1:]]


def test_two_live_processes_on_one_id_repeat_nothing(database_url, shell, trace):
    trace.hold("turn 2")
    both = [shell.start(*command(trace)) for _ in range(2)]
    trace.reached("turn 2")
    for process in both:
        process.until_it_says("run r\n")

    trace.release("turn 2")

    assert [process.finish().stdout for process in both] == ["ann 5\n"] * 2
    assert trace.order == TURNS


def test_many_processes_can_start_on_an_empty_database_with_one_id(database_url, shell, trace):
    started = [shell.start("submit", *command(trace)[1:]) for _ in range(6)]

    assert {process.finish().stdout for process in started} == {"r\n"}
    assert [event.type for event in Client().get("r").events()] == ["run:started"]


@pytest.mark.parametrize(("number", "code"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_ctrl_c_prints_a_command_that_resumes_the_run(shell, trace, number, code):
    trace.hold("turn 2")
    process = shell.start(*command(trace, "lambda_chat"))
    trace.reached("turn 2")

    process.signal(number)

    printed = process.finish(code).stderr.splitlines()[-1].split()
    trace.release("turn 2")
    assert printed == ["orchestrator", "resume", "r"]
    result = shell.run(*printed[1:], "--json").json
    assert (result["output"], result["metrics"]["takeovers"]) == ("ann 3", 0)


def test_resume_finds_the_functions_of_the_script_that_started_the_run(shell, trace):
    trace.hold("turn 2")
    killed_in_turn_2(start_script(shell, trace), trace)

    assert shell.run("resume", "r").stdout == "ann 3\n"


def test_a_script_that_runs_on_import_is_told_how_to_guard_itself(shell, trace):
    trace.hold("turn 2")
    killed_in_turn_2(start_script(shell, trace, guard="if True:"), trace)

    assert '__name__ == "__main__"' in shell.run("resume", "r", code=2).stderr


def test_a_scripts_lambda_is_bound_again_only_by_that_script(shell, trace):
    policy = "lambda messages, ctx: speak(messages, ctx)"
    trace.hold("turn 2")
    killed_in_turn_2(start_script(shell, trace, policy), trace)

    assert "Run that program again" in shell.run("resume", "r", code=2).stderr
    assert start_script(shell, trace, policy).finish().stdout == "ann 3\n"
    assert trace.order == ["turn 1", "turn 2", "turn 2", "turn 3"]
