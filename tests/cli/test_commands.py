import json
import os
import pty
import subprocess
from pathlib import Path

import pytest

from orchestrator import RunError
from tests.support.processes import CODE, ORCHESTRATOR
from tests.support.provider import Fail
from tests.support.teams import crew_of

CREW = """\
kind: crew
name: brief
agents:
  analyst: {policy: "tests.support.functions:echo"}
tasks:
  market: {description: "Size {topic}", agent: analyst}
"""
MODEL_CREW = CREW.replace('{policy: "tests.support.functions:echo"}', "{role: researcher}")
HOSTILE = "[bold red]x[/] \x1b[2J\x1b]0;title\x07 \x9b1m :smile:"


def write(text=CREW, name="team.yaml"):
    Path(name).write_text(text)
    return name


def traced(trace, team="traced_crew"):
    return f"tests.support.teams:{team}", "-i", f"trace={trace.folder}", "--id", "r"


def test_run_prints_the_output_alone_and_plain_progress_apart(shell):
    process = shell.run("run", write(), "-i", "topic=a=b {c}")

    assert process.stdout == "Your task: Size a=b {c}\n"
    assert "task:completed" in process.stderr
    assert "\x1b" not in process.stderr


def test_what_users_code_prints_does_not_spoil_json(shell):
    talk = "def talk():\n    print('noise')\n    os.system('echo more')\n    return 'ok'"
    write(f"import os\nprint('imported')\n{talk}", "noisy.py")
    team = write(CREW.replace("tests.support.functions:echo", "noisy:talk"))

    result = shell.run("run", team, "-i", "topic=x", "--id", "r", "--json").json

    assert (result["run_id"], result["status"], result["output"]) == ("r", "completed", "ok")
    assert result["usage"] == {
        "model_calls": 0,
        "input_tokens": 0,
        "output_tokens": 0,
        "cost_usd": 0,
    }
    assert shell.run("show", "r", "--json").json == result


@pytest.mark.slow
def test_run_on_a_terminal_shows_who_is_working(trace):
    trace.hold("b")
    screen, terminal = pty.openpty()
    env = {**os.environ, "TERM": "xterm-256color", "COLUMNS": "100"}
    command = [*ORCHESTRATOR, "run", *traced(trace)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=terminal, env=env) as process:
        os.close(terminal)
        shown = b""
        while "ann on b · 1 of 3 tasks completed · 0 tokens".encode() not in shown:
            shown += os.read(screen, 4096)
        trace.release("b")

        assert process.stdout.read() == b"c after ['a', 'b']\n"
    assert any(frame.encode() in shown for frame in "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏")
    assert shown.rfind(b"\x1b[?25l") <= shown.rfind(b"\x1b[?25h"), "a kill would hide the cursor"


def test_text_stays_text_in_every_view(shell):
    views = [shell.run("run", write(), "-i", f"topic={HOSTILE}", "--id", "[b]r")]
    views += [shell.run(command, "[b]r") for command in ("show", "logs")]

    for view in views:
        assert "[bold red]x[/] \\x1b[2J" in view.stdout
        assert not set("\x1b\x07\x9b") & set(view.stdout + view.stderr)
    assert "[b]r  brief  completed" in shell.run("list").stdout


def test_check_lists_agents_tasks_and_inputs_and_stores_nothing(shell):
    found = shell.run("check", write(), "--json").json

    assert (found["agents"], found["tasks"], found["inputs"]) == (
        ["analyst"],
        ["market"],
        ["topic"],
    )
    assert not Path(".orchestrator").exists()


@pytest.mark.parametrize(
    ("text", "arguments", "message"),
    [
        (CREW, ["run", "team.yaml"], "team.yaml:6: tasks.market.description: the input 'topic'"),
        (MODEL_CREW, ["submit", "team.yaml", "-i", "topic=x"], "team.yaml:4: agents.analyst: "),
        (MODEL_CREW, ["check", "team.yaml"], "has no model"),
        (CREW + "  oops: [", ["run", "team.yaml"], "broken YAML"),
        (CREW, ["run", "team.yaml", "-i", "topic"], "KEY=VALUE"),
        (CREW, ["run", "team.yaml", "--model", "gpt"], "--model: 'gpt' is not"),
        (CREW, ["run", "missing.yaml"], "missing.yaml: can't be read"),
        (CREW, ["run", "tests.support.teams:traced_cht"], "Did you mean 'traced_chat'?"),
        (CREW, ["run", "x" * 300], "is not a team"),
        (
            CREW.replace('"tests.support.functions:echo"', "{$code: [1]}"),
            ["check", "team.yaml"],
            "expected a function",
        ),
        (CREW.replace("kind", "knd"), ["check", "team.yaml"], "Did you mean 'kind'?"),
        (CREW, ["run", "."], "is not a team"),
        (CREW, ["worker", "nowhere"], "there is no module 'nowhere'"),
        (CREW, ["list", "--status", "done"], "Valid: pending"),
        (CREW, ["wait", "r", "--timeout", "soon"], "not a duration"),
    ],
    ids=lambda value: " ".join(value) if isinstance(value, list) else "",
)
def test_bad_input_exits_with_2_and_stores_nothing(shell, text, arguments, message):
    write(text)

    process = shell.run(*arguments, code=2)

    assert (message in process.stderr, process.stdout) == (True, ""), process.stderr
    assert not Path(".orchestrator").exists()


