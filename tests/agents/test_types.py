"""A parameter or an output may have any type that pydantic validates."""

import json
from datetime import date
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Literal

import pytest
from pydantic import AfterValidator, BaseModel, Field, PositiveInt, StrictInt, TypeAdapter, conlist

from orchestrator import Agent, Crew, DefinitionError, GroupChat, RunError, Task, load_team, tool
from orchestrator.code.registry import Registry
from orchestrator.core import hints
from orchestrator.core.code import reference_to
from orchestrator.core.definitions.output_type import hint_for
from orchestrator.core.definitions.tool import tool_of
from orchestrator.engine.run.stored_team import freeze, thaw
from orchestrator.testing import ScriptedModel, call
from tests.support import shapes
from tests.support.shapes import Box, Few, Line, MaybeLine, Visit
from tests.support.teams import model_crew

LINE, DAY = {"item": "mug", "inStock": 3}, date(2030, 1, 2)


def crew_with(model=None, policy=None, **task):
    agents = [Agent("ann", model=model, policy=policy)]
    return Crew("c", agents=agents, tasks=[Task("job", "Do it", **task)], max_retries=0)


class Strict(BaseModel, strict=True):
    day: date


def test_parameters_of_every_kind_are_described_and_given(client):
    got = []

    def book(
        nights: Annotated[int, "How long", Field(le=28)],
        boxes: list[Box],
        visit: Visit | Line,
        strict: Strict,
        limit: int = None,  # noqa: RUF013
        code: Annotated[str, "A coupon", AfterValidator(str.upper), Field(max_length=4)] = None,  # noqa: RUF013
    ):
        got.extend([nights, boxes, visit, strict.day, limit, code])

    boxes, day = [{"grams": 2, "inside": [{"grams": 1}]}], {"day": "2030-01-02"}
    made = call("book", nights=2, boxes=boxes, visit=day, strict=day, limit=None, code=None)

    client.run(model_crew(book, model=ScriptedModel(made, "Done")))

    assert got == [2, boxes, Visit(DAY), DAY, None, None]
    schema = tool_of(book).spec.parameters
    assert schema["properties"]["nights"] == {
        "description": "How long",
        "maximum": 28,
        "type": "integer",
    }
    assert schema["properties"]["code"]["description"] == "A coupon"
    assert schema["$defs"]["Box"]["required"] == ["grams"]
    assert schema["$defs"]["Box"]["properties"]["grams"]["description"] == "Its weight"
    assert schema["$defs"]["Visit"]["properties"]["day"]["description"] == "When they come"


@pytest.mark.parametrize(
    ("kind", "wrong", "reply", "value"),
    [
        (list[Line], '[{"item": "mug"}]', f"```json\n[{json.dumps(LINE)}]\n```", [Line(**LINE)]),
        (MaybeLine, "None, sorry", "null", None),
        (Visit | Line, "{}", '{"day": "2030-01-02"}', Visit(DAY)),
        (dict[str, Box], '{"a": {}}', '{"a": {"grams": 1}}', {"a": {"grams": 1}}),
        (Literal["yes", "1"], "perhaps", "1", "1"),
        (Few, "[1, 2, 3]", "[1]", [1]),
        (tuple[date, Decimal], "[]", '["2030-01-02", "1.10"]', (DAY, Decimal("1.10"))),
        (date, "soon", "2030-01-02", DAY),
        (bool, "perhaps", "false", False),
    ],
)
def test_an_output_fits_its_type_and_comes_back_as_it(client, kind, wrong, reply, value):
    with ScriptedModel(wrong, reply) as model:
        result = client.run(crew_with(model, output_type=kind))

    assert result.output_as(kind) == value


def test_a_policy_a_chat_and_a_dry_run_take_such_a_type_too(client):
    lines = list[Line]
    agents = [
        Agent("ann", output_type=lines, model=ScriptedModel([LINE])),
        Agent("b", model="echo"),
    ]

    assert client.run(crew_with(policy=lambda: [Line(**LINE)], output_type=lines)).output == [LINE]
    assert client.run(crew_with("echo", output_type=lines)).output == []
    said = client.run(GroupChat("c", agents=agents, max_rounds=1), "List").output
    assert json.loads(said) == [LINE]


@pytest.mark.parametrize(
    ("written", "kind"),
    [
        ("list[tests.support.shapes:Line]", list[Line]),
        ("tests.support.shapes:MaybeLine", MaybeLine),
        ("dict[str, tests.support.shapes:Visit | None]", dict[str, Visit | None]),
        ("tuple[int, ...]", tuple[int, ...]),
        ("Literal['a:b', 2]", Literal["a:b", 2]),
        ("int", int),
    ],
)
def test_a_worker_finds_a_stored_type_by_the_names_of_its_classes(written, kind):
    registry = Registry({}, ["tests.support"], {})

    for given in (written, kind):
        stored = freeze(crew_with("echo", output_type=given))
        [task] = thaw(stored.body).tasks

        assert not stored.local
        assert hint_for(task.output_type, lambda part: registry.resolve(part.name, "c")) == kind


