"""What weak and local models do: calls written as text, empty replies and JSON in strings."""

import json

import pytest
from pydantic import BaseModel

from orchestrator import Agent, Crew, GroupChat, RunError, Swarm, Task, tool
from orchestrator.agents.written_calls import is_written_call
from orchestrator.core.text import mentions, named_in
from orchestrator.testing import ScriptedModel, call
from tests.support.provider import Say
from tests.support.teams import model_crew

CALL = '{"name": "stock", "arguments": {"item": "kettle"}}'


def stock(item: str) -> int:
    return 14


@pytest.mark.parametrize(
    "text",
    [
        CALL,
        f"[{CALL}, {CALL}]",
        f"{CALL}\n{CALL}",
        f"```json\n{CALL}\n```",
        f"```\n<tool_call>{CALL}</tool_call>\n```",
        f"Let me check. {CALL}",
        f"Sure. {CALL}",
        f"Checking: {CALL}",
        f"Checking the format: {CALL}\nThe count will follow.",
        f"Let me look up an example order. {CALL}",
        f"Ich sehe nach: {CALL}",
        f"我来查一下。{CALL}",
        f"I'll look it up:\n```json\n{CALL}\n```\nOne moment.",
        CALL[:-2],
        CALL.replace('"', "'"),
        '{"type": "function", "name": "Stock", "parameters": {"item": "kettle"}}',
        f'{{"tool_calls": [{{"id": "1", "type": "function", "function": {CALL}}}]}}',
        '{"action": "stock", "action_input": "kettle"}',
        f"<tool_call>\n{CALL}\n</tool_call>",
        f"Sure.<tool_call>{CALL}",
        f"Let me check <tool_call>{CALL}</tool_call>",
        f"You could wait. I would rather look.\n<tool_call>{CALL}</tool_call>",
        '<tool_call>{"name": "made_up", "arguments": {}}</tool_call>',
        f"<tool-call>\n{CALL}\n</tool-call>",
        f'<my-request id="1">{CALL}</my-request>',
        f"[CALL]{CALL}[/CALL]",
        f"[TOOL_CALLS] [{CALL}]",
        '[TOOL_CALLS]stock[ARGS]{"item": "kettle"}',
        f"<|python_tag|>{CALL}",
        '<function=stock>{"item": "kettle"}</function>',
        '<function_calls>\n<invoke name="stock">\n</invoke>\n</function_calls>',
        '<stock>{"item": "kettle"}</stock>',
        '[stock(item="kettle")]',
        '```tool_code\nprint(stock(item="kettle"))\n```',
        'Thought: I need the count.\nAction: stock\nAction Input: {"item": "kettle"}',
    ],
)
def test_a_call_is_known_in_each_spelling(text):
    assert is_written_call(text, ["stock"])


@pytest.mark.parametrize(
    "text",
    [
        '{"name": "Ann", "arguments": ["cheap", "quick"]}',
        '{"name": "stock", "count": 14}',
        '{"name": "stock", "description": "Counts.", "parameters": {"type": "object"}}',
        f'{{\n"made":\n{CALL},\n"count": 14}}',
        json.dumps({"log": f"Sure. <tool_call>{CALL}</tool_call>"}),
        f"I sent {CALL} and got 14.",
        f"Send `<tool_call>{CALL}</tool_call>` to it.",
        f"Qwen writes <tool_call>{CALL}</tool_call> for that.",
        f"A call looks like this:\n```json\n{CALL}\n```",
        f"I will need a call. For example: {CALL}",
        f"For example:\n<tool_call>{CALL}</tool_call>",
        f"The request:\n```json\n{CALL}\n```\nIt has two keys. Let me know if that helps.",
        '<tool_call> is the tag, and "</tool_call>" ends it.',
        '```python\nimport shop\nstock(item="kettle")\n```',
        "stock(item) gave 14 (all kettles)",
    ],
)
def test_an_answer_that_shows_a_call_is_an_answer(text):
    assert not is_written_call(text, ["stock"])


def test_a_written_call_is_asked_for_again_and_never_run(client):
    model = ScriptedModel(CALL, call("stock", item="mug"), "14 mugs.")

    assert client.run(model_crew(stock, model=model)).output == "14 mugs."

    assert "was not run" in model.requests[1].turns[-1].text
    assert [turn.text for turn in model.requests[2].turns].count("14") == 1


