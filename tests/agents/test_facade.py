"""What users see of the agent loop: their `ctx`, and a selector that asks outside any run."""

import pytest

from orchestrator import Agent, Context, GroupChat, Message, Model, StepError
from orchestrator.selection import LLMSelector
from orchestrator.testing import ScriptedModel, call
from tests.support.provider import Fail

ASKED = [Message("user", "Hi")], ["a", "b"]


def test_a_ctx_shows_only_what_context_declares(client):
    def names(ctx):
        assert isinstance(ctx, Context)
        return " ".join(name for name in dir(ctx) if not name.startswith("_"))

    shown = client.run(GroupChat("c", agents=[Agent("a", policy=names)], max_rounds=1), "Go").output

    declared = {
        *Context.__dataclass_fields__,
        "ask",
        "call",
        "cancelled",
        "file",
        "files",
        "key",
        "labels",
        "history",
        "state",
    }
    declared |= {"sleep", "receive", "patched", "run", "map"}
    assert set(shown.split()) == declared


def test_a_selector_outside_a_run_turns_to_fallbacks(provider):
    provider.script(Fail(503), "b")

    assert LLMSelector(Model("openai:x", fallbacks=["openai:y"])).select(*ASKED) == "b"
    assert [request.body["model"] for request in provider.requests] == ["x", "y"]


def test_a_selector_outside_a_run_raises_where_a_run_would_pause(provider):
    provider.script(Fail(401))

    with pytest.raises(StepError) as raised:
        LLMSelector("openai:x").select(*ASKED)
    assert raised.value.code == "MODEL_AUTH"


def test_a_selector_outside_a_run_asks_again_if_its_model_calls_a_tool():
    with ScriptedModel(call("choose", name="b"), "b") as model:
        assert LLMSelector(model).select(*ASKED) == "b"


def test_echo_chooses_the_next_in_line_outside_a_run():
    assert LLMSelector("echo").select(*ASKED) == "a"
