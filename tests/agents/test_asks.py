"""`ctx.ask` of a person, and with an `output_type`."""

from decimal import Decimal
from typing import Literal

import pytest
from pydantic import BaseModel, field_validator

from orchestrator import Agent, Crew, workflow
from orchestrator.testing import ScriptedModel
from tests.support.teams import crew_of

pytestmark = pytest.mark.filterwarnings("ignore::orchestrator.NoWorkers")


class Order(BaseModel):
    item: str

    @field_validator("item")
    @classmethod
    def is_stocked(cls, item):
        assert item != "ice", "it is out of stock"
        return item


def asking(agent, output_type, got):
    @workflow
    def ask(ctx):
        got.append(ctx.ask(agent, "Well?", output_type=output_type))
        assert ctx.attempt == 2

    return ask


@pytest.mark.parametrize(
    ("output_type", "said", "expected"),
    [
        (bool, ["maybe", "false"], False),
        (str, ['"quoted"'], '"quoted"'),
        (Decimal, ["0.10"], Decimal("0.10")),
        (Literal["a", "b"], ["c", "b"], "b"),
        (list[int], ["Here:\n```json\n[1, 2]\n```"], [1, 2]),
        (Order, ['{"item": "ice"}', '{"item": "tea"}'], Order(item="tea")),
    ],
)
def test_a_models_answer_has_its_type_live_and_on_replay(client, output_type, said, expected):
    got = []

    with ScriptedModel(*said) as model:
        client.run(asking(Agent("clerk", model=model), output_type, got))

    assert list(map(repr, got)) == [repr(expected)] * 2


def test_a_policy_may_return_the_type_itself(client):
    got = []

    client.run(asking(Agent("clerk", policy=lambda: Order(item="tea")), Order, got))

    assert got == [Order(item="tea")] * 2


def test_a_dry_run_makes_up_an_answer_that_fits(client):
    got = []

    client.run(asking(Agent("clerk", model="echo"), list[Order] | bool, got))

    assert got == [False] * 2


def test_a_person_is_asked_again_if_a_validator_refuses_their_answer(client):
    got = []
    run = client.submit(asking("user", Order, got))
    [first] = run.wait().requests
    assert (first.kind, first.prompt, first.result_schema["$defs"].keys()) == (
        "input",
        "Well?",
        {"Order"},
    )

    run.answer(first.id, {"item": "ice"})
    [second] = run.wait().requests
    run.answer(second.id, {"item": "tea"})

    assert (run.wait().status, got) == ("completed", [Order(item="tea")] * 2)
    assert "out of stock" in second.prompt


def test_a_member_named_user_is_meant_before_a_person(client):
    agents = [
        Agent("ann", policy=lambda ctx: ctx.ask("user", "Well?")),
        Agent("user", policy=lambda: "the member"),
    ]

    assert client.run(Crew("crew", agents=agents), "Go").output == "the member"


def test_a_type_that_no_longer_fits_the_stored_answer_pauses_the_run(client):
    types = iter([int, Order, int])

    @workflow
    def ask(ctx):
        got = ctx.ask(Agent("clerk", policy=lambda: "7"), "Well?", output_type=next(types))
        assert ctx.attempt == 2
        return got

    run = client.submit(ask)
    assert run.wait().error.code == "RESULT_NOT_RESTORED"
    run.resume()

    assert run.wait().output == 7


def test_a_type_with_no_schema_is_refused(client):
    policy = lambda ctx: ctx.ask("user", "Well?", output_type=object)  # noqa: E731

    assert "has no JSON Schema" in client.submit(crew_of(policy)).wait().error.message
