"""The schema of team files agrees with the loader."""

import json
import re
from pathlib import Path

import pytest
import yaml
from jsonschema import Draft7Validator

from orchestrator import Agent, Crew, DefinitionError, GroupChat, Model, Task, load_team
from orchestrator.teamfiles.file_schema import team_schema
from orchestrator.teams.chat.selection import METHODS
from orchestrator.teams.chat.termination import CONDITIONS
from tests.support.processes import ROOT

pytestmark = pytest.mark.filterwarnings("ignore::orchestrator.DefinitionWarning")

SCHEMA = team_schema()
VALIDATOR = Draft7Validator(SCHEMA)
FUNCTION = "tests.support.functions:echo"
AGENTS = {"a": {}, "b": None}
CREW = {"kind": "crew", "name": "c", "agents": AGENTS, "tasks": {"t": {"description": "Do"}}}
CHAT = {"kind": "chat", "name": "c", "agents": AGENTS}
ARENA = {"kind": "arena", "name": "c", "agents": AGENTS}


def agent(**fields):
    return CHAT | {"agents": AGENTS | {"a": fields}}


def task(**fields):
    return CREW | {"tasks": {"t": {"description": "Do", **fields}}}


def loads(team):
    Path("team.json").write_text(json.dumps(team))
    try:
        return bool(load_team("team.json"))
    except DefinitionError:
        return False


def published():
    for file in [*ROOT.glob("examples/*/*.yaml"), ROOT / "orchestrator/cli/starter/team.yaml"]:
        yield pytest.param(file.read_text(), id=file.parent.name)
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for text in re.findall(r"```yaml\n(.*?)```", page.read_text(), re.S):
            yield pytest.param(text, id=page.name)


def test_it_is_a_valid_schema_that_explains_fields():
    Draft7Validator.check_schema(SCHEMA)

    field = SCHEMA["definitions"]["Agent"]["properties"]["max_iterations"]
    assert (field["default"], field["description"]) == (10, "Model calls in one attempt.")


@pytest.mark.parametrize("text", sorted(published(), key=lambda param: param.id))
def test_every_published_team_file_validates(text):
    VALIDATOR.validate(yaml.safe_load(text))


@pytest.mark.parametrize(
    "team",
    [
        CREW | {"$schema": "team.schema.json"},
        CREW | {"agents": [{"name": "a"}], "tasks": [{"name": "t", "description": 5}]},
        CREW
        | {"manager": {"role": "boss"}, "memory": "m", "embedder": "openai:text-embedding-3-small"},
        CREW | {"priority_weights": {"low": 1.5}, "delegation": {"max_depth": "2"}},
        task(agent=CHAT, deadline={"after": "3d", "default": "approve"}, human_input="yes"),
        task(review={"by": "b", "timeout": 1.5}, context={"any": [1, None]}),
        agent(tools="statistics:median", mcp={"command": "serve --stdio", "once": ["pay"]}),
        agent(
            model={"name": "openai:x", "fallbacks": ["echo"], "price": {"input": 1, "output": 2}}
        ),
        agent(**{key: value for key, value in CREW.items() if key != "name"}),
        agent(team=CREW, description="A crew"),
        agent(instructions={"function": "os:getcwd"}, output_type="list[int] | None"),
        agent(model={"name": "openai:x", "settings": {"stop": "END", "openai_store": True}}),
        CHAT | {"nested": {"side": {"agents": ["a", {"name": "z"}], "keywords": "law"}}},
        CHAT | {"termination": ["approval", {"all": [{"timeout": "5m"}, {"any": "handoff"}]}]},
        CHAT | {"termination": {"all": {"conditions": [{"max_rounds": 2}], "latch": False}}},
        CHAT | {"termination": {"text_mention": {"text": ["A", "B"], "whole_word": True}}},
        CHAT | {"selection": {"weighted": {"a": 3}}, "allowed_transitions": {"a": "b", "b": None}},
        CHAT | {"selection": {"weighted": {"weights": {"a": 3}}}},
        CHAT | {"selection": {"priority": {"rules": [{"after": "a", "to": "b"}]}}},
        ARENA
        | {"environment": {"cls": "orchestrator.arena:ConversationEnvironment", "fields": {}}},
        CHAT | {"kind": "swarm", "summary": FUNCTION},
    ],
)
def test_both_accept(team):
    assert loads(team)
    VALIDATOR.validate(team)


@pytest.mark.parametrize(
    "team",
    [
        {"name": "c", "agents": AGENTS},
        {"kind": "crew", "agents": AGENTS},
        CREW | {"kind": "team"},
        CREW | {"process": "parallel"},
        CREW | {"termination": {"max_messages": 3}},
        CREW | {"agents": ["a", "b"]},
        CREW | {"agents": [{"role": "writer"}]},
        CREW | {"agents": {"a": "a writer"}},
        CREW | {"agents": {"a": CHAT}},
        CREW | {"tasks": {"t": {"agent": "a"}}},
        CREW | {"memory": True},
        task(depends_on=["t"]),
        task(timeout="5 minutes"),
        task(timeout=0),
        task(human_input="maybe"),
        task(review="b"),
        task(description={"topic": None}),
        task(agent=CHAT | {"selection": "nobody"}),
        agent(tools=["search"]),
        agent(model="gpt-5"),
        agent(model="openai/gpt-5"),
        agent(model={"temperature": 1}),
        agent(max_iterations=0),
        agent(instructions={"topic": None}),
        agent(output_type="Order"),
        agent(model={"name": "openai:x", "settings": {"topp": 1}}),
        agent(max_tokens="many"),
        CHAT | {"termination": "max_messages"},
        CHAT | {"termination": [{"max_message": 3}]},
        CHAT | {"termination": {"max_messages": 3, "text_mention": "DONE"}},
        CHAT | {"termination": [{"all": [{"timeout": "soon"}]}]},
        CHAT | {"selection": "roundrobin"},
        CHAT | {"kind": "swarm", "selection": "llm"},
        CHAT | {"nested": {"side": {"keywords": "law"}}},
    ],
)
def test_both_refuse(team):
    assert not loads(team)
    assert not VALIDATOR.is_valid(team)


VALUES = [None, True, "off", 0, 2, 0.5, "3", "a", "90s", "echo", FUNCTION, [], ["a"], {}, {"a": 1}]
PLACES = {
    "crew": (Crew.model_fields, lambda key, value: CREW | {key: value}),
    "chat": (GroupChat.model_fields, lambda key, value: CHAT | {key: value}),
    "agent": (Agent.model_fields, lambda key, value: agent(**{key: value})),
    "task": (Task.model_fields, lambda key, value: task(**{key: value})),
    "model": (Model.model_fields, lambda key, value: agent(model={"name": "echo", key: value})),
    "selection": (METHODS, lambda key, value: CHAT | {"selection": {key: value}}),
    "termination": (CONDITIONS, lambda key, value: CHAT | {"termination": {key: value}}),
}


@pytest.mark.parametrize("place", PLACES)
def test_an_editor_marks_nothing_that_loads(place):
    keys, build = PLACES[place]
    loaded = [(key, value) for key in keys for value in VALUES if loads(build(key, value))]

    assert len(loaded) > len(keys)
    assert [case for case in loaded if not VALIDATOR.is_valid(build(*case))] == []
