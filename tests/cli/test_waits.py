"""Typed answers, signals and sleeps on the command line."""

import re
import signal

import pytest

from orchestrator import Client
from tests.support.processes import ROOT

FLOWS = "tests.support.waiters"
A_TIME = r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d"


@pytest.fixture(autouse=True)
def importable(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))


def test_a_typed_answer_is_read_by_its_schema(shell):
    asking = shell.run("run", f"{FLOWS}:question", "-i", "kind=int", "--id", "q", code=3)
    assert "The answer is a whole number." in asking.stderr
    request = re.search(r"orchestrator answer q (\w+) TEXT", asking.stderr)[1]

    assert "Give a whole number" in shell.run("answer", "q", request, "many", code=2).stderr
    assert shell.run("answer", "q", request, "0").stdout == "0\n"
    assert "had been given already" in shell.run("answer", "q", request, "0").stderr
    assert f"{request}: answer (0)" in shell.run("logs", "q").stdout


def test_a_model_to_answer_with_is_outlined(shell):
    asking = shell.run("run", f"{FLOWS}:question", "-i", "kind=order", code=3)

    assert 'The answer is JSON, of the form {"item": string, "price": ' in asking.stderr


def test_the_terminal_asks_each_typed_question_until_it_fits(terminal):
    session = terminal("run", f"{FLOWS}:two_questions", "--id", "q")
    session.sees("(Ctrl-D")
    with Client() as client:  # asks that are made together open in either order
        kinds = [request.expected for request in client.get("q").result().requests]

    for expected in kinds:
        session.types("perhaps\n").sees(f"Give {expected}").sees(f"{expected} (Ctrl-D")
        session.types({"yes or no": "n\n", "a whole number": "7\n"}[expected])
    session.sees("[false, 7]")

    assert session.process.wait(60) == 0


def test_a_run_that_waits_for_a_signal_says_how_to_send_it(shell):
    inputs = ("-i", "times=2", "-i", "timeout=7d")
    waiting = shell.run("run", f"{FLOWS}:payment", *inputs, "--id", "p", code=3)
    hint = rf"waits for the signal paid until {A_TIME}\. To send it:\n  orchestrator signal p paid"
    assert re.search(hint, waiting.stderr)

    assert "can't be read as JSON" in shell.run("signal", "p", "paid", "{a: 1}", code=2).stderr
    assert "nothing has taken:\n  payd" in shell.run("signal", "p", "payd", code=3).stderr
    shell.run("signal", "p", "paid", "false", "--id", "one", code=3)
    assert "Nothing was sent" in shell.run("signal", "p", "paid", "--id", "one", code=3).stderr
    shown = shell.run("show", "p").stdout
    assert re.search(hint, shown)
    assert "nothing has taken:\n  payd" in shown

    assert shell.run("signal", "p", "paid", '{"a": 1}').stdout == '[false, {"a": 1}]\n'
    assert "payment took the signal paid" in shell.run("logs", "p").stdout
    assert "completed" in shell.run("signal", "p", "paid", code=2).stderr


def test_a_negative_number_is_data_and_a_mistyped_option_is_not(shell):
    shell.run("run", f"{FLOWS}:payment", "-i", "times=2", "--id", "p", code=3)
    shell.run("signal", "p", "paid", "-5", "--id", "-1", code=3)
    assert "No such option" in shell.run("signal", "p", "paid", "--jsno", code=2).stderr
    assert shell.run("signal", "p", "paid", "-1.5e-3").json == [-5, -0.0015]

    asking = shell.run("run", f"{FLOWS}:question", "-i", "kind=int", "--id", "q", code=3)
    request = re.search(r"orchestrator answer q (\w+) TEXT", asking.stderr)[1]
    assert shell.run("answer", "q", request, "-7").json == -7


@pytest.mark.parametrize("command", ["run", "chat"])
def test_a_terminal_has_nothing_to_ask_about_a_signal(terminal, command):
    session = terminal(command, f"{FLOWS}:counter", *["Hello"] * (command == "run"))
    if command == "chat":
        session.sees("> ").types("Hello\n/exit\n")

    session.sees("clerk waits for the signal paid. To send it:")

    assert session.process.wait(60) == 3


def test_a_sleeping_run_says_until_when_and_is_not_taken_for_stuck(shell):
    running = shell.start("run", f"{FLOWS}:nap", "--id", "n")
    running.until_it_says("Ctrl-C loses nothing")
    running.signal(signal.SIGINT)
    running.finish(130)
    assert re.search(f"nap is asleep until {A_TIME}", running.stderr)

    shown = shell.run("show", "n").stdout
    assert re.search(f"nap is asleep until {A_TIME}", shown)
    assert "which has none" not in shown
    assert "The run is running" in shell.run("signal", "n", "early").stderr
    timed_out = shell.run("wait", "n", "--timeout", "0.5", code=4).stderr
    assert "nap is asleep until" in timed_out
    assert "cut off" not in timed_out
    with Client() as client:
        assert not any(queue.ready for queue in client.queues())
