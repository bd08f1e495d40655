"""The tutorial, followed from top to bottom: each command prints what the page shows."""

import re
import shlex
import signal
import subprocess
from pathlib import Path

from tests.support.pages import blocks_in, section
from tests.support.provider import call
from tests.support.waiting import until


def step(heading):
    return blocks_in(section("tutorial.md", heading))


def commands(blocks):
    """Each command of the `console` blocks, with the lines that are shown under it."""
    text = "".join(code for language, code in blocks if language == "console")
    for part in re.split(r"^\$ ", text, flags=re.M)[1:]:
        command, *shown = part.splitlines()
        yield shlex.split(command), shown


def as_pattern(lines):
    """Other lines may come between them, and `…` stands for any text."""
    return r"\n(?:.*\n)*?".join(f"^{re.escape(line).replace('…', '.*')}$" for line in lines)


def printed_by(process):
    until(lambda: process.code is not None, "a command to end")
    return "Killed" if process.code == -signal.SIGKILL else process.stderr + process.stdout


def test_a_reader_sees_what_the_page_shows(shell, provider, monkeypatch, request):
    def follow(heading):
        for (program, *arguments), shown in commands(step(heading)):
            if program == "cd":
                monkeypatch.chdir(*arguments)
                continue
            if program == "orchestrator":
                printed = printed_by(shell.start(*arguments))
            else:
                printed = subprocess.check_output([program, *arguments], text=True)
            assert re.search(as_pattern(shown), printed, re.M), printed

    def paid():
        return [line.split()[1] for line in Path("payments.txt").read_text().splitlines()]

    follow("1. Start a project")
    for _, code in step("2. Give a crew a tool"):
        Path(code.split()[1]).write_text(code)
    follow("3. Approve a payment")
    follow("4. Kill it, and resume")

    [(_, lines)] = step("5. Let it check for itself")
    Path("bank.py").write_text(re.sub(r"@tool.*\n", lines, Path("bank.py").read_text()))
    request.getfixturevalue("cluster")
    workers = shell.workers(2, "bills.yaml")
    follow("6. Run it on two workers")
    assert {worker.code for worker in workers} == {-signal.SIGKILL, None}

    monkeypatch.delenv("ORCHESTRATOR_DATABASE_URL")
    monkeypatch.delenv("ORCHESTRATOR_BROKER_URL")
    Path("bills.yaml").write_text(re.sub(r".*policy:.*\n", "", Path("bills.yaml").read_text()))
    provider.script(call("pay", supplier="Dune", cents=500), "Paid", "Your bill is paid.")
    [((_, *arguments), shown)] = commands(step("7. Put a model in"))
    asked = shell.run(*arguments, code=3).stderr
    # There is no terminal at which to type `yes`.
    approved = shell.run("approve", *re.search(r"orchestrator approve (.*)", asked)[1].split())

    assert re.search(as_pattern(shown), asked + approved.stderr, re.M)
    assert paid() == ["Acme", "Brix", "Coda", "Dune"]
