"""The mistakes that a newcomer makes, each met with its cause and its cure."""

import os
import shlex
import shutil
from pathlib import Path

import pytest

from orchestrator import Agent, Crew, DefinitionError, RunError, Task, load_team, tool
from orchestrator.cli.scaffold import write_project
from tests.support.provider import Say, call

RUN = ("run", "team.yaml", "-i", "topic=bees")


@pytest.fixture(scope="module")
def new_project(tmp_path_factory):
    """Written once, since its JSON Schema is slow to make."""
    write_project(folder := tmp_path_factory.mktemp("project"))
    return folder


@pytest.fixture(autouse=True)
def project(isolated, new_project):
    shutil.copytree(new_project, Path(), dirs_exist_ok=True)


def edit(old, new, file="team.yaml"):
    text = Path(file).read_text()
    assert old in text
    Path(file).write_text(text.replace(old, new))


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("tools:count", "tools.py:count", "10: agents.writer.tools.0: .* does: 'tools'"),
        ("tools:count", "./lib/tools.py:count", "does: 'lib.tools'"),
        ("\nmodel:", "\nllm:", "5: llm: .* called 'model'"),
        ("role:", "system_message:", "12: agents.editor.system_message: .* called 'instructions'"),
        ("role:", "participants:", "unknown key 'participants'. Valid: name"),
        ("{by: editor}", "editor", r"20: tasks.write.review: .* such as \{by: ...\}; got 'editor'"),
        ("# human_input: true", "context: [write]", "21: tasks.write.context: .* `dependencies`"),
    ],
)
def test_a_mistake_in_a_team_file_says_what_to_write(old, new, said):
    edit(old, new)

    with pytest.raises(DefinitionError, match=said):
        load_team("team.yaml")


def test_tasks_as_context_are_refused_and_other_data_is_not():
    first = Task("first", "Begin")
    with pytest.raises(DefinitionError, match="list them as `dependencies`"):
        Task("second", "Go on", context=[first])

    second = Task("second", "Go on", context=["first", "last", {"a": 1}])
    crew = Crew("c", agents=[Agent("a")], tasks=[first, second])
    assert crew.tasks[1].context == ["first", "last", {"a": 1}]


def test_a_tools_name_goes_by_keyword():
    with pytest.raises(DefinitionError, match=r"@tool\(name=...\)"):
        tool("Search")


def test_a_name_that_is_nearly_a_file_gets_its_path(shell):
    assert "give its path: team.yaml\n" in shell.run("run", "team", code=2).stderr


def test_a_job_without_the_workers_settings_is_told_where_it_looked(shell):
    said = shell.run("submit", "note", code=2).stderr

    assert f"looked in {Path.cwd()}/.orchestrator/runs.db. Set ORCHESTRATOR_DATABASE_URL" in said


def test_a_bug_in_a_tool_is_shown_with_its_line_though_the_model_carries_on(shell, provider):
    edit("len(text.split())", "len(text.splat())", "tools.py")
    provider.script(call("count_words", text="Hi"), "Hi", "Approved")

    said = shell.run(*RUN).stderr

    assert f"{Path.cwd()}/tools.py:10: count_words raised AttributeError" in said
    assert "warning" not in said


def test_a_bug_in_a_policy_is_shown_with_its_own_line_and_not_a_librarys(shell):
    Path("mine.py").write_text("import json\n\ndef write():\n    return json.loads('{')\n")
    edit('tools: ["tools:count_words"]', 'policy: "mine:write"')
    edit("kind: crew", "kind: crew\nmax_retries: 0")

    said = shell.run(*RUN, code=1).stderr

    assert f"{Path.cwd()}/mine.py:4: write raised JSONDecodeError" in said


@pytest.mark.parametrize(
    ("reply", "said"),
    [
        ("Hmm.", "said 'Hmm.'. Raise its max_iterations"),
        (call("submit_review", decision="fine"), "called submit_review. Raise its max_iterations"),
    ],
)
def test_a_model_that_gives_no_verdict_is_quoted(provider, reply, said):
    edit("role: reviewer", "max_iterations: 1")
    provider.script("A note", reply)

    with pytest.raises(RunError, match=f"has failed .* no usable answer .* The last one {said}"):
        load_team("team.yaml").replace(max_retries=0).run(inputs={"topic": "bees"})


def test_a_verdict_that_is_always_cut_off_names_the_token_limit(provider):
    provider.script("A note", *[Say("<submit_re", cut_off=True)] * 3)

    with pytest.raises(RunError, match=r"has failed .* cut off the reply of .* 3 times in a row"):
        load_team("team.yaml").replace(max_retries=0).run(inputs={"topic": "bees"})


def test_the_commands_that_a_failure_prints_take_up_an_edited_team(shell, provider):
    provider.script("A note", "Rejected", "A better note")
    said = shell.run(*RUN, code=1).stderr
    resume, amend = (shlex.split(line)[1:] for line in said.splitlines() if line[:2] == "  ")

    edit("Write plainly.", "Write well.")
    provider.script("Approved")
    shell.run(*amend[:-1], "team.yaml")

    assert shell.run(*resume).stdout == "A better note\n"
    assert "Write well." in provider.requests[2].system


def test_a_worker_names_its_teams_and_no_flag_that_it_lacks(shell, cluster):
    [worker] = shell.workers(1, "team.yaml")

    assert "; teams: note\n" in worker.stderr
    assert "--uid" not in worker.stderr
    assert ("runs as root" in worker.stderr) == (os.geteuid() == 0)
