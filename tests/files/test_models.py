"""Files on their way to a model."""

import pydantic_ai
import pytest
from pydantic_ai.models.openai import OpenAIResponsesModel

from orchestrator import (
    Agent,
    Crew,
    File,
    GroupChat,
    Message,
    Model,
    RunError,
    Swarm,
    Task,
    UsageError,
    workflow,
)
from orchestrator.arena import Arena
from orchestrator.testing import replay
from tests.files.samples import DOT, LINE, PDF, ZIP, is_copied, picture, stored, times_sent
from tests.support.provider import Fail, call
from tests.support.teams import model_crew

WIRES = ["openai:x", "openai-responses:gpt-5.4-mini", "anthropic:claude-sonnet-5-5"]
MODEL = WIRES[0]


def snapshot():
    return {"shelf": LINE, "count": 2}


def desk(model=MODEL, **options):
    return Swarm("desk", agents=[Agent("ann", **options)], model=model)


@workflow(model=MODEL)
def asks(ctx, task: str):
    return ctx.ask(Agent("ann"), task)


@pytest.mark.parametrize("model", WIRES)
def test_inputs_and_results_reach_each_wire_and_are_stored_once(client, provider, model):
    provider.script(call("snapshot"), "Two")
    table = File("item,né\n".encode("utf-16"), "text/csv; charset=utf-16", "order.csv")

    result = client.run(desk(model, tools=[snapshot]), "Count", files=[DOT, PDF, table])

    first, last = provider.requests
    assert [times_sent(file, first) for file in (DOT, PDF, LINE)] == [1, 1, 0]
    assert [times_sent(file, last) for file in (DOT, PDF, LINE)] == [1, 1, 1]
    assert "[file: order.csv, text/csv]\nitem,né" in first.last
    assert "[file: line.png, image/png]" in last.results[0]
    run = client.get(result.run_id)
    assert [run.file(ref).data for ref in result.messages[0].files] == [
        file.data for file in (DOT, PDF, table)
    ]
    assert "dot.png" in str(run.calls()[0].request)
    assert set(run.files()) == {DOT, PDF, table, LINE}
    assert not any(is_copied(client, file) for file in (DOT, LINE))


@pytest.mark.parametrize(
    "team",
    [
        model_crew(),
        asks,
        GroupChat("room", agents=[Agent("ann")], model=MODEL, max_rounds=1),
        Crew("outer", tasks=[Task("job", "Do it", agent=desk())], model=MODEL),
        desk(policy=pydantic_ai.Agent()),
    ],
    ids=["crew", "workflow", "chat", "nested", "foreign"],
)
def test_a_file_is_sent_once_in_its_own_run_and_once_in_the_next(client, provider, team):
    provider.answer_with("Red")

    client.run(team, "Its colour?", files=[DOT], conversation="c")
    client.run(team, "Sure?", conversation="c")

    assert [times_sent(DOT, request) for request in provider.requests] == [1, 1]


@pytest.mark.filterwarnings("ignore::orchestrator.NoWorkers")
def test_a_file_can_answer_a_chat_but_not_a_function(client, provider):
    provider.script(call("transfer_to_user"), "Thanks")
    chat = GroupChat("room", agents=[Agent("ann", handoffs=["user"])], model=MODEL, max_rounds=2)
    asking = workflow(lambda ctx, task: ctx.ask("user", "Which?"), name="asking")
    waiting = client.submit(chat, "Refund me", conversation="c")
    assert waiting.wait().status == "waiting"
    assert client.submit(asking, "Go", conversation="d").wait().status == "waiting"

    answered = client.run(chat, "Here", files=[PDF], conversation="c")

    assert (answered.run_id, times_sent(PDF, provider.requests[1])) == (waiting.id, 1)
    assert replay(waiting.export(), chat).differences == []
    with pytest.raises(UsageError, match="takes no files"):
        client.submit(asking, "This", files=[PDF], conversation="d")


def test_an_arenas_agents_are_shown_its_files(client, provider):
    provider.answer_with("Red")
    arena = Arena("ring", agents=[Agent("ann")], model=MODEL, max_steps=2)

    client.run(arena, "Its colour?", files=[DOT])

    assert {times_sent(DOT, request) for request in provider.requests} == {1}


