"""What is past a limit is refused clearly, within bounded memory and CPU time."""

import json
import sys
from pathlib import Path

import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from orchestrator import (
    Agent,
    Client,
    DefinitionError,
    Message,
    Reply,
    RunError,
    UsageError,
    load_team,
)
from orchestrator.core import jsontext
from tests.support.teams import chat_of, crew_of
from tests.support.waiting import until

pytestmark = pytest.mark.filterwarnings("ignore::orchestrator.NoWorkers")

CAPPED = """
import resource, sys
from orchestrator import DefinitionError, load_team
resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
for file in sys.argv[1:]:
    try:
        load_team(file)
    except DefinitionError as error:
        print(str(error)[:200])
"""
HEAD = "kind: crew\nname: c\n"
LAUGHS = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(30))


def test_files_past_a_limit_are_refused_under_a_cap(shell):
    files = {
        "large.yaml": ("#" * 33 * 2**20, "over 32 MB"),
        "laughs.yaml": (LAUGHS, "expands to over 500,000 values"),
        "deep.yaml": ("[" * 100_000, "more than 64 deep"),
        "deep.json": ("[" * 100_000 + "]" * 100_000, "more than 64 deep"),
        "wide.yaml": ("[" + "0," * 15_000_000 + "]", "over 500,000 values"),
        "wide.json": ("[" + "[]," * 10_000_000 + "0]", "over 500,000 values"),
        "echoed.yaml": (f"a: &a {'x' * 2**20}\nb: [{'*a,' * 100_000}]", "expands to over 64 MB"),
        "agents.yaml": (
            HEAD + "agents:\n" + "".join(f"  a{n}:\n" for n in range(1001)),
            "over 1,000",
        ),
        "tasks.yaml": (
            HEAD
            + "agents: {a: }\ntasks:\n"
            + "".join(f"  t{n}: {{description: x}}\n" for n in range(10_001)),
            "over 10,000",
        ),
    }
    for name, (text, _) in files.items():
        Path(name).write_text(text)

    said = shell.spawn(sys.executable, "-c", CAPPED, *files, cold=True).finish().stdout.splitlines()

    assert [
        line for line, (_, part) in zip(said, files.values(), strict=True) if part not in line
    ] == []


@pytest.fixture
def small_limit(monkeypatch):
    monkeypatch.setattr(jsontext, "MAX_BYTES", 2**20)
    return "x" * 2**20


def nested(depth):
    return json.loads("[" * depth + "]" * depth)


def test_values_past_a_limit_are_refused_before_anything_is_stored(client, small_limit):
    team = chat_of(lambda: "x")
    for options in ({"task": small_limit}, {"task": "x", "inputs": {"a": small_limit}}):
        with pytest.raises(UsageError, match="over the limit of 1 MB"):
            client.submit(team, **options)
    with pytest.raises(UsageError, match="more than 100 deep"):
        client.submit(team, "x", state={"a": nested(101)})
    assert client.list() == []

    run = client.submit(team, "x", state={"a": nested(99)})
    with pytest.raises(UsageError, match="over the limit"):
        run.send(small_limit)
    assert json.loads(run.wait().model_dump_json())["state"] == {"a": nested(99)}


def test_a_step_past_a_limit_fails_without_retries_and_a_tools_call_still_counts(
    client, small_limit
):
    def deepen(ctx):
        ctx.state["a"] = nested(300)
        return "x"

    for policy, code in ((lambda: small_limit, "TOO_LARGE"), (deepen, "INVALID_STATE")):
        with pytest.raises(RunError) as raised:
            client.run(chat_of(policy), "Go")
        assert (raised.value.code, raised.value.result.metrics["retries"]) == (code, 0)

    with pytest.raises(RunError, match="The call was made, but") as raised:
        client.run(crew_of(lambda ctx: ctx.call(lambda: small_limit)))
    assert raised.value.result.tasks["job"].cause.code == "TOO_LARGE"