def test_a_mistake_in_a_python_team_is_given_its_line(shell):
    write("from orchestrator import *\n\nteam = Crew('c', agnets=[])", "my_team.py")

    message = shell.run("check", "my_team.py:team", code=2).stderr

    assert "Did you mean 'agents'?" in message
    assert "my_team.py:3" in message


def test_one_id_conflicts_on_other_inputs_and_warns_of_an_edit(shell):
    shell.run("run", write(), "-i", "topic=a", "--id", "r")

    conflict = shell.run("run", "team.yaml", "-i", "topic=b", "--id", "r", code=2)
    edited = shell.run("run", write(CREW.replace("Size", "Grow")), "-i", "topic=a", "--id", "r")

    assert "differs in its inputs" in conflict.stderr
    assert "warning: run 'r' was started from a different definition" in edited.stderr
    assert edited.stdout == "Your task: Size a\n"


def test_model_replaces_every_agents_model_and_a_bad_key_exits_with_3(shell, provider):
    provider.script(Fail(401), lambda request: request.body["model"])
    write(MODEL_CREW.replace("role: researcher", "model: 'anthropic:own'"))

    paused = shell.run(
        "run", "team.yaml", "-i", "topic=x", "--model", "openai:new", "--id", "a b", code=3
    )

    assert paused.stderr.endswith("orchestrator resume 'a b'\n")
    assert shell.run("resume", "a b").stdout == "new\n"


def test_a_failed_run_exits_with_1_shows_why_and_resumes(shell, trace):
    trace.break_("b")
    shell.run("run", *traced(trace, "brittle_crew"), code=1)
    trace.mend("b")

    shown = shell.run("show", "r").stdout
    failed = shell.run("list", "--status", "failed", "--json").json
    resumed = shell.run("resume", "r")

    assert "b is broken" in shown
    assert "orchestrator resume r" in shown
    assert [run["run_id"] for run in failed] == ["r"]
    assert resumed.stdout == "b after ['a']\n"


def test_steering_a_run_on_workers(cluster, shell, trace):
    shell.workers(1, CODE)
    trace.hold("b")
    assert shell.run("submit", *traced(trace)).stdout == "r\n"
    trace.reached("b")

    assert "ann on b: running" in shell.run("show", "r").stdout
    assert shell.run("wait", "r", "--timeout", "0.1", "--json", code=4).json["status"] == "running"
    shell.run("pause", "r")
    shell.run("wait", "r", code=3)
    shell.run("resume", "r")
    following = shell.start("logs", "r", "-f", "--json")
    shell.run("cancel", "r")

    assert shell.run("wait", "r", "--json", code=1).json["status"] == "cancelled"
    types = [json.loads(line)["type"] for line in following.finish().stdout.splitlines()]
    assert types[-3:] == ["run:paused", "run:resumed", "run:cancelled"]


def test_migrate_can_be_run_twice_and_an_unknown_id_names_the_database(database_url, shell):
    assert "is now at" in shell.run("migrate").stdout
    assert "was already at" in shell.run("migrate").stdout
    assert database_url.rpartition("/")[2] in shell.run("show", "nope", code=2).stderr


def test_a_run_that_waits_exits_with_3_and_the_replies_carry_it_on(shell):
    team = write(CREW.replace("agent: analyst", "agent: analyst, human_input: true"))

    def request(process):
        assert "orchestrator approve r " in process.stderr
        return process.json["requests"][0]["id"]

    first = shell.run("run", team, "-i", "topic=x", "--id", "r", "--json", code=3)
    second = shell.run("answer", "r", request(first), "Shorter", "--json", code=3)
    third = shell.run("reject", "r", request(second), "--reason", "Longer", "--json", code=3)

    assert "Feedback: Longer" in shell.run("show", "r").stdout
    assert shell.run("approve", "r", request(third)).stdout.endswith("Feedback: Longer\n")


def test_a_resume_that_lacks_the_code_leaves_the_run_failed(client, shell):
    with pytest.raises(RunError):
        client.run(crew_of(lambda: 1 / 0, max_retries=0), run_id="r")

    shell.run("resume", "r", code=2)

    assert client.get("r").status == "failed"


def test_live_control_from_the_command_line(shell):
    team = (
        "kind: chat\nname: c\npolicy: tests.support.functions:echo\nagents:\n  h: {kind: human}\n"
    )
    Path("team.yaml").write_text(team)
    Path("more.yaml").write_text(team + "  a: {}\nmax_rounds: 9\n")
    [request] = shell.run("run", "team.yaml", "Go", "--id", "r", "--json", code=3).json["requests"]

    shell.run("send", "r", "Be brief", "--role", "system", "--source", "ops")
    shell.run("update-state", "r", "n=2", "tone=dry")
    shell.run("amend", "r", "more.yaml")
    shell.run("answer", "r", request["id"], "Hello", code=3)
    shell.run("stop", "r", "Enough")

    result = shell.run("show", "r", "--json").json
    assert [message["source"] for message in result["messages"]] == ["user", "ops", "h", "a"]
    assert (result["stop_reason"], result["state"]) == ("Enough", {"n": 2, "tone": "dry"})
    assert "is completed" in shell.run("send", "r", "More", code=2).stderr


@pytest.mark.parametrize("kind", ["crew", "chat", "swarm", "arena"])
def test_check_knows_every_kind_in_a_fresh_process(shell, kind):
    team = write(f"kind: {kind}\nname: t\nagents: {{a: {{model: echo}}}}")

    assert shell.run("check", team, "--json").json["kind"] == kind
