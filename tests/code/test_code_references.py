import sys
from pathlib import Path

import pytest

from orchestrator import CodeError, DefinitionError, tool
from orchestrator.engine.run import stored_team
from orchestrator_workers.served_code import load_code
from tests.support.teams import chat_of, crew_of, traced_crew


@pytest.fixture
def registry():
    Path("mytools").mkdir()
    Path("mytools/__init__.py").write_text("import os\nfrom os import system\ndef own(): return 1")
    Path("mytools/more.py").write_text("def deep(): return 2")
    Path("mytools_too.py").write_text("raise AssertionError('must not be imported')")
    Path("team.yaml").write_text("kind: chat\nname: c\nagents: {a: {policy: 'shlex:join'}}")
    return load_code(["mytools", "team.yaml"]).registry


def test_a_worker_runs_what_its_packages_define_and_its_teams_use(registry):
    assert registry.resolve("mytools:own", "c")() == 1
    assert registry.resolve("mytools.more:deep", "c")() == 2
    assert registry.resolve("shlex:join", "c")(["a", "b"]) == "a b"


@pytest.mark.parametrize(
    "name",
    [
        "os:system",
        "shlex:quote",
        "mytools:system",
        "mytools:os.system",
        "mytools:own.__class__",
        "mytools:missing",
        "mytools_too:f",
        "<local>:agents.a.policy",
    ],
)
def test_a_worker_refuses_any_other_name(registry, name):
    with pytest.raises(CodeError) as raised:
        registry.resolve(name, "c")

    assert "must not be imported" not in str(raised.value)


def test_a_stored_team_loads_without_importing_its_code():
    body = stored_team.freeze(traced_crew).body.replace("tests.support.functions", "not_there")

    assert stored_team.references(stored_team.thaw(body)) == ["not_there:work"]
    assert "not_there" not in sys.modules


def test_a_team_is_stored_the_same_after_a_round_trip():
    stored = stored_team.freeze(chat_of(lambda messages: "", model="openai:x"))

    assert stored_team.freeze(stored_team.thaw(stored.body)).body == stored.body
    assert list(stored.local) == ["agents.ann.policy", "agents.bob.policy"]


def test_two_folders_with_one_module_name_are_refused():
    for folder in map(Path, "AB"):
        folder.mkdir()
        (folder / "own.py").write_text("def act(): ...")
        (folder / "t.yaml").write_text("kind: chat\nname: c\nagents: {a: {policy: 'own:act'}}")

    with pytest.raises(DefinitionError, match=r"B/own.py can't be imported .* already .*A/own.py"):
        load_code(["A/t.yaml", "B/t.yaml"])


renamed = tool(lambda: "", name="find")


def test_a_tool_assigned_at_the_top_level_can_be_imported():
    stored = stored_team.freeze(crew_of(print, tools=[renamed]))

    assert f"{__name__}:renamed" in stored.functions
    assert stored.local == {}
