"""Teams mean the same however people spell their choices and fold their lines."""

from decimal import Decimal
from pathlib import Path

import pytest
import yaml
from jsonschema import Draft7Validator

from orchestrator import Agent, Crew, DefinitionError, GroupChat, Message, Task, load_team
from orchestrator.core.text import named_in
from orchestrator.teamfiles.file_schema import team_schema
from orchestrator.termination import MaxMessageTermination

STOP = MaxMessageTermination(3)

CREW = """\
kind: <crew>
name: Desk
process: <hierarchical>
model: openai:x
priority_weights: {<low>: 1}
agents:
  Ann: {role: manager, kind: <assistant>}
  Bob: {}
tasks:
  First: {description: Go, priority: <high>, review: {on_exhausted: <accept>}}
  Second:
    description: Talk
    agent:
      kind: <chat>
      name: Talk
      selection: <round_robin>
      on_error: <skip>
      termination: [<approval>, {<max_messages>: 3}]
      agents:
        Cy: {status: <idle>}
        Di: {kind: <swarm>, agents: {Ed: {}}}
"""


def loaded(text):
    Path("team.yaml").write_text(text)
    return load_team("team.yaml")


def spelt(case):
    first, *rest = CREW.split("<")
    return first + "".join(case(part.partition(">")[0]) + part.partition(">")[2] for part in rest)


@pytest.mark.parametrize("case", [str.upper, str.title])
def test_choices_are_read_in_any_case_and_names_keep_theirs(case):
    team = loaded(spelt(case))

    assert team == loaded(spelt(str.lower))
    assert (team.tasks[0].name, team.tasks[0].priority) == ("First", "high")
    Draft7Validator(team_schema()).validate(yaml.safe_load(spelt(case)))


def test_python_takes_any_case_too(client):
    crew = Crew("c", agents=[Agent("a", policy=lambda: "done")], process="Sequential")

    assert client.run(crew, "Go", priority="HIGH").output == "done"
    assert Message("a", "Hello", role="System").role == "system"


@pytest.mark.parametrize("style", [">", "|", ">+"])
def test_a_block_of_one_line_loses_its_newline_unless_it_is_prose_or_data(style):
    text = """\
kind: @crew
name: @desk
model: @openai:x
memory: @acme
output_dir: @out
agents:
  ann:
    queue: @gpu
tasks:
  t:
    description: @Write
    agent: @ann
    priority: @High
    async_execution: @true
    output_file: @report.md
    context: @data
"""
    team = loaded(text.replace("@", f"{style}\n        "))

    task = team.tasks[0]
    assert (team.name, team.model.name, team.memory) == ("desk", "openai:x", "acme")
    assert (team.output_dir, team.agents[0].queue) == ("out", "gpu")
    assert (task.agent, task.priority, task.output_file) == ("ann", "high", "report.md")
    assert (task.async_execution, task.description, task.context) == (True, "Write\n", "data\n")


def nested(wrap, value=1):
    for _ in range(5000):
        value = wrap(value)
    return value


def holding_itself():
    data = {}
    data.update(a=data, b=data)
    return data


def test_free_data_is_never_turned_into_text():
    with pytest.raises(DefinitionError, match=r"context: .*\['price'\] is of the type Decimal"):
        Task("t", "Do", context={"price": Decimal("1.10")})


def around(team):
    return {"kind": "chat", "name": "c", "agents": [team]}


@pytest.mark.parametrize(
    "make",
    [
        lambda: Agent("a", metadata=nested(lambda x: {"k": x})),
        lambda: Agent("a", metadata=holding_itself()),
        lambda: Agent("a", role=nested(lambda x: [x])),
        lambda: Agent("a", tools=nested(lambda x: [x])),
        lambda: Task("t", "Do", context=nested(lambda x: (x,))),
        lambda: Message("a", "Hello", metadata=nested(lambda x: {"k": x})),
        lambda: GroupChat("c", agents=[Agent("a")], termination=nested(lambda x: [x], "approval")),
        lambda: GroupChat("c", agents=[Agent("a")], termination=nested(lambda x: x | STOP, STOP)),
        lambda: GroupChat("c", agents=[nested(around, {"name": "a"})]),
    ],
)
def test_very_deep_data_is_refused_in_one_short_sentence(make):
    with pytest.raises(DefinitionError, match=r"^\w+: this is nested more than 100 deep\. Flatten"):
        make()


@pytest.mark.parametrize(
    ("description", "member"),
    [
        ("请把这份合同翻译成英文", "zh"),
        ("帮我报税", "tax"),
        ("売上データを分析してください", "ja"),
        ("ช่วยตรวจสอบบัญชีของบริษัท", "th"),
        ("보고서를 작성하세요", "ko"),
        ("用SQL查询订单", "sql"),
        ("इस लेख का अनुवाद करें", "hi"),
    ],
)
def test_the_best_match_is_found_in_text_without_spaces(client, description, member):
    skills = {"none": "", "zh": "翻译", "tax": "税", "ja": "データ分析", "th": "บัญชี"}
    skills |= {"ko": "보고서", "sql": "sql", "hi": "अनुवाद"}
    agents = [Agent(name, capabilities=skill) for name, skill in skills.items()]

    assert client.run(Crew("c", agents=agents, executor=lambda: "ok"), description).agent == member


def test_memory_is_recalled_in_text_without_spaces(client):
    crew = Crew("c", memory="m", agents=[Agent("a")], executor=lambda ctx: list(ctx.memories))
    client.run(crew, "図書館の休館日を調べる")
    client.run(crew, "食堂の献立")

    assert client.run(crew, "休館日はいつ").output == ["Task: 図書館の休館日を調べる\nResult: []"]


def test_a_name_is_found_in_a_sentence_without_spaces():
    assert named_in("下一位请研究员发言", ["研究员", "研究", "作家"]) == ["研究员"]
    assert named_in("请Ann发言", ["Ann", "Anna"]) == ["Ann"]