@pytest.mark.parametrize(
    "kind",
    ["Line", "list[", "list[print('x')]", "os:getcwd", "int.real", 3, len, Exception, [Line]],
)
def test_what_is_no_type_is_refused(kind):
    with pytest.raises(DefinitionError, match="Write a type such as"):
        Task("job", "Do it", output_type=kind)


@pytest.mark.parametrize(
    ("replies", "options", "content"),
    [
        (['Here:\n```json\n{"a": 1.10}\n```\nEnjoy.'], {}, '{"a": 1.10}'),
        (["Sure!", '{"a": NaN}', '{"a": "```"}'], {}, '{"a": "```"}'),
        (["12"], {"output_type": str}, '"12"'),
    ],
)
def test_a_json_file_holds_only_json(client, replies, options, content):
    with ScriptedModel(*replies) as model:
        client.run(crew_with(model, output_file="out.JSON", **options))

    assert Path("out.JSON").read_text() == content


def test_the_json_file_of_many_items_holds_their_data(client):
    model = ScriptedModel('```json\n{"a": 1}\n```', "Nothing.")
    crew = crew_with(model, output_file="out.json", for_each="xs", concurrency=1)

    client.run(crew, inputs={"xs": [1, 2]})

    assert json.loads(Path("out.json").read_text()) == [{"a": 1}, "Nothing."]


def test_a_functions_text_is_not_written_as_json(client):
    with pytest.raises(RunError, match=r"\.json file"):
        client.run(crew_with(policy=lambda: "Hello", output_file="out.json"))

    assert not Path("out.json").exists()


def test_a_file_names_a_type_and_the_function_for_its_instructions(client):
    Path("team.yaml").write_text(f"""
        kind: crew
        name: desk
        agents:
          ann:
            instructions: {{function: "{shapes.__name__}:by_label"}}
            output_type: {shapes.__name__}:Few
    """)
    model = ScriptedModel("[1, 2, 3]", "[1]")

    result = client.run(load_team("team.yaml").with_model(model), "Count", labels={"shop": "north"})

    assert result.output == [1]
    assert model.requests[0].instructions.endswith("Serve north {only}.")


def test_the_calls_of_an_instructions_function_are_made_once(client):
    looked_up = []

    def look_up():
        looked_up.append(None)
        return "Be brief."

    async def instructions(ctx):
        return await ctx.call(look_up)

    pay = tool(lambda: "paid", name="pay", approval=True)
    model = ScriptedModel(call("pay"), "Done")
    agent = Agent("ann", model=model, tools=[pay], instructions=instructions)

    waiting = client.run(Crew("c", agents=[agent]), "Pay", run_id="r")
    client.get("r").approve(waiting.requests[0].id)

    assert client.get("r").wait().output == "Done"
    assert len(looked_up) == 1
    assert all(request.instructions.endswith("Be brief.") for request in model.requests)


def test_an_instructions_function_must_take_only_ctx_and_give_text(client):
    with pytest.raises(DefinitionError, match="may also take `ctx`"):
        Agent("ann", instructions=lambda name: name)
    with pytest.raises(RunError, match="returned NoneType"):
        client.run(Crew("c", agents=[Agent("ann", model="echo", instructions=lambda: None)]), "Go")


@pytest.mark.parametrize(
    "kind",
    [
        Annotated[int, "A score, as in 'shop:Line'"],
        Annotated[list[Line], Field(min_length=1, description="All of them")],
        Annotated[str, Field(pattern=r"^\d+$", examples=["12"])],
        dict[str, PositiveInt | None],
        conlist(Annotated[StrictInt, Field(ge=0)], min_length=1, max_length=2),
    ],
)
def test_a_type_with_descriptions_and_limits_needs_no_name_to_reach_a_worker(kind):
    stored = Agent("ann", output_type=kind).output_type

    assert all(map(reference_to, stored.parts))
    assert TypeAdapter(hint_for(stored, lambda part: part)).json_schema() == (
        TypeAdapter(hints.usable(kind)).json_schema()
    )


def test_a_type_keeps_its_validator():
    kind = Annotated[str, Field(max_length=4), AfterValidator(str.upper)]
    stored = Agent("ann", output_type=kind).output_type

    assert TypeAdapter(hint_for(stored, lambda part: part)).validate_python("mug") == "MUG"
