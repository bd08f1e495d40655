"""What people type is taken as they meant it, or refused in words."""

import pytest

from orchestrator import Agent, UsageError
from orchestrator.cli.commands.live_changes import update_state
from tests.cli.test_commands import write
from tests.teams.chat.teams import chat

CHAT = "kind: chat\nname: c\nagents: {a: }\nmax_rounds: 1\n"


@pytest.fixture
def run(client):
    return client.get(client.run(chat(agents=[Agent("h", kind="human")]), "Go").run_id)


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ("[" * 150 + "]" * 150, "more than 100 deep"),
        ("[" * 5000 + "]" * 5000, "more than 100 deep"),
        ('{"k":' * 100_000, "more than 100 deep"),
        ("9" * 5000, "too many digits"),
    ],
    ids=["deep", "very deep", "never closed", "long number"],
)
def test_json_that_cannot_be_stored_is_refused_and_not_kept_as_text(run, value, cause):
    with pytest.raises(UsageError, match=cause):
        update_state(run.id, ["fine=1", f"k={value}"])

    assert run.result().state == {}


def test_a_value_is_json_or_else_text(run):
    update_state(run.id, ['a={"b": [1]}', "c=007", "d=NaN", "e=[urgent] call"])

    assert run.result().state == {"a": {"b": [1]}, "c": "007", "d": "NaN", "e": "[urgent] call"}


def test_the_end_of_an_unquoted_input_is_not_silently_the_task(client, shell):
    unquoted = ("-i", "topic=heat", "pumps")

    refused = shell.run("submit", write(), *unquoted, code=2)
    assert ("topic='heat pumps'" in refused.stderr, client.list()) == (True, [])

    assert "task" not in shell.run("submit", write(), "pumps", "-i", "topic=heat").stderr
    needs_one = shell.run("submit", write(CHAT), "--model", "echo", *unquoted)
    assert "'pumps' is taken as the task" in needs_one.stderr
