"""A value that goes through storage comes back as it was, or is refused by name."""

import enum
import math
from collections import Counter, namedtuple
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Any
from uuid import UUID

import pytest
from pydantic import BaseModel, ConfigDict, Field, SecretStr
from typing_extensions import TypedDict

from orchestrator import Agent, Crew, RunError, StepError, Swarm, Task, UsageError, tool
from orchestrator.arena import Arena, ConversationEnvironment, Orchestrator
from orchestrator.core import jsontext
from orchestrator.testing import IsolatedClient, ScriptedModel, call
from tests.support.teams import chat_of, crew_of, model_crew


@pytest.fixture(scope="module")
def client():
    with IsolatedClient() as client:
        yield client


class Colour(enum.StrEnum):
    RED = "red"


class Sku(str):
    pass


class Bill(BaseModel):
    due: Decimal = Field(Decimal(0), validation_alias="amountDue")
    rate: float = 0.0


class LateBill(Bill):
    days: int


class Ledger(BaseModel):
    bills: list[Bill]


class Login(BaseModel):
    password: SecretStr


class Dated(BaseModel):
    model_config = ConfigDict(strict=True)
    day: date = Field(serialization_alias="on")


@dataclass
class Point:
    x: int
    on: date


class Row(TypedDict):
    id: int


class Odd:
    pass


Pair = namedtuple("Pair", "left right")
DAY, LATE = date(2030, 1, 2), LateBill(amountDue="1.5", days=3)


def returning(value, hint=None):
    made = []

    def give():
        made.append(1)
        return value

    give.__annotations__ = {} if hint is None else {"return": hint}
    return give, made


def got_live_and_on_replay(client, function):
    got = []

    def policy(ctx):
        got.append(ctx.call(function))
        ctx.call(tool(lambda: 1, name="wait", approval=True))
        return "ok"

    run = client.submit(crew_of(policy))
    for request in run.wait().requests:
        run.approve(request.id)
    return run, run.wait(), got


@pytest.mark.parametrize(
    ("value", "hint"),
    [
        (Decimal("4.50"), Decimal),
        ({1042: 900}, dict[int, int]),
        ({DAY: [Decimal(1)]}, dict[date, list[Decimal]]),
        (datetime(2030, 1, 2, tzinfo=UTC), datetime | None),
        ((1, "a"), tuple[int, str]),
        ({3, 1}, set[int]),
        (b"\xff\x00", bytes),
        (UUID(int=7), UUID),
        (Colour.RED, Colour),
        (Pair(1, 2), Pair),
        (Counter(a=1), Counter[str]),
        (Point(1, DAY), Point),
        (Bill(amountDue="4.20", rate=math.inf), Bill),
        (Dated(day=DAY), Dated),
        (Decimal(1), "Decimal"),
        ([math.nan, -math.inf], None),
        ({"id": 1, "more": 2}, Row),
        (None, str),
        ("007", int),
    ],
    ids=repr,
)
def test_a_call_gives_its_result_as_it_was(client, value, hint):
    function, made = returning(value, hint)

    _, result, got = got_live_and_on_replay(client, function)

    assert (result.status, made) == ("completed", [1])
    assert [(type(each), each) if hint else repr(each) for each in got] == [
        (type(value), value) if hint else repr(value)
    ] * 2


@pytest.mark.parametrize(
    ("value", "hint", "expected"),
    [((1, (2,)), None, [1, [2]]), ({"due": "3"}, Bill, Bill(amountDue=3))],
)
def test_json_data_takes_its_declared_type_and_else_lists(client, value, hint, expected):
    assert got_live_and_on_replay(client, returning(value, hint)[0])[2] == [expected] * 2