def test_a_handoff_that_is_written_as_text_is_no_message(client):
    written = '<tool_call>{"name": "transfer_to_bob", "arguments": {}}</tool_call>'
    model = ScriptedModel(written, call("transfer_to_bob"), "Hello.")
    swarm = Swarm("s", model=model, agents=[Agent("ann", handoffs=["bob"]), Agent("bob")])

    result = client.run(swarm, "Hi")

    assert result.output == "Hello."
    assert not any("<tool_call>" in message.content for message in result.messages)


def test_a_doubtful_answer_stands_once_it_says_that_it_is_an_example(client):
    doubtful, plain = f"Here it is:\n{CALL}", f"For example:\n{CALL}"
    model = ScriptedModel(doubtful, doubtful, plain)

    assert client.run(model_crew(stock, model=model)).output == plain
    assert '"For example:"' in model.requests[1].turns[-1].text


class Planned(BaseModel):
    name: str
    arguments: dict[str, str]


class Person(BaseModel):
    name: str


@pytest.mark.parametrize(
    ("kind", "output"), [(Planned, json.loads(CALL)), (Person, {"name": "Ann"})]
)
def test_a_call_is_an_answer_only_if_the_output_type_asks_for_one(client, kind, output):
    agent = Agent("ann", tools=[stock], model=ScriptedModel(CALL, '{"name": "Ann"}'))
    crew = Crew("c", agents=[agent], tasks=[Task("job", "Do it", output_type=kind)])

    assert client.run(crew).output == output


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (" ", "was empty"),
        ("<think>Hmm.</think>", "was empty"),
        (CALL, "as text"),
        (f"Checking: {CALL}", "as text"),
    ],
)
def test_replies_that_are_no_answer_end_after_three_and_a_resume_asks_anew(client, reply, cause):
    model = ScriptedModel(call("stock", item="mug"), reply, reply, reply, reply, "14 mugs.")

    with pytest.raises(RunError, match=cause):
        client.run(model_crew(stock, model=model), run_id="r")
    assert len(model.requests) == 4

    client.get("r").resume()
    assert client.get("r").wait().output == "14 mugs."


def test_a_selector_that_says_nothing_gives_way_to_the_next_in_line(client):
    agents = [Agent(name, policy=lambda: "Here.") for name in ("ann", "bob")]
    model = ScriptedModel("", "", "")
    chat = GroupChat("c", model=model, agents=agents, selection="llm", max_rounds=1)

    assert client.run(chat, "Begin").messages[-1].source == "ann"


class Parcel(BaseModel):
    sizes: list[int]
    note: str


def test_json_in_a_string_is_decoded_only_where_text_has_no_place(client, provider):
    def ship(parcels: list[Parcel], extra: dict | None, text: str, either: list | str, free):
        return [[dict(parcel) for parcel in parcels], extra, text, either, free]

    parcels = json.dumps([{"sizes": "[1, 2]", "note": "[3]"}])
    given = {"parcels": parcels, "extra": '{"a": "[4]"}', "text": "[5]", "either": "[6]"}
    twice = json.dumps(json.dumps(given | {"free": "[7]"}))
    provider.script(Say(calls=[("ship", twice)]), "Done")

    client.run(model_crew(ship))

    [result] = map(json.loads, provider.requests[1].results)
    assert result == [[{"sizes": [1, 2], "note": "[3]"}], {"a": "[4]"}, "[5]", "[6]", "[7]"]


def test_words_are_found_in_text_without_spaces():
    def has(text, word):
        return mentions(text, word, ignore_case=False, whole_word=True)

    assert named_in("次はBobさんと会計士です", ["Bo", "Bob", "会計士", "会計"]) == ["Bob", "会計士"]
    assert has("我们结束吧", "结束")
    assert has("好的DONE。", "DONE")
    assert not has("好的UNDONE", "DONE")


def test_a_once_call_is_the_same_call_whether_or_not_its_list_is_quoted(client):
    paid = []

    @tool(once=True)
    def pay(bills: list[int]):
        paid.append(bills)

    model = ScriptedModel(call("pay", bills=[1]), call("pay", bills="[1]"), "Done")

    client.run(model_crew(pay, model=model))

    assert paid == [[1]]
