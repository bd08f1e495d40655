import json
from pathlib import Path

import pytest
import yaml

from orchestrator import Agent, Crew, DefinitionError, Task, load_team
from orchestrator.termination import MaxMessageTermination, TextMentionTermination

CREW = """\
kind: crew
name: brief
model: openai:small
agents:
  analyst:
    role: café researcher
    backstory: |
      Two
      lines
tasks:
  market:
    description: Size\tthe market for {topic}
    agent: analyst
    max_retries: 2
    timeout: 15m
"""
TEAM = Crew(
    "brief",
    model="openai:small",
    agents=[Agent("analyst", role="café researcher", backstory="Two\nlines\n")],
    tasks=[
        Task("market", "Size\tthe market for {topic}", agent="analyst", max_retries=2, timeout=900)
    ],
)
AS_JSON = json.dumps(yaml.load(CREW, yaml.CSafeLoader), indent="\t", ensure_ascii=False)
CHAT = "kind: chat\nname: c\nagents: {a: , b: }\n"


def load(content, name="team.yaml"):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_team(name)


def refusal(content, name="team.yaml"):
    with pytest.raises(DefinitionError) as raised:
        load(content, name)
    return str(raised.value)


@pytest.mark.parametrize(("text", "name"), [(CREW, "team.yaml"), (AS_JSON, "TEAM.JSON")])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_file_reads_the_same_however_it_is_saved(text, name, encoding, newline):
    assert load(text.replace("\n", newline).encode(encoding), name) == TEAM


@pytest.mark.parametrize(
    "text",
    [
        f"---\n{CREW}---\n",
        CREW.replace("tasks:\n", "\t\ntasks:\t\n"),
        CREW.replace("name: brief", "name:\tbrief  # note\ndescription:"),
    ],
)
def test_harmless_extras_are_ignored(text):
    assert load(text) == TEAM


@pytest.mark.parametrize("name", ["no", "1", "on", "010", "1.10", "2026-01-01", "12:30"])
def test_a_name_that_looks_like_another_type_stays_as_typed(name):
    team = load(CREW.replace("analyst", name))

    assert team.agents[0].name == team.tasks[0].agent == name


def test_json_keeps_escapes_and_numeric_names():
    text = AS_JSON.replace('"agent": "analyst"', '"agent": 1').replace("analyst", "1")

    team = load(text.replace("café", r"\ud83d\ude00 \u0000 \"{[,"), "team.json")

    assert (team.tasks[0].agent, team.agents[0].role) == ("1", '😀 \x00 "{[, researcher')


def test_anchors_and_merges():
    team = load(
        "kind: chat\nname: c\nagents:\n  a: &base {role: r, goal: g}\n  b: {<<: *base, goal: h}"
    )

    assert team.agents[1] == Agent("b", role="r", goal="h")


def test_an_anchor_may_be_set_again():
    team = load(CHAT.replace("a: , b: ", "a: {role: &t x, goal: &t y}, b: {goal: *t}"))

    assert team.agents[1].goal == "y"


def test_a_list_of_conditions_means_any():
    team = load(CHAT + "termination:\n  - {text_mention: yes}\n  - max_messages: 12")

    assert team.termination == TextMentionTermination("yes") | MaxMessageTermination(12)


