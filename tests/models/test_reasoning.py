"""Reasoning is taken out of a reply's text, and an answer that only names a tag is left whole."""

import pytest

from orchestrator import Agent, GroupChat, Model
from orchestrator.core.exchange import ModelReply
from orchestrator.models.reasoning import AnswerFilter, without_reasoning
from orchestrator.testing import ScriptedModel
from tests.support.provider import Say
from tests.support.teams import model_crew

WITH_REASONING = {
    "<think>Hmm.</think>Nine.": "Nine.",
    "\n<THINKING>\nHmm.\n</THINKING>\n\nNine.": "Nine.",
    "<think> Hmm </think> nine": "nine",
    "<think>\n\n</think>\n\n<reasoning>Hmm.</reasoning> Nine.": "Nine.",
    "[THINK]Hmm.[/THINK]Nine.": "Nine.",
    "<|channel|>analysis<|message|>Hmm.<|end|><|channel|>final<|message|>Nine.": "Nine.",
    "<think>I end with `</think>` soon.</think>Nine.": "Nine.",
    "<think>Hmm.</think>Close it with </think>.": "Close it with </think>.",
    "<think>Hmm, and then": "",
    'They said "when?\n</think>\n\nNine.': "Nine.",
    "So I write:\n</think>\n\nNine.": "Nine.",
    "Keep it short.</think>Nine.": "Nine.",
    "Keep it short. </thinking> Nine.": "Nine.",
    "他们问时间。</think>九点。": "九点。",
    "</think>\n\nNine.": "Nine.",
    'Hmm.\n</think>\n{"a": "</think>"}': '{"a": "</think>"}',
    "Nine.\n<think>Say TERMINATE?</think>": "Nine.\n",
    "Well. <think>Hmm.</think>Nine.": "Well. Nine.",
}
ANSWERS = [
    "  Nine, and 1 < 2 [th",
    " \n",
    "The </think> tag ends it.",
    "It ends with </think>\nThen comes the answer.",
    "It ends with `</think>`, always.",
    "At the end it writes\n</think>\nand then the answer.",
    "请使用</think>标签结束思考。",
    "<think>和</think>是一对标签。",
    "Stop at:\n1. </think>\n2. END",
    "</think> closes the block.",
    "Close it with:\n</think>\nThen answer.",
    "Models write <think>like this</think> first.",
    "Open it with <think> and go on.",
    "<think> and </think> wrap the reasoning.",
    "<think>...</think> is the form.",
    "It looks so:\n<think>\nHmm.\n</think>\nNine.",
    "See.\n```\n<think>\nHmm.\n</think>\n```\nThat is all.",
    "See.\n```\nHmm.\n</think>\nNine.\n```",
    '{"said": "Hmm.</think>Nine.", "or": "So. <think>a</think>"}',
    "<case>\n<reasoning>Because.</reasoning>\n<thinking>So.</thinking>\n</case>",
    "Nine.\n<think>never closed",
]


@pytest.mark.parametrize(("text", "answer"), [*WITH_REASONING.items(), *((a, a) for a in ANSWERS)])
def test_the_answer_is_the_same_however_the_text_is_cut(text, answer):
    assert without_reasoning(ModelReply(text=text)).text == answer
    for length in range(1, len(text)):
        parts = []
        stream = AnswerFilter(parts.append)
        for start in range(0, len(text), length):
            stream.feed(text[start : start + length])
        stream.close()
        assert "".join(part or "\0" for part in parts).rpartition("\0")[2] == answer


def test_a_stream_never_shows_a_block_and_does_not_hold_the_answer_back():
    parts = []
    stream = AnswerFilter(parts.append)

    for part in ("<th", "ink>\nHmm.\n", "</thi", "nk>\nWe open", " at nine"):
        stream.feed(part)

    assert parts == ["We open", " at nine"]


@pytest.mark.parametrize(
    "name", ["openai:x", "openai-responses:x", "anthropic:claude-haiku-4-5", "ollama:x", "groq:x"]
)
def test_every_provider_loses_the_reasoning_and_no_more(client, provider, name):
    answer = "Write <think>so</think>, or only <think> if you must."
    provider.script(f"<think>Hmm.</think>\n{answer}")
    url = provider.url + ("" if name.startswith(("anthropic", "groq")) else "/v1")

    model = Model(name, base_url=url, api_key_env="OPENAI_API_KEY")

    assert client.run(model_crew(model=model)).output == answer


def test_the_reasoning_behind_a_tool_call_goes_back_with_it(client, provider):
    def hours():
        return "nine"

    provider.script(Say("<think>Look it up.</think>", [("hours", {})]), "Nine.")

    client.run(model_crew(hours))

    assert provider.requests[1].turns[1][1] == "<think>Look it up.</think>"


def test_a_stop_word_in_the_reasoning_stops_nothing(client):
    model = ScriptedModel("Not TERMINATE yet.\n</think>\nGo on.", "TERMINATE")
    stop = {"text_mention": "TERMINATE"}
    chat = GroupChat("c", model=model, agents=[Agent("a"), Agent("b")], termination=stop)

    said = [message.content for message in client.run(chat, "Talk").messages]

    assert said == ["Talk", "Go on.", "TERMINATE"]