@pytest.mark.parametrize(
    ("value", "hint", "mended"),
    [
        (Decimal("4.50"), None, Decimal),
        ({1: "a"}, dict, dict[int, str]),
        ({"on": DAY}, dict[str, Any], dict[str, date]),
        ([Decimal(1)], list[str | Decimal], list[Decimal]),
        (Colour.RED, str, Colour),
        (LATE, Bill, LateBill),
        (b"\xff", None, bytes),
    ],
    ids=repr,
)
def test_a_result_that_would_change_pauses_the_run_until_its_annotation_is_mended(
    client, value, hint, mended
):
    first, made = returning(value, hint)
    functions, got = [first], []
    run = client.submit(crew_of(lambda ctx: got.append(ctx.call(functions[-1])) or "ok"))

    for _ in range(2):
        error = run.wait().error
        assert (run.status, error.code, got) == ("paused", "RESULT_NOT_RESTORED", [])
        assert error.message.startswith("give was called")
        run.resume()
        functions.append(functions[0] if len(functions) == 1 else returning(None, mended)[0])
    run.wait()

    assert (run.status, got, type(got[0]), made) == ("completed", [value], type(value), [1])


@pytest.mark.parametrize(
    "value",
    [[Odd()], SecretStr("plum-4471"), Login(password="plum-4471"), {"rows": iter([1])}],
    ids=lambda value: type(value).__name__,
)
def test_a_result_with_no_stored_form_is_not_made_again_and_can_be_done_without(client, value):
    first, made = returning(value, type(value))
    functions = [first]
    run = client.submit(crew_of(lambda ctx: [ctx.call(functions[-1])]))

    assert "`-> None`" in run.wait().error.message
    functions.append(returning(None, "None")[0])
    run.resume()

    assert (run.wait().output, made) == ([None], [1])


def test_a_subclass_inside_a_model_is_not_cut_down_to_its_base(client):
    function, _ = returning(Ledger(bills=[LATE]), Ledger)

    assert got_live_and_on_replay(client, function)[1].error.code == "RESULT_NOT_RESTORED"


def test_a_typed_result_is_not_replayed_as_text_once_its_annotation_is_gone(client):
    functions = [returning(Decimal(1), Decimal)[0]]
    wait = tool(lambda: 1, name="wait", approval=True)
    run = client.submit(crew_of(lambda ctx: [str(ctx.call(functions[-1])), ctx.call(wait)]))
    run.approve(run.wait().requests[0].id)

    functions.append(returning(None)[0])

    assert run.wait().error.code == "RESULT_NOT_RESTORED"


def test_a_generator_does_its_work_inside_the_call(client):
    def prices() -> Iterator[Decimal]:
        yield Decimal(1)

    async def pages():
        yield "one"

    def broken():
        yield 1
        raise OSError("page 2 is down")

    assert got_live_and_on_replay(client, prices)[2] == [[Decimal(1)]] * 2
    assert got_live_and_on_replay(client, pages)[2] == [["one"]] * 2
    with pytest.raises(RunError, match="page 2 is down"):
        client.run(crew_of(lambda ctx: ctx.call(broken), max_retries=0))


def test_an_agent_needs_no_annotation(client):
    guest = Agent("guest", policy=lambda: "At your service")
    host = Agent("host", policy=lambda ctx: ctx.call(tool(lambda: guest, name="find")))

    assert client.run(Swarm("s", agents=[host]), "Hello").output == "At your service"


def test_arguments_reach_the_tool_as_they_are_or_are_refused(client):
    def describe(amounts):
        return repr(amounts)

    given = {1: Decimal(2)}
    assert client.run(crew_of(lambda ctx: ctx.call(describe, given))).output == repr(given)
    with pytest.raises(RunError, match=r"describe.*generator"):
        client.run(crew_of(lambda ctx: ctx.call(describe, [(n for n in (1, 2))])))