TEXT = st.text(st.characters(), max_size=20).filter(
    lambda text: json.loads(json.dumps(text)) == text
)
DATA = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=8,
)
SHARING_FIXTURES = {"suppress_health_check": [HealthCheck.function_scoped_fixture]}


@settings(max_examples=12, **SHARING_FIXTURES)
@given(text=TEXT, data=st.dictionaries(TEXT, DATA, max_size=3))
def test_any_data_comes_back_from_storage_as_it_went_in(database_url, text, data):
    def policy(ctx):
        ctx.state.update(ctx.call(lambda: ctx.inputs))
        return Reply(text, metadata=data)

    with Client() as client:
        result = client.run(
            chat_of(policy, 3), text, inputs=data, messages=[Message("a", text, metadata=data)]
        )

    assert [(m.content, m.metadata) for m in result.messages] == [
        (text, data),
        (text, {}),
        (text, data),
    ]
    assert json.loads(result.model_dump_json())["state"] == data


NAMES = st.text(
    st.characters(exclude_categories=("C", "Z")), min_size=1, max_size=8
) | st.sampled_from(["no", "1", "null", "<<"])


@settings(**SHARING_FIXTURES)
@given(
    agents=st.dictionaries(NAMES, st.text(st.characters(codec="utf-8")), min_size=1, max_size=3),
    form=st.sampled_from([("t.json", json.dumps), ("t.yaml", yaml.safe_dump)]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    newline=st.sampled_from(["\n", "\r\n"]),
)
def test_any_team_comes_back_from_a_file_however_it_is_saved(agents, form, encoding, newline):
    fields = {
        "kind": "chat",
        "name": "c",
        "agents": {name: {"goal": goal} for name, goal in agents.items()},
    }
    Path(form[0]).write_text(form[1](fields), encoding, newline=newline)

    assert {agent.name: agent for agent in load_team(form[0]).agents} == {
        n: Agent(n, goal=g) for n, g in agents.items()
    }


KEYS = st.sampled_from(
    [
        *(
            "agents",
            "tasks",
            "model",
            "selection",
            "termination",
            "nested",
            "review",
            "manager",
            "name",
            "a",
        ),
        *(
            "description",
            "agent",
            "kind",
            "weighted",
            "priority",
            "rules",
            "any",
            "all",
            "custom",
            "mcp",
        ),
        *(
            "environment",
            "fields",
            "deadline",
            "fallbacks",
            "summary",
            "team",
            "embedder",
            "command",
            "once",
        ),
    ]
)
SHAPES = st.recursive(
    st.none() | st.integers(-1, 2) | st.sampled_from(["", "a", "chat", "'", "openai:x"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=2),
    max_leaves=6,
)


@settings(max_examples=500, **SHARING_FIXTURES)
@given(
    kind=st.sampled_from(["chat", "crew", "swarm", "arena"]),
    key=KEYS,
    value=SHAPES,
    inside=st.booleans(),
)
def test_a_file_of_any_shape_loads_or_is_refused_with_its_place(kind, key, value, inside):
    fields = {"kind": kind, "name": "c", "agents": {"a": {key: value} if inside else None}}
    Path("t.yaml").write_text(yaml.safe_dump(fields if inside else fields | {key: value}))

    try:
        assert load_team("t.yaml").name
    except DefinitionError as error:
        assert {problem.file for problem in error.problems} == {"t.yaml"}


def test_passwords_in_urls_are_masked_wherever_they_are_printed(shell):
    env = {
        "ORCHESTRATOR_DATABASE_URL": "postgresql://me:hunter2secret@127.0.0.1:1/db",
        "ORCHESTRATOR_BROKER_URL": "redis://:hunter2secret@127.0.0.1:1/0",
    }

    ended = [shell.start(command, env=env) for command in ("doctor", "list", "worker")]

    printed = [each.stdout + each.stderr for each in ended if until(lambda each=each: each.code)]
    assert [("***" in text, "hunter2" in text) for text in printed] == [(True, False)] * 3
