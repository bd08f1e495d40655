"""Help, and completion in a real shell."""

import re
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

import orchestrator
from orchestrator import Agent, Crew, Task
from orchestrator.cli.app import app
from orchestrator.core.queues import DEFAULT_QUEUE
from tests.cli.parsing import COMMANDS, parse
from tests.support.processes import put_orchestrator_on_path

LIST_IMPORTS = """
import atexit, sys
from orchestrator.cli import main
atexit.register(lambda: print(*sys.modules, file=sys.stderr))
main()
"""


def help_of(*command):
    return CliRunner().invoke(app, [*command, "--help"], prog_name="orchestrator").stdout


def examples_in(text):
    return re.findall(r"^ +(orchestrator .*)", text.partition("Example")[2], re.M)


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_has_examples_that_parse_and_explains_each_parameter(name):
    assert {parse(example) for example in examples_in(help_of(name))} == {name}
    assert [parameter.name for parameter in COMMANDS[name].params if not parameter.help] == []


def test_the_first_page_lists_every_command_with_its_whole_summary():
    text = help_of()

    assert set(re.findall(r"^  (\w[\w-]+)  ", text, re.M)) == set(COMMANDS)
    assert "..." not in text.partition("\n")[2]
    assert [parse(example) for example in examples_in(text)] == ["init", "run", "run"]


def test_a_worker_serves_the_default_queue():
    assert COMMANDS["worker"].make_context("worker", []).params["queues"] == DEFAULT_QUEUE


def test_help_imports_no_library_but_typer(shell):
    def imported(*program):
        return set(shell.spawn(sys.executable, "-c", *program, cold=True).finish().stderr.split())

    loaded = imported(LIST_IMPORTS, "--help")
    loaded -= imported("import sys, typer; print(*sys.modules, file=sys.stderr)")

    packages = {name.partition(".")[0] for name in loaded} - sys.stdlib_module_names
    assert packages - {"typer"} == {"orchestrator"}
    ours = {name for name in loaded if re.match(r"orchestrator\.(?!cli)", name)}
    light = ("", ".errors", ".handed_down", ".import_hook", ".secrets", ".text")
    assert ours == {f"orchestrator.core{part}" for part in light}


def test_every_lazy_name_is_there():
    assert [getattr(orchestrator, name).__name__ for name in orchestrator.__all__] == (
        orchestrator.__all__
    )
    assert set(orchestrator.__all__) <= set(dir(orchestrator))


@pytest.fixture
def tab(shell, monkeypatch):
    """What bash offers at the end of a line, through the script that we print for it."""
    put_orchestrator_on_path(monkeypatch)
    script = """
        source <(orchestrator --show-completion; :)
        COMP_WORDS=(orchestrator "$@"); COMP_CWORD=$#
        _orchestrator_completion orchestrator; echo "${COMPREPLY[@]}"
    """

    def offered(line):
        process = shell.spawn("bash", "-c", script, "bash", *line.split(" ")).finish()
        assert process.stderr == ""
        return process.stdout.split()

    return offered


def test_tab_completes_commands_options_and_their_values(tab):
    assert tab("res") == ["resolve", "resume"]
    assert tab("run team.yaml --mo") == ["--model"]
    assert tab("list --status p") == ["pending", "paused"]
    assert tab("submit team.yaml --priority h") == ["high"]


def test_tab_completes_runs_and_their_requests(tab, client):
    writer = Agent("writer", policy=lambda: "Hello")
    crew = Crew("note", agents=[writer], tasks=[Task("note", "Greet", human_input=True)])
    [request] = client.run(crew, run_id="note-1").requests
    for run_id in ("other", "note $(date)"):
        client.run(crew, run_id=run_id)

    assert tab("show no") == ["note-1"]
    assert tab("approve note-1 ") == [request.id]
    assert tab("approve missing ") == []


def test_tab_makes_no_database(tab):
    assert tab("show ") == []
    assert not Path(".orchestrator").exists()