@pytest.mark.parametrize(
    ("value", "told"),
    [
        ({1: Decimal("4.50"), "rate": math.nan}, '{"1": "4.50", "rate": null}'),
        (Dated(day=DAY), '{"on": "2030-01-02"}'),
        ({"rows": iter([1, 2])}, '{"rows": [1, 2]}'),
        ([ValueError("in words")], '["in words"]'),
        (SecretStr("plum-4471"), "**********"),
        ([Odd()], "The call was made, but its result can't be stored: the type Odd has no JSON"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_model_needs_only_a_json_form(client, value, told):
    model = ScriptedModel(call("give"), "Done")

    client.run(model_crew(returning(value)[0], model=model))

    assert model.requests[-1].turns[-1].text.startswith(told)


def test_a_result_that_is_too_large_raises_and_is_not_made_again(client, monkeypatch):
    monkeypatch.setattr(jsontext, "MAX_BYTES", 5000)
    function, made = returning("x" * 6000)

    def policy(ctx):
        with pytest.raises(StepError, match="give") as raised:
            ctx.call(function)
        assert ctx.attempt == 2
        return raised.value.code

    assert (client.run(crew_of(policy)).output, made) == ("TOO_LARGE", [1])


NOT_DATA = [
    ({7: 1}, "the key 7"),
    ([Decimal(1)], r"\[0\] is of the type Decimal"),
    (DAY, "date"),
    (SecretStr("plum-4471"), "SecretStr"),
    (Colour.RED, "Colour"),
    (Sku("a"), "Sku"),
    (Counter(), "Counter"),
    ({"a": {1}}, "set"),
    (b"a", "bytes"),
    (iter([]), "iterator"),
    (Odd(), "Odd"),
]


@pytest.mark.parametrize(("value", "named"), NOT_DATA, ids=[named for _, named in NOT_DATA])
def test_where_there_is_no_annotation_only_json_data_passes(client, value, named):
    def keep(ctx):
        ctx.state["kept"]["odd"] = value
        return "ok"

    for given in ("inputs", "state"):
        with pytest.raises(UsageError, match=rf"{given}\['odd'\].*{named}"):
            client.submit(crew_of(keep), **{given: {"odd": value}})
    with pytest.raises(RunError, match=rf"ctx.state\['kept'\].*{named}"):
        client.run(crew_of(keep), state={"kept": {}})
    with pytest.raises(RunError, match=rf"output.*{named}"):
        client.run(crew_of(lambda: {"odd": value}))


def test_nan_and_infinity_are_kept(database_url):
    def keep(ctx):
        ctx.state["worst"] = ctx.inputs["limit"]
        return [math.nan]

    result = crew_of(keep).run(inputs={"limit": -math.inf})

    assert (result.state, repr(result.output)) == ({"worst": -math.inf}, "[nan]")
    assert '"output":[null]' in result.model_dump_json()


@pytest.mark.parametrize(
    ("kind", "said", "meant"),
    [
        (Bill, '{"amountDue": "4.20"}', Bill(amountDue="4.20")),
        (Dated, '{"day": "2030-01-02"}', Dated(day=DAY)),
    ],
)
def test_an_output_with_aliases_reads_back(client, kind, said, meant):
    agents = [Agent("clerk", output_type=kind)]
    teams = [Crew("c", agents=agents, tasks=[Task("t", "Read")]), Swarm("s", agents=agents)]

    for team in teams:
        assert client.run(team.with_model(ScriptedModel(said)), "Go").output_as(kind) == meant


def test_an_output_that_would_not_read_back_is_refused(client):
    with pytest.raises(RunError, match="the field password: a SecretStr"):
        client.run(crew_of(lambda: Login(password="plum-4471")))


class Office(ConversationEnvironment):
    bills: list[Bill] = Field(default_factory=list)
    seats: dict[int, Decimal] = Field(default_factory=dict)


class Clerk(Orchestrator):
    is_late: bool = False

    def step(self, agents):
        office = self.environment
        office.add_message("clerk", repr([office.bills, office.seats]))
        office.bills, office.seats = [LATE if self.is_late else Bill(amountDue=2)], {7: Decimal(1)}


def test_an_arenas_fields_come_back_as_they_were_or_are_refused(client):
    def arena(office, clerk):
        return Arena("a", chat_of(lambda: "Yes").agents, office, clerk, max_steps=2)

    kept = client.run(arena(Office(), Clerk())).messages[-1].content

    assert kept == repr([[Bill(amountDue=2)], {7: Decimal(1)}])
    with pytest.raises(RunError, match="the field bills would come back changed"):
        client.run(arena(Office(), Clerk(is_late=True)))
    with pytest.raises(ValueError, match="the field bills would come back changed"):
        arena(Office(bills=[LATE]), Clerk())