def test_children_get_their_own_files_and_the_shared_ones(client, provider):
    provider.answer_with(lambda request: str([times_sent(f, request) for f in (DOT, LINE, PDF)]))
    task = Task("look", "Look at {item}", for_each="scans")
    crew = Crew("crew", agents=[Agent("ann")], tasks=[task], model=MODEL)

    @workflow
    def parent(ctx):
        mapped = ctx.map(desk(), ctx.files)
        lone = [ctx.run(desk(), "Look", files=[PDF]), ctx.run(desk(), "Look")]
        return [child.output for child in mapped + lone]

    each = ["[1, 0, 1]", "[0, 1, 1]"]
    assert client.run(desk(), "Look", each=[DOT, LINE], files=[PDF]).output == each
    assert client.run(crew, inputs={"scans": [DOT, LINE]}, files=[PDF]).output == each
    assert client.run(parent, files=[LINE]).output == ["[0, 1, 0]", "[0, 0, 1]", "[0, 0, 0]"]
    assert len(stored(client)) == 3


@pytest.mark.parametrize("is_replaced", [False, True])
def test_a_foreign_agent_sees_the_files_of_its_tools_and_of_ours(client, provider, is_replaced):
    own = picture("own")
    tools = [
        pydantic_ai.Tool(
            lambda: ["Here", pydantic_ai.BinaryImage(own.data, media_type="image/png")], name="a"
        ),
        pydantic_ai.Tool(lambda: ["Here", PDF], name="b"),
    ]
    theirs = pydantic_ai.Agent(None if is_replaced else OpenAIResponsesModel("x"), tools=tools)
    provider.script(call("a"), call("b"), call("snapshot"), "Seen")

    client.run(desk(policy=theirs, tools=[snapshot]), "Look", files=[DOT])

    assert [times_sent(file, provider.requests[-1]) for file in (DOT, own, PDF, LINE)] == [1] * 4
    assert not any(is_copied(client, file) for file in (DOT, own, LINE))


@pytest.mark.parametrize(
    ("team", "file", "refusal"),
    [
        (desk(), ZIP, None),
        (model_crew(), File(b"caf\xe9", "text/plain", "menu.txt"), None),
        (asks, DOT, Fail(400, "this model takes no image_url")),
        (desk(), DOT, Fail(500, "image input is not supported")),
    ],
    ids=["zip", "latin-1", "400", "500"],
)
def test_a_file_that_a_model_cannot_take_fails_only_its_own_run(
    client, provider, team, file, refusal
):
    provider.script(*[refusal] * bool(refusal), "Hello")

    with pytest.raises(RunError, match=file.name) as failed:
        client.run(team, "Read it", files=[file], conversation="c")
    client.run(team, "Never mind", conversation="c")

    assert "FILE_NOT_SUPPORTED" in str(failed.value)
    assert "you are not shown it" in provider.requests[-1].last
    assert client.conversation("c").messages()[0].files == (file.ref,)


def test_pictures_fill_the_window_and_go_into_its_summary(client, provider):
    provider.answer_with(lambda request: "In short" if request.asks_for_a_summary else "Seen")
    team, pictures = desk(Model(MODEL, context_size=4000)), [picture(n) for n in "abc"]

    for file in pictures:
        client.run(team, "Look", files=[file], conversation="c")

    summary = next(request for request in provider.requests if request.asks_for_a_summary)
    assert times_sent(pictures[0], summary) == 1
    assert [times_sent(file, provider.requests[-1]) for file in pictures[::2]] == [0, 1]


def test_an_earlier_results_messages_bring_their_files_but_not_to_another_tenant(client, provider):
    provider.answer_with("Seen")
    opening = [Message("user", "Look", files=[DOT])]
    said = client.run(desk(), messages=opening, tenant="acme").messages

    client.run(desk(), "Again", messages=said, tenant="acme")

    assert times_sent(DOT, provider.requests[1]) == 1
    with pytest.raises(UsageError, match="not stored for this tenant"):
        client.submit(desk(), "Again", messages=said, tenant="other")