def test_functions_are_found_beside_the_file():
    Path("project").mkdir()
    Path("project/own_tools.py").write_text("write = lambda messages: 'written'")

    team = load("kind: chat\nname: c\nagents: {a: {policy: 'own_tools:write'}}", "project/t.yml")

    assert team.agents[0].policy([]) == "written"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "role:",
            "rol:",
            "team.yaml:6: agents.analyst.rol: unknown key 'rol'. Did you mean 'role'?",
        ),
        ("tasks:", "task:", "team.yaml:10: task: unknown key 'task'. Did you mean 'tasks'?"),
        ("description:", "descripton:", "team.yaml:12: tasks.market.descripton: unknown key"),
        (
            "timeout:",
            "agent:",
            "team.yaml:15: tasks.market.agent: this key is repeated (first on line 13)",
        ),
        (
            "agent: analyst",
            "agent: bob",
            "team.yaml:13: tasks.market.agent: unknown agent 'bob'. Valid: analyst.",
        ),
        (
            "retries: 2",
            "retries: many",
            "team.yaml:14: tasks.market.max_retries: should be a valid integer",
        ),
        ("15m", "soon", "team.yaml:15: tasks.market.timeout: 'soon' is not a duration"),
        (
            "kind: crew",
            "kind: crow",
            "team.yaml:1: kind: unknown kind 'crow'. Did you mean 'crew'?",
        ),
        ("kind: crew", "", "team.yaml:2: kind: say what kind"),
        ("name: brief", "", "team.yaml:1: name: this is required"),
        ("openai:small", "small", "team.yaml:3: model: 'small' is not 'provider:model'"),
        ("role: café", "role: a: b", "team.yaml:6: broken YAML"),
        (
            "role: café researcher",
            "role: {topic}",
            "team.yaml:6: agents.analyst.role: should be text",
        ),
        ("role: café", "role: \x1b", "team.yaml:6: YAML can't hold the character U+001B"),
        (
            "role: café",
            "role: !!python/name:os.system",
            "team.yaml:6: agents.analyst.role: the tag",
        ),
        (
            "role: café researcher",
            "policy: nowhere:f",
            "team.yaml:6: agents.analyst.policy: there is no module",
        ),
        (
            "role: café researcher",
            "tools: [json:lods]",
            "team.yaml:6: agents.analyst.tools.0: in module 'json'",
        ),
        ("    agent:", "\tagent:", "Indent with spaces"),
        ("name: ", "name:\xa0", "no-break space"),
        ("kind: crew", "```yaml\nkind: crew", "they are Markdown"),
        ("kind: crew", "kind: Crews", "Did you mean 'crew'?"),
    ],
)
def test_a_mistake_is_named_by_file_line_and_field(old, new, message):
    assert message in refusal(CREW.replace(old, new)).splitlines()[0]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "expected a team"),
        ("- a\n- b", "expected a team"),
        ("kind: chat\nname: c\nagents:\n", "team.yaml:3: agents: a team needs at least one agent"),
        ("kind: chat\nname: c\nagents:\n  a: text", "team.yaml:4: agents.a: expected indented"),
        (
            CHAT + "termination:\n- max_messages: 0",
            "team.yaml:5: termination.0.max_messages: should",
        ),
        (CHAT + "termination: {max_mesages: 2}", "Did you mean 'max_messages'?"),
        (f"{CREW}---\n{CREW}", "team.yaml:17: a second document"),
        (CREW.encode("cp1252"), "team.yaml:6: byte 0xe9 is not valid text. Save the file as UTF-8"),
        ("a: " + "[" * 100 + "]" * 100, "nested more than"),
        ("a: " + "[" * 10_000, "nest"),
        ("a: &a [*a]", "no anchor"),
        (f"a: &a {{k: [{'0,' * 1000}]}}\nb: {{<<: [{'*a,' * 1000}]}}", "team.yaml:2: this expands"),
        (
            "k0: &k0 [x]\n"
            + "".join(f"k{n + 1}: &k{n + 1} [{f'*k{n},' * 9}]\n" for n in range(30)),
            "expands to over",
        ),
    ],
    ids=lambda value: repr(value)[:24],
)
def test_what_is_no_team_is_refused(content, message):
    assert message in refusal(content)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"role"', '"rol"', "team.json: agents.analyst.rol: unknown key"),
        ('"timeout"', '"agent"', "team.json: tasks.market.agent: this key is repeated"),
        ('"brief",', '"brief"', "team.json:4: broken JSON"),
    ],
)
def test_a_mistake_in_json_is_named_by_its_field_and_broken_json_by_its_line(old, new, message):
    assert message in refusal(AS_JSON.replace(old, new), "team.json")
