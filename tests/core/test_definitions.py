import functools
from datetime import timedelta
from typing import TYPE_CHECKING, Annotated, Literal

import pytest
from pydantic import BaseModel, Field, ValidationError

from orchestrator import Agent, Crew, DefinitionError, GroupChat, Model, Task, UsageError, tool
from orchestrator.core.definitions.tool import tool_of
from orchestrator.termination import MaxMessageTermination, TextMentionTermination
from tests.support.functions import echo
from tests.support.teams import chat_of, crew_of

if TYPE_CHECKING:
    from orchestrator import Context

ANN = Agent("ann", policy=echo)


class Socket:
    pass


def takes_a_socket(socket: Socket): ...


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: Agent(" "), "printable"),
        (lambda: Agent("a\nb"), "printable"),
        (lambda: Agent("a", "about", "more"), "by keyword"),
        (lambda: Agent("a", gaol="x"), "Did you mean 'goal'?"),
        (lambda: Agent("a", policy=echo, model="openai:x"), "Remove one"),
        (lambda: Agent("a", policy=3), "expected a function"),
        (lambda: Agent("a", policy=lambda messages, extra: ""), "It is given (messages)"),
        (lambda: Agent("a", tools=[lambda: 1]), "tool(function, name=...)"),
        (lambda: Agent("a", tools=[echo, echo]), "'echo' is used 2 times"),
        (lambda: Agent("a", tools=[takes_a_socket]), "no JSON schema"),
        (lambda: Agent("a", model="gpt-4o"), "like 'openai:gpt-4o'"),
        (lambda: Agent("a", model="anthropic/claude"), "like 'anthropic:claude'"),
        (lambda: Agent("a", model="opnai:x"), "Did you mean 'openai'?"),
        (
            lambda: Model("openai:x", base_url="http://h/v1/chat/completions"),
            "Write it as http://h/v1",
        ),
        (lambda: Model("openai:x", base_url="http://u:p@h/v1"), "would be stored"),
        (lambda: Model("openai:x", api_key_env="sk-123"), "not the key itself"),
        (lambda: GroupChat("c"), "at least one agent"),
        (lambda: GroupChat("c", agents=[ANN, ANN]), "'ann' is used 2 times"),
        (lambda: GroupChat("c", agents=[ANN], step_timeout="soon"), "not a duration"),
        (lambda: GroupChat("c", agents=[ANN], max_retries=-1), "max_retries"),
        (lambda: Crew("c", agents=[ANN], tasks=[Task("t", "x", agent="an")]), "Valid: ann"),
        (lambda: Crew("c", agents=[ANN], tasks=[Task("t", "x")] * 2), "'t' is used 2 times"),
        (lambda: MaxMessageTermination(0), "greater than 0"),
        (lambda: TextMentionTermination(""), "matches anything"),
    ],
)
def test_a_bad_definition_raises_when_it_is_made(make, words):
    with pytest.raises(DefinitionError) as raised:
        make()

    assert words in str(raised.value)


def test_definitions_are_immutable():
    agents = [ANN]
    chat = GroupChat("c", agents=agents)
    agents.clear()

    with pytest.raises(ValidationError):
        chat.name = "other"
    assert chat.agents == (ANN,)


@pytest.mark.parametrize("given", [90, 90.0, "90", "90s", "1.5m", timedelta(seconds=90)])
def test_durations(given):
    assert Task("t", "x", timeout=given).timeout == 90


@pytest.mark.parametrize(
    ("team", "arguments", "error", "words"),
    [
        (crew_of(echo, description="{topic}"), {"inputs": {"topik": 1}}, DefinitionError, "topik"),
        (chat_of(echo), {}, DefinitionError, "opens with a task"),
        (Crew("c", agents=[ANN]), {}, DefinitionError, "no tasks"),
        (crew_of(echo), {"inputs": {"x": object()}}, UsageError, "inputs['x']"),
        (crew_of(echo), {"state": {"x": {1, 2}}}, UsageError, "state['x']"),
        (crew_of(echo), {"inputs": ["x"]}, UsageError, "text keys"),
        (crew_of(echo), {"run_id": "a\x00"}, UsageError, "printable"),
        (crew_of(echo), {"runid": "a"}, UsageError, "Did you mean 'run_id'?"),
        (crew_of(echo), {"task": {"topic": "x"}}, UsageError, "`inputs`"),
        ("team.yaml", {}, UsageError, "load_team"),
    ],
)
def test_a_bad_request_stores_nothing(client, tmp_path, team, arguments, error, words):
    with pytest.raises(error) as raised:
        client.run(team, **arguments)

    assert words in str(raised.value)
    assert list(tmp_path.iterdir()) == []


class Place(BaseModel):
    city: str


def test_a_tools_schema_comes_from_its_signature_and_docstring():
    def book(
        place: Place,
        note,
        ctx: "Context",
        size: Annotated[int, Field(gt=0)] = 2,
        seat: Literal["in", "out"] = "in",
        late=False,
    ):
        """Book a table.

        Args:
            note: For the waiter.
        """

    spec = tool_of(book).spec

    properties = spec.parameters["properties"]
    assert (spec.name, spec.description) == ("book", "Book a table.")
    assert list(properties) == ["place", "note", "size", "seat", "late"]
    assert spec.parameters["required"] == ["place", "note"]
    assert properties["note"] == {"type": "string", "description": "For the waiter."}
    assert properties["size"] == {"type": "integer", "default": 2, "exclusiveMinimum": 0}
    assert properties["late"] == {"type": "boolean", "default": False}


def test_tool_renames_a_function_and_leaves_it_callable():
    def search(query, key):
        return query + key

    fixed = tool(functools.partial(search, key="secret"), name="find", description="Finds.")

    spec = tool_of(fixed).spec
    assert (spec.name, spec.description) == ("find", "Finds.")
    assert list(spec.parameters["properties"]) == ["query"]
    assert (fixed("a"), tool_of(search).spec.name) == ("asecret", "search")
